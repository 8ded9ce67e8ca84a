// What an operator does around live payments: reconcile, resolve, freeze, change the policy, doctor.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ADDRESSES } from '../stand-in/index.mjs';
import { CHAIN_ID, onSharedChain, POLICY } from './site.mjs';

/** @import { Site } from './site.mjs' */

const open = onSharedChain();

/** @type {(site: Site, kind: 'broadcast' | 'status', step: 'arrived' | 'handled') => Promise<void>} */
async function dieAt(site, kind, step) {
  const [agent, pause] = [await site.agent(), site.standIn.pause(kind, step)];
  const dying = assert.rejects(agent.transfer());
  await pause.reached;
  await agent.kill();
  await dying;
  pause.release();
  await site.standIn.idle();
}

for (const [kind, seconds] of /** @type {const} */ ([['broadcast', 1], ['status', 25 * 3600]])) {
  test(`reconcile settles a payment ${seconds} s after it was killed at its ${kind}`, async (t) => {
    const site = await open(t);
    await dieAt(site, kind, 'handled');
    await site.pass(seconds);
    const { ended, open: left } = await site.json(['reconcile']);
    assert.deepEqual([ended.length, ended[0].state, left], [1, 'settled', []]);
    assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
  });
}

for (const [fault, finding, retry] of [['send-error-paid', '--paid', 'replayed'], ['send-error-unpaid', '--unpaid', 'settled']]) {
  test(`what cannot be known stays counted until resolve ${finding}`, async (t) => {
    const site = await open(t);
    site.standIn.queueFault(fault);
    const first = await site.agent();
    const { id } = await first.transfer();
    await first.kill();
    await site.pass(48 * 3600);
    assert.equal((await site.json(['reconcile'], 5)).open[0].id, id);
    assert.deepEqual([(await site.json(['status'])).open[0].state, await site.counted()], ['unknown', '0.01']);

    await site.json(['resolve', id, finding, '--note', 'seen on the explorer']);
    assert.match((await site.run(['receipts', '--jsonl', '--event', 'resolved'])).stdout, /seen on the explorer/);
    assert.equal((await (await site.agent()).transfer()).phase, retry);
    await site.json(['resolve', id, finding], 4);
    assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
    assert.equal((await site.json(['verify', '--replay'])).ok, true);
  });
}

test('a payment that is being sent cannot be resolved', async (t) => {
  const site = await open(t);
  const pause = site.standIn.pause('broadcast', 'executing');
  const paying = (await site.agent()).transfer();
  await pause.reached;
  const [{ id }] = (await site.json(['status'])).open;
  assert.match(JSON.stringify(await site.json(['resolve', id, '--unpaid'], 4)), /payment_busy/);
  pause.release();
  assert.equal((await paying).phase, 'settled');
});

test('an unanswered attempt is not resent while frozen, or with another API key', async (t) => {
  const site = await open(t);
  site.standIn.queueFault('reset-before-send');
  await dieAt(site, 'broadcast', 'arrived');
  assert.match((await site.json(['reconcile'], 5, { KEEPERHUB_API_KEY: 'kh_another' })).open[0].detail, /other credentials/);
  await site.json(['freeze']);
  assert.match((await site.json(['reconcile'], 5)).open[0].detail, /frozen/);
  assert.equal(site.requests('broadcast').length, 1);
  await site.json(['unfreeze']);
  await site.json(['reconcile']);
  assert.equal(await site.paid(), '0.01');
});

/** @type {Record<string, [(site: Site) => unknown, string]>} */
const INTERVENTIONS = {
  'a freeze': [(site) => site.json(['freeze']), 'failed'],
  'a policy that denies the payee': [(site) => site.setPolicy({ ...POLICY, recipientDenylist: [site.payee] }), 'refused'],
  'a policy that wants approval': [(site) => site.setPolicy({ ...POLICY, requireApprovalOverWei: '0.001eth' }), 'held'],
  'a rejection': [async (site) => site.json(['reject', (await site.json(['status'])).reserved[0].id]), 'refused'],
};
for (const [name, [intervene, phase]] of Object.entries(INTERVENTIONS)) {
  test(`${name} between simulation and send stops the payment`, async (t) => {
    const site = await open(t, { policy: POLICY });
    const pause = site.standIn.pause('simulate', 'handled');
    const paying = (await site.agent()).transfer();
    await pause.reached;
    await intervene(site);
    pause.release();
    assert.equal((await paying).phase, phase);
    assert.deepEqual([site.requests('broadcast'), await site.counted()], [[], '0']);
  });
}

test('doctor passes a sound set-up, and only reads', async (t) => {
  const site = await open(t, { policy: POLICY });
  const { checks } = await site.json(['doctor']);
  assert.match(JSON.stringify(checks), new RegExp(`payments come from ${site.standIn.wallet}`, 'i'));
  assert.deepEqual(new Set(site.standIn.requests.map(({ method }) => method)), new Set(['GET']));
});

const wrongDecimals = { ...POLICY, tokens: { [ADDRESSES.usdc]: { ...POLICY.tokens[ADDRESSES.usdc], decimals: 18 } } };
for (const [failing, setup] of /** @type {[string, import('./site.mjs').Setup][]} */ ([
  ['API key', { env: { KEEPERHUB_API_KEY: 'kh_revoked' } }],
  ['wallet', { hasWallet: false }],
  ['chain 999', { env: { KEEPERGUARD_ALLOWED_CHAINS: `${CHAIN_ID},999`, SPENDGATE_RPC_URL: undefined } }],
  [`node for chain ${CHAIN_ID}`, { policy: wrongDecimals }],
])) {
  test(`doctor names a fault in: ${failing}`, async (t) => {
    const { checks } = await (await open(t, setup)).json(['doctor'], 4);
    assert.deepEqual(checks.flatMap((/** @type {any} */ { name, ok }) => (ok ? [] : [name])), [failing]);
  });
}
