// One payment, and the answer to it.
//
// What it does is drawn once, from one hold, and Approve names that hold. Updates change only how far it has come.

import { confirmed } from './dialog.js';
import { button, empty, fill, h, say } from './dom.js';
import { causes, effects, history, ownWords, progress, smallPrint } from './evidence.js';
import { ask, causeOf } from './gate.js';
import { cause, gist, isApproved, moment, plural, stateChip, timeLeft } from './wording.js';

/** @import { Payment, Pulse, View } from './gate.js' */

/** @type {(payment: Payment, pulse: Pulse) => string | undefined} Why this machine cannot approve a hold. */
function hindrance({ brief }, { key, whyNoKey, approvers }) {
  if (!key) return `You can only look: ${whyNoKey}`;
  if (!approvers.includes(key)) return 'You can only look: this machine’s key is not one of the gate’s approvers.';
  return brief.approvedBy.includes(key) ? `You approved. It needs ${plural(brief.quorum - brief.approvedBy.length, 'other approver')}.` : undefined;
}

export class PaymentPane {
  /** @type {Payment | undefined} As it was drawn. */
  #shown;
  /** @type {Payment | undefined} */
  #latest;
  #pulse;
  #state = h('span', 'state');
  #title = h('h2', { class: 'unseen', tabindex: -1 }, 'Payment');
  #doubt = h('div');
  #progress = h('div');
  #body = h('div', 'scroll body');
  #advice = h('p', { role: 'status', tabindex: -1 });
  #redraw = button('Show the new hold', '', () => this.#load(true));
  #reject = button('Reject', 'danger', () => this.#answer('reject'));
  #approve = button('Approve', 'primary', () => this.#answer('approve'));
  #actions = h('div', { class: 'actions', hidden: true }, this.#advice, h('div', 'buttons', this.#redraw, this.#reject, this.#approve));

  /**
   * @param {string} id
   * @param {string} back where its way back leads
   * @param {Pulse} pulse
   * @param {boolean} takesFocus
   */
  constructor(id, back, pulse, takesFocus) {
    this.id = id;
    this.#pulse = pulse;
    const head = h('div', 'head', this.#title, h('a', { class: 'back', href: back }, '← Back'), this.#state);
    this.element = h('article', { class: 'payment', 'data-id': id }, head, this.#body, this.#actions);
    this.#load(true).then(() => takesFocus && this.#title.focus());
  }

  watched() {
    return this.#latest?.brief;
  }

  /** @param {Pulse} pulse */
  update(pulse) {
    this.#pulse = pulse;
    if (pulse.changed.some((brief) => brief.id === this.id)) this.#load(!this.#shown);
    else this.#offer();
  }

  /** @param {boolean} draws */
  async #load(draws) {
    try {
      const payment = /** @type {Payment} */ (await ask({ view: { payment: this.id } }));
      if (payment.brief.steps < (this.#latest?.brief.steps ?? 0)) return;
      this.#latest = payment;
      if (draws) this.#draw(payment);
      this.#follow(payment);
    } catch (error) {
      // The next pulse tries again for a payment that is on show.
      if (!this.#shown) fill(this.#body, empty('This payment cannot be shown', causeOf(error)));
    }
  }

  /** @param {Payment} payment */
  #draw(payment) {
    this.#shown = payment;
    const { brief, particulars, labels } = payment;
    const does = brief.isAnchor ? h('p', 'amount', gist(brief)) : effects(particulars ?? { effects: brief.effect ? [brief.effect] : [], call: null, signs: null, to: '' }, labels);
    const judged = particulars ? [causes(payment, particulars), ownWords(particulars)] : [!brief.isAnchor && ownWords(brief)];
    fill(this.#body, this.#doubt, does, ...judged, ...(brief.state === 'held' ? [history(payment), this.#progress] : [this.#progress, history(payment)]), particulars && smallPrint(payment, particulars));
  }

  /** @param {Payment} payment */
  #follow(payment) {
    const { brief, detail } = payment;
    fill(this.#state, stateChip(brief), timeLeft(brief) || moment(brief.since));
    const advice = ['It still counts against the budgets. At the gate, ', h('code', '', 'spendgate reconcile'), ' asks the rail again, and ', h('code', '', 'spendgate resolve'), ' records your own finding.'];
    fill(this.#doubt, brief.inDoubt && h('div', 'doubt', h('strong', '', 'Money may have moved. '), h('bdi', '', detail), h('p', '', ...advice)));
    fill(this.#progress, progress(payment));
    this.#offer();
  }

  #offer() {
    const [shown, latest] = [this.#shown, this.#latest];
    if (!shown || !latest) return;
    const { state, approvedBy } = latest.brief;
    const hasChanged = latest.recordHash !== null && latest.recordHash !== shown.recordHash;
    const quorum = shown.particulars?.quorum ?? 1;
    const hindered = latest.recordHash === null ? 'It is no longer held.' : hasChanged ? 'It was judged again, and is held anew.' : hindrance(latest, this.#pulse);
    // One more can still sign, since the policy may have raised the quorum meanwhile.
    const approved = !hasChanged && isApproved(latest.brief) && 'Approved. It is paid when the agent asks again.';
    say(this.#advice, approved || (hindered ?? (quorum > 1 ? `${approvedBy.length} of ${quorum} approvals so far.` : 'Your approval is enough.')));
    this.#actions.hidden = shown.recordHash === null && !hasChanged;
    this.#redraw.hidden = !hasChanged;
    this.#approve.disabled = hindered !== undefined;
    this.#reject.disabled = state !== 'held';
  }

  /** @param {'approve' | 'reject'} answer */
  async #answer(answer) {
    const [id, { particulars, recordHash, labels = {} }] = [this.id, { ...this.#shown }];
    if (!particulars) return;
    const does = effects(particulars, labels);
    const heldFor = h('p', 'warning', `Held for: ${[...new Set(particulars.problems.map(({ name }) => cause(name)))].join(', ')}`);
    const final = h('p', 'quiet', 'The same request will be refused from now on. The agent can read your note.');
    const isDone = await (answer === 'approve'
      ? confirmed({ title: 'Approve this payment?', body: [does, heldFor], verb: 'Sign approval', kind: 'primary', order: () => ({ approve: { id, recordHash } }) })
      : confirmed({ title: 'Reject this payment?', body: [does, final], verb: 'Reject', kind: 'primary danger', hasNote: true, order: (note) => ({ reject: { id, note } }) }));
    if (!isDone) return;
    this.#advice.focus();
    await this.#load(false);
  }
}

/** @type {(id: string, back: string, pulse: Pulse) => View} */
export function paymentPage(id, back, pulse) {
  const pane = new PaymentPane(id, back, pulse, true);
  return { element: h('div', 'alone card', pane.element), watched: () => pane.watched(), update: (pulse) => pane.update(pulse) };
}
