// The organization wallet: signs a call as a wallet-paid or a sponsored transaction.

import { encodeFunctionData, keccak256, maxUint256, parseEther } from 'viem';
import { ADDRESSES, lowercase } from './chain.mjs';

/** @import { Hex, PrivateKeyAccount } from 'viem' */
/** @import { Call, Chain } from './chain.mjs' */

/**
 * A signed transaction. It reaches the chain only through `submit`.
 * @typedef {{ hash: Hex, sponsored: boolean, submit: () => Promise<unknown> }} Transaction
 */

const RELAY_OVERHEAD_GAS = 150_000n;

/**
 * @param {Chain} chain
 * @param {{ wei: bigint, usdc: bigint, falseToken: bigint }} funds base units
 */
export async function openWallet(chain, funds) {
  const account = await chain.newAccount(funds.wei);
  await chain.mint(ADDRESSES.usdc, account.address, funds.usdc);
  await chain.mint(ADDRESSES.falseToken, account.address, funds.falseToken);
  return new Wallet(chain, account);
}

export class Wallet {
  #chain;
  #account;
  #delegated = false;

  /**
   * @param {Chain} chain
   * @param {PrivateKeyAccount} account
   */
  constructor(chain, account) {
    this.#chain = chain;
    this.#account = account;
    this.address = lowercase(account.address);
  }

  /**
   * @param {Call} call
   * @param {bigint} gas
   */
  async signDirect(call, gas) {
    return this.#transaction(await this.#chain.sign(this.#account, call, gas), false);
  }

  /**
   * Each has a relayer of its own, so one that is held back blocks no other and no client can pin the sender.
   * @param {Call} call
   * @param {bigint} gas
   * @param {{ expired?: boolean, logFailure?: boolean }} [how] `expired` makes the inner call fail;
   *   `logFailure` lets the transaction succeed all the same
   */
  async signSponsored(call, gas, { expired = false, logFailure = false } = {}) {
    const relayer = await this.#chain.newAccount(parseEther('1'));
    if (!this.#delegated) await this.#delegate(relayer);
    const data = encodeFunctionData({
      abi: this.#chain.abiAt(ADDRESSES.sponsor) ?? [],
      functionName: logFailure ? 'relayOrLog' : 'relay',
      args: [this.address, call.to, call.value, call.data, expired ? 0n : maxUint256],
    });
    const relay = { to: ADDRESSES.sponsor, value: 0n, data };
    return this.#transaction(await this.#chain.sign(relayer, relay, gas + RELAY_OVERHEAD_GAS), true);
  }

  /** @param {PrivateKeyAccount} relayer */
  async #delegate(relayer) {
    const authorization = await this.#account.signAuthorization({
      address: ADDRESSES.delegate,
      chainId: this.#chain.chainId,
      nonce: await this.#chain.client.getTransactionCount({ address: this.address }),
    });
    /** @type {Call} */
    const nothing = { to: relayer.address, value: 0n, data: '0x' };
    await this.#chain.submit(await this.#chain.sign(relayer, nothing, RELAY_OVERHEAD_GAS, authorization));
    this.#delegated = true;
  }

  /**
   * @param {Hex} signed
   * @param {boolean} sponsored
   * @returns {Transaction}
   */
  #transaction(signed, sponsored) {
    return { hash: keccak256(signed), sponsored, submit: () => this.#chain.submit(signed) };
  }
}
