// Whose signatures make a bundle acceptable.
import { ed25519 } from '@noble/curves/ed25519.js';
import { concatBytes } from '@noble/hashes/utils.js';

import { fromBase64, utf8 } from '../encoding.js';
import { BundleError } from '../errors.js';
import { checkFields } from '../request.js';
import { PAYLOAD_TYPE } from './archive.js';

/** @import { Trust } from '../api.js' */
/** @import { Bundle } from './archive.js' */

/** Base64 of the SPKI prefix for Ed25519 and 32 bytes. Each key has just one such spelling. */
const PUBLIC_KEY = /^MCowBQYDK2VwAyEA[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$/;
const TRUST_FIELDS = new Set(['keys', 'threshold']);

/** A key given twice counts once. @param {Trust} trust */
export function readTrust(trust) {
  checkFields('the second argument', trust, TRUST_FIELDS);
  const { keys: given, threshold = 1 } = trust;
  if (!Array.isArray(given)) throw new TypeError("give the signers' public keys as `{ keys: [...] }`");
  const texts = given.map((key) => String(key).trim());
  // The key is not quoted, since it may be a private one.
  const bad = texts.findIndex((key) => !PUBLIC_KEY.test(key));
  if (bad >= 0) throw new TypeError(`keys[${bad}] is not an Ed25519 public key (base64 SPKI)`);
  const keys = [...new Set(texts)].map((key) => fromBase64(key).subarray(-32));
  if (!Number.isInteger(threshold) || threshold < 1 || threshold > keys.length) {
    throw new TypeError(`a threshold of ${threshold} does not fit ${keys.length} distinct keys; it must be from 1 to their number`);
  }
  return { keys, threshold };
}

/** @param {Bundle} bundle @param {ReturnType<typeof readTrust>} trust */
export function checkSignatures({ payload, signatures }, { keys, threshold }) {
  if (signatures.length === 0) throw new BundleError('bundle_unsigned', 'the bundle is unsigned; sign it with `spendgate bundle sign`');
  const message = concatBytes(utf8(`DSSEv1 ${PAYLOAD_TYPE.length} ${PAYLOAD_TYPE} ${payload.length} `), payload);
  const whole = signatures.filter(({ length }) => length === 64);
  const signed = keys.filter((key) => whole.some((signature) => ed25519.verify(signature, message, key, { zip215: false }))).length;
  if (signed < threshold) {
    throw new BundleError('bundle_too_few_signers', `the bundle has valid signatures from ${signed} distinct trusted keys and needs ${threshold}`);
  }
}
