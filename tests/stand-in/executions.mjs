// An organization's executions: their states, how unconfirmed ones settle, and the status body.

import { randomInt } from 'node:crypto';
import { ADDRESSES } from './chain.mjs';
import { DAY_MS } from './clock.mjs';
import { Turns } from './turns.mjs';

/** @import { TransactionReceipt } from 'viem' */
/** @import { Settings } from './settings.mjs' */
/** @import { Transaction } from './wallet.mjs' */

/**
 * What the service believes of an execution, which a fault may set apart from what the chain holds.
 * @typedef {object} Outcome
 * @property {'running' | 'unconfirmed' | 'completed' | 'failed'} status
 * @property {Transaction} [transaction] absent when the service has no hash
 * @property {boolean} [sponsored] stands in for the transaction's, when that is absent
 * @property {'success' | 'reverted' | 'safe_inner_failure' | 'not_found' | 'timeout'} [receiptStatus]
 * @property {TransactionReceipt} [receipt]
 * @property {string} [error]
 * @property {boolean} [unsent] the service knows that nothing was broadcast
 * @property {boolean} [minedAtRecheck] the transaction reaches the chain only at the first recheck
 * @property {object} [replyFields] override fields of the 202 reply
 * @property {boolean} [crashed] the service died before it stored a reply
 */

/**
 * @typedef {object} Execution
 * @property {string} id
 * @property {'transfer' | 'contract-call'} type
 * @property {number} chainId
 * @property {bigint} valueWei
 * @property {number} createdAtMs
 * @property {number} checkedAtMs
 * @property {Outcome} outcome
 */

const ID_ALPHABET = 'abcdefghijklmnopqrstuvwxyz0123456789';

/**
 * Reads a mined transaction's verdict. Like the service, it does not look at the effect.
 * @param {import('./chain.mjs').Chain} chain
 * @param {Transaction} transaction
 * @returns {Promise<Outcome>}
 */
export async function outcomeOnChain(chain, transaction) {
  const receipt = await chain.receiptOf(transaction.hash);
  if (!receipt) return { status: 'unconfirmed', transaction, receiptStatus: 'not_found' };
  if (receipt.status === 'reverted') {
    return { status: 'failed', transaction, receipt, receiptStatus: 'reverted', error: 'Transaction reverted' };
  }
  // The sponsor's only event reports a failed inner call.
  if (receipt.logs.some(({ address }) => address.toLowerCase() === ADDRESSES.sponsor)) {
    return { status: 'failed', transaction, receipt, receiptStatus: 'safe_inner_failure', error: 'The inner call failed' };
  }
  return { status: 'completed', transaction, receipt, receiptStatus: 'success' };
}

/** @param {Outcome} outcome */
export const isTerminal = ({ status }) => status === 'completed' || status === 'failed';

/**
 * The link's host is reserved for examples, so it leads nowhere.
 * @param {Outcome} outcome
 */
export const linkOf = ({ transaction }) => transaction && `https://explorer.example/tx/${transaction.hash}`;

export class Executions {
  #chain;
  #clock;
  #rechecking = new Turns();
  /** @type {Execution[]} oldest first */
  all = [];

  /**
   * @param {import('./chain.mjs').Chain} chain
   * @param {import('./clock.mjs').Clock} clock
   */
  constructor(chain, clock) {
    this.#chain = chain;
    this.#clock = clock;
  }

  /**
   * @param {Pick<Execution, 'type' | 'chainId' | 'valueWei'>} subject
   * @returns {Execution}
   */
  begin(subject) {
    const id = Array.from({ length: 21 }, () => ID_ALPHABET[randomInt(ID_ALPHABET.length)]).join('');
    const nowMs = this.#clock.nowMs();
    /** @type {Execution} */
    const execution = { ...subject, id, createdAtMs: nowMs, checkedAtMs: nowMs, outcome: { status: 'running' } };
    this.all.push(execution);
    return execution;
  }

  /**
   * @param {Execution} execution
   * @param {Outcome} outcome
   */
  record(execution, outcome) {
    execution.outcome = outcome;
    execution.checkedAtMs = this.#clock.nowMs();
  }

  running() {
    return this.all.filter(({ outcome }) => outcome.status === 'running').length;
  }

  startedThisMonth() {
    const month = new Date(this.#clock.nowMs()).toISOString().slice(0, 7);
    return this.all.filter(({ createdAtMs }) => new Date(createdAtMs).toISOString().startsWith(month)).length;
  }

  /** Native value of this UTC day's executions, failed ones aside. */
  usedTodayWei() {
    const midnightMs = Math.floor(this.#clock.nowMs() / DAY_MS) * DAY_MS;
    return this.all
      .filter(({ createdAtMs, outcome }) => createdAtMs >= midnightMs && outcome.status !== 'failed')
      .reduce((sum, { valueWei }) => sum + valueWei, 0n);
  }

  /**
   * Looks again at each unconfirmed execution that is due. One with no hash is never looked at.
   * @param {Settings} settings
   */
  recheck({ recheckSeconds }) {
    return this.#rechecking.take(async () => {
      for (const execution of this.all) {
        const { status, transaction, minedAtRecheck } = execution.outcome;
        const nowMs = this.#clock.nowMs();
        if (status !== 'unconfirmed' || !transaction || nowMs < execution.checkedAtMs + recheckSeconds * 1000) continue;
        if (minedAtRecheck) await transaction.submit();
        const outcome = await outcomeOnChain(this.#chain, transaction);
        const givenUp = !outcome.receipt && nowMs >= execution.createdAtMs + DAY_MS;
        this.record(execution, givenUp ? { ...outcome, status: 'failed', error: 'No receipt was found within 24 hours' } : outcome);
      }
    });
  }
}

/**
 * @param {Execution} execution
 * @param {Settings['build']} build
 */
export function statusBody({ id, type, chainId, createdAtMs, checkedAtMs, outcome }, build) {
  const { status, transaction, receipt, receiptStatus } = outcome;
  const checkedAt = new Date(checkedAtMs).toISOString();
  const mined = receipt && { blockNumber: Number(receipt.blockNumber), gasUsed: String(receipt.gasUsed) };
  return {
    executionId: id,
    status,
    type,
    network: String(chainId),
    sponsored: transaction?.sponsored ?? outcome.sponsored ?? false,
    transactionHash: transaction?.hash ?? null,
    transactionLink: linkOf(outcome) ?? null,
    result: resultOf(outcome, build),
    error: outcome.error ?? null,
    receipts: transaction && receiptStatus
      ? [{ hash: transaction.hash, chainId, verified: receiptStatus === 'success', receiptStatus, ...mined, verifiedAt: checkedAt }]
      : [],
    gasUsedWei: gasUsedWei(outcome, build),
    gasPriceWei: receipt ? String(receipt.effectiveGasPrice) : null,
    estimatedCostUsd: null,
    retryCount: 0,
    createdAt: new Date(createdAtMs).toISOString(),
    completedAt: isTerminal(outcome) ? checkedAt : null,
  };
}

/** @type {(outcome: Outcome, build: Settings['build']) => object | null} */
function resultOf({ status, unsent }, build) {
  if (status === 'completed') return {};
  return status === 'failed' && build === 'newer' ? { broadcastAttempted: !unsent } : null;
}

/**
 * Older builds put gas units here on a sponsored send.
 * @type {(outcome: Outcome, build: Settings['build']) => string | null}
 */
function gasUsedWei({ receipt, transaction }, build) {
  if (!receipt) return null;
  return String(build === 'older' && transaction?.sponsored ? receipt.gasUsed : receipt.gasUsed * receipt.effectiveGasPrice);
}
