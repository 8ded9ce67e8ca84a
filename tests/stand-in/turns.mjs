/** Runs asynchronous tasks one at a time, in the order given. */
export class Turns {
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();

  /**
   * @template T
   * @param {() => Promise<T>} task
   * @returns {Promise<T>}
   */
  take(task) {
    const result = this.#last.then(task);
    // The caller sees the failure; the next task only needs to know that this one ended.
    this.#last = result.catch(() => {});
    return result;
  }
}
