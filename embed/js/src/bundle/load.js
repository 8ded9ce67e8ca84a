// From a bundle's bytes to its configured modules.
import { BundleError } from '../errors.js';
import { Modules } from '../modules.js';
import { ruleSettings } from '../settings.js';
import { StandardEvaluator, moduleDigest } from '../standard/evaluator.js';
import { EVALUATOR_PATH, readBundle } from './archive.js';
import { checkSignatures, readTrust } from './trust.js';

/** @import { Trust } from '../api.js' */

/** It holds jco's generator, which a bundle with the standard module alone never needs. */
const custom = () => import('./custom.js');

/** @param {Uint8Array} bytes @param {Trust} given */
export async function loadBundle(bytes, given) {
  const trust = readTrust(given);
  const bundle = await readBundle(bytes);
  checkSignatures(bundle, trust);
  const { manifest, policy, version } = bundle;
  if (manifest.expiresAt && Date.parse(manifest.expiresAt) <= Date.now()) {
    throw new BundleError('bundle_expired', `the bundle ${version} expired at ${manifest.expiresAt}`);
  }

  const isStandard = manifest.files[EVALUATOR_PATH] === moduleDigest();
  const evaluator = isStandard ? new StandardEvaluator(policy) : await (await custom()).customEvaluator(bundle.evaluator, policy);
  const modules = new Modules(evaluator, () => version, manifest);
  const settings = ruleSettings(policy, bundle.rules.map(({ name }) => name));
  for (const { name, bytes } of bundle.rules) {
    modules.rules.push({ name, rule: await (await custom()).customRule(name, bytes, settings.get(name) ?? '{}') });
  }
  return modules;
}
