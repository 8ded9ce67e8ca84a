// Each budget: used, reserved and left, over time and by agent.

import { empty, fill, h, svg } from './dom.js';
import { ask, causeOf } from './gate.js';
import { chain, figure, labelOf, moment, plural, span } from './wording.js';

/** @import { Budget, Budgets, Figures, Labels, View } from './gate.js' */

const REFRESH_MS = 5000;
const NEARLY_USED = 0.8;

/** @type {(amount: string, budget: Budget) => number} For drawing only: figures are never computed here. */
const share = (amount, { cap }) => (Number(amount) > 0 ? Math.min(Number(amount) / Number(cap), 1000) : 0);

/** @type {(figures: Figures, budget: Budget) => SVGElement} */
function bar({ used, reserved }, budget) {
  const [usedShare, reservedShare] = [share(used, budget), share(reserved, budget)];
  const parts = [svg('rect', { class: 'used', width: usedShare, height: 1 }), svg('rect', { class: 'reserved', x: usedShare, width: reservedShare, height: 1 })];
  return svg('svg', { class: 'bar', viewBox: '0 0 1 1', preserveAspectRatio: 'none', 'aria-hidden': 'true' }, ...parts);
}

/** @type {(budget: Budget, now: string) => HTMLElement} */
function plot(budget, now) {
  const shares = budget.plot.map((amount) => share(amount, budget));
  const [top, width] = [Math.max(1, ...shares), shares.length - 1];
  /** @param {number} value */
  const y = (value) => 100 - (100 * value) / top;
  const line = shares.map((value, x) => `${x ? 'L' : 'M'}${x} ${y(value)}`).join('');
  const drawing = svg(
    'svg',
    { viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `Used over time, from ${budget.plot[0]} to ${budget.figures.used}, against a cap of ${budget.cap}` },
    svg('path', { class: 'area', d: `${line}V100H0Z` }),
    svg('path', { class: 'cap', d: `M0 ${y(1)}H${width}` }),
    svg('path', { class: 'course', d: line }),
  );
  const [end, windowMs] = [Date.parse(now), budget.windowSeconds * 1000];
  const times = [1, 0.5].map((back) => moment(Math.max(0, end - windowMs * back)));
  const caption = h('figcaption', '', h('span', '', `Rolling total over ${span(budget.windowSeconds)}`), h('span', 'key', `Cap ${figure(budget.cap)}`));
  return h('figure', '', caption, drawing, h('div', 'axis', ...times, h('span', '', 'now')));
}

/** @param {Budget} budget */
function agents(budget) {
  const names = ['Agent', '', 'Used', 'Reserved', ...(budget.isEachAgents ? ['Left'] : [])];
  const rows = budget.agents.map((part) => {
    const amounts = [part.used, part.reserved, ...(budget.isEachAgents ? [part.left ?? ''] : [])];
    return h('tr', '', h('th', { scope: 'row' }, h('bdi', '', part.agent)), h('td', '', bar(part, budget)), ...amounts.map((amount) => h('td', '', figure(amount))));
  });
  return h('table', 'agents', h('thead', '', h('tr', '', ...names.map((name) => h(name ? 'th' : 'td', '', name)))), h('tbody', '', ...rows));
}

/** @type {(budget: Budget, now: string, labels: Labels) => HTMLElement} */
function card(budget, now, labels) {
  const { symbol, token, cap, figures, chainIds, isEachAgents, agent, payee, agentsNotLookedAt } = budget;
  const taken = share(figures.used, budget) + share(figures.reserved, budget);
  const whose = agent ? `for ${agent}` : payee ? `to ${labelOf(payee, labels) ?? payee}` : isEachAgents ? 'for each agent' : 'shared by all agents';
  const where = chainIds.length > 0 ? `, on ${chainIds.map(chain).join(', ')}` : '';
  /** @type {(name: string, amount: string) => HTMLElement} */
  const total = (name, amount) => h('div', name.toLowerCase(), h('dt', '', name), h('dd', '', figure(amount)));
  return h(
    'section',
    taken >= NEARLY_USED ? 'budget card nearly' : 'budget card',
    h('div', 'title', h('h2', '', `${figure(cap)} ${symbol || 'tokens'} in ${span(budget.windowSeconds)}`), taken >= NEARLY_USED && h('span', 'chip wait', taken >= 1 ? 'Used up' : 'Nearly used')),
    h('p', 'quiet', whose + where, !symbol && ` · token ${token}`, isEachAgents && !agent && figures.agent && h('bdi', '', `. Shown: ${figures.agent}`)),
    h('dl', 'totals', total('Used', figures.used), total('Reserved', figures.reserved), total('Left', figures.left ?? '')),
    bar(figures, budget),
    budget.plot.some((used) => used !== '0') ? plot(budget, now) : h('p', 'quiet unplotted', 'Nothing has been spent lately.'),
    !agent && budget.agents.length > 0 && agents(budget),
    agentsNotLookedAt > 0 && h('p', 'quiet', `${plural(agentsNotLookedAt, 'more agent')} not looked at: give a name above.`),
  );
}

/** @type {(query: URLSearchParams) => View} */
export function budgets(query) {
  const agent = query.get('agent') || null;
  const name = h('input', { type: 'search', value: agent ?? '', placeholder: 'An agent’s name', 'aria-label': 'Agent', autocomplete: 'off' });
  const [form, cards] = [h('form', 'search', name, h('button', '', 'Show its part')), h('div', 'budgets')];
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    location.hash = `#/budgets?${new URLSearchParams({ agent: name.value.trim() })}`;
  });
  let loadedAt = 0;
  async function load() {
    loadedAt = Infinity;
    try {
      const { budgets, now, labels } = /** @type {Budgets} */ (await ask({ view: { budgets: { agent } } }));
      fill(cards, ...budgets.map((budget) => card(budget, now, labels)), budgets.length === 0 && empty('No budgets', 'The policy in force describes none.'));
    } catch (error) {
      fill(cards, empty('The budgets cannot be shown', causeOf(error)));
    }
    loadedAt = performance.now();
  }
  load();
  return { element: h('div', 'page', form, cards), update: () => performance.now() - loadedAt > REFRESH_MS && load() };
}
