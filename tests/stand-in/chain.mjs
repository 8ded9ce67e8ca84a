// A local chain with the stand-in's contracts on it. Any number of stand-ins can share one.

import { setTimeout as sleep } from 'node:timers/promises';
import { createPublicClient, createTestClient, encodeFunctionData, erc20Abi, http, parseEther, parseGwei } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { startAnvil } from './anvil.mjs';
import { artifacts } from './compile.mjs';
import { Turns } from './turns.mjs';

/** @import { Address, Hex, PrivateKeyAccount, SignedAuthorization, TransactionReceipt } from 'viem' */
/** @typedef {{ to: Address, value: bigint, data: Hex }} Call */

/** USDC, WETH and the sponsor sit where they do on Base Sepolia, so a policy for that chain fits unchanged. */
export const ADDRESSES = /** @type {const} */ ({
  usdc: '0x036cbd53842c5426634e7929541ec2318f3dcf7e',
  weth: '0x4200000000000000000000000000000000000006',
  sponsor: '0x5af5194b4b0909eb978e3cf1e25333852277f07d',
  falseToken: '0xfa15e00000000000000000000000000000000001',
  till: '0x7111000000000000000000000000000000000002',
  delegate: '0xde1e000000000000000000000000000000000003',
});

export const MAX_FEE_PER_GAS_WEI = parseGwei('5');
const RECEIPT_WAIT_MS = 60_000;

/**
 * Starts anvil and installs the contracts.
 * @param {{ chainId?: number }} [options]
 */
export async function startChain({ chainId = 84532 } = {}) {
  const compiled = await artifacts();
  const chain = new Chain(chainId, await startAnvil(chainId));
  try {
    for (const [name, address] of Object.entries(ADDRESSES)) {
      await chain.install(address, compiled[name[0].toUpperCase() + name.slice(1)]);
    }
  } catch (error) {
    await chain.close();
    throw error;
  }
  return chain;
}

/** An address that has never been paid, in lowercase. */
export function freshAddress() {
  return lowercase(privateKeyToAccount(generatePrivateKey()).address);
}

/** @param {string} address */
export function lowercase(address) {
  return /** @type {Address} */ (address.toLowerCase());
}

export class Chain {
  #anvil;
  #cheats;
  /** @type {Map<string, import('viem').Abi>} */
  #abis = new Map();
  #minting = new Turns();
  /** @type {PrivateKeyAccount | undefined} */
  #minter;

  /**
   * @param {number} chainId
   * @param {Awaited<ReturnType<typeof startAnvil>>} anvil
   */
  constructor(chainId, anvil) {
    const transport = http(anvil.url, { retryCount: 0, timeout: RECEIPT_WAIT_MS });
    this.chainId = chainId;
    this.rpcUrl = anvil.url;
    // With CCIP reads on, a revert could name a URL for viem to fetch.
    this.client = createPublicClient({ transport, ccipRead: false, cacheTime: 0 });
    this.#cheats = createTestClient({ transport, mode: 'anvil' });
    this.#anvil = anvil;
  }

  /**
   * Puts runtime code at an address and makes its ABI known to the explorer.
   * @param {Address} address
   * @param {import('./compile.mjs').Artifact} artifact
   */
  async install(address, { abi, code }) {
    await this.#cheats.setCode({ address, bytecode: code });
    this.#abis.set(lowercase(address), abi);
  }

  /**
   * What a block explorer would know of a contract.
   * @param {string} address
   */
  abiAt(address) {
    return this.#abis.get(lowercase(address));
  }

  /**
   * The balance in base units: of `token`, or else of the native coin.
   * @param {Address} owner
   * @param {Address} [token]
   * @returns {Promise<bigint>}
   */
  balanceOf(owner, token) {
    if (!token) return this.client.getBalance({ address: owner });
    return this.client.readContract({ address: token, abi: erc20Abi, functionName: 'balanceOf', args: [owner] });
  }

  /**
   * @param {Address} owner
   * @param {bigint} wei
   */
  setBalance(owner, wei) {
    return this.#cheats.setBalance({ address: owner, value: wei });
  }

  /**
   * @param {Address} token USDC or the false token
   * @param {Address} owner
   * @param {bigint} baseUnits
   */
  mint(token, owner, baseUnits) {
    return this.#minting.take(async () => {
      this.#minter ??= await this.newAccount(parseEther('1000'));
      const data = encodeFunctionData({ abi: this.abiAt(token) ?? [], functionName: 'mint', args: [owner, baseUnits] });
      await this.submit(await this.sign(this.#minter, { to: token, value: 0n, data }, 200_000n));
    });
  }

  /** @param {bigint} wei */
  async newAccount(wei) {
    const account = privateKeyToAccount(generatePrivateKey());
    await this.setBalance(account.address, wei);
    return account;
  }

  /**
   * Signs at the account's next nonce, so the caller must not sign again before submitting.
   * @param {PrivateKeyAccount} account
   * @param {Call} call
   * @param {bigint} gas
   * @param {SignedAuthorization} [authorization]
   * @returns {Promise<Hex>}
   */
  async sign(account, call, gas, authorization) {
    const nonce = await this.client.getTransactionCount({ address: account.address });
    const fees = { maxFeePerGas: MAX_FEE_PER_GAS_WEI, maxPriorityFeePerGas: parseGwei('0.001') };
    const transaction = { ...call, ...fees, gas, nonce, chainId: this.chainId };
    return authorization
      ? account.signTransaction({ ...transaction, authorizationList: [authorization] })
      : account.signTransaction(transaction);
  }

  /**
   * Sends a signed transaction and waits until it is mined.
   * @param {Hex} serializedTransaction
   */
  async submit(serializedTransaction) {
    const hash = await this.client.sendRawTransaction({ serializedTransaction });
    for (const deadline = Date.now() + RECEIPT_WAIT_MS; Date.now() < deadline; await sleep(2)) {
      const receipt = await this.receiptOf(hash);
      if (receipt) return receipt;
    }
    throw new Error(`anvil did not mine ${hash}`);
  }

  /**
   * @param {Hex} hash
   * @returns {Promise<TransactionReceipt | undefined>}
   */
  async receiptOf(hash) {
    try {
      return await this.client.getTransactionReceipt({ hash });
    } catch (error) {
      if (error instanceof Error && error.name === 'TransactionReceiptNotFoundError') return undefined;
      throw error;
    }
  }

  close() {
    return this.#anvil.stop();
  }
}
