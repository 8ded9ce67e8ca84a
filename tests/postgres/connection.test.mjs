// The way to the database: TLS, the password, durable commits, and connections that break or hang.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLICY, inNewSchema, onSharedChain, until } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from '../serve/served.mjs';
import { LIVE, faultyLine, ownServer, paying, records, replica, sql, urlOf } from './replicas.mjs';

const open = onSharedChain();
const setup = { policy: POLICY, env: LIVE };

test('a server that is not on loopback must prove its name, and the password appears nowhere', async (t) => {
  const site = await open(t, setup);
  const url = urlOf(site);
  const { password } = new URL(url);
  await site.json(paying(site, 'a'));
  const untrusted = url.replace(/sslrootcert=[^&]*&/, '');
  // With hostaddr, the name is only what the certificate must show.
  const named = (/** @type {string} */ given) => `${given.replace('127.0.0.1', 'db.test')}&hostaddr=127.0.0.1`;
  /** @type {[string, number, RegExp][]} */
  const cases = [
    [untrusted, 0, /#live/],
    [`${url.replace(`:${password}`, '')}&password=${password}`, 0, /#live/],
    [named(untrusted), 2, /certificate/],
    [`${named(untrusted)}&sslmode=prefer`, 2, /certificate/],
    [`${untrusted}&sslmode=require`, 2, /certificate/],
    [named(url), 2, /not valid for name/],
    [url.replace('ca.pem', 'none.pem'), 2, /sslrootcert/],
    [url.replace(password, `${password}x`), 2, /password authentication failed/],
    [url.replace(password, `x@${password}`), 2, /%40/],
    [url.replace('@127.0.0.1', ''), 2, /not like/],
    [url.replace('//', '/'), 2, /not like/],
    [`${url}&${password}=1`, 2, /not understood/],
    [`${url.replace(`:${password}`, '').replace(/\?.*/, '')}&password=${password}`, 2, /before the first option/],
    [`host=127.0.0.1 password=${password}`, 2, /postgres:\/\/ URL/],
    [url.replace(/:\d+\//, ':9/'), 1, /refused/],
  ];
  const printed = [];
  for (const [SPENDGATE_LEDGER, code, words] of cases) {
    const run = await site.run(['status'], { ...replica(site), SPENDGATE_LEDGER });
    printed.push(run.stdout + run.stderr);
    assert.match(run.stdout + run.stderr, words);
    assert.equal(run.code, code, SPENDGATE_LEDGER);
  }
  for (const args of [['doctor'], ['verify'], ['receipts', '--jsonl'], ['verify', '--log', url], ['mcp']]) printed.push(Object.values(await site.run(args)).join());
  const files = readdirSync(site.home, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  printed.push(...files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')), ...readdirSync(site.work));
  assert.deepEqual(printed.filter((text) => text.includes(password)), []);
});

test('a server that takes no writes, as a lagging standby, is not read from', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  const SPENDGATE_LEDGER = `${urlOf(site)}&options=-c%20default_transaction_read_only%3Don`;
  assert.match((await site.json(['agent', 'list'], 1, { ...replica(site), SPENDGATE_LEDGER })).message, /does not allow writes/);
});

test('an answer outlives a crash of a server that commits lazily, and a running gate connects again', async (t) => {
  const server = await ownServer();
  t.after(server.remove);
  const lazy = '-c wal_writer_delay=10s -c bgwriter_lru_maxpages=0';
  await server.restart('fast', lazy);
  const site = await open(t, { policy: POLICY });
  const url = inNewSchema(server.url);
  delete site.env.SPENDGATE_LEDGER;
  site.store('config.toml', `ledger = "${url}"`);
  const [served, token] = [await Served.start(site), await addAgent(site, 'billing')];
  for (const round of ['a', 'b']) {
    const propose = async (/** @type {number} */ count) => (await served.ask(token, '/v1/propose', asking(site, { amount: '1', epoch: round + count }))).body;
    const ids = [(await propose(1)).id, (await propose(2)).id, (await propose(3)).id];
    await server.restart('immediate', lazy);
    const again = await propose(3);
    assert.deepEqual([again.id, again.deduplicated], [ids[2], true], JSON.stringify(again));
  }
  await served.stop();

  site.store('config.toml', `ledger = "${url.replace(/@[^/]*/, '@')}&host=${server.dir}&port=${new URL(url).port}"`);
  await site.json(['verify']);
  await site.json(paying(site, 'over a socket'), 0, LIVE);
  await server.restart('fast', '-c fsync=off');
  assert.match((await site.json(paying(site, 'c'), 2, LIVE)).message, /fsync/);
});

test('a commit whose answer is lost sends nothing unrecorded, and a retry pays once', async (t) => {
  for (const nth of [1, 2, 3, 4]) {
    const site = await open(t, setup);
    await site.json(paying(site, 'first', '1eth'), 3);
    const { via, met } = await faultyLine(t, site, nth, 'unanswered');
    assert.notEqual((await site.run(paying(site, 'a'), via)).code, 0);
    assert(met());
    assert.equal(site.requests('broadcast').length, nth <= 2 ? 0 : 1);
    assert.equal((await records(site)).length, 1 + nth);
    await site.json(paying(site, 'a'));
    assert.deepEqual([await site.paid(), await site.counted()], ['0.01', '0.01']);
    await site.json(['verify']);
  }
});

test('a process that hangs with the write lock does not stop the others', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  const { via, met } = await faultyLine(t, site, 1, 'stuck');
  const hung = site.spawn(paying(site, 'b'), via);
  await until(met);
  hung.kill('SIGSTOP');
  assert.equal((await site.json(paying(site, 'b'))).deduplicated, false);
  assert.equal(await site.paid(), '0.02');
});

for (const [kind, step] of /** @type {const} */ ([['simulate', 'handled'], ['broadcast', 'arrived'], ['broadcast', 'handled']])) {
  test(`a driver that loses its claim when its ${kind} has ${step === 'arrived' ? 'arrived' : 'been handled'} pays nothing twice`, async (t) => {
    const site = await open(t, setup);
    const name = `first_${site.payee.slice(2, 12)}`;
    const pause = site.standIn.pause(kind, step);
    const first = site.run(paying(site, 'a'), { SPENDGATE_LEDGER: `${urlOf(site)}&application_name=${name}` });
    await pause.reached;
    assert.equal(await sql(site, `SELECT bool_and(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity WHERE application_name = '${name}'`), 't');
    await site.json(paying(site, 'a'), 0, replica(site));
    pause.release();
    assert.equal((await first).code, 0);
    const attempts = (await records(site)).filter(({ event }) => event === 'sending');
    assert.deepEqual([await site.paid(), await site.counted(), site.requests('broadcast').length], ['0.01', '0.01', attempts.length]);
    await site.json(['verify']);
  });
}
