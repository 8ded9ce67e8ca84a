// One KeeperHub organization: its state, and the way from a request to a route.

import { chains, keys, runs, spendCap, userWallet } from './account-routes.mjs';
import { Clock } from './clock.mjs';
import { contractCall, status, transfer } from './execute-routes.mjs';
import { Executions } from './executions.mjs';
import { FaultQueue } from './faults/queue.mjs';
import { IdempotencyKeys } from './idempotency.mjs';
import { Pauses } from './pauses.mjs';
import { RateLimit } from './rate-limit.mjs';
import { json, Refusal, UNAUTHORIZED } from './replies.mjs';
import { Turns } from './turns.mjs';

/** @import { Request } from './listener.mjs' */
/** @import { Reply } from './replies.mjs' */

/** @type {Map<string, (organization: Organization, request: Request) => Reply | Promise<Reply>>} */
const ROUTES = new Map(Object.entries({
  'POST /api/execute/transfer': transfer,
  'POST /api/execute/contract-call': contractCall,
  'GET /api/user/wallet': answering(userWallet),
  'GET /api/keys': answering(keys),
  'GET /api/analytics/spend-cap': answering(spendCap),
  'GET /api/analytics/runs': answering(runs),
}));

/** @param {(organization: Organization) => unknown} describe */
function answering(describe) {
  return (/** @type {Organization} */ organization) => json(200, describe(organization));
}

export class Organization {
  clock = new Clock();
  faults = new FaultQueue();
  pauses = new Pauses();
  rateLimit = new RateLimit();
  keys = new IdempotencyKeys(this.clock);
  /** Held from the balance check to the receipt, so that concurrent sends share neither funds nor a nonce. */
  walletTurns = new Turns();

  /**
   * @param {import('./chain.mjs').Chain} chain
   * @param {import('./wallet.mjs').Wallet} wallet
   * @param {string} apiKey
   * @param {import('./settings.mjs').Settings} settings
   */
  constructor(chain, wallet, apiKey, settings) {
    this.chain = chain;
    this.wallet = wallet;
    this.apiKey = apiKey;
    this.settings = settings;
    this.executions = new Executions(chain, this.clock);
  }

  /** @param {Request} request */
  authorizes(request) {
    return request.headers.authorization === `Bearer ${this.apiKey}`;
  }

  /**
   * @param {Request} request
   * @returns {Promise<Reply>}
   */
  async answer(request) {
    await this.pauses.reach('arrived', request);
    const fault = this.faults.takeAtArrival(request.kind);
    const handled = fault?.instead?.(request) ?? (await this.#handle(request));
    await this.pauses.reach('handled', request);
    return fault?.after?.(handled, this.settings) ?? handled;
  }

  /**
   * @param {Request} request
   * @returns {Promise<Reply>}
   */
  async #handle(request) {
    const name = `${request.method} ${request.path}`;
    if (name === 'GET /api/chains') return json(200, chains(this));
    const route = request.kind === 'status' ? () => status(this, request.path.split('/')[3]) : ROUTES.get(name);
    if (!route) return json(404, { error: 'Not found' });
    if (!this.authorizes(request)) return UNAUTHORIZED;
    try {
      return await route(this, request);
    } catch (error) {
      if (error instanceof Refusal) return error.reply;
      throw error;
    }
  }
}
