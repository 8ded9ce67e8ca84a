// Transactions through /rpc, from unmodified viem and ethers and from plain JSON-RPC.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Contract } from 'ethers';
import { erc20Abi, keccak256, parseEther, toHex } from 'viem';
import { CHAIN_ID, POLICY, Site, until } from '../keeperhub/site.mjs';
import { addAgent, Served } from '../serve/served.mjs';
import { Node, refusing, URL_SECRET } from '../wallet/node.mjs';
import { onSigningChain, refusal, USDC, viemAt } from './desk.mjs';

const open = onSigningChain();
const CENT = parseEther('0.01');

/** @param {import('./desk.mjs').Desk} desk Puts a proxy between its gate and its chain. */
async function proxied(desk) {
  const node = await new Node(desk.chain.rpcUrl).listen();
  desk.t.after(() => node.close());
  desk.site.env.SPENDGATE_RPC_URL = node.url;
  return node;
}

/** @typedef {{ send: (value: bigint) => Promise<string>, sendUsdc: (amount: bigint) => Promise<string> }} Payer each waits for its receipt */
/** @type {Record<string, (desk: import('./desk.mjs').Desk) => Promise<Payer>>} */
const LIBRARIES = {
  async viem(desk) {
    const client = desk.viem();
    assert.deepEqual(await client.getAddresses(), [desk.wallet]);
    const mined = async (/** @type {string} */ hash) => (await client.waitForTransactionReceipt({ hash })).transactionHash;
    return {
      send: (value) => client.sendTransaction({ to: desk.payee, value }).then(mined),
      sendUsdc: (amount) => client.writeContract({ address: USDC, abi: erc20Abi, functionName: 'transfer', args: [desk.payee, amount] }).then(mined),
    };
  },
  async ethers(desk) {
    const signer = await desk.ethers();
    const mined = async (/** @type {any} */ sent) => (await sent.wait()).hash;
    return {
      send: (value) => signer.sendTransaction({ to: desk.payee, value }).then(mined),
      sendUsdc: (amount) => new Contract(USDC, erc20Abi, signer).transfer(desk.payee, amount).then(mined),
    };
  },
};

for (const [name, connect] of Object.entries(LIBRARIES)) {
  test(`${name} pays, is blocked, and is held until an approval lets one repeat through`, async (t) => {
    const desk = await (await open(t)).serve();
    const { send, sendUsdc } = await connect(desk);
    await send(CENT);
    await sendUsdc(250_000n);
    assert.deepEqual([await desk.site.paid(), await desk.site.paidUsdc()], ['0.01', '0.25']);

    for (const blocked of [await refusal(send(20n * CENT)), await refusal(sendUsdc(900_000n))]) {
      assert.deepEqual([blocked.code, blocked.data.decision, blocked.data.reasons[0]], [4001, 'block', 'per-tx-cap-exceeded']);
    }
    const held = await refusal(send(6n * CENT));
    assert.deepEqual([held.code, held.data.decision, held.data.reasons], [4100, 'needs_approval', ['approval-required-over-threshold']]);
    await assert.rejects(send(6n * CENT), new RegExp(`spendgate approve ${held.data.id}`));
    await desk.site.json(['approve', held.data.id]);
    const hash = await send(6n * CENT);

    const again = await refusal(send(6n * CENT));
    assert.equal(again.data.twin.transactionHash, hash);
    assert.equal(await desk.site.paid(), '0.07');
    await desk.site.json(['verify', '--replay']);
  });
}

test('a repeat is held as a twin that names the earlier hash, on a replica and after a kill', async (t) => {
  const desk = await (await open(t)).serve();
  const send = (/** @type {object} */ more = {}) => desk.viem().sendTransaction({ to: desk.payee, value: CENT, ...more });
  const [first, hash] = [desk.served, await send({ nonce: 0 })];
  await desk.serve();
  const twin = await refusal(send({ nonce: 1 }));
  assert.deepEqual([twin.code, twin.data.reasons], [4100, ['possible-duplicate']]);
  assert.match(twin.message, new RegExp(hash));

  await Promise.all([first.stop('SIGKILL'), desk.served.stop('SIGKILL')]);
  await desk.serve();
  assert.equal((await refusal(send())).data.id, twin.data.id);
  const other = viemAt(desk.url.replace(desk.token, await addAgent(desk.site, 'other')), desk.wallet);
  await desk.site.json(['approve', twin.data.id]);
  assert.notEqual((await refusal(other.sendTransaction({ to: desk.payee, value: CENT }))).data.id, twin.data.id);
  await desk.viem().waitForTransactionReceipt({ hash: await send() });
  assert.equal(await desk.site.paid(), '0.02');
});

