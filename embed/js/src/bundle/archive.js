// A bundle's file: a tar archive whose manifest, in a DSSE envelope, gives the digest of every other file.
import { unpackTar } from 'modern-tar';

import { POLICY_BYTES, policyVersion } from '../document.js';
import { digestOf, fromBase64, isPlain } from '../encoding.js';
import { BundleError, causeOf, clipped } from '../errors.js';

/** @import { Manifest } from '../api.js' */
/** @typedef {Awaited<ReturnType<typeof readBundle>>} Bundle */

export const PAYLOAD_TYPE = 'application/vnd.spendgate.manifest+json';
export const EVALUATOR_PATH = 'evaluator.wasm';
const POLICY_PATH = 'policy.json';
const ENVELOPE_PATH = 'manifest.dsse.json';
const BUNDLE_BYTES = 96 << 20;
const ENVELOPE_BYTES = 64 * 1024;
const MOST_FILES = 64;
const MOST_RULES = 16;
const MOST_SIGNATURES = 32;
const BLOCK = 512;
const MANIFEST_FIELDS = ['v', 'name', 'version', 'wit', 'files', 'expiresAt', 'gate'];
const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** @param {unknown} cause */
const malformed = (cause) => new BundleError('bundle_malformed', `the bundle is damaged or cut short: ${causeOf(cause)}`);

const oversized = () =>
  new BundleError('bundle_oversized', `the bundle is oversized: the limits are ${BUNDLE_BYTES} bytes in all and ${POLICY_BYTES} for its policy`);

/** @param {string} path */
const tampered = (path) => new BundleError('bundle_tampered', `the bundle was tampered with: \`${clipped(path)}\` does not match its manifest`);

/** @param {unknown} name */
function checkName(name) {
  if (typeof name !== 'string' || !/^[A-Za-z0-9][\w.-]{0,63}$/.test(name)) throw malformed(`\`${clipped(String(name))}\` cannot be a name`);
}

/** @param {Uint8Array} bytes */
async function unpack(bytes) {
  if (bytes.length < 2 * BLOCK || bytes.length % BLOCK !== 0 || bytes.subarray(-2 * BLOCK).some(Boolean)) {
    throw malformed('it does not end as a tar archive does');
  }
  const entries = await unpackTar(bytes, { strict: true });
  if (entries.length > MOST_FILES) throw malformed(`it holds over ${MOST_FILES} files`);
  /** @type {Map<string, Uint8Array>} */
  const files = new Map();
  for (const { header, data } of entries.filter(({ header }) => header.type !== 'directory')) {
    const path = header.name.replace(/^(\.\/)+/, '');
    if (header.type !== 'file' || files.has(path)) throw malformed(`\`${path}\` is not a plain file, or is there twice`);
    files.set(path, data ?? new Uint8Array());
  }
  return files;
}

/** @param {Uint8Array} bytes */
function readEnvelope(bytes) {
  const { payloadType, payload, signatures } = JSON.parse(UTF8.decode(bytes));
  if (payloadType !== PAYLOAD_TYPE || !Array.isArray(signatures) || signatures.length > MOST_SIGNATURES) {
    throw malformed(`its envelope is not of the type ${PAYLOAD_TYPE}, or has over ${MOST_SIGNATURES} signatures`);
  }
  return { payload: fromBase64(payload), signatures: signatures.map(({ sig }) => fromBase64(sig)) };
}

/** @param {Uint8Array} payload @returns {Manifest} */
function readManifest(payload) {
  const given = JSON.parse(UTF8.decode(payload));
  const { v, wit, name, version, files, expiresAt = null, gate = null } = given;
  if (v !== 1 || !/^0\.1\.[^.]*$/.test(wit)) {
    const found = clipped(`format ${v} for WIT version ${wit}`);
    throw new BundleError('bundle_incompatible', `the bundle is in ${found}; this release reads format 1 and WIT version 0.1.0`);
  }
  const unknown = Object.keys(given).find((field) => !MANIFEST_FIELDS.includes(field));
  if (unknown !== undefined) throw malformed(`its manifest has the unknown field \`${unknown}\``);
  checkName(name);
  if (!Number.isSafeInteger(version) || version < 0 || !isPlain(files)) throw malformed('its manifest lacks a version or its files');
  // `Date` would read a time with no offset in this machine's zone.
  if (expiresAt !== null && !(/(Z|[+-]\d\d:\d\d)$/i.test(expiresAt) && Date.parse(expiresAt) >= 0)) throw malformed('its expiry is not a time');
  return Object.freeze({
    name,
    version,
    files: Object.freeze(/** @type {Record<string, string>} */ (files)),
    ...(expiresAt !== null && { expiresAt: new Date(expiresAt).toISOString() }),
    ...(gate !== null && { gate }),
  });
}

/** @param {Map<string, Uint8Array>} files */
function assemble(files) {
  const [envelope, policy, evaluator] = [ENVELOPE_PATH, POLICY_PATH, EVALUATOR_PATH].map((path) => {
    const content = files.get(path);
    if (!content) throw malformed(`it has no ${path}`);
    return content;
  });
  if (envelope.length > ENVELOPE_BYTES || policy.length > POLICY_BYTES) throw oversized();
  const { payload, signatures } = readEnvelope(envelope);
  const manifest = readManifest(payload);

  files.delete(ENVELOPE_PATH);
  const missing = Object.keys(manifest.files).find((path) => !files.has(path));
  if (missing !== undefined) throw tampered(missing);
  const rules = [];
  for (const [path, bytes] of files) {
    if (digestOf(bytes) !== manifest.files[path]) throw tampered(path);
    if (path === POLICY_PATH || path === EVALUATOR_PATH) continue;
    const name = /^rules\/(.*)\.wasm$/s.exec(path)?.[1];
    if (name === undefined) throw tampered(path);
    checkName(name);
    rules.push({ name, path, bytes });
  }
  if (rules.length > MOST_RULES) throw malformed(`a bundle holds at most ${MOST_RULES} rules`);
  rules.sort((a, b) => (a.name < b.name ? -1 : 1));

  const text = UTF8.decode(policy);
  const digests = [EVALUATOR_PATH, ...rules.map(({ path }) => path)].map((path) => [path, manifest.files[path]]);
  return { manifest, payload, signatures, policy: text, evaluator, rules, version: policyVersion(manifest, digests, text) };
}

/** Reads a bundle and checks its files against its manifest. It does not look at who signed it. @param {Uint8Array} bytes */
export async function readBundle(bytes) {
  if (bytes.length > BUNDLE_BYTES) throw oversized();
  try {
    return assemble(await unpack(bytes));
  } catch (thrown) {
    throw thrown instanceof BundleError ? thrown : malformed(thrown);
  }
}
