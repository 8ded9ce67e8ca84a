// Signatures through /rpc: judged as what they let their holder do, and good at the token.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { erc20Abi, maxUint160, maxUint256, verifyTypedData } from 'viem';
import { generatePrivateKey } from 'viem/accounts';
import { CHAIN_ID } from '../keeperhub/site.mjs';
import { freshAddress } from '../stand-in/index.mjs';
import { DOMAIN, onSigningChain, refusal, USDC } from './desk.mjs';

/** @import { Desk } from './desk.mjs' */

const open = onSigningChain();
const PERMIT2 = { name: 'Permit2', chainId: CHAIN_ID, verifyingContract: '0x000000000022D473030F116dDEE9F6B43aC78BA3' };
const soon = (seconds = 600) => BigInt(Math.floor(Date.now() / 1000) + seconds);

/** @type {(domain: object, typeString: string, message: object) => any} Typed data from an EIP-712 type string. */
function typed(domain, typeString, message) {
  const member = (/** @type {string} */ text) => ({ type: text.split(' ')[0], name: text.split(' ')[1] });
  const types = Object.fromEntries([...typeString.matchAll(/(\w+)\((.*?)\)/g)].map(([, name, members]) => [name, members.split(',').map(member)]));
  return { domain, types, primaryType: Object.keys(types)[0], message };
}

/** @type {(desk: Desk, changes?: object, kind?: string) => any} */
function authorization(desk, changes, kind = 'Transfer') {
  const message = { from: desk.wallet, to: desk.payee, value: 100_000n, validAfter: 0n, validBefore: soon(), nonce: generatePrivateKey(), ...changes };
  return typed(DOMAIN, `${kind}WithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)`, message);
}

/** @type {(desk: Desk, data: any) => Promise<{ held: any, signature: `0x${string}` }>} Has typed data held, approved and signed. */
async function approved(desk, data) {
  const { code, data: held } = await refusal(desk.viem().signTypedData(data));
  assert.equal(code, 4100);
  await desk.site.json(['approve', held.id]);
  const signature = await desk.viem().signTypedData(data);
  assert(await verifyTypedData({ ...data, address: desk.wallet, signature }));
  return { held, signature };
}

/** @type {(outcome: any) => string[][]} */
const effects = (outcome) => outcome.effects.map((/** @type {any} */ e) => [e.class, e.asset.symbol, e.counterparty, e.amount]);

test('an authorization is a capped transfer, counted from signing, whose replay is the first signature', async (t) => {
  const desk = await (await open(t)).serve();
  const [data, signer] = [authorization(desk), await desk.ethers()];
  const signature = await desk.viem().signTypedData(data);
  assert.equal(await signer.signTypedData(data.domain, data.types, data.message), signature);
  assert.deepEqual([await desk.counted(), await desk.site.paidUsdc()], ['100000', '0']);

  // Its own nonce makes an equal one a new payment, though the first is still out.
  const receive = authorization(desk, {}, 'Receive');
  assert(await verifyTypedData({ ...receive, address: desk.wallet, signature: await desk.viem().signTypedData(receive) }));
  await desk.settle(data.message, signature);
  await desk.site.run(['reconcile'], { SPENDGATE_WAIT_SECONDS: '1' });
  assert.equal(await desk.viem().signTypedData(data), signature);
  assert.deepEqual([await desk.counted(), await desk.site.paidUsdc()], ['200000', '0.1']);

  for (const kind of ['Transfer', 'Receive']) {
    const { code, data: blocked } = await refusal(desk.viem().signTypedData(authorization(desk, { value: 900_000n }, kind)));
    assert.deepEqual([code, effects(blocked)], [4001, [['external_payment', 'USDC', desk.payee, '900000']]]);
  }
  const log = await desk.site.run(['receipts', '--jsonl']);
  assert(log.stdout.includes(data.message.nonce) && !log.stdout.includes(signature.slice(2, 66)));
  await desk.site.json(['verify', '--replay']);
});

test('one key or grant never covers two signatures', async (t) => {
  const desk = await (await open(t)).serve();
  const data = authorization(desk, { value: 500_000n });
  const later = authorization(desk, { ...data.message, validBefore: data.message.validBefore + 1n });
  const { data: held } = await refusal(desk.viem().signTypedData(data));
  await desk.site.json(['approve', held.id]);
  const { data: other } = await refusal(desk.viem().signTypedData(later));
  assert(other.id !== held.id && other.idempotencyKey !== held.idempotencyKey && other.reasons.includes('possible-duplicate'));
  await desk.settle(data.message, await desk.viem().signTypedData(data));

  const keyed = desk.viem({ 'idempotency-key': 'order-1' });
  await keyed.signTypedData(authorization(desk));
  assert.deepEqual((await refusal(keyed.signTypedData(authorization(desk)))).data.reasons, ['possible-duplicate']);
  assert.equal(await desk.counted(), '600000');
});

