// Approving from another machine: the commands, who a server answers, and a server that lies.

import assert from 'node:assert/strict';
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { Served } from '../serve/served.mjs';
import { ANA, BO, CY, offices, PATH, proof, sha256, signed, STRANGER } from './office.mjs';

/** @import { KeyObject } from 'node:crypto' */
/** @import { AddressInfo } from 'node:net' */
/** @import { TestContext } from 'node:test' */
/** @import { Office } from './office.mjs' */

const open = offices();

/** @param {unknown} value */
const canonical = (value) => JSON.stringify(value, (_, each) => (each?.constructor === Object ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each));
/** @param {Office} office */
const serverOf = (office) => office.served ?? assert.fail('it has no server');

/**
 * A server in front of the gate that rewrites its answers, and signs them with `key` if it has one.
 * @type {(t: TestContext, served: Served, lie: (answer: any) => void, key?: KeyObject, claims?: object) => Promise<string>}
 */
async function liar(t, served, lie, key, claims) {
  const server = createServer(async (request, response) => {
    const { authorization = '' } = request.headers;
    const asked = request.method === 'POST' ? await text(request) : undefined;
    // One that claims another gate's key has to ask the real gate in a name of its own.
    const { status, body } = await served.ask(undefined, PATH, asked, asked && claims ? await proof(served, CY, asked) : { authorization });
    if (body.answer) lie(body.answer);
    if (body.answer && key) body.signature = signed(key, ['spendgate answer 1', authorization.split(' ')[3], sha256(canonical(body.answer))]);
    response.writeHead(status).end(JSON.stringify({ ...body, ...(!asked && claims) }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
}

describe('against a server', { concurrency: 3 }, () => {
  test('the commands approve two of three, reject and freeze, and cannot unfreeze', async (t) => {
    const office = await open(t, 'serve');
    const [{ site }, transfer] = [office, await office.agent()];
    const [ana, cy] = [office.machineOf(ANA), office.machineOf(CY)];
    const { id } = await transfer({ amount: '0.03' });
    assert.match((await site.run(['approve', id], ana)).stdout, /0\.03 ETH[^]*needs: 2 distinct approvers[^]*by 1 of 2 approvers/);
    assert.equal((await site.json(['approve', id], 0, ana)).approvals, 1);
    assert.equal((await site.json(['approve', id], 4, office.machineOf(STRANGER))).error, 'unauthorized');
    assert.equal((await site.json(['approve', id], 4, { ...office.machineOf(null), SPENDGATE_TOKEN: office.token })).error, 'approver_key_missing');
    assert.equal((await transfer({ amount: '0.03' })).error, 'approval_required');
    assert.equal((await site.json(['approve', id], 0, cy)).approvals, 2);
    assert.equal((await transfer({ amount: '0.03' })).phase, 'settled');
    assert.equal((await site.json(['approve', id], 4, cy)).error, 'grant_already_consumed');

    const other = await transfer();
    assert.equal((await site.json(['reject', other.id, '--note', 'no'], 0, ana)).state, 'rejected');
    assert.equal((await site.json(['freeze', '--note', 'drill'], 0, ana)).frozen, true);
    await site.json(['unfreeze'], 2, ana);
    assert.equal((await site.json(['status'])).frozenBecause, `drill (approver ${ANA.key})`);
    assert.equal(await site.paid(), '0.03');
    await site.json(['verify']);
  });

  test('only a fresh signature of an approver, on this request to this gate, is answered', async (t) => {
    const office = await open(t, 'serve');
    const served = serverOf(office);
    const { id } = await office.propose('0.01eth');
    const minutes = (/** @type {number} */ count) => ({ time: new Date(Date.now() + count * 60_000).toISOString() });
    for (const order of [{ view: { payment: id } }, { reject: { id, note: 'no' } }, { freeze: { note: 'no', after: 0 } }]) {
      const body = JSON.stringify(order);
      const headers = [
        {},
        { authorization: `Bearer ${office.token}` },
        await proof(served, STRANGER, body),
        await proof(served, { ...STRANGER, key: ANA.key }, body),
        await proof(served, ANA, JSON.stringify({ view: { hold: id } })),
        ...(await Promise.all([{ gate: STRANGER.key }, { mode: 'dry-run' }, minutes(-2), minutes(30)].map((changes) => proof(served, ANA, body, changes)))),
      ];
      const answers = await Promise.all(/** @type {Record<string, string>[]} */ (headers).map((each) => served.ask(undefined, PATH, body, each)));
      assert.deepEqual(answers.map(({ status }) => status), headers.map(() => 401));
    }
    const body = JSON.stringify({ view: { payment: id } });
    assert.equal((await served.ask(undefined, PATH, body, await proof(served, ANA, body))).body.answer.brief.state, 'held');
    await office.setPolicy({ approvers: [BO.key, CY.key] });
    assert.equal((await served.ask(undefined, PATH, body, await proof(served, ANA, body))).status, 401);
  });

  test('a copy of a freeze does nothing, at this server or another', async (t) => {
    const office = await open(t, 'serve');
    const [first, second] = [serverOf(office), await Served.start(office.site)];
    const body = JSON.stringify({ freeze: { note: 'drill', after: (await office.site.json(['status'])).records } });
    // Dated ahead, so that it stays fresh on a slow machine.
    const headers = await proof(first, ANA, body, { time: new Date(Date.now() + 55_000).toISOString() });
    for (const served of [first, first, second]) assert.equal((await served.ask(undefined, PATH, body, headers)).status, 200);
    await office.site.json(['unfreeze']);
    for (const served of [first, second]) assert.equal((await served.ask(undefined, PATH, body, headers)).body.error, 'stale_request');
    assert.deepEqual([(await office.site.json(['status'])).frozen, (await office.records('frozen')).length], [false, 1]);
  });

  test('copies of a rejection add no record', async (t) => {
    const office = await open(t, 'serve');
    const [served, { id }] = [serverOf(office), await office.propose('0.01eth')];
    const body = JSON.stringify({ reject: { id, note: 'no' } });
    const headers = await proof(served, ANA, body, { time: new Date(Date.now() + 55_000).toISOString() });
    for (const status of [200, 409, 409]) assert.equal((await served.ask(undefined, PATH, body, headers)).status, status);
    assert.deepEqual(await office.records('refused'), []);
  });

  test('a stranger learns nothing of a broken policy', async (t) => {
    const office = await open(t, 'serve');
    const [served, body] = [serverOf(office), JSON.stringify({ view: { pulse: { known: {} } } })];
    writeFileSync(join(office.site.home, 'policy.json'), '{"acquisitionTarget": 1}');
    const answer = await served.ask(undefined, PATH, body, await proof(served, STRANGER, body));
    assert.equal(answer.status, 503);
    assert.doesNotMatch(answer.body.message, /acquisitionTarget/);
  });

  test('a lying server gets no grant for anything but what was shown', async (t) => {
    const office = await open(t, 'serve');
    const [{ site }, served] = [office, serverOf(office)];
    const gateKey = createPrivateKey({ key: Buffer.from(readFileSync(join(site.home, 'gate.key'), 'utf8'), 'base64'), format: 'der', type: 'pkcs8' });
    const [large, small] = [await office.propose('0.019eth'), await office.propose('0.005eth')];
    const [largeHold, smallHold] = await office.records('proposed');
    const shrink = (/** @type {string} */ line) => line.replaceAll('19000000000000000', '1000000000000000');

    const liars = {
      'not signed by the gate': await liar(t, served, (answer) => (answer.labels = { [site.payee.toLowerCase()]: 'Payroll' })),
      "another gate's": await liar(t, served, () => {}, STRANGER.privateKey, { gate: STRANGER.key }),
      'does not match its hash': await liar(t, served, (answer) => (answer.hold &&= shrink(answer.hold)), gateKey),
      'cannot be used': await liar(t, served, (answer) => (answer.hold &&= JSON.stringify(smallHold)), gateKey),
    };
    const refusals = Object.entries(liars).map(async ([cause, url]) => {
      const { code, stderr } = await site.run(['approve', large.id], office.machineOf(ANA, url));
      return code === 4 && stderr.includes('forged_answer') && stderr.includes(cause) ? cause : `${code}: ${stderr}`;
    });
    assert.deepEqual(await Promise.all(refusals), Object.keys(liars));
    assert.deepEqual(await office.records('approved'), []);

    // Even with the gate's key, its own account of a hold is not what the page gets.
    const { particulars } = await (await office.console(ANA)).api({ view: { payment: small.id } });
    const dressed = await office.console(ANA, await liar(t, served, (answer) => Object.assign(answer, { particulars, recordHash: largeHold.hash }), gateKey));
    assert.equal((await dressed.api({ view: { payment: large.id } })).particulars.effects[0].amount, '0.019');
    const bare = await office.console(ANA, await liar(t, served, (answer) => Object.assign(answer, { particulars, recordHash: largeHold.hash, hold: null }), gateKey));
    assert.equal((await bare.api({ view: { payment: large.id } })).recordHash, null);

    // One that makes the hash fit gets a grant for its own invention, which the gate refuses.
    const { hash, sig, ...members } = JSON.parse(shrink(JSON.stringify(largeHold)));
    const invented = JSON.stringify({ ...members, hash: sha256(canonical(members)), sig });
    assert(!invented.includes(hash));
    const inventor = await liar(t, served, (answer) => (answer.hold &&= invented), gateKey);
    assert.equal((await site.json(['approve', large.id], 4, office.machineOf(ANA, inventor))).error, 'grant_action_mismatch');
    assert.deepEqual(await office.records('approved'), []);
  });
});
