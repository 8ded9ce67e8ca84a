// The parts of a decision that are for people and logs, in the forms that the gate gives them.
import { keccak_256 } from '@noble/hashes/sha3.js';
import { bytesToHex } from '@noble/hashes/utils.js';

import { addressText, assetKey, digestOf, fromWords, utf8 } from './encoding.js';

/** @import * as api from './api.js' */
/** @import { Judged } from './modules.js' */
/** @import * as wit from './wit.js' */

/** @type {Record<wit.Class, api.ActionClass>} */
const CLASS_NAMES = { 'value-transfer': 'value_transfer', allowance: 'allowance', trade: 'trade', 'external-payment': 'external_payment' };

/** @param {wit.Uint256} amount */
export const baseUnits = (amount) => `${fromWords(amount)}`;

/** In EIP-55. @param {wit.Address} address */
function checksummed(address) {
  const digits = addressText(address).slice(2);
  const hash = bytesToHex(keccak_256(utf8(digits)));
  return `0x${digits.replace(/[a-f]/g, (digit, index) => (hash[index] >= '8' ? digit.toUpperCase() : digit))}`;
}

/** Such as `12.5 USDC`. @param {wit.Asset} asset @param {wit.Uint256} amount */
function show({ token, symbol, decimals }, amount) {
  const digits = baseUnits(amount).padStart(decimals + 1, '0');
  const point = digits.length - decimals;
  let end = digits.length;
  while (end > point && digits[end - 1] === '0') end--;
  const number = end > point ? `${digits.slice(0, point)}.${digits.slice(point, end)}` : digits.slice(0, point);
  return token && !symbol ? `${number} of token ${checksummed(token)}` : `${number} ${symbol}`;
}

/** A check's own words or, where it has none, its figures. @param {wit.Check} check @param {wit.Action} [action] */
function explain({ verdict, detail, figures }, action) {
  if (detail) return detail;
  const asset = figures && action?.effects[figures.effect]?.asset;
  if (!figures || !asset) return verdict === 'allow' ? 'ok' : 'failed';
  const after = fromWords(figures.spent) ? ` after ${show(asset, figures.spent)}` : '';
  return `${show(asset, figures.amount)}${after}, limit ${show(asset, figures.limit)}`;
}

/** @param {Judged} judged @returns {api.Check[]} */
export const checks = (judged) =>
  judged.checks.map((check) => ({ name: check.name, pass: check.verdict === 'allow', detail: explain(check, judged.action) }));

/** @param {wit.Action} action @returns {api.Effect[]} */
export const effects = (action) =>
  action.effects.map(({ class: name, chainId, asset, counterparty, amount }) => ({
    class: CLASS_NAMES[name],
    chainId: Number(chainId),
    asset: { token: asset.token ? addressText(asset.token) : null, symbol: asset.symbol, decimals: asset.decimals },
    counterparty: addressText(counterparty),
    amount: baseUnits(amount),
  }));

/** @param {string} text */
export const chainIdOf = (text) => (/^\+?\d+$/.test(text.trim()) ? BigInt(text.trim()) : undefined);

/** @param {wit.Request} request @param {Judged} judged @param {string | null} nonce @param {string | null} memo */
export function proposal(request, { action, refusal }, nonce, memo) {
  /** @param {string} text */
  const spelled = (text) => (action ? text.trim() : text);
  const { amount, asset } = action ?? refusal ?? {};
  const chainId = Number(action?.chainId ?? chainIdOf(request.chainId));
  const key = action ? assetKey(action.asset.token) : (request.token?.trim().toLowerCase() ?? 'native');
  /** @type {api.Understood} */
  const understood = {
    to: spelled(request.to),
    spender: request.spender === undefined ? null : spelled(request.spender),
    amount: amount ? baseUnits(amount) : null,
    amountInput: request.amount ?? null,
    chainId: Number.isSafeInteger(chainId) ? chainId : null,
    token: request.token === undefined ? null : spelled(request.token),
    action: action ? CLASS_NAMES[action.class] : (request.class ?? 'value_transfer'),
    asset: { key, symbol: asset?.symbol || null, decimals: asset?.decimals ?? null },
    nonce,
    memo,
  };
  if (action?.call) {
    const { signature, calldata, unread } = action.call;
    understood.call = { function: signature ?? null, calldata: `0x${bytesToHex(calldata)}`, ...(unread.length > 0 && { unread }) };
  }
  return understood;
}

/** Names what would be done. For a call it covers the calldata and how that was read. @param {api.Understood} understood @param {wit.Action} [read] */
export function actionHash({ action, amount, asset, call, chainId, nonce, spender, to }, read) {
  const done = call && read && effects(read).map((effect) => [effect.class, effect.asset.token, effect.counterparty, effect.amount]);
  // In the order of their names, which makes the JSON canonical.
  const named = {
    action,
    amount,
    asset: asset.key,
    call: call && digestOf(JSON.stringify([call.function, call.calldata, null, done])),
    chainId,
    nonce,
    spender: spender?.toLowerCase() ?? null,
    to: to.toLowerCase(),
  };
  return digestOf(JSON.stringify(named));
}
