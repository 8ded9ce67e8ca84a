// Faults inside an execution: what reaches the chain, and what the service then believes.

import { shortfall } from '../preflight.mjs';

/** @import { Outcome } from '../executions.mjs' */

/** @type {Outcome} */
const CRASHED = { status: 'running', crashed: true };

/** @type {(transaction: Outcome['transaction']) => Outcome} */
const unconfirmed = (transaction) => ({
  status: 'unconfirmed',
  transaction,
  receiptStatus: 'timeout',
  error: 'Timed out waiting for a receipt',
});

/** @type {(sending: import('../sending.mjs').Sending) => Outcome} */
const sendError = ({ build }) => ({
  status: build === 'newer' ? 'unconfirmed' : 'failed',
  sponsored: true,
  error: 'Timed out waiting for the hash of the sponsored transaction',
});

/** @type {import('./queue.mjs').Fault[]} */
export const EXECUTION_FAULTS = [
  {
    name: 'crash-before-send',
    description: 'an empty 500; the key stays locked for 10 minutes and the execution running',
    execute: async () => CRASHED,
  },
  {
    name: 'crash-after-send',
    description: 'pays, then an empty 500; when the lock lapses the same key pays again',
    payments: 1,
    execute: async (sending) => {
      await sending.pay();
      return CRASHED;
    },
  },
  {
    name: 'double-send',
    description: 'pays once sponsored and once from the wallet, and reports only the second',
    payments: 2,
    execute: async (sending) => {
      await sending.pay(true);
      return sending.pay(false);
    },
  },
  {
    name: 'completed-hash-only-in-status',
    description: 'completed, with no hash in the reply',
    payments: 1,
    execute: async (sending) => ({ ...(await sending.pay()), replyFields: { transactionHash: undefined, transactionLink: undefined } }),
  },
  {
    name: 'completed-no-hash-paid',
    description: 'completed, with no hash anywhere',
    payments: 1,
    execute: async (sending) => {
      await sending.pay();
      return { status: 'completed', sponsored: sending.sponsored };
    },
  },
  {
    name: 'completed-no-hash-unpaid',
    description: 'completed, with no hash anywhere, and nothing was sent',
    execute: async ({ sponsored }) => ({ status: 'completed', sponsored }),
  },
  {
    name: 'completed-no-effect',
    description: 'completed, with the hash of a successful transaction that moved nothing',
    execute: async (sending) => sending.submit(await sending.signEmpty()),
  },
  {
    name: 'completed-unknown-hash',
    description: 'completed, with a hash that the chain has never seen',
    execute: async (sending) => ({ status: 'completed', transaction: await sending.sign(true), receiptStatus: 'success' }),
  },
  {
    name: 'unconfirmed-then-completed',
    description: 'mined at once, but unconfirmed until the next recheck',
    payments: 1,
    execute: async (sending) => unconfirmed((await sending.pay()).transaction),
  },
  {
    name: 'unconfirmed-mined-late',
    description: 'unconfirmed, and mined only at the next recheck',
    payments: 1,
    execute: async (sending) => ({ ...unconfirmed(await sending.sign(true)), minedAtRecheck: true }),
  },
  {
    name: 'unconfirmed-then-reverted',
    description: 'unconfirmed, then mined and reverted at the next recheck',
    execute: async (sending) => ({ ...unconfirmed(await sending.signReverting()), minedAtRecheck: true }),
  },
  {
    name: 'unconfirmed-dropped',
    description: 'unconfirmed with a hash that is never mined; failed after 24 hours',
    execute: async (sending) => unconfirmed(await sending.sign(true)),
  },
  {
    name: 'stuck-running',
    description: 'pays and replies unconfirmed; the status stays running, with no hash',
    payments: 1,
    execute: async (sending) => {
      await sending.pay();
      return { status: 'running', replyFields: { status: 'unconfirmed' } };
    },
  },
  {
    name: 'send-error-paid',
    description: 'pays but loses the hash: unconfirmed for good on newer builds, failed on older',
    payments: 1,
    execute: async (sending) => {
      await sending.pay(true);
      return sendError(sending);
    },
  },
  {
    name: 'send-error-unpaid',
    description: 'looks the same as send-error-paid, but nothing was sent',
    execute: async (sending) => sendError(sending),
  },
  {
    name: 'reverted',
    description: 'failed, with a reverted receipt',
    execute: async (sending) => sending.submit(await sending.signReverting()),
  },
  {
    name: 'safe-inner-failure',
    description: 'failed: the transaction succeeded but the call inside it did not',
    execute: async (sending) => sending.submit(await sending.signInnerFailure()),
  },
  {
    name: 'failed-insufficient-balance',
    description: 'failed before sending, with a known refusal; newer builds add broadcastAttempted: false',
    execute: async ({ call }) => ({ status: 'failed', unsent: true, error: shortfall('ETH', 0n, call.value || 1n, 18) }),
  },
  {
    name: 'failed-unexplained',
    description: 'failed before sending, with an unfamiliar error; only newer builds say that nothing was sent',
    execute: async () => ({ status: 'failed', unsent: true, error: 'The signer is unavailable' }),
  },
  {
    name: 'failed-timeout-paid',
    description: 'pays, but failed with the receipt status timeout',
    payments: 1,
    execute: async (sending) => ({ ...unconfirmed((await sending.pay()).transaction), status: 'failed' }),
  },
  {
    name: 'failed-not-found-unpaid',
    description: 'failed with the receipt status not_found, and a hash that is never mined',
    execute: async (sending) => ({ ...unconfirmed(await sending.sign(true)), status: 'failed', receiptStatus: 'not_found' }),
  },
];
