// The frame: the lock, the views' addresses, and the pulse that keeps the page live.

import { budgets } from './budgets.js';
import { confirmed } from './dialog.js';
import { fill, h, say } from './dom.js';
import { ask, causeOf, hasCode, Locked, useCode } from './gate.js';
import { Inbox } from './inbox.js';
import { paymentPage } from './payment.js';
import { trail } from './trail.js';
import { atLeast, tickAll } from './wording.js';

/** @import { Pulse, View } from './gate.js' */

const PULSE_MS = 1000;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [code, freeze] = [/** @type {HTMLInputElement} */ (part('code')), /** @type {HTMLButtonElement} */ (part('freeze'))];
const inbox = new Inbox();
/** @type {Pulse | undefined} */
let pulse;
/** @type {View | undefined} */
let view;
/** @type {{ hash: string, view: View } | undefined} The trail that the payment on show was opened from. */
let origin;

/** @param {Pulse} pulse */
function route(pulse) {
  const { pathname, searchParams } = new URL(`${location.origin}/${location.hash.replace(/^#\/?/, '')}`);
  const [, name, id] = pathname.split('/');
  if (name === 'trail') {
    origin = origin?.hash === location.hash ? origin : { hash: location.hash, view: trail(searchParams, pulse) };
    view = origin.view;
  } else if (name === 'payment') {
    view = paymentPage(id, origin?.hash ?? '#/trail', pulse);
  } else {
    origin = undefined;
    view = name === 'budgets' ? budgets(searchParams) : inbox.open(id, view !== inbox, pulse);
  }
  if (part('view').firstChild !== view.element) fill(part('view'), view.element);
  const tab = `#/${view === inbox ? 'inbox' : name === 'payment' ? 'trail' : name}`;
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.getAttribute('href') === tab ? 'page' : null;
}

/** @type {(tone: string, words: string) => void} The strip keeps its height, so that nothing below it moves. */
function stand(tone, words) {
  part('strip').className = tone;
  part('standing').title = words;
  say(part('standing'), words);
}

/** @param {Pulse} pulse */
function frame({ frozen, mode, place, unknown }) {
  if (frozen !== null) stand('frozen', `Frozen: nothing is paid until “spendgate unfreeze” is run at the gate. ${frozen}`);
  else stand(mode, `${mode === 'live' ? 'Live' : 'Dry run, no money moves'} · ${place}`);
  freeze.disabled = frozen !== null;
  part('unknown').hidden = unknown.count === 0;
  say(part('unknown'), `Outcome unknown: ${atLeast(unknown)}`);
  const waiting = inbox.waiting();
  say(part('waiting'), waiting > 99 ? '99+' : waiting > 0 ? String(waiting) : '');
  document.title = waiting > 0 ? `(${waiting}) spendgate` : 'spendgate';
}

/** @param {string} problem */
function lock(problem) {
  [part('app').hidden, part('lock').hidden] = [true, false];
  say(part('lock-problem'), problem);
  code.focus();
}

async function beat() {
  try {
    const [known, watched] = [inbox.known(), view?.watched?.()];
    if (watched) known[watched.id] = Math.min(watched.steps, known[watched.id] ?? Infinity);
    pulse = /** @type {Pulse} */ (await ask({ view: { pulse: { known } } }));
    tickAll(pulse.now);
    inbox.take(pulse);
    if (view) view.update?.(pulse);
    else route(pulse);
    frame(pulse);
  } catch (error) {
    if (error instanceof Locked) return lock(error.message);
    stand('lost', `Not up to date: ${causeOf(error)}`);
  }
  [part('app').hidden, part('lock').hidden] = [false, true];
  setTimeout(beat, PULSE_MS);
}

part('lock').addEventListener('submit', (event) => {
  event.preventDefault();
  useCode(code.value);
  code.value = '';
  beat();
});
freeze.addEventListener('click', () => {
  const body = [
    h('p', '', 'Nothing more will be allowed or sent, for any agent. Payments that have already left are followed to their end.'),
    h('p', 'quiet', 'It cannot be undone from here: someone runs ', h('code', '', 'spendgate unfreeze'), ' at the gate’s home.'),
  ];
  confirmed({ title: 'Freeze this gate?', body, verb: 'Freeze', kind: 'primary danger', hasNote: true, order: (note) => ({ freeze: { note } }) });
});
for (const link of document.querySelectorAll('nav a, #unknown')) {
  // A link to where one already is loads that view afresh.
  link.addEventListener('click', () => {
    origin = undefined;
    if (pulse && link.getAttribute('href') === location.hash) route(pulse);
  });
}
addEventListener('hashchange', () => pulse && route(pulse));

if (hasCode()) beat();
else lock('');
