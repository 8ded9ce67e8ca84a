// Each way in which keeperguard overspent, paid twice or lost its history.

import assert from 'node:assert/strict';
import { appendFileSync, copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { getAddress, maxUint256 } from 'viem';
import { ADDRESSES, freshAddress } from '../stand-in/index.mjs';
import { CHAIN_ID, onSharedChain, POLICY, repo, until } from './site.mjs';

const open = onSharedChain();

/** @param {{ phase: string }[]} results */
const phases = (results) => results.reduce((counts, { phase }) => ({ ...counts, [phase]: (counts[phase] ?? 0) + 1 }), /** @type {Record<string, number>} */ ({}));

for (const servers of [1, 2]) {
  test(`20 simultaneous transfers to ${servers} server(s) on one ledger move exactly the daily cap`, async (t) => {
    const site = await open(t);
    const agents = await Promise.all(Array.from({ length: servers }, () => site.agent()));
    const results = await Promise.all(Array.from({ length: 20 }, (_, n) => agents[n % servers].transfer({ epoch: `invoice-${n}` })));
    assert.deepEqual(phases(results), { settled: 5, refused: 15 });
    assert.deepEqual([await site.paid(), await site.counted()], ['0.05', '0.05']);
    assert.equal((await site.json(['verify'])).ok, true);
  });

  test(`five identical calls at once to ${servers} server(s) are paid, counted and reported as new once`, async (t) => {
    const site = await open(t);
    const agents = await Promise.all(Array.from({ length: servers }, () => site.agent()));
    const results = await Promise.all(Array.from({ length: 5 }, (_, n) => agents[n % servers].transfer()));
    assert.deepEqual(phases(results), { settled: 1, replayed: 4 });
    assert.deepEqual([await site.paid(), await site.counted(), site.requests('broadcast').length], ['0.01', '0.01', 1]);
  });
}

test('payments whose process was killed after the broadcast use up the cap', async (t) => {
  const site = await open(t, { env: { KEEPERGUARD_MAX_PER_DAY: '0.02' } });
  for (let killed = 0; killed < 2; killed += 1) {
    const [agent, pause] = [await site.agent(), site.standIn.pause('broadcast', 'sent')];
    const dying = assert.rejects(agent.transfer({ recipientAddress: freshAddress() }));
    await pause.reached;
    await agent.kill();
    await dying;
    pause.release();
  }
  assert.deepEqual((await (await site.agent()).transfer()).reasons, ['daily-cap-exceeded']);
  // The restarted server follows both up, unasked.
  await until(async () => (await site.json(['status'])).open.length === 0);
  assert.deepEqual([site.standIn.executions().length, await site.counted()], [2, '0.02']);
});

for (const [fault, seconds] of /** @type {const} */ ([['crash-after-send', 11 * 60], ['hang-after-send', 25 * 3600]])) {
  test(`after ${fault}, a retry once the service has forgotten the key sends nothing`, async (t) => {
    const site = await open(t);
    site.standIn.queueFault(fault);
    const first = await site.agent({ SPENDGATE_WAIT_SECONDS: '1' });
    await first.transfer();
    await until(async () => (await site.paid()) === '0.01');
    await first.kill();
    await site.standIn.idle();
    const attempts = site.requests('broadcast').length;

    await site.pass(seconds);
    const agent = await site.agent();
    assert.match((await agent.transfer()).detail, /a resend could now pay twice/);
    assert.deepEqual((await agent.transfer({ epoch: 'new' })).reasons, ['possible-duplicate']);
    assert.deepEqual([site.requests('broadcast').length, await site.paid(), await site.counted()], [attempts, '0.01', '0.01']);
  });
}

test('a token is screened, parsed and capped', async (t) => {
  const site = await open(t, { policy: POLICY });
  const agent = await site.agent();
  const usdc = (/** @type {string} */ amount) => agent.transfer({ tokenAddress: ADDRESSES.usdc, amount });
  assert.deepEqual((await usdc('1000000000')).reasons, ['per-tx-cap-exceeded', 'daily-cap-exceeded']);
  assert.deepEqual((await usdc('lots')).reasons, ['invalid-amount']);
  const unlisted = await agent.transfer({ tokenAddress: ADDRESSES.weth });
  assert.deepEqual(unlisted.reasons, ['asset-not-configured']);
  assert.match(unlisted.detail, new RegExp(`${ADDRESSES.weth}.*decimals.*maxPerTx.*maxPerDay`));
  assert.deepEqual(phases([await usdc('100'), await usdc('99.5'), await usdc('99')]), { settled: 2, refused: 1 });
  assert.deepEqual([await site.paidUsdc(), await site.paid()], ['199.5', '0']);
});

test('a call to an allowlisted token is judged by its arguments', async (t) => {
  const site = await open(t, { policy: { ...POLICY, recipientAllowlist: [ADDRESSES.usdc, ADDRESSES.till] } });
  const agent = await site.agent();
  assert.deepEqual((await agent.contractCall(ADDRESSES.usdc, 'transfer', [site.payee, '1'])).reasons, ['recipient-not-allowlisted']);
  assert.match(String((await agent.contractCall(ADDRESSES.usdc, 'approve', [ADDRESSES.till, String(maxUint256)])).reasons), /^unlimited-allowance/);
  assert.deepEqual(site.standIn.requests, []);
});

test('a respelled payment replays, and a reworded one is held', async (t) => {
  const site = await open(t);
  const agent = await site.agent();
  const reason = 'caf\u00e9';
  const { id } = await agent.transfer({ reason });
  for (const respelled of [{ amount: '0.010' }, { amount: ' 0.01' }, { recipientAddress: getAddress(site.payee) }, { chainId: String(CHAIN_ID) }]) {
    assert.equal((await agent.transfer({ reason, ...respelled })).phase, 'replayed');
  }
  const renamed = await site.agent({ KEEPERGUARD_AGENT: 'another' });
  const twins = [await agent.transfer({ reason: 'coffee' }), await agent.transfer({ reason: reason.normalize('NFD') }), await renamed.transfer({ reason })];
  assert.deepEqual(twins.map(({ reasons }) => reasons), Array(3).fill(['possible-duplicate']));
  assert.match(twins[0].detail, new RegExp(id));
  assert.equal(await site.paid(), '0.01');
});

/** @type {Record<string, (ledger: string, earlier: string) => void>} */
const DAMAGES = {
  deleted: (ledger) => rmSync(ledger),
  'cut short': (ledger, earlier) => copyFileSync(earlier, ledger),
  edited: (ledger) => writeFileSync(ledger, readFileSync(ledger, 'latin1').replaceAll('10000000000000000', '00000000000000001'), 'latin1'),
};
for (const [name, damage] of Object.entries(DAMAGES)) {
  test(`a ledger that was ${name} restores no budget`, async (t) => {
    const site = await open(t, { env: { KEEPERGUARD_MAX_PER_DAY: '0.01', SPENDGATE_RAIL: 'keeperhub' } });
    const [ledger, earlier] = [join(site.home, 'live.db'), join(site.work, 'earlier.db')];
    const pay = (/** @type {string} */ amount, /** @type {string} */ epoch) =>
      site.run(['pay', '--to', site.payee, '--amount', amount, '--chain', String(CHAIN_ID), '--epoch', epoch]);
    assert.equal((await pay('1eth', 'refused')).code, 3);
    copyFileSync(ledger, earlier);
    assert.equal((await pay('0.01eth', 'first')).code, 0);
    damage(ledger, earlier);
    for (const run of [await pay('0.01eth', 'second'), await site.run(['mcp']), await site.run(['verify'])]) {
      assert.notEqual(run.code, 0, run.stdout + run.stderr);
    }
    assert.equal(await site.paid(), '0.01');
  });
}

test('arguments that could mean another payment are refused with their cause', async (t) => {
  const site = await open(t);
  const agent = await site.agent();
  for (const [changes, cause] of /** @type {const} */ ([
    [{ chainId: '8453' }, /chain 8453/],
    [{ chainId: 'base' }, /invalid-chain/],
    [{ token_address: ADDRESSES.usdc }, /`token_address` is not an argument/],
    [{ recipientAddress: undefined }, /`recipientAddress` is required/],
    [{ reason: '' }, /`reason` is required/],
    [{ amount: '0.01.999' }, /invalid-amount/],
    [{ amount: '0.0010000000000000001' }, /invalid-amount/],
    [{ amount: 0.009000000000000001 }, /give it as a string/],
    [{ tokenAddress: false }, /must be a string/],
  ])) {
    assert.match((await agent.transfer(changes)).detail, cause);
  }
  assert.deepEqual(site.standIn.requests, []);
});

test('a paid payment replays once the cap is full', async (t) => {
  const site = await open(t, { env: { KEEPERGUARD_MAX_PER_DAY: '0.01' } });
  const agent = await site.agent();
  const results = [await agent.transfer(), await agent.transfer({ epoch: 'next' }), await agent.transfer()];
  assert.deepEqual(results.map(({ phase }) => phase), ['settled', 'refused', 'replayed']);
  assert.equal(await site.paid(), '0.01');
});

test('a cap that is no amount, or a torn log, stops the server at its start', async (t) => {
  const site = await open(t);
  const capped = await site.run(['mcp'], { KEEPERGUARD_MAX_PER_DAY: 'lots' });
  assert.deepEqual([capped.code, capped.stdout], [2, '']);
  assert.match(capped.stderr, /KEEPERGUARD_MAX_PER_DAY.*lots/);

  const log = join(site.work, 'keeperguard-audit.jsonl');
  copyFileSync(repo('tests/vectors/keeperguard-ledger.jsonl'), log);
  appendFileSync(log, '{"agent":"mcp-cl');
  const torn = await site.run(['mcp']);
  assert.deepEqual([torn.code, torn.stdout], [4, '']);
  assert.match(torn.stderr, /keeperguard-audit.jsonl cannot be imported/);
});
