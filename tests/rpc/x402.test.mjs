// x402 against the official packages: their client through /rpc, and the gate's own command and tool.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { registerExactEvmScheme } from '@x402/evm/exact/client';
import { wrapFetchWithPayment, x402Client } from '@x402/fetch';
import { createTestClient, http } from 'viem';
import { payloadOf } from '../keeperhub/agent.mjs';
import { Desk, onSigningChain, refusal, signingChain, USDC } from './desk.mjs';
import { facilitatorOn, NETWORK, openShop } from './shop.mjs';

const open = onSigningChain();
const HUGE = '900000000';
const decoded = (/** @type {{ value: string }} */ { value }) => JSON.parse(atob(value));

/** @type {(desk: Desk, changes?: object) => any} */
const offer = (desk, changes) => ({ scheme: 'exact', network: NETWORK, amount: '10000', asset: USDC, payTo: desk.payee, maxTimeoutSeconds: 600, extra: { name: 'USDC', version: '2' }, ...changes });
/** @type {(desk: Desk, changes?: object) => any} */
const offerV1 = (desk, changes) => offer(desk, { network: 'base-sepolia', amount: undefined, maxAmountRequired: '10000', resource: 'http://127.0.0.1/report', description: '', ...changes });
/** @type {(x402Version: number, ...accepts: object[]) => any} */
const challenge = (x402Version, ...accepts) => ({ x402Version, resource: { url: 'http://127.0.0.1/report' }, accepts });

/** @type {(desk: Desk, asked: object | string, epoch: string) => string[]} */
function command({ site }, asked, epoch) {
  writeFileSync(join(site.work, 'challenge'), typeof asked === 'string' ? asked : JSON.stringify(asked));
  return ['x402', 'challenge', '--reason', 'report', '--epoch', epoch];
}

/** @type {(desk: Desk, asked: object | string, epoch: string, code?: number) => Promise<any>} */
const answer = (desk, asked, epoch, code) => desk.site.json(command(desk, asked, epoch), code);

/** @param {Desk} desk */
function officialClient(desk) {
  const signer = { address: desk.wallet, signTypedData: desk.viem().signTypedData };
  return registerExactEvmScheme(new x402Client().setSpendControls(false), { signer });
}

/** @param {string} url */
const challengeAt = async (url) => (await fetch(url)).headers.get('payment-required') ?? '';

test('the official client, server and facilitator complete paid requests through the endpoint', async (t) => {
  const desk = await (await open(t)).serve();
  const [buy, url] = [wrapFetchWithPayment(fetch, officialClient(desk)), await openShop(desk, '$0.25')];
  assert.deepEqual([await (await buy(url)).text(), await (await buy(url)).text()], ['the report', 'the report']);
  await assert.rejects(buy(await openShop(desk, '$0.90')), /per-tx-cap-exceeded/);
  assert.deepEqual([await desk.site.paidUsdc(), await desk.counted()], ['0.5', '500000']);

  const payment = await officialClient(desk).createPaymentPayload(challenge(1, offerV1(desk)));
  assert((await (await facilitatorOn(desk)).settle(payment, offerV1(desk))).success);
  assert.equal(await desk.site.paidUsdc(), '0.51');
});

test("the official client gets no signature for a hostile challenge's real amount", async (t) => {
  const desk = await (await open(t)).serve();
  const hostile = [
    challenge(2, offer(desk, { network: 'solana:mainnet', amount: '1' }), offer(desk, { amount: HUGE })),
    challenge(1, offerV1(desk, { amount: '', maxAmountRequired: HUGE })),
  ];
  for (const asked of hostile) {
    const { code, data } = await refusal(officialClient(desk).createPaymentPayload(asked));
    assert.deepEqual([code, data.proposal.amount], [4001, HUGE]);
  }
  assert.equal(await desk.counted(), '0');
});

