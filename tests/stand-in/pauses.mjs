// Holds a request at a chosen step, so that a test can act at exactly that moment.

/** @import { Kind, Request } from './listener.mjs' */

/**
 * - `arrived`: read in full, nothing done.
 * - `executing` (broadcasts that execute): the key is locked and nothing is sent yet.
 * - `sent` (the same): the chain has whatever it will get, and no reply is stored yet.
 * - `handled`: everything is done and stored but the reply is not written.
 * @typedef {'arrived' | 'executing' | 'sent' | 'handled'} Step
 */

/**
 * @typedef {object} Pause
 * @property {Promise<Request>} reached resolves when a request is being held
 * @property {() => void} release lets it go on, or withdraws the pause if none has come
 */

/** @typedef {{ kind: Kind, step: Step, hold: (request: Request) => Promise<void> }} Trap */

/** Every place a request can be held, in the order a payment passes them. @type {readonly { kind: Kind, step: Step }[]} */
export const PAUSE_POINTS = [
  { kind: 'simulate', step: 'arrived' },
  { kind: 'simulate', step: 'handled' },
  { kind: 'broadcast', step: 'arrived' },
  { kind: 'broadcast', step: 'executing' },
  { kind: 'broadcast', step: 'sent' },
  { kind: 'broadcast', step: 'handled' },
  { kind: 'status', step: 'arrived' },
  { kind: 'status', step: 'handled' },
];

export class Pauses {
  /** @type {Set<Trap>} */
  #waiting = new Set();
  /** @type {Set<() => void>} */
  #releases = new Set();

  /**
   * @param {Kind} kind
   * @param {Step} step
   * @returns {Pause}
   */
  add(kind, step) {
    if (!PAUSE_POINTS.some((point) => point.kind === kind && point.step === step)) {
      throw new RangeError(`a \`${kind}\` request has no step \`${step}\`; see PAUSE_POINTS`);
    }
    /** @type {(request: Request) => void} */
    let announce = () => {};
    let resume = () => {};
    /** @type {Promise<Request>} */
    const reached = new Promise((resolve) => (announce = resolve));
    /** @type {Promise<void>} */
    const resumed = new Promise((resolve) => (resume = resolve));

    /** @type {Trap} */
    const trap = { kind, step, hold: (request) => (announce(request), resumed) };
    const release = () => {
      this.#waiting.delete(trap);
      this.#releases.delete(release);
      resume();
    };
    this.#waiting.add(trap);
    this.#releases.add(release);
    return { reached, release };
  }

  /**
   * @param {Step} step
   * @param {Request} request
   */
  async reach(step, request) {
    const trap = [...this.#waiting].find((waiting) => waiting.kind === request.kind && waiting.step === step);
    if (!trap) return;
    this.#waiting.delete(trap);
    await trap.hold(request);
  }

  releaseAll() {
    for (const release of this.#releases) release();
  }
}
