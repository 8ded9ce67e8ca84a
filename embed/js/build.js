// Builds dist/ from src/ and policies/standard.wasm, by way of generated/. It needs no Rust.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';

import { transpileBytes } from '@bytecodealliance/jco-transpile';
import { build } from 'esbuild';

const JCO = 'node_modules/@bytecodealliance/jco-transpile';
const BINDGEN = 'js-component-bindgen-component';

/** @param {string} name @param {string | Uint8Array} content */
function generate(name, content) {
  mkdirSync(dirname(`generated/${name}`), { recursive: true });
  writeFileSync(`generated/${name}`, content);
}

/** A module of constants. @param {string} name @param {Record<string, [type: string, value: unknown]>} constants */
function generateConstants(name, constants) {
  const entries = Object.entries(constants);
  generate(`${name}.js`, entries.map(([key, [, value]]) => `export const ${key} = ${JSON.stringify(value)};\n`).join(''));
  generate(`${name}.d.ts`, entries.map(([key, [type]]) => `export const ${key}: ${type};\n`).join(''));
}

/** The standard module's glue, and the component itself with the place of each core module in it. */
async function generateStandard() {
  const component = readFileSync('../../policies/standard.wasm');
  const options = { name: 'standard', instantiation: /** @type {const} */ ('sync'), nodejsCompat: false, perfSyncFastPath: true };
  /** @type {Record<string, number[]>} */
  const cores = {};
  for (const [name, content] of Object.entries((await transpileBytes(component, options)).files)) {
    if (name.endsWith('.wasm')) {
      const start = component.indexOf(content);
      assert(start >= 0, `jco changed ${name}, so it is not the audited code`);
      cores[name] = [start, start + content.length];
    } else {
      generate(name, content);
    }
  }
  generateConstants('standard-bytes', { COMPONENT: ['string', component.toString('base64')], CORES: ['Record<string, number[]>', cores] });
}

/** jco's own generator, for the modules that a bundle brings. Its npm package would add 100 MB of optimisers. */
function generateBindgen() {
  const names = readdirSync(`${JCO}/vendor`).filter((name) => name.startsWith(BINDGEN) && name.endsWith('.wasm'));
  const cores = names.map((name) => [name, gzipSync(readFileSync(`${JCO}/vendor/${name}`)).toString('base64')]);
  generateConstants('bindgen-bytes', { GZIPPED_CORES: ['Record<string, string>', Object.fromEntries(cores)] });
  generate('bindgen.js', readFileSync(`${JCO}/vendor/${BINDGEN}-instantiation.js`));
  generate('bindgen.d.ts', 'export function instantiate(core: (name: string) => Promise<WebAssembly.Module>, imports: object): Promise<any>;\n');
}

/** The licence of each package that has code in dist/. @param {string[]} inputs */
function licences(inputs) {
  const packages = new Set([JCO, ...inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [])]);
  return [...packages].map((path) => `${path.split('node_modules/').pop()}\n\n${readFileSync(`${path}/LICENSE`)}`).join('\n\n');
}

process.chdir(fileURLToPath(new URL('.', import.meta.url)));
for (const directory of ['generated', 'dist']) rmSync(directory, { recursive: true, force: true });
await generateStandard();
generateBindgen();
const { metafile } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: ['src/index.js'],
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  target: 'es2022',
  metafile: true,
  // jco's generator reads its own files only when it is not handed them.
  alias: { 'node:fs/promises': './src/bundle/no-files.js' },
});
copyFileSync('../../LICENSE', 'dist/LICENSE');
copyFileSync('src/api.d.ts', 'dist/index.d.ts');
writeFileSync('dist/THIRD-PARTY-LICENSES', licences(Object.keys(metafile.inputs)));
