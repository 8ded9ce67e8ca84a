// The package's exports. api.d.ts documents them.
import { Policy } from './policy.js';
import { policyFor } from './recent.js';

/** @import * as api from './api.js' */

export { BundleError, PolicyError } from './errors.js';
export { moduleDigest } from './standard/evaluator.js';
export { Policy };

/** @type {Policy | undefined} */
let defaults;

/** @type {typeof api.evaluate} */
export const evaluate = (proposal, policy, spentToday) =>
  (policy instanceof Policy ? policy : policyFor(policy)).evaluate(proposal, spentToday);

/** @type {typeof api.idempotencyKey} */
export const idempotencyKey = (decision) => (defaults ??= new Policy()).idempotencyKey(decision);

/** @type {typeof api.decisionHash} */
export const decisionHash = (decision) => (defaults ??= new Policy()).decisionHash(decision);
