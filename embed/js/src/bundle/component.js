// Compiles a component that was not known when this package was built, by running jco's generator on it.
import { GZIPPED_CORES } from '../../generated/bindgen-bytes.js';
import * as bindgen from '../../generated/bindgen.js';
import { fromBase64 } from '../encoding.js';
import { emptyImports } from './wasi.js';

/** @type {Record<string, Promise<WebAssembly.Module>>} */
const generatorCores = {};

/** @param {string} name */
async function compileGeneratorCore(name) {
  const unzipped = new Blob([fromBase64(GZIPPED_CORES[name])]).stream().pipeThrough(new DecompressionStream('gzip'));
  return WebAssembly.compile(await new Response(unzipped).arrayBuffer());
}

/** @param {Uint8Array} bytes @returns {Promise<[string, Uint8Array<ArrayBuffer>][]>} */
async function generate(bytes) {
  const generator = await bindgen.instantiate((name) => (generatorCores[name] ??= compileGeneratorCore(name)), emptyImports());
  const options = { name: 'module', instantiation: { tag: 'sync' }, noTypescript: true, noNodejsCompat: true, noComponentErrorWrapping: true, perfSyncFastPath: true };
  return generator.generate(bytes, options).files;
}

/**
 * Returns a function that makes a new instance and gives one of its exports.
 * @param {Uint8Array} bytes @param {string} exported The name of an interface in the contract.
 * @returns {Promise<() => any>}
 */
export async function compile(bytes, exported) {
  const files = new Map(await generate(bytes));
  const cores = new Map();
  for (const [name, content] of files) if (name.endsWith('.wasm')) cores.set(name, await WebAssembly.compile(content));
  // As a function's body the glue can be collected with its policy, which an imported module never is.
  const source = new TextDecoder().decode(files.get('module.js')).replace(/^export /gm, '');
  const instantiate = new Function(`"use strict";${source}\nreturn instantiate;`)();
  return () => {
    const exports = instantiate((/** @type {string} */ name) => cores.get(name), emptyImports());
    const name = Object.keys(exports).find((name) => name.startsWith(`spendgate:policy/${exported}@0.1.`));
    if (name === undefined) throw new Error(`it does not export spendgate:policy/${exported}@0.1.0`);
    return exports[name];
  };
}
