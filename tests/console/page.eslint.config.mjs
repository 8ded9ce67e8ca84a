// For the page's own code, which runs in a browser.

import globals from 'globals';
import shared from '../eslint.config.mjs';

const notInBrowsers = Object.keys(globals.node).filter((name) => !(name in globals.browser));

export default [
  ...shared,
  {
    languageOptions: { globals: { ...globals.browser, ...Object.fromEntries(notInBrowsers.map((name) => [name, 'off'])) } },
    rules: {
      'no-eval': 'error',
      'no-restricted-properties': ['error', ...['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'cookie'].map((property) => ({ property }))],
    },
  },
];
