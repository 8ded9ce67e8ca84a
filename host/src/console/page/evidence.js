// What a person needs to judge a payment.

import { facts, h, section } from './dom.js';
import { address, cause, chain, gist, labelOf, moment, money, plural, sentence, stateChip } from './wording.js';

/** @import { Child } from './dom.js' */
/** @import { Brief, Effect, Labels, Particulars, Past, Payment, Step } from './gate.js' */

const VERBS = new Map([['value_transfer', ['Transfer', 'to']], ['allowance', ['Allowance', 'to be taken later by']], ['trade', ['Trade', 'with']], ['external_payment', ['Payment for a service', 'to']]]);
const [FEW_LINES, FEW_CHARS] = [12, 500];
/** In place of the check's own words, which advise the agent. */
const COMPARISONS = new Map([
  ['possible-duplicate', 'Another payment does exactly the same. Approve only if both are meant.'],
  ['lookalike-recipient', 'It starts and ends like a listed address, as a poisoned one does.'],
]);

/** @type {(text: string, labels: Labels, unlike?: string) => HTMLElement} */
function party(text, labels, unlike) {
  const label = labelOf(text, labels);
  return h('div', 'party', label ? h('bdi', 'label', label) : h('span', 'quiet', 'No label in the policy'), address(text, unlike));
}

/** @type {(effect: Effect, labels: Labels) => HTMLElement} */
function effect(effect, labels) {
  const [kind, preposition] = VERBS.get(effect.class) ?? [sentence(effect.class), 'to'];
  const token = effect.token && h('p', 'quiet token', 'Token ', h('span', 'mono', effect.token));
  return h('div', 'effect', h('p', 'amount', effect.class === 'allowance' && 'Allow ', money(effect)), h('p', 'quiet', `${kind} on ${chain(effect.chainId)}, ${preposition}`), party(effect.counterparty, labels), token);
}

/** @type {(title: string, lines: string[]) => HTMLElement} It scrolls by itself, so that its length pushes nothing else out of sight. */
function verbatim(title, lines) {
  const list = h('ul', { tabindex: 0, 'aria-label': title }, ...lines.map((line) => h('li', 'mono', h('bdi', '', line))));
  const isLong = lines.length > FEW_LINES || lines.join('').length > FEW_CHARS;
  return h('div', 'signs', h('h3', '', title, isLong && ` (${plural(lines.length, 'line')}: scroll for all)`), list);
}

/** @type {(particulars: Pick<Particulars, 'effects' | 'call' | 'to' | 'signs'>, labels: Labels) => HTMLElement} What approving lets happen. */
export function effects({ effects, call, to, signs }, labels) {
  const unread = (call?.unread ?? []).map((part) => h('p', 'warning', h('strong', '', 'Not read, so it may do more: '), part));
  const moves = effects.filter((each) => !call || each.class === 'allowance' || each.amount !== '0');
  const isToken = moves.some((each) => each.token?.toLowerCase() === to.toLowerCase());
  const [name, chainId] = [h('code', '', call?.function ?? 'an unknown function'), effects[0]?.chainId];
  const callee = isToken ? [h('p', 'quiet', 'By calling ', name, ' at the token')] : [h('p', 'quiet', 'By calling ', name, chainId && ` on ${chain(chainId)},`, ' at'), party(to, labels)];
  const signed = signs && verbatim('Signs this, and sends no transaction', signs);
  const sent = !signs && call?.unread?.length ? verbatim(call.arguments ? 'With these arguments' : 'With this calldata', call.arguments ? [call.arguments] : (call.calldata.match(/^.{10}|.{1,64}/g) ?? [])) : null;
  const headline = moves.length !== 1 && h('p', 'amount', moves.length > 1 ? `${moves.length} effects in one call` : signs ? 'Signature' : call ? 'Contract call' : 'Unreadable request');
  // What was not read comes first, where no number of effects can push it out of sight.
  return h('div', moves.length > 1 ? 'effects several' : 'effects', headline, ...unread, ...moves.map((each) => effect(each, labels)), signed || (call && h('div', 'effect', ...callee)), sent);
}

/** @type {(text: string | null) => HTMLElement} */
const words = (text) => (text ? h('bdi', 'words', text) : h('span', 'quiet', 'none'));

/** @type {(detail: string, labels: Labels) => Child} The check names the stranger first, and then whom it resembles. */
function lookalike(detail, labels) {
  const [stranger, listed] = detail.match(/0x[0-9a-f]{40}/gi) ?? [];
  if (!stranger || !listed) return null;
  return h('div', 'pair stacked', h('div', '', h('h4', '', 'This payment'), party(stranger, labels, listed)), h('div', '', h('h4', '', 'Listed in the policy'), party(listed, labels, stranger)));
}

