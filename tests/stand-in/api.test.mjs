// The API with no fault queued: sends, simulations, contract calls and limits.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { encodeFunctionData, erc20Abi, parseAbi, parseEther } from 'viem';
import { onSharedChain } from './caller.mjs';
import { ADDRESSES } from './index.mjs';

const open = onSharedChain();
const USDC = { tokenAddress: ADDRESSES.usdc };

/** @type {(payee: import('viem').Address, amount: bigint) => string} */
const transferData = (payee, amount) => encodeFunctionData({ abi: erc20Abi, functionName: 'transfer', args: [payee, amount] });

test('a sponsored send goes from a relayer to the sponsor, and debits the wallet inside', async (t) => {
  const { standIn, caller } = await open(t);
  const { client } = standIn.chain;
  await caller.transfer();
  const { body } = await caller.status(await caller.transfer());
  const { from, to, value } = await client.getTransaction({ hash: body.transactionHash });
  assert.deepEqual([body.sponsored, to, value], [true, ADDRESSES.sponsor, 0n]);
  assert.notEqual(from, standIn.wallet);
  assert.equal(await standIn.balanceOf(standIn.wallet), parseEther('98'));
  assert.equal(await client.getTransactionCount({ address: standIn.wallet }), 1);
});

test('a wallet-paid send goes straight to the payee', async (t) => {
  const { standIn, caller } = await open(t, { sponsored: false });
  const { body } = await caller.status(await caller.transfer());
  const { from, to, value } = await standIn.chain.client.getTransaction({ hash: body.transactionHash });
  assert.deepEqual([body.sponsored, from, to, value], [false, standIn.wallet, caller.payee, parseEther('1')]);
});

test('a simulation names each obstacle and moves nothing', async (t) => {
  const { standIn, caller } = await open(t, { funds: { eth: '2', usdc: '5' } });
  /** @type {[object, unknown[]][]} */
  const cases = [
    [{}, [200, false, undefined, undefined]],
    [{ amount: '3' }, [400, true, 'validation', 'insufficient_balance']],
    [{ amount: '0,5' }, [400, true, 'validation', undefined]],
    [{ ...USDC, amount: '6' }, [400, true, 'revert', 'insufficient_token_balance']],
    [{ ...USDC, amount: '0.0000001' }, [400, true, 'validation', undefined]],
    [{ ...USDC, amount: '101' }, [400, true, 'validation', undefined]],
    [{ chainId: 5 }, [503, false, 'unavailable', undefined]],
  ];
  for (const [fields, expected] of cases) {
    const { status, body } = await caller.transfer({ ...fields, simulate: true });
    assert.deepEqual([status, body.wouldRevert, body.failureKind, body.code], expected, JSON.stringify(fields));
  }
  assert.deepEqual([await caller.paidEther(), standIn.executions()], [0, []]);
});

test('a token that returns false simulates and completes, and moves nothing', async (t) => {
  const { standIn, caller } = await open(t);
  const fields = { tokenAddress: ADDRESSES.falseToken };
  const { body } = await caller.transfer({ ...fields, simulate: true });
  assert.deepEqual([body.success, body.simulatedReturnValue], [true, false]);
  assert.equal((await caller.transfer(fields)).body.status, 'completed');
  assert.equal(await standIn.balanceOf(caller.payee, ADDRESSES.falseToken), 0n);
});

test('a refusal inside the execution is a 202 that failed', async (t) => {
  const { caller } = await open(t, { funds: { eth: '0.1', usdc: '200' } });
  /** @type {[object, RegExp][]} */
  const cases = [
    [{}, /^Insufficient ETH balance\. Have: 0\.1, Need: 1\.0$/],
    [{ ...USDC, amount: '201' }, /^Insufficient USDC balance/],
    [{ ...USDC, amount: '100.000001' }, /^Stablecoin transfer of/],
    [{ recipientAddress: '0x036CBD53842c5426634e7929541eC2318f3dCF7e' }, /^Invalid recipient address/],
  ];
  for (const [fields, error] of cases) {
    const { status, body } = await caller.transfer(fields);
    assert.deepEqual([status, body.status], [202, 'failed']);
    assert.match(body.error, error);
  }
});

test('a field of the wrong type is refused and an unknown one is ignored', async (t) => {
  const { caller } = await open(t);
  for (const fields of [{ amount: 1 }, { tokenAddress: null }, { simulate: 'true' }, { chainId: '0x14a34' }]) {
    const { status, body } = await caller.transfer(fields);
    assert.deepEqual([status, body.field], [400, Object.keys(fields)[0]]);
  }
  await caller.transfer({ dryRun: true, tokenAdress: ADDRESSES.usdc });
  assert.equal(await caller.paidEther(), 1);
});

for (const [build, ether, usdc] of /** @type {const} */ ([['older', 1, 0], ['newer', 0, 1]])) {
  test(`the ${build} build has its own way with ?simulate=true and with calldata`, async (t) => {
    const { standIn, caller } = await open(t, { build });
    await caller.request('/api/execute/transfer?simulate=true', { chainId: standIn.chainId, recipientAddress: caller.payee, amount: '1' });
    const data = transferData(caller.payee, 1_000_000n);
    await caller.call(undefined, [], { data });
    assert.equal((await caller.call(undefined, [], { data: `${data}00` })).status, 400);
    assert.deepEqual([await caller.paidEther(), await caller.paidUsdc()], [ether, usdc]);
  });
}

