// A database that was edited, restored or lost stops the gate, and `recover` brings it back.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { addAgent } from '../serve/served.mjs';
import { LIVE, backUp, paying, records, replica, schemaOf, sql } from './replicas.mjs';

/** @import { Site, Variables } from '../keeperhub/site.mjs' */

const open = onSharedChain();
const setup = { policy: POLICY, env: LIVE };

/** @type {(site: Site, home?: Variables) => Promise<void>} */
async function assertStopped(site, home) {
  assert.equal((await site.json(paying(site, 'new'), 4, home)).error, 'ledger_damaged');
  assert.equal((await site.json(['verify'], 4, home)).ok, false);
}

/** @param {Site} site */
async function exported(site) {
  const log = (await site.run(['receipts', '--jsonl'])).stdout;
  writeFileSync(join(site.work, 'export.jsonl'), log);
  return log;
}

test('a database restored behind one checkpoint stops every replica, and recovery brings back records and revocations', async (t) => {
  const site = await open(t, setup);
  await addAgent(site, 'leaked');
  const [idle, busy] = [replica(site), replica(site)];
  await site.json(paying(site, 'a'), 0, idle);
  const restore = await backUp(site);
  await site.json(paying(site, 'b'), 0, busy);
  await site.json(['agent', 'revoke', 'leaked']);
  const log = await exported(site);
  await restore();

  for (const home of [{}, idle, busy, idle]) await assertStopped(site, home);
  const recovery = await site.json(['recover', '--from', 'export.jsonl', '--note', 'restored']);
  assert.deepEqual([recovery.dropped, recovery.resigned], [0, 0]);
  assert(Number(await sql(site, `SELECT count(*) FROM ${recovery.setAside}`)) > 0);
  assert((await exported(site)).startsWith(log));
  await site.json(['verify'], 0, busy);
  assert.deepEqual((await site.json(paying(site, 'c'), 3, idle)).reasons, ['gate-frozen']);
  await site.json(['unfreeze'], 0, idle);
  assert.equal((await site.json(paying(site, 'b'), 0, busy)).deduplicated, true);
  assert((await site.json(['agent', 'list'], 0, replica(site)))[0].revokedAt);
  assert.equal(await site.paid(), '0.02');
});

test('after records are lost for good, each replica that saw them must be recovered too', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  const [restore, other] = [await backUp(site), replica(site)];
  await site.json(paying(site, 'b'));
  await site.json(paying(site, 'c'), 0, other);
  await restore();
  const first = await site.json(['recover']);
  await assertStopped(site, other);
  await assertStopped(site);
  assert((await site.json(['recover'], 0, other)).dropped > 0 && first.dropped > 0);
  await site.json(['unfreeze']);
  for (const [epoch, home] of Object.entries([{}, other])) await site.json(paying(site, epoch), 0, home);
});

test('a replica with an old checkpoint neither lifts another’s alarm nor frees what that may have sent', async (t) => {
  const site = await open(t, setup);
  const { id } = await site.json(paying(site, 'a', '0.01eth', 'propose'));
  const [stale, knowing] = [replica(site), replica(site)];
  const rename = (/** @type {string} */ from, /** @type {string} */ to) => sql(site, `ALTER TABLE spendgate_live_${from} RENAME TO spendgate_live_${to}`);
  await rename('totals', 'away');
  await site.json(['verify'], 4, stale);
  await rename('away', 'totals');
  await sql(site, 'DELETE FROM spendgate_live_cursors');
  const restore = await backUp(site);
  await site.json(['execute', id], 0, knowing);
  await restore();
  await site.json(['verify'], 4, knowing);

  await site.json(['verify'], 4, stale);
  await site.json(['recover'], 0, stale);
  assert.deepEqual((await records(site, stale)).map(({ event }) => event), ['proposed', 'unknown', 'recovered']);
});

test('a revocation that a restore lost comes back, though another replica has changed other files since', async (t) => {
  const site = await open(t, setup);
  await addAgent(site, 'leaked');
  const stale = replica(site);
  await site.json(paying(site, 'a'), 0, stale);
  const restore = await backUp(site);
  await site.json(['agent', 'revoke', 'leaked']);
  const setCap = (/** @type {string} */ maxPerTxWei, /** @type {Variables} */ home) => {
    writeFileSync(join(site.work, 'new.json'), JSON.stringify({ ...POLICY, maxPerTxWei }));
    return site.json(['policy', 'set', 'new.json'], 0, home);
  };
  await setCap('0.015eth', {});
  await restore();
  await setCap('1', stale);
  await site.json(['freeze'], 0, stale);

  assert.match((await site.json(['recover'])).damage, /later policy.json replaces/);
  await site.json(['unfreeze'], 0, stale);
  assert((await site.json(['agent', 'list'], 0, stale))[0].revokedAt);
  assert.deepEqual((await site.json(paying(site, 'b'), 3)).reasons, ['per-tx-cap-exceeded']);
});

test('an export and one home restore a lost database, with its policy and agents', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  await addAgent(site, 'billing');
  await exported(site);
  await sql(site, `DROP SCHEMA ${schemaOf(site)} CASCADE`);
  await assertStopped(site);
  assert.equal((await site.json(['recover', '--from', 'export.jsonl'])).dropped, 0);
  const fresh = replica(site);
  await site.json(['unfreeze'], 0, fresh);
  assert.equal((await site.json(paying(site, 'a'), 0, fresh)).deduplicated, true);
  assert.equal((await site.json(['agent', 'list'], 0, fresh))[0].name, 'billing');
  await site.json(['verify', '--replay'], 0, fresh);
});

