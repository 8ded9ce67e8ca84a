// What the caller says has been spent, and the answers that it gives to a module's questions.
import { UINT256_END, assetKey, isPlain, kindOf, toWords } from './encoding.js';
import { clipped } from './errors.js';
import { textOf } from './request.js';

/** @import { Answer, Question, Request } from './wit.js' */
/** @typedef {Map<string, bigint>} Totals Base units by asset key. */

/** @type {Totals} */
const NOTHING = new Map();

/** @param {string} cause */
const unreadable = (cause) => new TypeError(`spentToday: ${cause}`);

/** @param {unknown} given */
function baseUnits(given) {
  if (typeof given === 'bigint' && given >= 0n && given < UINT256_END) return given;
  const text = textOf(given)?.trim() ?? `${given}`;
  const total = /^0*\d{1,78}$/.test(text) ? BigInt(text) : UINT256_END;
  if (total >= UINT256_END) throw unreadable(`\`${clipped(text)}\` is not a whole number of base units`);
  return total;
}

/** @param {unknown} given */
function keyOf(given) {
  if (given === 'native') return given;
  const key = String(given).trim().toLowerCase();
  if (key === 'native' || /^0x[0-9a-f]{40}$/.test(key)) return key;
  if (/^[0-9a-f]{40}$/.test(key)) return `0x${key}`;
  throw unreadable(`\`${clipped(String(given))}\` is neither \`native\` nor a token's address`);
}

/** Spend that cannot be read is refused, since counting it as none would enlarge a cap. @param {unknown} given @param {Request} request @returns {Totals} */
export function readSpent(given, request) {
  if (given === undefined || given === null) return NOTHING;
  if (typeof given !== 'object') {
    const total = baseUnits(given);
    if (total === 0n) return NOTHING;
    if (request.token === undefined) return new Map().set('native', total);
    throw unreadable("a bare total is the native coin's; for a token give a map from asset to base units");
  }
  const entries = isPlain(given) ? Object.entries(given) : given;
  if (entries === given && !(given instanceof Map)) throw unreadable(`give a total, a plain object or a Map; this is ${kindOf(given)}`);
  const totals = new Map();
  for (const [asset, amount] of /** @type {Iterable<[unknown, unknown]>} */ (entries)) {
    const key = keyOf(asset);
    if (totals.has(key)) throw unreadable(`${key} is listed twice`);
    totals.set(key, baseUnits(amount));
  }
  return totals;
}

/**
 * The spend given counts in every window, for everyone and the agent alike, as made on the request's own chain.
 * @param {Totals} totals @param {Question} question @param {bigint} ownChain @returns {Answer}
 */
export function answer(totals, { measure, scope }, ownChain) {
  const counts = totals.size > 0 && measure.tag === 'spend' && scope.tag !== 'counterparty' && (measure.val.chainId ?? ownChain) === ownChain;
  return { total: toWords(counts ? (totals.get(assetKey(measure.val.token)) ?? 0n) : 0n), freesAtMs: undefined };
}
