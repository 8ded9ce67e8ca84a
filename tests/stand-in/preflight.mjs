// Turns a request into a call and tries it on the chain without sending. Simulations and broadcasts both start here.

import { BaseError, decodeFunctionData, encodeFunctionData, erc20Abi, formatUnits, getAbiItem, HttpRequestError, isAddress, parseUnits, TimeoutError } from 'viem';
import { encodeCall, returnedJson } from './abi.mjs';
import { ADDRESSES, lowercase } from './chain.mjs';

/** @import { AbiFunction, Address } from 'viem' */
/** @import { Call, Chain } from './chain.mjs' */
/** @import { Organization } from './organization.mjs' */

/**
 * What a request asks for, before anything is read from the chain.
 * @typedef {{ type: 'transfer', fields: import('./fields.mjs').TransferFields }
 *   | { type: 'contract-call', fields: import('./fields.mjs').CallFields, item: AbiFunction }} Intent
 */

/** @typedef {{ call: Call, gasEstimate: bigint, returned: unknown }} Plan */

/** Why a call will not be sent. */
export class Obstacle extends Error {
  /**
   * @param {'validation' | 'revert' | 'unavailable'} kind
   * @param {string} message
   * @param {Record<string, string | undefined>} [details] further fields of a simulation's reply
   */
  constructor(kind, message, details = {}) {
    super(message);
    this.kind = kind;
    this.details = details;
  }
}

/**
 * Whole units to base units; undefined unless the text is a plain decimal that loses no digits.
 * @param {string} text
 * @param {number} decimals
 */
export function parseAmount(text, decimals) {
  const match = /^(?:\d+\.?|\d*\.(\d+))$/.exec(text.trim());
  if (!match || (match[1] ?? '').replace(/0+$/, '').length > decimals) return undefined;
  return parseUnits(match[0], decimals);
}

/**
 * The native value a request carries; undefined if it cannot be parsed.
 * @param {Intent} intent
 */
export function nativeValueWei(intent) {
  if (intent.type === 'contract-call') return parseAmount(intent.fields.value || '0', 18);
  return intent.fields.tokenAddress ? 0n : parseAmount(intent.fields.amount, 18);
}

/**
 * The address a request's transaction goes to, as it was spelled.
 * @param {Intent} intent
 */
export function targetOf({ type, fields }) {
  return type === 'transfer' ? fields.tokenAddress ?? fields.recipientAddress : fields.contractAddress;
}

/**
 * Throws an `Obstacle` if the call cannot succeed.
 * @param {Organization} organization
 * @param {Intent} intent
 * @returns {Promise<Plan>}
 */
export async function preflight({ chain, wallet, settings }, intent) {
  if (intent.fields.chainId !== chain.chainId) throw new Obstacle('unavailable', `Unsupported chain id: ${intent.fields.chainId}`);
  const { call, item } = await buildCall(chain, intent);
  checkCeiling(call, settings.stablecoinCeiling);
  await checkBalance(chain, wallet.address, call.value);

  const request = { ...call, account: wallet.address };
  try {
    const { data } = await chain.client.call(request);
    return { call, gasEstimate: await chain.client.estimateGas(request), returned: returnedJson(item, data) };
  } catch (error) {
    throw asObstacle(error, settings.build);
  }
}

/**
 * @param {Chain} chain
 * @param {Address} owner
 * @param {bigint} requiredWei
 */
export async function checkBalance(chain, owner, requiredWei) {
  const balanceWei = await chain.balanceOf(owner);
  if (balanceWei >= requiredWei) return;
  throw new Obstacle('validation', shortfall('ETH', balanceWei, requiredWei, 18), {
    code: 'insufficient_balance',
    balanceWei: String(balanceWei),
    requiredWei: String(requiredWei),
    shortfallWei: String(requiredWei - balanceWei),
    nativeSymbol: 'ETH',
  });
}

/**
 * A broadcast names a token shortfall before it tries the call; a simulation only sees the revert.
 * @param {Organization} organization
 * @param {Intent} intent
 */
export async function checkTokenBalance({ chain, wallet }, { type, fields }) {
  if (type !== 'transfer' || !fields.tokenAddress || fields.chainId !== chain.chainId) return;
  const token = addressOf(fields.tokenAddress, 'token');
  const { amount, decimals } = await tokenAmount(chain, token, fields.amount);
  const balance = await chain.balanceOf(wallet.address, token);
  if (balance >= amount) return;
  const symbol = await chain.client.readContract({ address: token, abi: erc20Abi, functionName: 'symbol' });
  throw new Obstacle('validation', shortfall(symbol, balance, amount, decimals));
}

