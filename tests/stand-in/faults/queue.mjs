// The list of faults, and the order in which queued ones meet requests.

import { BROADCAST_FAULTS } from './broadcast.mjs';
import { EXECUTION_FAULTS } from './execution.mjs';
import { SIMULATE_FAULTS, STATUS_FAULTS } from './reads.mjs';

/** @import { Kind, Request } from '../listener.mjs' */
/** @import { Reply } from '../replies.mjs' */

/**
 * A fault has one of three hooks.
 * @typedef {object} Fault
 * @property {string} name
 * @property {string} description
 * @property {0 | 1 | 2} [payments] how often the request that meets it pays in the end; absent means never
 * @property {(request: Request) => Reply} [instead] answers in place of the service, which never sees the request
 * @property {(reply: Reply, settings: import('../settings.mjs').Settings) => Reply} [after] replaces the reply to a request that was handled in full
 * @property {(sending: import('../sending.mjs').Sending) => Promise<import('../executions.mjs').Outcome>} [execute] replaces the send
 */

/** @type {[Kind, Fault[]][]} */
const BY_KIND = [
  ['broadcast', [...BROADCAST_FAULTS, ...EXECUTION_FAULTS]],
  ['simulate', SIMULATE_FAULTS],
  ['status', STATUS_FAULTS],
];

const BY_NAME = new Map(BY_KIND.flatMap(([kind, faults]) => faults.map((fault) => [fault.name, { ...fault, kind }])));

/** Every fault. `payments` and `moves` speak of the one request that meets it, not of a retry. */
export const FAULTS = [...BY_NAME.values()].map(({ name, kind, description, payments = 0 }) => ({
  name,
  kind,
  payments,
  moves: payments > 0,
  description,
}));

export class FaultQueue {
  /** @type {{ fault: Fault & { kind: Kind }, left: number }[]} */
  #entries = [];

  /**
   * @param {string} name
   * @param {number} times
   */
  add(name, times) {
    const fault = BY_NAME.get(name);
    if (!fault) throw new RangeError(`\`${name}\` is not a fault; the faults are ${[...BY_NAME.keys()].join(', ')}`);
    if (times !== Infinity && !(Number.isInteger(times) && times > 0)) {
      throw new RangeError(`\`${times}\` is not a number of times; use a whole number from 1`);
    }
    this.#entries.push({ fault, left: times });
  }

  clear() {
    this.#entries = [];
  }

  /** Names of the faults still to be met, in order. */
  pending() {
    return this.#entries.map(({ fault }) => fault.name);
  }

  /** @param {Kind} kind */
  takeAtArrival(kind) {
    return this.#take(kind, (fault) => !fault.execute);
  }

  /** A fault of the send waits for a broadcast that gets that far, so a replay or a refusal does not use it up. */
  takeAtExecution() {
    return this.#take('broadcast', (fault) => Boolean(fault.execute))?.execute;
  }

  /**
   * @param {Kind} kind
   * @param {(fault: Fault) => boolean} isDue
   */
  #take(kind, isDue) {
    const entry = this.#entries.find(({ fault }) => fault.kind === kind);
    if (!entry || !isDue(entry.fault)) return undefined;
    entry.left -= 1;
    this.#entries = this.#entries.filter(({ left }) => left > 0);
    return entry.fault;
  }
}
