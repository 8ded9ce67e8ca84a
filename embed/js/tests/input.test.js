import { assert } from 'chai';
import { Policy, evaluate, idempotencyKey } from 'spendgate';

import { PAYEE, USDC, WITH_USDC, pay } from './examples.js';

const decided = { intent: 'transfer', agent: 'a', chainId: 8453, recipientAddress: PAYEE, amount: '1', reason: 'rent' };

export function bigint_amount_is_exact_at_any_size() {
  assert.equal(evaluate(pay(2n ** 256n - 1n)).proposal.amount, `${2n ** 256n - 1n}`);
  assert.equal(evaluate(pay(10n ** 16n - 1n, { chainId: 8453n })).decision, 'allow');
  assert.equal(evaluate(pay(10n ** 16n)).decision, 'needs_approval');
}

export function inexact_number_is_never_rounded_into_a_payment() {
  for (const amount of [2 ** 53, 2 ** 53 + 2, 1e21, 0.5, 1.5, 1e-7, NaN, Infinity, -1, -1n]) {
    const { reasons, proposal } = evaluate(pay(amount));
    assert.deepEqual([reasons, proposal.amount], [['invalid-amount'], null], `${amount}`);
  }
  assert.equal(evaluate(pay(Number.MAX_SAFE_INTEGER)).decision, 'allow');
}

export function spend_counts_in_each_form() {
  const full = 2n * 10n ** 17n;
  for (const spent of [full, `${full}`, { native: full }, new Map([['native', full]])]) {
    assert.deepEqual(evaluate(pay(1n), {}, spent).reasons, ['daily-cap-exceeded']);
  }
  assert.deepEqual(evaluate(pay(1n, { token: USDC }), WITH_USDC, new Map([[USDC, 10_000_000]])).reasons, ['daily-cap-exceeded']);
}

export function unreadable_spend_is_not_taken_for_none() {
  const unreadable = [Promise.resolve(5n), new Set([5n]), -1n, 2 ** 53, NaN, 2n ** 256n, { native: undefined }, () => 5n];
  for (const spent of unreadable) assert.throws(() => evaluate(pay(1n), {}, spent), TypeError, /^spentToday: /);
  assert.throws(() => evaluate(pay(1n, { token: USDC }), WITH_USDC, 5n), TypeError, 'a bare total');
}

export function misspelt_field_is_named() {
  assert.throws(() => evaluate(pay(1n, { tokenAddress: USDC })), TypeError, 'unknown field `tokenAddress`');
  assert.throws(() => idempotencyKey({ ...decided, token: USDC }), TypeError, 'unknown field `token`');
  for (const proposal of [null, 'pay', [], Promise.resolve(pay(1n))]) assert.throws(() => evaluate(proposal), TypeError, 'must be an object');
}

export function size_limits_count_bytes() {
  assert.deepEqual(evaluate(pay('é'.repeat(512))).reasons, ['invalid-amount']);
  assert.throws(() => evaluate(pay('é'.repeat(513))), TypeError, 'the amount is 1026 bytes long; the limit is 1024');
  const largest = `0x${'ab'.repeat(128 * 1024)}`;
  assert.equal(evaluate(pay(1n, { data: largest })).proposal.call.calldata, largest);
  assert.throws(() => evaluate(pay(1n, { data: `${largest}ab` })), TypeError, 'the call is');
}

export function key_refuses_what_could_mean_two_decisions() {
  assert.throws(() => idempotencyKey({ ...decided, reason: '\ud800' }), TypeError, 'surrogate');
  assert.throws(() => idempotencyKey({ ...decided, amount: 1n }), TypeError, 'must be a string');
  assert.throws(() => idempotencyKey({ ...decided, amount: '0,5' }), TypeError, /has no key: .*0,5/);
}

export function batch_judges_each_case_alone_and_names_a_bad_one() {
  const policy = new Policy();
  const cases = [{ proposal: pay(1n), spentToday: 2n * 10n ** 17n }, { proposal: pay(1n) }, { proposal: pay('0.02eth') }];
  assert.deepEqual(policy.evaluateMany(cases.values()).map(({ decision }) => decision), ['block', 'allow', 'needs_approval']);
  assert.throws(() => policy.evaluateMany([...cases, { proposal: pay(1n), spent: 5n }]), TypeError, 'case 3: unknown field `spent`');
}
