// What the wallet rail sends, what it refuses to, and what its fees count for.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { encodeFunctionData, erc20Abi, parseEther, parseGwei, parseTransaction, toHex } from 'viem';
import { POLICY } from '../keeperhub/site.mjs';
import { ADDRESSES } from '../stand-in/index.mjs';
import { forge } from './forgery.mjs';
import { AMOUNT, Wallet } from './wallet.mjs';

const USDC = { token: ADDRESSES.usdc, amount: '5.0' };

describe('the wallet rail', { concurrency: 4 }, () => {
  test('pays once with no settings, and counts exactly what left the wallet', async (t) => {
    const wallet = await Wallet.open(t);
    const paid = await wallet.pay();
    assert.equal(paid.confirmed, true);
    const again = await wallet.pay();
    assert.deepEqual([again.deduplicated, again.transactionHash], [true, paid.transactionHash]);
    assert.equal(await wallet.received(), AMOUNT);
    assert.equal(await wallet.outflow(), AMOUNT + BigInt(paid.fee));
    assert.equal(await wallet.counted(), await wallet.outflow());
    await wallet.checkHistory();
  });

  test('pays a token by name and by calldata, and counts only the fees in the coin', async (t) => {
    const wallet = await Wallet.open(t);
    await wallet.chain.mint(ADDRESSES.usdc, wallet.account.address, 20_000_000n);
    await wallet.pay(0, 'named', USDC);
    const data = encodeFunctionData({ abi: erc20Abi, functionName: 'transfer', args: [wallet.site.payee, 1_000_000n] });
    await wallet.pay(0, 'call', { to: ADDRESSES.usdc, amount: '0', data });
    assert.equal(await wallet.site.paidUsdc(), '6');
    assert.equal(await wallet.counted(), await wallet.outflow());
    await wallet.checkHistory();
  });

  test('signs nothing that fails in simulation, or for a node of another chain', async (t) => {
    const wallet = await Wallet.open(t);
    assert.match((await wallet.pay(4, 'reverts', USDC)).detail, /simulation failed.*exceeds balance/);
    assert.match((await wallet.pay(4, 'false', { ...USDC, token: ADDRESSES.falseToken })).detail, /returns false/);
    await wallet.chain.setBalance(wallet.account.address, AMOUNT);
    assert.match((await wallet.pay(4)).detail, /insufficient funds/);
    wallet.node.hooks.eth_chainId = () => ({ result: '0x1' });
    assert.match((await wallet.pay(4)).detail, /serves chain 1, not chain 84532/);
    assert.deepEqual([wallet.node.sent(), await wallet.counted()], [[], 0n]);
  });

  test('does not settle a token transfer that has no Transfer log', async (t) => {
    const wallet = await Wallet.open(t);
    await wallet.install('SilentToken', ADDRESSES.usdc);
    assert.match((await wallet.pay(5, 'silent', USDC, {})).detail, /no Transfer log/);
    await wallet.site.json(['reconcile'], 5);
  });

  test('frees a reverted payment, and keeps its fee counted', async (t) => {
    const wallet = await Wallet.open(t);
    wallet.node.hooks.eth_estimateGas = () => ({ result: toHex(100_000) });
    wallet.node.hooks.eth_call = ([{ from }], forward) => (from ? { result: toHex(1, { size: 32 }) } : forward());
    assert.match((await wallet.pay(4, 'reverts', USDC)).detail, /reverted/);
    const { budgets } = await wallet.site.json(['status']);
    assert.deepEqual(budgets.map((/** @type {any} */ { spent }) => BigInt(spent)).filter(Boolean), [await wallet.outflow()]);
    await wallet.checkHistory();
  });

  test('keeps each offer under the fee cap, and signs nothing above it', async (t) => {
    const wallet = await Wallet.open(t, { config: '[wallet]\nmax_fee_gwei = 1\n[wallet.chains.84532]\nmax_fee_gwei = 2_100_000' });
    const priced = (/** @type {string} */ gwei) => () => ({ result: toHex(parseGwei(gwei)) });
    wallet.node.hooks.eth_gasPrice = priced('101');
    assert.match((await wallet.pay(4)).detail, /over the cap of 0\.0021/);
    wallet.node.hooks.eth_gasPrice = priced('80');
    await wallet.pay();
    assert.deepEqual(wallet.node.sent().map((raw) => parseTransaction(raw).maxFeePerGas), [parseGwei('100')]);
  });

  test('blocks a payment whose fee would pass the budget, and a backtest knows what would change that', async (t) => {
    const wallet = await Wallet.open(t, { policy: { ...POLICY, maxPerTxWei: '0.001eth', maxPerDayWei: '0.002eth' } });
    await wallet.pay(0, 'at the cap for one payment');
    const rest = parseEther('0.002') - (await wallet.counted());
    assert.deepEqual((await wallet.pay(3, 'all the rest', { amount: String(rest) })).reasons, ['fee-over-budget']);
    assert.equal(await wallet.counted(), await wallet.outflow());
    await wallet.checkHistory();

    const candidate = join(wallet.site.work, 'candidate.json');
    const turns = async (/** @type {string} */ maxPerDayWei) => {
      writeFileSync(candidate, JSON.stringify({ ...POLICY, maxPerTxWei: '0.001eth', maxPerDayWei }));
      return (await wallet.site.json(['backtest', candidate])).changes.map((/** @type {any} */ { was, now }) => `${was} ${now}`);
    };
    assert.deepEqual(await turns('1eth'), ['block allow']);
    assert.equal((await turns('0.001eth'))[0], 'allow block');
  });

  test('lets no run of token payments pass the budget of the coin by their fees', async (t) => {
    const limit = parseEther('0.0003');
    const wallet = await Wallet.open(t, { policy: { ...POLICY, maxPerTxWei: '0.0001eth', maxPerDayWei: String(limit) } });
    await wallet.chain.mint(ADDRESSES.usdc, wallet.account.address, 100_000_000n);
    const runs = await Promise.all(Array.from({ length: 8 }, (_, index) => wallet.site.run(wallet.paying(`fee ${index}`, USDC))));
    assert.deepEqual([...new Set(runs.map(({ code }) => code))].sort(), [0, 3]);
    assert((await wallet.outflow()) <= limit);
    await wallet.checkHistory();
  });

  test("holds a fee to its own agent's budget, and not to a limit on the number of payments", async (t) => {
    const budgets = [{ each: 'agent', max: '0.001eth', per: 'day' }, { agent: 'payroll', max: '0.002eth', per: 'day' }];
    const wallet = await Wallet.open(t, { policy: { ...POLICY, budgets, paymentLimits: [{ each: 'agent', max: 1, per: 'hour' }] } });
    assert.deepEqual((await wallet.pay(3, 'first', { agent: 'intern' })).reasons, ['fee-over-budget']);
    await wallet.pay(0, 'first', { agent: 'payroll' });
    await wallet.checkHistory();
  });

  test('has its verdict on a fee run again by a replay', async (t) => {
    const wallet = await Wallet.open(t);
    await wallet.pay();
    /** @type {(change: (costing: any) => void, code: number) => Promise<any>} */
    const replayed = async (change, code) => {
      const file = await forge(wallet, ({ costing }) => costing && change(costing));
      return wallet.site.json(['verify', file, '--replay'], code);
    };
    await replayed(() => {}, 0);
    assert.match((await replayed((costing) => (costing.facts.answers[0].total = String(parseEther('0.05'))), 4)).detail, /allows a fee, but/);
    assert.match((await replayed((costing) => (costing.added = '1'), 4)).detail, /another fee than it offers/);
  });

  test("reserves and counts a rollup's data fee", async (t) => {
    const wallet = await Wallet.open(t);
    await wallet.install('DataFeeOracle', '0x420000000000000000000000000000000000000F');
    wallet.node.hooks.eth_getTransactionReceipt = async (_, forward) => {
      const { result } = await forward();
      return { result: result && { ...result, l1Fee: toHex(777) } };
    };
    await wallet.pay();
    const { transaction } = (await wallet.records()).find(({ event }) => event === 'signed');
    assert(BigInt(transaction.maxFee) > parseEther('0.002'));
    assert.equal(await wallet.counted(), (await wallet.outflow()) + 777n);
  });
});
