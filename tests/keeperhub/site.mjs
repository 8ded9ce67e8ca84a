// A throwaway machine: a home, a working directory apart from it, a stand-in and the binary to run against it.
// With TEST_POSTGRES_URL set, each keeps its ledgers in a schema of its own on that server.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, before } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { formatEther, formatUnits } from 'viem';
import { ADDRESSES, freshAddress, start, startChain } from '../stand-in/index.mjs';
import { Agent } from './agent.mjs';

/** @import { ChildProcessWithoutNullStreams } from 'node:child_process' */
/** @import { Address } from 'viem' */
/** @import { Options, StandIn } from '../stand-in/index.mjs' */
/** @typedef {Record<string, string | undefined>} Variables an undefined one is unset */
/** @typedef {Options & { policy?: object, env?: Variables }} Setup with no policy, the caps are keeperguard's variables */

const { TEST_BINARY = '', LIBFAKETIME = '', TEST_POSTGRES_URL } = process.env;
assert(TEST_BINARY && LIBFAKETIME, 'start these tests with tests/keeperhub/run');

export const CHAIN_ID = 84532;
const token = { decimals: 6, maxPerTx: '100.0', maxPerDay: '250.0', requireApprovalOver: 'never' };
export const POLICY = {
  chainAllowlist: [CHAIN_ID],
  maxPerTxWei: '0.01eth',
  maxPerDayWei: '0.05eth',
  requireApprovalOverWei: 'never',
  tokens: { [ADDRESSES.usdc]: { ...token, symbol: 'USDC' }, [ADDRESSES.falseToken]: { ...token, symbol: 'FALSE' } },
};

/** @param {string} url of a database, with at least one option */
export const inNewSchema = (url) => `${url}&schema=site_${randomBytes(8).toString('hex')}`;

/** @param {string} path in the repository */
export const repo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/**
 * Waits for a condition, with a limit that only a hang reaches.
 * @param {() => unknown} holds
 */
export async function until(holds) {
  for (const deadline = Date.now() + 120_000; !(await holds()); await sleep(25)) {
    assert(Date.now() < deadline, `never true: ${holds}`);
  }
}

/**
 * Starts one chain for the calling test file. Returns the function that opens a site on it for one test.
 * @param {number} [chainId]
 */
export function onSharedChain(chainId = CHAIN_ID) {
  /** @type {import('../stand-in/chain.mjs').Chain} */
  let chain;
  before(async () => {
    chain = await startChain({ chainId });
  });
  after(() => chain.close());
  return (/** @type {import('node:test').TestContext} */ t, /** @type {Setup} */ setup = {}) => Site.open(t, { chain, ...setup });
}

