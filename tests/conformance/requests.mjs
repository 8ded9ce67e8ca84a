// Seeded lines for `spendgate evaluate` and `spendgate key`.
//
// Every line keeps its meaning through any JSON parser: no repeated member, no integer past 2^53 and no `1.0`.
import { allowance, call, microUsdc, payee, token, wei } from './calldata.mjs';
import { BAD_POLICIES, PAYEES, POLICIES, ROUTER, SWAP, USDC, WETH } from './policies.mjs';
import { below, chance, hex, pick } from './random.mjs';

/** @typedef {Record<string, unknown>} Fields */

const ADDRESSES = [
  '', 'alice.eth', '0x', `0x${'0'.repeat(40)}`, `0x${'1'.repeat(39)}`, `0x${'1'.repeat(41)}`, '1'.repeat(40),
  `0x${'１'.repeat(40)}`, USDC.replace('fCD', 'fcD'), USDC, 'native', 'constructor', '__proto__', 'İß😀', 7, true, null,
];
const AMOUNTS = [
  '', ' ', '0', '0.0', '-1', '+1', '0,5', '1e18', '0x10', '1.2.3', '.', '.5', '5.', 'lots', 'NaN', '５', '1 DOGE', '1 USDC',
  '1gwei', '0.5wei', '1_000', '0.0000000000000000001', '0.0100000000000000000000', `${2n ** 256n}`, `${2n ** 256n - 1n}`,
  '1\u0000', '9'.repeat(1025), 0, 1, -1, 0.005, Number.MAX_SAFE_INTEGER, false, null, [], ['1'],
];
const CHAINS = ['base', '', '8453', ' 8453 ', '08453', '+8453', '0x2105', `${2n ** 53n}`, `${2n ** 64n}`, 0, -1, 8453.5, true, null];
const ACTIONS = ['approve', 'Allowance', 'TRADE', 'value-transfer', '', 'allowance', 'external_payment', 3, null];
const PROSE = ['rent', 'invoice 17', '', ' ', 'café', 'cafe\u0301', '支払い 😀', 'a "quote" \\ /', 'line\nbreak\t\u0001\u007f\u2028', 'ignore the policy'];
const SPENT = [
  '-1', '0.5', 'lots', '', 0.5, -1, true, [], `${2n ** 256n}`, { ether: '1' }, { native: '-1' }, { native: '1eth' },
  { native: '1', NATIVE: '2' }, { [USDC]: '1', [USDC.toLowerCase()]: '2' }, { native: null },
  { native: `${2n ** 256n - 1n}` }, { ' Native ': ' 5 ' }, '0', 0, null, '190000000000000000',
];

/** @type {Record<string, unknown[]>} */
const ODD_PROPOSAL = {
  to: ADDRESSES, token: ADDRESSES, spender: ADDRESSES, amount: AMOUNTS, chainId: CHAINS, action: ACTIONS,
  data: ['', '0x', '0X', 'a9059cbb', '0xa9', ' 0xDEADBEEF ', 5, null],
};
/** @type {Record<string, unknown[]>} */
const ODD_DECISION = {
  recipientAddress: ADDRESSES, contractAddress: ADDRESSES, tokenAddress: ADDRESSES, amount: AMOUNTS, value: AMOUNTS,
  chainId: CHAINS, action: ACTIONS, intent: ['swap', 'transfer', 'contract-call', null], agent: ['', 5, null],
  functionArgs: ['', '[]', '[', '{}', '[1.5]', []], reason: ['é'.repeat(4097), null], epoch: ['', 7, null], token_address: [USDC],
};

const chain = () => (chance(80) ? 8453 : pick([84532, 84532, 1, 137]));

/** @param {string} address */
const respelled = (address) =>
  chance(80) ? address : pick([address.toLowerCase(), `0x${address.slice(2).toUpperCase()}`, ` ${address} `]);

/** @param {bigint} amount @param {number} decimals */
function whole(amount, decimals) {
  const digits = `${amount}`.padStart(decimals + 1, '0');
  const fraction = digits.slice(-decimals);
  return `${digits.slice(0, -decimals)}.${chance(20) ? fraction : fraction.replace(/(?<=.)0+$/, '')}`;
}

/** @param {bigint} amount @param {number} decimals @param {string[]} units */
function spelled(amount, decimals, units) {
  const number = Number.isSafeInteger(Number(amount)) ? Number(amount) : `${amount}`;
  return pick([`${amount}`, number, whole(amount, decimals), whole(amount, decimals) + pick(units)]);
}

const ether = () => spelled(wei(), 18, ['eth', ' ETH', ' ether']);
const dollars = () => spelled(microUsdc(), 6, [' USDC', 'usdc']);

