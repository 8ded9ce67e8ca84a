// Writes each target's first inputs under the directory given. The targets' own comments say how an input is laid out.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { call } from '../conformance/calldata.mjs';
import { BAD_POLICIES, PAYEES, POLICIES, USDC } from '../conformance/policies.mjs';
import { keyLine } from '../conformance/requests.mjs';

const WALLET = `0x${'a'.repeat(40)}`;
const [PAYEE] = PAYEES;

/** @param {string} path */
const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');
/** @param {string | Buffer} content */
const sha256 = (content) => createHash('sha256').update(content).digest('hex');
/** @param {string} digits */
const bytes = (digits) => Buffer.from(digits.trim().replace(/^0x/, ''), 'hex');
/** @param {string} list Such as `address from,uint256 value`. */
const members = (list) => list.split(',').map((member) => member.split(' ')).map(([type, name]) => ({ name, type }));

function bundle() {
  const files = { 'policy.json': '{ "version": "a \\" b" }', 'evaluator.wasm': 'e', 'rules/r.wasm': 'r' };
  const digests = Object.fromEntries(Object.entries(files).map(([path, content]) => [path, sha256(content)]));
  const payload = btoa(JSON.stringify({ v: 1, name: 'n', version: 1, wit: '0.1.0', files: digests }));
  const signatures = [{ keyid: '', sig: btoa('s'.repeat(64)) }];
  const all = { ...files, 'manifest.dsse.json': JSON.stringify({ payloadType: 'application/vnd.spendgate.manifest+json', payload, signatures }) };
  const directory = mkdtempSync(join(tmpdir(), 'spendgate-seed-'));
  mkdirSync(join(directory, 'rules'));
  for (const [path, content] of Object.entries(all)) writeFileSync(join(directory, path), content);
  const archive = execFileSync('tar', ['--format=ustar', '--mtime=@0', '-b1', '-cf', '-', ...Object.keys(all)], { cwd: directory });
  rmSync(directory, { recursive: true });
  return archive;
}

/** @param {Record<string, string>} types The first is the message's. @param {object} message */
const typed = (types, message, verifyingContract = USDC) =>
  JSON.stringify({
    types: Object.fromEntries(Object.entries(types).map(([name, list]) => [name, members(list)])),
    primaryType: Object.keys(types)[0],
    domain: { name: 'USD Coin', version: '2', chainId: 8453, verifyingContract },
    message,
  });

const offer = { scheme: 'exact', asset: USDC, payTo: PAYEE, maxTimeoutSeconds: 60, extra: { name: 'USD Coin', version: '2' } };
const challenges = [
  { x402Version: 1, accepts: [{ ...offer, network: 'base', maxAmountRequired: '1000' }] },
  { x402Version: 2, resource: { url: '/' }, accepts: [{ ...offer, network: 'eip155:8453', amount: '1000' }] },
].map((challenge) => JSON.stringify(challenge));

const logs = ['keeperguard-ledger', 'pi-receipts'].map((name) => read(`../vectors/${name}.jsonl`).split('\n'));
const named = Array.from({ length: 400 }, keyLine).filter((line) => line.functionName && typeof line.contractAddress === 'string');

/** @type {Record<string, (string | Buffer)[]>} */
const SEEDS = {
  amounts: ['0.05eth', ' 1_000 ', '.5', '12.50 USDC', '3 gwei', `${2n ** 256n - 1n}`].flatMap((text) => [...'012345'].map((choice) => choice + text)),
  calldata: Array.from({ length: 300 }, call).map(({ to, value, data }) => bytes(`${to}0${value ? 1 : 0}${data}`)),
  named_calls: named.map((line) => Buffer.concat([bytes(`${line.contractAddress}`), Buffer.from(`${line.functionName}\n${line.functionArgs ?? ''}`)])),
  policies: [
    ...[...POLICIES, ...BAD_POLICIES].map((policy) => JSON.stringify(policy)),
    ...readdirSync(new URL('../../policies/examples', import.meta.url)).map((name) => read(`../../policies/examples/${name}`)),
    `{"recipientDenylist": [@ "${PAYEE}"], "version": 1}`,
  ],
  bundles: [bundle()],
  logs: logs.flatMap((lines) => lines.map((_, at) => (at ? '\x01' : '\x00') + lines.slice(at, at + 3).join('\n'))),
  typed_data: [
    typed(
      { TransferWithAuthorization: 'address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce' },
      { from: WALLET, to: PAYEE, value: '1', validAfter: 0, validBefore: 60, nonce: `0x${'1'.repeat(64)}` },
    ),
    typed(
      { Permit: 'address owner,address spender,uint256 value,uint256 nonce,uint256 deadline' },
      { owner: WALLET, spender: PAYEE, value: '0x10', nonce: 0, deadline: 60 },
    ),
    typed(
      { PermitBatch: 'PermitDetails[] details,address spender,uint256 sigDeadline', PermitDetails: 'address token,uint160 amount,uint48 expiration,uint48 nonce' },
      { details: [{ token: USDC, amount: 1, expiration: 60, nonce: 0 }], spender: PAYEE, sigDeadline: 60 },
      '0x000000000022D473030F116dDEE9F6B43aC78BA3',
    ),
    typed({ A: 'B[2] b,int8 i,string s,bytes d', B: 'bool[] t,bytes2 x' }, { b: Array(2).fill({ t: [true], x: '0x0102' }), i: -1, s: 'é', d: '0x' }),
  ],
  challenges: challenges.flatMap((json) => [
    json,
    btoa(json),
    `HTTP/1.1 402 Payment Required\r\nPAYMENT-REQUIRED: ${btoa(json)}\r\n\r\n`,
    `HTTP/1.1 402 Payment Required\r\n\r\n${json}`,
  ]),
};

for (const [target, seeds] of Object.entries(SEEDS)) {
  const directory = join(process.argv[2], target);
  mkdirSync(directory, { recursive: true });
  for (const seed of seeds) writeFileSync(join(directory, sha256(seed)), seed);
}