test('a view function is answered with no execution', async (t) => {
  const { standIn, caller } = await open(t, { funds: { usdc: '7' } });
  const { status, body } = await caller.call('balanceOf', [standIn.wallet]);
  assert.deepEqual([status, body, standIn.executions()], [200, { result: '7000000' }, []]);
});

test('a batch moves more than the stablecoin ceiling', async (t) => {
  const { caller } = await open(t);
  await caller.call('multicall', [Array(10).fill(transferData(caller.payee, 99_000_000n))]);
  assert.equal(await caller.paidUsdc(), 990);
});

test('ether wraps and unwraps', async (t) => {
  const { standIn, caller } = await open(t);
  await caller.call('deposit', [], { contractAddress: ADDRESSES.weth, value: '3' });
  await caller.call('withdraw', [String(parseEther('1'))], { contractAddress: ADDRESSES.weth });
  assert.equal(await standIn.balanceOf(standIn.wallet, ADDRESSES.weth), parseEther('2'));
  assert.equal(await standIn.balanceOf(standIn.wallet), parseEther('98'));
});

test('an overloaded name needs a signature or an ABI that settles it', async (t) => {
  const { caller } = await open(t);
  const till = { contractAddress: ADDRESSES.till };
  assert.match((await caller.call('pay', [caller.payee], { ...till, value: '1' })).body.error, /ambiguous/);
  await caller.call('pay', [caller.payee], { ...till, value: '1', abi: JSON.stringify(parseAbi(['function pay(address) payable'])) });
  await caller.call('approve', [ADDRESSES.till, '1000000']);
  await caller.call('increaseAllowance', [ADDRESSES.till, '1000000']);
  await caller.call('pay(address,address,uint256)', [ADDRESSES.usdc, caller.payee, '2000000'], till);
  assert.deepEqual([await caller.paidEther(), await caller.paidUsdc()], [1, 2]);
  assert.equal((await caller.call('refuse', [], { ...till, simulate: true })).body.revertReason, 'Till: closed');
  assert.equal((await caller.call('pay', [], { contractAddress: caller.payee })).body.field, 'abi');
});

test('checks run in order: key, scope, rate limit, monthly limit, fields, wallet, concurrency', async (t) => {
  const { standIn, caller } = await open(t, { scope: 'mcp:read', rateLimit: 0, monthlyLimit: 0, hasWallet: false, concurrencyLimit: 0 });
  assert.equal((await caller.transfer({}, { apiKey: 'kh_wrong' })).status, 401);
  /** @type {[Partial<import('./settings.mjs').Settings>, string, RegExp][]} */
  const steps = [
    [{}, '', /insufficient_scope/],
    [{ scope: 'mcp:write' }, '', /Rate limit/],
    [{ rateLimit: null }, '', /Monthly/],
    [{ monthlyLimit: null }, '', /Missing required field/],
    [{}, '1', /No wallet/],
    [{ hasWallet: true }, '1', /concurrent/],
  ];
  for (const [changes, amount, error] of steps) {
    standIn.configure(changes);
    assert.match((await caller.transfer({ amount })).body.error, error);
  }
});

test('simulations, broadcasts and polls share one sliding window', async (t) => {
  const { standIn, caller } = await open(t, { rateLimit: 3 });
  assert.equal((await caller.transfer({ simulate: true })).headers.get('x-ratelimit-remaining'), '2');
  assert.equal((await caller.status(await caller.transfer())).headers.get('ratelimit-remaining'), '0');
  const refused = await caller.transfer();
  assert.equal(refused.status, 429);
  await standIn.advanceClock(Number(refused.headers.get('retry-after')));
  await caller.transfer();
  assert.equal(await caller.paidEther(), 2);
});

test('the daily cap counts native value that did not fail, until the next UTC day', async (t) => {
  const { standIn, caller } = await open(t, { dailyCap: '1' });
  await standIn.advanceClock(86_400 - ((standIn.now().getTime() / 1000) % 86_400) + 1);
  standIn.queueFault('reverted');
  for (const fields of [{}, {}, USDC]) assert.equal((await caller.transfer(fields)).status, 202);
  assert.equal((await caller.transfer({ simulate: true })).status, 200);
  assert.match((await caller.transfer()).body.error, /^Daily spending cap exceeded/);
  assert.equal((await caller.request('/api/analytics/spend-cap')).body.dailyUsedWei, String(parseEther('1')));
  await standIn.advanceClock(86_400);
  await caller.transfer();
  assert.equal(await caller.paidEther(), 2);
});

test('organizations on one chain see only their own wallet and executions', async (t) => {
  const [one, other] = await Promise.all([open(t), open(t)]);
  const accepted = await one.caller.transfer();
  const wrongKey = { apiKey: other.standIn.apiKey };
  assert.equal((await other.caller.status(accepted)).status, 404);
  assert.equal(await other.standIn.balanceOf(other.standIn.wallet), parseEther('100'));
  assert.equal((await one.caller.request('/api/user/wallet')).body.walletAddress, one.standIn.wallet);
  assert.equal((await one.caller.request('/api/analytics/runs?source=direct')).body.runs[0].id, accepted.body.executionId);
  assert.equal((await one.caller.request('/api/keys')).status, 200);
  assert.equal((await one.caller.request('/api/keys', undefined, wrongKey)).status, 401);
  assert.equal((await one.caller.request('/api/chains', undefined, wrongKey)).body[0].chainId, 84532);
});
