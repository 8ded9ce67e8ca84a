// Tells whether plain data has changed, several times faster than writing it out again.
import { isPlain } from './encoding.js';

class Members {
  /** @param {Record<string, unknown>} object */
  constructor(object) {
    this.names = Object.keys(object);
    this.values = Object.values(object).map(snapshot);
  }
}

/** @param {unknown} value @returns {unknown} */
export function snapshot(value) {
  if (Array.isArray(value)) return value.map(snapshot);
  return isPlain(value) ? new Members(value) : value;
}

/** @param {unknown} value @param {unknown} taken A `snapshot`. @returns {boolean} */
export function matches(value, taken) {
  if (typeof taken !== 'object' || taken === null) return value === taken;
  if (Array.isArray(taken)) {
    if (!Array.isArray(value) || value.length !== taken.length) return false;
    for (let index = 0; index < taken.length; index++) if (!matches(value[index], taken[index])) return false;
    return true;
  }
  if (!isPlain(value)) return false;
  const { names, values } = /** @type {Members} */ (taken);
  let index = 0;
  for (const name in value) {
    if (name !== names[index] || !matches(value[name], values[index++])) return false;
  }
  return index === names.length;
}
