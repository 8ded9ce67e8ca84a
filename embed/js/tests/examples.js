// Values that several tests use.
export const PAYEE = '0x1111111111111111111111111111111111111111';
export const USDC = '0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913';
export const WITH_USDC = { tokens: { [USDC]: { decimals: 6, maxPerTx: '5.0', maxPerDay: '10.0', requireApprovalOver: 'never' } } };
export const TRANSFER_CALL = `0xa9059cbb${PAYEE.slice(2).padStart(64, '0')}${'1'.padStart(64, '0')}`;

export const pay = (amount, more) => ({ to: PAYEE, amount, chainId: 8453, ...more });

/** Runs `action` with `object[name]` replaced. */
export async function replacing(object, name, replacement, action) {
  const original = object[name];
  object[name] = replacement(original);
  try {
    return await action();
  } finally {
    object[name] = original;
  }
}
