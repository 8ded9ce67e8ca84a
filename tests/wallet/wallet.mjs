// A site on the wallet rail, with a funded key and a proxy in front of its chain.

import assert from 'node:assert/strict';
import { parseEther, parseGwei } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { CHAIN_ID, POLICY, Site } from '../keeperhub/site.mjs';
import { artifacts } from '../stand-in/compile.mjs';
import { freshAddress } from '../stand-in/index.mjs';
import { Node } from './node.mjs';

/** @import { TestContext } from 'node:test' */
/** @import { Address } from 'viem' */
/** @import { Setup, Variables } from '../keeperhub/site.mjs' */

export const FUNDS = parseEther('10');
export const AMOUNT = parseEther('0.001');
/** For a command that is expected to give up. */
export const BRIEFLY = { SPENDGATE_WAIT_SECONDS: '1' };

export class Wallet {
  key = generatePrivateKey();
  account = privateKeyToAccount(this.key);

  /** @type {(t: TestContext, setup?: Setup & { config?: string }) => Promise<Wallet>} On a chain of its own, unless one is given. */
  static async open(t, { config, ...setup } = {}) {
    const site = await Site.open(t, { policy: POLICY, ...setup });
    const wallet = new Wallet(site, await new Node(site.standIn.rpcUrl).listen());
    t.after(() => wallet.node.close());
    if (config) site.store('config.toml', config);
    await wallet.chain.setBalance(wallet.account.address, FUNDS);
    return wallet;
  }

  /**
   * @param {Site} site
   * @param {Node} node
   */
  constructor(site, node) {
    this.site = site;
    this.node = node;
    this.chain = site.standIn.chain;
    Object.assign(site.env, { SPENDGATE_RAIL: 'wallet', SPENDGATE_RPC_URL: node.url, SPENDGATE_PRIVATE_KEY: this.key, KEEPERHUB_API_KEY: undefined });
  }

  /** @type {(epoch?: string, more?: Record<string, string>) => string[]} The arguments of a payment of `AMOUNT`. */
  paying(epoch = 'first', more = {}) {
    const flags = { to: this.site.payee, amount: String(AMOUNT), chain: String(CHAIN_ID), epoch, ...more };
    return ['pay', ...Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, value])];
  }

  /** @type {(code?: number, epoch?: string, more?: Record<string, string>, changes?: Variables) => Promise<any>} */
  async pay(code = 0, epoch = undefined, more = undefined, changes = code === 5 ? BRIEFLY : {}) {
    for (;;) {
      const run = await this.site.run([...this.paying(epoch, more), '--json'], changes);
      const json = JSON.parse(run.stdout);
      // On a busy machine, a brief wait can end before anything is signed.
      if (json.state === 'reserved' && changes === BRIEFLY) continue;
      assert.equal(run.code, code, run.stdout + run.stderr);
      return json;
    }
  }

  /** @type {(name: string, address: Address) => Promise<void>} */
  async install(name, address) {
    await this.chain.install(address, (await artifacts())[name]);
  }

  /** Uses the wallet's next nonce behind the gate's back. */
  async spendElsewhere({ to = freshAddress(), value = 1n } = {}) {
    const fees = { maxFeePerGas: parseGwei('50'), maxPriorityFeePerGas: parseGwei('20'), gas: 21_000n };
    const raw = await this.account.signTransaction({ ...fees, to, value, chainId: CHAIN_ID, nonce: await this.nonce() });
    return this.node.ask('eth_sendRawTransaction', raw);
  }

  nonce() {
    return this.chain.client.getTransactionCount({ address: this.account.address });
  }

  received() {
    return this.chain.balanceOf(this.site.payee);
  }

  /** What has left the wallet, fees included. */
  async outflow() {
    return FUNDS - (await this.chain.balanceOf(this.account.address));
  }

  /** What the gate counts against the coin's budget. */
  async counted() {
    return BigInt((await this.site.json(['status'])).budgets[0].spent);
  }

  /** @returns {Promise<any[]>} */
  async records() {
    return (await this.site.run(['receipts', '--jsonl'])).stdout.trim().split('\n').map((line) => JSON.parse(line));
  }

  /** The ledger, a replay of it and a backtest under its own policy must all agree. */
  async checkHistory() {
    await this.site.json(['verify', '--replay', '--offline']);
    const { changed } = await this.site.json(['backtest', `${this.site.home}/policy.json`]);
    assert.equal(changed, 0);
  }
}
