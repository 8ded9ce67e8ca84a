// Where the wallet's key comes from, and where it never goes.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { encryptKeystoreJsonSync } from 'ethers';
import { refusing, URL_SECRET } from './node.mjs';
import { AMOUNT, Wallet } from './wallet.mjs';

const STORED = { SPENDGATE_PRIVATE_KEY: undefined, SPENDGATE_RPC_URL: undefined };

describe("the wallet's key", { concurrency: 4 }, () => {
  test('is used only when the rail is named', async (t) => {
    const wallet = await Wallet.open(t);
    assert.equal((await wallet.pay(0, 'first', {}, { SPENDGATE_RAIL: undefined })).mode, 'dry-run');
    assert.deepEqual(wallet.node.calls, []);
    assert.match((await wallet.pay(2, 'first', {}, { SPENDGATE_PRIVATE_KEY: undefined })).message, /needs SPENDGATE_PRIVATE_KEY/);
    assert.match((await wallet.pay(2, 'first', {}, { SPENDGATE_RPC_URL: undefined })).message, /needs SPENDGATE_RPC_URL/);
  });

  test('opens from an encrypted keystore, and then goes with the stored URL alone', async (t) => {
    const wallet = await Wallet.open(t);
    const { site, node, key } = wallet;
    site.store('treasury.json', encryptKeystoreJsonSync({ address: wallet.account.address, privateKey: key }, 'open sesame', { scrypt: { N: 16 } }));
    site.store('config.toml', `rail = "wallet"\n[rpc_urls]\n84532 = "${node.url}"\n[wallet]\nkeystore = "treasury.json"`);
    /** @type {(changes: import('../keeperhub/site.mjs').Variables) => Promise<string>} */
    const refusal = async (changes) => (await wallet.pay(2, 'first', {}, { ...STORED, ...changes })).message;
    assert.match(await refusal({}), /needs SPENDGATE_KEYSTORE_PASSWORD/);
    assert.match(await refusal({ SPENDGATE_KEYSTORE_PASSWORD: 'wrong' }), /not a version 3 keystore with this password/);
    site.store('keystore.password', 'open sesame\r\n');
    assert.match(await refusal({ SPENDGATE_RPC_URL: site.standIn.rpcUrl }), /pinned.*SPENDGATE_RPC_URL/);
    assert.match(await refusal({ SPENDGATE_PRIVATE_KEY: `0x${'11'.repeat(32)}` }), /pinned.*SPENDGATE_PRIVATE_KEY/);
    await wallet.pay(0, 'first', {}, STORED);
    assert.equal(await wallet.received(), AMOUNT);
  });

  test('pins a home that stores it, though that has no policy', async (t) => {
    const wallet = await Wallet.open(t, { policy: undefined });
    wallet.site.store('wallet.key', `${wallet.key}\n`);
    wallet.site.store('config.toml', `rpc_url = "${wallet.node.url}"`);
    assert.match((await wallet.pay(2, 'first', {}, STORED)).message, /pinned/);
    assert.deepEqual(wallet.node.sent(), []);
  });

  test('is checked by doctor, with its node and funds', async (t) => {
    const wallet = await Wallet.open(t);
    assert.match(JSON.stringify(await wallet.site.json(['doctor'])), new RegExp(`${wallet.account.address}.*holds 10 of the coin`));
    await wallet.chain.setBalance(wallet.account.address, 0n);
    assert.match(JSON.stringify(await wallet.site.json(['doctor'], 4)), /insufficient funds/);
    wallet.site.store('config.toml', '[anchor]\nevery_seconds = 3600');
    assert.match(JSON.stringify(await wallet.site.json(['doctor'], 4)), /has no contract/);
    assert.deepEqual(wallet.node.sent(), []);
  });

  test("reaches no output, file or node, and nor does the URL's secret", async (t) => {
    const wallet = await Wallet.open(t);
    const { site, node, key } = wallet;
    const runs = [await site.run(wallet.paying()), await site.run(wallet.paying(), { SPENDGATE_PRIVATE_KEY: `${key}zz` })];
    assert.match(runs[1].stderr, /not a private key/);
    node.hooks.eth_estimateGas = refusing(`the key ${URL_SECRET} is over its quota`);
    runs.push(await site.run(wallet.paying('second')));
    assert.match(runs[2].stdout, /over its quota/);
    for (const args of [['doctor'], ['status'], ['receipts', '--jsonl'], ['verify'], ['anchor']]) runs.push(await site.run(args));
    const files = readdirSync(site.home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile() && !entry.parentPath.includes('cache'));
    const everything = JSON.stringify([runs, node.calls]) + files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')).join();
    for (const secret of [key.slice(2), URL_SECRET]) assert(!everything.toLowerCase().includes(secret));
  });
});
