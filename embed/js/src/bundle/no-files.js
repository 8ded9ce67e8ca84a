// Stands in for `node:fs/promises` in jco's generator, so that no bundler meets a Node import.
export {};
