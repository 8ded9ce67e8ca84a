// The command behind `run`: starts a stand-in, says how to reach it, and serves until interrupted.

import { parseArgs } from 'node:util';
import { FAULTS, SERVICE_SETTINGS, start } from './index.mjs';

/** @import { StandIn } from './index.mjs' */

const USAGE = `Usage: tests/stand-in/run [options]

Runs a stand-in for KeeperHub and a local chain on loopback, until interrupted.

  --port N              the API's port (default: a free one)
  --chain-id N          default: 84532
  --build older|newer   which KeeperHub build to act as (default: newer)
  --json                print the details as one line of JSON
  --faults              list the faults and exit
  --help`;

function parseCommandLine() {
  const { values } = parseArgs({
    options: {
      port: { type: 'string', default: '0' },
      'chain-id': { type: 'string', default: '84532' },
      build: { type: 'string', default: 'newer' },
      json: { type: 'boolean' },
      faults: { type: 'boolean' },
      help: { type: 'boolean' },
    },
  });
  const { build } = values;
  if (build !== 'older' && build !== 'newer') throw new Error(`\`${build}\` is not a build; use older or newer`);
  return {
    ...values,
    build: /** @type {'older' | 'newer'} */ (build),
    port: wholeNumber('--port', values.port, 0, 65535),
    chainId: wholeNumber('--chain-id', values['chain-id'], 1, Number.MAX_SAFE_INTEGER),
  };
}

/** @type {(flag: string, text: string, least: number, most: number) => number} */
function wholeNumber(flag, text, least, most) {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`\`${text}\` does not fit ${flag}; use a whole number from ${least} to ${most}`);
}

/**
 * The policy stays inside the service's own limits, so that a refusal comes from the gate first.
 * @param {StandIn} standIn
 */
function details({ env, chainId, wallet, addresses, url }) {
  const policy = {
    chainAllowlist: [chainId],
    maxPerTxWei: '0.01eth',
    maxPerDayWei: '0.02eth',
    requireApprovalOverWei: '0.005eth',
    tokens: { [addresses.usdc]: { symbol: 'USDC', decimals: 6, maxPerTx: '100.0', maxPerDay: '250.0', requireApprovalOver: '50.0' } },
  };
  return { env, chainId, wallet, addresses, controlUrl: `${url}/control`, policy };
}

/** @param {ReturnType<typeof details>} details */
function forReading({ env, chainId, wallet, addresses, policy }) {
  return [
    `A stand-in for KeeperHub is running on a local chain with id ${chainId}. Ctrl-C stops it.`,
    '',
    ...Object.entries(env).map(([name, value]) => `export ${name}=${value}`),
    '',
    ...Object.entries({ wallet, ...addresses }).map(([name, address]) => `${name.padEnd(12)}${address}`),
    '',
    'A policy to save as policy.json:',
    JSON.stringify(policy, null, 2),
    '',
    'To make the next broadcast go wrong (--faults lists the ways):',
    `curl -H "Authorization: Bearer $KEEPERHUB_API_KEY" "$KEEPERHUB_API_URL/control/faults" -d '{"name":"reset-after-send"}'`,
  ].join('\n');
}

function faultTable() {
  const rows = [{ name: 'FAULT', kind: 'MEETS', payments: 'PAYS', description: 'WHAT HAPPENS' }, ...FAULTS];
  return rows.map(({ name, kind, payments, description }) => `${name.padEnd(31)}${kind.padEnd(11)}${String(payments).padEnd(6)}${description}`).join('\n');
}

async function main() {
  const { help, faults, json, port, chainId, build } = parseCommandLine();
  if (help) return console.log(USAGE);
  if (faults) return console.log(json ? JSON.stringify(FAULTS) : faultTable());

  // Exiting stops anvil; dying of the signal would leave it running.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(0));
  const standIn = await start({ ...SERVICE_SETTINGS, port, chainId, build, apiKey: 'kh_stand_in' });
  console.log(json ? JSON.stringify(details(standIn)) : forReading(details(standIn)));
}

main().catch((error) => {
  console.error(`stand-in: ${error.message}`);
  process.exitCode = 2;
});
