// A held request for a signature, which has no transaction to describe.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DOMAIN, onSigningChain, refusal } from '../rpc/desk.mjs';
import { ANA, approve, HOSTILE, inspect, Office, STEERING } from './office.mjs';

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
