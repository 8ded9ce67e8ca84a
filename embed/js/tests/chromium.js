// A headless Chromium page that loads the package as it is published, with no bundler, from a server on loopback.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

import { chromium } from 'playwright-core';

const PACKAGE = fileURLToPath(new URL('..', import.meta.url));
const FLAGS = ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'];
const imports = { spendgate: '/dist/index.js', chai: '/node_modules/chai/index.js', 'modern-tar': '/node_modules/modern-tar/dist/web/index.js' };
const PAGE = `<!doctype html><link rel="icon" href="data:,"><script type="importmap">${JSON.stringify({ imports })}</script>`;

/** Returns what `action` does in the page, whose console goes to stdout. `suite` is served at /suite/. */
export async function inChromium(action, suite) {
  const server = createServer(({ url }, response) => {
    const { pathname } = new URL(url, 'http://127.0.0.1');
    if (pathname === '/') return response.setHeader('content-type', 'text/html').end(PAGE);
    readFile(pathname.startsWith('/suite/') ? join(suite, pathname.slice('/suite/'.length)) : join(PACKAGE, pathname)).then(
      (content) => response.setHeader('content-type', 'text/javascript').end(content),
      () => response.writeHead(404).end(),
    );
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: FLAGS, timeout: 0 });
  try {
    const page = await browser.newPage();
    page.on('console', (message) => console.log(message.text()));
    await page.goto(`http://127.0.0.1:${server.address().port}/`, { timeout: 0 });
    return await page.evaluate(action);
  } finally {
    await browser.close();
    server.close();
  }
}
