// What is thrown, besides `TypeError` for a caller's mistake. A blocked payment is not an error.
/** @import * as api from './api.js' */
/** @import { Problem } from './wit.js' */

export class PolicyError extends Error {
  name = 'PolicyError';

  /** @param {string[]} problems */
  constructor(problems) {
    super(`the policy is not valid: ${problems.join('; ')}`);
    this.problems = problems;
  }
}

export class BundleError extends Error {
  name = 'BundleError';

  /** @param {api.BundleError['code']} code @param {string} message */
  constructor(code, message) {
    super(`${message} (${code})`);
    this.code = code;
  }
}

/** @param {Problem[]} problems */
export const policyError = (problems, prefix = '') =>
  new PolicyError(problems.map(({ path, message }) => prefix + (path ? `${path}: ${message}` : message)));

/**
 * Calls a module's `configure`. jco throws the `err` case of a result as it is, here a list of problems.
 * @template T @param {{ configure(document: string): T }} resource @param {string} document
 */
export function configure(resource, document) {
  try {
    return resource.configure(document);
  } catch (thrown) {
    throw Array.isArray(thrown) ? policyError(thrown) : thrown;
  }
}

/** @param {string} text */
export const clipped = (text, most = 100) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** @param {unknown} thrown */
export const causeOf = (thrown) => clipped(thrown instanceof Error ? thrown.message : String(thrown), 500);
