// The Idempotency-Key rules and the pause points, with payments counted on the chain.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onSharedChain } from './caller.mjs';
import { PAUSE_POINTS } from './index.mjs';

const open = onSharedChain();
const KEY = { key: 'k' };

test('a key replays for 24 hours and then pays again', async (t) => {
  const { standIn, caller } = await open(t);
  const first = await caller.transfer({}, KEY);
  await standIn.advanceClock(24 * 3600 - 60);
  assert.deepEqual((await caller.transfer({}, KEY)).body, { ...first.body, idempotentReplay: true });
  assert.equal(await caller.paidEther(), 1);
  await standIn.advanceClock(60);
  await caller.transfer({}, KEY);
  assert.equal(await caller.paidEther(), 2);
});

test('the order of fields does not count but their spelling does', async (t) => {
  const { standIn, caller } = await open(t);
  const first = await caller.transfer({}, KEY);
  const reordered = { amount: '1', recipientAddress: caller.payee, chainId: standIn.chainId };
  assert.equal((await caller.request('/api/execute/transfer', reordered, KEY)).body.idempotentReplay, true);
  for (const respelt of [{ amount: '1.0' }, { chainId: String(standIn.chainId) }, { simulate: false }]) {
    const { status, body } = await caller.transfer(respelt, KEY);
    assert.deepEqual([status, body.code, body.originalExecutionId], [409, 'idempotency_conflict', first.body.executionId]);
  }
  assert.equal(await caller.paidEther(), 1);
});

test('a blank key protects nothing, a long one is refused, and a key covers one route', async (t) => {
  const { caller } = await open(t);
  for (const key of [' ', ' ', 'k']) await caller.transfer({}, { key });
  assert.equal((await caller.transfer({}, { key: 'k'.repeat(256) })).status, 400);
  await caller.call('transfer', [caller.payee, '1000000'], {}, KEY);
  assert.deepEqual([await caller.paidEther(), await caller.paidUsdc()], [3, 1]);
});

test('a stored unconfirmed reply stays so after the execution completes', async (t) => {
  const { standIn, caller } = await open(t);
  standIn.queueFault('unconfirmed-mined-late');
  const first = await caller.transfer({}, KEY);
  assert.equal((await caller.status(first)).headers.get('x-poll-interval-hint'), '1');
  assert.equal(await caller.paidEther(), 0);
  await standIn.advanceClock(120);
  assert.equal((await caller.status(first)).headers.get('x-poll-interval-hint'), '0');
  assert.equal((await caller.transfer({}, KEY)).body.status, 'unconfirmed');
  assert.equal((await caller.transfer({ amount: '2' }, KEY)).body.originalExecutionId, null);
  assert.equal(await caller.paidEther(), 1);
});

test('after a crash the key is in progress for 10 minutes and then pays again', async (t) => {
  const { standIn, caller } = await open(t);
  standIn.queueFault('crash-after-send');
  await caller.transfer({}, KEY);
  await standIn.advanceClock(9 * 60);
  assert.equal((await caller.transfer({}, KEY)).body.code, 'idempotency_in_progress');
  await standIn.advanceClock(60);
  await caller.transfer({}, KEY);
  assert.equal(await caller.paidEther(), 2);
});

test('a request that is still alive keeps its lock', async (t) => {
  const { standIn, caller } = await open(t);
  const pause = standIn.pause('broadcast', 'sent');
  const first = caller.transfer({}, KEY);
  await pause.reached;
  await standIn.advanceClock(3600);
  assert.equal((await caller.transfer({}, KEY)).body.code, 'idempotency_in_progress');
  pause.release();
  await first;
  assert.equal(await caller.paidEther(), 1);
});

for (const [build, payments] of /** @type {const} */ ([['older', 0], ['newer', 1]])) {
  for (const fault of ['reverted', 'failed-insufficient-balance']) {
    test(`a retry after ${fault} pays ${payments} times on the ${build} build`, async (t) => {
      const { standIn, caller } = await open(t, { build });
      standIn.queueFault(fault);
      await caller.transfer({}, KEY);
      await caller.transfer({}, KEY);
      assert.equal(await caller.paidEther(), payments);
    });
  }
}

test('a refusal raised after the key was taken frees it', async (t) => {
  const { standIn, caller } = await open(t, { dailyCap: '0.5' });
  assert.equal((await caller.transfer({ amount: 'x' }, KEY)).status, 400);
  assert.equal((await caller.transfer({}, KEY)).status, 403);
  standIn.configure({ dailyCap: null });
  await caller.transfer({}, KEY);
  assert.equal(await caller.paidEther(), 1);
});

test('simultaneous requests pay once for each key', async (t) => {
  const { caller } = await open(t, { sponsored: false });
  await Promise.all(Array.from({ length: 20 }, (_, index) => caller.transfer({}, { key: `k${index % 5}` })));
  assert.equal(await caller.paidEther(), 5);
});

for (const { step } of PAUSE_POINTS.filter(({ kind }) => kind === 'broadcast')) {
  test(`a broadcast whose client leaves at the step ${step} runs to its end`, async (t) => {
    const { standIn, caller } = await open(t);
    const pause = standIn.pause('broadcast', step);
    const leave = new AbortController();
    const first = caller.transfer({}, { ...KEY, signal: leave.signal });
    assert.equal((await pause.reached).headers['idempotency-key'], 'k');
    assert.equal(await caller.paidEther(), ['sent', 'handled'].includes(step) ? 1 : 0);

    leave.abort();
    await assert.rejects(first);
    pause.release();
    await standIn.idle();
    assert.equal((await caller.transfer({}, KEY)).body.idempotentReplay, true);
    assert.equal(await caller.paidEther(), 1);
  });
}
