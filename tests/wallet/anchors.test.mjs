// Publishing the ledger's head, and what that exposes.

import assert from 'node:assert/strict';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { encodeFunctionData, parseAbi, parseAbiItem, parseEther } from 'viem';
import { CHAIN_ID, POLICY, Site, until } from '../keeperhub/site.mjs';
import { Served } from '../serve/served.mjs';
import { artifacts } from '../stand-in/compile.mjs';
import { forge } from './forgery.mjs';
import { refusing } from './node.mjs';
import { Wallet } from './wallet.mjs';

const POSTER = '0x000000000000cd17345801aa8147b8D3950260FF';
const NEW_POST = parseAbiItem('event NewPost(address indexed user, string content, string indexed tag)');

/** @type {typeof Wallet.open} With the standard contract on its chain, and one payment made. */
async function open(t, setup) {
  const wallet = await Wallet.open(t, setup);
  await wallet.install('Poster', POSTER);
  await wallet.pay();
  return wallet;
}

/** @type {(wallet: Wallet) => Promise<string[]>} */
const posts = async ({ chain }) => (await chain.client.getLogs({ event: NEW_POST, fromBlock: 0n })).map(({ args }) => args.content ?? '');

/** @type {(site: Site, name: string) => Promise<string>} */
async function exported(site, name) {
  const file = join(site.work, name);
  writeFileSync(file, (await site.run(['receipts', '--jsonl'])).stdout);
  return file;
}

/** @type {(site: Site) => import('../keeperhub/site.mjs').Variables} Someone with no home, key or node of their own. */
const stranger = (site) => ({ SPENDGATE_HOME: join(site.work, 'other'), SPENDGATE_RAIL: undefined, SPENDGATE_RPC_URL: undefined, SPENDGATE_PRIVATE_KEY: undefined });