export class Site {
  #root = realpathSync(mkdtempSync(join(tmpdir(), 'spendgate-')));
  /** @type {(() => unknown)[]} */
  #stops = [];
  #aheadSeconds = 0;
  home = join(this.#root, 'home');
  work = join(this.#root, 'work');
  payee = freshAddress();

  /** @type {(t: import('node:test').TestContext, setup: Setup) => Promise<Site>} */
  static async open(t, { policy, env, ...options }) {
    const site = new Site(await start(options), policy, env);
    t.after(() => site.#close());
    return site;
  }

  /**
   * @param {StandIn} standIn
   * @param {object} [policy]
   * @param {Variables} [env]
   */
  constructor(standIn, policy, env) {
    // All homes share compiled modules, which take longer to make than most tests take to run.
    const cache = repo('target/tmp/keeperhub-compiled');
    for (const path of [cache, this.home, this.work]) mkdirSync(path, { recursive: true, mode: 0o700 });
    symlinkSync(cache, join(this.home, 'cache'));
    if (policy) this.store('policy.json', JSON.stringify(policy));
    const caps = { KEEPERGUARD_MAX_PER_ACTION: '0.01', KEEPERGUARD_MAX_PER_DAY: '0.05', KEEPERGUARD_CHAIN_ID: String(standIn.chainId) };
    this.standIn = standIn;
    /** @type {Variables} */
    this.env = { ...standIn.env, ...(!policy && caps), SPENDGATE_HOME: this.home, SPENDGATE_WAIT_SECONDS: '50', SPENDGATE_LEDGER: TEST_POSTGRES_URL && inNewSchema(TEST_POSTGRES_URL), ...env };
  }

  /** @type {(name: string, content: string) => void} Writes a private file in the home. */
  store(name, content) {
    writeFileSync(join(this.home, name), content, { mode: 0o600 });
  }

  /** @param {object} policy */
  async setPolicy(policy) {
    this.store('policy.json', JSON.stringify(policy));
    if (this.env.SPENDGATE_LEDGER) await this.json(['policy', 'set']);
  }

  /** @param {number} seconds for the service, and for processes started from now on */
  async pass(seconds) {
    this.#aheadSeconds += seconds;
    await this.standIn.advanceClock(seconds);
  }

  /** @param {string} time what processes started from now on take the time for */
  setClock(time) {
    this.#aheadSeconds = Math.round((Date.parse(time) - Date.now()) / 1000);
  }

  /** @type {(args: string[], changes?: Variables) => { command: string, args: string[], cwd: string, env: Record<string, string> }} */
  command(args, changes) {
    const ahead = this.#aheadSeconds;
    const clock = ahead !== 0 && { LD_PRELOAD: LIBFAKETIME, FAKETIME: `${ahead > 0 ? '+' : ''}${ahead}`, DONT_FAKE_MONOTONIC: '1', NO_FAKE_STAT: '1' };
    const env = Object.fromEntries(Object.entries({ ...this.env, ...clock, ...changes }).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
    assert(env.KEEPERHUB_API_URL, 'without a URL, the binary would ask the real service');
    return { command: TEST_BINARY, args, cwd: this.work, env };
  }

  /** @type {(args: string[], changes?: Variables) => ChildProcessWithoutNullStreams} */
  spawn(args, changes) {
    const { command, cwd, env } = this.command(args, changes);
    const child = spawn(command, args, { cwd, env });
    this.#stops.push(() => child.kill('SIGKILL'));
    return child;
  }

  /** @type {(args: string[], changes?: Variables) => Promise<{ code: number, stdout: string, stderr: string }>} */
  async run(args, changes) {
    const child = this.spawn(args, changes);
    child.stdin.end();
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    return { code, stdout, stderr };
  }

  /** @type {(args: string[], code?: number, changes?: Variables) => Promise<any>} A command's JSON, once it has exited with this code. */
  async json(args, code = 0, changes = {}) {
    const run = await this.run([...args, '--json'], changes);
    assert.equal(run.code, code, run.stdout + run.stderr);
    return JSON.parse(run.stdout);
  }

  /** @type {(changes?: Variables, revision?: string) => Promise<Agent>} Starts `spendgate mcp` under the official client. */
  async agent(changes, revision) {
    const agent = new Agent(this.command(['mcp'], changes), this.payee, revision);
    this.#stops.push(() => agent.kill());
    await agent.connect();
    return agent;
  }

  /** Ether that the gate counts as spent. */
  async counted() {
    return formatEther(BigInt((await this.json(['status'])).budgets[0].spent));
  }

  /** @type {(owner?: Address) => Promise<string>} Ether on the chain. */
  async paid(owner = this.payee) {
    return formatEther(await this.standIn.balanceOf(owner));
  }

  async paidUsdc() {
    return formatUnits(await this.standIn.balanceOf(this.payee, ADDRESSES.usdc), 6);
  }

  /** @param {import('../stand-in/listener.mjs').Kind} kind */
  requests(kind) {
    return this.standIn.requests.filter((request) => request.kind === kind);
  }

  async #close() {
    await Promise.all(this.#stops.map((stop) => stop()));
    await this.standIn.close();
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 3 });
  }
}