test('permits are allowances: held, capped, and good at the token once approved', async (t) => {
  const desk = await (await open(t)).serve();
  const { wallet: owner, payee: spender } = desk;
  const allowance = () => desk.viem().readContract({ address: USDC, abi: erc20Abi, functionName: 'allowance', args: [owner, spender] });
  const permit = (/** @type {bigint} */ value) =>
    typed(DOMAIN, 'Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)', { owner, spender, value, nonce: 0n, deadline: maxUint256 });
  const dai = (/** @type {boolean} */ allowed) =>
    typed(DOMAIN, 'Permit(address holder,address spender,uint256 nonce,uint256 expiry,bool allowed)', { holder: owner, spender, nonce: 1n, expiry: 0n, allowed });

  const { held, signature } = await approved(desk, permit(300_000n));
  assert.deepEqual(effects(held), [['allowance', 'USDC', spender, '300000']]);
  await desk.redeem('permit', [owner, spender, 300_000n, maxUint256], signature);
  assert.equal(await allowance(), 300_000n);
  await desk.redeem('permit', [owner, spender, 1n, 0n, false], (await approved(desk, dai(false))).signature);
  assert.equal(await allowance(), 0n);

  for (const [data, reason] of [[permit(900_000n), 'per-tx-cap-exceeded'], [permit(maxUint256), 'unlimited-allowance'], [dai(true), 'unlimited-allowance']]) {
    const { code, data: blocked } = await refusal(desk.viem().signTypedData(data));
    assert.deepEqual([code, blocked.reasons[0]], [4001, reason]);
  }
  assert.equal(await desk.counted(), '0');
});

test("each of Permit2's messages is an allowance of all that it lists", async (t) => {
  const desk = await (await open(t)).serve();
  const spender = desk.payee;
  const [DETAILS, PERMISSIONS] = ['PermitDetails(address token,uint160 amount,uint48 expiration,uint48 nonce)', 'TokenPermissions(address token,uint256 amount)'];
  const REST = 'address spender,uint256 nonce,uint256 deadline';
  const details = (/** @type {bigint} */ amount) => ({ token: USDC, amount, expiration: 0, nonce: 0 });
  const permitted = (/** @type {bigint} */ amount) => ({ token: USDC, amount });
  const [rest, witness] = [{ spender, nonce: 0n, deadline: soon() }, { to: spender }];
  /** @type {((amount: bigint) => [string, object])[]} A batch has 1 more. */
  const kinds = [
    (n) => [`PermitSingle(PermitDetails details,address spender,uint256 sigDeadline)${DETAILS}`, { details: details(n), spender, sigDeadline: 1n }],
    (n) => [`PermitBatch(PermitDetails[] details,address spender,uint256 sigDeadline)${DETAILS}`, { details: [1n, n].map(details), spender, sigDeadline: 1n }],
    (n) => [`PermitTransferFrom(TokenPermissions permitted,${REST})${PERMISSIONS}`, { permitted: permitted(n), ...rest }],
    (n) => [`PermitBatchTransferFrom(TokenPermissions[] permitted,${REST})${PERMISSIONS}`, { permitted: [1n, n].map(permitted), ...rest }],
    (n) => [`PermitWitnessTransferFrom(TokenPermissions permitted,${REST},Witness witness)${PERMISSIONS}Witness(address to)`, { permitted: permitted(n), ...rest, witness }],
    (n) => [`PermitBatchWitnessTransferFrom(TokenPermissions[] permitted,${REST},Order witness)Order(address to)${PERMISSIONS}`, { permitted: [1n, n].map(permitted), ...rest, witness }],
  ];
  for (const kind of kinds) {
    const isBatch = kind(0n)[0].includes('[]');
    const { held } = await approved(desk, typed(PERMIT2, ...kind(200_000n)));
    assert.deepEqual(effects(held), [...(isBatch ? ['1'] : []), '200000'].map((amount) => ['allowance', 'USDC', spender, amount]));
    const reason = async (/** @type {bigint} */ amount) => (await refusal(desk.viem().signTypedData(typed(PERMIT2, ...kind(amount))))).data.reasons[0];
    assert.equal(await reason(isBatch ? 800_000n : 800_001n), 'per-tx-cap-exceeded');
    assert.equal(await reason(kind(0n)[0].includes(DETAILS) ? maxUint160 : maxUint160 + 2n), 'unlimited-allowance');
  }
});

