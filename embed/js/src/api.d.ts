/**
 * Base units as a `bigint` or digits, or whole units as text: `'0.05'`, `'0.05eth'`, `'12.5 USDC'`.
 * A `number` counts only if it is a safe integer. It is never rounded.
 */
export type Amount = bigint | string | number;

export type Verdict = 'allow' | 'needs_approval' | 'block';
export type ActionClass = 'value_transfer' | 'allowance' | 'trade' | 'external_payment';

/** What an agent asks for. A bad value gets a `block`; a field that is not listed here is a `TypeError`. */
export interface Proposal {
  /** The recipient, or the contract of a call. */
  to: string;
  /** Only a call may leave it out. */
  amount?: Amount | null;
  chainId: number | bigint | string;
  /** The token's contract. Without it, the native coin. */
  token?: string | null;
  action?: ActionClass | (string & {}) | null;
  /** Who an allowance is for. */
  spender?: string | null;
  /** Hex calldata, which makes this a contract call. */
  data?: string | null;
  /** Goes into `actionHash`, to tell equal actions apart. */
  nonce?: string | number | bigint | null;
  /** The agent's words. They change no verdict. */
  memo?: string | null;
  /** Another name for `memo`. */
  reason?: string | null;
}

/** Base units spent in the last 24 hours: the native total, or totals by `native` and token address. */
export type Spent = Amount | Readonly<Record<string, Amount>> | ReadonlyMap<string, Amount> | null;

/** A policy as JSON text or as plain data. Its amounts may be `bigint`. */
export type PolicyDocument = string | object;

export interface Check {
  /** What is wrong when it fails, such as `daily-cap-exceeded`. */
  name: string;
  pass: boolean;
  detail: string;
}

/** One consequence of a call. Addresses are in lowercase and the amount is in base units. */
export interface Effect {
  class: ActionClass;
  chainId: number;
  asset: { token: string | null; symbol: string; decimals: number };
  counterparty: string;
  amount: string;
}

/** A proposal as it was understood. What could not be read stays as it was spelled. */
export interface Understood {
  to: string;
  spender: string | null;
  /** In base units. */
  amount: string | null;
  amountInput: string | null;
  chainId: number | null;
  token: string | null;
  action: string;
  asset: { key: string; symbol: string | null; decimals: number | null };
  nonce: string | null;
  memo: string | null;
  /** Present for a call. `unread` names the parts whose consequences are not among the effects. */
  call?: { function: string | null; calldata: string; unread?: string[] };
}

/** The fields of `spendgate evaluate`. The costly ones are worked out when first read. */
export interface Decision {
  decision: Verdict;
  /** The names of the checks that failed, each once. */
  reasons: string[];
  checks: Check[];
  proposal: Understood;
  /** Present for a call. */
  effects?: Effect[];
  /** Only a gate with a ledger gives ids. */
  decisionId: null;
  /** Names the modules and the policy together. */
  policyVersion: string;
  actionHash: string;
  /** The spend that was counted, in base units. */
  spentToday: string;
  spentTodayWei: string;
  evaluatedAt: string;
  /** When a hold would lapse. */
  expiresAt: string | null;
}

interface Purpose {
  agent: string;
  chainId: number | bigint | string;
  reason?: string | null;
  epoch?: string | null;
}

/** A payment as keeperguard describes one. Its amounts are text in **whole units**: `'1'` is one ether. */
export type KeeperguardDecision = Purpose &
  (
    | { intent: 'transfer'; recipientAddress: string; amount: string; tokenAddress?: string; action?: ActionClass; spender?: string }
    | { intent: 'contract-call'; contractAddress: string; functionName: string; functionArgs?: string; value?: string }
    | { intent: 'contract-call'; contractAddress: string; data: string; value?: string }
  );

/** What a bundle's signers vouched for. */
export interface Manifest {
  readonly name: string;
  readonly version: number;
  /** The SHA-256 of each file. */
  readonly files: Readonly<Record<string, string>>;
  /** From this time on the bundle allows nothing. */
  readonly expiresAt?: string;
  /** The only gate that may install it. */
  readonly gate?: string;
}

export interface Trust {
  /** Ed25519 public keys in base64 SPKI, as `spendgate keygen --signer` prints them. */
  keys: readonly string[];
  /** How many distinct keys must have signed. One by default. */
  threshold?: number;
}

/** A policy that is configured once and asked many times. It keeps no record of what it allowed. */
export class Policy {
  /** @throws {PolicyError} with every problem in the document. */
  constructor(document?: PolicyDocument | null);

  /**
   * Loads a signed bundle. No module is compiled until the signatures have been checked.
   * @throws {BundleError | PolicyError}
   */
  static fromBundle(bytes: Uint8Array | ArrayBuffer, trust: Trust): Promise<Policy>;

  /** The `policyVersion` of its decisions. */
  readonly version: string;
  /** Present if it came from a bundle. */
  readonly manifest: Manifest | undefined;

  /** @throws {TypeError} for an unknown or oversized field, or spend that cannot be read. */
  evaluate(proposal: Proposal, spentToday?: Spent): Decision;
  /** Judges each case by itself: one's amount is not added to the next one's spend. */
  evaluateMany(cases: Iterable<{ proposal: Proposal; spentToday?: Spent }>): Decision[];
  /** @throws {TypeError} for a decision too malformed to have a key. */
  idempotencyKey(decision: KeeperguardDecision): string;
  /** The SHA-256 behind the key. */
  decisionHash(decision: KeeperguardDecision): string;
  /** The policy in plain sentences and whole units. */
  describe(): string[];
}

/** Judges one proposal. Without a policy, the defaults apply. See {@link Policy.evaluate}. */
export function evaluate(proposal: Proposal, policy?: Policy | PolicyDocument | null, spentToday?: Spent): Decision;

/** The key that is the same for every retry of this decision, under the default policy. */
export function idempotencyKey(decision: KeeperguardDecision): string;

/** The SHA-256 behind {@link idempotencyKey}. */
export function decisionHash(decision: KeeperguardDecision): string;

/** The SHA-256 of the standard module in this package, as `spendgate policy check --json` reports the gate's. */
export function moduleDigest(): string;

/** A policy that its modules do not accept. */
export class PolicyError extends Error {
  constructor(problems: string[]);
  /** Each with its place in the document, in the module's words. */
  readonly problems: string[];
}

/** A bundle that may not be used. */
export class BundleError extends Error {
  constructor(code: BundleError['code'], message: string);
  readonly code:
    | 'bundle_malformed'
    | 'bundle_oversized'
    | 'bundle_incompatible'
    | 'bundle_tampered'
    | 'bundle_unsigned'
    | 'bundle_too_few_signers'
    | 'bundle_expired'
    | 'bundle_unusable';
}
