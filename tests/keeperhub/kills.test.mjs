// SIGKILL at each step of a payment, then a retry after each delay, against each fault, on both builds.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { after, describe, test } from 'node:test';
import { parseEther } from 'viem';
import { FAULTS, PAUSE_POINTS } from '../stand-in/index.mjs';
import { onSharedChain } from './site.mjs';

/** @import { Site } from './site.mjs' */

const AMOUNT = parseEther('0.01');
const DAY_SECONDS = 86_400;
const DELAYS_SECONDS = [1, 11 * 60, 25 * 3600];
const BUILDS = /** @type {const} */ (['older', 'newer']);
/** The last is the moment after the call has been answered. It is also where a step that a fault cuts off ends up. */
const STEPS = [...PAUSE_POINTS, undefined];
const SEED = process.env.KILL_SEED ?? '1';
const CASES_PER_CHAIN = 216;

/** @type {(...labels: unknown[]) => number} */
const draw = (...labels) => createHash('sha256').update([SEED, ...labels].join()).digest().readUInt32BE();

const matrix = FAULTS.flatMap((fault) =>
  BUILDS.flatMap((build) => STEPS.flatMap((step) => DELAYS_SECONDS.map((delay) => ({ fault, build, step, delay })))));

/** One case for each fault. In a seeded order the faults take turns at every step, delay and build. */
const sample = FAULTS.toSorted((a, b) => draw(a.name) - draw(b.name)).map((fault, turn) => ({
  fault,
  build: BUILDS[turn % BUILDS.length],
  step: STEPS[turn % STEPS.length],
  delay: DELAYS_SECONDS[Math.floor(turn / STEPS.length) % DELAYS_SECONDS.length],
}));

/** @type {(which: (typeof matrix)[number]) => boolean} Whether the payment may wait for ever, short of the step. */
function stalls({ fault: { name }, step }) {
  if (!step) return /hang|crash|stuck|dropped|unknown-hash/.test(name);
  if (name === 'simulate-hang') return step.kind !== 'simulate';
  if (name === 'hang-before-send' && ['executing', 'sent'].includes(step.step)) return true;
  return /^(hang|crash)/.test(name) && step.kind === 'status';
}

/** @type {(site: Site, which: (typeof matrix)[number]) => Promise<boolean>} Whether the step was reached. */
async function payAndDie(site, which) {
  const { step } = which;
  const pause = step && site.standIn.pause(step.kind, step.step);
  // Long enough to reach the step on a busy machine, and under the 30 seconds that one 429 asks for.
  const agent = await site.agent(stalls(which) ? {} : { SPENDGATE_WAIT_SECONDS: '29' });
  const answered = agent.transfer().then(() => false);
  const reached = await (pause ? Promise.race([pause.reached.then(() => true), answered]) : answered);
  await agent.kill();
  pause?.release();
  await site.standIn.idle();
  return reached;
}

const tally = { cases: 0, killedInFlight: 0, settled: 0, unknown: 0, unpaid: 0 };
after(() => console.log(`kill matrix, seed ${SEED}: ${JSON.stringify(tally)}`));

/** @type {(site: Site, which: (typeof matrix)[number]) => Promise<void>} */
async function check(site, which) {
  const [{ standIn }, { fault, delay }] = [site, which];
  // What the service pays twice for one request, no client can know of.
  const moved = async () => {
    const balance = await standIn.balanceOf(site.payee);
    const once = fault.payments === 2 && standIn.pendingFaults().length === 0 ? 2n * AMOUNT : AMOUNT;
    assert(balance === 0n || balance === once, `the payee has ${balance} wei`);
    return balance > 0n;
  };
  standIn.queueFault(fault.name);
  if (await payAndDie(site, which)) tally.killedInFlight += 1;
  if (await moved()) assert.equal(await site.counted(), '0.01', 'moved and not counted after the kill');

  await site.pass(delay);
  const agent = await site.agent();
  let result = await agent.transfer();
  if (result.error) result = await agent.transfer();
  const { spentLast24hWei } = await agent.call('check_policy');
  await agent.kill();
  await standIn.idle();
  // A transaction that was held back is mined by now.
  await standIn.advanceClock(600);

  const story = JSON.stringify(result);
  const hasAgedOut = delay > DAY_SECONDS && Date.parse(result.settledAt) <= Date.now();
  if (await moved()) {
    assert(!result.error || result.error === 'outcome_unknown', `moved, and the agent was told otherwise: ${story}`);
    assert.equal(BigInt(spentLast24hWei), hasAgedOut ? 0n : AMOUNT, `moved and not counted: ${story}`);
  } else if (site.env.SPENDGATE_RPC_URL) {
    assert(result.error, `called paid, and nothing moved: ${story}`);
  }
  tally.cases += 1;
  tally[result.error ? (result.error === 'outcome_unknown' ? 'unknown' : 'unpaid') : 'settled'] += 1;
}

const cases = process.env.KILL_MATRIX === 'full' ? matrix : sample;
// anvil slows down as its chain grows.
for (let first = 0; first < cases.length; first += CASES_PER_CHAIN) {
  describe(`a killed payment is paid at most once, and counted if it moved (from case ${first})`, { concurrency: 16 }, () => {
    const open = onSharedChain();
    for (const which of cases.slice(first, first + CASES_PER_CHAIN)) {
      const { fault, build, step, delay } = which;
      const name = `${fault.name}, ${build} build, killed at ${step ? `${step.kind} ${step.step}` : 'the answer'}, retried after ${delay} s`;
      const [sponsored, hasNode] = ['sponsored', 'node'].map((choice) => draw(name, choice) % 2 === 0);
      const env = { SPENDGATE_WAIT_SECONDS: '1', ...(!hasNode && { SPENDGATE_RPC_URL: undefined }) };
      test(name, async (t) => check(await open(t, { build, sponsored, env }), which));
    }
  });
}
