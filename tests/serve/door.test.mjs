// Where the server listens, whom it answers and how much.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent, asking } from './served.mjs';

const open = onSharedChain();

test('a request for another host, or from another site’s page, is refused', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site, ['--host', 'Gate.example']), await addAgent(site, 'billing')];
  const status = async (/** @type {object} */ headers) => {
    const [answer] = await once(request(`${served.url}/v1/status`, { headers: { authorization: `Bearer ${token}`, ...headers } }).end(), 'response');
    return answer.resume().statusCode;
  };
  for (const headers of [{}, { host: 'localhost:1' }, { host: 'gate.example' }, { origin: served.url }, { host: 'gate.example', origin: 'https://gate.example' }]) {
    assert.equal(await status(headers), 200, JSON.stringify(headers));
  }
  for (const headers of [{ host: 'other.example' }, { host: 'localhost.example' }, { origin: 'https://other.example' }, { origin: 'null' }, { origin: 'http://127.0.0.1:1' }]) {
    assert.equal(await status(headers), 403, JSON.stringify(headers));
  }
});

test('an address other than loopback needs TLS or a declared proxy, and a name', async (t) => {
  const site = await open(t, { policy: POLICY });
  // No machine has this address, so nothing listens even if the guard fails.
  assert.match((await site.json(['serve', '--listen', '192.0.2.1:0'], 2)).message, /in the clear/);
  assert.match((await site.json(['serve', '--listen', '192.0.2.1:0', '--behind-proxy'], 2)).message, /cannot listen/);
  assert.match((await site.json(['serve', '--listen', '0.0.0.0:0', '--tls-cert', 'none', '--tls-key', 'none'], 2)).message, /--host/);
});

test('over TLS, a client pays only if it trusts the certificate', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [cert, key] = [join(site.work, 'cert.pem'), join(site.work, 'key.pem')];
  const extensions = ['subjectAltName=IP:127.0.0.1', 'basicConstraints=CA:FALSE'].flatMap((extension) => ['-addext', extension]);
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-subj', '/CN=gate', ...extensions, '-keyout', key, '-out', cert], { stdio: 'pipe' });
  const served = await Served.start(site, ['--tls-cert', cert, '--tls-key', key]);
  const thin = served.thin(await addAgent(site, 'billing'));
  const pay = ['pay', '--to', site.payee, '--amount', '0.01eth', '--chain', '84532', '--reason', 'x'];
  assert.match((await site.json(pay, 1, thin)).message, /certificate/);
  await site.json(pay, 0, { ...thin, SSL_CERT_FILE: cert });
  assert.equal(await site.paid(), '0.01');
});

test('an agent past its rate is turned away unrecorded, and another is not', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, looping, other] = [await Served.start(site, ['--rate', '1']), await addAgent(site, 'looping'), await addAgent(site, 'billing')];
  const answers = await Promise.all(Array.from({ length: 200 }, () => served.ask(looping, '/v1/propose', asking(site, { amount: '1eth' }))));
  const turnedAway = answers.filter(({ status }) => status === 429);
  assert.deepEqual([turnedAway[0].body.error, turnedAway[0].headers.get('retry-after')], ['rate_limited', '1']);
  assert.equal((await site.json(['status'])).records, 2 + answers.length - turnedAway.length);
  assert.equal((await served.ask(other, '/v1/pay', asking(site))).status, 200);
});

test('an agent’s refusals fill only its allowance of the disk', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, looping, other] = [await Served.start(site, ['--refusals', '1']), await addAgent(site, 'looping'), await addAgent(site, 'billing')];
  const blocked = asking(site, { amount: '1eth', reason: 'x'.repeat(8000) });
  const statuses = [];
  const earlier = asking(site, { amount: '0.001eth' });
  await served.ask(looping, '/v1/pay', earlier);
  for (let count = 0; count < 100; count++) statuses.push((await served.ask(looping, '/v1/propose', blocked)).status);
  assert.deepEqual([statuses[0], statuses[40], statuses[99]], [403, 403, 429]);
  const [{ message }, bytes] = [(await served.ask(looping, '/v1/pay', blocked)).body, (await site.run(['receipts', '--jsonl'])).stdout.length];
  assert.match(message, /stop looping, and try again in \d+ seconds/);
  const { records } = await site.json(['status']);
  assert.equal((await served.ask(looping, '/v1/pay', earlier)).body.state, 'settled');
  assert.equal((await site.json(['status'])).records, records);
  assert(bytes < 1.1 * 2 ** 20, `${bytes} bytes`);
  assert.equal((await served.ask(other, '/v1/pay', asking(site))).status, 200);
});

test('a client that hangs up before each answer is counted too', async (t) => {
  const site = await open(t, { policy: POLICY });
  const [served, token] = [await Served.start(site, ['--refusals', '1']), await addAgent(site, 'looping')];
  const body = JSON.stringify(asking(site, { amount: '1eth', data: `0x${'11'.repeat(100_000)}` }));
  for (let count = 0; count < 60; count++) {
    const socket = connect(Number(new URL(served.url).port), '127.0.0.1').on('error', () => {});
    await new Promise((written) => socket.write(`POST /v1/propose HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ${token}\r\ncontent-length: ${body.length}\r\n\r\n${body}`, written));
    await sleep(count % 20);
    socket.destroy();
  }
  await served.stop();
  const { length } = (await site.run(['receipts', '--jsonl'])).stdout;
  assert(length < 2 * 2 ** 20, `${length} bytes`);
});
