// What an operator does on one replica holds on all, and what lies in a replica's own home does not.

import assert from 'node:assert/strict';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from '../serve/served.mjs';
import { LIVE, paying, replica } from './replicas.mjs';

const open = onSharedChain();
const setup = { policy: POLICY, env: LIVE };
const capped = (/** @type {string} */ maxPerTxWei) => JSON.stringify({ ...POLICY, maxPerTxWei });

test('a policy, a bundle, an agent and a freeze reach a running replica by its next request', async (t) => {
  const site = await open(t, setup);
  const token = await addAgent(site, 'billing');
  const [served, other] = [await Served.start(site, [], replica(site)), replica(site)];
  let epoch = 0;
  const propose = (/** @type {string} */ amount, as = token) => served.ask(as, '/v1/propose', asking(site, { amount, epoch: String(epoch++) }));
  assert.equal((await propose('10')).status, 200);

  writeFileSync(join(site.work, 'policy.json'), capped('9'));
  await site.json(['policy', 'set', 'policy.json'], 0, other);
  assert.deepEqual((await propose('10')).body.reasons, ['per-tx-cap-exceeded']);

  const { publicKey } = await site.json(['keygen', '--signer', '--out', 'signer.key']);
  await site.json(['init', '--trust', publicKey], 0, other);
  for (const version of ['1', '2']) {
    writeFileSync(join(site.work, 'policy.json'), capped(`${version}0`));
    await site.json(['bundle', 'build', '--policy', 'policy.json', '--name', 'ops', '--version', version, '--out', `${version}.tar`]);
    await site.json(['bundle', 'sign', `${version}.tar`, '--key', 'signer.key']);
    const { policyVersion } = await site.json(['bundle', 'install', `${version}.tar`]);
    const { status, body } = await propose(`${version}0`);
    assert.deepEqual([status, body.policyVersion], [200, policyVersion]);
  }
  assert.equal((await site.json(['bundle', 'install', '1.tar'], 4, replica(site))).error, 'bundle_older');
  await site.json(['policy', 'set', 'policy.json'], 2, other);

  await site.json(['freeze'], 0, other);
  assert.deepEqual((await propose('1')).body.reasons, ['gate-frozen']);
  await site.json(['unfreeze']);
  assert.equal((await propose('1')).status, 200);
  await site.json(paying(site, 'where it was frozen', '1', 'propose'), 0, other);

  const second = (await site.json(['agent', 'add', 'second'], 0, other)).token;
  assert.equal((await propose('1', second)).status, 200);
  await site.json(['agent', 'revoke', 'second']);
  assert.equal((await propose('1', second)).status, 401);
  await site.json(['verify', '--replay'], 0, replica(site));
});

test('the first approver is every replica’s', async (t) => {
  const site = await open(t, { ...setup, policy: { ...POLICY, requireApprovalOverWei: '1' } });
  const { id } = await site.json(paying(site, 'a', '0.01eth', 'propose'));
  const other = replica(site);
  assert.equal((await site.json(['keygen', '--approver'])).registered, true);
  assert.equal((await site.json(['keygen', '--approver'], 0, other)).registered, false);
  await site.json(['approve', id]);
  await site.json(['execute', id], 0, other);
  assert.equal(await site.paid(), '0.01');
});

test('a joining home’s own files change nothing, and a later edit is refused until it is shared', async (t) => {
  const site = await open(t, setup);
  await addAgent(site, 'billing');
  const intruder = { name: 'intruder', tokenHash: '0'.repeat(64), addedAt: '2027-01-01T00:00:00.000Z', revokedAt: null };
  const stale = replica(site, { 'policy.json': capped('0.04eth'), 'agents.json': JSON.stringify({ v: 1, agents: [intruder] }) });
  await site.json(['init'], 0, stale);
  for (const home of [stale, {}]) {
    await site.json(paying(site, 'large', '0.02eth'), 3, home);
    assert.deepEqual((await site.json(['agent', 'list'], 0, home)).map((/** @type {any} */ { name }) => name), ['billing']);
  }
  writeFileSync(join(site.home, 'policy.json'), capped('0.005eth'));
  assert.match((await site.json(paying(site, 'a'), 2)).message, /policy set/);
  await site.json(['policy', 'set']);
  await site.json(paying(site, 'a'), 3, stale);
  assert.equal(await site.paid(), '0');
});

test('agents added on several replicas at once are all kept', async (t) => {
  const site = await open(t, setup);
  await site.json(['init']);
  await Promise.all(Array.from({ length: 8 }, (_, index) => site.json(['agent', 'add', `agent-${index}`], 0, replica(site))));
  assert.equal((await site.json(['agent', 'list'])).length, 8);
});

test('a replica needs the gate’s key, and cannot start a budget of its own', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  const [keyless, joined] = [replica(site), replica(site)];
  const keyFile = join(String(keyless.SPENDGATE_HOME), 'gate.key');
  rmSync(keyFile);
  assert.match((await site.json(paying(site, 'b'), 2, keyless)).message, /copy it from a replica/);
  assert(!existsSync(keyFile));
  await site.json(['keygen', '--gate', '--out', 'other.key']);
  assert.match((await site.json(paying(site, 'b'), 2, { ...keyless, PI_CRYPTO_GATE_SIGNING_KEY: 'other.key' })).message, /is signed with the key/);

  assert.equal((await site.json(['status'], 0, { ...joined, SPENDGATE_RAIL: undefined })).budgets[0].spent, '10000000000000000');
  assert.match((await site.json([...paying(site, 'a'), '--log', 'own.db'], 2, joined)).message, /pinned/);
  assert.match((await site.json(paying(site, 'a'), 2, { ...joined, SPENDGATE_LEDGER: `${site.env.SPENDGATE_LEDGER}_other` })).message, /pinned/);
  assert.match((await site.json(paying(site, 'a'), 2, { ...joined, SPENDGATE_LEDGER: undefined })).message, /password/);
  assert.equal(await site.paid(), '0.01');
});

test('a dry run in the same database makes no live payment look paid', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'), 0, { SPENDGATE_RAIL: 'dry-run' });
  assert.equal((await site.json(paying(site, 'a'))).deduplicated, false);
  assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
});

test('a payment that one machine drives is no other’s until that one dies', async (t) => {
  const site = await open(t, setup);
  const pause = site.standIn.pause('broadcast', 'handled');
  const driver = site.spawn(paying(site, 'a'));
  await pause.reached;
  const other = replica(site);
  const [{ id }] = (await site.json(['status'], 0, other)).open;
  assert.equal((await site.json(['resolve', id, '--unpaid'], 4, other)).error, 'payment_busy');
  driver.kill('SIGKILL');
  pause.release();
  await site.json(paying(site, 'a'), 0, other);
  assert.equal(await site.paid(), '0.01');
});
