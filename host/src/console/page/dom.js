// Building the page from nodes. No text is ever parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function make(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  return fill(element, ...children);
}

/** @type {<E extends Element>(element: E, ...children: Child[]) => E} Replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes?: Attributes | string, ...children: Child[]) => HTMLElementTagNameMap[K]} A string for `attributes` is the class. */
export function h(tag, attributes = {}, ...children) {
  return make(document.createElement(tag), typeof attributes === 'string' ? { class: attributes || undefined } : attributes, children);
}

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export function svg(tag, attributes, ...children) {
  return make(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @type {(label: string, kind: string, onClick: () => unknown) => HTMLButtonElement} */
export function button(label, kind, onClick) {
  const element = h('button', { type: 'button', class: kind }, label);
  element.addEventListener('click', onClick);
  return element;
}

/** @type {(element: Element, text: string) => void} Leaves equal text alone, so that it is not announced again. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const section = (title, ...children) => h('section', '', h('h3', '', title), ...children);

/** @type {(pairs: [string, Child][]) => HTMLElement} Those with no value are left out. */
export const facts = (pairs) => h('dl', 'facts', ...pairs.flatMap(([name, value]) => (value ? [h('dt', '', name), h('dd', '', value)] : [])));

/** @type {(title: string, advice: string) => HTMLElement} */
export const empty = (title, advice) => h('div', 'empty', h('strong', '', title), h('p', '', advice));
