// What can be changed on a running stand-in.

/**
 * @typedef {object} Settings
 * @property {'older' | 'newer'} build
 * @property {boolean} sponsored whether a relayer pays for gas
 * @property {boolean} hasWallet
 * @property {'mcp:read' | 'mcp:write' | 'mcp:admin' | null} scope the API key's; null can do everything
 * @property {number | null} rateLimit requests per window; null is off
 * @property {number} rateWindowSeconds
 * @property {number} concurrencyLimit
 * @property {number | null} monthlyLimit executions; null is off
 * @property {string | null} dailyCap whole native coins per UTC day; null is off
 * @property {string | null} stablecoinCeiling whole USDC per transaction; null is off
 * @property {number} pollHintSeconds
 * @property {number} recheckSeconds how long an unconfirmed execution waits for its next look at the chain
 */

/** @type {Readonly<Settings>} Suited to tests: nothing throttles and waits are short. */
export const DEFAULT_SETTINGS = {
  build: 'newer',
  sponsored: true,
  hasWallet: true,
  scope: null,
  rateLimit: null,
  rateWindowSeconds: 60,
  concurrencyLimit: 100,
  monthlyLimit: null,
  dailyCap: null,
  stablecoinCeiling: '100',
  pollHintSeconds: 1,
  recheckSeconds: 1,
};

/** The limits and waits that KeeperHub documents. */
export const SERVICE_SETTINGS = { rateLimit: 60, dailyCap: '0.02', pollHintSeconds: 2, recheckSeconds: 120 };

/** @typedef {{ expected: string, accepts: (value: unknown) => boolean }} Rule */

/** @type {(...choices: unknown[]) => Rule} */
const oneOf = (...choices) => ({ expected: choices.map(String).join(' or '), accepts: (value) => choices.includes(value) });
/** @type {(rule: Rule) => Rule} */
const orOff = (rule) => ({ expected: `${rule.expected}, or null`, accepts: (value) => value === null || rule.accepts(value) });
/** @type {Rule} */
const count = { expected: 'a whole number', accepts: (value) => Number.isInteger(value) && Number(value) >= 0 };
/** @type {Rule} */
const amount = { expected: 'a string such as "0.5"', accepts: (value) => typeof value === 'string' && /^\d+(\.\d+)?$/.test(value) };

/** @type {Map<string, Rule>} */
const RULES = new Map(Object.entries({
  build: oneOf('older', 'newer'),
  sponsored: oneOf(true, false),
  hasWallet: oneOf(true, false),
  scope: oneOf('mcp:read', 'mcp:write', 'mcp:admin', null),
  rateLimit: orOff(count),
  rateWindowSeconds: count,
  concurrencyLimit: count,
  monthlyLimit: orOff(count),
  dailyCap: orOff(amount),
  stablecoinCeiling: orOff(amount),
  pollHintSeconds: count,
  recheckSeconds: count,
}));

/**
 * Throws on a misspelt name or an unusable value, which would otherwise leave a test checking nothing.
 * @param {object} changes
 * @returns {Partial<Settings>}
 */
export function checkSettings(changes) {
  for (const [name, value] of Object.entries(changes)) {
    const rule = RULES.get(name);
    if (!rule) throw new RangeError(`\`${name}\` is not a setting; the settings are ${[...RULES.keys()].join(', ')}`);
    if (!rule.accepts(value)) throw new RangeError(`\`${value}\` does not fit ${name}; use ${rule.expected}`);
  }
  return changes;
}
