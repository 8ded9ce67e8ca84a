// A live ledger moves from SQLite to PostgreSQL.

import assert from 'node:assert/strict';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLICY, inNewSchema, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from '../serve/served.mjs';
import { LIVE, faultyLine, paying, replica, urlOf } from './replicas.mjs';

const open = onSharedChain();

test('a pinned home moves with its agents and an open payment, and a server left on the old ledger pays nothing', async (t) => {
  const site = await open(t, { policy: POLICY, env: LIVE });
  const SPENDGATE_LEDGER = urlOf(site);
  delete site.env.SPENDGATE_LEDGER;
  await site.json(paying(site, 'a'));
  const token = await addAgent(site, 'billing');
  const pause = site.standIn.pause('broadcast', 'handled');
  const killed = site.spawn(paying(site, 'open'));
  const left = await Served.start(site);
  left.child.kill('SIGSTOP');
  await pause.reached;
  killed.kill('SIGKILL');
  pause.release();
  const log = (await site.run(['receipts', '--jsonl'])).stdout;
  writeFileSync(join(site.work, 'log.jsonl'), log);

  for (const args of [paying(site, 'a'), ['import', '/dev/null']]) assert.notEqual((await site.run(args, { SPENDGATE_LEDGER })).code, 0);
  assert.match((await site.json(paying(site, 'a'), 2, { SPENDGATE_LEDGER })).message, /import/);
  const moved = await site.json(['import', 'log.jsonl'], 0, { SPENDGATE_LEDGER });
  assert.deepEqual([moved.retired, moved.frozen], [join(site.home, 'live.db'), false]);
  const fresh = { ...replica(site), SPENDGATE_LEDGER };
  assert.equal((await site.run(['receipts', '--jsonl'], fresh)).stdout, log);

  left.child.kill('SIGCONT');
  assert.notEqual((await left.ask(token, '/v1/pay', asking(site))).status, 200);
  const served = await Served.start(site, [], fresh);
  assert.equal((await served.ask(token, '/v1/pay', asking(site, { epoch: 'new' }))).body.state, 'settled');
  for (const epoch of ['a', 'open']) await site.json(paying(site, epoch), 0, { SPENDGATE_LEDGER });
  await site.json(['agent', 'revoke', 'billing'], 0, { SPENDGATE_LEDGER });
  assert.equal((await served.ask(token, '/v1/status')).status, 401);
  assert.equal(await site.paid(), '0.03');
  await site.json(['verify', '--replay'], 0, fresh);
});

test('a move replaces no policy that a database shares already', async (t) => {
  const site = await open(t, { policy: POLICY, env: LIVE });
  const onFile = { SPENDGATE_LEDGER: undefined };
  await site.json(paying(site, 'a'), 0, onFile);
  writeFileSync(join(site.work, 'log.jsonl'), (await site.run(['receipts', '--jsonl'], onFile)).stdout);
  await site.json(['init'], 0, replica(site));
  assert.match((await site.json(['import', 'log.jsonl'], 2)).message, /shares another policy.json/);
  await site.json(paying(site, 'b'), 0, onFile);
  assert.equal(await site.paid(), '0.02');
});

test('a move whose commit goes unanswered is finished by the same import, and the old ledger moves only once', async (t) => {
  const site = await open(t, { policy: POLICY, env: LIVE });
  const onFile = { SPENDGATE_LEDGER: undefined };
  await site.json(paying(site, 'a'), 0, onFile);
  const second = replica(site);
  cpSync(join(site.home, 'checkpoints'), join(String(second.SPENDGATE_HOME), 'checkpoints'), { recursive: true });
  writeFileSync(join(site.work, 'log.jsonl'), (await site.run(['receipts', '--jsonl'], onFile)).stdout);
  const { via, met } = await faultyLine(t, site, 1, 'unanswered');
  const moving = { SPENDGATE_LEDGER: via.SPENDGATE_LEDGER };
  await site.json(['import', 'log.jsonl'], 1, moving);
  assert(met());

  const elsewhere = { ...second, SPENDGATE_LEDGER: inNewSchema(String(process.env.TEST_POSTGRES_URL)) };
  assert.match((await site.json(['import', 'log.jsonl'], 2, elsewhere)).message, /has moved to/);
  assert.equal((await site.json(['import', 'log.jsonl'], 0, moving)).retired, join(site.home, 'live.db'));
  assert.equal((await site.json(paying(site, 'a'), 0, moving)).deduplicated, true);
  assert.equal((await site.json(['import', 'log.jsonl'], 4, moving)).error, 'ledger_not_empty');
});