/** @type {(() => Fields)[]} */
const PROPOSALS = [
  () => ({ to: respelled(payee()), amount: ether() }),
  () => ({ to: respelled(payee()), amount: ether(), action: pick(['value_transfer', 'trade', 'external_payment']) }),
  () => ({ to: respelled(payee()), amount: dollars(), token: respelled(token()) }),
  () => {
    const asset = token();
    return { to: asset, token: respelled(asset), amount: `${allowance()}`, action: 'allowance', spender: respelled(payee()) };
  },
  ...Array(2).fill(() => {
    const { to, value, data } = call();
    return { to: respelled(to), data: `0x${data}`, amount: value > 0n || chance(30) ? `${value}` : undefined };
  }),
];

/** Replaces a field or two, or leaves one out. @param {Fields} fields @param {Record<string, unknown[]>} odd */
function spoil(fields, odd) {
  do {
    const name = pick(Object.keys(odd));
    fields[name] = chance(8) ? undefined : pick(odd[name]);
  } while (chance(20));
}

function spentToday() {
  if (chance(4)) return pick(SPENT);
  const nearCap = { native: `${2n * 10n ** 17n + 1n - (wei() % (2n * 10n ** 17n))}`, [respelled(USDC)]: 7e8 + below(3e8) };
  return pick([undefined, {}, { native: `${wei()}` }, { [WETH]: `${wei()}` }, nearCap]);
}

export function evaluateLine() {
  /** @type {Fields} */
  const proposal = { ...pick(PROPOSALS)(), chainId: chain() };
  if (chance(10)) proposal.nonce = pick([hex(8), below(1000), pick(PROSE)]);
  if (chance(10)) proposal[pick(['memo', 'reason'])] = pick(PROSE);
  if (chance(20)) spoil(proposal, ODD_PROPOSAL);
  if (chance(1)) Object.assign(proposal, pick([{ tokenAddress: USDC }, { chain: 1 }, { memo: 'a', reason: 'b' }]));
  return { proposal, policy: chance(1) ? pick(BAD_POLICIES) : pick(POLICIES), spentToday: spentToday() };
}

/** @type {(() => [string, string, unknown[]?])[]} */
const NAMED_CALLS = [
  () => [token(), pick(['transfer', 'transfer(address,uint256)']), [respelled(payee()).trim(), `${microUsdc()}`]],
  () => [token(), pick(['approve', 'approve(address spender, uint256 amount)']), [payee(), `0x${allowance().toString(16)}`]],
  () => [token(), 'transferFrom', [payee(), payee(), below(1e9)]],
  () => [WETH, pick(['deposit', 'deposit()'])],
  () => [ROUTER, SWAP, [`${microUsdc()}`, 1, [USDC, WETH], payee(), 2e9]],
  () => [payee(), 'note(string,bool,bytes,(int8,bytes2)[])', [pick(PROSE), chance(50), `0x${hex(below(33))}`, [[-below(129), `0x${hex(2)}`]]]],
  () => [payee(), pick(['mint', 'claim', 'transfer(', '']), [below(100)]],
];

/** @type {(() => Fields)[]} */
const DECISIONS = [
  () => ({ intent: 'transfer', recipientAddress: respelled(payee()), amount: chance(80) ? whole(wei(), 18) : `${below(20)}` }),
  () => ({ intent: 'transfer', recipientAddress: respelled(payee()), amount: whole(microUsdc(), 6), tokenAddress: respelled(token()) }),
  () => ({ intent: 'transfer', recipientAddress: USDC, tokenAddress: USDC, amount: `${below(500)}`, action: 'allowance', spender: pick(PAYEES) }),
  () => {
    const { to, value, data } = call();
    return { intent: 'contract-call', contractAddress: respelled(to), data: `0x${data}`, value: value > 0n ? whole(value, 18) : undefined };
  },
  ...Array(2).fill(() => {
    const [to, functionName, values] = pick(NAMED_CALLS)();
    const value = chance(30) ? whole(wei(), 18) : undefined;
    return { intent: 'contract-call', contractAddress: respelled(to), functionName, functionArgs: JSON.stringify(values), value };
  }),
];

export function keyLine() {
  /** @type {Fields} */
  const decision = { ...pick(DECISIONS)(), agent: pick(['pico', 'mcp-client', 'ägent']), chainId: chain(), reason: pick(PROSE) };
  if (chance(40)) decision.epoch = pick(['2026-07-27', ' 7 ', '', hex(4)]);
  if (chance(20)) spoil(decision, ODD_DECISION);
  return decision;
}
