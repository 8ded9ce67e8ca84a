// A stand-in for KeeperHub's Direct Execution API that pays for real on a local chain.

import { randomBytes } from 'node:crypto';
import { parseEther, parseUnits } from 'viem';
import { ADDRESSES, startChain } from './chain.mjs';
import { control } from './control.mjs';
import { statusBody } from './executions.mjs';
import { Listener } from './listener.mjs';
import { Organization } from './organization.mjs';
import { UNAUTHORIZED } from './replies.mjs';
import { checkSettings, DEFAULT_SETTINGS } from './settings.mjs';
import { openWallet } from './wallet.mjs';

export { ADDRESSES, freshAddress, startChain } from './chain.mjs';
export { FAULTS } from './faults/queue.mjs';
export { PAUSE_POINTS } from './pauses.mjs';
export { SERVICE_SETTINGS } from './settings.mjs';

/** @import { Address } from 'viem' */
/** @import { Kind, Request } from './listener.mjs' */
/** @import { Settings } from './settings.mjs' */

/**
 * @typedef {object} Setup
 * @property {import('./chain.mjs').Chain} [chain] one from `startChain`, to share; its owner closes it
 * @property {number} [chainId] of the chain that is started when none is given
 * @property {number} [port] a free one by default
 * @property {string} [apiKey] a random one by default
 * @property {{ eth?: string, usdc?: string }} [funds] whole units; 100 ETH and 10000 USDC by default
 */

/** @typedef {Setup & Partial<Settings>} Options */

/**
 * Starts a stand-in with a newly made and funded wallet.
 * @param {Options} [options]
 */
export async function start({ chain: shared, chainId, port = 0, apiKey, funds = {}, ...changes } = {}) {
  const settings = { ...DEFAULT_SETTINGS, ...checkSettings(changes) };
  const chain = shared ?? (await startChain({ chainId }));
  try {
    const tokens = parseUnits(funds.usdc ?? '10000', 6);
    const wallet = await openWallet(chain, { wei: parseEther(funds.eth ?? '100'), usdc: tokens, falseToken: tokens });
    const standIn = new StandIn(new Organization(chain, wallet, apiKey ?? `kh_${randomBytes(16).toString('hex')}`, settings), !shared);
    await standIn.goOnline(port);
    return standIn;
  } catch (error) {
    if (!shared) await chain.close();
    throw error;
  }
}

export class StandIn {
  #organization;
  #ownsChain;
  #listener = new Listener((request) => this.#answer(request));

  /** @type {Request[]} Every request received, oldest first, the control routes aside. */
  requests = [];
  addresses = ADDRESSES;

  /**
   * @param {Organization} organization
   * @param {boolean} ownsChain
   */
  constructor(organization, ownsChain) {
    this.#organization = organization;
    this.#ownsChain = ownsChain;
    this.chain = organization.chain;
    this.chainId = organization.chain.chainId;
    this.rpcUrl = organization.chain.rpcUrl;
    this.apiKey = organization.apiKey;
    this.wallet = organization.wallet.address;
  }

  get url() {
    return this.#listener.url;
  }

  /** The variables that point spendgate at this stand-in. */
  get env() {
    return { KEEPERHUB_API_URL: this.url, KEEPERHUB_API_KEY: this.apiKey, SPENDGATE_RPC_URL: this.rpcUrl };
  }

  /**
   * Read from the chain, in base units: of `token`, or else of the native coin.
   * @param {Address} owner
   * @param {Address} [token]
   */
  balanceOf(owner, token) {
    return this.chain.balanceOf(owner, token);
  }

  /** The status body of every execution, oldest first. */
  executions() {
    const { executions, settings } = this.#organization;
    return executions.all.map((execution) => statusBody(execution, settings.build));
  }

  /**
   * Makes the next `times` requests of the fault's kind meet it, after any faults queued earlier.
   * @param {string} name one of `FAULTS`
   * @param {number} [times] may be `Infinity`
   */
  queueFault(name, times = 1) {
    this.#organization.faults.add(name, times);
  }

  pendingFaults() {
    return this.#organization.faults.pending();
  }

  clearFaults() {
    this.#organization.faults.clear();
  }

  /**
   * Holds the next request of this kind at this step. It runs to its end once released, even if its client is gone.
   * @param {Kind} kind
   * @param {import('./pauses.mjs').Step} step
   */
  pause(kind, step) {
    return this.#organization.pauses.add(kind, step);
  }

  /** Resolves once every request received has run to its end, so never while one is paused. */
  idle() {
    return this.#listener.idle();
  }

  now() {
    return new Date(this.#organization.clock.nowMs());
  }

  /**
   * Moves the service's clock forward and runs the rechecks that fall due.
   * @param {number} seconds
   */
  async advanceClock(seconds) {
    const { clock, executions, settings } = this.#organization;
    clock.advance(seconds);
    await executions.recheck(settings);
  }

  /**
   * @param {Partial<Settings>} changes
   * @returns {Settings} the settings now in force
   */
  configure(changes) {
    return { ...Object.assign(this.#organization.settings, checkSettings(changes)) };
  }

  /** Drops every connection and refuses new ones until `goOnline`. */
  goOffline() {
    this.#listener.disconnect();
  }

  /** @param {number} [port] the one it had, by default */
  goOnline(port) {
    return this.#listener.listen(port);
  }

  /** Releases pauses, lets requests end, and stops the chain unless it is shared. */
  async close() {
    this.#organization.pauses.releaseAll();
    this.goOffline();
    await this.idle();
    // A timed outage ends by listening again.
    this.goOffline();
    if (this.#ownsChain) await this.chain.close();
  }

  /** @param {Request} request */
  async #answer(request) {
    if (request.path.startsWith('/control/')) return this.#organization.authorizes(request) ? control(this, request) : UNAUTHORIZED;
    this.requests.push(request);
    return this.#organization.answer(request);
  }
}
