// How amounts, addresses, times and states are put to a person.

import { h, say } from './dom.js';

/** @import { Brief, Count, Labels, Money } from './gate.js' */

const CHAINS = new Map([['1', 'Ethereum'], ['10', 'OP Mainnet'], ['137', 'Polygon'], ['8453', 'Base'], ['42161', 'Arbitrum One'], ['84532', 'Base Sepolia'], ['11155111', 'Sepolia']]);
const CAUSES = new Map([
  ['approval-required-over-threshold', 'Over the approval threshold'],
  ['per-tx-cap-exceeded', 'Over the cap for one payment'],
  ['daily-cap-exceeded', 'Over budget'],
  ['lookalike-recipient', 'Lookalike address'],
]);
const STATES = new Map([
  ['held', ['Held', 'wait']],
  ['reserved', ['Allowed', 'plain']],
  ['settled', ['Paid', 'good']],
  ['blocked', ['Blocked', 'bad']],
  ['rejected', ['Rejected', 'bad']],
  ['failed', ['Failed', 'bad']],
]);
const UNITS = /** @type {const} */ ([['day', 86400], ['hour', 3600], ['minute', 60], ['second', 1]]);
const MOMENT = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const MOMENT_WITH_YEAR = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short', hourCycle: 'h23' });
const SOON_SECONDS = 120;

/** @param {string} name such as `possible-duplicate` */
export const sentence = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[-_]/g, ' ');
/** @param {string} name of a check */
export const cause = (name) => CAUSES.get(name) ?? sentence(name);
/** @param {string} id */
export const chain = (id) => (CHAINS.has(id) ? `${CHAINS.get(id)} (${id})` : `chain ${id}`);
/** @param {string | number} digits exact, in groups of three that no locale reads as a decimal mark */
export const figure = (digits) => String(digits).replace(/^\d{5,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, '\u202f'));
/** @param {Money} money */
export const money = ({ amount, symbol }) => `${figure(amount)} ${symbol || 'tokens'}`;
/** @type {(count: number | string, noun: string) => string} */
export const plural = (count, noun) => `${figure(count)} ${noun}${String(count) === '1' ? '' : 's'}`;
/** @param {Count} count */
export const atLeast = ({ count, isAll }) => figure(count) + (isAll ? '' : '+');
/** @type {(address: string, labels: Labels) => string | undefined} */
export const labelOf = (address, labels) => labels[address.toLowerCase()];

/** @param {number} seconds */
export function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0 && seconds > size) ?? UNITS[3];
  return plural(seconds / size, unit);
}

/** @param {string | number} at */
export function moment(at) {
  const date = new Date(at);
  const format = date.getFullYear() === new Date().getFullYear() ? MOMENT : MOMENT_WITH_YEAR;
  return h('time', { datetime: date.toISOString(), title: date.toISOString() }, format.format(date));
}

/** @type {(text: string, unlike?: string) => HTMLElement} In full, in groups of four, marked where it differs from `unlike`. */
export function address(text, unlike = text) {
  const letters = [...text].map((letter, at) => (letter.toLowerCase() === unlike[at]?.toLowerCase() ? letter : h('mark', '', letter)));
  const groups = Array.from({ length: Math.ceil((letters.length - 2) / 4) }, (_, group) => letters.slice(group && 2 + group * 4, 6 + group * 4));
  return h('span', 'address', ...groups.map((group) => h('span', '', ...group)));
}

/** @param {Brief} brief */
export const isApproved = ({ state, approvedBy, quorum }) => state === 'held' && approvedBy.length >= quorum;

/** @param {Brief} brief */
export function stateChip(brief) {
  if (brief.inDoubt) return h('span', 'chip alarm', 'Outcome unknown');
  if (brief.isSignature && brief.state === 'sent') return h('span', 'chip plain', 'Signed, not yet used');
  if (isApproved(brief)) return h('span', 'chip good', 'Approved');
  const [name, tone] = STATES.get(brief.state) ?? [sentence(brief.state), 'plain'];
  return h('span', `chip ${tone}`, name, brief.state === 'held' && brief.quorum > 1 && `, ${brief.approvedBy.length} of ${brief.quorum}`);
}

/** @param {Brief} brief what it does, in a few words */
export function gist({ effect, effects, isCall, isAnchor, isSignature }) {
  if (!effect) return isAnchor ? 'Anchor of the ledger' : 'Unreadable request';
  const first = effect.class === 'allowance' ? `Allow ${money(effect)}` : isCall && effect.amount === '0' ? (isSignature ? 'Signature' : 'Contract call') : money(effect);
  return effects > 1 ? `${first} and ${effects - 1} more` : first;
}

/** How far the gate's clock is ahead of this machine's. */
let aheadMs = 0;

/** @param {HTMLElement} element */
function tick(element) {
  const seconds = Math.max(0, Math.floor((Date.parse(element.dataset.until ?? '') - Date.now() - aheadMs) / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  say(element, hours > 0 ? `${hours} h ${minutes} min left` : minutes > 0 ? `${minutes} min left` : `${seconds} s left`);
  element.classList.toggle('soon', seconds < SOON_SECONDS);
  return element;
}

/** @param {Brief} brief */
export const timeLeft = ({ expiresAt }) => expiresAt && tick(h('span', { class: 'left', 'data-until': expiresAt }));

/** @param {string} now the gate's time */
export function tickAll(now) {
  aheadMs = Date.parse(now) - Date.now();
  for (const element of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll('[data-until]'))) tick(element);
}
