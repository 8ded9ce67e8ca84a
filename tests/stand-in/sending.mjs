// The ways a call that passed preflight can go to the chain. A broadcast uses `pay`; faults combine the rest.

import { outcomeOnChain } from './executions.mjs';

/** @import { Transaction } from './wallet.mjs' */

export class Sending {
  #chain;
  #wallet;

  /**
   * @param {import('./organization.mjs').Organization} organization
   * @param {import('./preflight.mjs').Plan} plan
   * @param {boolean} sponsored
   */
  constructor({ chain, wallet, settings }, { call, gasEstimate }, sponsored) {
    this.#chain = chain;
    this.#wallet = wallet;
    this.build = settings.build;
    this.call = call;
    this.gas = gasEstimate * 2n;
    this.sponsored = sponsored;
  }

  /** Sends the call and reads its receipt. */
  async pay(sponsored = this.sponsored) {
    return this.submit(await this.sign(sponsored));
  }

  /** Signs the call without sending it. */
  sign(sponsored = this.sponsored) {
    return sponsored ? this.#wallet.signSponsored(this.call, this.gas) : this.#wallet.signDirect(this.call, this.gas);
  }

  /** Signs a transaction that will revert. Always sponsored, since a plain native send cannot. */
  signReverting() {
    return this.#wallet.signSponsored(this.call, this.gas, { expired: true });
  }

  /** Signs a transaction that will succeed while the call inside it fails. */
  signInnerFailure() {
    return this.#wallet.signSponsored(this.call, this.gas, { expired: true, logFailure: true });
  }

  /** Signs a transaction that will succeed and do nothing. */
  signEmpty() {
    return this.#wallet.signSponsored({ to: this.#wallet.address, value: 0n, data: '0x' }, this.gas);
  }

  /** @param {Transaction} transaction */
  async submit(transaction) {
    await transaction.submit();
    return outcomeOnChain(this.#chain, transaction);
  }
}
