import { assert } from 'chai';
import { packTar, unpackTar } from 'modern-tar';
import { BundleError, Policy } from 'spendgate';

import { conform } from './compare.js';
import { pay, replacing } from './examples.js';

const YEAR_2200_MS = Date.parse('2200-01-01T00:00:00Z');

/** The bundle with its files, by path, changed by `edit`. */
async function edited(bytes, edit) {
  const files = Object.fromEntries((await unpackTar(bytes)).map(({ header, data }) => [header.name, data]));
  const entries = edit(files) ?? Object.entries(files);
  return packTar(entries.map(([name, body]) => ({ header: { name, size: body.length, type: 'file' }, body })));
}

const withEnvelope = (bytes, edit) =>
  edited(bytes, (files) => {
    const envelope = JSON.parse(new TextDecoder().decode(files['manifest.dsse.json']));
    files['manifest.dsse.json'] = JSON.stringify({ ...envelope, ...edit(envelope) });
  });

const withManifest = (bytes, change) =>
  withEnvelope(bytes, ({ payload }) => ({ payload: btoa(JSON.stringify({ ...JSON.parse(atob(payload)), ...change })) }));

const failure = (loading) => loading.then(() => assert.fail('the bundle was loaded'), (error) => error);

async function refusal(bytes, trust) {
  const error = await failure(Policy.fromBundle(bytes, trust));
  assert.instanceOf(error, BundleError);
  return error.code;
}

export async function signed_bundle_decides_as_the_host_does(files) {
  const { first, second, other } = files.keys;
  const policy = await Policy.fromBundle(await files.bytes('signed.bundle'), { keys: [other, `${second}\n`, first], threshold: 2 });
  assert.include(policy.manifest, { name: 'signed', version: 7 });
  await conform(files, 'signed', ({ proposal, spentToday }) => policy.evaluate(proposal, spentToday));
}

export async function too_few_trusted_signers_are_refused(files) {
  const { first, second, other } = files.keys;
  const signed = await files.bytes('signed.bundle');
  assert.equal(await refusal(await files.bytes('unsigned.bundle'), { keys: [first] }), 'bundle_unsigned');
  assert.equal(await refusal(signed, { keys: [other] }), 'bundle_too_few_signers');
  assert.equal(await refusal(signed, { keys: [first, first, other], threshold: 2 }), 'bundle_too_few_signers');
  const repeated = await withEnvelope(signed, ({ signatures: [one, two] }) => ({ signatures: [one, { ...two, sig: one.sig }] }));
  assert.equal(await refusal(repeated, { keys: [first, second], threshold: 2 }), 'bundle_too_few_signers');
  assert.equal(await refusal(await withManifest(signed, { version: 8 }), { keys: [first] }), 'bundle_too_few_signers');
}

export async function trust_that_would_check_nothing_is_refused(files) {
  const keys = [files.keys.first];
  const secret = await files.text('first.key');
  for (const trust of [undefined, {}, { keys: [] }, { keys, threshold: 0 }, { keys, threshold: NaN }, { keys, treshold: 2 }, { keys: [secret] }]) {
    const error = await failure(Policy.fromBundle(await files.bytes('signed.bundle'), trust));
    assert.instanceOf(error, TypeError);
    assert.notInclude(error.message, secret.trim());
  }
}

export async function nothing_is_compiled_before_signatures_are_checked(files) {
  let compiled = 0;
  const counting = (compile) => (bytes) => (compiled++, compile(bytes));
  const load = async (key) => Policy.fromBundle(await files.bytes('probing.bundle'), { keys: [key] });
  await replacing(WebAssembly, 'compile', counting, async () => {
    assert.equal((await failure(load(files.keys.other))).code, 'bundle_too_few_signers');
    assert.equal(compiled, 0);
    await load(files.keys.first);
    assert.isAbove(compiled, 0);
  });
}

export async function changed_added_or_missing_file_is_refused(files) {
  const [bytes, trust] = [await files.bytes('probing.bundle'), { keys: [files.keys.first] }];
  await Policy.fromBundle(await edited(bytes, (all) => Object.entries(all).map(([name, body]) => [`./${name}`, body])), trust);
  const edits = [
    (all) => void (all['policy.json'] = '{}'),
    (all) => void (all['evaluator.wasm'][100] ^= 1),
    (all) => void (all['rules/more.wasm'] = all['rules/probe.wasm']),
    (all) => void delete all['rules/probe.wasm'],
  ];
  for (const edit of edits) assert.equal(await refusal(await edited(bytes, edit), trust), 'bundle_tampered', `${edit}`);
}

export async function damaged_or_foreign_bundle_is_refused(files) {
  const [bytes, trust] = [await files.bytes('signed.bundle'), { keys: [files.keys.first] }];
  const damaged = [
    new Uint8Array(),
    bytes.subarray(0, 4096),
    bytes.subarray(0, -1024),
    await files.bytes('policy.json'),
    await edited(bytes, (all) => [['policy.json', '{}'], ...Object.entries(all)]),
    await withEnvelope(bytes, () => ({ payloadType: 'text/plain' })),
    await withManifest(bytes, { notBefore: '2200-01-01T00:00:00Z' }),
    await withManifest(bytes, { expiresAt: 'soon' }),
  ];
  for (const [index, one] of damaged.entries()) assert.equal(await refusal(one, trust), 'bundle_malformed', `${index}`);
  assert.equal(await refusal(await withManifest(bytes, { wit: '0.2.0', later: true }), trust), 'bundle_incompatible');
  assert.equal(await refusal(new ArrayBuffer((96 << 20) + 1), trust), 'bundle_oversized');
}

export async function buffer_reused_while_loading_changes_nothing(files) {
  const bytes = await files.bytes('signed.bundle');
  const loading = Policy.fromBundle(bytes, { keys: [files.keys.first] });
  bytes.fill(0);
  assert.deepEqual((await loading).evaluate(pay('0.003eth')).reasons, ['per-tx-cap-exceeded']);
}

export async function expired_bundle_neither_loads_nor_goes_on_allowing(files) {
  const [bytes, trust] = [await files.bytes('expiring.bundle'), { keys: [files.keys.first] }];
  const policy = await Policy.fromBundle(bytes, trust);
  await conform(files, 'expiring', ({ proposal, spentToday }) => policy.evaluate(proposal, spentToday));
  await replacing(Date, 'now', () => () => YEAR_2200_MS, async () => {
    assert.deepEqual(policy.evaluate(pay(1n)).reasons, ['bundle-expired']);
    assert.equal(await refusal(bytes, trust), 'bundle_expired');
  });
}
