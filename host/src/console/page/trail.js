// The audit trail, newest first.

import { button, empty, fill, h, say } from './dom.js';
import { ask, causeOf } from './gate.js';
import { cause, figure, gist, labelOf, moment, plural, sentence, stateChip } from './wording.js';

/** @import { Child } from './dom.js' */
/** @import { Chain, Labels, Pulse, Trail, View } from './gate.js' */

const KINDS = [['payments', 'Payments'], ['held', 'Holds'], ['blocked', 'Blocks'], ['answers', 'Approvals and rejections'], ['unknown', 'Outcome unknown'], ['gate', 'Changes to the gate'], ['records', 'Every record']];

/** @type {(title: string, value: Child, detail: Child) => HTMLElement} */
const tile = (title, value, detail) => h('div', 'card', h('h3', '', title), h('strong', '', value), h('p', 'quiet', detail));

/** @type {(chain: Chain, pulse: Pulse) => HTMLElement[]} */
function tiles({ records, head, checked, flaw }, { bundle, gate, approvers }) {
  const expiry = bundle.expiresAt && h('span', '', ', until ', moment(bundle.expiresAt));
  const chain = flaw
    ? tile('Hash chain', h('span', 'chip alarm', 'Damaged'), flaw)
    : tile('Hash chain', records ? `${plural(records, 'record')}, ${checked === records ? 'all' : `last ${checked}`} verified` : 'No records yet', head && h('span', { class: 'mono', title: head }, `head ${head}`));
  chain.classList.toggle('flawed', Boolean(flaw));
  return [
    chain,
    tile('Active bundle', h('bdi', '', bundle.version > 0 ? `${bundle.name}, version ${bundle.version}` : 'Unsigned policy', expiry), h('span', { class: 'mono', title: bundle.policyVersion }, bundle.policyVersion)),
    tile('Gate', plural(approvers.length, 'approver'), h('span', { class: 'mono', title: gate }, gate)),
  ];
}

/** @type {(row: Trail['rows'][number], isOfPayments: boolean, labels: Labels) => HTMLElement} */
function row({ seq, at, event, detail, payment }, isOfPayments, labels) {
  const when = h('span', 'when quiet', at && moment(at), h('span', '', `#${seq}`));
  if (!payment) {
    const what = h('span', 'what wide', h('strong', '', sentence(event)), h('bdi', 'quiet', detail));
    return h('li', event === 'altered' ? 'doubted' : '', h('div', '', when, what));
  }
  const payee = payment.effect?.counterparty ?? '';
  const label = labelOf(payee, labels);
  const said = payment.state === 'blocked' ? payment.heldFor.map(cause).join(', ') : payment.reason && `“${payment.reason}”`;
  const what = h('span', 'what', h('strong', '', gist(payment)), h('bdi', 'quiet', payment.agent));
  const whom = h('span', 'whom', h('span', '', label && h('bdi', 'label', label), h('span', 'mono', payee)), h('bdi', 'quiet', isOfPayments ? said : detail));
  const state = isOfPayments || payment.inDoubt ? stateChip(payment) : null;
  const chips = h('span', 'chips', !isOfPayments && h('span', 'chip plain', sentence(event)), state);
  return h('li', payment.inDoubt ? 'doubted' : '', h('a', { href: `#/payment/${payment.id}` }, when, what, whom, chips));
}

/** @param {string | null} time in the form that a `datetime-local` field takes */
function local(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? '' : new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** @param {{ kind: string, text: string, until: string | null }} search */
function searchForm(search) {
  const text = h('input', { type: 'search', value: search.text, placeholder: 'Address, label, id, hash, agent or reason', 'aria-label': 'Search', autocomplete: 'off' });
  const kind = h('select', { 'aria-label': 'Among' }, ...KINDS.map(([value, name]) => h('option', { value, selected: value === search.kind }, name)));
  const until = h('input', { type: 'datetime-local', value: local(search.until) });
  const form = h('form', { class: 'search', role: 'search' }, text, kind, h('label', '', 'Up to', until), h('button', '', 'Search'));
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const end = until.value && new Date(new Date(until.value).getTime() + 59_999).toISOString();
    // The time of asking makes the same search a new one.
    location.hash = `#/trail?${new URLSearchParams({ text: text.value, kind: kind.value, until: end, asked: String(Date.now()) })}`;
  });
  return { form, text };
}

/** @type {(query: URLSearchParams, pulse: Pulse) => View} */
export function trail(query, pulse) {
  const search = { kind: query.get('kind') ?? 'payments', text: query.get('text') ?? '', until: query.get('until') || null };
  const isOfPayments = ['payments', 'unknown'].includes(search.kind);
  const { form, text } = searchForm(search);
  const [summary, list, none, reach] = [h('div', 'tiles'), h('ul', { class: 'trail', 'aria-label': 'Trail' }), h('div'), h('p', { class: 'quiet', role: 'status' })];
  let isLooking = false;
  const more = button('Look further back', '', () => (more.ariaBusy ? (isLooking = false) : look()));
  const element = h('div', 'page', summary, form, h('div', 'card', list, none), h('div', 'reach', reach, more));
  const shown = new Set();
  /** @type {number | null} */
  let before = null;
  let scanned = 0;

  /** Resolves to whether the page that it loads has nothing, with older records left. */
  async function load() {
    try {
      const page = /** @type {Trail} */ (await ask({ view: { trail: { ...search, before } } }));
      if (page.chain) fill(summary, ...tiles(page.chain, pulse));
      const fresh = page.rows.filter(({ payment }) => !isOfPayments || !shown.has(payment?.id));
      for (const { payment } of fresh) if (payment) shown.add(payment.id);
      list.append(...fresh.map((each) => row(each, isOfPayments, page.labels)));
      [before, scanned, more.hidden] = [page.next, scanned + page.scanned, page.next === null];
      const advice = before !== null ? 'Older records have not been looked at yet.' : scanned > 0 || search.text ? 'Try other words, or every record.' : 'What the gate decides and does is listed here.';
      fill(none, list.childElementCount === 0 && empty(before === null ? 'Nothing to show' : 'Nothing so far', advice));
      say(reach, scanned === 0 ? '' : `Looked at ${plural(scanned, 'record')}${before === null ? ', back to the start' : `; ${figure(before)} are older`}.`);
      return fresh.length === 0 && before !== null;
    } catch (error) {
      fill(none, empty('The trail cannot be shown', causeOf(error)));
      return false;
    }
  }

  /** Goes on until something is found, it is told to stop or another view is on show. */
  async function look() {
    [isLooking, more.ariaBusy] = [true, 'true'];
    while ((await load()) && isLooking && element.isConnected) say(more, 'Stop looking');
    say(more, 'Look further back');
    more.ariaBusy = null;
  }

  more.hidden = true;
  look();
  if (query.has('asked')) queueMicrotask(() => text.focus());
  return { element };
}
