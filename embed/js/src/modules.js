// A policy's modules together: the evaluator reads and judges, and each rule adds its checks.
import { digestText, utf8 } from './encoding.js';
import { causeOf } from './errors.js';
import { answer } from './spent.js';

/** @import { Manifest } from './api.js' */
/** @import { Totals } from './spent.js' */
/** @import * as wit from './wit.js' */

/**
 * @typedef {object} Judged
 * @property {wit.Check[]} checks
 * @property {wit.Action} [action] Absent for a request that was refused.
 * @property {wit.Refusal} [refusal]
 * @property {wit.Uint256} [spent] The answer to the first question.
 */

export const EVALUATOR = '(evaluator)';
const MOST_QUESTIONS = 256;
const CHECKS_BYTES = 512 * 1024;

/** @param {string} name @param {string} detail @returns {wit.Check[]} */
const blocked = (name, detail) => [{ name, verdict: 'block', detail }];

/** @param {string} module @param {unknown} thrown */
const faulted = (module, thrown) => blocked('module-fault', `the module \`${module}\` failed: ${causeOf(thrown)}`);

/** @param {wit.Check[]} checks @param {(text: string) => number} bytes */
function sizeOfFailed(checks, bytes) {
  let size = 0;
  for (const { name, verdict, detail } of checks) if (verdict !== 'allow') size += 2 * bytes(name) + bytes(detail) + 64;
  return size;
}

/** @param {string} text */
const mostBytes = (text) => 3 * text.length;

/** @param {wit.Check[]} checks */
function bounded(checks) {
  if (sizeOfFailed(checks, mostBytes) > CHECKS_BYTES && sizeOfFailed(checks, (text) => utf8(text).length) > CHECKS_BYTES) {
    throw new Error(`the modules' checks take over ${CHECKS_BYTES} bytes`);
  }
  return checks;
}

/** @param {wit.Question[]} questions @param {wit.Action} action @param {Totals} totals @param {bigint} nowMs @returns {wit.Facts} */
function factsFor(questions, { chainId }, totals, nowMs) {
  if (questions.length > MOST_QUESTIONS) throw new Error(`it asked over ${MOST_QUESTIONS} questions`);
  return { answers: questions.map((question) => answer(totals, question, chainId)), nowMs, agent: '', epoch: '', twins: [] };
}

export class Modules {
  #expiresAtMs;
  /** @type {{ name: string, rule: wit.Rule }[]} */
  rules = [];

  /**
   * Each module restarts itself after a trap.
   * @param {wit.Evaluator} evaluator
   * @param {() => string} nameVersion
   * @param {Manifest} [manifest]
   */
  constructor(evaluator, nameVersion, manifest) {
    this.evaluator = evaluator;
    this.manifest = manifest;
    this.approvalTtlMs = Number(evaluator.terms().approvalTtlSeconds) * 1000;
    /** @type {string | undefined} */
    let version;
    this.version = () => (version ??= nameVersion());
    this.#expiresAtMs = manifest?.expiresAt ? Date.parse(manifest.expiresAt) : Infinity;
  }

  /** A module's fault comes back as a check that blocks. @param {wit.Request} request @param {Totals} totals @param {number} nowMs @returns {Judged} */
  judge(request, totals, nowMs) {
    /** @type {Judged} */
    const judged = { checks: [], action: undefined, refusal: undefined, spent: undefined };
    let calling = EVALUATOR;
    try {
      const { outcome } = this.evaluator.prepare(request);
      if (outcome.tag === 'err') {
        if (!outcome.val.checks.some(({ verdict }) => verdict === 'block')) throw new Error('it refused the request without a usable reason');
        judged.checks = bounded(outcome.val.checks);
        judged.refusal = outcome.val;
        return judged;
      }
      const action = (judged.action = outcome.val.action);
      if (nowMs >= this.#expiresAtMs) {
        judged.checks = blocked('bundle-expired', `the bundle ${this.version()} expired at ${this.manifest?.expiresAt}; load a newer one`);
        return judged;
      }
      const facts = factsFor(outcome.val.questions, action, totals, BigInt(nowMs));
      judged.spent = facts.answers[0]?.total;
      let { checks } = this.evaluator.evaluate(action, facts);
      for (const { name, rule } of this.rules) {
        calling = name;
        const own = factsFor(rule.questions(action), action, totals, facts.nowMs);
        judged.spent ??= own.answers[0]?.total;
        checks = checks.concat(rule.evaluate(action, own));
      }
      judged.checks = bounded(checks);
    } catch (thrown) {
      judged.checks = faulted(calling, thrown);
    }
    return judged;
  }

  /** @param {wit.Request} request One that has a purpose. */
  decisionHash(request) {
    let prepared;
    try {
      prepared = this.evaluator.prepare(request);
    } catch (cause) {
      throw new Error(`this decision has no key: ${faulted(EVALUATOR, cause)[0].detail} (module-fault)`, { cause });
    }
    const { identity, outcome } = prepared;
    if (identity) return digestText(identity.decisionHash);
    const failed = outcome.tag === 'err' ? outcome.val.checks.filter(({ verdict }) => verdict !== 'allow') : [];
    throw new TypeError(`this decision has no key: ${failed.map(({ detail }) => detail).join('; ') || 'the module derived none'}`);
  }
}
