// Checks that an action is the request's own, so that a custom evaluator cannot judge another payment in its place.
import { bytesToHex } from '@noble/hashes/utils.js';
import * as AbiFunction from 'ox/AbiFunction';
import * as AbiParameters from 'ox/AbiParameters';

import { addressText, assetKey, fromWords } from '../encoding.js';
import { chainIdOf } from '../report.js';

/** @import * as wit from '../wit.js' */

const MOST_EFFECTS = 1024;

/** @param {string} text */
const hexOf = (text) => `0x${text.trim().toLowerCase().replace(/^0x/, '')}`;

/** @param {string | undefined} text @param {wit.Address | undefined} address */
const names = (text, address) => (text === undefined ? !address : address !== undefined && hexOf(text) === addressText(address));

/** Whether the calldata is exactly the ABI encoding of a call to this function. @param {string} signature @param {string} calldata */
function encodes(signature, calldata) {
  try {
    const named = /** @type {AbiFunction.AbiFunction} */ (AbiFunction.from(/** @type {any} */ (`function ${signature}`)));
    const data = /** @type {`0x${string}`} */ (`0x${calldata.slice(10)}`);
    const again = named.inputs.length > 0 ? AbiParameters.encode(named.inputs, AbiParameters.decode(named.inputs, data)) : '0x';
    return AbiFunction.getSelector(named) + again.slice(2) === calldata;
  } catch {
    return false;
  }
}

/** A proposal's only payload is calldata. @param {wit.Request['payload']} payload @param {wit.Call} [call] */
function isOwnCall(payload, call) {
  if (payload?.tag !== 'calldata') return !call;
  const calldata = hexOf(payload.val);
  if (!call) return calldata === '0x';
  return calldata === `0x${bytesToHex(call.calldata)}` && (call.signature === undefined || encodes(call.signature, calldata));
}

/** @param {wit.Action | wit.Effect} part @param {wit.Address} counterparty */
const summary = ({ class: name, asset, amount }, counterparty) =>
  JSON.stringify([name, assetKey(asset.token), asset.symbol, asset.decimals, `${amount}`, addressText(counterparty)]);

/** @param {wit.Action} action */
function countsWhatItSends(action) {
  const { asset, effects } = action;
  if (action.call) {
    const native = effects.filter((effect) => effect.class !== 'allowance' && !effect.asset.token);
    return !asset.token && fromWords(action.amount) <= native.reduce((sum, { amount }) => sum + fromWords(amount), 0n);
  }
  const counterparty = action.class === 'allowance' ? asset.token && action.spender : action.to;
  return counterparty !== undefined && effects.length === 1 && summary(effects[0], effects[0].counterparty) === summary(action, counterparty);
}

/** Returns which part of the action is not the request's, if any is. @param {wit.Request} request @param {wit.Action} action */
export function mismatch(request, action) {
  const { chainId, effects } = action;
  if (chainIdOf(request.chainId) !== chainId || effects.some((effect) => effect.chainId !== chainId)) return 'chain';
  if (!names(request.to, action.to)) return 'recipient';
  if (!names(request.token, action.asset.token)) return 'token';
  if (!names(request.spender, action.spender)) return 'spender';
  if (!isOwnCall(request.payload, action.call)) return 'calldata';
  if (effects.length > MOST_EFFECTS || !countsWhatItSends(action)) return 'effects';
  return undefined;
}
