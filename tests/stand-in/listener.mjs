// The HTTP side: reads requests, writes replies, and can stop listening for a while.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { EMPTY_SERVER_ERROR } from './replies.mjs';

/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Reply } from './replies.mjs' */
/** @typedef {'simulate' | 'broadcast' | 'status' | 'other'} Kind */

/**
 * @typedef {object} Request
 * @property {Kind} kind
 * @property {string} method
 * @property {string} path
 * @property {Record<string, string>} query
 * @property {Record<string, string | undefined>} headers names in lowercase
 * @property {string} text the body as it was sent
 * @property {Record<string, unknown> | undefined} body the same parsed, if it is a JSON object
 */

const HOST = '127.0.0.1';

export class Listener {
  #answer;
  #server = createServer({ keepAliveTimeout: 60_000 }, (incoming, outgoing) => this.#track(this.#serve(incoming, outgoing)));
  /** @type {Set<Promise<void>>} */
  #unfinished = new Set();
  port = 0;

  /** @param {(request: Request) => Promise<Reply>} answer */
  constructor(answer) {
    this.#answer = answer;
  }

  get url() {
    return `http://${HOST}:${this.port}`;
  }

  async listen(port = this.port) {
    if (this.#server.listening) return;
    await once(this.#server.listen(port, HOST), 'listening');
    this.port = /** @type {import('node:net').AddressInfo} */ (this.#server.address()).port;
  }

  /** Drops every connection and refuses new ones. Requests already read still run to their end. */
  disconnect() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** Resolves once no request is being worked on and no timed outage is under way. */
  async idle() {
    while (this.#unfinished.size > 0) await Promise.all(this.#unfinished);
  }

  /** @param {Promise<void>} work */
  #track(work) {
    const tracked = work.finally(() => this.#unfinished.delete(tracked));
    this.#unfinished.add(tracked);
  }

  /**
   * @param {IncomingMessage} incoming
   * @param {ServerResponse} outgoing
   */
  async #serve(incoming, outgoing) {
    // A client that leaves before its body is complete has asked for nothing.
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const reply = await this.#answer(parse(incoming, sent)).catch((error) => {
      console.error('stand-in:', error);
      return EMPTY_SERVER_ERROR;
    });
    if (reply.outageMs === undefined) return write(outgoing, reply);

    // Stop listening first, or the client could connect again before the outage begins.
    this.#server.close();
    write(outgoing, { ...reply, headers: { ...reply.headers, Connection: 'close' } });
    await sleep(reply.outageMs);
    await this.listen();
  }
}

/** @type {(incoming: IncomingMessage, sent: string) => Request} */
function parse({ method = '', url = '', headers }, sent) {
  const [path, ...search] = url.split('?');
  const body = jsonObject(sent);
  return {
    kind: kindOf(`${method} ${path}`, body),
    method,
    path,
    query: Object.fromEntries(new URLSearchParams(search.join('?'))),
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)])),
    text: sent,
    body,
  };
}

/** @type {(route: string, body: Request['body']) => Kind} */
function kindOf(route, body) {
  if (/^POST \/api\/execute\/(transfer|contract-call)$/.test(route)) return body?.simulate === true ? 'simulate' : 'broadcast';
  return /^GET \/api\/execute\/[^/]+\/status$/.test(route) ? 'status' : 'other';
}

/** @type {(sent: string) => Request['body']} */
function jsonObject(sent) {
  try {
    const value = JSON.parse(sent);
    return value !== null && typeof value === 'object' && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** @type {(outgoing: ServerResponse, reply: Reply) => void} */
function write(outgoing, reply) {
  if (reply.connection === 'hang' || !outgoing.socket || outgoing.socket.destroyed) return;
  if (reply.connection === 'reset') {
    outgoing.socket.resetAndDestroy();
    return;
  }
  const content = reply.text ?? JSON.stringify(reply.body);
  const type = reply.text === undefined && { 'Content-Type': 'application/json' };
  outgoing.writeHead(reply.status, { ...type, 'Content-Length': Buffer.byteLength(content), ...reply.headers }).end(content);
}