test('a library that retries after a lost answer does not pay twice', async (t) => {
  const desk = await (await open(t)).serve();
  const { fetch } = globalThis;
  let lost = 0;
  t.mock.method(globalThis, 'fetch', async (/** @type {any} */ url, /** @type {any} */ init) => {
    const response = await fetch(url, init);
    return init?.body?.includes('eth_sendTransaction') && lost++ % 2 === 0 ? new Response('', { status: 502 }) : response;
  });
  const send = (/** @type {bigint} */ value, /** @type {any} */ headers = {}) =>
    desk.viem(headers).request({ method: 'eth_sendTransaction', params: [{ to: desk.payee, value: toHex(value) }] });
  assert.deepEqual((await refusal(send(CENT))).data.reasons, ['possible-duplicate']);
  await desk.viem().waitForTransactionReceipt({ hash: await send(2n * CENT, { 'idempotency-key': 'invoice-1' }) });
  assert.deepEqual([lost, await desk.site.paid()], [4, '0.03']);
});

test('an Idempotency-Key replays its hash, and a new one pays again', async (t) => {
  const desk = await (await open(t)).serve();
  const send = (/** @type {string} */ key) => desk.viem({ 'idempotency-key': key }).sendTransaction({ to: desk.payee, value: CENT });
  const hashes = await Promise.all(['may', 'may', 'may', 'june'].map(send));
  assert.deepEqual([new Set(hashes).size, hashes[0]], [2, hashes[2]]);
  await until(async () => (await desk.site.json(['status'])).open.length === 0);
  assert.equal(await send('may'), hashes[0]);
  assert.equal(await desk.site.paid(), '0.02');
});

test('of identical sends at once with no key, one pays and the rest are told', async (t) => {
  const desk = await (await open(t)).serve();
  const answers = await Promise.all(Array.from({ length: 8 }, () => desk.call('eth_sendTransaction', [{ to: desk.payee, value: toHex(CENT) }])));
  assert.deepEqual(answers.map((answer) => answer.error?.code ?? 0).sort(), [0, ...Array(7).fill(4100)]);
  await desk.viem().waitForTransactionReceipt({ hash: answers.find((answer) => answer.result).result });
  assert.equal(await desk.site.paid(), '0.01');
});

test("an agent's nonce, gas and fees are not the ones sent", async (t) => {
  const desk = await (await open(t)).serve();
  const fees = { maxFeePerGas: parseEther('0.0001'), maxPriorityFeePerGas: parseEther('0.0001') };
  const hash = await desk.viem().sendTransaction({ to: desk.payee, value: CENT, nonce: 77, gas: 9_000_000n, ...fees });
  const sent = await desk.viem().getTransaction({ hash });
  assert.equal(sent.nonce, 0);
  assert(sent.gas < 100_000n && sent.maxFeePerGas < fees.maxFeePerGas / 100n, `gas ${sent.gas} at ${sent.maxFeePerGas}`);
});

test('a library that waits for a hash gets the receipt of the transaction that outbid it', async (t) => {
  const desk = await open(t);
  const node = await proxied(desk);
  node.hooks.eth_sendRawTransaction = ([raw], forward) => (raw === node.sent()[0] ? { result: keccak256(raw) } : forward());
  desk.site.store('config.toml', '[wallet]\nstuck_seconds = 1');
  const client = (await desk.serve()).viem();
  const hash = await client.sendTransaction({ to: desk.payee, value: CENT });
  const { transactionHash, status } = await client.waitForTransactionReceipt({ hash });
  assert.notEqual(transactionHash, hash);
  assert.deepEqual([status, await desk.site.paid()], ['success', '0.01']);

  // A node that fails while the replacement is looked for is a failed read, which clients retry.
  node.hooks.eth_getTransactionReceipt = ([asked], forward) => (asked === hash ? forward() : refusing('busy')());
  assert.equal((await desk.call('eth_getTransactionReceipt', [hash])).error.code, -32603);
});

