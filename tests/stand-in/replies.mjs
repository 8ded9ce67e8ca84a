// The replies that both the routes and the faults produce.

/**
 * `body` is sent as JSON and `text` as it is. `connection` replaces the reply altogether.
 * @typedef {object} Reply
 * @property {number} status
 * @property {unknown} [body]
 * @property {string} [text]
 * @property {Record<string, string>} [headers]
 * @property {'reset' | 'hang'} [connection]
 * @property {number} [outageMs] how long connections are refused after this reply
 */

/** Ends a request early with the reply it carries. */
export class Refusal extends Error {
  /** @param {Reply} reply */
  constructor(reply) {
    super(`refused with HTTP ${reply.status}`);
    this.reply = reply;
  }
}

/** @type {(status: number, body: unknown, headers?: Record<string, string>) => Reply} */
export const json = (status, body, headers) => ({ status, body, headers });

/** @type {(error: string, field?: string) => Reply} */
export const badRequest = (error, field) => json(400, { error, field });

export const UNAUTHORIZED = json(401, { error: 'Unauthorized' });

export const INSUFFICIENT_SCOPE = json(403, {
  error: 'insufficient_scope',
  message: 'This key may read and simulate, but not broadcast',
  retryable: false,
  required_scope: 'mcp:write',
  granted_scope: 'mcp:read',
});

export const DAILY_CAP_EXCEEDED = json(403, { error: 'Daily spending cap exceeded' });

export const EXECUTION_NOT_FOUND = json(404, { error: 'Execution not found' });

export const IN_PROGRESS = json(409, {
  error: 'A request with this Idempotency-Key is still being processed',
  code: 'idempotency_in_progress',
  retryable: true,
});

/** @param {string | null} originalExecutionId */
export const conflict = (originalExecutionId) => json(409, {
  error: 'This Idempotency-Key was used with a different request body',
  code: 'idempotency_conflict',
  retryable: false,
  originalExecutionId,
});

export const NO_WALLET = json(422, { error: 'No wallet is configured for this organization', code: 'WALLET_NOT_CONFIGURED' });

/** @type {(retryAfterSeconds: number, headers?: Record<string, string>) => Reply} */
export const rateLimited = (retryAfterSeconds, headers) =>
  json(429, { error: 'Rate limit exceeded' }, { ...headers, 'Retry-After': String(retryAfterSeconds) });

/** @type {(running: number, limit: number) => Reply} */
export const tooManyConcurrent = (running, limit) =>
  json(429, { error: 'Too many concurrent executions', running, limit }, { 'Retry-After': '30' });

/** @type {(used: number, limit: number) => Reply} */
export const monthlyLimitReached = (used, limit) => json(429, { error: 'Monthly execution limit exceeded', limit, used, plan: 'free' });

/** @type {Reply} */
export const GATEWAY_ERROR = {
  status: 502,
  text: '<html><body><h1>502 Bad Gateway</h1></body></html>',
  headers: { 'Content-Type': 'text/html' },
};

/** @type {Reply} */
export const EMPTY_SERVER_ERROR = { status: 500, text: '' };

/** @type {Reply} */
export const RESET = { status: 0, connection: 'reset' };

/** @type {Reply} */
export const HANG = { status: 0, connection: 'hang' };

/**
 * Points back at the stand-in, so that a client which follows it shows in the request log.
 * @param {string} path
 * @returns {Reply}
 */
export const redirect = (path) => ({ status: 307, text: '', headers: { Location: `/redirected${path}` } });

/**
 * @param {Reply} reply
 * @returns {Reply}
 */
export function cutShort(reply) {
  const whole = JSON.stringify(reply.body) ?? '';
  return { status: reply.status, text: whole.slice(0, 20), headers: { 'Content-Type': 'application/json' } };
}

/**
 * The same reply with fields added to its JSON body.
 * @param {Reply} reply
 * @param {object} fields
 * @returns {Reply}
 */
export const amended = (reply, fields) => ({ ...reply, body: { ...Object(reply.body), ...fields } });
