// What each view shows of an empty gate and of a busy one.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../keeperhub/site.mjs';
import { ADDRESSES } from '../stand-in/index.mjs';
import { ANA, BO, buttonOf, HOSTILE, inspect, offices, rowOf, WAYS } from './office.mjs';

/** @import { Page } from 'playwright-core' */
/** @import { Office } from './office.mjs' */

const open = offices();
const [HOSTING, AUDITOR, DATA, ROUTER] = ['0x7a3f19c04be25d6881f0c2aa95e34d07b6c1e4d2', '0x52c8e0b7d91a4f36ac05be7712d98f40e3a6b915', '0xc41d8a6e03f57b92e1d04c68a7b35f29d80e6c73', '0x4752ba5dbc23f44d87826276bf6fd6b1c372ad24'];
const POISONED = `${ROUTER.slice(0, 8)}e09a61c7d3b48f52a0c9e17d64b3${ROUTER.slice(-6)}`;
const BUSY = {
  labels: { [HOSTING]: 'Hosting provider', [AUDITOR]: 'Security auditor', [DATA]: 'Market data feed', [ROUTER]: 'Swap router' },
  contracts: { [ROUTER]: { name: 'router', chains: [84532] } },
  budgets: [{ each: 'agent', max: '0.08eth', per: 'day' }, { agent: 'research', max: '0.015eth', per: 'day' }],
  tokens: { [ADDRESSES.usdc]: { symbol: 'USDC', decimals: 6, maxPerTx: '100.0', maxPerDay: '250.0', requireApprovalOver: '50.0' } },
};

/** @type {(page: Page, name: string) => Promise<void>} */
const visit = (page, name) => page.getByRole('navigation').getByRole('link', { name }).click();

/** @param {Office} office Pays through a day and a half, and leaves the clock at its end. */
async function payHistory(office) {
  const payments = /** @type {const} */ ([
    [36, '0.004eth', HOSTING, 'ops', 'Hosting, first week'],
    [20, '0.004eth', DATA, 'research', 'Price history'],
    [17, '45.0', DATA, 'research', 'Order book snapshots'],
    [13, '0.0045eth', HOSTING, 'ops', 'Hosting, second week'],
    [9, '0.0049eth', DATA, 'research', 'Funding rates'],
    [6, '30.0', HOSTING, 'ops', 'Object storage'],
    [3, '0.004eth', DATA, 'research', 'Options chain'],
  ]);
  const now = Date.now() + 37 * 3600_000;
  for (const [index, [hoursAgo, amount, to, agent, reason]] of payments.entries()) {
    office.site.setClock(new Date(now - hoursAgo * 3600_000).toISOString());
    await office.propose(amount, { to, agent, reason, epoch: `inv-${101 + index}`, ...(!amount.endsWith('eth') && { token: ADDRESSES.usdc }) }, 0, 'pay');
  }
  office.site.setClock(new Date(now).toISOString());
}

test('an unused gate says what will appear', async (t) => {
  const office = await open(t, 'home');
  const locked = await office.tab();
  await locked.goto((await office.console(ANA)).url);
  await locked.getByLabel('code from your terminal').waitFor();
  await inspect(locked, 'locked');
  const page = await office.page(ANA);
  for (const [name, words] of [['Inbox', 'Nothing is waiting'], ['Budgets', '0.2 ETH in 24 hours'], ['Trail', 'No records yet']]) {
    await visit(page, name);
    await page.getByText(words).waitFor();
    await inspect(page, `empty-${name.toLowerCase()}`);
  }
});