test('what cannot be judged is refused with its cause, and leaves no record', async (t) => {
  const desk = await (await open(t)).serve();
  const { wallet, payee: to } = desk;
  const records = async () => (await desk.site.json(['status'])).records;
  const [before, send] = [await records(), 'eth_sendTransaction'];
  /** @type {[string, unknown[], number, RegExp][]} */
  const cases = [
    [send, [{ data: '0x6000' }], 4200, /creates a contract/],
    [send, [{ to: null, data: '0x6000' }], 4200, /creates a contract/],
    [send, [{ to, value: '0x1', authorizationList: [{ address: to }] }], 4200, /EIP-7702/],
    [send, [{ to, value: '0x1', type: '0x4' }], 4200, /EIP-7702/],
    [send, [{ to, value: '0x1', type: '0x3' }], 4200, /only types/],
    [send, [{ to, value: '0x1', blobs: [] }], -32602, /`blobs`/],
    [send, [{ to, value: '0x1', from: to }], 4100, /gate's wallet/],
    [send, [{ to, value: '0x1', chainId: '0x1' }], 4901, /not chain 1/],
    [send, [{ to, value: '1000' }], -32602, /in hex/],
    [send, [{ to, value: 1000 }], -32602, /in hex/],
    [send, [{ to, value: `0x1${'0'.repeat(64)}` }], -32602, /in hex/],
    [send, [{ to, data: '0x01020304', input: '0x05060708' }], -32602, /differ/],
    [send, [], -32602, /one parameter/],
    ['eth_sendRawTransaction', ['0x02'], 4200, /signs and sends/],
    ['eth_signTransaction', [{ to }], 4200, /signs and sends/],
    ['eth_sign', [wallet, `0x${'11'.repeat(32)}`], 4200, /cannot be judged/],
    ['personal_sign', ['0x11', wallet], 4200, /cannot be judged/],
    ['eth_signTypedData_v3', [wallet, '{}'], 4200, /v4/],
    ['wallet_signAuthorization', [{}], 4200, /EIP-7702/],
    ['wallet_sendCalls', [{}], -32601, /does not exist/],
    ['anvil_setBalance', [to, '0x1'], 4200, /does not exist/],
  ];
  for (const [method, params, code, cause] of cases) {
    const { error } = await desk.call(method, params);
    assert.equal(error?.code, code, JSON.stringify([method, params, error]));
    assert.match(error.message, cause);
  }
  const twice = await desk.post(`{"id":1,"method":"${send}","params":[{"to":"${to}","value":"0x1","value":"0x2"}]}`);
  assert.match(twice.error.message, /`value` twice/);
  assert.equal((await desk.post({ method: send, params: [{ to, value: '0x1' }] })).error.code, -32600);
  assert.equal((await desk.post('{"id":')).error.code, -32700);
  assert.equal((await desk.post('['.repeat(10_000) + ']'.repeat(10_000)))[0].error.code, -32600);
  assert.equal((await desk.served.ask(desk.token, '/rpc/base', { id: 1, method: 'eth_chainId' })).body.error.code, 4901);
  assert.match((await desk.served.ask(desk.token, '/rpc/1', { id: 1, method: 'eth_chainId' })).body.error.message, /serves chain 84532/);
  // viem tries another method after refused parameters, and must still report the first cause.
  await assert.rejects(desk.viem().sendTransaction({ to, data: '0x123' }), /bytes in hex/);
  assert.deepEqual([await records(), await desk.site.paid()], [before, '0']);
});

test("reads pass through, with a revert's reason", async (t) => {
  const desk = await (await open(t)).serve();
  const token = { address: USDC, abi: erc20Abi };
  assert.equal(await desk.viem().readContract({ ...token, functionName: 'balanceOf', args: [desk.wallet] }), 1_000_000_000n);
  await assert.rejects(desk.viem().simulateContract({ ...token, functionName: 'transfer', args: [desk.payee, 1n << 99n] }), /exceeds balance/);
  assert.deepEqual(await desk.call('eth_getTransactionReceipt', [`0x${'11'.repeat(32)}`]), { jsonrpc: '2.0', id: 1, result: null });
});

test('a batch is answered in order, and each of its calls is charged', async (t) => {
  const desk = await (await open(t)).serve(['--rate', '1']);
  const send = (/** @type {bigint} */ value, /** @type {string} */ id) => ({ id, method: 'eth_sendTransaction', params: [{ to: desk.payee, value: toHex(value) }] });
  const [paid, twin, blocked, junk] = await desk.post([send(CENT, 'a'), send(CENT, 'b'), send(20n * CENT, 'c'), 7]);
  assert.deepEqual([paid.id, twin.error.data.twin.transactionHash, blocked.error.code, junk.error.code], ['a', paid.result, 4001, -32600]);

  const reads = (/** @type {number} */ length) => Array.from({ length }, (_, id) => ({ id, method: 'eth_accounts' }));
  assert.match((await desk.post(reads(101))).error.message, /1 to 100 calls/);
  const codes = (await desk.post(reads(100))).map((/** @type {any} */ answer) => answer.error?.code);
  assert.deepEqual([codes[0], codes[99]], [undefined, -32005]);
});

test("a batch's replies are bounded together, and its payment is still answered", async (t) => {
  const desk = await open(t);
  const node = await proxied(desk);
  node.hooks.eth_getLogs = () => ({ result: ['0'.repeat(1 << 20)] });
  const reads = Array.from({ length: 30 }, (_, id) => ({ id, method: 'eth_getLogs', params: [{}] }));
  const answers = await (await desk.serve()).post([...reads, { id: 'pay', method: 'eth_sendTransaction', params: [{ to: desk.payee, value: toHex(CENT) }] }]);
  assert.deepEqual(answers.map((/** @type {any} */ answer) => answer.error?.code ?? 0), [...Array(4).fill(0), ...Array(26).fill(-32005), 0]);
});

test("an agent's slow reads take a bounded number of connections, and hold up neither payments nor other agents", async (t) => {
  const desk = await open(t);
  const [node, released] = [await proxied(desk), new EventTarget()];
  const release = once(released, 'go');
  t.after(() => released.dispatchEvent(new Event('go')));
  node.hooks.eth_getLogs = () => release.then(() => ({ result: [] }));
  await desk.serve();
  const waiting = () => node.calls.filter(({ method }) => method === 'eth_getLogs').length;
  const batches = Array.from({ length: 5 }, () => desk.post(Array.from({ length: 8 }, (_, id) => ({ id, method: 'eth_getLogs', params: [{}] }))));
  await until(async () => waiting() >= 16);
  const other = viemAt(desk.url.replace(desk.token, await addAgent(desk.site, 'other')), desk.wallet);
  await other.waitForTransactionReceipt({ hash: await desk.viem().sendTransaction({ to: desk.payee, value: CENT }) });
  assert.equal(waiting(), 16);
  released.dispatchEvent(new Event('go'));
  assert.equal((await Promise.all(batches)).flat().filter((answer) => answer.result).length, 40);
});

test("a node's answer never shows the secret in its URL", async (t) => {
  const desk = await open(t);
  const node = await proxied(desk);
  node.hooks.eth_getLogs = refusing(`too many requests to ${node.url}`);
  node.hooks.eth_syncing = () => ({ result: { peer: node.url } });
  await desk.serve();
  for (const method of ['eth_getLogs', 'eth_syncing']) {
    const answer = JSON.stringify(await desk.call(method, []));
    assert(answer.includes('[secret]') && !answer.includes(URL_SECRET), answer);
  }
});

test('a token in the URL is checked and never logged', async (t) => {
  const desk = await (await open(t)).serve();
  await desk.viem().getBlockNumber();
  await assert.rejects(viemAt(desk.url.replace(desk.token, `${desk.token}x`), desk.wallet).getAddresses(), /401/);
  assert.equal((await desk.served.ask(undefined, `/rpc/${CHAIN_ID}`, { id: 1, method: 'eth_accounts' })).status, 401);
  await desk.served.stop();
  assert.match(desk.served.stderr, /\/rpc\/\{chain\}/);
  assert(![desk.token, btoa(`agent:${desk.token}`)].some((secret) => desk.served.stderr.includes(secret)));
});

test('another rail has no endpoint, no x402 command and no fifth tool', async (t) => {
  const site = await Site.open(t, { policy: POLICY, env: { SPENDGATE_RAIL: 'keeperhub' } });
  const [token, served] = [await addAgent(site, 'shopper'), await Served.start(site)];
  const { body } = await served.ask(token, `/rpc/${CHAIN_ID}`, { id: 1, method: 'eth_sendTransaction', params: [{ to: site.payee, value: '0x1' }] });
  assert.deepEqual([body.error.code, await site.paid()], [4900, '0']);
  assert.match((await site.json(['x402', '--reason', 'report'], 2)).message, /only the wallet rail/);
  assert.equal((await (await site.agent()).client.listTools()).tools.length, 4);
});
