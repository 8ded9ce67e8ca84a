// Writes the conformance suite, with the host's own answers, to the directory given. See README.md.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

import { evaluateLine, keyLine } from './requests.mjs';

const EXIT_USAGE = 2;
/** Every reason of the standard module but those that need a ledger's facts. */
const REASONS = [
  'invalid-recipient', 'invalid-amount', 'invalid-chain', 'invalid-spender', 'invalid-token', 'invalid-action',
  'invalid-calldata', 'delegatecall', 'batch-too-large', 'asset-not-configured', 'action-not-allowed',
  'chain-not-allowed', 'token-not-on-chain', 'recipient-denylisted', 'recipient-not-allowlisted', 'lookalike-recipient',
  'unlimited-allowance', 'per-tx-cap-exceeded', 'daily-cap-exceeded', 'approval-required-over-threshold', 'unreadable-call',
  'history-unknown',
];

/** @param {string} path */
const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** @param {string} name @returns {any[]} */
const vectors = (name) => JSON.parse(readFileSync(inRepository(`tests/vectors/${name}`), 'utf8'));

/** Runs the host in a throwaway home, and returns its stdout. @param {string[]} command */
function host(command, input = '') {
  const home = mkdtempSync(join(tmpdir(), 'spendgate-conformance-'));
  const env = { SPENDGATE_HOME: home, KEEPERHUB_API_URL: 'http://127.0.0.1:9' };
  const run = spawnSync(inRepository('target/debug/spendgate'), command, { input, env, encoding: 'utf8', maxBuffer: 2 ** 28 });
  rmSync(home, { recursive: true });
  assert.ifError(run.error);
  assert(run.status === 0 || run.status === EXIT_USAGE, `spendgate ${command[0]} failed: ${run.stderr.slice(-2000)}`);
  return run.stdout;
}

/** Writes the lines and the host's answers to them. @param {string} command @param {unknown[]} lines @returns {any[]} */
function answered(command, lines) {
  const input = lines.map((line) => `${JSON.stringify(line)}\n`).join('');
  const output = host([command], input);
  writeFileSync(join(directory, `${command}.jsonl`), input);
  writeFileSync(join(directory, `${command}.expected.jsonl`), output);
  const answers = output.trimEnd().split('\n').map((line) => JSON.parse(line));
  assert.equal(answers.length, lines.length, `spendgate ${command} did not answer every line`);
  return answers;
}

const [directory] = process.argv.slice(2);
if (!directory) {
  console.error('usage: node tests/conformance/generate.mjs OUT_DIR');
  process.exit(EXIT_USAGE);
}
mkdirSync(directory, { recursive: true });

const [pi, keeperguard] = [vectors('pi-decisions.json'), vectors('keeperguard-keys.json')];
const decisions = answered('evaluate', [
  ...pi.map(({ proposal, policy, spentToday }) => ({ proposal, policy, spentToday })),
  ...Array.from({ length: 8000 }, evaluateLine),
]);
const keys = answered('key', [...keeperguard.map(({ decision }) => decision), ...Array.from({ length: 2000 }, keyLine)]);
const { module } = JSON.parse(host(['policy', 'check', '--json', inRepository('policies/examples/base.json')]));
writeFileSync(join(directory, 'module.sha256'), `${module}\n`);

pi.forEach(({ name, decision, reasons }, line) => {
  assert.deepEqual([decisions[line].decision, decisions[line].reasons], [decision, reasons], name);
});
keeperguard.forEach(({ name, idempotencyKey }, line) => assert.equal(keys[line].idempotencyKey, idempotencyKey, name));

const seen = new Set(decisions.flatMap(({ decision, reasons }) => [decision, ...reasons]));
const wanted = ['allow', 'needs_approval', 'block', 'invalid-input', 'invalid-policy', ...REASONS];
assert.deepEqual(wanted.filter((name) => !seen.has(name)), [], 'no case has these verdicts or reasons');
assert(!seen.has('new-payee') && !seen.has('agent-cap-exceeded'), 'a case was judged on a history that it did not give');
assert(!seen.has('module-fault'), 'the standard module faulted on a case');

/** @param {any[]} answers @param {(answer: any) => string} kind */
function tally(answers, kind) {
  const kinds = answers.map((answer) => (answer.error ? 'error' : kind(answer)));
  return [...new Set(kinds)].sort().map((name) => `${kinds.filter((other) => other === name).length} ${name}`).join(', ');
}
console.log(`evaluate: ${tally(decisions, ({ decision }) => decision)}\nkey: ${tally(keys, () => 'derived')}`);
