// Homes that share one database, and the ways in which a test reaches around them.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CHAIN_ID, repo } from '../keeperhub/site.mjs';

/** @import { TestContext } from 'node:test' */
/** @import { Site, Variables } from '../keeperhub/site.mjs' */

assert(process.env.TEST_POSTGRES_URL, 'start these tests with tests/postgres/run');

/** @param {string[]} args */
const server = async (...args) => (await promisify(execFile)(repo('tests/postgres/server'), args, { maxBuffer: 1 << 28 })).stdout.trim();

/** @param {Site} site */
export const urlOf = (site) => String(site.env.SPENDGATE_LEDGER);
/** @param {Site} site */
export const schemaOf = (site) => String(new URL(urlOf(site)).searchParams.get('schema'));

/** @type {(site: Site, program: string, ...args: string[]) => Promise<string>} Runs one of PostgreSQL's clients on the site's database. */
export const client = (site, program, ...args) => server('tool', program, '--dbname', urlOf(site).replace(/&schema=\w+/, ''), ...args);

/** @type {(site: Site, statements: string) => Promise<string>} As someone who can write the database, and has no key. */
export const sql = (site, statements) => client(site, 'psql', '-XAqt', '-c', `SET search_path = ${schemaOf(site)}; ${statements}`);

/** @param {Site} site Takes a backup, and returns the function that restores it. */
export async function backUp(site) {
  const file = join(mkdtempSync(join(site.work, 'backup-')), 'dump');
  await client(site, 'pg_dump', '--format=custom', '--schema', schemaOf(site), '--file', file);
  return () => client(site, 'pg_restore', '--clean', '--if-exists', '--single-transaction', file);
}

/** @type {(site: Site, files?: Record<string, string>) => Variables} Another home with the site's gate key and these files. */
export function replica(site, files = {}) {
  const home = join(mkdtempSync(join(site.work, 'machine-')), 'home');
  mkdirSync(home, { mode: 0o700 });
  symlinkSync(readlinkSync(join(site.home, 'cache')), join(home, 'cache'));
  copyFileSync(join(site.home, 'gate.key'), join(home, 'gate.key'));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(home, name), content);
  return { SPENDGATE_HOME: home };
}

/** @type {(site: Site, epoch: string, amount?: string, command?: string) => string[]} */
export function paying(site, epoch, amount = '0.01eth', command = 'pay') {
  return [command, '--to', site.payee, '--amount', amount, '--chain', String(CHAIN_ID), '--epoch', epoch];
}

/** @type {(site: Site, changes?: Variables) => Promise<any[]>} */
export const records = (site, changes) => site.json(['receipts'], 0, changes);

/** A server of the test's own, which it may restart. */
export async function ownServer() {
  const dir = mkdtempSync(join(tmpdir(), 'postgres-'));
  chmodSync(dir, 0o755);
  const url = await server('start', dir);
  const restart = (/** @type {string} */ mode, options = '-c fsync=on') => server('ctl', dir, 'restart', '--mode', mode, '--options', options);
  const stop = () => server('ctl', dir, 'stop', '--mode', 'immediate');
  return { dir, url, restart, stop, remove: () => stop().finally(() => rmSync(dir, { recursive: true })) };
}

/**
 * A way to the site's database, without TLS, on which the `nth` commit of a record meets a fate: `unanswered` reaches
 * the server and its answer is lost, and `stuck` never leaves a client that stays connected.
 * @type {(t: TestContext, site: Site, nth: number, fate: 'unanswered' | 'stuck') => Promise<{ via: Variables, met: () => boolean }>}
 */
export async function faultyLine(t, site, nth, fate) {
  const url = new URL(urlOf(site));
  const port = Number(url.port);
  let commits = 0;
  const line = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    let [hasRecord, isCut] = [false, false];
    for (const socket of [near, far]) socket.setNoDelay().on('error', () => {});
    near.on('close', () => far.end());
    far.on('close', () => near.destroy()).on('data', (bytes) => isCut || near.write(bytes));
    near.on('data', (bytes) => {
      if (isCut) return;
      hasRecord ||= bytes.includes('"sig":"');
      if (hasRecord && bytes.includes('COMMIT')) [hasRecord, isCut] = [false, ++commits === nth];
      if (!isCut) far.write(bytes);
      else if (fate === 'unanswered') far.end(bytes);
    });
  });
  await once(line.listen(0, '127.0.0.1'), 'listening');
  t.after(() => void line.close());
  url.port = String(/** @type {import('node:net').AddressInfo} */ (line.address()).port);
  return { via: { ...replica(site), SPENDGATE_LEDGER: `${url}&sslmode=disable` }, met: () => commits >= nth };
}

export const LIVE = { SPENDGATE_RAIL: 'keeperhub' };
