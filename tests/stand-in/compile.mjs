// Compiles contracts/*.sol, keeping the output under node_modules/.cache.

import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';

/** @typedef {{ abi: import('viem').Abi, code: import('viem').Hex }} Artifact */

const SOURCES = new URL('contracts/', import.meta.url);
const CACHE = new URL('../node_modules/.cache/stand-in/', import.meta.url);
const require = createRequire(import.meta.url);

/** @type {Promise<Record<string, Artifact>> | undefined} */
let loaded;

/** Each contract's ABI and runtime code, by contract name. */
export function artifacts() {
  loaded ??= load();
  return loaded;
}

/** @returns {Promise<Record<string, Artifact>>} */
async function load() {
  const input = await compilerInput();
  const digest = createHash('sha256').update(require('solc/package.json').version).update(input).digest('hex');
  const cached = new URL(`${digest}.json`, CACHE);
  if (existsSync(cached)) return JSON.parse(await readFile(cached, 'utf8'));

  const compiled = compile(input);
  // Test processes start side by side; the rename keeps them from reading half a file.
  const draft = new URL(`${digest}.${process.pid}`, CACHE);
  await mkdir(CACHE, { recursive: true });
  await writeFile(draft, JSON.stringify(compiled));
  await rename(draft, cached);
  return compiled;
}

async function compilerInput() {
  /** @type {Record<string, { content: string }>} */
  const sources = {};
  for (const name of (await readdir(SOURCES)).filter((file) => file.endsWith('.sol')).sort()) {
    sources[name] = { content: await readFile(new URL(name, SOURCES), 'utf8') };
  }
  const outputSelection = { '*': { '*': ['abi', 'evm.deployedBytecode.object'] } };
  return JSON.stringify({ language: 'Solidity', sources, settings: { evmVersion: 'prague', outputSelection } });
}

/** @param {string} input */
function compile(input) {
  /**
   * @type {{
   *   errors?: { severity: string, formattedMessage: string }[],
   *   contracts: Record<string, Record<string, { abi: import('viem').Abi, evm: { deployedBytecode: { object: string } } }>>,
   * }}
   */
  const output = JSON.parse(require('solc').compile(input));
  const errors = (output.errors ?? []).filter(({ severity }) => severity === 'error');
  if (errors.length > 0) throw new Error(errors.map((error) => error.formattedMessage).join('\n'));

  /** @type {Record<string, Artifact>} */
  const compiled = {};
  for (const [name, { abi, evm }] of Object.values(output.contracts).flatMap((file) => Object.entries(file))) {
    compiled[name] = { abi, code: `0x${evm.deployedBytecode.object}` };
  }
  return compiled;
}
