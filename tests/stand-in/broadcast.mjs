// A broadcast from the concurrency check onwards: key, daily cap, execution, and what becomes of the key.

import { parseEther } from 'viem';
import { MAX_FEE_PER_GAS_WEI } from './chain.mjs';
import { linkOf } from './executions.mjs';
import { checkBalance, checkTokenBalance, nativeValueWei, Obstacle, preflight } from './preflight.mjs';
import { badRequest, DAILY_CAP_EXCEEDED, EMPTY_SERVER_ERROR, json, NO_WALLET, tooManyConcurrent } from './replies.mjs';
import { Sending } from './sending.mjs';

/** @import { Execution, Outcome } from './executions.mjs' */
/** @import { Request } from './listener.mjs' */
/** @import { Organization } from './organization.mjs' */
/** @import { Intent } from './preflight.mjs' */
/** @import { Reply } from './replies.mjs' */

/** @type {(organization: Organization, intent: Intent, request: Request) => Promise<Reply>} */
export async function broadcast(organization, intent, request) {
  const { executions, keys, pauses, settings } = organization;
  if (executions.running() >= settings.concurrencyLimit) return tooManyConcurrent(executions.running(), settings.concurrencyLimit);

  const lock = keys.take(intent.type, request.headers['idempotency-key'], request.body);
  const refusal = refusalAfterKey(organization, intent);
  if (refusal) {
    lock.free();
    return refusal;
  }

  const execution = executions.begin({ type: intent.type, chainId: intent.fields.chainId, valueWei: nativeValueWei(intent) ?? 0n });
  await pauses.reach('executing', request);
  const outcome = await organization.walletTurns.take(() => execute(organization, intent)).catch((error) => {
    lock.abandon();
    throw error;
  });
  await pauses.reach('sent', request);
  if (outcome.crashed) {
    lock.abandon();
    return EMPTY_SERVER_ERROR;
  }

  executions.record(execution, outcome);
  const reply = accepted(execution);
  const provablyUnpaid = outcome.unsent || outcome.receiptStatus === 'reverted' || outcome.receiptStatus === 'safe_inner_failure';
  if (settings.build === 'newer' && provablyUnpaid) lock.free();
  else lock.keep(reply, outcome.status === 'completed' ? execution.id : undefined);
  return reply;
}

/** @type {(organization: Organization, intent: Intent) => Reply | undefined} */
function refusalAfterKey({ executions, settings }, intent) {
  if (!settings.hasWallet) return NO_WALLET;
  const valueWei = nativeValueWei(intent);
  if (valueWei === undefined) return badRequest('Invalid amount format', intent.type === 'transfer' ? 'amount' : 'value');
  const overCap = settings.dailyCap !== null && valueWei > 0n && executions.usedTodayWei() + valueWei > parseEther(settings.dailyCap);
  return overCap ? DAILY_CAP_EXCEEDED : undefined;
}

/** @type {(organization: Organization, intent: Intent) => Promise<Outcome>} */
async function execute(organization, intent) {
  const { chain, faults, settings, wallet } = organization;
  const sponsored = settings.sponsored && !(intent.type === 'contract-call' && intent.fields.priorityFeeGwei);
  try {
    await checkTokenBalance(organization, intent);
    const sending = new Sending(organization, await preflight(organization, intent), sponsored);
    if (!sponsored) await checkBalance(chain, wallet.address, sending.call.value + sending.gas * MAX_FEE_PER_GAS_WEI);
    return await (faults.takeAtExecution()?.(sending) ?? sending.pay());
  } catch (error) {
    if (error instanceof Obstacle) return { status: 'failed', unsent: true, error: error.message };
    throw error;
  }
}

/** @param {Execution} execution */
function accepted({ id, type, outcome }) {
  const withHash = type !== 'transfer' || outcome.status !== 'failed';
  return json(202, {
    executionId: id,
    status: outcome.status,
    ...(withHash && { transactionHash: outcome.transaction?.hash, transactionLink: linkOf(outcome) }),
    error: outcome.error,
    ...outcome.replyFields,
  });
}
