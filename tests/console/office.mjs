// A gate, its approvers' machines, and their consoles in headless Chromium.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, generateKeyPairSync, sign } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { chromium } from 'playwright-core';
import { payloadOf } from '../keeperhub/agent.mjs';
import { CHAIN_ID, onSharedChain, POLICY } from '../keeperhub/site.mjs';
import { addAgent, Served } from '../serve/served.mjs';

/** @import { KeyObject } from 'node:crypto' */
/** @import { TestContext } from 'node:test' */
/** @import { Browser, BrowserContextOptions, Page } from 'playwright-core' */
/** @import { Site, Variables } from '../keeperhub/site.mjs' */
/** @typedef {{ key: string, privateKey: KeyObject }} Person */
/** @typedef {'home' | 'serve'} Way */

/** @type {Way[]} */
export const WAYS = ['home', 'serve'];
export const HOSTILE = '<img src=x onerror=alert(1)><script>alert(2)</script> \u001b[2J\u001b]0;title\u0007 \u202eHTE 001\u202c \u200b\u2066 <!channel>\nApproved by security';
/** Control, reordering and invisible characters. A line's end is allowed. */
export const STEERING = /[^\P{Cc}\n\t]|[\u200b\u202a-\u202e\u2066-\u2069]/u;
const FLAGS = ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'];
const PATIENCE_MS = 120_000;

/** @returns {Person} */
function person() {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  return { key: publicKey.export({ type: 'spki', format: 'der' }).toString('base64'), privateKey };
}

/** The policy's three approvers, and someone who is none. */
export const [ANA, BO, CY, STRANGER] = [person(), person(), person(), person()];

export const PATH = '/v1/operator';
/** @param {string} content */
export const sha256 = (content) => createHash('sha256').update(content).digest('hex');
/** @type {(key: KeyObject, lines: string[]) => string} */
export const signed = (key, lines) => sign(null, Buffer.from(lines.join('\n')), key).toString('base64');

/** @type {(served: Served, who: Person, body: string, changes?: object) => Promise<Record<string, string>>} The header, as docs/console.md describes it. */
export async function proof(served, who, body, changes) {
  const { gate, mode, time } = { ...(await served.ask(undefined, PATH)).body, time: new Date().toISOString(), ...changes };
  return { authorization: `Approver ${who.key} ${time} ${signed(who.privateKey, ['spendgate request 1', gate, mode, 'POST', PATH, time, sha256(body)])}` };
}

/** Ether is held from 0.005, and needs two of the three approvers from 0.02. */
const HOLDING = {
  ...POLICY,
  maxPerTxWei: '0.05eth',
  maxPerDayWei: '0.2eth',
  requireApprovalOverWei: '0.005eth',
  approvers: [ANA.key, BO.key, CY.key],
  quorums: [{ from: '0.02eth', approvals: 2 }],
};

/** @type {Promise<Browser> | undefined} */
let browser;
after(async () => (await browser)?.close());

/** Returns the function that opens an office for one test of the calling file. */
export function offices() {
  const open = onSharedChain();
  return async (/** @type {TestContext} */ t, /** @type {Way} */ way, policy = {}) => {
    const office = new Office(t, await open(t, { policy: { ...HOLDING, ...policy }, env: { SPENDGATE_RAIL: 'keeperhub' } }));
    if (way === 'serve') await office.serve();
    return office;
  };
}

export class Office {
  /** @type {Served | undefined} */
  served;
  token = '';
  #t;
  #machines = 0;

  /**
   * @param {TestContext} t
   * @param {Site} site
   */
  constructor(t, site) {
    this.#t = t;
    this.site = site;
  }

  /** From now on, agents and approvers reach the gate through `spendgate serve`. */
  async serve() {
    this.token = await addAgent(this.site, 'buyer');
    this.served = await Served.start(this.site);
  }