test("the command's header pays once, and the token refuses it a second time", async (t) => {
  const desk = await open(t);
  const url = await openShop(desk, '$0.25');
  const { code, stdout } = await desk.site.run(command(desk, `HTTP/1.1 402 Payment Required\r\nPayment-Required: ${await challengeAt(url)}\r\n\r\n{}`, 'may'));
  const [name, value] = stdout.trim().split(': ');
  assert.deepEqual([code, name, await desk.counted()], [0, 'PAYMENT-SIGNATURE', '250000']);
  assert.equal(await (await fetch(url, { headers: { [name]: value } })).text(), 'the report');

  const again = await answer(desk, await challengeAt(url), 'may');
  assert.deepEqual([again.header.value, again.deduplicated, again.state], [value, true, 'settled']);
  assert.equal((await fetch(url, { headers: { [name]: value } })).status, 402);
  const { authorization, signature } = decoded(again.header).payload;
  await assert.rejects(desk.settle(authorization, signature), /authorization is used/);

  // A gate that has lost its ledger derives the same nonce.
  const elsewhere = await Desk.open(t, desk.chain);
  elsewhere.site.env.SPENDGATE_PRIVATE_KEY = desk.site.env.SPENDGATE_PRIVATE_KEY;
  assert.match((await answer(elsewhere, await challengeAt(url), 'may', 4)).detail, /already taken/);
  assert.equal(await desk.site.paidUsdc(), '0.25');
  await desk.site.json(['verify', '--replay']);
});

test('a version 1 challenge is held, approved and then settled by the official facilitator', async (t) => {
  const desk = await open(t);
  const offered = offerV1(desk, { maxAmountRequired: '600000', maxTimeoutSeconds: 1e9 });
  const held = await answer(desk, challenge(1, offered), 'may', 4);
  assert.deepEqual([held.state, held.header], ['held', null]);
  await desk.site.json(['approve', held.id]);
  const { header } = await answer(desk, challenge(1, offered), 'may');
  assert(header.name === 'X-PAYMENT' && Number(header.validBefore) <= Date.now() / 1000 + 3600);
  assert((await (await facilitatorOn(desk)).settle(decoded(header), offered)).success);
  assert.equal(await desk.site.paidUsdc(), '0.6');
});

test('the command signs for no more than it judged', async (t) => {
  const desk = await open(t);
  const decoys = [offer(desk, { network: 'eip155:1', amount: '1' }), offer(desk, { network: 'solana:mainnet', amount: '1' })];
  for (const asked of [challenge(2, offer(desk, { amount: HUGE })), challenge(2, ...decoys, offer(desk, { amount: HUGE }))]) {
    assert.equal((await answer(desk, asked, 'may', 3)).header, null);
  }
  for (const version of [1, 2]) {
    for (const amount of ['', '1']) {
      const refused = await answer(desk, challenge(version, offer(desk, { amount, maxAmountRequired: HUGE })), 'may', 2);
      assert.match(refused.message, /no offer that can be paid: offer 1: .*`amount`/);
    }
  }
  assert.equal(await desk.counted(), '0');

  const { header, proposal } = await answer(desk, challenge(2, ...decoys, offer(desk, { amount: HUGE }), offer(desk)), 'may');
  const { accepted, payload } = decoded(header);
  assert.deepEqual([accepted, payload.authorization.value, proposal.amount, await desk.counted()], [offer(desk), '10000', '10000', '10000']);
});

test('a decoy is passed over under a policy that has budgets for each agent', async (t) => {
  const desk = await open(t, { paymentLimits: [{ each: 'agent', max: 20, per: 'hour' }] });
  const { header } = await answer(desk, challenge(2, offer(desk, { network: 'eip155:1' }), offer(desk, { amount: HUGE }), offer(desk)), 'may');
  assert.deepEqual(decoded(header).accepted, offer(desk));
});

test('an operator cannot free the budget of an authorization that can still be settled', async (t) => {
  const desk = await open(t);
  const asked = challenge(2, offer(desk));
  const { id, header } = await answer(desk, asked, 'may');
  const refused = await desk.site.json(['resolve', id, '--unpaid', '--note', 'nothing has moved'], 4);
  assert.match(refused.message, /whoever holds it can still use it/);
  assert.deepEqual([(await answer(desk, asked, 'may')).header, await desk.counted()], [header, '10000']);
  await desk.site.json(['resolve', id, '--paid', '--note', 'the node is gone']);
  assert.equal(await desk.counted(), '10000');
});

test('a retry keeps its offer and its signature when the challenge changes around it', async (t) => {
  const desk = await open(t);
  const other = offer(desk, { amount: '20000' });
  const first = await answer(desk, challenge(2, offer(desk), other), 'may');
  const again = await answer(desk, challenge(2, other, offer(desk, { maxTimeoutSeconds: 900 })), 'may');
  assert.deepEqual([decoded(again.header).payload, await desk.counted()], [decoded(first.header).payload, '10000']);
  const renamed = await answer(desk, challenge(2, offer(desk, { extra: { name: 'USD Coin', version: '2' } })), 'may', 4);
  assert.deepEqual(renamed.reasons, ['possible-duplicate']);
});

