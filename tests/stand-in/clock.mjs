export const MINUTE_MS = 60_000;
export const DAY_MS = 24 * 60 * MINUTE_MS;

/** Wall time plus an offset. The chain's own clock is not affected, since other stand-ins may share it. */
export class Clock {
  #offsetMs = 0;

  nowMs() {
    return Date.now() + this.#offsetMs;
  }

  /** @param {number} seconds */
  advance(seconds) {
    if (!Number.isFinite(seconds) || seconds < 0) {
      throw new RangeError(`\`${seconds}\` is not a number of seconds to advance by; the clock only goes forward`);
    }
    this.#offsetMs += seconds * 1000;
  }
}
