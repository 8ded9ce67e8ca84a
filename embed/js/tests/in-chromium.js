// Runs the tests in Chromium: `node tests/in-chromium.js SUITE_DIR`.
import { inChromium } from './chromium.js';

const passed = await inChromium(async () => {
  const { run } = await import('/tests/all.js');
  return run(async (name) => new Uint8Array(await (await fetch(`/suite/${name}`)).arrayBuffer()));
}, process.argv[2]);
process.exitCode = passed ? 0 : 1;
