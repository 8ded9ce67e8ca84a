// A caller's proposal or decision as the contract's request. Only a module gives its text a meaning.
import { kindOf, utf8 } from './encoding.js';
import { clipped } from './errors.js';

/** @import { KeeperguardDecision, Proposal } from './api.js' */
/** @import { Request } from './wit.js' */

const NAME_BYTES = 1024;
const REASON_BYTES = 8 * 1024;
const CALL_BYTES = 256 * 1024 + 2;

const PROPOSAL_FIELDS = new Set(['to', 'amount', 'chainId', 'token', 'action', 'spender', 'data', 'nonce', 'memo', 'reason']);
const DECISION_FIELDS = new Set([
  'intent', 'agent', 'chainId', 'reason', 'epoch', 'recipientAddress', 'amount', 'tokenAddress', 'action', 'spender',
  'contractAddress', 'functionName', 'functionArgs', 'data', 'value',
]);

/**
 * A string's content, or any other value's own text, for a module to accept or refuse. A number past 2^53 may
 * already have been rounded, so it gets an exponent, which no amount or chain id has.
 * @param {unknown} value @returns {string | undefined}
 */
export function textOf(value) {
  if (typeof value === 'string') return value;
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

/** @template {string | undefined} T @param {string} name @param {T} text @returns {T} */
function bounded(name, text, limit = NAME_BYTES) {
  const size = text !== undefined && text.length * 3 > limit ? utf8(text).length : 0;
  if (size > limit) throw new TypeError(`the ${name} is ${size} bytes long; the limit is ${limit}`);
  return text;
}

/** A misspelt field would otherwise be left out of the payment. @param {string} what @param {any} given @param {Set<string>} fields */
export function checkFields(what, given, fields) {
  if (typeof given !== 'object' || given === null || Array.isArray(given) || typeof given.then === 'function') {
    throw new TypeError(`${what} must be an object; this is ${kindOf(given)}`);
  }
  for (const name in given) {
    if (!fields.has(name) && given[name] !== undefined) {
      throw new TypeError(`unknown field \`${clipped(name)}\` in ${what}; it takes ${[...fields].join(', ')}`);
    }
  }
}

/** @param {Proposal} proposal @returns {Request} */
export function requestOfProposal(proposal) {
  checkFields('a proposal', proposal, PROPOSAL_FIELDS);
  const { amount } = proposal;
  if (proposal.memo !== undefined && proposal.reason !== undefined) {
    throw new TypeError('`memo` and `reason` are one field; give one of them');
  }
  const data = bounded('call', textOf(proposal.data), CALL_BYTES);
  return {
    chainId: bounded('chain id', textOf(proposal.chainId) ?? ''),
    to: bounded('recipient', textOf(proposal.to) ?? ''),
    amount: bounded('amount', textOf(amount)),
    amountStyle: typeof (amount ?? '') === 'string' ? 'base-units' : 'json-number',
    token: bounded('token', textOf(proposal.token)),
    class: bounded('action', textOf(proposal.action)),
    spender: bounded('spender', textOf(proposal.spender)),
    payload: data === undefined ? undefined : { tag: 'calldata', val: data },
    purpose: undefined,
  };
}

/** As in keeperguard, an empty optional string is not given. @param {KeeperguardDecision} decision @returns {Request} */
export function requestOfDecision(decision) {
  checkFields('a decision', decision, DECISION_FIELDS);
  /** @param {string} name */
  const field = (name, limit = NAME_BYTES) => {
    const text = Reflect.get(decision, name) ?? undefined;
    if (text === undefined) return undefined;
    if (typeof text !== 'string') throw new TypeError(`a decision's ${name} must be a string; this is ${kindOf(text)}`);
    // Encoding would replace it, and two decisions would share a key.
    if (!text.isWellFormed()) throw new TypeError(`a decision's ${name} holds half of a surrogate pair`);
    return bounded(name, text, limit);
  };
  const [agent, chainId] = [field('agent'), bounded('chain id', textOf(decision.chainId))];
  if (agent === undefined || chainId === undefined) throw new TypeError('a decision needs an agent and a chainId');

  const [recipient, contract, amount, value] = [field('recipientAddress'), field('contractAddress'), field('amount'), field('value') || undefined];
  const [name, values, data] = [field('functionName'), field('functionArgs', CALL_BYTES) || undefined, field('data', CALL_BYTES)];
  /** @param {(string | undefined)[]} fields */
  const none = (...fields) => fields.every((text) => text === undefined);
  /** @param {string} to @param {Request['payload']} [payload] @returns {Request} */
  const request = (to, payload) => ({
    chainId,
    to,
    amount: amount ?? value,
    amountStyle: 'whole-units',
    token: field('tokenAddress') || undefined,
    class: field('action'),
    spender: field('spender'),
    payload,
    purpose: { agent, reason: field('reason', REASON_BYTES), epoch: field('epoch') || undefined },
  });

  if (decision.intent === 'transfer' && recipient !== undefined && amount !== undefined) {
    if (none(contract, name, values, data, value)) return request(recipient);
  } else if (decision.intent === 'contract-call' && contract !== undefined && none(recipient, amount)) {
    if (name !== undefined && none(data)) return request(contract, { tag: 'named-call', val: { function: name, arguments: values } });
    if (data !== undefined && none(name, values)) return request(contract, { tag: 'calldata', val: data });
  }
  throw new TypeError('a decision is a `transfer` with recipientAddress and amount, or a `contract-call` with contractAddress and functionName');
}
