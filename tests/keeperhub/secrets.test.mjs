// The API key and an RPC URL's key go to their own service and nowhere else.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { CHAIN_ID, onSharedChain, POLICY } from './site.mjs';

const open = onSharedChain();
const NODE_KEY = 'node0secret0key';

/**
 * A server that refuses each request by quoting its credentials.
 * @param {import('node:test').TestContext} t
 */
async function startEcho(t) {
  /** @type {string[]} */
  const heard = [];
  const server = createServer(({ url, headers }, response) => {
    const message = `no access for ${headers.authorization} at ${url}`;
    heard.push(message);
    response.writeHead(401, { Connection: 'close' }).end(JSON.stringify({ message, error: { message } }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return { heard, url: `http://127.0.0.1:${Object(server.address()).port}` };
}

test('secrets reach no result, output or file, even when a service echoes them', async (t) => {
  const [site, echo] = [await open(t), await startEcho(t)];
  const seen = [];
  for (const [epoch, changes] of Object.entries({
    paid: {},
    service: { KEEPERHUB_API_URL: echo.url },
    node: { SPENDGATE_RPC_URL: `${echo.url}/v2/${NODE_KEY}?key=${NODE_KEY}` },
    unreadable: { SPENDGATE_RPC_URL: `${site.standIn.url}/v2/${NODE_KEY}` },
  })) {
    const agent = await site.agent(changes);
    seen.push(await agent.transfer({ epoch }), await agent.call('check_policy'), await agent.call('audit_log'), agent.stderr);
    seen.push(await site.run(['doctor'], changes));
  }
  seen.push(await site.run(['status'], { SPENDGATE_RPC_URL: `ftp://127.0.0.1/${NODE_KEY}` }), await site.run(['receipts', '--jsonl']));
  const files = readdirSync(site.home, { withFileTypes: true }).filter((entry) => entry.isFile());
  const everything = JSON.stringify(seen) + files.map(({ name }) => readFileSync(join(site.home, name), 'latin1')).join();

  assert.match(everything, /no access for Bearer \[secret\]/);
  assert.match(everything, /no access for undefined at \/v2\/\[secret\]/);
  for (const secret of [site.standIn.apiKey, NODE_KEY]) assert(!everything.includes(secret), `${secret} leaked`);
});

test("a home's stored key goes only to its stored URL", async (t) => {
  const site = await open(t, { policy: POLICY, env: { KEEPERHUB_API_KEY: undefined, SPENDGATE_RPC_URL: undefined } });
  const echo = await startEcho(t);
  site.store('keeperhub.key', `${site.standIn.apiKey}\r\n`);
  site.store('config.toml', `rail = "keeperhub"\nkeeperhub_api_url = "${site.standIn.url}"\n`);
  const pay = ['pay', '--to', site.payee, '--amount', '0.01eth', '--chain', String(CHAIN_ID), '--reason', 'hosting'];
  site.standIn.queueFault('send-error-paid');
  await site.json(pay, 5);

  for (const name of ['KEEPERHUB_API_URL', 'SPENDGATE_RPC_URL']) {
    for (const args of [pay, ['mcp'], ['reconcile'], ['doctor']]) {
      const { code, stdout, stderr } = await site.run(args, { [name]: echo.url });
      assert.notEqual(code, 0);
      assert.match(stdout + stderr, new RegExp(`refuses ${name}`));
    }
  }
  await site.json(['reconcile'], 5, { HTTP_PROXY: echo.url, ALL_PROXY: echo.url });
  assert.deepEqual(echo.heard, []);
  assert.equal(await site.paid(), '0.01');
});
