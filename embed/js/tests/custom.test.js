import { assert } from 'chai';
import { Policy, idempotencyKey } from 'spendgate';

import { conform } from './compare.js';
import { TRANSFER_CALL, USDC, pay } from './examples.js';
import { reasonsByHour } from './office-hours.js';

const load = async (files, name) => Policy.fromBundle(await files.bytes(`${name}.bundle`), { keys: [files.keys.first] });

function assertFault(policy, proposal, cause) {
  const { decision, reasons, checks } = policy.evaluate(proposal);
  assert.deepEqual([decision, reasons], ['block', ['module-fault']], `${cause}`);
  assert.match(checks[0].detail, cause);
  assert.equal(policy.evaluate(pay(1n)).decision, 'allow', `the call after ${cause}`);
}

/** A custom evaluator runs through jco's glue, so this holds the glue to the answers that the lean path is held to. */
export async function custom_evaluator_decides_as_the_host_does(files) {
  const policy = await load(files, 'lying');
  assert.isAbove(await conform(files, 'lying', ({ proposal, spentToday }) => policy.evaluate(proposal, spentToday)), 8000);
  const [decision] = await files.lines('key.jsonl');
  assert.equal(policy.idempotencyKey(decision), idempotencyKey(decision));
}

export async function evaluator_that_traps_or_judges_another_payment_is_a_fault(files) {
  const policy = await load(files, 'lying');
  const [unread, read] = [{ data: '0xdeadbeef' }, { to: USDC, data: TRANSFER_CALL }];
  const lies = [
    [901, /own chain/], [902, /own recipient/], [903, /own token/], [904, /own spender/], [905, /own calldata/, unread],
    [906, /own calldata/, read], [907, /own effects/], [907, /own effects/, unread], [908, /unreachable/i],
  ];
  for (const [length, cause, more] of lies) assertFault(policy, pay('5'.padEnd(length), more), cause);
}

export async function rule_tightens_as_it_does_in_the_host(files) {
  const policy = await load(files, 'capped');
  assert.deepEqual(policy.evaluate(pay('0.009eth')).reasons, ['payee-cap-exceeded']);
  await conform(files, 'capped', ({ proposal, spentToday }) => policy.evaluate(proposal, spentToday));
}

export async function wasi_rule_sees_nothing_but_its_settings_as_spelled(files) {
  const { checks } = (await load(files, 'probing')).evaluate(pay(1n));
  assert.deepEqual(checks.at(-1), { name: 'saw-something', pass: true, detail: '{"big": 12345678901234567890123, "text": "},\\":"}' });
}

export async function rule_that_traps_exits_or_passes_a_limit_is_a_fault(files) {
  const policy = await load(files, 'probing');
  const faults = [[13n, /`probe` failed: .*unreachable/i], [14n, /wasi:cli\/exit/], [15n, /over 256 questions/], [16n, /over 524288 bytes/]];
  for (const [amount, cause] of faults) assertFault(policy, pay(amount), cause);
}

/** Chromium starts a module of this size only in a worker. */
function inWorker(given) {
  const source = `onmessage = async ({ data }) => {
    const { reasonsByHour } = await import('${new URL('office-hours.js', import.meta.url)}');
    postMessage(await reasonsByHour(data).catch(String));
  }`;
  const worker = new globalThis.Worker(URL.createObjectURL(new Blob([source], { type: 'text/javascript' })));
  worker.postMessage(given);
  return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data))).finally(() => worker.terminate());
}

export async function rule_written_in_javascript_runs(files) {
  const given = { bytes: await files.bytes('office.bundle'), key: files.keys.first, hours: [7, 8, 17, 18] };
  const reasons = await (globalThis.document ? inWorker : reasonsByHour)(given);
  assert.deepEqual(reasons, [['outside-office-hours'], [], [], ['outside-office-hours']]);
}
