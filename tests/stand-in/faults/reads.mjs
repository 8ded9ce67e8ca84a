// Faults of simulations and status polls. None moves money.

import { Obstacle } from '../preflight.mjs';
import { amended, cutShort, EXECUTION_NOT_FOUND, GATEWAY_ERROR, HANG, rateLimited, redirect, RESET, UNAUTHORIZED } from '../replies.mjs';
import { failedSimulation } from '../simulation.mjs';

/** @import { Fault } from './queue.mjs' */

/** @type {(kind: string) => Fault[]} */
const inTransit = (kind) => [
  { name: `${kind}-unauthorized`, description: '401', instead: () => UNAUTHORIZED },
  { name: `${kind}-rate-limited`, description: '429 with Retry-After: 1', instead: () => rateLimited(1) },
  { name: `${kind}-gateway-error`, description: '502 in HTML', instead: () => GATEWAY_ERROR },
  { name: `${kind}-redirect`, description: '307 to /redirected/... on the stand-in', instead: ({ path }) => redirect(path) },
  { name: `${kind}-reset`, description: 'the connection is reset', instead: () => RESET },
  { name: `${kind}-hang`, description: 'no reply ever comes', instead: () => HANG },
  { name: `${kind}-unreadable`, description: 'the JSON is cut short', after: cutShort },
];

/** @type {(obstacle: Obstacle) => Fault['after']} */
const obstructed = (obstacle) => (reply) => (reply.status === 200 ? failedSimulation(Object(reply.body), obstacle) : reply);

/** @type {(status: string) => Fault['after']} */
const stillOpen = (status) => (reply, { build, pollHintSeconds }) => {
  if (reply.status !== 200) return reply;
  const blank = { transactionHash: null, transactionLink: null, result: null, error: null, gasUsedWei: null, gasPriceWei: null };
  const hint = build === 'newer' && { pollIntervalHint: pollHintSeconds };
  const headers = { ...reply.headers, 'X-Poll-Interval-Hint': String(pollHintSeconds) };
  return amended({ ...reply, headers }, { status, ...blank, receipts: [], completedAt: null, ...hint });
};

/** @type {Fault[]} */
export const SIMULATE_FAULTS = [
  {
    name: 'simulate-revert',
    description: '400: the call would revert',
    after: obstructed(new Obstacle('revert', 'execution reverted')),
  },
  {
    name: 'simulate-unavailable',
    description: '503 with wouldRevert: false',
    after: obstructed(new Obstacle('unavailable', 'RPC request failed')),
  },
  {
    name: 'simulate-returns-false',
    description: 'a pass whose simulatedReturnValue is false',
    after: (reply) => amended(reply, { simulatedReturnValue: false }),
  },
  {
    name: 'offline-after-simulation',
    description: 'answered, then connections are refused for half a second',
    after: (reply) => ({ ...reply, outageMs: 500 }),
  },
  ...inTransit('simulate'),
];

/** @type {Fault[]} */
export const STATUS_FAULTS = [
  {
    name: 'status-pending',
    description: 'the status reads pending',
    after: stillOpen('pending'),
  },
  {
    name: 'status-running',
    description: 'the status reads running',
    after: stillOpen('running'),
  },
  {
    name: 'status-unknown-value',
    description: 'the status is a value that no client knows',
    after: stillOpen('awaiting_signer'),
  },
  {
    name: 'status-not-found',
    description: '404 for an execution that exists',
    instead: () => EXECUTION_NOT_FOUND,
  },
  ...inTransit('status'),
];
