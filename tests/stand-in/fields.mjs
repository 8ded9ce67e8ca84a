// Checks the fields of a request body. Unknown fields are ignored, and null never means absent.

import { badRequest, Refusal } from './replies.mjs';

/** @typedef {Record<string, unknown>} Body */
/** @typedef {{ chainId: number, recipientAddress: string, amount: string, tokenAddress?: string }} TransferFields */

/**
 * @typedef {object} CallFields
 * @property {number} chainId
 * @property {string} contractAddress
 * @property {string} [functionName] absent only when `data` is present
 * @property {string} [functionArgs]
 * @property {string} [data]
 * @property {string} [abi]
 * @property {string} [value]
 * @property {string} [priorityFeeGwei]
 */

/**
 * @param {Body} body
 * @returns {TransferFields}
 */
export function transferFields(body) {
  const fields = {
    chainId: chainIdOf(body.chainId ?? body.network),
    recipientAddress: required(body, 'recipientAddress'),
    amount: required(body, 'amount'),
    tokenAddress: optional(body, 'tokenAddress'),
  };
  if (fields.tokenAddress !== undefined && !/^0x[0-9a-fA-F]{40}$/.test(fields.tokenAddress)) {
    throw new Refusal(badRequest('Invalid token address', 'tokenAddress'));
  }
  optional(body, 'gasLimitMultiplier');
  return fields;
}

/**
 * @param {Body} body
 * @param {'older' | 'newer'} build
 * @returns {CallFields}
 */
export function callFields(body, build) {
  const data = build === 'newer' && body.functionName === undefined ? optional(body, 'data') : undefined;
  optional(body, 'gasLimitMultiplier');
  return {
    chainId: chainIdOf(body.network ?? body.chainId),
    contractAddress: required(body, 'contractAddress'),
    functionName: data === undefined ? required(body, 'functionName') : undefined,
    functionArgs: optional(body, 'functionArgs'),
    data,
    abi: optional(body, 'abi'),
    value: optional(body, 'value'),
    priorityFeeGwei: optional(body, 'priorityFeeGwei'),
  };
}

/** @param {unknown} value */
function chainIdOf(value) {
  if (value === undefined) throw new Refusal(badRequest('Missing required field', 'chainId'));
  if (!['number', 'string'].includes(typeof value) || !/^\d+$/.test(String(value))) {
    throw new Refusal(badRequest('Invalid chain id', 'chainId'));
  }
  return Number(value);
}

/** @type {(body: Body, field: string) => string | undefined} */
function optional(body, field) {
  const value = body[field];
  if (value === undefined || typeof value === 'string') return value;
  throw new Refusal(badRequest('Invalid field type', field));
}

/** @type {(body: Body, field: string) => string} */
function required(body, field) {
  const value = optional(body, field);
  if (!value?.trim()) throw new Refusal(badRequest('Missing required field', field));
  return value;
}
