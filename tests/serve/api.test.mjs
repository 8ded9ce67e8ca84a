// The JSON API, and the CLI as a thin client of it.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from './served.mjs';

const open = onSharedChain();
const policy = { ...POLICY, maxPerTxWei: '0.03eth', requireApprovalOverWei: '0.02eth' };

test('each answer has the status and the shape that the OpenAPI document gives it', async (t) => {
  const site = await open(t, { policy });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  const document = (await served.ask(undefined, '/openapi.json')).body;
  const ajv = new Ajv2020({ strict: false, validateFormats: false });
  const fits = (/** @type {any} */ { content }, /** @type {unknown} */ value) =>
    assert(ajv.validate({ ...content['application/json'].schema, components: document.components }, value), ajv.errorsText());
  /** @type {(route: string, status: number, body?: object, id?: string) => Promise<any>} */
  const ask = async (route, status, body, id = '') => {
    const [answer, operation] = [await served.ask(token, route.replace('{id}', id), body), document.paths[route][body ? 'post' : 'get']];
    assert.equal(answer.status, status, JSON.stringify(answer.body));
    if (operation.requestBody && status !== 400) fits(operation.requestBody, body);
    fits(operation.responses[status], answer.body);
    return answer.body;
  };

  const { id } = await ask('/v1/propose', 200, asking(site));
  assert.equal((await ask('/v1/payments/{id}/execute', 200, {}, id)).state, 'settled');
  assert.equal((await ask('/v1/payments/{id}/execute', 409, {}, id)).error, 'already_executed');
  assert.equal((await ask('/v1/pay', 200, asking(site))).deduplicated, true);
  assert.equal((await ask('/v1/propose', 200, asking(site, { amount: '0.02eth' }))).state, 'held');
  assert.equal((await ask('/v1/pay', 409, asking(site, { amount: '0.02eth' }))).state, 'held');
  assert.deepEqual((await ask('/v1/pay', 403, asking(site, { amount: '0.04eth' }))).reasons, ['per-tx-cap-exceeded']);
  assert.match((await ask('/v1/pay', 400, asking(site, { reason: undefined }))).message, /needs a reason or an epoch/);
  assert((await ask('/v1/payments/{id}', 200, undefined, id)).transactionHash);
  await ask('/v1/payments/{id}', 404, undefined, 'nothing');
  assert.equal((await ask('/v1/status', 200)).budgets[0].spent, '10000000000000000');
  assert.equal(await site.paid(), '0.01');
});

test('a request that could mean two payments is refused with its cause', async (t) => {
  const site = await open(t, { policy });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  const body = (/** @type {string} */ members) => `{"to":"${site.payee}","chainId":84532,"reason":"x",${members}}`;
  for (const [text, status, cause] of /** @type {const} */ ([
    [body('"amount":"1","amount":"2"'), 400, /duplicate field `amount`/],
    [body('"amount":0.01'), 403, /invalid-amount/],
    [body('"amount":1e3'), 403, /invalid-amount/],
    [body('"amount":"0,01eth"'), 403, /invalid-amount/],
    [body(`"amount":${'['.repeat(10_000)}`), 400, /cannot be read/],
    [`["${site.payee}","1",84532,null,null,null,null,"x",null]`, 400, /not a JSON object/],
    [body(`"amount":"1","epoch":"${'x'.repeat(1 << 20)}"`), 413, /limit of 1048576 bytes/],
  ])) {
    const answer = await served.ask(token, '/v1/pay', text);
    assert.equal(answer.status, status, text.slice(0, 200));
    assert.match(JSON.stringify(answer.body), cause);
  }
  assert.equal((await served.ask(token, '/v1/pay', asking(site, { epoch: '1' }), { 'idempotency-key': '2' })).status, 400);
  assert.equal(await site.paid(), '0');

  await served.ask(token, '/v1/pay', `\ufeff${JSON.stringify(asking(site, { chainId: '84532' }))}\r\n`, { 'idempotency-key': '1' });
  assert.equal((await served.ask(token, '/v1/pay', asking(site, { epoch: '1' }))).body.deduplicated, true);
  assert.equal(await site.paid(), '0.01');
});

test('the CLI is a thin client with no home, and exits as it does on one', async (t) => {
  const site = await open(t, { policy });
  const served = await Served.start(site);
  const thin = { ...served.thin(await addAgent(site, 'billing')), SPENDGATE_HOME: join(site.work, 'home') };
  const ask = (/** @type {string} */ command, /** @type {string} */ amount) => [command, '--to', site.payee, '--amount', amount, '--chain', '84532', '--reason', 'x'];

  const { id } = await site.json(ask('propose', '0.01eth'), 0, thin);
  assert.match((await site.run(['execute', id], thin)).stdout, /^PAID {2}value_transfer of 0.01 ETH/);
  assert.equal((await site.json(['execute', id], 4, thin)).error, 'already_executed');
  assert.equal((await site.json(ask('pay', '0.02eth'), 4, thin)).state, 'held');
  assert.equal((await site.json(ask('pay', '0.04eth'), 3, thin)).decision, 'block');
  assert.match((await site.run(['status'], thin)).stdout, /0.01 ETH of 0.05 ETH used[^]*held {2}1/);
  assert.equal((await site.json(['status'], 2, { ...thin, SPENDGATE_TOKEN: 'sg_0' })).error, 'unauthorized');
  for (const args of [['unfreeze'], ['agent', 'add', 'me'], ['init'], [...ask('pay', '1'), '--policy', 'mine.json']]) {
    assert.match((await site.json(args, 2, thin)).message, /SPENDGATE_URL/);
  }
  assert.match((await site.json(ask('pay', '1'), 2, { ...thin, SPENDGATE_URL: undefined })).message, /needs SPENDGATE_URL/);
  assert.match((await site.json(ask('pay', '1'), 2, { ...thin, SPENDGATE_URL: 'http://gate.invalid' })).message, /https/);
  assert(!existsSync(thin.SPENDGATE_HOME));
  assert.equal(await site.paid(), '0.01');
});

test('a payment whose answer is lost is not yet known, and one that never left is a fault', async (t) => {
  const site = await open(t, { policy });
  const served = await Served.start(site);
  const dropping = createServer((socket) => socket.once('data', () => socket.destroy())).listen(0, '127.0.0.1');
  await once(dropping.unref(), 'listening');
  const thin = { ...served.thin('sg_0'), SPENDGATE_URL: `http://127.0.0.1:${/** @type {any} */ (dropping.address()).port}` };
  const pay = ['pay', '--to', site.payee, '--amount', '1', '--chain', '84532', '--reason', 'x'];
  assert.equal((await site.json(pay, 5, thin)).error, 'outcome_unknown');
  assert.equal((await (await site.agent(thin)).transfer()).error, 'outcome_unknown');
  await once(dropping.close(), 'close');
  const token = await addAgent(site, 'billing');
  site.store('policy.json', '{');
  assert.equal((await site.json(pay, 5, served.thin(token))).error, 'outcome_unknown');
  assert.equal((await site.json(pay, 1, thin)).error, 'internal_fault');
});
