// Moving in with a predecessor's history.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ADDRESSES } from '../stand-in/index.mjs';
import { onSharedChain, repo } from './site.mjs';

/** @import { Site } from './site.mjs' */

const openOnBase = onSharedChain(8453);
const LOG = repo('tests/vectors/keeperguard-ledger.jsonl');
const LINES = readFileSync(LOG, 'utf8').trimEnd().split('\n');
const SOON_AFTER = '2027-01-02T08:00:00Z';
const PAYEE = '0x90EE1EbcCFA2021711C595E1410e22401570B4AC';
/** @type {{ name: string, decision: Record<string, unknown> }[]} */
const VECTORS = JSON.parse(readFileSync(repo('tests/vectors/keeperguard-keys.json'), 'utf8'));

/** @param {import('node:test').TestContext} t */
async function open(t) {
  const site = await openOnBase(t, { env: { SPENDGATE_RAIL: 'keeperhub' } });
  await site.standIn.chain.setBalance(PAYEE, 0n);
  site.setClock(SOON_AFTER);
  return site;
}

/** @type {(site: Site, lines: string[], name?: string) => string} */
function writeLog(site, lines, name = 'old.jsonl') {
  writeFileSync(join(site.work, name), `${lines.join('\n')}\n`);
  return join(site.work, name);
}

/** @type {(agent: import('./agent.mjs').Agent, name: string, changes?: object) => Promise<any>} Repeats one of the log's decisions. */
function retry(agent, name, changes) {
  const { intent, ...decision } = VECTORS.find((vector) => vector.name === `ledger-${name}`)?.decision ?? {};
  return agent.call(intent === 'transfer' ? 'execute_transfer' : 'execute_contract_call', { ...decision, agent: undefined, ...changes });
}

const canonical = (/** @type {object} */ flat) => JSON.stringify(flat, Object.keys(flat).sort());
const sha256 = (/** @type {string} */ text) => createHash('sha256').update(text).digest('hex');

/** @type {(transfer: object, valueWei: string) => string[]} The log's first three records, as keeperguard would write them for this transfer. */
function settledLog(transfer, valueWei) {
  const decisionHash = sha256(canonical({ intent: 'transfer', agent: 'mcp-client', chainId: 8453, ...transfer }));
  let prevHash = 'genesis';
  return LINES.slice(0, 3).map((line) => {
    const record = { ...JSON.parse(line), decisionHash, valueWei, prevHash, hash: undefined };
    prevHash = sha256(prevHash + canonical(record));
    return JSON.stringify({ ...record, hash: prevHash });
  });
}

test("keeperguard's log counts the 0.027 ETH that moved, once, for a day", async (t) => {
  const site = await open(t);
  assert.equal((await site.json(['verify', LOG])).count, 20);
  const { settled, unknown, failed } = await site.json(['import', LOG]);
  assert.deepEqual([settled, unknown, failed, await site.counted()], [3, 3, 1, '0.027']);
  assert.equal((await site.json(['import', writeLog(site, LINES)])).alreadyImported, 20);
  assert.equal(await site.counted(), '0.027');
  site.setClock('2027-01-03T08:00:00Z');
  assert.equal(await site.counted(), '0');
});

test('a retry of an imported payment pays again only if it provably failed', async (t) => {
  const site = await open(t);
  const log = writeLog(site, LINES);
  site.env.KEEPERGUARD_LEDGER = log;
  const agent = await site.agent();
  assert.equal((await agent.call('check_policy')).spentLast24hWei, '27000000000000000');
  for (const name of ['settled', 'contract-call', 'settled-last']) assert.equal((await retry(agent, name)).phase, 'replayed');
  for (const name of ['failed-http-502', 'crashed-after-simulated', 'crashed-after-broadcast']) {
    assert.equal((await retry(agent, name)).error, 'outcome_unknown');
  }
  assert.deepEqual((await retry(agent, 'settled-last', { reason: 'reworded' })).reasons, ['possible-duplicate']);
  assert.equal((await site.json(['reconcile'], 5)).open.length, 3);
  assert.deepEqual(site.standIn.requests, []);

  for (const name of ['reverted', 'failed-on-chain']) assert.equal((await retry(agent, name)).phase, 'settled');
  assert.equal(await site.paid(PAYEE), '0.009');
  assert.equal(readFileSync(log, 'utf8'), readFileSync(LOG, 'utf8'));
});

for (const [name, spelling, valueWei] of /** @type {const} */ ([
  ['in lowercase with a surplus zero', { recipientAddress: PAYEE.toLowerCase(), amount: '0.0020' }, '2000000000000000'],
  ['in a token that the policy lacks', { recipientAddress: PAYEE, amount: '5', tokenAddress: ADDRESSES.usdc }, '0'],
])) {
  test(`a payment made ${name} replays from the log at its default path`, async (t) => {
    const site = await open(t);
    const transfer = { ...spelling, reason: 'hosting' };
    writeLog(site, settledLog(transfer, valueWei), 'keeperguard-audit.jsonl');
    site.setClock('2027-02-01T00:00:00Z');
    assert.equal((await (await site.agent()).transfer(transfer)).phase, 'replayed');
    assert.deepEqual(site.standIn.requests, []);
  });
}

test('an old failure that is imported late does not hide the payment that followed it', async (t) => {
  const site = await open(t);
  assert.equal((await retry(await site.agent(), 'failed-on-chain')).phase, 'settled');
  await site.json(['import', LOG]);
  await site.pass(25 * 3600);
  assert.equal((await retry(await site.agent(), 'failed-on-chain')).phase, 'replayed');
  assert.equal(await site.paid(PAYEE), '0.005');
});

test('a log that has grown is imported from where it ended', async (t) => {
  const site = await open(t);
  await site.json(['import', writeLog(site, LINES.slice(0, 8))]);
  assert.equal(await site.counted(), '0.005');
  await site.json(['import', writeLog(site, LINES)]);
  assert.equal(await site.counted(), '0.027');
});

test('an edited log is refused whole, and one with CRLF and a BOM is not', async (t) => {
  const site = await open(t);
  await site.json(['import', writeLog(site, LINES.with(15, LINES[15].replace('8000', '1000')))], 4);
  assert.equal(await site.counted(), '0');
  await site.json(['import', writeLog(site, LINES.with(0, `\ufeff${LINES[0]}`).map((line) => `${line}\r`))]);
  assert.equal(await site.counted(), '0.027');
});

test("pi-crypto-gate's executed payments count", async (t) => {
  const site = await open(t);
  await site.json(['import', repo('tests/vectors/pi-receipts.jsonl'), '--pubkey', repo('tests/vectors/pi-gate-public-key.txt')]);
  assert.equal(await site.counted(), '0.045');
});
