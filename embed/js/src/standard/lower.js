// Writes the arguments of `prepare` and `evaluate`. Each has too many to pass on the stack.
//
// The offsets are the canonical ABI's layout of wit/spendgate.wit at version 0.1.0.
import { CLASSES, EFFECT_BYTES } from './lift.js';

/** @import * as wit from '../wit.js' */
/** @import { Memory } from './memory.js' */
/** @template T @typedef {(memory: Memory, at: number, value: T) => void} Lower */

const AMOUNT_STYLES = ['base-units', 'whole-units', 'json-number'];
const ANSWER_BYTES = 48;

/** @type {Lower<string | undefined>} */
function optionalString(memory, at, text) {
  if (memory.setSome(at, text)) memory.setString(at + 4, text);
}

/** @type {Lower<wit.Address | undefined>} */
function optionalAddress(memory, at, address) {
  if (memory.setSome(at, address)) memory.setAddress(at + 8, address);
}

/** @type {Lower<wit.Request>} */
function request(memory, at, { chainId, to, amount, amountStyle, token, class: claimed, spender, payload, purpose }) {
  memory.setString(at, chainId);
  memory.setString(at + 8, to);
  optionalString(memory, at + 16, amount);
  memory.bytes[at + 28] = AMOUNT_STYLES.indexOf(amountStyle);
  optionalString(memory, at + 32, token);
  optionalString(memory, at + 44, claimed);
  optionalString(memory, at + 56, spender);
  if (memory.setSome(at + 68, payload)) {
    memory.bytes[at + 72] = payload.tag === 'calldata' ? 0 : 1;
    memory.setString(at + 76, payload.tag === 'calldata' ? payload.val : payload.val.function);
    if (payload.tag === 'named-call') optionalString(memory, at + 84, payload.val.arguments);
  }
  if (memory.setSome(at + 96, purpose)) {
    memory.setString(at + 100, purpose.agent);
    optionalString(memory, at + 108, purpose.reason);
    optionalString(memory, at + 120, purpose.epoch);
  }
}

/** @type {Lower<wit.Asset>} */
function asset(memory, at, { token, symbol, decimals }) {
  optionalAddress(memory, at, token);
  memory.setString(at + 32, symbol);
  memory.bytes[at + 40] = decimals;
}

/** @type {Lower<wit.Effect>} */
function effect(memory, at, value) {
  memory.bytes[at] = CLASSES.indexOf(value.class);
  memory.setU64(at + 8, value.chainId);
  asset(memory, at + 16, value.asset);
  memory.setAddress(at + 64, value.counterparty);
  memory.setUint256(at + 88, value.amount);
}

/** @type {Lower<wit.Call>} */
function call(memory, at, { signature, calldata, unread }) {
  optionalString(memory, at, signature);
  memory.setByteList(at + 12, calldata);
  const start = memory.startList(at + 20, unread.length, 8, 4);
  unread.forEach((part, index) => memory.setString(start + 8 * index, part));
}

/** @type {Lower<wit.Action>} */
function action(memory, at, value) {
  memory.bytes[at] = CLASSES.indexOf(value.class);
  memory.setU64(at + 8, value.chainId);
  memory.setAddress(at + 16, value.to);
  optionalAddress(memory, at + 40, value.spender);
  asset(memory, at + 72, value.asset);
  memory.setUint256(at + 120, value.amount);
  if (memory.setSome(at + 152, value.call)) call(memory, at + 156, value.call);
  const { effects } = value;
  const start = memory.startList(at + 184, effects.length, EFFECT_BYTES, 8);
  for (let index = 0; index < effects.length; index++) effect(memory, start + index * EFFECT_BYTES, effects[index]);
}

/** With no ledger there are no twins, and no spend ages out. @type {Lower<wit.Facts>} */
function statelessFacts(memory, at, { answers, nowMs, agent, epoch }) {
  const start = memory.startList(at, answers.length, ANSWER_BYTES, 8);
  for (let index = 0; index < answers.length; index++) {
    memory.setUint256(start + index * ANSWER_BYTES, answers[index].total);
    memory.setSome(start + index * ANSWER_BYTES + 32, undefined);
  }
  memory.setU64(at + 8, nowMs);
  memory.setString(at + 16, agent);
  memory.setString(at + 24, epoch);
  memory.startList(at + 32, 0, 0, 8);
}

/** @param {Memory} memory @param {number} policy @param {wit.Request} value */
export function prepareArguments(memory, policy, value) {
  const at = memory.allocate(136, 4);
  memory.view.setInt32(at, policy, true);
  request(memory, at + 4, value);
  return at;
}

/** @param {Memory} memory @param {number} policy @param {wit.Action} value @param {wit.Facts} facts */
export function evaluateArguments(memory, policy, value, facts) {
  const at = memory.allocate(240, 8);
  memory.view.setInt32(at, policy, true);
  action(memory, at + 8, value);
  statelessFacts(memory, at + 200, facts);
  return at;
}
