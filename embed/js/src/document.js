// A policy document as the JSON text that a module reads.
import { digestOf, isPlain, kindOf, utf8 } from './encoding.js';
import { PolicyError } from './errors.js';

export const POLICY_BYTES = 32 << 20;
const MOST_DEPTH = 128;
export const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/;
const STRING_OR_LAYOUT = new RegExp(`(${JSON_STRING.source})|[ \\t\\n\\f\\r]+`, 'g');

/** @param {string} text */
export const withoutBom = (text) => text.replace(/^\uFEFF/, '');

/**
 * Like `JSON.stringify`, which would write `NaN` as `null` and a `Map` as `{}` and so drop a cap.
 * @param {unknown} value @param {string[]} path @returns {string}
 */
function json(value, path) {
  /** @param {string} cause */
  const problem = (cause) => new PolicyError([path.length > 0 ? `${path.slice(0, 8).join('.')}: ${cause}` : cause]);
  if (path.length > MOST_DEPTH) throw problem('it is nested too deeply, or holds itself');
  if (typeof value === 'bigint') return `${value}`;
  if (typeof value === 'number' && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw problem(`the number ${value} is not exact; write a bigint or a string`);
  }
  if (value === null || ['string', 'number', 'boolean'].includes(typeof value)) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, (item, index) => json(item, [...path, `${index}`]))}]`;
  if (!isPlain(value)) throw problem(`write plain objects, arrays and values; this is ${kindOf(value)}`);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${json(member, [...path, name])}`)}}`;
}

/** @param {unknown} document */
export function documentText(document) {
  const text = typeof document === 'string' ? document : json(document ?? {}, []);
  if (text.length * 3 > POLICY_BYTES && utf8(text).length > POLICY_BYTES) {
    throw new PolicyError([`it is over ${POLICY_BYTES} bytes long`]);
  }
  return text;
}

/**
 * Names the modules and the policy together, as the gate does. A plain policy is a bundle of version 0.
 * @param {{ name: string, version: number, expiresAt?: string, gate?: string }} manifest
 * @param {string[][]} modules Each module's path and digest, the evaluator first and then the rules by name.
 * @param {string} text
 */
export function policyVersion({ name, version, expiresAt, gate }, modules, text) {
  const policy = digestOf(withoutBom(text).replace(STRING_OR_LAYOUT, '$1'));
  const id = digestOf(JSON.stringify([name, version, expiresAt, gate, modules, policy])).slice(0, 32);
  return version === 0 ? `v${id}` : `${name}@${version}+${id}`;
}
