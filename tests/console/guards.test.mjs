// Who can use a console: only a page of its own origin that has the code.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { ANA, offices } from './office.mjs';

/** @import { AddressInfo } from 'node:net' */

const open = offices();
const FREEZE = JSON.stringify({ freeze: { note: 'by a stranger' } });

/** @type {(url: string, headers: Record<string, string>) => Promise<[number, string]>} Unlike `fetch`, it can set Host. */
async function freeze(url, headers) {
  const [response] = await once(request(`${url}api`, { method: 'POST', headers }).end(FREEZE), 'response');
  return [response.statusCode, JSON.parse(await text(response)).error];
}

test('a request needs the code, a loopback Host and no other Origin', async (t) => {
  const office = await open(t, 'home');
  const [{ url, code }, other] = [await office.console(ANA), await office.console(ANA)];
  const authorization = `Bearer ${code}`;
  /** @type {[Record<string, string>, number, string][]} */
  const refused = [
    [{}, 401, 'wrong_code'],
    [{ authorization: 'Bearer ' }, 401, 'wrong_code'],
    [{ authorization: `Bearer ${other.code}` }, 401, 'wrong_code'],
    [{ cookie: `code=${code}` }, 401, 'wrong_code'],
    [{ authorization, host: `rebound.example:${new URL(url).port}` }, 403, 'bad_host'],
    [{ authorization, origin: new URL(other.url).origin }, 403, 'bad_origin'],
    [{ authorization, origin: 'null' }, 403, 'bad_origin'],
  ];
  assert.deepEqual(await Promise.all(refused.map(async ([headers]) => [headers, ...(await freeze(url, headers))])), refused);
  assert.equal((await office.site.json(['status'])).frozen, false);
  assert.deepEqual(await freeze(url, { authorization: `Bearer ${code.toUpperCase()}` }), [200, undefined]);
  assert.deepEqual([(await office.site.json(['status'])).frozen, (await office.records('frozen')).length], [true, 1]);
});

test('the code is in no URL, cookie or referrer, and another port cannot frame or call the page', async (t) => {
  const office = await open(t, 'home');
  const [{ url, code }, page] = [await office.console(ANA), await office.tab()];
  /** @type {string[]} */
  const seen = [url];
  page.on('request', (asked) => seen.push(asked.url()));
  const neighbour = createServer((asked, response) => {
    seen.push(JSON.stringify(asked.headers));
    response.setHeader('content-type', 'text/html').end(`<iframe src="${url}"></iframe>`);
  });
  await once(neighbour.listen(0, '127.0.0.1'), 'listening');
  t.after(() => neighbour.close().closeAllConnections());

  const policy = (await page.goto(url))?.headers()['content-security-policy'];
  assert.match(String(policy), /^default-src 'none'; script-src 'self';/);
  await page.getByLabel('code from your terminal').fill('0000-0000');
  await page.keyboard.press('Enter');
  await page.getByText('not the code').waitFor();
  assert(await page.getByRole('navigation').isHidden());
  await page.getByLabel('code from your terminal').fill(` ${code} `);
  await page.keyboard.press('Enter');
  await page.getByRole('navigation').waitFor();
  await page.reload();
  await page.getByRole('navigation').waitFor();
  seen.push(page.url());
  await assert.rejects(page.evaluate('document.body.innerHTML = "<b>"'), /TrustedHTML/);

  const elsewhere = `http://127.0.0.1:${/** @type {AddressInfo} */ (neighbour.address()).port}/`;
  await page.evaluate(`location.href = '${elsewhere}'`);
  await page.waitForURL(elsewhere);
  assert.deepEqual(await page.evaluate('[document.referrer, document.cookie, sessionStorage.length, localStorage.length]'), ['', '', 0, 0]);
  assert(!seen.join().replaceAll('-', '').includes(code.replaceAll('-', '')));
  assert.deepEqual(page.frames().map((frame) => frame.url()), [elsewhere, 'chrome-error://chromewebdata/']);
  const call = `fetch('${url}api', { method: 'POST', headers: { authorization: 'Bearer ${code}' }, body: '${FREEZE}' })`;
  await assert.rejects(page.evaluate(call), /Failed to fetch/);
  assert.equal((await office.site.json(['status'])).frozen, false);
});