const lax = JSON.stringify({ ...POLICY, maxPerTxWei: '0.04eth' });
const laxDigest = `'\\x${createHash('sha256').update(lax).digest('hex')}'`;
const current = (/** @type {string} */ name) => `name = '${name}' AND content IS NOT NULL`;
const FORGERIES = {
  'a policy’s content is swapped': `UPDATE spendgate_shared SET content = '${lax}' WHERE ${current('policy.json')}`,
  'a policy and its digest are swapped': `UPDATE spendgate_shared SET content = '${lax}', digest = ${laxDigest} WHERE ${current('policy.json')}`,
  'the agents from before a revocation are added again': `INSERT INTO spendgate_shared SELECT (SELECT max(seq) + 1 FROM spendgate_shared), name, digest, seal, content FROM older WHERE ${current('agents.json')}`,
  'a revocation is rolled back': 'DELETE FROM spendgate_shared; INSERT INTO spendgate_shared TABLE older',
};
for (const [name, forgery] of Object.entries(FORGERIES)) {
  test(`even a new replica stops when ${name}`, async (t) => {
    const site = await open(t, setup);
    await site.json(paying(site, 'a'));
    await addAgent(site, 'leaked');
    await sql(site, 'CREATE TABLE older AS TABLE spendgate_shared');
    await site.json(['agent', 'revoke', 'leaked']);
    await sql(site, forgery);
    assert.equal((await site.json(paying(site, 'large', '0.02eth'), 4, replica(site))).error, 'ledger_damaged');
    await site.json(['verify'], 4);
    await site.json(['recover']);
    await site.json(['unfreeze']);
    const fresh = replica(site);
    assert.deepEqual((await site.json(paying(site, 'large', '0.02eth'), 3, fresh)).reasons, ['per-tx-cap-exceeded']);
    assert((await site.json(['agent', 'list'], 0, fresh))[0].revokedAt);
  });
}

test('a change that no record follows cannot be rolled back past the home that made it', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  const restore = await backUp(site);
  site.store('policy.json', JSON.stringify({ ...POLICY, maxPerTxWei: '1' }));
  await site.json(['policy', 'set']);
  await restore();
  await assertStopped(site);
});

test('edited state stops the payment that uses it', async (t) => {
  for (const edit of ["UPDATE @totals SET sum = '\\x01'", 'DELETE FROM @totals', "UPDATE @standing SET json = json || ' '", 'DELETE FROM @records WHERE seq > 1', 'DROP TABLE @payments']) {
    const site = await open(t, setup);
    await site.json(paying(site, 'a'));
    await sql(site, edit.replace('@', 'spendgate_live_'));
    await assertStopped(site);
    await site.json(['recover']);
    await site.json(['verify']);
    assert.equal(await site.counted(), '0.01');
  }
});

test('an edited payment never executes', async (t) => {
  const site = await open(t, setup);
  const { id } = await site.json(paying(site, 'a', '0.001eth', 'propose'));
  await site.json(paying(site, 'b', '1', 'propose'));
  await sql(site, "UPDATE spendgate_live_records SET line = replace(line, '1000000000000000', '9000000000000000') WHERE seq = 0");
  assert.equal((await site.json(['execute', id], 4)).error, 'ledger_damaged');
  assert.deepEqual([(await records(site)).length, await site.paid()], [2, '0']);
});

test('editing any column or deleting from any table fails verify', async (t) => {
  const site = await open(t, setup);
  await site.json(paying(site, 'a'));
  await site.json(paying(site, 'b', '1', 'propose'));
  const tables = ['records', 'standing', 'payments', 'totals'].map((name) => `'spendgate_live_${name}'`);
  const columns = await sql(site, `SELECT table_name, column_name, data_type FROM information_schema.columns
    WHERE table_schema = current_schema() AND table_name IN (${tables}, 'spendgate_shared') AND column_name <> 'one'`);
  assert(columns.split('\n').length >= 23);
  const deleted = new Set();
  let undo = '';
  for (const [table, column, kind] of columns.split('\n').map((line) => line.split('|'))) {
    const changed = { bigint: `${column} - 77`, text: `${column} || 'x'`, bytea: `substr(sha256(${column}), 1, length(${column}))` }[kind];
    const row = `ctid = (SELECT ctid FROM ${table} WHERE ${column} IS NOT NULL LIMIT 1)`;
    for (const edit of [`UPDATE ${table} SET ${column} = ${changed}`, ...(deleted.has(table) ? [] : [`DELETE FROM ${table}`])]) {
      await sql(site, `${undo}; CREATE TABLE sound AS TABLE ${table}; ${edit} WHERE ${row}`);
      assert.equal((await site.run(['verify'])).code, 4, edit);
      undo = `DELETE FROM ${table}; INSERT INTO ${table} TABLE sound; DROP TABLE sound; DELETE FROM spendgate_live_cursors`;
    }
    deleted.add(table);
  }
  await sql(site, undo);
  await site.json(['verify']);
  await site.json(paying(site, 'c'));
});
