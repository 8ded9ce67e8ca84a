// A decision: the verdict and reasons at once, and each other field when it is first read.
//
// The late fields are own, enumerable and writable, so spreading, cloning and `JSON.stringify` see them all.
import * as report from './report.js';

/** @import * as api from './api.js' */
/** @import { Judged, Modules } from './modules.js' */
/** @import { Request } from './wit.js' */
/** @typedef {{ modules: Modules, request: Request, judged: Judged, nonce: string | null, memo: string | null, nowMs: number }} Source */

/** Where the gate's times saturate: the start of the year 9999. */
const LAST_MS = 253_370_764_800_000;

/** @param {Judged} judged @returns {api.Verdict} */
function strictest({ checks }) {
  /** @type {api.Verdict} */
  let strictest = 'allow';
  for (const { verdict } of checks) {
    if (verdict === 'block') return verdict;
    if (verdict === 'hold') strictest = 'needs_approval';
  }
  return strictest;
}

/** @param {Source} source */
const understood = ({ request, judged, nonce, memo }) => report.proposal(request, judged, nonce, memo);

/** @param {Source} source */
const spent = ({ judged }) => (judged.spent ? report.baseUnits(judged.spent) : '0');

/** @type {Record<string, (source: Source) => unknown>} */
const LATE = {
  checks: ({ judged }) => report.checks(judged),
  proposal: understood,
  actionHash: (source) => report.actionHash(understood(source), source.judged.action),
  evaluatedAt: ({ nowMs }) => new Date(nowMs).toISOString(),
  policyVersion: ({ modules }) => modules.version(),
};

/** @type {Record<string, (source: Source) => unknown>} */
const LATE_IF_ANY = {
  effects: ({ judged }) => judged.action && report.effects(judged.action),
  expiresAt: ({ modules, nowMs }) => new Date(Math.min(nowMs + modules.approvalTtlMs, LAST_MS)).toISOString(),
};

const SOURCE = Symbol('source');
const READ = Symbol('read');

/** @type {Record<string, PropertyDescriptor>} */
const ACCESSORS = {};
for (const [name, compute] of Object.entries({ ...LATE, ...LATE_IF_ANY })) {
  ACCESSORS[name] = {
    enumerable: true,
    configurable: true,
    /** @this {any} */
    get() {
      const read = (this[SOURCE][READ] ??= {});
      return name in read ? read[name] : (read[name] = compute(this[SOURCE]));
    },
    set(value) {
      Object.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
    },
  };
}
const LATE_NAMES = Object.keys(LATE);

/** @this {object} */
function inspect() {
  return { ...this };
}
const INSPECT = { value: inspect };

/** @param {Source} source @returns {api.Decision} */
export function decision(source) {
  const { judged } = source;
  /** @type {string[]} */
  const reasons = [];
  for (const { name, verdict } of judged.checks) if (verdict !== 'allow' && !reasons.includes(name)) reasons.push(name);
  const spentToday = spent(source);
  const spentTodayWei = judged.action?.asset.token ? '0' : spentToday;
  /** @type {any} */
  const made = { decision: strictest(judged), reasons, decisionId: null, spentToday, spentTodayWei };
  // A property and not a private field, so that the accessors work through a framework's proxy.
  Object.defineProperty(made, SOURCE, { value: source, writable: true });
  Object.defineProperty(made, Symbol.for('nodejs.util.inspect.custom'), INSPECT);
  for (const name of LATE_NAMES) Object.defineProperty(made, name, ACCESSORS[name]);
  if (judged.action?.call) Object.defineProperty(made, 'effects', ACCESSORS.effects);
  if (made.decision === 'needs_approval') Object.defineProperty(made, 'expiresAt', ACCESSORS.expiresAt);
  else made.expiresAt = null;
  return made;
}
