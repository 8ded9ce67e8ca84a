// Tokens, and what one agent can see and do of another's.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { payloadOf } from '../keeperhub/agent.mjs';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from './served.mjs';

const open = onSharedChain();

test('a token works from when it is added until it is revoked, with no restart', async (t) => {
  const site = await open(t, { policy: POLICY });
  const served = await Served.start(site);
  assert.equal((await served.ask(undefined, '/v1/status')).status, 401);
  const [, token] = /^token: (\S+)$/m.exec((await site.run(['agent', 'add', 'billing'])).stdout) ?? [];
  assert.equal((await served.ask(token, '/v1/pay', asking(site))).body.agent, 'billing');
  assert.equal((await site.json(['agent', 'add', 'Billing'], 4)).error, 'agent_exists');
  assert.equal((await site.json(['agent', 'add', 'two words'], 2)).error, 'usage');

  await site.json(['agent', 'revoke', 'billing']);
  for (const path of ['/v1/pay', '/mcp']) {
    const refused = await served.ask(token, path, asking(site, { epoch: '2' }));
    assert.deepEqual([refused.status, refused.headers.get('www-authenticate')], [401, 'Bearer']);
  }
  assert((await site.json(['agent', 'list']))[0].revokedAt);

  const renewed = await addAgent(site, 'billing');
  assert.equal((await served.ask(token, '/v1/status')).status, 401);
  assert.equal((await served.ask(renewed, '/v1/pay', asking(site))).body.deduplicated, true);
  assert.equal(await site.paid(), '0.01');
  const events = (await site.run(['receipts'])).stdout.match(/agent-\w+/g);
  assert.deepEqual(events, ['agent-added', 'agent-revoked', 'agent-added']);
});

test('no file, log or listing holds a token or the rail’s key', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  await served.ask(token, '/v1/pay', asking(site));
  await served.ask(`${token}0`, `/${token}?token=${token}`);
  const pages = await Promise.all(['/metrics', '/healthz', '/openapi.json', '/v1/status'].map((path) => served.ask(token, path)));
  await served.stop();
  const files = readdirSync(site.home, { withFileTypes: true }).filter((file) => file.isFile());
  const texts = [served.stderr, JSON.stringify([pages, await site.json(['agent', 'list'])]), ...files.map((file) => readFileSync(join(site.home, file.name), 'latin1'))];
  assert.match(served.stderr, /"agent":"billing"/);
  for (const secret of [token.slice(3), String(site.env.KEEPERHUB_API_KEY)]) assert(!texts.some((text) => text.includes(secret)));
});

test('an agent sees and executes only its own payments', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, own, other] = [await Served.start(site), await addAgent(site, 'billing'), await addAgent(site, 'research')];
  const { id } = (await served.ask(own, '/v1/propose', asking(site))).body;

  for (const answer of [await served.ask(other, `/v1/payments/${id}`), await served.ask(other, `/v1/payments/${id}/execute`, {})]) {
    assert.deepEqual([answer.status, answer.body.error], [404, 'unknown_payment']);
  }
  assert.equal(await site.paid(), '0');
  assert.deepEqual((await served.ask(other, '/v1/status')).body.reserved, []);
  assert.equal((await served.ask(own, '/v1/status')).body.reserved[0].id, id);
  const audit = async (/** @type {string} */ token) => payloadOf(await (await served.mcp(token)).callTool({ name: 'keeperhub_audit_log' })).records;
  assert.deepEqual(await audit(other), []);
  assert.deepEqual((await audit(own)).map((/** @type {any} */ record) => [record.id, record.phase]), [[id, 'reserved']]);

  assert.equal((await served.ask(own, `/v1/payments/${id}/execute`, {})).status, 200);
  assert.equal(await site.paid(), '0.01');
});

test('a request cannot name its agent', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  const named = await served.ask(token, '/v1/pay', asking(site, { agent: 'treasurer' }));
  assert.equal(named.status, 400);
  assert.match(named.body.message, /unknown field `agent`/);
  const args = ['propose', '--to', site.payee, '--amount', '1', '--chain', '84532', '--reason', 'x'];
  assert.match((await site.json([...args, '--agent', 'treasurer'], 2, served.thin(token))).message, /the token says who/);
  for (const name of ['KEEPERGUARD_AGENT', 'KEEPERGUARD_CHAIN_ID', 'KEEPERGUARD_MAX_PER_DAY']) {
    assert.match((await site.json(args, 2, { ...served.thin(token), [name]: '1' })).message, new RegExp(`${name} would, so it has no effect`));
  }
});

test('another agent’s holds do not hide an agent’s own', async (t) => {
  const site = await open(t, { policy: { ...POLICY, requireApprovalOverWei: '1' } });
  const [served, own, other] = [await Served.start(site), await addAgent(site, 'billing'), await addAgent(site, 'research')];
  for (let round = 0; round < 11; round++) {
    await Promise.all(Array.from({ length: 100 }, (_, index) => served.ask(other, '/v1/propose', asking(site, { epoch: `${round}-${index}` }))));
  }
  const { id } = (await served.ask(own, '/v1/propose', asking(site))).body;
  assert.deepEqual((await served.ask(own, '/v1/status')).body.held.map((/** @type {any} */ payment) => payment.id), [id]);
  assert.equal((await served.ask(other, '/v1/status')).body.held.length, 1000);
});
