// Finds the function a contract call means, and converts between JSON and ABI values.

import { decodeAbiParameters, decodeFunctionResult, encodeFunctionData, isAddress, isHex, toFunctionSelector, toFunctionSignature } from 'viem';
import { badRequest, Refusal } from './replies.mjs';

/** @import { AbiFunction, AbiParameter, Hex } from 'viem' */
/** @import { CallFields } from './fields.mjs' */

/**
 * @param {CallFields} fields
 * @param {import('./chain.mjs').Chain} chain
 * @returns {AbiFunction}
 */
export function resolveFunction(fields, chain) {
  const functions = fields.abi === undefined ? explorerFunctions(fields, chain) : sentFunctions(fields.abi);
  if (fields.data !== undefined) return functionOfCalldata(functions, fields.data);

  const wanted = fields.functionName;
  const matches = functions.filter((item) => item.name === wanted || toFunctionSignature(item) === wanted);
  if (matches.length === 1) return matches[0];
  const error = matches.length === 0
    ? `Function '${wanted}' not found in ABI`
    : `Function '${wanted}' is ambiguous; use one of ${matches.map(toFunctionSignature).join(', ')}`;
  throw new Refusal(badRequest(error, 'functionName'));
}

/** @type {(fields: CallFields, chain: import('./chain.mjs').Chain) => AbiFunction[]} */
function explorerFunctions(fields, chain) {
  const abi = fields.chainId === chain.chainId ? chain.abiAt(fields.contractAddress) : undefined;
  if (!abi) throw new Refusal(badRequest('Could not fetch the ABI: the contract is not verified', 'abi'));
  return abi.filter((item) => item.type === 'function');
}

/** @param {string} text */
function sentFunctions(text) {
  try {
    /** @type {import('viem').Abi} */
    const abi = JSON.parse(text);
    const functions = abi.filter((item) => item.type === 'function');
    // Throws on an entry with no usable inputs.
    functions.forEach(toFunctionSignature);
    return functions.map((item) => ({ ...item, outputs: item.outputs ?? [] }));
  } catch {
    throw new Refusal(badRequest('Invalid ABI JSON', 'abi'));
  }
}

/** @type {(functions: AbiFunction[], data: string) => AbiFunction} */
function functionOfCalldata(functions, data) {
  const calldata = data.toLowerCase();
  const match = functions.find((item) => calldata.startsWith(toFunctionSelector(item)));
  if (match && decodesLosslessly(match, calldata)) return match;
  throw new Refusal(badRequest('Calldata does not decode losslessly against the ABI', 'data'));
}

/** @type {(item: AbiFunction, calldata: string) => boolean} */
function decodesLosslessly(item, calldata) {
  try {
    const args = decodeAbiParameters(item.inputs, `0x${calldata.slice(10)}`);
    return encodeFunctionData({ abi: [item], args }).toLowerCase() === calldata;
  } catch {
    return false;
  }
}

/**
 * Throws if the arguments do not fit the function.
 * @param {AbiFunction} item
 * @param {CallFields} fields
 * @returns {Hex}
 */
export function encodeCall(item, { data, functionArgs }) {
  if (isHex(data)) return data;
  return encodeFunctionData({ abi: [item], args: fromJsonList(item.inputs, JSON.parse(functionArgs || '[]')) });
}

/** @type {(parameters: readonly AbiParameter[], values: unknown) => unknown[]} */
function fromJsonList(parameters, values) {
  if (!Array.isArray(values) || values.length !== parameters.length) throw new Error(`expected a list of ${parameters.length} values`);
  return parameters.map((parameter, index) => fromJson(parameter, values[index]));
}

/** @type {(parameter: AbiParameter, value: unknown) => unknown} */
function fromJson(parameter, value) {
  const element = /^(.+)\[\d*\]$/.exec(parameter.type)?.[1];
  if (element && Array.isArray(value)) return value.map((item) => fromJson({ ...parameter, type: element }, item));
  if (parameter.type === 'tuple' && 'components' in parameter) {
    const { components } = parameter;
    // The service reads an array as the tuple's first member, or refuses it.
    if (Array.isArray(value)) throw new Error('expected object for tuple');
    return fromJsonList(components, components.map(({ name = '' }) => Object(value)[name]));
  }
  if (/^u?int\d*$/.test(parameter.type)) {
    if (Number.isSafeInteger(value) || (typeof value === 'string' && /^(-?\d+|0x[0-9a-f]+)$/i.test(value))) return BigInt(String(value));
  } else if (parameter.type === 'bool') {
    if (['true', 'false'].includes(String(value))) return String(value) === 'true';
  } else if (typeof value === 'string' && !element) {
    if (parameter.type === 'string') return value;
    if (parameter.type === 'address' ? isAddress(value) : /^0x([0-9a-f]{2})*$/i.test(value)) return value;
  }
  throw new Error(`${JSON.stringify(value)} is not a valid ${parameter.type}`);
}

/**
 * A function's return value as JSON, with integers as strings; null if it has none or it cannot be read,
 * and an empty list if the ABI declares none.
 * @param {AbiFunction | undefined} item
 * @param {Hex | undefined} data
 * @returns {unknown}
 */
export function returnedJson(item, data) {
  if (!item || !data) return null;
  if (item.outputs.length === 0) return [];
  try {
    const result = decodeFunctionResult({ abi: [item], data }) ?? null;
    return JSON.parse(JSON.stringify(result, (_key, value) => (['bigint', 'number'].includes(typeof value) ? String(value) : value)));
  } catch {
    return null;
  }
}
