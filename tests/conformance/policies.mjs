// The addresses and policies that the seeded requests are about.

export const USDC = '0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913';
export const WETH = '0x4200000000000000000000000000000000000006';
export const UNLISTED_TOKEN = '0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48';
export const ROUTER = '0x4752ba5DBc23f44D87826276BF6Fd6b1C372aD24';
export const MULTICALL3 = '0xcA11bde05977b3631167028862bE2a173976CA11';
export const MULTISEND = '0x40A2aCCbd92BCA938b02010E17A5b8929b49130D';
export const PAYEES = ['0x90EE1EbcCFA2021711C595E1410e22401570B4AC', `0x${'1'.repeat(40)}`, `0x${'2'.repeat(40)}`];
export const DENIED = `0x${'d'.repeat(40)}`;
export const LOOKALIKE = `0x1111${'7'.repeat(32)}1111`;
export const SWAP = 'swapExactTokensForTokens(uint256,uint256,address[],address,uint256)';

const usdc = { symbol: 'USDC', decimals: 6, maxPerTx: '250 USDC', maxPerDay: '1000 USDC', requireApprovalOver: '100 USDC' };
const weth = { symbol: 'WETH', decimals: 18, maxPerTx: '0.1', maxPerDay: '0.3', requireApprovalOver: 'never' };

const APPROVERS = ['MCowBQYDK2VwAyEAc20K/87CPHVcjYasTqVyNhMF9wNcxYE8j/FBfLRu7QA=', 'MCowBQYDK2VwAyEAT97qK3Q5M1RqwnSODfOsMzmxZmph7amzZd4kACKGEa8='];

export const POLICIES = [
  {},
  { tokens: { [USDC]: usdc, [WETH]: weth }, recipientDenylist: [DENIED] },
  {
    chainAllowlist: [8453],
    recipientAllowlist: [...PAYEES, MULTICALL3, MULTISEND],
    recipientDenylist: [DENIED],
    approvalTtlSeconds: 60,
    tokens: { [USDC]: { ...usdc, chains: [8453] } },
  },
  {
    version: 'treasury № 4',
    chainAllowlist: [],
    allowUnlimitedAllowance: true,
    requireApprovalOverWei: 'never',
    chains: {
      137: { symbol: 'POL', maxPerTxWei: '5 POL', maxPerDayWei: '20 POL' },
      84532: { maxPerDayWei: '0.1eth' },
    },
    tokens: { [USDC.toLowerCase()]: { ...usdc, chains: [8453] }, [WETH]: { decimals: 18, maxPerTx: '1.0', maxPerDay: '2.0' } },
  },
  {
    allowedActions: ['trade', 'allowance'],
    tokens: { [USDC]: usdc, [WETH]: weth },
    contracts: {
      [ROUTER]: { name: 'router', functions: [{ signature: SWAP, class: 'trade', asset: '2.0', amount: '0', counterparty: '3' }] },
    },
  },
  {
    approvers: APPROVERS,
    quorums: [{ from: '0.02eth', approvals: 2 }],
    labels: { [PAYEES[0]]: 'Café' },
    tokens: { [USDC]: { ...usdc, budgets: [{ each: 'agent', max: '200 USDC', per: 'week' }] }, [WETH]: weth },
  },
  {
    holdNewPayees: true,
    budgets: [{ each: 'payee', max: '0.1eth', per: '30 days' }],
    paymentLimits: [{ agent: 'pico', max: 5, per: 'hour' }],
    tokens: { [USDC]: usdc },
  },
];

export const BAD_POLICIES = [
  { maxPerTxWie: '1eth' },
  { maxPerTxWei: '0,5eth', chainAllowlist: 'base' },
  { allowUnlimitedAllowance: 'false' },
  { tokens: { [USDC]: { symbol: 'USDC' } } },
  { rules: { absent: {} } },
  { budgets: [{ max: '1eth', per: 'month' }] },
  { approvers: [APPROVERS[0], ` ${APPROVERS[0]}`], quorum: 2 },
  [],
];
