// The MCP tools over HTTP, under the official client and the official conformance checks.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { payloadOf } from '../keeperhub/agent.mjs';
import { POLICY, onSharedChain, repo } from '../keeperhub/site.mjs';
import { Served, addAgent } from './served.mjs';

const open = onSharedChain();

for (const revision of [undefined, '2026-07-28']) {
  test(`the official client pays once over HTTP, at ${revision ?? 'the revision that it offers'}`, async (t) => {
    const site = await open(t, { policy: POLICY });
    const [first, second, token] = [await Served.start(site), await Served.start(site), await addAgent(site, 'billing')];
    const call = { name: 'keeperhub_execute_transfer', arguments: { recipientAddress: site.payee, amount: '0.01', reason: 'hosting' } };
    const client = await first.mcp(token, revision);
    assert.equal((await client.listTools()).tools.length, 4);
    assert.equal(payloadOf(await client.callTool(call)).phase, 'settled');
    assert.equal(payloadOf(await (await second.mcp(token, revision)).callTool(call)).phase, 'replayed');
    assert.equal(await site.paid(), '0.01');
  });
}

test('`spendgate mcp` relays to the server, and says when it is turned away', async (t) => {
  const site = await open(t, { policy: POLICY });
  const served = await Served.start(site);
  const agent = await site.agent(served.thin(await addAgent(site, 'billing')));
  assert.equal((await agent.client.listTools()).tools.length, 4);
  assert.equal((await agent.transfer()).phase, 'settled');
  assert.equal((await agent.transfer({ reason: 'in other words' })).error, 'approval_required');
  assert.equal((await agent.call('audit_log')).records[0].agent, 'billing');
  await assert.rejects(agent.call('approve'), /unknown tool/);
  await site.json(['agent', 'revoke', 'billing']);
  assert.match((await agent.transfer({ epoch: '2' })).detail, /unknown, or was revoked/);
  assert.equal(await site.paid(), '0.01');
});

// The other scenarios need sessions, or tools, prompts and resources that only the suite's example server has.
test('the conformance checks for a server with tools alone pass', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  // The suite cannot send a token. This adds one, and leaves every other header as it came.
  const proxy = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    incoming.pipe(request(served.url + incoming.url, { method: incoming.method, headers }, (answer) => answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers))));
  }).listen(0, '127.0.0.1');
  t.after(() => proxy.close());
  await once(proxy, 'listening');
  const url = `http://127.0.0.1:${/** @type {any} */ (proxy.address()).port}/mcp`;
  const suite = ['--import', repo('tests/serve/node20.mjs'), repo('tests/node_modules/.bin/conformance')];
  for (const scenario of ['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection']) {
    const { stdout } = await promisify(execFile)(process.execPath, [...suite, 'server', '--url', url, '--scenario', scenario], { cwd: site.work });
    assert.match(stdout, /Passed: ([1-9]\d*)\/\1, 0 failed/, stdout);
    t.diagnostic(`${scenario}: ${/Passed.*/.exec(stdout)}`);
  }
});