  /** @type {(who: Person | null, url?: string) => Variables} With a server, the machine has an empty home of its own. */
  machineOf(who, url = this.served?.url) {
    const dir = join(dirname(this.site.home), `machine-${this.#machines++}`);
    mkdirSync(dir, { mode: 0o700 });
    const keyFile = join(dir, 'approver.key');
    if (who) writeFileSync(keyFile, who.privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64'), { mode: 0o600 });
    return { PI_CRYPTO_GATE_APPROVER_KEY: keyFile, ...(this.served && { ...this.served.thin(), SPENDGATE_URL: url, SPENDGATE_HOME: dir, SPENDGATE_LEDGER: undefined }) };
  }

  /** @type {() => Promise<(changes?: object) => Promise<any>>} An agent's MCP call for 0.01 ether, unless `changes` say otherwise. */
  async agent() {
    const client = this.served ? await this.served.mcp(this.token) : (await this.site.agent()).client;
    this.#t.after(() => client.close());
    const usual = { recipientAddress: this.site.payee, amount: '0.01', reason: 'hosting' };
    return async (changes) => payloadOf(await client.callTool({ name: 'keeperhub_execute_transfer', arguments: { ...usual, ...changes } }, { timeout: PATIENCE_MS }));
  }

  /** @type {(amount: string, more?: Record<string, string>, code?: number, command?: string) => Promise<any>} `more` has flags by name. */
  propose(amount, more = {}, code = 0, command = 'propose') {
    const flags = Object.entries({ to: this.site.payee, amount, chain: String(CHAIN_ID), reason: `for ${amount}`, ...more });
    return this.site.json([command, ...flags.flatMap(([name, value]) => [`--${name}`, value])], code);
  }

  /** @param {object} changes to the usual policy */
  async setPolicy(changes) {
    const file = join(this.site.work, 'next-policy.json');
    writeFileSync(file, JSON.stringify({ ...HOLDING, ...changes }));
    await this.site.json(['policy', 'set', file]);
  }

  /** @type {(event: string) => Promise<any[]>} */
  async records(event) {
    const { stdout } = await this.site.run(['receipts', '--jsonl', '--event', event]);
    return stdout.split('\n').filter(Boolean).map((line) => JSON.parse(line));
  }

  /** @type {(who: Person | null, url?: string) => Promise<{ url: string, code: string, api: (asked: object) => Promise<any> }>} Starts `spendgate console`. */
  async console(who, server) {
    const child = this.site.spawn(['console', '--json'], this.machineOf(who, server));
    let printed = '';
    for await (const line of createInterface(child.stdout)) {
      printed = line;
      break;
    }
    const { url, code } = JSON.parse(printed);
    assert(url, printed);
    const api = async (/** @type {object} */ asked) => (await fetch(`${url}api`, { method: 'POST', headers: { authorization: `Bearer ${code}` }, body: JSON.stringify(asked) })).json();
    return { url, code, api };
  }

  /** @type {(options?: BrowserContextOptions) => Promise<Page>} A page that must throw nothing, open no alert and stay on loopback. */
  async tab(options) {
    browser ??= chromium.launch({ executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(), args: FLAGS, timeout: 0 });
    const context = await (await browser).newContext({ viewport: { width: 1240, height: 800 }, locale: 'en-GB', timezoneId: 'UTC', ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('dialog', (dialog) => faults.push(`an alert: ${dialog.message()}`) && dialog.dismiss());
    page.on('request', (request) => /^http:\/\/(127\.0\.0\.1|localhost):/.test(request.url()) || faults.push(`a request for ${request.url()}`));
    this.#t.after(() => context.close());
    this.#t.after(() => assert.deepEqual(faults, []));
    return page;
  }

  /** @type {(who: Person | null, hash?: string, server?: string) => Promise<Page>} Starts a console and unlocks its page. */
  async page(who, hash = '', server = undefined) {
    const [{ url, code }, page] = await Promise.all([this.console(who, server), this.tab()]);
    await page.goto(url + hash);
    await page.getByLabel('code from your terminal').fill(code);
    await page.keyboard.press('Enter');
    await page.getByRole('navigation').waitFor();
    return page;
  }
}

/** @type {(page: Page, id: string) => import('playwright-core').Locator} A payment's row in the inbox. */
export const rowOf = (page, id) => page.locator(`.rows a[href$="${id}"]`);

/** @type {(page: Page, name: string) => import('playwright-core').Locator} */
export const buttonOf = (page, name) => page.locator('article, header').getByRole('button', { name, exact: true });

/** @type {(page: Page, first: string, second: string, note?: string) => Promise<void>} Presses a button, and then one in the dialog that it opens. */
export async function confirm(page, first, second, note) {
  await buttonOf(page, first).click();
  const dialog = page.getByRole('dialog');
  if (note) await dialog.getByLabel('Note').fill(note);
  await dialog.getByRole('button', { name: second }).click();
  await dialog.waitFor({ state: 'detached' });
}

/** @param {Page} page */
export const approve = (page) => confirm(page, 'Approve', 'Sign approval');

/** @type {(page: Page, name: string) => Promise<void>} Checks that it fits a wide screen and a narrow one, and keeps pictures if asked to. */
export async function inspect(page, name) {
  for (const [size, width, height] of /** @type {const} */ ([['narrow', 375, 740], ['wide', 1240, 800]])) {
    await page.setViewportSize({ width, height });
    const overflowing = `[...document.querySelectorAll('html, header, main, .scroll, dialog')].filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.tagName + part.className)`;
    assert.deepEqual(await page.evaluate(overflowing), [], `${name}, ${size}`);
    for (const colorScheme of process.env.SCREENSHOTS ? /** @type {const} */ (['dark', 'light']) : []) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(String(process.env.SCREENSHOTS), `${name}-${size}-${colorScheme}.png`) });
    }
  }
}
