// Three servers and 64 clients on one database, while servers are killed and the database is restarted.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseEther } from 'viem';
import { POLICY, inNewSchema, onSharedChain, until } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from '../serve/served.mjs';
import { freshAddress } from '../stand-in/index.mjs';
import { ownServer, records, replica } from './replicas.mjs';

const open = onSharedChain();
const [CLIENTS, DECISIONS, AFFORDABLE, AMOUNT] = [64, 160, 120, parseEther('0.0001')];
const MISHAPS = ['kill', 'fast', 'kill', 'immediate', 'kill', 'immediate', 'kill'];

test('no cap is passed, nothing is paid twice, nothing acknowledged is lost, and one chain verifies', async (t) => {
  const database = await ownServer();
  t.after(database.remove);
  const policy = { ...POLICY, maxPerDayWei: String(AMOUNT * BigInt(AFFORDABLE)) };
  const site = await open(t, { policy, env: { SPENDGATE_RAIL: 'keeperhub', SPENDGATE_LEDGER: inNewSchema(database.url) } });
  const tokens = [await addAgent(site, 'one'), await addAgent(site, 'two')];
  const homes = [{}, replica(site), replica(site)];
  const servers = await Promise.all(homes.map((home) => Served.start(site, [], home)));
  const payees = Array.from({ length: DECISIONS }, () => freshAddress());
  /** @type {any[]} */
  const acknowledged = [];
  let [next, allowed, underWay, unanswered] = [0, 0, 0, 0];

  // Each decision is asked for by two clients, each of which tries one server after another until it has an end.
  const client = async (/** @type {number} */ own) => {
    for (let turn = next++; turn < 2 * DECISIONS; turn = next++) {
      while (turn >= allowed) await sleep(10);
      underWay++;
      const request = asking(site, { to: payees[turn >> 1], amount: String(AMOUNT) });
      for (let attempt = own; ; attempt++) {
        const answer = await servers[attempt % 3].ask(tokens[(turn >> 1) % 2], '/v1/pay', request).catch(() => undefined);
        if (answer?.body.id) acknowledged.push({ ...answer.body, payee: payees[turn >> 1] });
        if (['settled', 'blocked'].includes(answer?.body.state)) break;
        assert.notEqual(answer?.body.error, 'ledger_damaged', answer?.body.message);
        unanswered++;
        await sleep(250);
      }
      underWay--;
    }
  };
  const trouble = async () => {
    for (const [round, mishap] of MISHAPS.entries()) {
      // A send is held, so that each mishap finds a payment half done.
      const pause = site.standIn.pause('broadcast', round % 2 ? 'arrived' : 'handled');
      allowed += round ? 24 : CLIENTS;
      await pause.reached;
      assert(underWay > 0);
      if (mishap === 'kill') await servers[round % 3].stop('SIGKILL');
      else await database.restart(mishap);
      pause.release();
      if (mishap === 'kill') servers[round % 3] = await Served.start(site, [], homes[round % 3]);
    }
    allowed = Infinity;
  };
  await Promise.all([trouble(), ...Array.from({ length: CLIENTS }, (_, own) => client(own))]);
  await until(async () => (await site.json(['status'])).open.length === 0);
  await Promise.all(servers.map((served) => served.stop()));
  t.diagnostic(`${acknowledged.length} answers named a payment, and ${unanswered} requests were made again`);

  const balances = await Promise.all(payees.map((payee) => site.standIn.balanceOf(payee)));
  assert(unanswered > 0);
  assert.deepEqual(balances.filter((balance) => balance !== 0n), Array(AFFORDABLE).fill(AMOUNT));
  const log = await records(site);
  const [known, executed] = [log, log.filter(({ event }) => event === 'executed')].map((some) => new Map(some.map((record) => [record.id, record])));
  assert.equal(executed.size, AFFORDABLE);
  for (const { id, state, payee, transactionHash } of acknowledged) {
    assert(known.has(id));
    if (state === 'settled') assert.deepEqual([executed.get(id).receipt.transactionHash, balances[payees.indexOf(payee)]], [transactionHash, AMOUNT]);
  }
  assert(site.requests('broadcast').length <= log.filter(({ event }) => event === 'sending').length);
  for (const home of homes) assert.equal((await site.json(['verify', '--replay'], 0, home)).head, log.at(-1).hash);
});
