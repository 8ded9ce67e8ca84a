// What one call comes to under each fault of the stand-in, on both builds.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FAULTS } from '../stand-in/index.mjs';
import { onSharedChain, POLICY, until } from './site.mjs';

/** `failed` frees the budget, `unknown` keeps it. A node is set throughout. */
const ENDINGS = {
  settled: `
    rate-limited redirect reset-before-send gateway-error-before-send in-progress-unpaid conflict-unpaid reset-after-send
    gateway-error-after-send unreadable-reply in-progress-paid conflict-paid double-send completed-hash-only-in-status
    unconfirmed-then-completed unconfirmed-mined-late failed-timeout-paid offline-after-simulation simulate-rate-limited
    status-pending status-running status-unknown-value status-not-found status-unauthorized status-rate-limited
    status-gateway-error status-redirect status-reset status-unreadable`,
  failed: `
    bad-request unauthorized insufficient-scope daily-cap circuit-breaker policy-denied no-wallet too-many-concurrent
    monthly-limit read-result not-executed unconfirmed-then-reverted reverted safe-inner-failure failed-insufficient-balance
    failed-unexplained simulate-revert simulate-unavailable simulate-returns-false simulate-unauthorized
    simulate-gateway-error simulate-redirect simulate-reset simulate-unreadable`,
  unknown: `
    hang-before-send hang-after-send crash-before-send crash-after-send completed-no-hash-paid completed-no-hash-unpaid
    completed-no-effect completed-unknown-hash unconfirmed-dropped stuck-running send-error-paid send-error-unpaid
    failed-not-found-unpaid simulate-hang status-hang`,
};
const endings = new Map(Object.entries(ENDINGS).flatMap(([ending, names]) => names.trim().split(/\s+/).map((name) => [name, ending])));

const open = onSharedChain();

test('every fault has an expected ending', () => {
  assert.deepEqual([...endings.keys()].sort(), FAULTS.map(({ name }) => name).sort());
});

describe('a fault ends as its evidence allows', { concurrency: 12 }, () => {
  const differsByBuild = /^(failed|send-error|reverted|safe|unconfirmed|status-pending)/;
  for (const { name, kind, payments } of FAULTS) {
    for (const build of /** @type {('older' | 'newer')[]} */ (differsByBuild.test(name) ? ['older', 'newer'] : ['newer'])) {
      // Only newer builds say that nothing was sent.
      const ending = name === 'failed-unexplained' && build === 'older' ? 'unknown' : endings.get(name);
      test(`${name} is ${ending} on the ${build} build`, async (t) => {
        // Under the 30 seconds that the concurrency limit asks for.
        const env = { SPENDGATE_WAIT_SECONDS: ending === 'unknown' ? '1' : '29' };
        const site = await open(t, { build, env, ...(name === 'simulate-returns-false' && { policy: POLICY }) });
        const token = name === 'simulate-returns-false' && { tokenAddress: site.standIn.addresses.usdc };
        site.standIn.queueFault(name);
        const agent = await site.agent();
        let result = await agent.transfer({ ...token });
        await until(() => site.standIn.pendingFaults().length === 0);
        await site.standIn.idle();
        // On a busy machine the outage outlasts one call's attempts.
        if (name === 'offline-after-simulation' && result.phase === 'failed') result = await agent.transfer();

        assert.equal(result.phase, ending, JSON.stringify(result));
        assert.equal(result.deduplicated, false);
        const times = ending === 'settled' ? Math.max(payments, 1) : payments + Number(kind === 'status');
        assert.equal(await site.paid(), ['0', '0.01', '0.02'][times]);
        assert.equal(await site.counted(), ending === 'failed' ? '0' : '0.01');
        if (ending === 'unknown') assert.match(result.next, /^Do not change the request/);
        const attempts = site.requests('broadcast').map(({ headers, text }) => headers['idempotency-key'] + text);
        assert(new Set(attempts).size <= 1, 'each attempt has the same key and bytes');
        assert.deepEqual(site.requests('other'), [], 'no redirect is followed');
      });
    }
  }
});

for (const build of /** @type {const} */ (['older', 'newer'])) {
  test(`a retry after a proven failure pays under a new key on the ${build} build`, async (t) => {
    const site = await open(t, { build });
    const agent = await site.agent();
    site.standIn.queueFault('reverted');
    assert.equal((await agent.transfer()).phase, 'failed');
    assert.equal((await agent.transfer()).phase, 'settled');
    assert.equal((await agent.transfer()).phase, 'replayed');
    assert.equal(new Set(site.requests('broadcast').map(({ headers }) => headers['idempotency-key'])).size, 2);
    assert.equal(await site.paid(), '0.01');
  });
}

for (const refusal of ['bad-request', 'monthly-limit', 'read-result']) {
  test(`${refusal} after a lost reply frees no budget`, async (t) => {
    const site = await open(t);
    site.standIn.queueFault('reset-after-send');
    site.standIn.queueFault(refusal);
    const agent = await site.agent();
    assert.equal((await agent.transfer()).error, 'outcome_unknown');
    assert.equal(await site.counted(), '0.01');
    assert.equal((await agent.transfer()).phase, 'replayed');
    assert.equal(await site.paid(), '0.01');
  });
}

test('a revert after a lost attempt is no proof about that attempt', async (t) => {
  const site = await open(t);
  site.standIn.queueFault('reset-before-send');
  site.standIn.queueFault('reverted');
  assert.match((await (await site.agent()).transfer()).detail, /an earlier attempt got no answer/);
  assert.equal(await site.counted(), '0.01');
});

test('without a node, failed with a hash and no verdict stays counted', async (t) => {
  const site = await open(t, { env: { SPENDGATE_RPC_URL: undefined } });
  site.standIn.queueFault('failed-timeout-paid');
  assert.equal((await (await site.agent()).transfer()).error, 'outcome_unknown');
  assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
});

test('an unreachable service costs no budget, and the same call pays later', async (t) => {
  const site = await open(t);
  const agent = await site.agent();
  site.standIn.goOffline();
  assert.equal((await agent.transfer()).phase, 'failed');
  assert.equal(await site.counted(), '0');
  await site.standIn.goOnline();
  assert.equal((await agent.transfer()).phase, 'settled');
  assert.equal(await site.paid(), '0.01');
});

test('requests wait for the rate limit that the headers announce', async (t) => {
  const site = await open(t, { rateLimit: 2, rateWindowSeconds: 1, env: { SPENDGATE_RPC_URL: undefined } });
  const agent = await site.agent();
  for (const epoch of ['a', 'b']) assert.equal((await agent.transfer({ epoch })).phase, 'settled');
  assert.equal(site.standIn.requests.length, 6, 'no request met a 429');
  assert.equal(await site.paid(), '0.02');
});

test('a broadcast is repeated for as long as the service only asks to wait', async (t) => {
  const site = await open(t);
  site.standIn.queueFault('rate-limited', 4);
  assert.equal((await (await site.agent()).transfer()).phase, 'settled');
  assert.deepEqual([site.requests('broadcast').length, await site.paid()], [5, '0.01']);
});

test('a burst that meets 429s is paid in full, each payment once', async (t) => {
  const site = await open(t, { rateLimit: 3, rateWindowSeconds: 1 });
  const agent = await site.agent();
  const results = await Promise.all([...'abcdefgh'].map((epoch) => agent.transfer({ epoch, amount: '0.001' })));
  assert.deepEqual(results.map(({ phase }) => phase), Array(8).fill('settled'));
  assert.equal(await site.paid(), '0.008');
});
