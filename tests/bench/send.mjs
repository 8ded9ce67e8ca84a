// A send through /rpc beside one straight to anvil, in turns: `node tests/bench/send.mjs BINARY [SENDS]`.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseEther, toHex } from 'viem';
import { generatePrivateKey, privateKeyToAddress } from 'viem/accounts';
import { startAnvil } from '../stand-in/anvil.mjs';

const [binary, sends = '500'] = process.argv.slice(2);
assert(binary, 'name the spendgate binary, such as target/release/spendgate');
const [CHAIN_ID, WARM_UP, to] = [84532, 20, `0x${'11'.repeat(20)}`];

/** @type {(url: string, method: string, params: unknown[]) => Promise<any>} */
async function ask(url, method, params) {
  const asking = request(url, { method: 'POST', headers: { 'content-type': 'application/json' } });
  const [response] = await once(asking.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })), 'response');
  const answer = /** @type {any} */ (await json(response));
  assert('result' in answer, JSON.stringify(answer));
  return answer.result;
}

// Under target/, so that the ledger is synced to a disk even where the temporary directory is memory.
const scratch = fileURLToPath(new URL('../../target/tmp/', import.meta.url));
mkdirSync(scratch, { recursive: true });
const [home, key, anvil] = [mkdtempSync(join(scratch, 'send-')), generatePrivateKey(), await startAnvil(CHAIN_ID)];
const policy = { chainAllowlist: [CHAIN_ID], maxPerTxWei: '1eth', maxPerDayWei: '100eth', requireApprovalOverWei: 'never' };
writeFileSync(join(home, 'policy.json'), JSON.stringify(policy), { mode: 0o600 });
const env = { SPENDGATE_HOME: home, SPENDGATE_RAIL: 'wallet', SPENDGATE_RPC_URL: anvil.url, SPENDGATE_PRIVATE_KEY: key, KEEPERHUB_API_URL: 'http://127.0.0.1:9' };
const { token } = JSON.parse(execFileSync(binary, ['agent', 'add', 'bench', '--json'], { env, encoding: 'utf8' }));
const server = spawn(binary, ['serve', '--json', '--listen', '127.0.0.1:0'], { env, stdio: ['ignore', 'pipe', 'ignore'] });
try {
  const { url } = JSON.parse((await once(createInterface(server.stdout), 'line'))[0]);
  const [wallet, [unlocked]] = [privateKeyToAddress(key), await ask(anvil.url, 'eth_accounts', [])];
  await ask(anvil.url, 'anvil_setBalance', [wallet, toHex(parseEther('1000'))]);
  const ways = [
    { name: 'eth_sendTransaction straight to anvil', url: anvil.url, from: unlocked },
    { name: 'eth_sendTransaction through the gate', url: `${url.replace('//', `//bench:${token}@`)}/rpc/${CHAIN_ID}`, from: wallet },
  ].map((way) => ({ ...way, times: /** @type {number[]} */ ([]) }));

  for (let turn = 1; turn <= WARM_UP + Number(sends); turn++) {
    for (const { url, from, times } of ways) {
      const start = performance.now();
      const hash = await ask(url, 'eth_sendTransaction', [{ from, to, value: toHex(turn) }]);
      if (turn > WARM_UP) times.push(performance.now() - start);
      // Neither is timed while the other's block is mined or followed up.
      do await sleep(10);
      while (!(await ask(anvil.url, 'eth_getTransactionReceipt', [hash])));
    }
  }
  const [straight, gated] = ways.map(({ name, times }) => {
    const at = (/** @type {number} */ share) => times.sort((a, b) => a - b)[Math.floor(times.length * share)];
    console.log(`${name.padEnd(62)}median ${at(0.5).toFixed(2)}ms, p99 ${at(0.99).toFixed(2)}ms`);
    return at(0.5);
  });
  console.log(`${'added by the gate, at the median'.padEnd(62)}${(gated - straight).toFixed(2)}ms`);
} finally {
  server.kill();
  await Promise.all([once(server, 'exit'), anvil.stop()]);
  rmSync(home, { recursive: true });
}
