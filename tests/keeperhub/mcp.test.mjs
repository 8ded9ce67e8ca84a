// The MCP server as its clients see it.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { getAddress } from 'viem';
import { ADDRESSES } from '../stand-in/index.mjs';
import { payloadOf } from './agent.mjs';
import { CHAIN_ID, onSharedChain, POLICY, until } from './site.mjs';

/** @import { Site } from './site.mjs' */

const open = onSharedChain();
const TOOLS = ['execute_transfer', 'execute_contract_call', 'check_policy', 'audit_log'].map((name) => `keeperhub_${name}`);

/** @param {Site} site */
const transferCall = (site) => ({ name: TOOLS[0], arguments: { recipientAddress: site.payee, amount: '0.01', reason: 'hosting' } });

/**
 * Speaks the protocol by hand, for what the official client hides: the pipes, and the oldest revisions.
 * @param {Site} site
 */
async function byHand(site, protocolVersion = '2025-06-18') {
  const child = site.spawn(['mcp']);
  /** @type {any[]} */
  const messages = [];
  createInterface(child.stdout).on('line', (line) => messages.push(JSON.parse(line)));
  const send = (/** @type {object} */ message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const answer = async (/** @type {number} */ id) => {
    await until(() => messages.some((message) => message.id === id));
    return messages.find((message) => message.id === id);
  };
  const closed = once(child, 'close');
  send({ id: 0, method: 'initialize', params: { protocolVersion, capabilities: {}, clientInfo: { name: 'test', version: '1' } } });
  const { result: greeting } = await answer(0);
  send({ method: 'notifications/initialized' });
  return { child, messages, send, answer, greeting, closed };
}

for (const revision of [undefined, '2026-07-28']) {
  test(`the current client pays and replays at revision ${revision ?? '2025-11-25'}`, async (t) => {
    const site = await open(t);
    const agent = await site.agent({}, revision);
    assert.equal(agent.client.getNegotiatedProtocolVersion(), revision ?? '2025-11-25');
    // Once it has listed them, the client checks each result against the tool's output schema.
    const { tools } = await agent.client.listTools();
    assert.deepEqual(tools.map(({ name }) => name), TOOLS);
    assert.deepEqual(tools.map(({ annotations }) => annotations?.readOnlyHint), [false, false, true, true]);

    const first = await agent.transfer();
    const [execution] = site.standIn.executions();
    assert.deepEqual([first.phase, first.deduplicated], ['settled', false]);
    for (const name of /** @type {const} */ (['executionId', 'transactionHash', 'transactionLink'])) assert.equal(first[name], execution[name]);
    const again = await agent.transfer();
    assert.deepEqual([again.phase, again.deduplicated, again.transactionHash], ['replayed', true, first.transactionHash]);
    assert.match(again.detail, /^replayed ledger seq \d+$/);
    assert.equal((await agent.transfer({ amount: '1' })).error, 'policy_violation');
    const check = await agent.call('check_policy', { recipientAddress: site.payee, amount: '0.01' });
    assert.deepEqual([check.allowed, check.spentLast24hWei], [true, '10000000000000000']);
    assert.equal((await agent.call('audit_log')).chain.ok, true);
    assert.equal(await site.paid(), '0.01');
  });
}

test('the older client package pays', async (t) => {
  const site = await open(t);
  const client = new Client({ name: 'test', version: '1' });
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ ...site.command(['mcp']), stderr: 'ignore' }));
  assert.deepEqual((await client.listTools()).tools.map(({ name }) => name), TOOLS);
  assert.equal(payloadOf(await client.callTool(transferCall(site))).phase, 'settled');
  assert.equal(payloadOf(await client.callTool({ name: TOOLS[0], arguments: {} })).error, 'execution_failed');
  await assert.rejects(client.callTool({ name: 'keeperhub_approve', arguments: {} }), { code: -32602 });
  await client.ping();
  assert.equal(await site.paid(), '0.01');
});