/** @type {(symbol: string, have: bigint, need: bigint, decimals: number) => string} */
export function shortfall(symbol, have, need, decimals) {
  const [haveText, needText] = [have, need].map((amount) => formatUnits(amount, decimals).replace(/^\d+$/, '$&.0'));
  return `Insufficient ${symbol} balance. Have: ${haveText}, Need: ${needText}`;
}

/** @type {(chain: Chain, intent: Intent) => Promise<{ call: Call, item?: AbiFunction }>} */
async function buildCall(chain, intent) {
  const value = nativeValueWei(intent);
  if (value === undefined) throw new Obstacle('validation', 'Invalid amount format');

  if (intent.type === 'contract-call') {
    const to = addressOf(intent.fields.contractAddress, 'contract');
    try {
      return { call: { to, value, data: encodeCall(intent.item, intent.fields) }, item: intent.item };
    } catch (error) {
      throw new Obstacle('validation', `Invalid function arguments: ${summary(error)}`);
    }
  }

  const recipient = addressOf(intent.fields.recipientAddress, 'recipient');
  if (!intent.fields.tokenAddress) return { call: { to: recipient, value, data: '0x' } };
  const token = addressOf(intent.fields.tokenAddress, 'token');
  const { amount } = await tokenAmount(chain, token, intent.fields.amount);
  const data = encodeFunctionData({ abi: erc20Abi, functionName: 'transfer', args: [recipient, amount] });
  return { call: { to: token, value, data }, item: getAbiItem({ abi: erc20Abi, name: 'transfer' }) };
}

/** @type {(text: string, role: string) => Address} */
function addressOf(text, role) {
  if (!isAddress(text)) throw new Obstacle('validation', `Invalid ${role} address: ${text}`);
  return lowercase(text);
}

/** @type {(chain: Chain, token: Address, text: string) => Promise<{ amount: bigint, decimals: number }>} */
async function tokenAmount(chain, token, text) {
  const decimals = await chain.client.readContract({ address: token, abi: erc20Abi, functionName: 'decimals' }).catch(() => {
    throw new Obstacle('validation', `Could not read the decimals of token ${token}`);
  });
  const amount = parseAmount(text, decimals);
  if (amount === undefined || amount >= 2n ** 256n) throw new Obstacle('validation', `Invalid amount format: ${text}`);
  return { amount, decimals };
}

/**
 * Sees only a top-level `transfer` or `transferFrom`, so a batch passes whatever it moves.
 * @param {Call} call
 * @param {string | null} ceiling
 */
function checkCeiling({ to, data }, ceiling) {
  if (ceiling === null || to !== ADDRESSES.usdc) return;
  const amount = transferredAmount(data);
  if (amount <= parseUnits(ceiling, 6)) return;
  throw new Obstacle('validation', `Stablecoin transfer of ${formatUnits(amount, 6)} USDC exceeds the limit of ${ceiling} USD per transaction`);
}

/** @param {import('viem').Hex} data */
function transferredAmount(data) {
  try {
    const decoded = decodeFunctionData({ abi: erc20Abi, data });
    if (decoded.functionName === 'transfer') return decoded.args[1];
    return decoded.functionName === 'transferFrom' ? decoded.args[2] : 0n;
  } catch {
    return 0n;
  }
}

/** @type {(error: unknown, build: 'older' | 'newer') => Obstacle} */
function asObstacle(error, build) {
  if (!(error instanceof BaseError) || error.walk((cause) => cause instanceof HttpRequestError || cause instanceof TimeoutError)) {
    return new Obstacle('unavailable', `RPC request failed: ${summary(error)}`);
  }
  const reason = error.details.replace(/^execution reverted: /, '');
  if (build === 'older') return new Obstacle('revert', reason);
  if (reason.endsWith('exceeds allowance')) return new Obstacle('revert', reason, { code: 'insufficient_allowance' });
  return new Obstacle('revert', reason, { code: reason.endsWith('exceeds balance') ? 'insufficient_token_balance' : undefined });
}

/** @param {unknown} error */
function summary(error) {
  return (error instanceof Error ? error.message : String(error)).split('\n')[0];
}
