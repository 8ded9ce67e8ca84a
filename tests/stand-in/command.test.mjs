// The command, its control routes, and that stopping leaves nothing listening.

import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { createPublicClient, http, parseEther } from 'viem';
import { freshAddress, start } from './index.mjs';

const RUN = fileURLToPath(new URL('run', import.meta.url));

test('the command serves payments, obeys the control routes and takes its chain with it', async (t) => {
  const child = spawn(RUN, ['--json', '--chain-id', '8453', '--build', 'older'], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => child.kill());
  const [line] = await once(createInterface(child.stdout), 'line');
  const { env, policy } = JSON.parse(line);
  assert.deepEqual(policy.chainAllowlist, [8453]);

  /** @type {(path: string, body: object, apiKey?: string) => Promise<Response>} */
  const post = (path, body, apiKey = env.KEEPERHUB_API_KEY) => fetch(env.KEEPERHUB_API_URL + path, {
    method: 'POST',
    headers: { Authorization: `Bearer ${apiKey}`, 'Idempotency-Key': 'k' },
    body: JSON.stringify(body),
  });
  assert.equal((await post('/control/faults', { name: 'reverted' }, 'kh_wrong')).status, 401);
  assert.match(await (await post('/control/faults', { name: 'revert' })).text(), /`revert` is not a fault/);
  assert.match(await (await post('/control/settings', { dailyCap: 1 })).text(), /`1` does not fit dailyCap/);

  const payee = freshAddress();
  const transfer = { chainId: 8453, recipientAddress: payee, amount: '0.001' };
  await post('/control/faults', { name: 'crash-after-send' });
  await post('/api/execute/transfer', transfer);
  await post('/control/clock', { advanceSeconds: 660 });
  await post('/api/execute/transfer', transfer);
  const client = createPublicClient({ transport: http(env.SPENDGATE_RPC_URL) });
  assert.equal(await client.getBalance({ address: payee }), parseEther('0.002'));

  child.kill();
  await once(child, 'close');
  await assert.rejects(fetch(env.SPENDGATE_RPC_URL));
});

test('the command names a value it cannot use', () => {
  const { status, stderr } = spawnSync(RUN, ['--build', 'latest'], { encoding: 'utf8' });
  assert.equal(status, 2);
  assert.match(stderr, /`latest` is not a build; use older or newer/);
});

test('close ends a paused request and stops the chain it started', async () => {
  const standIn = await start();
  const pause = standIn.pause('status', 'arrived');
  const dropped = assert.rejects(fetch(`${standIn.url}/api/execute/unknown/status`));
  await pause.reached;
  await standIn.close();
  await dropped;
  for (const url of [standIn.url, standIn.rpcUrl]) await assert.rejects(fetch(url));
});
