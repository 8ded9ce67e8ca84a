// Many payments at once, from two processes that share a ledger and a key.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { keccak256, parseTransaction } from 'viem';
import { CHAIN_ID, POLICY, until } from '../keeperhub/site.mjs';
import { addAgent, Served } from '../serve/served.mjs';
import { Wallet } from './wallet.mjs';

const PAYMENTS = 200;
const DROPPED_NONCE = 60;

test('200 concurrent payments from two processes leave no gap and pay once, through a drop and a reorg', async (t) => {
  const config = '[wallet]\nconfirmations = 8\nstuck_seconds = 3600';
  const wallet = await Wallet.open(t, { config, policy: { ...POLICY, maxPerDayWei: '1eth' }, env: { SPENDGATE_WAIT_SECONDS: '600' } });
  const { site, node } = wallet;
  const token = await addAgent(site, 'crowd');
  const servers = await Promise.all([Served.start(site), Served.start(site)]);
  await node.ask('evm_setAutomine', false);
  let drops = 0;
  node.hooks.eth_sendRawTransaction = ([raw], forward) =>
    parseTransaction(raw).nonce === DROPPED_NONCE && drops++ === 0 ? { result: keccak256(raw) } : forward();

  // Every tenth is asked of both servers.
  const amounts = Array.from({ length: PAYMENTS }, (_, index) => 1_000_000n + BigInt(index));
  const asked = amounts.flatMap((amount, index) =>
    (index % 10 === 0 ? servers : [servers[index % 2]]).map((server) =>
      server.ask(token, '/v1/pay', { to: site.payee, amount: String(amount), chainId: CHAIN_ID, epoch: `invoice ${index}` })));
asked.forEach(a=>a.then(r=>r.body.state!=="settled"&&console.log("ANSWER",r.status,JSON.stringify(r.body).slice(-500)))); setInterval(async()=>{const c=await node.ask("txpool_content"); console.log(Math.round(performance.now()), Object.keys(Object.values(c.pending)[0]??{}).length, Object.keys(Object.values(c.queued)[0]??{}).slice(0,3)+"", node.sent().length, JSON.stringify(node.calls.reduce((a,{method})=>(a[method.slice(4)]=(a[method.slice(4)]??0)+1,a),{})), servers.map(s=>s.stderr.split("\n").filter(l=>/ERROR|WARN/.test(l)).slice(-1)).join())},4000).unref(); setTimeout(()=>{servers.forEach(s=>s.child.kill("SIGKILL"));process.exit(1)},50000).unref();
  const mineAll = async () => {
    await until(async () => Number((await node.ask('txpool_status')).pending) === PAYMENTS);
    await node.ask('anvil_mine', 1);
    assert.equal(await wallet.nonce(), PAYMENTS);
  };
  await mineAll();
  assert(drops >= 2, 'the dropped transaction was sent again');
  await until(() => node.calls.some(({ method }) => method === 'eth_blockNumber'));
  await node.ask('anvil_reorg', 1, []);
  assert.equal(await wallet.received(), 0n);
  await mineAll();
  await node.ask('anvil_mine', 7);

  const answers = await Promise.all(asked);
  assert.deepEqual([...new Set(answers.map(({ body }) => body.state))], ['settled']);
  assert.equal(new Set(answers.map(({ body }) => body.transactionHash)).size, PAYMENTS);
  assert.deepEqual(node.sent().map((raw) => parseTransaction(raw).value).sort(), amounts);
  assert.equal(await wallet.received(), amounts.reduce((sum, amount) => sum + amount));
  assert.deepEqual(await node.ask('txpool_status'), { pending: '0x0', queued: '0x0' });
  assert.equal(await wallet.counted(), await wallet.outflow());
  await wallet.checkHistory();
});
