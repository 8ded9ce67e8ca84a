// The sliding window that simulations, broadcasts and status polls share.

import { rateLimited, Refusal } from './replies.mjs';

export class RateLimit {
  /** @type {number[]} */
  #admittedAtMs = [];

  /**
   * Counts one request, or refuses it with a 429.
   * @param {number} nowMs
   * @param {import('./settings.mjs').Settings} settings
   * @returns {Record<string, string>} the headers that describe what is left
   */
  admit(nowMs, { rateLimit, rateWindowSeconds }) {
    if (rateLimit === null) return {};
    const windowMs = rateWindowSeconds * 1000;
    this.#admittedAtMs = this.#admittedAtMs.filter((atMs) => atMs > nowMs - windowMs);
    const admitted = this.#admittedAtMs.length < rateLimit;
    if (admitted) this.#admittedAtMs.push(nowMs);

    const resetAtMs = (this.#admittedAtMs[0] ?? nowMs) + windowMs;
    const resetInSeconds = Math.max(1, Math.ceil((resetAtMs - nowMs) / 1000));
    const remaining = String(Math.max(0, rateLimit - this.#admittedAtMs.length));
    const headers = {
      'X-RateLimit-Limit': String(rateLimit),
      'X-RateLimit-Remaining': remaining,
      'X-RateLimit-Reset': String(Math.ceil(resetAtMs / 1000)),
      'RateLimit-Limit': String(rateLimit),
      'RateLimit-Remaining': remaining,
      'RateLimit-Reset': String(resetInSeconds),
    };
    if (!admitted) throw new Refusal(rateLimited(resetInSeconds, headers));
    return headers;
  }
}
