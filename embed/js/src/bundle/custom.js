// A bundle's own evaluator and rules, through jco's glue. An instance that faults is thrown away.
import { BundleError, PolicyError, causeOf, configure, policyError } from '../errors.js';
import { EVALUATOR } from '../modules.js';
import { compile } from './component.js';
import { mismatch } from './crosscheck.js';

/** @import * as wit from '../wit.js' */

/**
 * Compiles and starts a module. Returns a function that runs a call on it, first starting it again if it has faulted.
 * @template T @param {string} name @param {Uint8Array} bytes @param {string} exported @param {(exports: any) => T} configured
 * @returns {Promise<<R>(call: (module: T) => R) => R>}
 */
async function start(name, bytes, exported, configured) {
  try {
    const instantiate = await compile(bytes, exported);
    /** @type {T | undefined} */
    let running = configured(instantiate());
    return (call) => {
      const module = running ?? configured(instantiate());
      running = undefined;
      const result = call(module);
      running = module;
      return result;
    };
  } catch (thrown) {
    if (thrown instanceof PolicyError) throw thrown;
    throw new BundleError('bundle_unusable', `the module \`${name}\` cannot be used: ${causeOf(thrown)}`);
  }
}

/** @param {wit.Evaluator} evaluator @param {wit.Request} request */
function crosschecked(evaluator, request) {
  const prepared = evaluator.prepare(request);
  // A request with a purpose is asked only for its key, and its action goes unused.
  const part = prepared.outcome.tag === 'ok' && !request.purpose && mismatch(request, prepared.outcome.val.action);
  if (part) throw new Error(`its action does not have the request's own ${part}`);
  return prepared;
}

/** @param {Uint8Array} bytes @param {string} document @returns {Promise<wit.Evaluator>} */
export async function customEvaluator(bytes, document) {
  const run = await start(EVALUATOR, bytes, 'evaluate', (exports) => /** @type {wit.Evaluator} */ (configure(exports.Policy, document)));
  return {
    terms: () => run((policy) => policy.terms()),
    describe: () => run((policy) => policy.describe()),
    prepare: (request) => run((policy) => crosschecked(policy, request)),
    evaluate: (action, facts) => run((policy) => policy.evaluate(action, facts)),
  };
}

/** @param {string} name @param {Uint8Array} bytes @param {string} settings @returns {Promise<wit.Rule>} */
export async function customRule(name, bytes, settings) {
  const run = await start(name, bytes, 'tighten', (exports) => {
    const problems = exports.configure(settings);
    if (problems.length > 0) throw policyError(problems, `rules.${name}: `);
    return /** @type {wit.Rule} */ (exports);
  });
  return {
    questions: (action) => run((rule) => rule.questions(action)),
    evaluate: (action, facts) => run((rule) => rule.evaluate(action, facts)),
  };
}
