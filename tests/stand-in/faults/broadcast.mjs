// Faults that refuse a broadcast, or lose it or its reply on the way.

import {
  badRequest, conflict, cutShort, DAILY_CAP_EXCEEDED, GATEWAY_ERROR, HANG, IN_PROGRESS, INSUFFICIENT_SCOPE, json,
  monthlyLimitReached, NO_WALLET, rateLimited, redirect, RESET, tooManyConcurrent, UNAUTHORIZED,
} from '../replies.mjs';

/** @type {import('./queue.mjs').Fault[]} */
export const BROADCAST_FAULTS = [
  {
    name: 'bad-request',
    description: '400 for a field',
    instead: () => badRequest('Missing required field', 'amount'),
  },
  {
    name: 'unauthorized',
    description: '401, as when the key lookup breaks',
    instead: () => UNAUTHORIZED,
  },
  {
    name: 'insufficient-scope',
    description: '403 for a read-only key',
    instead: () => INSUFFICIENT_SCOPE,
  },
  {
    name: 'daily-cap',
    description: '403 for the daily cap',
    instead: () => DAILY_CAP_EXCEEDED,
  },
  {
    name: 'circuit-breaker',
    description: '403 for a halted organization',
    instead: () => json(403, { error: 'Organization circuit breaker is engaged' }),
  },
  {
    name: 'policy-denied',
    description: '403 with the code policy_denied',
    instead: () => json(403, { error: 'Denied by policy', code: 'policy_denied', reason: 'explicit_deny' }),
  },
  {
    name: 'no-wallet',
    description: '422 for an organization with no wallet',
    instead: () => NO_WALLET,
  },
  {
    name: 'rate-limited',
    description: '429 with Retry-After: 1',
    instead: () => rateLimited(1),
  },
  {
    name: 'too-many-concurrent',
    description: '429 with Retry-After: 30',
    instead: () => tooManyConcurrent(100, 100),
  },
  {
    name: 'monthly-limit',
    description: '429 with no Retry-After',
    instead: () => monthlyLimitReached(5000, 5000),
  },
  {
    name: 'read-result',
    description: '200 with a result, as for a view function',
    instead: () => json(200, { result: '0' }),
  },
  {
    name: 'not-executed',
    description: '200 with executed: false',
    instead: () => json(200, { executed: false, conditionResult: { met: false, observedValue: '0', targetValue: '1', operator: 'eq' } }),
  },
  {
    name: 'redirect',
    description: '307 to /redirected/... on the stand-in',
    instead: ({ path }) => redirect(path),
  },
  {
    name: 'reset-before-send',
    description: 'the connection is reset and the service never sees the request',
    instead: () => RESET,
  },
  {
    name: 'hang-before-send',
    description: 'no reply ever comes and the service never sees the request',
    instead: () => HANG,
  },
  {
    name: 'gateway-error-before-send',
    description: '502 in HTML and the service never sees the request',
    instead: () => GATEWAY_ERROR,
  },
  {
    name: 'in-progress-unpaid',
    description: '409 idempotency_in_progress though nothing runs',
    instead: () => IN_PROGRESS,
  },
  {
    name: 'conflict-unpaid',
    description: '409 idempotency_conflict that names no execution',
    instead: () => conflict(null),
  },
  {
    name: 'reset-after-send',
    description: 'pays and stores the reply, then the connection is reset',
    payments: 1,
    after: () => RESET,
  },
  {
    name: 'hang-after-send',
    description: 'pays and stores the reply, which never comes',
    payments: 1,
    after: () => HANG,
  },
  {
    name: 'gateway-error-after-send',
    description: 'pays and stores the reply, then 502 in HTML',
    payments: 1,
    after: () => GATEWAY_ERROR,
  },
  {
    name: 'unreadable-reply',
    description: 'pays and stores the reply, whose JSON is cut short',
    payments: 1,
    after: cutShort,
  },
  {
    name: 'in-progress-paid',
    description: 'pays and stores the reply, then 409 idempotency_in_progress',
    payments: 1,
    after: () => IN_PROGRESS,
  },
  {
    name: 'conflict-paid',
    description: 'pays, then 409 idempotency_conflict that names the execution',
    payments: 1,
    after: ({ body }) => conflict(Object(body).executionId ?? null),
  },
];
