// Prints the time of one decision in Node, Bun and Chromium, each in a process of its own.
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';

import { inChromium } from '../tests/chromium.js';

const heading = (runtime) => console.log(`${runtime}: ${execFileSync(runtime, ['--version'], { encoding: 'utf8', stdio: 'pipe' }).trim()}`);

console.log(`${cpus().length} × ${cpus()[0].model}`);
for (const runtime of ['node', 'bun']) {
  heading(runtime);
  execFileSync(runtime, ['--eval', `import('${new URL('measure.js', import.meta.url)}').then(({ measure }) => measure())`], { stdio: 'inherit' });
}
heading('chromium');
await inChromium(async () => (await import('/bench/measure.js')).measure());
