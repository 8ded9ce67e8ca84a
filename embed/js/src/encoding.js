// Text and bytes, and the contract's wide integers.
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';

/** @import { Address, Uint256 } from './wit.js' */

const ENCODER = new TextEncoder();
export const UINT256_END = 1n << 256n;
const UINT64_END = 1n << 64n;

/** @param {string} text */
export const utf8 = (text) => ENCODER.encode(text);

/** @param {string | Uint8Array} content */
export const digestOf = (content) => bytesToHex(sha256(typeof content === 'string' ? utf8(content) : content));

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** @param {Uint256} words */
export const fromWords = ([a, b, c, d]) => (a || b || c ? (a << 192n) | (b << 128n) | (c << 64n) | d : d);

/** @param {bigint} number @returns {Uint256} */
export function toWords(number) {
  if (number < UINT64_END) return [0n, 0n, 0n, number];
  return [number >> 192n, BigInt.asUintN(64, number >> 128n), BigInt.asUintN(64, number >> 64n), BigInt.asUintN(64, number)];
}

/** @param {bigint | number} word @param {number} digits */
const hexWord = (word, digits) => word.toString(16).padStart(digits, '0');

/** In lowercase. @param {Address} address */
export const addressText = ([a, b, c]) => `0x${hexWord(a, 8)}${hexWord(b, 16)}${hexWord(c, 16)}`;

/** @param {Uint256} digest */
export const digestText = (digest) => digest.map((word) => hexWord(word, 16)).join('');

/** `native`, or the token's address in lowercase. @param {Address | undefined} token */
export const assetKey = (token) => (token ? addressText(token) : 'native');

/** Whether it is an object literal, from any realm, and not a promise, a `Map` or the like. @param {unknown} value @returns {value is Record<string, unknown>} */
export function isPlain(value) {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || (Object.getPrototypeOf(prototype) === null && Object.keys(prototype).length === 0);
}

/** Such as `of type Promise`, for an error's message. @param {unknown} value */
export const kindOf = (value) => (value === null || value === undefined ? `${value}` : `of type ${Object(value).constructor?.name}`);
