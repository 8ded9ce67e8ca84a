// What only the wallet rail has: fees and anchors.

import { test } from 'node:test';
import { onSigningChain } from '../rpc/desk.mjs';
import { ANA, approve, Office } from './office.mjs';

const open = onSigningChain();

test('an approved payment shows its fee once paid, and an anchor is named as one', async (t) => {
  const { site } = await open(t, { approvers: [ANA.key] });
  const office = new Office(t, site);
  const { id } = await office.propose('0.06eth');
  const page = await office.page(ANA);
  await approve(page);
  await site.json(['execute', id]);
  await page.getByText(/^0\.\d+ of the chain’s coin$/).waitFor();

  await site.json(['anchor']);
  await page.getByRole('link', { name: 'Trail' }).click();
  await page.getByRole('link', { name: 'Anchor of the ledger' }).click();
  await page.locator('article').getByText('Anchor of the ledger').waitFor();
});
