// Seeded choices, so that every machine generates the same suite.
import { createHash } from 'node:crypto';

let draws = 0;
const draw = () => createHash('sha256').update(`spendgate conformance ${draws++}`).digest();

/** A whole number from 0 up to, and not including, `bound`. @param {number} bound */
export const below = (bound) => draw().readUInt32BE() % bound;

/** @param {number} percent */
export const chance = (percent) => below(100) < percent;

/** @template T @param {readonly T[]} choices @returns {T} */
export const pick = (choices) => choices[below(choices.length)];

/** @param {number} bytes At most 32. */
export const hex = (bytes) => draw().toString('hex', 0, bytes);
