// The routes under /control, which give other processes the switches that tests call directly.

import { FAULTS } from './faults/queue.mjs';
import { json } from './replies.mjs';

/** @import { StandIn } from './index.mjs' */

/** @type {Record<string, (standIn: StandIn, body: Record<string, unknown>) => unknown>} */
const ROUTES = {
  'GET /control/faults': (standIn) => ({ pending: standIn.pendingFaults(), faults: FAULTS }),
  'POST /control/faults': (standIn, { name, times = 1 }) => {
    standIn.queueFault(String(name), Number(times));
    return { pending: standIn.pendingFaults() };
  },
  'DELETE /control/faults': (standIn) => {
    standIn.clearFaults();
    return { pending: standIn.pendingFaults() };
  },
  'POST /control/clock': async (standIn, { advanceSeconds }) => {
    await standIn.advanceClock(Number(advanceSeconds));
    return { now: standIn.now().toISOString() };
  },
  'POST /control/settings': (standIn, changes) => standIn.configure(changes),
  'GET /control/requests': (standIn) => standIn.requests,
};

/**
 * @param {StandIn} standIn
 * @param {import('./listener.mjs').Request} request
 */
export async function control(standIn, { method, path, body }) {
  const route = ROUTES[`${method} ${path}`];
  if (!route) return json(404, { error: `the control routes are ${Object.keys(ROUTES).join(', ')}` });
  if (method === 'POST' && !body) return json(400, { error: 'the body must be a JSON object' });
  try {
    return json(200, await route(standIn, body ?? {}));
  } catch (error) {
    if (error instanceof RangeError) return json(400, { error: error.message });
    throw error;
  }
}
