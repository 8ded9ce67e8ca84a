import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['dist', 'generated'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: ['src/**'], languageOptions: { globals: globals['shared-node-browser'] } },
  { ignores: ['src/**'], languageOptions: { globals: globals.node } },
];
