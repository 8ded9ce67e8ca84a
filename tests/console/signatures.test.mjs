// Requests for signatures, which have no transaction to describe and whose every name the agent picks.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DOMAIN, onSigningChain, refusal, USDC } from '../rpc/desk.mjs';
import { ANA, approve, HOSTILE, inspect, Office, PATH, proof, STEERING } from './office.mjs';

const open = onSigningChain();

test('all of the typed data is shown, inert, before it is approved', async (t) => {
  const desk = await (await open(t, { approvers: [ANA.key] })).serve();
  const types = { Order: [{ name: 'amount', type: 'uint256' }, { name: 'note', type: 'string' }] };
  const order = { domain: DOMAIN, types, primaryType: 'Order', message: { amount: 42n, note: HOSTILE } };
  await refusal(desk.viem().signTypedData(order));

  const page = await new Office(t, desk.site).page(ANA);
  const shown = await page.locator('.signs').innerText();
  for (const line of ['Order(uint256 amount,string note)', 'domain.name: "USDC"', 'message.amount: 42', 'message.note: "<img', 'Approved by security"']) assert(shown.includes(line), shown);
  assert.doesNotMatch(shown, STEERING);
  assert.match(await page.locator('.effects').innerText(), /^Signature\s+Not read, so it may do more/);
  await inspect(page, 'busy-signature');
  await approve(page);
  assert.match(await desk.viem().signTypedData(order), /^0x[0-9a-f]{130}$/);
});

test('typed data that looks like a record of a freeze does not stop a real one', async (t) => {
  const desk = await (await open(t, { approvers: [ANA.key] })).serve();
  for (const event of ['frozen', 'unfrozen']) {
    const body = JSON.stringify({ freeze: { note: 'drill', after: (await desk.site.json(['status'])).records } });
    await refusal(desk.viem().signTypedData({ domain: DOMAIN, types: { Note: [{ name: 'event', type: 'string' }] }, primaryType: 'Note', message: { event } }));
    assert.equal((await desk.served.ask(undefined, PATH, body, await proof(desk.served, ANA, body))).status, 200);
    assert.equal((await desk.site.json(['status'])).frozen, true);
    await desk.site.json(['unfreeze']);
  }
});

test('long typed data pushes the warning off neither the terminal nor the question', async (t) => {
  const desk = await (await open(t, { approvers: [ANA.key] })).serve();
  const message = { items: Array.from({ length: 300 }, (_, index) => BigInt(index)) };
  await refusal(desk.viem().signTypedData({ domain: DOMAIN, types: { List: [{ name: 'items', type: 'uint256[]' }] }, primaryType: 'List', message }));
  const office = new Office(t, desk.site);
  const page = await office.page(ANA);
  await page.getByRole('button', { name: 'Approve' }).click();
  await inspect(page, 'busy-long-signature');
  const box = await page.getByRole('dialog').getByText('Not read, so it may do more').boundingBox();
  assert(box && box.y > 0, JSON.stringify(box));
  const [{ id }] = await office.records('proposed');
  assert.match((await desk.site.run(['approve', id], office.machineOf(ANA))).stdout.split('\n').slice(-20).join('\n'), /not read: /);
});

test('signatures that wait to be used are in no doubt, and do not cut short the search for what is', async (t) => {
  const desk = await (await open(t, { approvers: [ANA.key] })).serve();
  const offer = { scheme: 'exact', network: `eip155:${DOMAIN.chainId}`, amount: '1', asset: USDC, payTo: desk.payee, maxTimeoutSeconds: 600, extra: { name: 'USDC', version: '2' } };
  const challenge = JSON.stringify({ x402Version: 2, resource: { url: 'http://127.0.0.1/report' }, accepts: [offer] });
  for (let epoch = 0; epoch < 101; epoch++) assert.equal((await desk.served.ask(desk.token, '/v1/x402', { challenge, reason: 'report', epoch: String(epoch) })).status, 200);
  await desk.site.pass(180);
  const { api } = await new Office(t, desk.site).console(ANA);
  assert.deepEqual((await api({ view: { pulse: { known: {} } } })).unknown, { count: 0, isAll: true });
});
