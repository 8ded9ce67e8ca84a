// A proxy in front of anvil, at which a test sees, changes or holds each call that the gate makes.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/** @import { AddressInfo } from 'node:net' */
/** @typedef {{ result?: any, error?: { code: number, message: string } }} Answer */
/** @typedef {(params: any[], forward: () => Promise<Answer>) => Answer | Promise<Answer>} Hook */

/** The part of its URL that stands for a provider's API key. */
export const URL_SECRET = 'node-secret-0123456789';

export class Node {
  /** @type {Record<string, Hook | undefined>} By method. One that throws cuts the connection. */
  hooks = {};
  /** @type {{ method: string, params: any[] }[]} */
  calls = [];
  url = '';
  #server = createServer(async (request, response) => {
    try {
      const { method, params } = /** @type {any} */ (await json(request));
      this.calls.push({ method, params });
      const forward = () => this.#post(method, params);
      const answer = await (this.hooks[method]?.(params, forward) ?? forward());
      response.end(JSON.stringify({ jsonrpc: '2.0', id: 1, ...answer }));
    } catch {
      response.destroy();
    }
  });

  /** @param {string} anvilUrl */
  constructor(anvilUrl) {
    this.anvilUrl = anvilUrl;
  }

  async listen() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${/** @type {AddressInfo} */ (this.#server.address()).port}/v2/${URL_SECRET}`;
    return this;
  }

  /** @type {(method: string, params: unknown[]) => Promise<Answer>} */
  async #post(method, params) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const response = await fetch(this.anvilUrl, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
    return /** @type {Answer} */ (await response.json());
  }

  /** @type {(method: string, ...params: unknown[]) => Promise<any>} Calls anvil itself. */
  async ask(method, ...params) {
    const { result, error } = await this.#post(method, params);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  /** @returns {`0x${string}`[]} Each distinct transaction that the gate has sent, in order. */
  sent() {
    return [...new Set(this.calls.filter(({ method }) => method === 'eth_sendRawTransaction').map(({ params }) => params[0]))];
  }

  close() {
    this.#server.closeAllConnections();
    this.#server.close();
  }
}

/** @type {(message: string) => () => Answer} A hook with which the node turns a call down. */
export const refusing = (message) => () => ({ error: { code: -32000, message } });
