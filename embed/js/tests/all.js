// Runs every test in whatever runtime imports it. A test is an exported function, given the suite's files.
import * as bundle from './bundle.test.js';
import * as conformance from './conformance.test.js';
import * as custom from './custom.test.js';
import * as decision from './decision.test.js';
import * as input from './input.test.js';
import * as policy from './policy.test.js';

/** `bytes` reads a file of the suite. Returns whether all passed. */
export async function run(bytes) {
  const text = async (name) => new TextDecoder().decode(await bytes(name));
  const lines = async (name) => (await text(name)).trimEnd().split('\n').map((line) => JSON.parse(line));
  const files = { bytes, text, lines, keys: JSON.parse(await text('keys.json')) };
  const tests = [conformance, input, policy, decision, bundle, custom].flatMap(Object.entries);
  let passed = 0;
  for (const [name, test] of tests) {
    try {
      await test(files);
      passed++;
    } catch (error) {
      console.log(`FAILED ${name}: ${error.message}\n${error.stack}`);
    }
  }
  console.log(`${passed} of ${tests.length} tests passed`);
  return passed === tests.length;
}
