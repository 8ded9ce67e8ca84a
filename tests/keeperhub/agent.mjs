// The official MCP client, connected over stdio to a process of the binary.

import assert from 'node:assert/strict';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

/** @import { CallToolRequestOptions } from '@modelcontextprotocol/client' */

const PATIENCE_MS = 300_000;

/**
 * A result's payload, once its text, its structured content and its error flag are seen to agree.
 * @param {any} result
 * @returns {any}
 */
export function payloadOf({ content, structuredContent, isError }) {
  assert.equal(content.length, 1);
  assert.deepEqual(JSON.parse(content[0].text), structuredContent);
  assert.equal(Boolean(isError), 'error' in structuredContent);
  return structuredContent;
}

export class Agent {
  #transport;
  #payee;
  #closed;
  stderr = '';

  /**
   * @param {import('@modelcontextprotocol/client/stdio').StdioServerParameters} server
   * @param {string} payee
   * @param {string} [revision] one that has no `initialize`
   */
  constructor(server, payee, revision) {
    this.#transport = new StdioClientTransport({ ...server, stderr: 'pipe' });
    this.#transport.stderr?.on('data', (chunk) => (this.stderr += chunk));
    this.#payee = payee;
    this.client = new Client({ name: 'test', version: '1' }, revision ? { versionNegotiation: { mode: { pin: revision } } } : {});
    this.#closed = new Promise((resolve) => (this.client.onclose = () => resolve(undefined)));
  }

  connect() {
    return this.client.connect(this.#transport, { timeout: PATIENCE_MS });
  }

  /** @type {(tool: string, args?: Record<string, unknown>, options?: CallToolRequestOptions) => Promise<any>} */
  async call(tool, args = {}, options = {}) {
    return payloadOf(await this.client.callTool({ name: `keeperhub_${tool}`, arguments: args }, { timeout: PATIENCE_MS, ...options }));
  }

  /** @type {(changes?: object, options?: CallToolRequestOptions) => Promise<any>} Sends the payee 0.01 ether, unless `changes` say otherwise. */
  transfer(changes, options) {
    return this.call('execute_transfer', { recipientAddress: this.#payee, amount: '0.01', reason: 'hosting', ...changes }, options);
  }

  /** @type {(contractAddress: string, functionName: string, args: unknown[], changes?: object) => Promise<any>} */
  contractCall(contractAddress, functionName, args, changes) {
    return this.call('execute_contract_call', { contractAddress, functionName, functionArgs: JSON.stringify(args), reason: 'hosting', ...changes });
  }

  /** Sends SIGKILL, and waits until the process is gone. */
  async kill() {
    const { pid } = this.#transport;
    if (pid === null) return;
    process.kill(pid, 'SIGKILL');
    await this.#closed;
  }
}
