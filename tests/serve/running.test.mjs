// A server at work: races, stops, kills and what it says of itself.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { POLICY, onSharedChain, until } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from './served.mjs';

const open = onSharedChain();

test('requests that share a commit pass no cap, and pay each decision once', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [servers, token] = [[await Served.start(site), await Served.start(site)], await addAgent(site, 'billing')];
  const requests = Array.from({ length: 120 }, (_, index) => asking(site, { epoch: String(index % 20) }));
  const answers = await Promise.all(requests.map((request, index) => servers[index % 3 ? 0 : 1].ask(token, index % 7 ? '/v1/pay' : '/v1/propose', request)));
  const paid = answers.filter(({ body }) => body.state === 'settled');
  assert.equal(new Set(paid.map(({ body }) => body.transactionHash)).size, 5);
  assert.equal(answers.filter(({ status }) => status === 403).length, 90);
  assert.equal(await site.paid(), '0.05');
  await site.json(['verify', '--replay']);
});

test('every answered proposal is in the ledger after a kill', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  /** @type {string[]} */
  const answered = [];
  const client = async (/** @type {number} */ own) => {
    for (let count = 0; ; count++) answered.push((await served.ask(token, '/v1/propose', asking(site, { amount: '1', epoch: `${own}-${count}` }))).body.id);
  };
  const clients = Promise.allSettled(Array.from({ length: 32 }, (_, own) => client(own)));
  await until(() => answered.length > 300);
  await served.stop('SIGKILL');
  await clients;
  const log = (await site.run(['receipts', '--jsonl'])).stdout;
  assert.deepEqual(answered.filter((id) => !log.includes(id)), []);
  await site.json(['verify']);
});

test('told to stop, it takes no new request and sees a payment through', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  const pause = site.standIn.pause('broadcast', 'executing');
  const paying = served.ask(token, '/v1/pay', asking(site));
  await pause.reached;
  const stopping = served.stop();
  await until(() => served.ask(token, '/healthz').then(() => false, () => true));
  pause.release();
  assert.deepEqual([(await paying).body.state, await stopping, await site.paid()], ['settled', 0, '0.01']);
});

test('another server ends a killed one’s payment unasked', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [killed, other, token] = [await Served.start(site), await Served.start(site), await addAgent(site, 'billing')];
  const pause = site.standIn.pause('broadcast', 'handled');
  const paying = killed.ask(token, '/v1/pay', asking(site)).catch(() => 'no answer');
  await pause.reached;
  await killed.stop('SIGKILL');
  pause.release();
  assert.equal(await paying, 'no answer');
  await until(async () => (await other.ask(token, '/v1/status')).body.open?.length === 0);
  assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
});

test('health, metrics and the log say how it stands', async (t) => {
  const site = await open(t, { policy: { ...POLICY, requireApprovalOverWei: '0.01eth' } });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  for (const amount of ['0.001eth', '0.001eth', '0.01eth', '1eth']) await served.ask(token, '/v1/pay', asking(site, { amount }));
  await site.json(['freeze']);
  assert.deepEqual((await served.ask(undefined, '/healthz')).body, { ok: true, frozen: true });
  const metrics = (await served.ask(undefined, '/metrics')).body.split('\n');
  const decisions = ['allow', 'replayed', 'needs_approval', 'block'].map((result) => `decisions_total{result="${result}"} 1`);
  for (const line of [...decisions, 'payments_held 1', 'frozen 1', 'requests_total{route="/v1/pay",status="200"} 2']) assert(metrics.includes(`spendgate_${line}`), line);

  site.store('policy.json', '{"maxPerTxWei": "much"}');
  await until(async () => (await served.ask(undefined, '/healthz')).status === 503);
  assert.match((await served.ask(token, '/v1/pay', asking(site))).body.error, /^bad_(policy|configuration)$/);
  await served.stop();
  await until(() => served.stderr.includes('stopping'));
  const lines = served.stderr.trim().split('\n').map((line) => JSON.parse(line));
  assert.deepEqual(lines.filter(({ route }) => route === '/v1/pay').map(({ status }) => status), [200, 200, 409, 403, 503]);
});
