// Asking before anything is done.

import { button, h } from './dom.js';
import { ask, causeOf } from './gate.js';

/** @import { Child } from './dom.js' */

/**
 * Resolves to whether it was done. Focus starts on the note or on Cancel, so that a key held down confirms nothing.
 * @param {{ title: string, body: Child[], verb: string, kind: string, hasNote?: boolean, order: (note: string) => object }} question
 * @returns {Promise<boolean>}
 */
export function confirmed({ title, body, verb, kind, hasNote, order }) {
  const note = hasNote ? h('input', { name: 'note', maxlength: 2000, autocomplete: 'off', autofocus: true }) : undefined;
  const [problem, submit] = [h('p', { class: 'problem', role: 'alert' }), h('button', kind, verb)];
  const cancel = button('Cancel', '', () => dialog.close());
  cancel.autofocus = !note;
  const noted = note && h('label', '', 'Note for the record', note);
  const form = h('form', '', h('h2', { id: 'question' }, title), ...body, noted, problem, h('div', 'buttons', cancel, submit));
  const dialog = h('dialog', { 'aria-labelledby': 'question' }, form);
  dialog.addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && event.preventDefault());
  // The second click of a double click may land on a button that the first one brought up.
  submit.addEventListener('click', (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await ask(order(note?.value.trim() || 'no reason given'));
      dialog.close('done');
    } catch (error) {
      problem.textContent = causeOf(error);
      submit.disabled = false;
      cancel.focus();
    }
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'done');
    });
  });
}
