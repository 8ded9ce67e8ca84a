// A paid resource on loopback, from the official x402 server and facilitator packages.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { x402Facilitator } from '@x402/core/facilitator';
import { x402HTTPResourceServer, x402ResourceServer } from '@x402/core/server';
import { toFacilitatorEvmSigner } from '@x402/evm';
import { registerExactEvmScheme } from '@x402/evm/exact/facilitator';
import { ExactEvmScheme } from '@x402/evm/exact/server';
import { parseEther } from 'viem';
import { CHAIN_ID } from '../keeperhub/site.mjs';
import { viemAt } from './desk.mjs';

/** @import { Desk } from './desk.mjs' */

export const NETWORK = `eip155:${CHAIN_ID}`;

/** @param {Desk} desk */
export async function facilitatorOn({ chain }) {
  const account = await chain.newAccount(parseEther('1'));
  const signer = toFacilitatorEvmSigner({ ...viemAt(chain.rpcUrl, account), address: account.address });
  return registerExactEvmScheme(new x402Facilitator(), { signer, networks: NETWORK });
}

/** @type {(desk: Desk, price: string) => Promise<string>} Sells a report to be paid to the desk's payee, and returns its URL. */
export async function openShop(desk, price) {
  const facilitator = await facilitatorOn(desk);
  /** @type {any} */
  const inProcess = { verify: facilitator.verify.bind(facilitator), settle: facilitator.settle.bind(facilitator), getSupported: async () => facilitator.getSupported() };
  const resources = new x402ResourceServer(inProcess).register(NETWORK, new ExactEvmScheme());
  const paywall = new x402HTTPResourceServer(resources, { 'GET /report': { accepts: { scheme: 'exact', network: NETWORK, payTo: desk.payee, price } } });
  await paywall.initialize();

  const server = createServer(async (request, response) => {
    const adapter = {
      getHeader: (/** @type {string} */ name) => request.headers[name.toLowerCase()]?.toString(),
      getMethod: () => 'GET',
      getPath: () => '/report',
      getUrl: () => `http://${request.headers.host}/report`,
      getAcceptHeader: () => 'application/json',
      getUserAgent: () => 'test',
    };
    const result = await paywall.processHTTPRequest({ adapter, path: '/report', method: 'GET' });
    if (result.type !== 'payment-verified') {
      const { status = 500, headers = {} } = result.type === 'payment-error' ? result.response : {};
      return response.writeHead(status, headers).end('{}');
    }
    const settled = await paywall.processSettlement(result.paymentPayload, result.paymentRequirements);
    return response.writeHead(settled.success ? 200 : 402, settled.headers).end(settled.success ? 'the report' : '{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  desk.t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}/report`;
}
