// The canonical ABI's strings, lists and integers in one instance's memory.
//
// Nothing read here is validated, so this serves the standard module alone.
import { utf8 } from '../encoding.js';

/** @import { Address, Uint256 } from '../wit.js' */

const DECODER = new TextDecoder('utf-8', { ignoreBOM: true });
/** Up to this length, a loop in JavaScript is faster than a call to the runtime's codec. */
const SHORT_TEXT = 80;
const NOT_ASCII = /[\u0080-\uffff]/;
/** Short strings that were read before. Check names and symbols recur in every decision. */
const recent = Array.from({ length: 256 }, () => '');

export class Memory {
  #memory;
  #realloc;

  /** @param {WebAssembly.Memory} memory @param {(old: 0, oldSize: 0, align: number, size: number) => number} realloc */
  constructor(memory, realloc) {
    this.#memory = memory;
    this.#realloc = realloc;
    this.bytes = new Uint8Array(memory.buffer);
    this.view = new DataView(memory.buffer);
  }

  /** Takes the pointer that a call returned. Any call may have grown the memory, which empties its views. @param {number} pointer */
  returned(pointer) {
    if (this.bytes.length === 0) {
      this.bytes = new Uint8Array(this.#memory.buffer);
      this.view = new DataView(this.#memory.buffer);
    }
    return pointer >>> 0;
  }

  /** The callee frees it. @param {number} size @param {number} align */
  allocate(size, align) {
    return size === 0 ? align : this.returned(this.#realloc(0, 0, align, size));
  }

  /** @param {number} at */
  u32(at) {
    return this.view.getUint32(at, true);
  }

  /** Most words are zero, and this makes no new `bigint` for them. @param {number} at */
  u64(at) {
    const { view } = this;
    return view.getInt32(at, true) === 0 && view.getInt32(at + 4, true) === 0 ? 0n : view.getBigUint64(at, true);
  }

  /** @param {number} at @returns {Uint256} */
  uint256(at) {
    return [this.u64(at), this.u64(at + 8), this.u64(at + 16), this.u64(at + 24)];
  }

  /** @param {number} at @returns {Address} */
  address(at) {
    return [this.u32(at), this.u64(at + 8), this.u64(at + 16)];
  }

  /** @param {number} at */
  byteList(at) {
    return this.bytes.slice(this.u32(at), this.u32(at) + this.u32(at + 4));
  }

  /** @param {number} at */
  string(at) {
    const length = this.u32(at + 4);
    if (length === 0) return '';
    const { bytes } = this;
    const start = this.u32(at);
    if (length > SHORT_TEXT) return DECODER.decode(bytes.subarray(start, start + length));
    const slot = (length * 31 + bytes[start] * 7 + bytes[start + (length >> 1)]) & 255;
    const known = recent[slot];
    let same = 0;
    if (known.length === length) while (same < length && bytes[start + same] === known.charCodeAt(same)) same++;
    if (same === length) return known;
    const text = DECODER.decode(bytes.subarray(start, start + length));
    if (text.length === length) recent[slot] = text;
    return text;
  }

  /** @template T @param {number} at @param {number} size Of an item. @param {(memory: Memory, at: number) => T} read */
  list(at, size, read) {
    /** @type {T[]} */
    const items = new Array(this.u32(at + 4));
    for (let index = 0, start = this.u32(at); index < items.length; index++) items[index] = read(this, start + index * size);
    return items;
  }

  /** Writes an option's tag. @template T @param {number} at @param {T | undefined} value @returns {value is T} */
  setSome(at, value) {
    this.bytes[at] = value === undefined ? 0 : 1;
    return value !== undefined;
  }

  /** @param {number} at @param {bigint} value */
  setU64(at, value) {
    this.view.setBigUint64(at, value, true);
  }

  /** @param {number} at @param {Uint256} words */
  setUint256(at, words) {
    for (let index = 0; index < 4; index++) this.setU64(at + 8 * index, words[index]);
  }

  /** @param {number} at @param {Address} words */
  setAddress(at, words) {
    this.view.setUint32(at, words[0], true);
    this.setU64(at + 8, words[1]);
    this.setU64(at + 16, words[2]);
  }

  /** Allocates a list, writes its place and length at `at`, and returns its place. @param {number} at @param {number} length */
  startList(at, length, size = 1, align = 1) {
    const start = this.allocate(length * size, align);
    this.view.setUint32(at, start, true);
    this.view.setUint32(at + 4, length, true);
    return start;
  }

  /** @param {number} at @param {Uint8Array} content */
  setByteList(at, content) {
    const start = this.startList(at, content.length);
    this.bytes.set(content, start);
  }

  /** @param {number} at @param {string} text */
  setString(at, text) {
    const { length } = text;
    if (length > SHORT_TEXT || (length > 0 && NOT_ASCII.test(text))) return this.setByteList(at, utf8(text));
    const start = this.startList(at, length);
    const { bytes } = this;
    for (let index = 0; index < length; index++) bytes[start + index] = text.charCodeAt(index);
  }
}
