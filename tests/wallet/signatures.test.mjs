// What it takes to free the budget of a signature that was handed out.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { toHex } from 'viem';
import { CHAIN_ID, POLICY } from '../keeperhub/site.mjs';
import { ADDRESSES } from '../stand-in/index.mjs';
import { Wallet } from './wallet.mjs';

test('an authorization stays counted if the node that shows it expired has moved to another chain', async (t) => {
  const wallet = await Wallet.open(t, { policy: { ...POLICY, allowedActions: ['external_payment'] } });
  const { site, node } = wallet;
  await wallet.install('Authorizing', ADDRESSES.usdc);
  const offer = { scheme: 'exact', network: `eip155:${CHAIN_ID}`, amount: '10000', asset: ADDRESSES.usdc, payTo: site.payee, maxTimeoutSeconds: 600, extra: { name: 'USDC', version: '2' } };
  writeFileSync(join(site.work, 'challenge'), JSON.stringify({ x402Version: 2, resource: { url: 'http://127.0.0.1/report' }, accepts: [offer] }));
  await site.json(['x402', 'challenge', '--reason', 'report']);

  /** @type {(chainId: number) => Promise<string>} Reconciles at a node that serves this chain from its first block on. */
  const lastEventAfter = async (chainId) => {
    let served = CHAIN_ID;
    node.hooks.eth_chainId = () => ({ result: toHex(served) });
    node.hooks.eth_getBlockByNumber = async (_, forward) => {
      served = chainId;
      return { result: { ...(await forward()).result, timestamp: toHex(2 ** 40) } };
    };
    await site.run(['reconcile'], { SPENDGATE_WAIT_SECONDS: '60' });
    assert.equal(served, chainId);
    return (await wallet.records()).at(-1).event;
  };
  assert.equal(await lastEventAfter(1), 'sent');
  assert.equal(await lastEventAfter(CHAIN_ID), 'failed');
});
