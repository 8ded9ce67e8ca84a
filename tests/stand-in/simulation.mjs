// Answers the requests that create no execution: simulations, and calls of view functions.

import { nativeValueWei, Obstacle, preflight, targetOf } from './preflight.mjs';
import { badRequest, json } from './replies.mjs';

/** @import { Organization } from './organization.mjs' */
/** @import { Intent } from './preflight.mjs' */
/** @import { Reply } from './replies.mjs' */

/** @type {(organization: Organization, intent: Intent) => Promise<Reply>} */
export async function simulate(organization, intent) {
  const subject = {
    status: 'simulated',
    from: organization.wallet.address,
    to: targetOf(intent),
    value: String(nativeValueWei(intent) ?? 0n),
  };
  try {
    const { gasEstimate, returned } = await preflight(organization, intent);
    return json(200, { success: true, ...subject, wouldRevert: false, gasEstimate: String(gasEstimate), simulatedReturnValue: returned });
  } catch (error) {
    if (error instanceof Obstacle) return failedSimulation(subject, error);
    throw error;
  }
}

/**
 * @param {{ status: string, from: string, to: string, value: string }} subject
 * @param {Obstacle} obstacle
 */
export function failedSimulation({ status, from, to, value }, { kind, message, details }) {
  const body = { success: false, status, from, to, value, failureKind: kind, error: message };
  if (kind === 'unavailable') return json(503, { ...body, wouldRevert: false });
  return json(400, { ...body, wouldRevert: true, revertReason: message, ...details });
}

/** @type {(organization: Organization, intent: Intent) => Promise<Reply>} */
export async function read(organization, intent) {
  try {
    return json(200, { result: (await preflight(organization, intent)).returned });
  } catch (error) {
    if (error instanceof Obstacle) return badRequest(error.message);
    throw error;
  }
}
