import { assert } from 'chai';
import { evaluate } from 'spendgate';

import { PAYEE, TRANSFER_CALL, USDC, WITH_USDC, pay, replacing } from './examples.js';

export function copies_of_a_decision_have_every_field() {
  const call = () => evaluate({ to: USDC, data: TRANSFER_CALL, chainId: 8453 }, WITH_USDC);
  const copiers = [(made) => ({ ...made }), structuredClone, (made) => JSON.parse(JSON.stringify(made)), Object.freeze, (made) => new Proxy(made, {})];
  for (const copy of copiers) {
    const copied = copy(call());
    assert.hasAllKeys({ ...copied }, [
      'decision', 'reasons', 'checks', 'proposal', 'effects', 'decisionId', 'policyVersion', 'actionHash', 'spentToday',
      'spentTodayWei', 'evaluatedAt', 'expiresAt',
    ]);
    assert.equal(copied.effects[0].counterparty, PAYEE);
  }
}

export async function late_fields_tell_of_the_moment_of_deciding() {
  const proposal = pay('0.02eth', { nonce: 'first' });
  const { actionHash } = evaluate(proposal);
  const decision = await replacing(Date, 'now', () => () => 0, () => evaluate(proposal));
  evaluate(Object.assign(proposal, { amount: '1', nonce: 'second' }));
  assert.include(decision.proposal, { amount: '20000000000000000', nonce: 'first' });
  assert.include(decision, { actionHash, evaluatedAt: '1970-01-01T00:00:00.000Z', expiresAt: '1970-01-01T00:15:00.000Z' });
}

export function fields_can_be_changed_like_any_others() {
  const [decision, untouched] = [evaluate(pay(1n)), evaluate(pay(1n))];
  decision.evaluatedAt = 'then';
  decision.proposal.amount = '2';
  assert.deepEqual([decision.evaluatedAt, decision.proposal.amount, untouched.proposal.amount], ['then', '2', '1']);
  assert.equal(decision.actionHash, untouched.actionHash);
}