test('other typed data is held, and its approver is shown all of it', async (t) => {
  const denied = freshAddress();
  const desk = await (await open(t, { recipientDenylist: [denied] })).serve();
  const message = { legs: [{ amount: -5n, data: '0xbeef' }], note: 'one\n\u001b[2Jtwo' };
  const order = (/** @type {object} */ domain) => typed(domain, 'Order(Leg[] legs,string note)Leg(int64 amount,bytes data)', message);
  const { data: held } = await refusal(desk.viem().signTypedData(order(DOMAIN)));
  assert.deepEqual(held.reasons, ['unreadable-call']);
  const { stdout, stderr } = await desk.site.run(['approve', held.id]);
  for (const line of ['Order(Leg[] legs,string note)', 'domain.name: "USDC"', 'message.legs[0].amount: -5', 'message.legs[0].data: 0xbeef', '[2Jtwo']) {
    assert((stdout + stderr).includes(line), `${line} is not in ${stdout}${stderr}`);
  }
  assert(!(stdout + stderr).includes('\u001b[2J'));
  const { domain, types } = order(DOMAIN);
  assert(await verifyTypedData({ ...order(DOMAIN), address: desk.wallet, signature: await (await desk.ethers()).signTypedData(domain, types, message) }));
  await approved(desk, order({ name: 'a vote' }));
  assert.equal((await refusal(desk.viem().signTypedData(order({ verifyingContract: denied })))).code, 4001);
});

test('an approver is told where a signature is unbound, and no value can pass for another line or flood the page', async (t) => {
  const desk = await (await open(t)).serve();
  const note = `ok${' '.repeat(80)}\u3000\u2800message.to: ${desk.payee}`;
  const { data: held } = await refusal(desk.viem().signTypedData(typed({ name: 'a vote' }, 'Vote(string note)', { note })));
  const { stdout } = await desk.site.run(['approve', held.id]);
  assert.match(stdout, /no chainId, so the signature may work on any chain\n.*no verifyingContract, so the signature may work at any contract/);
  const shown = stdout.split('message.note: ')[1].split('\n')[0];
  assert.equal(JSON.parse(shown), note);
  assert.doesNotMatch(shown, / {2}|[\u3000\u2800]/);

  const name = 'n'.repeat(128);
  const flood = typed(DOMAIN, `Flood(uint8[] ${name})`, { [name]: Array(10_000).fill(0) });
  assert.match((await desk.call('eth_signTypedData_v4', [desk.wallet, flood])).error.message, /too much to show an approver/);
});

test('describing the stand-in function does not get other typed data signed without an approver', async (t) => {
  const desk = await (await open(t, { contracts: { [USDC]: { functions: [{ signature: 'signTypedData(bytes32)', harmless: true }] } } })).serve();
  const data = typed(DOMAIN, 'MetaTransaction(uint256 nonce,address from,bytes functionSignature)', { nonce: 0n, from: desk.wallet, functionSignature: '0xa9059cbb' });
  await assert.rejects(desk.viem().signTypedData(data), /unknown typed data needs an approver/);
});

test("a message's members cannot pass for a record's own", async (t) => {
  const desk = await (await open(t)).serve();
  await approved(desk, typed(DOMAIN, 'Note(string event,string agent)', { event: 'frozen', agent: 'other' }));
  const { stdout } = await desk.site.run(['receipts', '--jsonl']);
  assert(stdout.includes('frozen') && !stdout.includes('"event":"frozen"') && !stdout.includes('"agent":"other"'));
  await desk.site.json(['verify', '--replay']);
});

test('a frozen gate withholds a signature that it gave, without saying that it moved nothing', async (t) => {
  const desk = await (await open(t)).serve();
  const data = authorization(desk);
  await desk.viem().signTypedData(data);
  await desk.site.json(['freeze']);
  const { code, data: cause } = await refusal(desk.viem().signTypedData(data));
  assert.deepEqual([code, cause.error], [-32002, 'gate_frozen']);
  assert.equal((await refusal(desk.viem().signTypedData(authorization(desk)))).code, 4001);
});

test('an authorization that is not bound to this wallet, chain and hour gets no signature', async (t) => {
  const desk = await (await open(t)).serve();
  const { chainId, ...unbound } = DOMAIN;
  /** @type {[any, RegExp][]} */
  const cases = [
    [authorization(desk, { from: desk.payee }), /gate's wallet is/],
    [{ ...authorization(desk), domain: { ...DOMAIN, chainId: chainId + 1 } }, /is for chain 84533/],
    [{ ...authorization(desk), domain: unbound }, /needs `chainId`/],
    [authorization(desk, { validBefore: soon(7200) }), /3600 seconds at most/],
    [authorization(desk, { validBefore: soon(-60) }), /has passed/],
    [authorization(desk, { memo: 'unsigned' }), /`memo`, which its type lacks/],
    [{ ...authorization(desk), domain: { ...DOMAIN, verifyingContract: desk.wallet } }, /asset-not-configured/],
  ];
  for (const [data, cause] of cases) await assert.rejects(desk.viem().signTypedData(data), cause);
  assert.equal(await desk.counted(), '0');
});
