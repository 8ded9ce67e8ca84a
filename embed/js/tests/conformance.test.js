import { assert } from 'chai';
import { decisionHash, evaluate, idempotencyKey, moduleDigest } from 'spendgate';

import { conform } from './compare.js';

export async function component_is_the_hosts(files) {
  assert.equal(moduleDigest(), (await files.text('module.sha256')).trim());
}

export async function every_field_of_every_decision_is_the_hosts(files) {
  const count = await conform(files, 'evaluate', ({ proposal, policy, spentToday }) => evaluate(proposal, policy, spentToday));
  assert.isAbove(count, 8000);
}

export async function every_key_is_the_hosts(files) {
  const keyOf = (decision) => ({ decisionHash: decisionHash(decision), idempotencyKey: idempotencyKey(decision) });
  assert.isAbove(await conform(files, 'key', keyOf, (key) => key), 2000);
}
