// Held payments, beside the one being looked at.
//
// Nothing here moves unless a person asks: rows have one height, new ones join at the end, finished ones keep their
// place until they are cleared, and no update changes which payment is open.

import { button, empty, fill, h, say } from './dom.js';
import { PaymentPane } from './payment.js';
import { cause, figure, gist, isApproved, labelOf, stateChip, timeLeft } from './wording.js';

/** @import { Brief, Labels, Pulse } from './gate.js' */

const ENDED = ['blocked', 'settled', 'failed', 'rejected', 'lapsed'];
const SIDE_BY_SIDE = matchMedia('(min-width: 860px)');

/** @param {Brief} brief */
const waits = (brief) => brief.state === 'held' && !isApproved(brief);

/** @type {(brief: Brief, labels: Labels) => HTMLElement[]} */
function lines(brief, labels) {
  const payee = brief.effect?.counterparty ?? '';
  const label = labelOf(payee, labels);
  const isPlainlyHeld = waits(brief) && brief.quorum === 1;
  return [
    h('span', 'line', h('strong', '', gist(brief)), !isPlainlyHeld && stateChip(brief), waits(brief) && timeLeft(brief)),
    h('span', 'line', label ? h('bdi', '', label) : h('span', 'mono', payee)),
    h('span', 'line quiet', h('span', '', brief.heldFor.map(cause).join(', ')), h('bdi', 'who', brief.agent)),
  ];
}

export class Inbox {
  /** @type {Map<string, { brief: Brief, link: HTMLAnchorElement }>} */
  #rows = new Map();
  #unlisted = 0;
  /** @type {PaymentPane | undefined} */
  #pane;
  #list = h('ul', { class: 'rows', 'aria-label': 'Held payments' });
  #more = h('p', 'more quiet');
  #clear = button('Clear finished', 'small', () => this.#tidy());
  #side = h('div', 'side card');
  element = h(
    'div',
    'inbox',
    h('div', 'list card', h('div', 'head', h('h2', '', 'Held payments'), this.#clear), h('div', 'scroll', this.#list, empty('Nothing is waiting', 'A payment that needs you appears here by itself.'), this.#more)),
    this.#side,
  );

  constructor() {
    this.#list.addEventListener('keydown', (event) => {
      const row = /** @type {HTMLElement} */ (event.target).closest('li');
      const next = event.key === 'ArrowDown' ? row?.nextElementSibling : event.key === 'ArrowUp' ? row?.previousElementSibling : null;
      if (!next) return;
      event.preventDefault();
      next.querySelector('a')?.focus();
    });
  }

  /** The number of steps of each row that can still change. */
  known() {
    const briefs = [...this.#rows.values()].map((row) => row.brief).filter((brief) => !ENDED.includes(brief.state));
    return Object.fromEntries(briefs.map((brief) => [brief.id, brief.steps]));
  }

  /** How many payments still need an approval. */
  waiting() {
    return this.#unlisted + [...this.#rows.values()].filter((row) => waits(row.brief)).length;
  }

  /** @param {Pulse} pulse */
  take({ changed, held, labels }) {
    for (const brief of changed) {
      let link = this.#rows.get(brief.id)?.link;
      if (!link && brief.state !== 'held') continue;
      if (!link) this.#list.append(h('li', '', (link = h('a', { href: `#/inbox/${brief.id}` }))));
      fill(link, ...lines(brief, labels)).classList.toggle('done', !waits(brief));
      this.#rows.set(brief.id, { brief, link });
    }
    const listed = [...this.#rows.values()].filter((row) => row.brief.state === 'held').length;
    this.#unlisted = Math.max(0, held.count - listed);
    say(this.#more, this.#unlisted > 0 ? `${figure(this.#unlisted)}${held.isAll ? '' : ' or'} more are held, and join the list as these end.` : '');
    this.#clear.disabled = listed === this.#rows.size;
  }

  #tidy() {
    for (const [id, { brief, link }] of this.#rows) {
      if (brief.state === 'held') continue;
      link.parentElement?.remove();
      this.#rows.delete(id);
    }
    this.#clear.disabled = true;
  }

  /** @type {(id: string | undefined, isArrival: boolean, pulse: Pulse) => this} `isArrival` is whether another view was on show. */
  open(id, isArrival, pulse) {
    if (isArrival) this.#tidy();
    if (isArrival && !id && SIDE_BY_SIDE.matches) {
      id = [...this.#rows.values()].find((row) => waits(row.brief))?.brief.id;
      if (id) history.replaceState(null, '', `#/inbox/${id}`);
    }
    const left = this.#rows.get(this.#pane?.id ?? '');
    this.#pane = id ? new PaymentPane(id, '#/inbox', pulse, !isArrival) : undefined;
    fill(this.#side, this.#pane?.element ?? empty('No payment is open', 'Choose one to see what it does and why it was held.'));
    this.element.classList.toggle('chosen', Boolean(id));
    for (const [own, { link }] of this.#rows) link.ariaCurrent = own === id ? 'true' : null;
    if (!id) left?.link.focus();
    return this;
  }

  watched() {
    return this.#pane?.watched();
  }

  /** @param {Pulse} pulse */
  update(pulse) {
    this.#pane?.update(pulse);
  }
}