test('each older revision is answered in kind, with only protocol on stdout', async (t) => {
  const site = await open(t);
  for (const revision of ['2024-10-07', '2024-11-05', '2025-03-26', '2025-06-18']) {
    const { child, messages, send, answer, greeting, closed } = await byHand(site, revision);
    assert.equal(greeting.protocolVersion, revision);
    send({ id: 1, method: 'tools/call', params: transferCall(site) });
    assert.match(JSON.parse((await answer(1)).result.content[0].text).phase, /^(settled|replayed)$/);
    child.stdin.end();
    assert.deepEqual(await closed, [0, null]);
    assert.deepEqual(messages.map(({ jsonrpc, id }) => [jsonrpc, id]), [['2.0', 0], ['2.0', 1]]);
  }
  assert.equal(await site.paid(), '0.01');
});

test('the simulation has the body of the broadcast, which goes under the derived key', async (t) => {
  const site = await open(t);
  const { idempotencyKey } = await (await site.agent()).transfer({ recipientAddress: getAddress(site.payee), amount: ' .010 ' });
  const [simulation, broadcast] = site.standIn.requests;
  assert.deepEqual(broadcast.body, { chainId: CHAIN_ID, recipientAddress: site.payee, amount: '0.01' });
  assert.deepEqual(simulation.body, { ...broadcast.body, simulate: true });
  assert.deepEqual([simulation.headers['idempotency-key'], broadcast.headers['idempotency-key']], [undefined, idempotencyKey]);
});

test("a refusal has keeperguard's shape and makes no request", async (t) => {
  const allowed = getAddress(ADDRESSES.till);
  const site = await open(t, { env: { KEEPERGUARD_ALLOWED_DESTINATIONS: allowed } });
  const agent = await site.agent();
  const to = getAddress(site.payee);
  const refusal = await agent.transfer({ recipientAddress: to, amount: '0.5', chainId: 1 });
  assert.equal(refusal.error, 'policy_violation');
  assert.deepEqual(refusal.problems, [
    `chain 1 not in allowedChainIds [${CHAIN_ID}]`,
    `destination ${to} not on allowlist`,
    'value 0.5 exceeds maxValuePerAction 0.01',
    'rolling 24h spend would reach 500000000000000000 wei, over maxValuePerDay 50000000000000000 wei',
  ]);
  assert.deepEqual(refusal.policy, { allowedChainIds: [CHAIN_ID], maxValuePerAction: '0.01', maxValuePerDay: '0.05', allowedDestinations: [allowed] });

  const { total } = await agent.call('audit_log');
  assert.deepEqual((await agent.call('check_policy', { recipientAddress: to, amount: '0.5', chainId: 1 })).problems, refusal.problems);
  assert.equal((await agent.call('check_policy', { contractAddress: allowed })).allowed, true);
  assert.equal((await agent.call('audit_log')).total, total, 'a check records nothing');
  assert.deepEqual(site.standIn.requests, []);
});

test('the audit log shows the steps of a payment, and at most 500 records', async (t) => {
  const site = await open(t);
  const agent = await site.agent();
  await agent.transfer();
  const { records } = await agent.call('audit_log', { limit: 4 });
  assert.deepEqual(records.map((/** @type {any} */ { phase }) => phase), ['reserved', 'simulated', 'broadcast', 'settled']);
  assert.equal(records[3].prevHash, records[2].hash);
  await Promise.all(Array.from({ length: 500 }, () => agent.transfer({ amount: '1' })));
  for (const [limit, shown] of [[undefined, 20], [0, 500], [1e9, 500]]) assert.equal((await agent.call('audit_log', { limit })).records.length, shown);
  assert.match((await agent.call('audit_log', { limit: -1 })).detail, /whole number/);
});

test('it exits before speaking protocol unless it can pay under a policy', async (t) => {
  const site = await open(t);
  const uncapped = { KEEPERGUARD_MAX_PER_ACTION: undefined, KEEPERGUARD_MAX_PER_DAY: undefined };
  for (const [changes, cause] of /** @type {const} */ ([
    [uncapped, /policy/],
    [{ KEEPERGUARD_MAX_PER_DAY: undefined }, /KEEPERGUARD_MAX_PER_DAY/],
    [{ KEEPERHUB_API_KEY: undefined }, /KEEPERHUB_API_KEY/],
    [{ KEEPERHUB_API_KEY: 'wfb_123' }, /kh_/],
    [{ KEEPERGUARD_ALLOWED_CHAINS: '1' }, /KEEPERGUARD_ALLOWED_CHAINS/],
  ])) {
    const { code, stdout, stderr } = await site.run(['mcp'], changes);
    assert.deepEqual([code, stdout], [2, '']);
    assert.match(stderr, cause);
  }
});

