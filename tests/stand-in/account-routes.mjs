// The read-only routes that describe an organization.

import { maxUint256, parseEther } from 'viem';
import { SERVICE_SETTINGS } from './settings.mjs';

/** @import { Organization } from './organization.mjs' */

const KNOWN_CHAINS = new Map([
  [1, { name: 'Ethereum', isTestnet: false }],
  [8453, { name: 'Base', isTestnet: false }],
  [84532, { name: 'Base Sepolia', isTestnet: true }],
  [11155111, { name: 'Sepolia', isTestnet: true }],
]);

/** @param {Organization} organization */
export function chains({ chain: { chainId } }) {
  const known = KNOWN_CHAINS.get(chainId) ?? { name: `Chain ${chainId}`, isTestnet: true };
  return [{ id: `chain_${chainId.toString(36)}`, chainId, ...known, symbol: 'ETH', chainType: 'evm', isEnabled: true }];
}

/** @param {Organization} organization */
export function userWallet({ settings, wallet }) {
  return settings.hasWallet ? { hasWallet: true, walletAddress: wallet.address } : { hasWallet: false };
}

/** @param {Organization} organization */
export function keys({ apiKey, settings }) {
  return [{ id: 'key_1', name: 'stand-in', keyPrefix: apiKey.slice(0, 8), scope: settings.scope }];
}

/**
 * The service has no unlimited cap, so one that is switched off shows as the largest amount.
 * @param {Organization} organization
 */
export function spendCap({ executions, settings: { dailyCap } }) {
  const effectiveDailyCapWei = String(dailyCap === null ? maxUint256 : parseEther(dailyCap));
  const usingDefaultDailyCap = dailyCap === SERVICE_SETTINGS.dailyCap;
  return {
    effectiveDailyCapWei,
    dailyUsedWei: String(executions.usedTodayWei()),
    dailyCapWei: usingDefaultDailyCap ? null : effectiveDailyCapWei,
    usingDefaultDailyCap,
  };
}

/** @param {Organization} organization */
export function runs({ executions }) {
  return {
    runs: executions.all.toReversed().map(({ id, type, chainId, createdAtMs, outcome }) => ({
      id,
      directType: type,
      network: String(chainId),
      startedAt: new Date(createdAtMs).toISOString(),
      transactionHashes: outcome.transaction ? [{ hash: outcome.transaction.hash }] : [],
    })),
    nextCursor: null,
  };
}
