// Each fault: what its caller sees, and what the chain holds afterwards.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onSharedChain } from './caller.mjs';
import { ADDRESSES, FAULTS } from './index.mjs';

/** @import { Answer, Caller } from './caller.mjs' */
/** @import { Kind } from './listener.mjs' */
/** @import { StandIn } from './index.mjs' */

const open = onSharedChain();

/**
 * The reply; and after a 202, the status at once and a day later. A pair is older build, then newer.
 * @type {Record<string, string | [string, string]>}
 */
const SEEN = {
  'bad-request': '400',
  unauthorized: '401',
  'insufficient-scope': '403',
  'daily-cap': '403',
  'circuit-breaker': '403',
  'policy-denied': '403 policy_denied',
  'no-wallet': '422 WALLET_NOT_CONFIGURED',
  'rate-limited': '429 retry-after:1',
  'too-many-concurrent': '429 retry-after:30',
  'monthly-limit': '429',
  'read-result': '200',
  'not-executed': '200',
  redirect: '307 not-json',
  'reset-before-send': 'reset',
  'hang-before-send': 'silence',
  'gateway-error-before-send': '502 not-json',
  'in-progress-unpaid': '409 idempotency_in_progress',
  'conflict-unpaid': '409 idempotency_conflict',
  'reset-after-send': 'reset',
  'hang-after-send': 'silence',
  'gateway-error-after-send': '502 not-json',
  'unreadable-reply': '202 not-json',
  'in-progress-paid': '409 idempotency_in_progress',
  'conflict-paid': '409 idempotency_conflict names-execution',
  'crash-before-send': '500 not-json',
  'crash-after-send': '500 not-json',
  'double-send': '202 completed hash > completed hash success',
  'completed-hash-only-in-status': '202 completed > completed hash success',
  'completed-no-hash-paid': '202 completed > completed',
  'completed-no-hash-unpaid': '202 completed > completed',
  'completed-no-effect': '202 completed hash > completed hash success',
  'completed-unknown-hash': '202 completed hash > completed hash success',
  'unconfirmed-then-completed': '202 unconfirmed hash > unconfirmed hash timeout > completed hash success',
  'unconfirmed-mined-late': '202 unconfirmed hash > unconfirmed hash timeout > completed hash success',
  'unconfirmed-then-reverted': '202 unconfirmed hash > unconfirmed hash timeout > failed hash reverted',
  'unconfirmed-dropped': '202 unconfirmed hash > unconfirmed hash timeout > failed hash not_found',
  'stuck-running': '202 unconfirmed > running',
  'send-error-paid': ['202 failed > failed', '202 unconfirmed > unconfirmed'],
  'send-error-unpaid': ['202 failed > failed', '202 unconfirmed > unconfirmed'],
  reverted: '202 failed > failed hash reverted',
  'safe-inner-failure': '202 failed > failed hash safe_inner_failure',
  'failed-insufficient-balance': ['202 failed > failed', '202 failed > failed unsent'],
  'failed-unexplained': ['202 failed > failed', '202 failed > failed unsent'],
  'failed-timeout-paid': '202 failed > failed hash timeout',
  'failed-not-found-unpaid': '202 failed > failed hash not_found',
  'simulate-revert': '400 simulated would-revert',
  'simulate-unavailable': '503 simulated',
  'simulate-returns-false': '200 simulated returns-false',
  'offline-after-simulation': '200 simulated',
  'status-pending': '200 pending',
  'status-running': '200 running',
  'status-unknown-value': '200 awaiting_signer',
  'status-not-found': '404',
  ...Object.fromEntries(['simulate', 'status'].flatMap((kind) => [
    [`${kind}-unauthorized`, '401'],
    [`${kind}-rate-limited`, '429 retry-after:1'],
    [`${kind}-gateway-error`, '502 not-json'],
    [`${kind}-redirect`, '307 not-json'],
    [`${kind}-reset`, 'reset'],
    [`${kind}-hang`, 'silence'],
    [`${kind}-unreadable`, '200 not-json'],
  ])),
};

