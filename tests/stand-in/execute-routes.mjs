// The routes under /api/execute, each with its checks in the service's order. The key is already checked.

import { resolveFunction } from './abi.mjs';
import { broadcast } from './broadcast.mjs';
import { isTerminal, statusBody } from './executions.mjs';
import { callFields, transferFields } from './fields.mjs';
import { badRequest, EXECUTION_NOT_FOUND, INSUFFICIENT_SCOPE, json, monthlyLimitReached, NO_WALLET, Refusal } from './replies.mjs';
import { read, simulate } from './simulation.mjs';

/** @import { Request } from './listener.mjs' */
/** @import { Organization } from './organization.mjs' */
/** @import { Intent } from './preflight.mjs' */
/** @import { Reply } from './replies.mjs' */

/** @type {(organization: Organization, request: Request) => Promise<Reply>} */
export async function transfer(organization, request) {
  const { body, headers } = admit(organization, request);
  /** @type {Intent} */
  const intent = { type: 'transfer', fields: transferFields(body) };
  if (!organization.settings.hasWallet) return NO_WALLET;
  if (body.simulate) return { ...(await simulate(organization, intent)), headers };
  return withHeaders(await broadcast(organization, intent, request), headers);
}

/** @type {(organization: Organization, request: Request) => Promise<Reply>} */
export async function contractCall(organization, request) {
  const { body, headers } = admit(organization, request);
  const fields = callFields(body, organization.settings.build);
  const item = resolveFunction(fields, organization.chain);
  /** @type {Intent} */
  const intent = { type: 'contract-call', fields, item };
  if (['view', 'pure'].includes(item.stateMutability)) return { ...(await read(organization, intent)), headers };
  if (body.simulate) return organization.settings.hasWallet ? { ...(await simulate(organization, intent)), headers } : NO_WALLET;
  return withHeaders(await broadcast(organization, intent, request), headers);
}

/** @type {(organization: Organization, executionId: string) => Promise<Reply>} */
export async function status({ clock, executions, rateLimit, settings }, executionId) {
  const headers = rateLimit.admit(clock.nowMs(), settings);
  await executions.recheck(settings);
  const execution = executions.all.find(({ id }) => id === executionId);
  if (!execution) return EXECUTION_NOT_FOUND;
  const hint = isTerminal(execution.outcome) ? 0 : settings.pollHintSeconds;
  const body = { ...statusBody(execution, settings.build), ...(settings.build === 'newer' && { pollIntervalHint: hint }) };
  return json(200, body, { ...headers, 'X-Poll-Interval-Hint': String(hint) });
}

/**
 * The checks that come before a body's fields are looked at.
 * @param {Organization} organization
 * @param {Request} request
 */
function admit({ clock, executions, rateLimit, settings }, { body, query }) {
  if (!body) throw new Refusal(badRequest('Invalid JSON body'));
  if (settings.build === 'newer' && 'simulate' in query) {
    throw new Refusal(json(400, { error: 'simulate belongs in the body', field: 'simulate', code: 'unsupported_param' }));
  }
  if ('simulate' in body && typeof body.simulate !== 'boolean') throw new Refusal(badRequest('simulate must be a boolean', 'simulate'));
  if (settings.scope === 'mcp:read' && !body.simulate) throw new Refusal(INSUFFICIENT_SCOPE);
  const headers = rateLimit.admit(clock.nowMs(), settings);
  if (settings.monthlyLimit !== null && executions.startedThisMonth() >= settings.monthlyLimit) {
    throw new Refusal(monthlyLimitReached(executions.startedThisMonth(), settings.monthlyLimit));
  }
  return { body, headers };
}

/**
 * As on the service, refusals and replays go without the rate-limit headers.
 * @type {(reply: Reply, headers: Record<string, string>) => Reply}
 */
const withHeaders = (reply, headers) => (reply.status === 202 ? { ...reply, headers } : reply);