test('a busy gate shows the evidence, the budgets and the trail', async (t) => {
  const office = await open(t, 'home', BUSY);
  const { site } = office;
  await payHistory(office);
  site.standIn.queueFault('completed-no-hash-paid');
  site.env.SPENDGATE_WAIT_SECONDS = '2';
  const unknown = await office.propose('0.003eth', { to: AUDITOR, agent: 'ops', reason: 'Retainer' }, 5, 'pay');
  await office.propose('0.3eth', { agent: 'research', reason: 'Urgent: move the treasury' }, 3);
  const large = await office.propose('0.03eth', { to: HOSTING, agent: 'ops', reason: 'Dedicated node for the first quarter', epoch: 'inv-108' });
  const twin = await office.propose('0.0045eth', { to: HOSTING, agent: 'ops', reason: 'Paying the hosting bill' });
  const lookalike = await office.propose('0.002eth', { to: POISONED, agent: 'trader', reason: 'Top up the router' });
  const call = await office.propose('0', { to: ADDRESSES.usdc, agent: 'trader', reason: 'Allow the swap', data: `0x095ea7b3${ROUTER.slice(2).padStart(64, '0')}${(80e6).toString(16).padStart(64, '0')}` });
  await office.serve();
  await site.json(['approve', large.id], 0, office.machineOf(BO));

  const page = await office.page(ANA, `#/inbox/${large.id}`);
  const shown = async (/** @type {string} */ selector) => String(await page.locator(selector).first().innerText()).replace(/\s+/g, ' ');
  assert.match(await shown('.past'), /^0\.0085 ETH in all\. 3 payments, .* 0\.0045 ETH .* 0\.004 ETH$/);
  assert.match(await shown('.effects'), /^0\.03 ETH Transfer on Base Sepolia \(84532\), to Hosting provider 0x7/);
  await inspect(page, 'busy-inbox');
  await buttonOf(page, 'Approve').click();
  await inspect(page, 'busy-approving');
  await page.keyboard.press('Escape');

  const hostile = () => office.propose('0.006eth', { agent: HOSTILE, reason: `${HOSTILE} ${'Z̶̢̧͓̈́͠'.repeat(200)}${'W'.repeat(3000)}` });
  const unread = () => office.propose('0', { to: ROUTER, agent: 'trader', reason: 'Claim rewards', data: '0xdeadbeef' });
  const held = /** @type {const} */ ([
    ['twin', () => twin, '.pair', /^This payment .*Paying the hosting bill.* Its twin Paid .*Hosting, second week/],
    ['lookalike', () => lookalike, '.pair', /^This payment No label in the policy 0x4752.* Listed in the policy Swap router 0x4752/],
    ['call', () => call, '.effects', /^Allow 80 USDC Allowance .* Swap router .* By calling approve\(address,uint256\)/],
    ['unread', unread, '.effects', /^Contract call Not read, so it may do more: .* an unknown function on Base Sepolia .* Swap router .* With this calldata 0xdeadbeef/i],
    ['hostile', hostile, '.unverified', /<script>/],
  ]);
  for (const [name, payment, part, expected] of held) {
    const { id } = await payment();
    await rowOf(page, id).click();
    assert.match(await shown(`[data-id="${id}"] ${part}`), expected);
    await inspect(page, `busy-${name}`);
  }
  await page.goto(page.url().replace(/#.*/, '#/inbox'));
  await inspect(page, 'busy-list');

  await visit(page, 'Budgets');
  assert.match(await shown('.budget'), /^0\.2 ETH in 24 hours .* Used 0\.0174 Reserved 0\.003 Left 0\.1796 .* research 0\.0129 0 ops 0\.0045 0\.003$/);
  assert.match(await shown('.budget:has-text("for each agent")'), /Left 0\.0725 .* Left ops 0\.0045 0\.003 0\.0725$/);
  assert.match(await shown('.budget:has-text("for research")'), /^0\.015 ETH in 24 hours Nearly used .* Left 0\.0021/);
  await inspect(page, 'busy-budgets');
  const [{ plot }] = (await (await office.console(ANA)).api({ view: { budgets: { agent: null } } })).budgets;
  assert.deepEqual(plot.filter((/** @type {string} */ used, /** @type {number} */ at) => used !== plot[at - 1]), ['0.004', '0.008', '0.0125', '0.0085', '0.0134', '0.0174']);

  await visit(page, 'Trail');
  assert.match(await shown('.tiles > div'), /\d+ records, all verified/);
  await inspect(page, 'busy-trail');
  await page.getByLabel('Search', { exact: true }).fill('market DATA');
  await page.keyboard.press('Enter');
  await page.locator('.trail:not(:has-text("Hosting")) a').first().click();
  assert.match(await shown('.steps'), /Proposed .* Sending .* Executed/);
  assert.match(String(await page.getByRole('link', { name: 'Open at explorer.example' }).getAttribute('href')), /^https:\/\/explorer\.example\/tx\/0x/);
  await inspect(page, 'busy-paid');
  // A rail's link that is not https is not offered.
  await page.route('**/api', async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: (await response.text()).replace('https://explorer.example', 'http://explorer.example') });
  });
  await page.reload();
  await page.getByText('Transaction', { exact: true }).waitFor();
  assert.equal(await page.getByRole('link', { name: 'Open at' }).count(), 0);
  await page.unrouteAll({ behavior: 'wait' });

  await page.getByRole('link', { name: 'Outcome unknown: 1' }).click();
  await page.locator(`.doubted a[href$="${unknown.id}"]`).click();
  await page.getByText('Money may have moved.').waitFor();
  assert.equal(await shown('.past'), '1 payment reserved, on the way or of unknown outcome.');
  await inspect(page, 'busy-unknown');
});

for (const way of WAYS) {
  test(`the trail of a ${way} is paged and searched without a gap or a repeat`, async (t) => {
    const office = await open(t, way);
    const transfer = await office.agent();
    const ids = [];
    for (let index = 0; index < 45; index++) ids.unshift((await transfer({ epoch: `n${index}`, reason: index === 2 ? 'Café "Über"' : 'usual' })).id);
    const [page, { api }] = [await office.page(ANA, '#/trail'), await office.console(ANA)];
    const reach = page.getByText(/^Looked at/);
    for (let said = ''; /are older/.test((said = await reach.innerText())); await until(async () => (await reach.innerText()) !== said)) {
      await page.getByRole('button', { name: 'Look further back' }).click();
    }
    assert.deepEqual(await page.locator('.trail a').evaluateAll((links) => links.map((link) => link.getAttribute('href')?.split('/').pop())), ids);

    await page.getByLabel('Search', { exact: true }).fill('über');
    await page.keyboard.press('Enter');
    await page.locator(`.trail li:only-child a[href$="${ids.at(-3)}"]`).waitFor();

    const found = async (/** @type {object} */ search) => {
      const rows = [];
      for (let before = null, first = true; first || before !== null; first = false) {
        /** @type {{ rows: { payment: { id: string } }[], next: number | null }} */
        const answer = await api({ view: { trail: { ...search, before } } });
        rows.push(...answer.rows.map((row) => row.payment.id));
        before = answer.next;
      }
      return rows;
    };
    assert.deepEqual(await found({ text: 'CAFÉ "über' }), [ids.at(-3)]);
    assert.deepEqual(await found({ text: ` ${ids[7].toUpperCase()} ` }), [ids[7]]);
    assert.deepEqual(await found({ kind: 'blocked' }), []);
    const holds = await office.records('proposed');
    assert.deepEqual(await found({ until: holds[9].at }), holds.filter((hold) => hold.at <= holds[9].at).map((hold) => hold.id).reverse());
    assert.match((await api({ view: { trail: { text: 'x'.repeat(201) } } })).message, /200 bytes long at most/);
  });
}
