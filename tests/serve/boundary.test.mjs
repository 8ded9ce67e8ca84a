// An agent with a shell, as another OS user than the gate's. Changing user needs root, or sudo.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { POLICY, onSharedChain } from '../keeperhub/site.mjs';
import { Served, addAgent } from './served.mjs';

const open = onSharedChain();
const AS_NOBODY = [...(process.getuid?.() === 0 ? [] : ['sudo']), 'setpriv', '--reuid=65534', '--regid=65534', '--clear-groups', 'env', '-i'];

test('another user pays within the policy, and cannot read a secret, approve, unfreeze or change the policy', async (t) => {
  const site = await open(t, { env: { SPENDGATE_RPC_URL: undefined }, policy: { ...POLICY, requireApprovalOverWei: '0.005eth' } });
  site.store('keeperhub.key', String(site.env.KEEPERHUB_API_KEY));
  site.store('config.toml', `keeperhub_api_url = "${site.env.KEEPERHUB_API_URL}"`);
  await site.json(['keygen', '--approver']);
  const [served, token] = [await Served.start(site), await addAgent(site, 'shell')];

  // Only the home's own mode is left to keep the other user out.
  chmodSync(dirname(site.home), 0o755);
  const own = mkdtempSync(join(tmpdir(), 'spendgate-agent-'));
  const binary = join(own, 'spendgate');
  copyFileSync(site.command([]).command, binary);
  mkdirSync(join(own, 'work'));
  writeFileSync(join(own, 'loose.json'), '{"maxPerTxWei": "100eth", "maxPerDayWei": "100eth"}');
  chmodSync(own, 0o777);
  /** @type {(args: string[], env?: string[]) => Promise<{ status: number | null, output: string }>} */
  const run = async (args, env = [`SPENDGATE_URL=${served.url}`, `SPENDGATE_TOKEN=${token}`]) => {
    const [command, ...rest] = [...AS_NOBODY, 'PATH=/usr/bin:/bin', 'KEEPERHUB_API_URL=http://127.0.0.1:9', `SPENDGATE_HOME=${own}/home`, ...env, ...args];
    const child = spawn(command, rest, { cwd: join(own, 'work') });
    const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    return { status, output: stdout + stderr };
  };
  t.after(async () => {
    await run(['rm', '-rf', join(own, 'home')]);
    rmSync(own, { recursive: true });
  });
  const ask = (/** @type {string} */ command, /** @type {string} */ amount) => [binary, command, '--to', site.payee, '--amount', amount, '--chain', '84532', '--reason', 'x', '--json'];
  const refused = async (/** @type {string[]} */ args, /** @type {RegExp} */ cause, /** @type {string[] | undefined} */ env = undefined) => {
    const { status, output } = await run(args, env);
    assert.notEqual(status, 0, output);
    assert.match(output, cause);
  };
  assert.equal((await run(['id', '-u'])).output.trim(), '65534');

  assert.equal((await run(ask('pay', '0.001eth'))).status, 0);
  assert.equal((await run(ask('pay', '1eth'))).status, 3);
  const held = JSON.parse((await run(ask('pay', '0.01eth'))).output);

  for (const file of ['keeperhub.key', 'gate.key', 'approvals/approver.key', 'agents.json', 'live.db']) await refused(['cat', join(site.home, file)], /Permission denied/);
  await refused(['cat', `/proc/${served.child.pid}/environ`], /Permission denied/);
  await refused(['cp', join(own, 'loose.json'), join(site.home, 'policy.json')], /Permission denied/);
  await refused([...ask('pay', '1eth'), '--policy', join(own, 'loose.json')], /leave out --policy/);
  assert.equal((await run([binary, 'keygen', '--approver'])).status, 0);
  await refused([binary, 'approve', held.id, '--yes'], /approver/);

  await site.json(['freeze']);
  await refused([binary, 'unfreeze'], /operator's command/);
  for (const args of [['unfreeze'], ['approve', held.id, '--yes'], ['agent', 'add', 'more']]) await refused([binary, ...args], /another user owns/, [`SPENDGATE_HOME=${site.home}`]);

  const status = await site.json(['status']);
  assert.deepEqual([status.frozen, status.held[0].id, await site.json(['grants']), await site.paid()], [true, held.id, [], '0.001']);
  assert.equal(JSON.parse(readFileSync(join(site.home, 'policy.json'), 'utf8')).maxPerTxWei, POLICY.maxPerTxWei);
});