test('with a policy and no key, each result says that it is a dry run', async (t) => {
  const site = await open(t, { policy: POLICY, env: { KEEPERHUB_API_KEY: undefined } });
  const agent = await site.agent();
  for (const { dryRun, note } of [await agent.transfer(), await agent.transfer()]) {
    assert.equal(dryRun, true);
    assert.match(note, /no money/);
  }
  assert.equal((await site.run(['mcp'], { SPENDGATE_RAIL: 'keeperhub' })).code, 2);
  assert.deepEqual(site.standIn.requests, []);
});

test('a held payment is paid by repeating the call once it is approved', async (t) => {
  const site = await open(t, { policy: { ...POLICY, requireApprovalOverWei: '0.005eth' } });
  const agent = await site.agent();
  const held = await agent.transfer();
  assert.equal(held.error, 'approval_required');
  assert.match(held.next, new RegExp(`spendgate approve ${held.id}.*spendgate keygen --approver`));
  await site.json(['keygen', '--approver']);
  const still = await agent.transfer();
  assert.deepEqual([still.error, still.id], ['approval_required', held.id]);
  assert.doesNotMatch(still.next, /keygen/);
  assert.deepEqual(site.standIn.requests, []);

  await site.json(['approve', held.id]);
  assert.equal((await agent.transfer()).phase, 'settled');
  assert.equal((await agent.transfer()).phase, 'replayed');
  assert.equal(await site.paid(), '0.01');
});

test('a slow payment sends progress', async (t) => {
  const site = await open(t);
  const pause = site.standIn.pause('broadcast', 'sent');
  const result = await (await site.agent()).transfer({}, { onprogress: ({ progress }) => void (progress >= 2 && pause.release()) });
  assert.equal(result.phase, 'settled');
});

test('a cancelled call abandons no payment', async (t) => {
  const site = await open(t);
  const [agent, pause, cancel] = [await site.agent(), site.standIn.pause('broadcast', 'executing'), new AbortController()];
  const calling = agent.transfer({}, { signal: cancel.signal });
  await pause.reached;
  cancel.abort();
  await assert.rejects(calling);
  await agent.client.ping();
  pause.release();
  await until(async () => (await agent.call('audit_log', { limit: 1 })).records[0].phase === 'settled');
  assert.equal(site.requests('broadcast').length, 1);
  assert.equal(await site.paid(), '0.01');
});

for (const how of ['closed pipes', 'SIGTERM']) {
  test(`no payment is abandoned after ${how}`, async (t) => {
    const site = await open(t);
    const pause = site.standIn.pause('broadcast', 'executing');
    const { child, send, closed } = await byHand(site);
    send({ id: 1, method: 'tools/call', params: transferCall(site) });
    await pause.reached;
    if (how === 'SIGTERM') child.kill('SIGTERM');
    else for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
    assert.equal((await site.json(['status'])).open.length, 1);
    pause.release();
    assert.deepEqual(await closed, [0, null]);
    assert.deepEqual((await site.json(['status'])).open, []);
    assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
  });
}

test('a payment that is stuck from an earlier run does not hold up the exit', async (t) => {
  const site = await open(t, { env: { SPENDGATE_WAIT_SECONDS: '86400' } });
  site.standIn.queueFault('stuck-running');
  const agent = await site.agent({ SPENDGATE_WAIT_SECONDS: '1' });
  await agent.transfer();
  await until(() => site.requests('status').length > 0);
  await agent.kill();

  const polls = site.requests('status').length;
  const { child } = await byHand(site);
  await until(() => site.requests('status').length > polls);
  child.stdin.end();
  await until(() => child.exitCode === 0);
});

test('a line that is not JSON, or is too long, does not stop the server', async (t) => {
  const site = await open(t);
  const { child, send, answer } = await byHand(site);
  child.stdin.write('not json\n');
  send({ id: 1, method: 'tools/call', params: { name: TOOLS[0], arguments: { ...transferCall(site).arguments, reason: 'x'.repeat(2 << 20) } } });
  send({ id: 2, method: 'tools/call', params: { name: TOOLS[2] } });
  assert.equal((await answer(1)).error.code, -32600);
  assert.equal(payloadOf((await answer(2)).result).spentLast24hWei, '0');
  assert.deepEqual(site.standIn.requests, []);
});
