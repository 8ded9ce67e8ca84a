// Transactions that are not simply mined: stuck, dropped, refused, overtaken or undone.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { keccak256, parseGwei, parseTransaction, toHex } from 'viem';
import { POLICY, until } from '../keeperhub/site.mjs';
import { refusing } from './node.mjs';
import { AMOUNT, BRIEFLY, Wallet } from './wallet.mjs';

/** @type {import('./node.mjs').Hook} The node says that it took a transaction, and drops it. */
const dropping = ([raw]) => ({ result: keccak256(raw) });

/** @type {(wallet: Wallet, sending?: import('./node.mjs').Hook) => Promise<any>} Leaves a payment signed and open, by default with its transaction nowhere. */
async function strand(wallet, sending = dropping) {
  wallet.node.hooks.eth_sendRawTransaction = sending;
  let payment;
  while (wallet.node.sent().length === 0) payment = await wallet.pay(5);
  delete wallet.node.hooks.eth_sendRawTransaction;
  return payment;
}

/** Keeps a slow machine from making a transaction overdue. */
const PATIENT = '[wallet]\nstuck_seconds = 3600\n';

describe('a transaction of the wallet', { concurrency: 4 }, () => {
  test('that is dropped is sent again as it was', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    await strand(wallet);
    await wallet.pay();
    assert.deepEqual([wallet.node.sent().length, await wallet.received()], [1, AMOUNT]);
  });

  for (const winner of ['first', 'last']) {
    test(`that is stuck is outbid under the same nonce, and settles when the ${winner} version is mined`, async (t) => {
      const wallet = await Wallet.open(t, { config: '[wallet]\nstuck_seconds = 1\nconfirmations = 1' });
      const { node } = wallet;
      node.hooks.eth_sendRawTransaction = dropping;
      const paying = wallet.pay();
      await until(() => node.sent().length >= 2);
      const versions = node.sent();
      const [first, second] = versions.map((raw) => parseTransaction(raw));
      assert.deepEqual([second.nonce, second.to, second.value], [first.nonce, first.to, first.value]);
      assert(Number(second.maxPriorityFeePerGas) >= Number(first.maxPriorityFeePerGas) * 1.1);
      const hash = await node.ask('eth_sendRawTransaction', versions.at(winner === 'first' ? 0 : -1));
      assert.equal((await paying).transactionHash, hash);
      assert.equal(await wallet.received(), AMOUNT);
      assert.equal(await wallet.counted(), await wallet.outflow());
      await wallet.checkHistory();
    });
  }

  test('is not outbid past the budget, and goes through when the price falls', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT, policy: { ...POLICY, maxPerTxWei: '0.001eth', maxPerDayWei: '0.0012eth' } });
    await strand(wallet);
    wallet.node.hooks.eth_sendRawTransaction = refusing('max fee per gas less than block base fee');
    wallet.node.hooks.eth_gasPrice = () => ({ result: toHex(parseGwei('30')) });
    await until(async () => /policy refuses \(daily-cap-exceeded\)/.test((await wallet.pay(5)).detail));
    wallet.node.hooks = {};
    await wallet.pay();
    assert.equal(wallet.node.sent().length, 1);
  });

  test('is not outbid past the fee cap', async (t) => {
    const wallet = await Wallet.open(t, { config: '[wallet]\nstuck_seconds = 1\nmax_fee_gwei = 65_000' });
    wallet.node.hooks.eth_sendRawTransaction = dropping;
    await until(async () => /over the cap of 0\.000065/.test((await wallet.pay(5)).detail));
    for (const { gas = 0n, maxFeePerGas = 0n } of wallet.node.sent().map((raw) => parseTransaction(raw))) assert(gas * maxFeePerGas <= parseGwei('65000'));
  });

  test('that the node refuses stays counted, and is cancelled once the wallet cannot pay it', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    wallet.node.hooks.eth_sendRawTransaction = refusing('not today');
    await until(async () => /not today/.test((await wallet.pay(5)).detail));
    assert((await wallet.counted()) > AMOUNT);
    wallet.node.hooks = {};
    await wallet.chain.setBalance(wallet.account.address, AMOUNT / 2n);
    assert.match((await wallet.pay(4)).detail, /was cancelled/);
    assert.deepEqual([await wallet.nonce(), await wallet.received()], [1, 0n]);
    assert.equal(await wallet.counted(), AMOUNT / 2n - (await wallet.chain.balanceOf(wallet.account.address)));
    await wallet.checkHistory();
  });

  test('that the node refuses in three versions is cancelled', async (t) => {
    const wallet = await Wallet.open(t, { config: '[wallet]\nstuck_seconds = 1' });
    wallet.node.hooks.eth_sendRawTransaction = ([raw], forward) => (parseTransaction(raw).value ? refusing('not this one')() : forward());
    assert.match((await wallet.pay(4)).detail, /was cancelled/);
    assert.deepEqual([wallet.node.sent().length, await wallet.nonce(), await wallet.counted()], [4, 1, await wallet.outflow()]);
    await wallet.checkHistory();
  });

  test('that the node takes and never mines is cancelled, so that the next payment goes', async (t) => {
    const wallet = await Wallet.open(t, { config: '[wallet]\nstuck_seconds = 1' });
    await strand(wallet);
    wallet.node.hooks.eth_sendRawTransaction = (params, forward) => (parseTransaction(params[0]).value === AMOUNT ? dropping(params, forward) : forward());
    await wallet.pay(0, 'second', { amount: '7' }, { SPENDGATE_WAIT_SECONDS: '60' });
    assert.deepEqual([await wallet.nonce(), await wallet.received()], [2, 7n]);
  });

  test('cannot be called unpaid while it can still be mined', async (t) => {
    const wallet = await Wallet.open(t, { config: `${PATIENT}confirmations = 1` });
    await wallet.node.ask('evm_setAutomine', false);
    const { id } = await strand(wallet, (_, forward) => forward());
    const resolved = await wallet.site.run(['resolve', id, '--unpaid', '--json']);
    await wallet.node.ask('evm_setIntervalMining', 1);
    await wallet.pay();
    assert.equal(await wallet.received(), AMOUNT);
    assert.equal(JSON.parse(resolved.stdout).error, 'transaction_signed');
  });

  test('is not taken for overtaken at a node that lacks its receipt and answers for any block as for the latest', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    const { node } = wallet;
    node.hooks.eth_getTransactionReceipt = () => ({ result: null });
    node.hooks.eth_getTransactionCount = async ([address]) => ({ result: await node.ask('eth_getTransactionCount', address, 'latest') });
    await until(async () => /by what is not known/.test((await wallet.pay(5)).detail));
    assert((await wallet.counted()) >= (await wallet.outflow()));
    node.hooks = {};
    await wallet.pay();
    assert.deepEqual([await wallet.received(), await wallet.counted()], [AMOUNT, await wallet.outflow()]);
    await wallet.checkHistory();
  });

  test('can be called unpaid once its nonce is used, though the node has forgotten by what', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    const { id } = await strand(wallet);
    await wallet.spendElsewhere();
    wallet.node.hooks.eth_getBlockByNumber = refusing('pruned');
    await until(async () => /not known.*pruned/.test((await wallet.pay(5)).detail));
    wallet.node.hooks = {};
    await wallet.site.json(['resolve', id, '--unpaid']);
    await wallet.pay();
    assert.equal(await wallet.received(), AMOUNT);
    await wallet.checkHistory();
  });

  test('is not sent again while the gate is frozen', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    await strand(wallet);
    await wallet.site.json(['freeze']);
    await until(async () => /frozen/.test((await wallet.site.json(['reconcile'], 5, BRIEFLY)).open[0].detail));
    assert.equal(await wallet.nonce(), 0);
  });

  test('left behind by a dead process is sent by the payment that waits for it', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    await strand(wallet);
    await wallet.pay(0, 'second', { amount: '7' });
    assert.deepEqual([await wallet.nonce(), await wallet.received()], [2, AMOUNT + 7n]);
  });

  test('behind a nonce that nothing holds closes the gap, at its own cost', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    // The node counts a transaction from elsewhere, which it then drops.
    wallet.node.hooks.eth_getTransactionCount = (_, forward) => (wallet.node.sent().length ? forward() : { result: '0x1' });
    await wallet.pay();
    assert.deepEqual([await wallet.nonce(), await wallet.received()], [2, AMOUNT]);
    assert((await wallet.counted()) >= (await wallet.outflow()));
    await wallet.checkHistory();
  });

  test('whose nonce is used elsewhere frees its budget only at depth, and a retry then pays', async (t) => {
    const wallet = await Wallet.open(t, { config: `${PATIENT}confirmations = 3` });
    await strand(wallet);
    const other = await wallet.spendElsewhere();
    await wallet.node.ask('anvil_mine', 1);
    await until(async () => /is used/.test((await wallet.pay(5)).detail));
    assert((await wallet.counted()) > AMOUNT);
    await wallet.node.ask('anvil_mine', 5);
    assert.match((await wallet.pay(4)).detail, new RegExp(`used elsewhere, by ${other}`));
    assert.equal(await wallet.counted(), 0n);
    await wallet.node.ask('evm_setIntervalMining', 1);
    await wallet.pay();
    assert.equal(await wallet.received(), AMOUNT);
    await wallet.checkHistory();
  });

  test('is not taken for overtaken when the node merely lacks its receipt', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    wallet.node.hooks.eth_getTransactionReceipt = () => ({ result: null });
    await until(async () => /is used/.test((await wallet.pay(5)).detail));
    wallet.node.hooks = {};
    await wallet.pay();
    assert.equal(await wallet.received(), AMOUNT);
  });

  test('that another tool has sped up stays counted', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    await strand(wallet);
    await wallet.spendElsewhere({ to: wallet.site.payee, value: AMOUNT });
    assert.match((await wallet.pay(5, undefined, undefined, {})).detail, /makes the same payment/);
  });

  test('waits by default for three blocks on a chain that has them, through a reorg', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    const { node } = wallet;
    await node.ask('evm_setAutomine', false);
    await until(async () => (await wallet.pay(5)) && node.sent().length);
    await node.ask('anvil_mine', 2);
    await until(async () => /waits for 3 confirmations/.test((await wallet.pay(5)).detail));
    await node.ask('anvil_reorg', 2, []);
    await node.ask('anvil_mine', 3);
    assert.equal(await wallet.received(), 0n);
    await until(async () => /not mined yet/.test((await wallet.pay(5)).detail));
    await node.ask('anvil_mine', 3);
    await wallet.pay();
    assert.deepEqual([node.sent().length, await wallet.received()], [1, AMOUNT]);
  });

  test('does not settle on a receipt from a block that was replaced', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    wallet.node.hooks.eth_getTransactionReceipt = async (_, forward) => ({ result: { ...(await forward()).result, blockHash: keccak256('0x') } });
    await until(async () => /waits for/.test((await wallet.pay(5)).detail));
  });

  test('that a deep reorg undoes after it settled is put back by the next payment', async (t) => {
    const wallet = await Wallet.open(t, { config: PATIENT });
    await wallet.pay();
    await wallet.node.ask('anvil_reorg', 1, []);
    assert.equal(await wallet.received(), 0n);
    await wallet.pay(0, 'second', { amount: '7' });
    assert.deepEqual([await wallet.nonce(), await wallet.received()], [2, AMOUNT + 7n]);
  });
});
