// The Idempotency-Key rules, with the gap they leave: a lapsed lock or an expired window executes again.

import { createHash } from 'node:crypto';
import { DAY_MS, MINUTE_MS } from './clock.mjs';
import { amended, badRequest, conflict, IN_PROGRESS, Refusal } from './replies.mjs';

/** @import { Reply } from './replies.mjs' */
/** @typedef {{ bodyHash: string, expiresAtMs: number, reply?: Reply, completedId?: string }} KeyRecord */

/**
 * A taken key. Its holder ends with exactly one of these.
 * @typedef {object} Lock
 * @property {(reply: Reply, completedId?: string) => void} keep replay this reply for 24 hours
 * @property {() => void} free let the next request execute
 * @property {() => void} abandon store nothing and stop renewing the lock, as a crash does
 */

const MAX_KEY_LENGTH = 255;
const LOCK_MS = 10 * MINUTE_MS;
const RENEWAL_MS = 2 * MINUTE_MS;

/** @type {Lock} */
const UNPROTECTED = { keep() {}, free() {}, abandon() {} };

export class IdempotencyKeys {
  #clock;
  /** @type {Map<string, KeyRecord>} */
  #records = new Map();

  /** @param {import('./clock.mjs').Clock} clock */
  constructor(clock) {
    this.#clock = clock;
  }

  /**
   * Takes the key, or ends the request with the replay or the 409 that it has earned.
   * @param {string} route
   * @param {string | undefined} header
   * @param {unknown} body
   * @returns {Lock}
   */
  take(route, header, body) {
    const key = header?.trim();
    if (!key) return UNPROTECTED;
    if (key.length > MAX_KEY_LENGTH) throw new Refusal(badRequest(`Idempotency-Key must be at most ${MAX_KEY_LENGTH} characters`));

    const id = `${route} ${key}`;
    const bodyHash = createHash('sha256').update(JSON.stringify(body, withSortedKeys)).digest('hex');
    const earlier = this.#records.get(id);
    if (!earlier || earlier.expiresAtMs <= this.#clock.nowMs()) return this.#lock(id, bodyHash);
    if (earlier.bodyHash !== bodyHash) throw new Refusal(conflict(earlier.completedId ?? null));
    throw new Refusal(earlier.reply ? amended(earlier.reply, { idempotentReplay: true }) : IN_PROGRESS);
  }

  /**
   * @param {string} id
   * @param {string} bodyHash
   * @returns {Lock}
   */
  #lock(id, bodyHash) {
    const takenAtMs = this.#clock.nowMs();
    // A live request renews its lock, so only an abandoned one can lapse.
    this.#records.set(id, { bodyHash, expiresAtMs: Infinity });
    return {
      keep: (reply, completedId) => {
        this.#records.set(id, { bodyHash, reply, completedId, expiresAtMs: this.#clock.nowMs() + DAY_MS });
      },
      free: () => {
        this.#records.delete(id);
      },
      abandon: () => {
        const nowMs = this.#clock.nowMs();
        const renewedAtMs = nowMs - ((nowMs - takenAtMs) % RENEWAL_MS);
        this.#records.set(id, { bodyHash, expiresAtMs: renewedAtMs + LOCK_MS });
      },
    };
  }
}

/** @type {(key: string, value: unknown) => unknown} */
function withSortedKeys(_key, value) {
  if (value === null || typeof value !== 'object' || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