/** @type {(own: Brief, particulars: Particulars, twin: Brief) => HTMLElement} */
function twin(own, particulars, twin) {
  /** @type {(title: Child, brief: Brief, purpose: Pick<Particulars, 'agent' | 'reason' | 'epoch'>) => HTMLElement} */
  const side = (title, brief, { agent, reason, epoch }) =>
    h('div', '', h('h4', '', title, brief === twin && stateChip(brief)), facts([['Amount', gist(brief)], ['When', moment(brief.since)], ['Agent', words(agent)], ['Reason', words(reason)], ['Epoch', words(epoch)]]));
  return h('div', 'pair', side('This payment', own, particulars), side(h('a', { href: `#/payment/${twin.id}` }, 'Its twin'), twin, twin));
}

/** @type {(payment: Payment, particulars: Particulars) => Child} */
export function causes({ brief, twins, labels }, particulars) {
  const items = particulars.problems.map(({ name, detail }) => {
    const compared = name === 'lookalike-recipient' ? [lookalike(detail, labels)] : name === 'possible-duplicate' ? twins.map((other) => twin(brief, particulars, other)) : [];
    return h('li', '', h('strong', '', cause(name)), h('p', 'quiet', (compared.some(Boolean) && COMPARISONS.get(name)) || detail), ...compared);
  });
  return items.length > 0 && section(brief.state === 'blocked' ? 'Why it was blocked' : 'Why it was held', h('ul', 'causes', ...items));
}

/** @param {Pick<Particulars, 'agent' | 'reason' | 'epoch'>} purpose */
export function ownWords({ agent, reason, epoch }) {
  const said = facts([['Agent', words(agent)], ['Reason', words(reason)], ['Epoch', epoch && words(epoch)]]);
  return section('The agent’s own words, unverified', h('div', { class: 'unverified', tabindex: 0, role: 'group', 'aria-label': 'The agent’s words' }, said));
}

/** @type {(past: Past, isNamed: boolean, labels: Labels) => HTMLElement} */
function pastOf({ counterparty, count, pending, total, latest }, isNamed, labels) {
  const lines = latest.map((paid) => {
    const until = new Date(Date.parse(paid.at) + 999).toISOString();
    return h('li', '', h('a', { href: `#/trail?${new URLSearchParams({ text: counterparty.slice(2), until })}` }, moment(paid.at)), h('span', '', money(paid)));
  });
  const summary = count !== '0' && h('p', '', `${money(total)} in all. ${plural(count, 'payment')}, counting every asset.`);
  const underWay = pending !== '0' && h('p', 'warning', `${plural(pending, 'payment')} reserved, on the way or of unknown outcome.`);
  const never = !summary && !underWay && h('p', 'warning', 'This gate has never paid this address.');
  return h('div', 'past', isNamed && party(counterparty, labels), summary, underWay, never, lines.length > 0 && h('ul', '', ...lines));
}

/** @param {Payment} payment */
export function history({ past, payees, labels }) {
  const rest = payees > past.length && h('p', 'quiet', `${plural(payees - past.length, 'more payee')}: search the trail for each.`);
  return past.length > 0 && section(payees > 1 ? 'Past payments to these payees' : 'Past payments to this payee', ...past.map((each) => pastOf(each, payees > 1, labels)), rest);
}

/** @param {string | undefined} link a rail's word, so only https is followed, and the host is shown */
function explorer(link) {
  const url = URL.parse(link ?? '');
  return url?.protocol === 'https:' && h('a', { href: url.href, target: '_blank', rel: 'noopener noreferrer' }, `Open at ${url.host}`);
}

/** @param {Step} step */
const step = ({ seq, at, event, detail }) => h('li', '', at && moment(at), h('span', '', h('strong', '', sentence(event)), ' ', h('bdi', 'quiet', detail)), h('span', 'quiet', `#${seq}`));

/** @param {Payment} payment */
export function progress({ brief, steps, receipt, fee }) {
  const { transactionHash: hash, transactionLink: link, confirmed } = receipt;
  const onchain = facts([
    ['Transaction', hash && h('span', 'mono', hash)],
    ['Network fee', fee && `${['settled', 'failed'].includes(brief.state) ? '' : 'At most '}${fee} of the chain’s coin`],
    ['Explorer', explorer(link)],
    ['Onchain', hash && (confirmed ? 'Seen at the gate’s own node' : 'On the rail’s word only')],
  ]);
  const earlier = brief.steps > steps.length && h('p', 'quiet', `After ${plural(brief.steps - steps.length, 'earlier step')}:`);
  return section('Steps', earlier, h('ol', 'steps', ...steps.map(step)), onchain);
}

/** @type {(payment: Payment, particulars: Particulars) => HTMLElement} */
export function smallPrint({ brief, recordHash }, { consequences, call, actionHash, policyVersion }) {
  /** @type {[string, string | null | undefined][]} */
  const pairs = [['Payment', brief.id], ['Does', consequences.join('; ')], ['Arguments', call?.arguments], ['Calldata', call?.calldata], ['Action hash', actionHash], ['Record hash', recordHash], ['Policy', policyVersion]];
  return h('details', '', h('summary', '', call ? 'Calldata and hashes' : 'Id and hashes'), facts(pairs.map(([name, text]) => [name, text && h('span', 'mono', text)])));
}
