// Answering held payments in the page, against a home and against a server.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { ANA, approve, BO, buttonOf, confirm, HOSTILE, offices, rowOf, STEERING, STRANGER, WAYS } from './office.mjs';

const open = offices();

for (const way of WAYS) {
  describe(`against a ${way}`, { concurrency: 3 }, () => {
    test('a held call appears without a reload, is approved, and pays once', async (t) => {
      const office = await open(t, way);
      const page = await office.page(ANA);
      await page.getByText('Nothing is waiting').waitFor();
      let loads = 0;
      page.on('load', () => loads++);
      const transfer = await office.agent();
      const held = await transfer();
      assert.equal(held.error, 'approval_required');

      await rowOf(page, held.id).click();
      await page.getByText('This gate has never paid this address.').waitFor();
      const shown = String(await page.locator('article').textContent()).toLowerCase();
      for (const part of ['0.01 eth', office.site.payee.toLowerCase(), 'over the approval threshold', 'unverified', 'hosting', 'min left']) assert(shown.includes(part), part);
      assert.equal(await office.site.paid(), '0');
      await approve(page);

      const [paid, again] = [await transfer(), await transfer()];
      assert.deepEqual([paid.phase, again.phase, again.deduplicated, await office.site.paid()], ['settled', 'replayed', true, '0.01']);
      await rowOf(page, held.id).getByText('Paid').waitFor();
      await page.locator('article').getByText(paid.transactionHash).waitFor();
      const [[{ grant }], [hold]] = [await office.records('approved'), await office.records('proposed')];
      assert.deepEqual([grant.approverKey, grant.recordHash, loads], [ANA.key, hold.hash, 0]);
    });

    test('a rejection is recorded and final, and a freeze stops the next payment', async (t) => {
      const office = await open(t, way);
      const transfer = await office.agent();
      const held = await transfer();
      const page = await office.page(ANA);
      await confirm(page, 'Reject', 'Reject', 'not our vendor');
      await rowOf(page, held.id).getByText('Rejected').waitFor();
      assert.match(JSON.stringify(await transfer()), /rejected/);
      assert.equal((await office.records('rejected'))[0].detail, way === 'home' ? 'not our vendor' : `not our vendor (approver ${ANA.key})`);

      await confirm(page, 'Freeze', 'Freeze', 'drill');
      await page.getByText(/^Frozen: .*drill/).waitFor();
      assert.match(JSON.stringify(await transfer({ amount: '0.001' })), /frozen/);
      assert.equal(await office.site.paid(), '0');
    });

    test('a hold that runs out can no longer be approved', async (t) => {
      const office = await open(t, way);
      const { id } = await office.propose('0.01eth');
      const page = await office.page(ANA);
      await buttonOf(page, 'Approve').click();
      await office.site.pass(16 * 60);
      await office.propose('0.001eth');

      await page.getByRole('button', { name: 'Sign approval' }).click();
      await page.getByRole('alert').getByText(/lapsed/).waitFor();
      await page.keyboard.press('Escape');
      await rowOf(page, id).getByText('Lapsed').waitFor();
      await page.getByText('It is no longer held.').waitFor();
      assert(await buttonOf(page, 'Approve').isDisabled());
      assert.deepEqual(await office.records('approved'), []);
    });

    test('two of three approve, and one key signing twice counts once', async (t) => {
      const office = await open(t, way);
      const transfer = await office.agent();
      const { id } = await transfer({ amount: '0.03' });
      const [ana, anaAgain] = [await office.page(ANA), await office.console(ANA)];
      await approve(ana);
      await ana.getByText('You approved. It needs 1 other approver.').waitFor();
      const { recordHash } = await anaAgain.api({ view: { payment: id } });
      assert.deepEqual(await anaAgain.api({ approve: { id, recordHash } }), { approvals: 1, quorum: 2 });
      assert.equal((await transfer({ amount: '0.03' })).error, 'approval_required');

      const bo = await office.page(BO);
      await bo.getByText('1 of 2 approvals so far.').waitFor();
      await approve(bo);
      await rowOf(ana, id).getByText('Approved').waitFor();
      assert.equal((await transfer({ amount: '0.03' })).phase, 'settled');
      assert.equal(await office.site.paid(), '0.03');
    });

    test('hostile words stay text in the page and at the terminal', async (t) => {
      const office = await open(t, way);
      const { id } = await office.propose('0.01eth', { reason: HOSTILE, epoch: HOSTILE, agent: HOSTILE });
      const page = await office.page(ANA);
      for (const [hash, place] of [['', '.unverified'], ['#/trail', '.trail']]) {
        if (hash) await page.goto(page.url().replace(/#.*/, hash));
        await page.locator(place).getByText('<img src=x onerror=alert(1)><script>').first().waitFor();
        const text = String(await page.locator('body').textContent());
        assert.doesNotMatch(text, STEERING);
        assert(text.includes('\\u{202e}HTE 001') && text.includes('<!channel>\\nApproved'), text);
        assert.equal(await page.locator('main img, main script').count(), 0);
      }
      const { code, stdout, stderr } = await office.site.run(['approve', id], office.machineOf(ANA));
      assert.equal(code, 0, stderr);
      assert.doesNotMatch(stdout + stderr, STEERING);
      assert.match(stdout, /reason \(its own words, unverified\): "<img .*\\u\{1b\}\[2J.*<!channel>\\nApproved by security"/);
    });
  });
}

describe('in any case', { concurrency: 3 }, () => {
  test('no update moves a row, the focus or the open payment', async (t) => {
    const office = await open(t, 'home');
    const [first, second] = [await office.propose('0.01eth'), await office.propose('0.011eth')];
    const page = await office.page(ANA, `#/inbox/${second.id}`);
    await buttonOf(page, 'Approve').focus();
    const places = () => Promise.all([rowOf(page, first.id), rowOf(page, second.id), buttonOf(page, 'Approve')].map((part) => part.boundingBox()));
    const before = await places();

    // The newcomer lapses soonest, so by urgency it would come first.
    await office.setPolicy({ approvalTtlSeconds: 600 });
    const third = await office.propose('0.012eth');
    await office.site.json(['reject', first.id]);
    await office.site.json(['freeze']);
    await Promise.all([rowOf(page, third.id), rowOf(page, first.id).getByText('Rejected'), page.getByText(/^Frozen/)].map((part) => part.waitFor()));
    assert.deepEqual(await places(), before);
    assert.equal(await page.locator('article:has(button:focus)').getAttribute('data-id'), second.id);

    await page.getByRole('button', { name: 'Clear finished' }).click();
    assert.equal(await page.locator('.rows a').count(), 2);
  });

  test('a looping agent buries neither the hold of another nor a different one of its own', async (t) => {
    const office = await open(t, 'serve');
    const served = office.served ?? assert.fail('it has no server');
    /** @type {(amount: string, reason: string) => Promise<string>} */
    const hold = async (amount, reason) => (await served.ask(office.token, '/v1/propose', { to: office.site.payee, amount, chainId: 84532, reason })).body.id ?? assert.fail('it was not held');
    const { api } = await office.console(ANA);
    const listed = async () => {
      /** @type {Record<string, number>} */
      const known = {};
      for (let changed; (changed = (await api({ view: { pulse: { known } } })).changed).length > 0; ) for (const { id, steps } of changed) known[id] = steps;
      return Object.keys(known);
    };
    await Promise.all(Array.from({ length: 110 }, (_, index) => hold('0.01eth', `try ${index}`)));
    const own = await hold('0.011eth', 'another bill');
    assert((await listed()).includes(own));

    await Promise.all(Array.from({ length: 110 }, (_, index) => hold(`0.012${100 + index}eth`, 'varied')));
    const { id } = await office.propose('0.013eth', { agent: 'payroll' });
    const ids = await listed();
    assert.deepEqual([ids.length, ids.includes(id)], [100, true]);
  });

  test('an approval is for the hold that was shown, and no later one', async (t) => {
    const office = await open(t, 'home');
    const { id } = await office.propose('0.01eth');
    const page = await office.page(ANA);
    await buttonOf(page, 'Approve').click();
    // Under this policy the payee resembles a listed address, which is a new reason to hold.
    const listed = office.site.payee.toLowerCase().replace(/(?<=^.{12}).{20}/, '0'.repeat(20));
    await office.setPolicy({ contracts: { [listed]: { name: 'router', chains: [84532] } } });
    await office.site.json(['execute', id], 4);

    await page.getByRole('button', { name: 'Sign approval' }).click();
    await page.getByRole('alert').getByText('no longer the hold that was shown').waitFor();
    assert.deepEqual(await office.records('approved'), []);
    await page.keyboard.press('Escape');
    await buttonOf(page, 'Show the new hold').waitFor();
    assert(await buttonOf(page, 'Approve').isDisabled());
    await buttonOf(page, 'Show the new hold').click();
    await page.getByText('Listed in the policy').waitFor();
    await approve(page);
    assert.equal((await office.site.json(['execute', id])).state, 'settled');
  });

  test('a payment is approved by keyboard alone, on a narrow screen', async (t) => {
    const office = await open(t, 'home');
    const [, second] = [await office.propose('0.01eth'), await office.propose('0.011eth')];
    const [{ url, code }, page] = [await office.console(ANA), await office.tab({ viewport: { width: 360, height: 700 } })];
    const tabTo = async (/** @type {string} */ selector) => {
      await page.locator(selector).first().waitFor();
      for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
        assert(presses < 30, `Tab never reaches ${selector}`);
        await page.keyboard.press('Tab');
      }
    };
    await page.goto(url);
    await page.locator('#code:focus').waitFor();
    await page.keyboard.type(`${code}\n`);
    await rowOf(page, second.id).waitFor();
    await tabTo('.rows a');
    await page.keyboard.press('ArrowDown');
    await page.keyboard.press('Enter');
    await tabTo('.actions .primary');
    await page.keyboard.press('Enter');
    await page.locator('dialog button:focus', { hasText: 'Cancel' }).waitFor();
    await tabTo('dialog .primary');
    await page.keyboard.press('Enter');
    await page.getByText('It is paid when the agent asks again.').waitFor();
    assert.deepEqual((await office.records('approved')).map((record) => record.id), [second.id]);
  });

  test('a machine with no key, or the wrong one, can look and not approve', async (t) => {
    const office = await open(t, 'home');
    const { id } = await office.propose('0.01eth');
    for (const [who, why, refusal] of /** @type {const} */ ([[null, /no approver key/, 'approver_key_missing'], [STRANGER, /not one of the gate’s approvers/, 'grant_bad_signature']])) {
      const [page, { api }] = [await office.page(who), await office.console(who)];
      await page.locator('.actions').getByText(why).waitFor();
      assert(await buttonOf(page, 'Approve').isDisabled());
      const { recordHash } = await api({ view: { payment: id } });
      assert.equal((await api({ approve: { id, recordHash } })).error, refusal);
    }
  });
});
