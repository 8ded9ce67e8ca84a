// The second opinion of an RPC node.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ADDRESSES } from '../stand-in/index.mjs';
import { CHAIN_ID, onSharedChain, POLICY } from './site.mjs';

const open = onSharedChain();
const ASSETS = { ether: {}, 'a token': { tokenAddress: ADDRESSES.usdc } };

for (const [name, asset] of Object.entries(ASSETS)) {
  for (const sponsored of [true, false]) {
    test(`a ${sponsored ? 'sponsored' : 'wallet-paid'} transfer of ${name} is confirmed`, async (t) => {
      const site = await open(t, { policy: POLICY, sponsored });
      const result = await (await site.agent()).transfer(asset);
      assert.deepEqual([result.phase, result.confirmed], ['settled', true]);
      assert.equal(await (name === 'ether' ? site.paid() : site.paidUsdc()), '0.01');
    });
  }

  test(`a successful transaction that did not move ${name} is not called a payment`, async (t) => {
    const site = await open(t, { policy: POLICY });
    site.standIn.queueFault('completed-no-effect');
    const result = await (await site.agent()).transfer(asset);
    assert.equal(result.error, 'outcome_unknown');
    assert.match(result.detail, /the node does not show this payment/);
  });
}

test('with no node, a payment is settled on the word of the service, and not marked confirmed', async (t) => {
  const site = await open(t, { env: { SPENDGATE_RPC_URL: undefined } });
  const result = await (await site.agent()).transfer();
  assert.deepEqual([result.phase, Boolean(result.confirmed)], ['settled', false]);
});

test('a token with other decimals than the policy says is never sent', async (t) => {
  const tokens = { [ADDRESSES.usdc]: { ...POLICY.tokens[ADDRESSES.usdc], decimals: 18 } };
  const site = await open(t, { policy: { ...POLICY, tokens } });
  const agent = await site.agent();
  // Under 18 decimals, these 50 USDC would pass for dust.
  const results = [await agent.contractCall(ADDRESSES.usdc, 'transfer', [site.payee, '50000000']), await agent.transfer(ASSETS['a token'])];
  for (const { detail } of results) assert.match(String(detail), /has 6 decimals onchain, but the policy says 18/);
  assert.deepEqual(site.standIn.requests, []);
});

test('a node that serves another chain stops the payment', async (t) => {
  const site = await open(t, { env: { KEEPERGUARD_ALLOWED_CHAINS: `${CHAIN_ID},8453` } });
  assert.match((await (await site.agent()).transfer({ chainId: 8453 })).detail, /serves chain 84532, not chain 8453/);
  assert.deepEqual(site.standIn.requests, []);
});
