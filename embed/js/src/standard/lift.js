// Reads the results of `prepare` and `evaluate` into the values that jco's glue would give.
//
// The offsets are the canonical ABI's layout of wit/spendgate.wit at version 0.1.0.
/** @import * as wit from '../wit.js' */
/** @import { Memory } from './memory.js' */
/** @template T @typedef {(memory: Memory, at: number) => T} Lift */

/** @type {wit.Class[]} */
export const CLASSES = ['value-transfer', 'allowance', 'trade', 'external-payment'];
/** @type {wit.Verdict[]} */
const VERDICTS = ['allow', 'hold', 'block'];
export const EFFECT_BYTES = 120;
const QUESTION_BYTES = 96;
const CHECK_BYTES = 136;

/** @type {Lift<wit.Address | undefined>} */
const optionalAddress = (memory, at) => (memory.bytes[at] ? memory.address(at + 8) : undefined);

/** @type {Lift<wit.Uint256 | undefined>} */
const optionalUint256 = (memory, at) => (memory.bytes[at] ? memory.uint256(at + 8) : undefined);

/** @type {Lift<wit.Asset>} */
const asset = (memory, at) => ({
  token: optionalAddress(memory, at),
  symbol: memory.string(at + 32),
  decimals: memory.bytes[at + 40],
});

/** @type {Lift<wit.Effect>} */
const effect = (memory, at) => ({
  class: CLASSES[memory.bytes[at]],
  chainId: memory.u64(at + 8),
  asset: asset(memory, at + 16),
  counterparty: memory.address(at + 64),
  amount: memory.uint256(at + 88),
});

/** @type {Lift<wit.Call>} */
const call = (memory, at) => ({
  signature: memory.bytes[at] ? memory.string(at + 4) : undefined,
  calldata: memory.byteList(at + 12),
  unread: memory.list(at + 20, 8, (_, item) => memory.string(item)),
});

/** @type {Lift<wit.Action>} */
const action = (memory, at) => ({
  class: CLASSES[memory.bytes[at]],
  chainId: memory.u64(at + 8),
  to: memory.address(at + 16),
  spender: optionalAddress(memory, at + 40),
  asset: asset(memory, at + 72),
  amount: memory.uint256(at + 120),
  call: memory.bytes[at + 152] ? call(memory, at + 156) : undefined,
  effects: memory.list(at + 184, EFFECT_BYTES, effect),
});

/** @type {Lift<wit.Measure>} */
function measure(memory, at) {
  if (memory.bytes[at]) return { tag: 'count' };
  const chainId = memory.bytes[at + 40] ? memory.u64(at + 48) : undefined;
  return { tag: 'spend', val: { token: optionalAddress(memory, at + 8), chainId } };
}

/** @type {Lift<wit.Scope>} */
function scope(memory, at) {
  const tag = memory.bytes[at];
  return tag === 2 ? { tag: 'counterparty', val: memory.address(at + 8) } : { tag: tag ? 'agent' : 'everyone' };
}

/** @type {Lift<wit.Question>} */
const question = (memory, at) => ({
  measure: measure(memory, at),
  scope: scope(memory, at + 56),
  windowSeconds: memory.u64(at + 88),
});

/** @type {Lift<wit.Figures>} */
const figures = (memory, at) => ({
  effect: memory.u32(at),
  amount: memory.uint256(at + 8),
  spent: memory.uint256(at + 40),
  limit: memory.uint256(at + 72),
});

/** @type {Lift<wit.Check>} */
const check = (memory, at) => ({
  name: memory.string(at),
  verdict: VERDICTS[memory.bytes[at + 8]],
  detail: memory.string(at + 12),
  figures: memory.bytes[at + 24] ? figures(memory, at + 32) : undefined,
});

/** @type {Lift<wit.Reading>} */
const reading = (memory, at) => ({
  action: action(memory, at),
  fingerprint: optionalUint256(memory, at + 192),
  questions: memory.list(at + 232, QUESTION_BYTES, question),
});

/** @type {Lift<wit.Refusal>} */
const refusal = (memory, at) => ({
  checks: memory.list(at, CHECK_BYTES, check),
  amount: optionalUint256(memory, at + 8),
  asset: memory.bytes[at + 48] ? asset(memory, at + 56) : undefined,
});

/** @type {Lift<wit.Prepared>} */
export const prepared = (memory, at) => ({
  identity: memory.bytes[at] ? { decisionHash: memory.uint256(at + 8), asSpelledHash: memory.uint256(at + 40) } : undefined,
  outcome: memory.bytes[at + 72] ? { tag: 'err', val: refusal(memory, at + 80) } : { tag: 'ok', val: reading(memory, at + 80) },
});

/** @type {Lift<wit.Judgement>} */
export const judgement = (memory, at) => ({ checks: memory.list(at, CHECK_BYTES, check), quorum: memory.u32(at + 8) });
