// Contract calls: the chain gets the bytes that were judged.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { encodeFunctionData, erc20Abi, maxUint256, parseAbi } from 'viem';
import { ADDRESSES, freshAddress } from '../stand-in/index.mjs';
import { CHAIN_ID, onSharedChain, POLICY } from './site.mjs';

/** @import { Address, Hex } from 'viem' */
/** @import { Site } from './site.mjs' */

const open = onSharedChain();
const { usdc, falseToken, till, weth } = ADDRESSES;
const SPLIT = 'split((address,uint256),(address,uint256)[])';
const policy = {
  ...POLICY,
  contracts: { [till]: { functions: [SPLIT, 'pay(address)'].map((signature) => ({ signature, class: 'external_payment', asset: 'native' })) } },
};

/** @type {(functionName: 'transfer' | 'approve', to: Address, amount: bigint) => Hex} */
const tokenCall = (functionName, to, amount) => encodeFunctionData({ abi: erc20Abi, functionName, args: [to, amount] });

/** @type {(site: Site, hash: Hex) => Promise<Hex>} */
const calldataOnchain = async (site, hash) => (await site.standIn.chain.client.getTransaction({ hash })).input;

/** @type {(site: Site, held: { id: string }) => Promise<void>} */
async function approve(site, { id }) {
  await site.json(['keygen', '--approver']);
  await site.json(['approve', id]);
}

test('ten batched transfers of 99 USDC fail a cap of 100, and a batch under it pays', async (t) => {
  const site = await open(t, { policy });
  const agent = await site.agent();
  const batch = (/** @type {bigint} */ each) => agent.contractCall(usdc, 'multicall', [Array(10).fill(tokenCall('transfer', site.payee, each))]);
  assert.match(String((await batch(99_000_000n)).reasons), /^per-tx-cap-exceeded/);
  assert.deepEqual(site.standIn.requests, []);
  assert.equal((await batch(9_900_000n)).phase, 'settled');
  assert.equal(await site.paidUsdc(), '99');
});

test('an unlimited approval two multicalls deep is blocked', async (t) => {
  const site = await open(t, { policy });
  const inner = encodeFunctionData({ abi: parseAbi(['function multicall(bytes[])']), args: [[tokenCall('approve', site.payee, maxUint256)]] });
  const result = await (await site.agent()).contractCall(usdc, 'multicall', [[inner]]);
  assert.deepEqual([result.error, result.reasons[0]], ['policy_violation', 'unlimited-allowance']);
  assert.deepEqual(site.standIn.requests, []);
});

test('tuples reach the chain as the bytes that were judged', async (t) => {
  const site = await open(t, { policy, sponsored: false });
  const other = freshAddress();
  const args = /** @type {const} */ ([[site.payee, 1000n], [[other, 200n], [other, 30n]]]);
  const asText = JSON.parse(JSON.stringify(args, (_, value) => (typeof value === 'bigint' ? String(value) : value)));
  const result = await (await site.agent()).contractCall(till, SPLIT, asText, { value: '1230wei' });
  assert.equal(result.phase, 'settled', result.detail);
  assert.equal(await calldataOnchain(site, result.transactionHash), encodeFunctionData({ abi: parseAbi([`function ${SPLIT}`]), args }));
  assert.deepEqual([await site.standIn.balanceOf(site.payee), await site.standIn.balanceOf(other)], [1000n, 230n]);
});

test('the service is sent the one overload that was judged', async (t) => {
  const site = await open(t, { policy });
  assert.equal((await (await site.agent()).contractCall(till, 'pay', [site.payee], { value: '0.01' })).phase, 'settled');
  const [{ body }] = site.requests('broadcast');
  assert.deepEqual(JSON.parse(String(body?.abi)), [
    { type: 'function', name: 'pay', inputs: [{ name: '', type: 'address' }], outputs: [], stateMutability: 'payable' },
  ]);
  assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
});

test('a token that returns false is noticed before anything is sent', async (t) => {
  const site = await open(t, { policy, env: { SPENDGATE_RPC_URL: undefined } });
  const agent = await site.agent();
  assert.match(String((await agent.transfer({ tokenAddress: falseToken })).detail), /returned false/);
  assert.match(String((await agent.contractCall(falseToken, 'transfer', [site.payee, '1'])).detail), /returned false/);
  assert.deepEqual(site.requests('broadcast'), []);
});

test('a token that returns true is sent the body that was last simulated', async (t) => {
  const site = await open(t, { policy });
  assert.equal((await (await site.agent()).contractCall(usdc, 'transfer', [site.payee, '5000000'])).phase, 'settled');
  assert.deepEqual(site.requests('simulate').at(-1)?.body, { ...site.requests('broadcast')[0].body, simulate: true });
  assert.equal(await site.paidUsdc(), '5');
});

test('wrapping ether is read, capped and paid', async (t) => {
  const site = await open(t, { policy });
  const agent = await site.agent();
  assert.deepEqual((await agent.contractCall(weth, 'deposit', [], { value: '0.02' })).reasons, ['per-tx-cap-exceeded']);
  assert.equal((await agent.contractCall(weth, 'deposit', [], { value: '0.01' })).phase, 'settled');
  assert.equal(await site.standIn.balanceOf(site.standIn.wallet, weth), 10n ** 16n);
});

test('a call that cannot be read waits for a person, and is then sent', async (t) => {
  const site = await open(t, { policy });
  const agent = await site.agent();
  const mint = () => agent.contractCall(usdc, 'mint', [site.payee, '7000000']);
  const held = await mint();
  assert.deepEqual(held.reasons, ['unreadable-call']);
  await approve(site, held);
  assert.equal((await mint()).phase, 'settled');
  assert.equal(await site.paidUsdc(), '7');
});

test('an allowance from the command line becomes an approve call', async (t) => {
  const site = await open(t, { policy, sponsored: false, env: { SPENDGATE_RAIL: 'keeperhub' } });
  const pay = ['pay', '--action', 'allowance', '--to', till, '--spender', till, '--token', usdc, '--amount', '5 USDC', '--chain', String(CHAIN_ID), '--reason', 'till'];
  await approve(site, await site.json(pay, 4));
  assert.equal(await calldataOnchain(site, (await site.json(pay)).transactionHash), tokenCall('approve', till, 5_000_000n));
});

test('raw calldata is sent by name, so that older builds take it', async (t) => {
  const site = await open(t, { policy, build: 'older', sponsored: false, env: { SPENDGATE_RAIL: 'keeperhub' } });
  const data = tokenCall('transfer', site.payee, 1_500_000n);
  const paid = await site.json(['pay', '--to', usdc, '--data', data, '--chain', String(CHAIN_ID), '--reason', 'raw']);
  assert.equal(await calldataOnchain(site, paid.transactionHash), data);
  assert.equal(await site.paidUsdc(), '1.5');
});
