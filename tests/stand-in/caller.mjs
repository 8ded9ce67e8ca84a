// A bare HTTP caller for the stand-in's own tests: no retries, and no redirect followed.

import { after, before } from 'node:test';
import { ADDRESSES, freshAddress, start, startChain } from './index.mjs';

/** @import { Options, StandIn } from './index.mjs' */
/** @typedef {{ status: number, headers: Headers, text: string, body: any }} Answer */
/** @typedef {{ key?: string, signal?: AbortSignal, apiKey?: string }} Extras */

/** Starts one chain for the calling test file. Returns the function that opens a stand-in on it for one test. */
export function onSharedChain() {
  /** @type {import('./chain.mjs').Chain} */
  let chain;
  before(async () => {
    chain = await startChain();
  });
  after(() => chain.close());

  return async (/** @type {import('node:test').TestContext} */ t, /** @type {Options} */ options = {}) => {
    const standIn = await start({ chain, recheckSeconds: 120, ...options });
    t.after(() => standIn.close());
    return { standIn, caller: new Caller(standIn) };
  };
}

export class Caller {
  #standIn;
  payee = freshAddress();

  /** @param {StandIn} standIn */
  constructor(standIn) {
    this.#standIn = standIn;
  }

  /**
   * A POST if there is a body, else a GET.
   * @param {string} path
   * @param {object} [body]
   * @param {Extras} [extras]
   * @returns {Promise<Answer>}
   */
  async request(path, body, { key, signal, apiKey = this.#standIn.apiKey } = {}) {
    const response = await fetch(this.#standIn.url + path, {
      method: body ? 'POST' : 'GET',
      headers: { Authorization: `Bearer ${apiKey}`, ...(key !== undefined && { 'Idempotency-Key': key }) },
      body: body && JSON.stringify(body),
      redirect: 'manual',
      signal,
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, text, body: text.endsWith('}') || text.endsWith(']') ? JSON.parse(text) : undefined };
  }

  /**
   * Sends the payee one ether, unless `fields` say otherwise.
   * @param {object} [fields]
   * @param {Extras} [extras]
   */
  transfer(fields, extras) {
    return this.request('/api/execute/transfer', { chainId: this.#standIn.chainId, recipientAddress: this.payee, amount: '1', ...fields }, extras);
  }

  /**
   * Calls USDC, unless `fields` say otherwise.
   * @param {string | undefined} functionName
   * @param {unknown[]} args
   * @param {object} [fields]
   * @param {Extras} [extras]
   */
  call(functionName, args, fields, extras) {
    const body = { chainId: this.#standIn.chainId, contractAddress: ADDRESSES.usdc, functionName, functionArgs: JSON.stringify(args), ...fields };
    return this.request('/api/execute/contract-call', body, extras);
  }

  /** @param {Answer} accepted */
  status(accepted) {
    return this.request(`/api/execute/${accepted.body.executionId}/status`);
  }

  /** Whole ether the payee holds on the chain. */
  async paidEther() {
    return Number(await this.#standIn.balanceOf(this.payee)) / 1e18;
  }

  /** Whole USDC the payee holds on the chain. */
  async paidUsdc() {
    return Number(await this.#standIn.balanceOf(this.payee, ADDRESSES.usdc)) / 1e6;
  }
}
