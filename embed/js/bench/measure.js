// Times decisions in whatever runtime imports it. Each figure is the median of interleaved rounds.
import { Policy, evaluate, idempotencyKey } from 'spendgate';

import { COMPONENT, CORES } from '../generated/standard-bytes.js';
import { instantiate } from '../generated/standard.js';

const ROUNDS = 41;
const WARM_UP_ROUNDS = 10;
const PER_ROUND = 4000;
const BATCH = 100;
const USDC = '0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913';
const PAYEES = ['1', '2', '3'].map((digit) => `0x${digit.repeat(40)}`);
const DOCUMENT = {
  chainAllowlist: [8453],
  recipientAllowlist: PAYEES,
  maxPerTxWei: '0.05eth',
  maxPerDayWei: '0.2eth',
  requireApprovalOverWei: '0.01eth',
  tokens: { [USDC]: { symbol: 'USDC', decimals: 6, maxPerTx: '250.0', maxPerDay: '1000.0', requireApprovalOver: '100.0' } },
};
const SPENT = 10n ** 16n;

/** Of each ten transfers, eight are allowed, one is held and one is blocked. */
const native = Array.from({ length: BATCH }, (_, index) => ({
  to: PAYEES[index % PAYEES.length],
  amount: `0.${['02', '06'][index % 10] ?? '00'}${index + 1}eth`,
  chainId: 8453,
}));
const tokens = native.map(({ to }, index) => ({ to, amount: `${index + 1}.5`, chainId: 8453, token: USDC }));
const calls = native.map(({ to }) => ({ to: USDC, chainId: 8453, data: `0xa9059cbb${to.slice(2).padStart(64, '0')}${'f4240'.padStart(64, '0')}` }));
const decided = native.map(({ to }, index) => ({ intent: 'transfer', agent: 'a', chainId: 8453, recipientAddress: to, amount: '0.001', reason: `invoice ${index}` }));

/** `prepare` and `evaluate` through jco's glue, with no reading of a proposal and no result built. */
function throughGlue() {
  const component = Uint8Array.from(atob(COMPONENT), (character) => character.charCodeAt(0));
  const exports = instantiate((name) => new WebAssembly.Module(component.subarray(...CORES[name])), {});
  const policy = exports.evaluate.Policy.configure(JSON.stringify(DOCUMENT));
  return ({ to, amount }) => {
    const { action, questions } = policy.prepare({ chainId: '8453', to, amount, amountStyle: 'base-units' }).outcome.val;
    const answers = questions.map(() => ({ total: [0n, 0n, 0n, SPENT] }));
    return policy.evaluate(action, { answers, nowMs: 0n, agent: '', epoch: '', twins: [] }).checks.length;
  };
}

export function measure() {
  const [policy, glue] = [new Policy(DOCUMENT), throughGlue()];
  const cases = native.map((proposal) => ({ proposal, spentToday: SPENT }));
  const spentByAsset = { native: SPENT, [USDC]: 10n ** 6n };
  const rows = Object.entries({
    "jco's glue alone": () => native.map(glue),
    'policy.evaluate': () => native.map((proposal) => policy.evaluate(proposal, SPENT).decision),
    [`policy.evaluateMany, ${BATCH} at a time`]: () => policy.evaluateMany(cases),
    'evaluate, with a policy object': () => native.map((proposal) => evaluate(proposal, DOCUMENT, SPENT).decision),
    'policy.evaluate, a token': () => tokens.map((proposal) => policy.evaluate(proposal, spentByAsset).decision),
    'policy.evaluate, calldata': () => calls.map((proposal) => policy.evaluate(proposal, spentByAsset).decision),
    'policy.evaluate, then every field': () => native.map((proposal) => ({ ...policy.evaluate(proposal, SPENT) })),
    idempotencyKey: () => decided.map(idempotencyKey),
  }).map(([name, batch]) => ({ name, batch, microseconds: [] }));

  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const { batch, microseconds } of rows) {
      const start = performance.now();
      for (let done = 0; done < PER_ROUND; ) done += batch().length;
      if (round >= 0) microseconds.push(((performance.now() - start) * 1000) / PER_ROUND);
    }
  }
  for (const { name, microseconds } of rows) {
    microseconds.sort((a, b) => a - b);
    console.log(`  ${name.padEnd(38)}${microseconds[ROUNDS >> 1].toFixed(1).padStart(6)} µs  (best ${microseconds[0].toFixed(1)})`);
  }
}
