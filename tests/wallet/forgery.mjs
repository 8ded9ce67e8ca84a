// What the holder of a gate's key can do to its log.

import { createHash, createPrivateKey, sign } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** @type {(value: unknown) => string} */
const canonical = (value) =>
  JSON.stringify(value, (_, part) => (part?.constructor === Object ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part));

/**
 * Exports the log with each record as `change` leaves it, chained and signed again. Returns the file.
 * @param {import('./wallet.mjs').Wallet} wallet
 * @param {(record: any) => unknown} change
 */
export async function forge(wallet, change) {
  const key = createPrivateKey({ key: Buffer.from(readFileSync(join(wallet.site.home, 'gate.key'), 'utf8'), 'base64'), format: 'der', type: 'pkcs8' });
  /** @type {string | null} */
  let prev = null;
  const lines = (await wallet.records()).map((record) => {
    change(record);
    const body = canonical({ ...record, prev, hash: undefined, sig: undefined });
    prev = createHash('sha256').update(body).digest('hex');
    return `${body.slice(0, -1)},"hash":"${prev}","sig":"${sign(null, Buffer.from(prev), key).toString('base64')}"}`;
  });
  const file = join(wallet.site.work, 'forged.jsonl');
  writeFileSync(file, lines.join('\n'));
  return file;
}
