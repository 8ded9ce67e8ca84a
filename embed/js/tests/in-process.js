// Runs the tests in Node or Bun: `node tests/in-process.js SUITE_DIR`.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';

import { run } from './all.js';

process.exitCode = (await run((name) => readFile(join(process.argv[2], name)))) ? 0 : 1;
