// Runs an anvil process on a free loopback port.

import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The binary itself: npm's `anvil` command is a wrapper, and killing a wrapper leaves its child running. */
function binary() {
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  return createRequire(import.meta.url).resolve(`@foundry-rs/anvil-${process.platform}-${arch}/bin/anvil`);
}

/**
 * @param {number} chainId
 * @returns {Promise<{ url: string, stop: () => Promise<void> }>}
 */
export async function startAnvil(chainId) {
  const command = binary();
  const states = mkdtempSync(join(tmpdir(), 'stand-in-anvil-'));
  const flags = { host: '127.0.0.1', port: 0, 'chain-id': chainId, hardfork: 'prague', accounts: 1, 'cache-path': states };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const child = spawn(command, [...args, '--no-cors', '--color=never'], { stdio: ['ignore', 'pipe', 'pipe'] });
  const closed = new Promise((resolve) => child.once('close', resolve));

  const kill = () => {
    child.kill('SIGKILL');
    rmSync(states, { recursive: true, force: true, maxRetries: 3 });
  };
  process.once('exit', kill);
  const stop = async () => {
    process.off('exit', kill);
    kill();
    await closed;
  };

  try {
    return { url: await listeningUrl(child), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/**
 * Leaves both pipes flowing, since anvil logs every request and would block on a full one.
 * @param {import('node:child_process').ChildProcessByStdio<null, import('node:stream').Readable, import('node:stream').Readable>} child
 * @returns {Promise<string>}
 */
function listeningUrl(child) {
  return new Promise((resolve, reject) => {
    let output = '';
    /** @param {Buffer} chunk */
    const collect = (chunk) => {
      output += chunk;
      const address = /Listening on (127\.0\.0\.1:\d+)\s/.exec(output)?.[1];
      if (!address) return;
      for (const pipe of [child.stdout, child.stderr]) pipe.off('data', collect).resume();
      resolve(`http://${address}`);
    };
    for (const pipe of [child.stdout, child.stderr]) pipe.on('data', collect);
    child.once('error', reject);
    child.once('close', () => reject(new Error(`anvil exited before it listened:\n${output}`)));
  });
}
