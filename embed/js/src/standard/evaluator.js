// The standard module. jco's glue starts and configures it; `prepare` and `evaluate` bypass the glue for speed.
//
// All policies share one instance, because a browser has room for only some hundred memories.
import { COMPONENT, CORES } from '../../generated/standard-bytes.js';
import { instantiate } from '../../generated/standard.js';
import { digestOf, fromBase64 } from '../encoding.js';
import { PolicyError, configure } from '../errors.js';
import * as lift from './lift.js';
import * as lower from './lower.js';
import { Memory } from './memory.js';

/** @import * as wit from '../wit.js' */

const INTERFACE = 'spendgate:policy/evaluate@0.1.0';

/** @type {Uint8Array<ArrayBuffer> | undefined} */
let component;
/** @type {string | undefined} */
let digest;
/** @type {Record<string, WebAssembly.Module>} */
const compiled = {};
/** @type {Running | undefined} */
let running;

const componentBytes = () => (component ??= fromBase64(COMPONENT));

export const moduleDigest = () => (digest ??= digestOf(componentBytes()));

/** @param {string} name */
export const coreModule = (name) => (compiled[name] ??= new WebAssembly.Module(componentBytes().subarray(...CORES[name])));

class Running {
  /** The module's own pointer to the policy that it configured last. */
  newestPolicy = 0;

  constructor() {
    /** @type {any} */
    let core;
    this.glue = instantiate(coreModule, /** @type {any} */ ({}), (module, imports) => {
      const resources = imports?.[`[export]${INTERFACE}`];
      if (!resources) return new WebAssembly.Instance(module, imports);
      const register = resources['[resource-new]policy'];
      resources['[resource-new]policy'] = (/** @type {number} */ policy) => register((this.newestPolicy = policy));
      const instance = new WebAssembly.Instance(module, imports);
      core = instance.exports;
      return instance;
    });
    this.memory = new Memory(core.memory, core.cabi_realloc);
    this.prepare = core[`${INTERFACE}#[method]policy.prepare`];
    this.freePrepared = core[`cabi_post_${INTERFACE}#[method]policy.prepare`];
    this.evaluate = core[`${INTERFACE}#[method]policy.evaluate`];
    this.freeJudgement = core[`cabi_post_${INTERFACE}#[method]policy.evaluate`];
  }
}

/** Throws the shared instance away after a trap, and returns what was thrown. @param {unknown} thrown */
function stopped(thrown) {
  const broken = running;
  running = undefined;
  broken?.glue._util.stop();
  return thrown;
}

/** @implements {wit.Evaluator} */
export class StandardEvaluator {
  #document;
  /** @type {{ instance: Running, resource: wit.Policy, pointer: number } | undefined} */
  #configured;

  /** @param {string} document */
  constructor(document) {
    this.#document = document;
  }

  /** Configures the policy again whenever the instance is a new one. */
  #ready() {
    if (this.#configured && this.#configured.instance === running) return this.#configured;
    try {
      const instance = (running ??= new Running());
      const resource = configure(instance.glue.evaluate.Policy, this.#document);
      return (this.#configured = { instance, resource, pointer: instance.newestPolicy });
    } catch (thrown) {
      throw thrown instanceof PolicyError ? thrown : stopped(thrown);
    }
  }

  /** Frees the module's copy of the policy now, where the garbage collector would in time. */
  release() {
    const resource = this.#configured?.resource;
    this.#configured = undefined;
    resource?.[/** @type {typeof Symbol.dispose} */ (Symbol.dispose ?? Symbol.for('dispose'))]();
  }

  /** @template T @param {(resource: wit.Policy) => T} call */
  #throughGlue(call) {
    const { resource } = this.#ready();
    try {
      return call(resource);
    } catch (thrown) {
      throw stopped(thrown);
    }
  }

  terms() {
    return this.#throughGlue((resource) => resource.terms());
  }

  describe() {
    return this.#throughGlue((resource) => resource.describe());
  }

  /** @param {wit.Request} request */
  prepare(request) {
    const { instance, pointer } = this.#ready();
    const { memory } = instance;
    try {
      const result = memory.returned(instance.prepare(lower.prepareArguments(memory, pointer, request)));
      const prepared = lift.prepared(memory, result);
      instance.freePrepared(result);
      return prepared;
    } catch (thrown) {
      throw stopped(thrown);
    }
  }

  /** @param {wit.Action} action @param {wit.Facts} facts */
  evaluate(action, facts) {
    const { instance, pointer } = this.#ready();
    const { memory } = instance;
    try {
      const result = memory.returned(instance.evaluate(lower.evaluateArguments(memory, pointer, action, facts)));
      const judgement = lift.judgement(memory, result);
      instance.freeJudgement(result);
      return judgement;
    } catch (thrown) {
      throw stopped(thrown);
    }
  }
}
