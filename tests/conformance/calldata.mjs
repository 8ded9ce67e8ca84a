// Seeded contract calls: token functions, swaps, batches and damaged ones.
import { DENIED, LOOKALIKE, MULTICALL3, MULTISEND, PAYEES, ROUTER, UNLISTED_TOKEN, USDC, WETH } from './policies.mjs';
import { below, chance, hex, pick } from './random.mjs';

/** @typedef {{ to: string, value: bigint, data: string }} Call `data` is hex without `0x`. */

export const payee = () => (chance(80) ? pick(PAYEES) : pick([DENIED, LOOKALIKE, `0x${hex(20)}`, `0x${hex(20)}`]));
export const token = () => (chance(75) ? USDC : pick([WETH, UNLISTED_TOKEN]));

/** An amount in base units, often at or next to one of `edges`. @param {bigint[]} edges */
const around = (edges) => (chance(40) ? pick(edges) + BigInt(below(3) - 1) : (pick(edges) * BigInt(1 + below(1200))) / 1000n);
export const wei = () => around([1n, 1n, 1n, 5n, 20n].map((cents) => cents * 10n ** 16n));
export const microUsdc = () => around([10n, 100n, 100n, 250n, 1000n].map((units) => units * 10n ** 6n));
export const allowance = () => (chance(70) ? microUsdc() : pick([0n, 2n ** 255n - 1n, 2n ** 255n, 2n ** 256n - 1n]));

/** @param {(bigint | number | string)[]} values */
const words = (...values) => values.map((value) => BigInt(value).toString(16).padStart(64, '0')).join('');

/** @param {string} data */
const bytes = (data) => words(data.length / 2) + data.padEnd(Math.ceil(data.length / 64) * 64, '0');

/** An array, the only argument, of values that have no fixed size. @param {string[]} items */
function array(items) {
  const offsets = items.map((_, index) => items.length * 32 + items.slice(0, index).join('').length / 2);
  return words(32, items.length, ...offsets) + items.join('');
}

/** @param {string} to @param {string} data @returns {Call} */
const at = (to, data, value = 0n) => ({ to, value, data });

/** @param {Call[]} calls */
const total = (calls) => calls.reduce((sum, { value }) => sum + value, 0n);

const SINGLES = [
  () => at(token(), `a9059cbb${words(payee(), microUsdc())}`),
  () => at(USDC, `a9059cbb${words(chance(90) ? payee() : pick([0, USDC]), microUsdc())}`),
  () => at(token(), `23b872dd${words(payee(), payee(), microUsdc())}`),
  () => at(token(), `095ea7b3${words(payee(), allowance())}`),
  () => at(token(), `a22cb465${words(payee(), below(2))}`),
  () => at(WETH, 'd0e30db0', wei()),
  () => at(WETH, `2e1a7d4d${words(wei())}`),
  () => at(ROUTER, `38ed1739${words(microUsdc(), 1, 160, payee(), 2e9, 2, token(), WETH)}`),
  () => at(payee(), hex(4) + hex(32), chance(50) ? wei() : 0n),
  () => at(payee(), '', wei()),
];

/** @type {((calls: Call[]) => Call)[]} */
const BATCHES = [
  (calls) => at(MULTICALL3, `82ad56cb${array(calls.map(({ to, data }) => words(to, 0, 96) + bytes(data)))}`),
  (calls) => {
    const items = calls.map(({ to, value, data }) => words(to, 0, value, 128) + bytes(data));
    return at(MULTICALL3, `174dea71${array(items)}`, total(calls));
  },
  (calls) => {
    const packed = calls.map(({ to, value, data }) => (chance(4) ? '01' : '00') + to.slice(2) + words(value, data.length / 2) + data);
    return at(MULTISEND, `8d80ff0a${words(32)}${bytes(packed.join('').toLowerCase())}`);
  },
  (calls) => at(USDC, `ac9650d8${array(calls.map(({ data }) => bytes(data)))}`),
];

/** @type {((data: string) => string)[]} */
const DAMAGE = [
  (data) => data.slice(0, 2 * below(data.length / 2 + 1)),
  (data) => `${data}00`,
  (data) => `${data}f`,
  (data) => `${data}zz`,
  (data) => {
    const place = 2 * below(data.length / 2 + 1);
    return data.slice(0, place) + hex(1) + data.slice(place + 2);
  },
];

/** @returns {Call} */
function sound(depth = 0) {
  if (depth > 1 || chance(depth === 0 ? 60 : 90)) return pick(SINGLES)();
  return pick(BATCHES)(Array.from({ length: below(5) }, () => sound(depth + 1)));
}

/** @returns {Call} */
export function call() {
  let made = sound();
  if (chance(1)) for (let level = 0; level < 5; level++) made = BATCHES[0]([made]);
  return chance(12) ? { ...made, data: pick(DAMAGE)(made.data) } : made;
}
