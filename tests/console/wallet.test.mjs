// What only the wallet rail has: fees and anchors.

import { test } from 'node:test';
import { onSigningChain } from '../rpc/desk.mjs';
import { artifacts } from '../stand-in/compile.mjs';
import { ANA, approve, Office } from './office.mjs';

const open = onSigningChain();
const POSTER = '0x000000000000cd17345801aa8147b8D3950260FF';

test('an approved payment shows its fee once paid, and an anchor is named as one', async (t) => {
  const { site, chain } = await open(t, { approvers: [ANA.key] });
  const office = new Office(t, site);
  const { id } = await office.propose('0.06eth');
  const page = await office.page(ANA);
  await approve(page);
  await site.json(['execute', id]);
  await page.getByText(/^0\.\d+ of the chain’s coin$/).waitFor();

  await chain.install(POSTER, (await artifacts()).Poster);
  await site.json(['anchor']);
  await page.getByRole('link', { name: 'Trail' }).click();
  await page.getByRole('link', { name: 'Anchor of the ledger' }).click();
  await page.locator('article').getByText('Anchor of the ledger').waitFor();
});