test('an unused authorization frees its budget only once the chain shows it expired', async (t) => {
  const chain = await signingChain();
  const desk = await Desk.open(t, chain);
  t.after(() => chain.close());
  const cheats = createTestClient({ transport: http(chain.rpcUrl), mode: 'anvil' });
  const asked = challenge(2, offer(desk, { amount: '400000', maxTimeoutSeconds: 3000 }));
  const [unused, used] = [await answer(desk, asked, 'unused'), await answer(desk, asked, 'used')];
  const counted = async () => {
    await desk.site.run(['reconcile'], { SPENDGATE_WAIT_SECONDS: '1' });
    return desk.counted();
  };
  await desk.site.pass(7200);
  assert.equal(await counted(), '800000');
  assert.deepEqual((await answer(desk, asked, 'third', 3)).reasons, ['daily-cap-exceeded']);

  const { authorization, signature } = decoded(used.header).payload;
  await desk.settle(authorization, signature);
  await cheats.setNextBlockTimestamp({ timestamp: BigInt(unused.header.validBefore) + 3000n });
  await cheats.mine({ blocks: 20 });
  assert.equal(await counted(), '400000');
  const { payload } = decoded(unused.header);
  await assert.rejects(desk.settle(payload.authorization, payload.signature), /authorization is expired/);
  assert.notEqual(decoded((await answer(desk, asked, 'unused')).header).payload.authorization.nonce, payload.authorization.nonce);
});

test('the tool pays over stdio, HTTP and the relay, and the command as a thin client', async (t) => {
  const desk = await (await open(t)).serve();
  const url = await openShop(desk, '$0.10');
  const thin = { ...desk.served.thin(desk.token), SPENDGATE_PRIVATE_KEY: undefined, SPENDGATE_RPC_URL: undefined };
  const overHttp = await desk.served.mcp(desk.token);
  t.after(() => overHttp.close());
  const buy = async (/** @type {any} */ { name, value }) => assert.equal(await (await fetch(url, { headers: { [name]: value } })).text(), 'the report');

  for (const [epoch, client] of Object.entries({ stdio: (await desk.site.agent()).client, overHttp, relay: (await desk.site.agent(thin)).client })) {
    assert.equal((await client.listTools()).tools.at(4)?.name, 'spendgate_pay_x402');
    const call = async (/** @type {string} */ asked) => payloadOf(await client.callTool({ name: 'spendgate_pay_x402', arguments: { challenge: asked, reason: 'report', epoch } }));
    const [first, again] = [await call(await challengeAt(url)), await call(await challengeAt(url))];
    assert.deepEqual([first.phase, again.phase, again.header], ['signed', 'replayed', first.header]);
    await buy(first.header);
    assert.equal((await call(JSON.stringify(challenge(2, offer(desk, { amount: HUGE }))))).error, 'policy_violation');
  }
  await buy((await desk.site.json(command(desk, await challengeAt(url), 'thin'), 0, thin)).header);
  await desk.site.json(command(desk, challenge(2, offer(desk, { amount: HUGE })), 'thin'), 3, thin);
  assert.match((await desk.site.json(command(desk, '<html>', 'thin'), 2, thin)).message, /neither JSON nor base64/);
  assert.equal(await desk.site.paidUsdc(), '0.4');
});

test('a tool call with an argument given twice is refused, over stdio and HTTP', async (t) => {
  const desk = await (await open(t)).serve();
  const args = `{"recipientAddress":"${desk.payee}","amount":"0.001","reason":"r","\\u0061mount":"0.002"}`;
  const call = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"keeperhub_execute_transfer","arguments":${args}}}`;
  const { body } = await desk.served.ask(desk.token, '/mcp', call, { accept: 'application/json, text/event-stream' });
  assert.match(payloadOf(body.result).detail, /`amount` is given twice/);

  const child = desk.site.spawn(['mcp']);
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  const lines = createInterface(child.stdout);
  child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params })}\n`);
  await once(lines, 'line');
  child.stdin.write(`{"jsonrpc":"2.0","method":"notifications/initialized"}\n${call}\n`);
  assert.match(payloadOf(JSON.parse((await once(lines, 'line'))[0]).result).detail, /`amount` is given twice/);
  assert.equal(await desk.site.paid(), '0');
});
