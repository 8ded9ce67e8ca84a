// A configured policy. api.d.ts documents it.
import { decision } from './decision.js';
import { documentText, policyVersion } from './document.js';
import { Modules } from './modules.js';
import { checkFields, requestOfDecision, requestOfProposal, textOf } from './request.js';
import { ruleSettings } from './settings.js';
import { readSpent } from './spent.js';
import { StandardEvaluator, moduleDigest } from './standard/evaluator.js';

/** @import * as api from './api.js' */

const CASE_FIELDS = new Set(['proposal', 'spentToday']);

/** A policy document with the standard module alone. @param {string} text */
export function standardModules(text, evaluator = new StandardEvaluator(text)) {
  const modules = new Modules(evaluator, () => policyVersion({ name: 'policy', version: 0 }, [['evaluator.wasm', moduleDigest()]], text));
  ruleSettings(text, []);
  return modules;
}

/** @implements {api.Policy} */
export class Policy {
  #modules;

  /** @param {api.PolicyDocument | Modules | null} [document] */
  constructor(document) {
    this.#modules = document instanceof Modules ? document : standardModules(documentText(document));
  }

  /** @param {Uint8Array | ArrayBuffer} bytes @param {api.Trust} trust */
  static async fromBundle(bytes, trust) {
    const view = bytes instanceof ArrayBuffer ? new Uint8Array(bytes) : bytes;
    if (!ArrayBuffer.isView(view)) throw new TypeError("give the bundle's bytes, as a Uint8Array or an ArrayBuffer");
    // A copy, so that what is checked is what runs, whatever the caller does with its buffer meanwhile.
    const copy = new Uint8Array(view);
    const { loadBundle } = await import('./bundle/load.js');
    return new Policy(await loadBundle(copy, trust));
  }

  get version() {
    return this.#modules.version();
  }

  get manifest() {
    return this.#modules.manifest;
  }

  /** @param {api.Proposal} proposal @param {api.Spent} [spentToday] */
  evaluate(proposal, spentToday) {
    const modules = this.#modules;
    const request = requestOfProposal(proposal);
    const nowMs = Date.now();
    const judged = modules.judge(request, readSpent(spentToday, request), nowMs);
    const nonce = textOf(proposal.nonce) ?? null;
    const memo = textOf(proposal.memo ?? proposal.reason) ?? null;
    return decision({ modules, request, judged, nonce, memo, nowMs });
  }

  /** @param {Iterable<{ proposal: api.Proposal, spentToday?: api.Spent }>} cases */
  evaluateMany(cases) {
    const decisions = [];
    for (const one of cases) {
      try {
        checkFields('a case', one, CASE_FIELDS);
        decisions.push(this.evaluate(one.proposal, one.spentToday));
      } catch (cause) {
        throw cause instanceof TypeError ? new TypeError(`case ${decisions.length}: ${cause.message}`, { cause }) : cause;
      }
    }
    return decisions;
  }

  /** @param {api.KeeperguardDecision} decided */
  decisionHash(decided) {
    return this.#modules.decisionHash(requestOfDecision(decided));
  }

  /** The hash's first 16 bytes, marked as a version 8 UUID. @param {api.KeeperguardDecision} decided */
  idempotencyKey(decided) {
    const hash = this.decisionHash(decided);
    const variant = '89ab'[parseInt(hash[16], 16) & 3];
    return `${hash.slice(0, 8)}-${hash.slice(8, 12)}-8${hash.slice(13, 16)}-${variant}${hash.slice(17, 20)}-${hash.slice(20, 32)}`;
  }

  describe() {
    return this.#modules.evaluator.describe().lines;
  }
}
