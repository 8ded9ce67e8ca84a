import { assert } from 'chai';
import { Policy, PolicyError, evaluate } from 'spendgate';

import { PAYEE, USDC, WITH_USDC, pay, replacing } from './examples.js';

export function policy_changed_between_calls_is_read_again() {
  const policy = { ...structuredClone(WITH_USDC), recipientDenylist: [] };
  const reasons = () => evaluate(pay('2.0', { token: USDC }), policy).reasons;
  const changes = [
    [() => policy.recipientDenylist.push(PAYEE), ['recipient-denylisted']],
    [() => (policy.recipientDenylist[0] = `0x${'2'.repeat(40)}`), []],
    [() => (policy.tokens[USDC].maxPerTx = 1n), ['per-tx-cap-exceeded']],
    [() => (policy.tokens[USDC].maxPerTx = '5.0'), []],
    [() => (policy.chainAllowlist = [1]), ['chain-not-allowed']],
    [() => delete policy.chainAllowlist, []],
    [() => delete Object.assign(policy, { recipientAllowlist: policy.recipientDenylist }).recipientDenylist, ['recipient-not-allowlisted']],
  ];
  assert.deepEqual(reasons(), []);
  for (const [change, expected] of changes) {
    change();
    assert.deepEqual(reasons(), expected, `${change}`);
  }
}

export function configured_policy_ignores_later_changes() {
  const document = { maxPerTxWei: 10n ** 20n + 1n, maxPerDayWei: 10n ** 21n, requireApprovalOverWei: 'never' };
  const policy = new Policy(document);
  document.maxPerTxWei = 1n;
  assert.deepEqual([1n, 2n].map((extra) => evaluate(pay(10n ** 20n + extra), policy).decision), ['allow', 'block']);
  assert.include(policy.describe().join('\n'), '100.000000000000000001 ETH');
}

export function policy_that_json_would_change_is_refused() {
  const cyclic = {};
  cyclic.version = cyclic;
  const refused = [{ maxPerTxWei: NaN }, { maxPerTxWei: 1e18 }, { chains: new Map([[1, {}]]) }, { maxPerTxWei: () => 1 }, Promise.resolve({}), cyclic];
  for (const policy of refused) {
    evaluate(pay(1n), {});
    assert.throws(() => evaluate(pay(1n), policy), PolicyError);
  }
}

export function bad_policy_lists_every_problem_in_the_modules_words() {
  const { problems } = assert.throws(() => new Policy('{"maxPerTxWie": "1", "maxPerDayWei": "0,5"}'), PolicyError);
  assert.sameMembers(problems.map((problem) => problem.split(':')[0]), ['maxPerTxWie', 'maxPerDayWei']);
}

export function saved_file_is_the_same_policy_as_a_clean_one() {
  assert.equal(new Policy('\uFEFF{\r\n "maxPerTxWei": "0.01 eth"\r\n}\r\n').version, new Policy({ maxPerTxWei: '0.01 eth' }).version);
}

export function many_policies_keep_their_own_caps() {
  const caps = Array.from({ length: 300 }, (_, index) => BigInt(index + 1));
  const kept = caps.map((cap) => new Policy({ maxPerTxWei: cap }));
  for (const policyOf of [(cap) => ({ maxPerTxWei: cap }), (cap) => kept[cap - 1n], (cap) => ({ maxPerTxWei: cap })]) {
    for (const cap of caps) assert.deepEqual([cap, cap + 1n].map((amount) => evaluate(pay(amount), policyOf(cap)).decision), ['allow', 'block']);
  }
}

export function policy_that_grows_the_memory_leaves_others_working() {
  const small = new Policy();
  const recipientDenylist = Array.from({ length: 100_000 }, (_, index) => `0x${`${index + 1}`.padStart(40, '0')}`);
  assert.deepEqual(evaluate(pay(1n, { to: recipientDenylist[777] }), { recipientDenylist }).reasons, ['recipient-denylisted']);
  assert.equal(small.evaluate(pay(1n)).decision, 'allow');
}

/** No input makes the standard module trap, so the trap is raised where its results are read. */
export async function trap_in_the_standard_module_blocks_and_every_policy_works_again() {
  const [strict, other] = [new Policy({ maxPerTxWei: 5n }), new Policy({ maxPerTxWei: 7n })];
  const trapping = () => () => {
    throw new WebAssembly.RuntimeError('unreachable');
  };
  const faulted = await replacing(DataView.prototype, 'getBigUint64', trapping, () => strict.evaluate(pay(1n)));
  assert.deepEqual([faulted.decision, faulted.reasons], ['block', ['module-fault']]);

  let instances = 0;
  const counting = (Instance) => new Proxy(Instance, { construct: (_, given) => (instances++, new Instance(...given)) });
  const verdicts = () => [other, strict].map((policy) => policy.evaluate(pay(6n)).reasons);
  assert.deepEqual(await replacing(WebAssembly, 'Instance', counting, verdicts), [[], ['per-tx-cap-exceeded']]);
  assert.isAbove(instances, 0, 'the instance that trapped was kept');
}

export function rule_settings_that_would_go_unenforced_are_refused() {
  assert.throws(() => new Policy({ rules: { cap: {} } }), PolicyError, 'rules.cap: no rule module has this name');
  assert.throws(() => new Policy('{"rules": {"cap": {"most": 1}, "cap": {"most": 9}}}'), PolicyError, '`cap` is given twice');
}
