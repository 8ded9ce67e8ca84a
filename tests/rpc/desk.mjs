// A gate on the wallet rail with a funded wallet, served to one agent, and that agent's clients.

import assert from 'node:assert/strict';
import { after, before } from 'node:test';
import { JsonRpcProvider } from 'ethers';
import { createWalletClient, defineChain, http, parseEther, parseSignature, publicActions } from 'viem';
import { generatePrivateKey, privateKeyToAddress } from 'viem/accounts';
import { CHAIN_ID, Site } from '../keeperhub/site.mjs';
import { addAgent, Served } from '../serve/served.mjs';
import { artifacts } from '../stand-in/compile.mjs';
import { ADDRESSES, startChain } from '../stand-in/index.mjs';

/** @import { TestContext } from 'node:test' */
/** @import { Account, Address, Hex } from 'viem' */
/** @import { Chain } from '../stand-in/chain.mjs' */

export const USDC = ADDRESSES.usdc;
export const DOMAIN = { name: 'USDC', version: '2', chainId: CHAIN_ID, verifyingContract: USDC };
const POLICY = {
  chainAllowlist: [CHAIN_ID],
  allowedActions: ['value_transfer', 'allowance', 'external_payment'],
  maxPerTxWei: '0.1eth',
  maxPerDayWei: '1eth',
  requireApprovalOverWei: '0.05eth',
  tokens: { [USDC]: { symbol: 'USDC', decimals: 6, maxPerTx: '0.8', maxPerDay: '1.0', requireApprovalOver: '0.5' } },
};

/** A chain whose USDC takes signatures. */
export async function signingChain() {
  const chain = await startChain({ chainId: CHAIN_ID });
  await chain.install(USDC, (await artifacts()).Authorizing);
  return chain;
}

/** Starts one chain for the calling test file. Returns the function that opens a desk on it for one test. */
export function onSigningChain() {
  /** @type {Chain} */
  let chain;
  before(async () => {
    chain = await signingChain();
  });
  after(() => chain.close());
  return (/** @type {TestContext} */ t, /** @type {object} */ policy = {}) => Desk.open(t, chain, policy);
}

/** @type {(url: string, account: Account | Address, headers?: Record<string, string>) => any} */
export function viemAt(url, account, headers) {
  const chain = defineChain({ id: CHAIN_ID, name: 'local', nativeCurrency: { name: 'Ether', symbol: 'ETH', decimals: 18 }, rpcUrls: { default: { http: [url] } } });
  const transport = http(url, { timeout: 120_000, fetchOptions: { headers } });
  return createWalletClient({ account, chain, transport, pollingInterval: 25, ccipRead: false }).extend(publicActions);
}

/** @type {(attempt: Promise<unknown>) => Promise<any>} The JSON-RPC error inside a client library's own. */
export async function refusal(attempt) {
  const error = await attempt.then(
    (result) => assert.fail(`it was not refused: ${result}`),
    (/** @type {any} */ error) => error,
  );
  return error.error ?? error.walk?.() ?? error;
}

export class Desk {
  token = '';
  /** @type {Served} */
  served = /** @type {any} */ (undefined);

  /** @type {(t: TestContext, chain: Chain, policy?: object) => Promise<Desk>} */
  static async open(t, chain, policy) {
    const key = generatePrivateKey();
    const env = { SPENDGATE_RAIL: 'wallet', SPENDGATE_PRIVATE_KEY: key, KEEPERHUB_API_KEY: undefined };
    const site = await Site.open(t, { chain, policy: { ...POLICY, ...policy }, env });
    const desk = new Desk(t, chain, site, privateKeyToAddress(key));
    await Promise.all([chain.setBalance(desk.wallet, parseEther('10')), chain.mint(USDC, desk.wallet, 1_000_000_000n)]);
    await site.json(['keygen', '--approver']);
    return desk;
  }

  /**
   * @param {TestContext} t
   * @param {Chain} chain
   * @param {Site} site
   * @param {Address} wallet
   */
  constructor(t, chain, site, wallet) {
    this.t = t;
    this.chain = chain;
    this.site = site;
    this.wallet = wallet;
    this.payee = site.payee;
  }

  /** @type {(args?: string[]) => Promise<Desk>} Starts a server, which the clients made from now on use. */
  async serve(args) {
    this.token ||= await addAgent(this.site, 'shopper');
    this.served = await Served.start(this.site, args);
    return this;
  }

  get url() {
    return `${this.served.url.replace('//', `//agent:${this.token}@`)}/rpc/${CHAIN_ID}`;
  }

  /** @param {Record<string, string>} [headers] */
  viem(headers) {
    return viemAt(this.url, this.wallet, headers);
  }

  ethers() {
    const provider = new JsonRpcProvider(this.url, undefined, { pollingInterval: 25 });
    this.t.after(() => provider.destroy());
    return provider.getSigner();
  }

  /** @type {(body: object | string, headers?: Record<string, string>) => Promise<any>} */
  async post(body, headers) {
    const answer = await this.served.ask(this.token, `/rpc/${CHAIN_ID}`, body, headers);
    assert.equal(answer.status, 200);
    return answer.body;
  }

  /** @type {(method: string, params?: unknown[], headers?: Record<string, string>) => Promise<any>} */
  call(method, params, headers) {
    return this.post({ jsonrpc: '2.0', id: 1, method, params }, headers);
  }

  /** Base units of USDC that the gate counts as spent. */
  async counted() {
    const { budgets } = await this.site.json(['status']);
    return budgets.find((/** @type {any} */ budget) => budget.asset === USDC).spent;
  }

  /** @type {(functionName: string, args: unknown[], signature: Hex) => Promise<void>} Has a stranger hand the token a signature. */
  async redeem(functionName, args, signature) {
    const stranger = viemAt(this.chain.rpcUrl, await this.chain.newAccount(parseEther('1')));
    const { v, r, s } = parseSignature(signature);
    const hash = await stranger.writeContract({ address: USDC, abi: this.chain.abiAt(USDC), functionName, args: [...args, Number(v), r, s] });
    assert.equal((await stranger.waitForTransactionReceipt({ hash })).status, 'success');
  }

  /** @type {(authorization: any, signature: Hex) => Promise<void>} */
  settle({ from, to, value, validAfter, validBefore, nonce }, signature) {
    return this.redeem('transferWithAuthorization', [from, to, value, validAfter, validBefore, nonce], signature);
  }
}
