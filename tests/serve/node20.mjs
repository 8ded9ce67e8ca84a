// Lets the conformance suite start on Node 20, which lacks an import that its server checks do not use.

import { register } from 'node:module';

const asUrl = (/** @type {string} */ source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = asUrl('export * from "node:fs"; export { default } from "node:fs"; export const globSync = undefined;');
register(asUrl(`export const resolve = (name, context, next) => next(name === 'fs' ? ${JSON.stringify(fs)} : name, context);`));