describe('an anchor', { concurrency: 4 }, () => {
  test('exposes a ledger that was rewritten and signed again with the same key', async (t) => {
    const honest = await open(t);
    const { publicKey, transactionHash } = await honest.site.json(['anchor']);
    assert.equal((await honest.site.json(['verify'])).anchors[0].transactionHash, transactionHash);
    assert.equal(await honest.counted(), await honest.outflow());
    await honest.checkHistory();

    const forger = await Wallet.open(t, { chain: honest.chain });
    copyFileSync(join(honest.site.home, 'gate.key'), join(forger.site.home, 'gate.key'));
    for (const epoch of ['another', 'history']) await forger.pay(0, epoch);
    await forger.site.json(['verify', '--offline', '--pubkey', publicKey]);
    const file = await forge(honest, ({ request }) => request && (request.purpose.agent = 'someone else'));
    await forger.site.json(['verify', file, '--pubkey', publicKey], 0, stranger(forger.site));
    for (const found of [
      await forger.site.json(['verify'], 4),
      await forger.site.json(['verify', file, '--pubkey', publicKey, '--rpc-url', honest.node.url], 4, stranger(forger.site)),
    ]) {
      assert.equal(found.reason, 'anchor_mismatch');
      assert.match(found.detail, new RegExp(`not the ones anchored by ${transactionHash}`));
    }
  });

  test('is found by a third party among junk, at a node that limits ranges, and exposes a shortened export', async (t) => {
    const wallet = await open(t);
    const { site, node, chain } = wallet;
    const verify = async (/** @type {string} */ file, code = 0) => site.json(['verify', file, '--rpc-url', node.url], code, stranger(site));
    assert.equal((await verify(await exported(site, 'early.jsonl'), 4)).reason, 'no_anchor');
    const { publicKey } = await site.json(['anchor']);
    const short = await exported(site, 'short.jsonl');
    await node.ask('anvil_mine', 40);
    await wallet.pay(0, 'second');
    await site.json(['anchor']);

    const [genuine] = await posts(wallet);
    const vandal = await chain.newAccount(parseEther('1'));
    for (const content of ['junk', JSON.stringify({ ...JSON.parse(genuine), count: 2 }), genuine]) {
      const data = encodeFunctionData({ abi: parseAbi(['function post(string, string)']), args: [content, `spendgate ${publicKey}`] });
      await chain.submit(await chain.sign(vandal, { to: POSTER, value: 0n, data }, 200_000n));
    }
    node.hooks.eth_getLogs = ([{ fromBlock, toBlock }], forward) => (toBlock - fromBlock >= 5 ? refusing('range too wide')() : forward());
    const whole = await exported(site, 'whole.jsonl');
    assert.equal((await verify(whole)).anchors.length, 2);
    assert.match((await verify(short, 4)).detail, /cut short/);
    node.hooks.eth_getLogs = refusing('no logs today');
    const blind = await site.run(['verify', whole, '--rpc-url', node.url], stranger(site));
    assert.equal(blind.code, 4);
    assert.match(blind.stderr, /cannot be searched for anchors: no logs today/);
  });

  test("that one node shows is not forgotten because another chain's node is down", async (t) => {
    const wallet = await open(t);
    await wallet.site.json(['anchor']);
    const file = await forge(wallet, ({ request }) => request && (request.purpose.agent = 'someone else'));
    wallet.site.store('config.toml', '[rpc_urls]\n1 = "http://127.0.0.1:9"');
    assert.equal((await wallet.site.json(['verify', file], 4)).error, 'anchors_unavailable');
  });

  test('is not asked of a gate that never made one, whatever its node says', async (t) => {
    const site = await Site.open(t, { policy: POLICY, env: { SPENDGATE_RAIL: 'keeperhub' } });
    await site.json(['pay', '--to', site.payee, '--amount', '5', '--chain', String(CHAIN_ID), '--epoch', 'first']);
    for (const verify of [['verify'], ['verify', await exported(site, 'log.jsonl')]]) {
      assert.deepEqual((await site.json(verify)).anchors, []);
      assert.equal((await site.json(verify, 0, { SPENDGATE_RPC_URL: 'http://127.0.0.1:9' })).anchors, null);
    }
  });

  test('is refused where there is no contract, and goes to the one that is configured', async (t) => {
    const wallet = await Wallet.open(t);
    await wallet.pay();
    assert.match((await wallet.site.json(['anchor'], 4)).message, /has no contract/);
    const contract = '0x0000000000000000000000000000000000003722';
    await wallet.install('Poster', contract);
    wallet.site.store('config.toml', `[anchor]\ncontract = "${contract}"`);
    await wallet.site.json(['anchor']);
    assert.equal((await wallet.site.json(['verify', '--rpc-url', wallet.node.url])).anchors.length, 1);
    for (const [at, found] of Object.entries({ [contract]: 1, [POSTER]: 0 })) assert.equal((await wallet.site.json(['verify', '--contract', at])).anchors.length, found);
  });

  test('goes through KeeperHub too', async (t) => {
    const site = await Site.open(t, { policy: POLICY, env: { SPENDGATE_RAIL: 'keeperhub' } });
    await site.standIn.chain.install(POSTER, (await artifacts()).Poster);
    await site.json(['pay', '--to', site.payee, '--amount', '5', '--chain', String(CHAIN_ID), '--epoch', 'first']);
    const { head } = await site.json(['anchor']);
    assert.deepEqual((await site.json(['verify', '--replay'])).anchors.map((/** @type {any} */ { hash }) => hash), [head]);
  });

  test('is made on a schedule, once among replicas, only after news, and though the budget is spent', async (t) => {
    const wallet = await open(t, { config: '[anchor]\nevery_seconds = 1', policy: { ...POLICY, maxPerTxWei: '0.001eth', maxPerDayWei: '0.00107eth' } });
    await Promise.all([Served.start(wallet.site), Served.start(wallet.site)]);
    const count = async (/** @type {string} */ name) => (await wallet.records()).filter(({ event }) => event === name).length;
    await until(async () => (await count('anchored')) === 1);
    await new Promise((resolve) => setTimeout(resolve, 2500));
    assert.equal(await count('anchoring'), 1);
    await wallet.pay(3, 'over the budget');
    await until(async () => (await count('anchored')) === 2);
    assert.deepEqual([await count('anchoring'), (await posts(wallet)).length], [2, 2]);
    assert((await wallet.counted()) > parseEther('0.00107'));
  });
});
