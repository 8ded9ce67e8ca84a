// SIGKILL before and after each call that a payment makes to its node, and then a retry.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, before, describe, test } from 'node:test';
import { ADDRESSES, startChain } from '../stand-in/index.mjs';
import { AMOUNT, Wallet } from './wallet.mjs';

const METHODS = [
  'eth_chainId', 'eth_estimateGas', 'eth_getTransactionCount', 'eth_getBalance', 'eth_call', 'eth_gasPrice', 'eth_maxPriorityFeePerGas',
  'eth_sendRawTransaction', 'eth_getTransactionReceipt', 'eth_blockNumber', 'anvil_getAutomine', 'eth_getBlockByNumber',
];
/** Only a send changes anything at the node, so only there do before and after differ. */
const STEPS = [...METHODS.map((method) => ({ method, moment: 'before' })), { method: 'eth_sendRawTransaction', moment: 'after' }];
const DELAYS_SECONDS = [0, 11 * 60, 25 * 3600];
const ASSETS = ['coin', 'token'];

const matrix = STEPS.flatMap((step, index) => DELAYS_SECONDS.flatMap((delay, turn) => ASSETS.map((asset, kind) => {
  const isSampled = step.method === 'eth_sendRawTransaction' || (turn === index % 3 && kind === index % 2);
  return { ...step, delay, asset, isSampled };
})));

describe('a killed payment is paid exactly once by its retry, and counted whenever it may have moved', { concurrency: 6 }, () => {
  /** @type {import('../stand-in/chain.mjs').Chain} */
  let chain;
  before(async () => {
    chain = await startChain();
  });
  after(() => chain.close());

  for (const { method, moment, delay, asset } of matrix.filter(({ isSampled }) => isSampled || process.env.KILL_MATRIX === 'full')) {
    test(`${asset}, killed ${moment} ${method}, retried after ${delay} s`, async (t) => {
      const wallet = await Wallet.open(t, { chain });
      const { site, node } = wallet;
      const token = asset === 'token' ? ADDRESSES.usdc : undefined;
      const amount = token ? 5_000_000n : AMOUNT;
      if (token) await chain.mint(token, wallet.account.address, 10n * amount);
      const more = { amount: String(amount), ...(token && { token }) };
      const child = site.spawn(wallet.paying('once', more));
      const closed = once(child, 'close');
      node.hooks[method] = async (_, forward) => {
        if (moment === 'after') await forward();
        child.kill('SIGKILL');
        await closed;
        throw new Error('its client is gone');
      };
      assert.equal((await closed)[1], 'SIGKILL', 'the step was never reached');
      node.hooks = {};

      const stored = (await wallet.records()).filter(({ event }) => event === 'signed').map(({ transaction }) => transaction.raw);
      assert.deepEqual(stored, node.sent(), 'what left is what is on disk');
      await site.pass(delay);
      if (stored.length > 0) assert((await wallet.counted()) > (token ? 0n : amount), 'signed and not counted');

      await wallet.pay(0, 'once', more);
      assert.deepEqual([await chain.balanceOf(site.payee, token), await wallet.nonce()], [amount, 1]);
      assert.equal(await wallet.counted(), await wallet.outflow());
      assert.deepEqual([...new Set(node.calls.map((call) => call.method))].filter((used) => !METHODS.includes(used) && used !== 'eth_getTransactionByHash'), [], 'a step is not in the matrix');
      await site.json(['verify', '--offline']);
    });
  }
});
