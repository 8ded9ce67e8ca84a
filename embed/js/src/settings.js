// Each rule's settings as the policy spells them. Parsing and writing them again would round a large integer.
import { JSON_STRING, withoutBom } from './document.js';
import { PolicyError, causeOf, clipped } from './errors.js';

const TOKEN = new RegExp(`${JSON_STRING.source}|[{}[\\],:]`, 'g');

/** The text of each member's value. @param {string} text Valid JSON. */
function members(text) {
  if (!text.startsWith('{')) throw new Error('expected an object');
  /** @type {Map<string, string>} */
  const found = new Map();
  let [depth, previous, name, start] = [0, '', '', 0];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && token === ':') [name, start] = [JSON.parse(previous), index + 1];
    if (depth === 1 && start > 0 && (token === ',' || token === '}')) {
      if (found.has(name)) throw new Error(`\`${clipped(name)}\` is given twice; keep one`);
      found.set(name, text.slice(start, index).trim());
    }
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    previous = token;
  }
  return found;
}

/** @param {string} document @returns {Map<string, string>} */
function underRules(document) {
  const text = withoutBom(document).trim();
  try {
    JSON.parse(text);
    const rules = members(text).get('rules') ?? 'null';
    return rules === 'null' ? new Map() : members(rules);
  } catch (thrown) {
    throw new PolicyError([`rules: ${causeOf(thrown)}`]);
  }
}

/** Settings for a rule that is not there are a problem, since it would go unenforced. @param {string} document @param {string[]} rules */
export function ruleSettings(document, rules) {
  const settings = underRules(document);
  const absent = [...settings.keys()].filter((name) => !rules.includes(name)).sort();
  if (absent.length > 0) {
    throw new PolicyError(absent.map((name) => `rules.${name}: no rule module has this name; build a bundle with \`--rule ${name}.wasm\``));
  }
  return settings;
}
