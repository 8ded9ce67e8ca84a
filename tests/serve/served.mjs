// A process of `spendgate serve` on a site, and the ways in which an agent reaches it.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

/** @import { ChildProcessWithoutNullStreams } from 'node:child_process' */
/** @import { Site, Variables } from '../keeperhub/site.mjs' */
/** @typedef {{ status: number, headers: Headers, body: any }} Answer */

/** @type {(site: Site, name: string) => Promise<string>} Adds an agent and returns its token. */
export async function addAgent(site, name) {
  return (await site.json(['agent', 'add', name])).token;
}

export class Served {
  url = '';
  /** Everything that it has logged. */
  stderr = '';

  /** @type {(site: Site, args?: string[], changes?: Variables) => Promise<Served>} Starts it on a free port, unless `args` name one. */
  static async start(site, args = [], changes = {}) {
    const listen = args.includes('--listen') ? [] : ['--listen', '127.0.0.1:0'];
    const served = new Served(site.spawn(['serve', '--json', ...listen, ...args], changes));
    let first = '{}';
    for await (first of createInterface(served.child.stdout)) break;
    served.url = JSON.parse(first).url;
    assert(served.url, `the server did not start: ${first} ${served.stderr}`);
    return served;
  }

  /** @param {ChildProcessWithoutNullStreams} child */
  constructor(child) {
    this.child = child;
    this.closed = once(child, 'exit');
    child.stderr.on('data', (chunk) => (this.stderr += chunk));
  }

  /** @type {(token: string | undefined, path: string, body?: object | string, headers?: Record<string, string>) => Promise<Answer>} Posts `body`, or gets. */
  async ask(token, path, body, headers = {}) {
    const response = await fetch(this.url + path, {
      method: body === undefined ? 'GET' : 'POST',
      headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }), ...headers },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    const isJson = response.headers.get('content-type')?.startsWith('application/json');
    return { status: response.status, headers: response.headers, body: await (isJson ? response.json() : response.text()) };
  }

  /** @type {(token: string, revision?: string) => Promise<Client>} The official MCP client, over HTTP. */
  async mcp(token, revision) {
    const client = new Client({ name: 'test', version: '1' }, revision ? { versionNegotiation: { mode: { pin: revision } } } : {});
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', this.url), { requestInit }));
    return client;
  }

  /** @type {(token?: string) => Variables} What makes the site's commands thin clients of this server. */
  thin(token) {
    const unset = ['SPENDGATE_RAIL', 'KEEPERHUB_API_KEY', 'KEEPERGUARD_MAX_PER_ACTION', 'KEEPERGUARD_MAX_PER_DAY', 'KEEPERGUARD_CHAIN_ID'];
    return { ...Object.fromEntries(unset.map((name) => [name, undefined])), SPENDGATE_URL: this.url, SPENDGATE_TOKEN: token };
  }

  /** @type {(signal?: NodeJS.Signals) => Promise<number | null>} Signals it, and returns its exit code. */
  async stop(signal = 'SIGTERM') {
    this.child.kill(signal);
    return (await this.closed)[0];
  }
}

/** @type {(site: Site, changes?: object) => object} The JSON API's request for 0.01 ether to the site's payee. */
export function asking(site, changes) {
  return { to: site.payee, amount: '0.01eth', chainId: site.standIn.chainId, reason: 'hosting', ...changes };
}