/** @param {Answer} answer */
function traits({ headers, body }) {
  if (!body) return ['not-json'];
  return [
    body.status,
    body.code,
    body.transactionHash && 'hash',
    body.receipts?.[0]?.receiptStatus,
    body.result?.broadcastAttempted === false && 'unsent',
    body.originalExecutionId && 'names-execution',
    body.wouldRevert && 'would-revert',
    body.simulatedReturnValue === false && 'returns-false',
    headers.has('retry-after') && `retry-after:${headers.get('retry-after')}`,
  ].filter(Boolean);
}

/**
 * Makes one request and says what came of it, in the words of `SEEN`.
 * @param {{ standIn: StandIn, caller: Caller }} opened
 * @param {Kind} kind
 * @param {boolean} expectSilence
 * @param {(signal: AbortSignal) => Promise<Answer>} request
 */
async function observe({ standIn, caller }, kind, expectSilence, request) {
  const giveUp = new AbortController();
  const handled = standIn.pause(kind, 'handled');
  const answered = request(giveUp.signal).catch(() => (giveUp.signal.aborted ? 'silence' : 'reset'));
  await handled.reached;
  handled.release();
  if (expectSilence) setTimeout(() => giveUp.abort(), 100);

  const answer = await answered;
  if (typeof answer === 'string') return answer;
  const stages = [[answer.status, ...traits(answer)].join(' ')];
  if (answer.status !== 202 || !answer.body) return stages[0];
  stages.push(traits(await caller.status(answer)).join(' '));
  await standIn.advanceClock(25 * 3600);
  stages.push(traits(await caller.status(answer)).join(' '));
  return [...new Set(stages)].join(' > ');
}

for (const { name, kind, payments } of FAULTS) {
  const variants = /** @type {const} */ ([
    { build: 'newer', sponsored: true, token: undefined },
    { build: 'older', sponsored: false, token: ADDRESSES.usdc },
  ]);
  for (const { build, sponsored, token } of variants) {
    test(`${name} pays ${payments} times in ${token ? 'USDC' : 'ether'} on the ${build} build`, async (t) => {
      const { standIn, caller } = await open(t, { build, sponsored });
      const seen = SEEN[name];
      const expected = Array.isArray(seen) ? seen[build === 'older' ? 0 : 1] : seen;
      const polled = kind === 'status' ? await caller.transfer({ amount: '0' }) : undefined;
      standIn.queueFault(name);

      const observed = await observe({ standIn, caller }, kind, expected === 'silence', (signal) => (polled
        ? caller.request(`/api/execute/${polled.body.executionId}/status`, undefined, { signal })
        : caller.transfer({ tokenAddress: token, simulate: kind === 'simulate' }, { key: 'k', signal })));

      assert.equal(observed, expected);
      assert.equal(await (token ? caller.paidUsdc() : caller.paidEther()), payments);
      assert.deepEqual(standIn.pendingFaults(), []);
    });
  }
}

test('a receipt that a fault reports is the one the chain holds', async (t) => {
  const { standIn, caller } = await open(t);
  const onChain = { reverted: 'reverted', 'safe-inner-failure': 'success', 'completed-no-effect': 'success', 'completed-unknown-hash': undefined, 'unconfirmed-mined-late': undefined };
  for (const [name, expected] of Object.entries(onChain)) {
    standIn.queueFault(name);
    const { transactionHash } = (await caller.status(await caller.transfer())).body;
    assert.equal((await standIn.chain.receiptOf(transactionHash))?.status, expected, name);
  }
});

test('faults are met in order, as often as queued, and a replay does not use up a fault of the send', async (t) => {
  const { standIn, caller } = await open(t);
  await caller.transfer({}, { key: 'first' });
  standIn.queueFault('rate-limited', 2);
  standIn.queueFault('reverted');
  const seen = [];
  for (const key of ['a', 'b', 'first', 'c', 'd']) {
    const { status, body } = await caller.transfer({}, { key });
    seen.push(body.status ?? status);
  }
  assert.deepEqual(seen, [429, 429, 'completed', 'failed', 'completed']);
  assert.equal(await caller.paidEther(), 2);
});

test('an outage refuses the connection before the broadcast is read', async (t) => {
  const { standIn, caller } = await open(t);
  standIn.queueFault('offline-after-simulation');
  await caller.transfer({ simulate: true });
  await assert.rejects(caller.transfer(), (error) => Object(error).cause.code === 'ECONNREFUSED');
  await standIn.idle();
  await caller.transfer();
  assert.equal(await caller.paidEther(), 1);
});
