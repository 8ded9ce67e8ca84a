# shellcheck shell=sh
# Sourced from embed/js. Puts the pinned Bun and a Chromium on PATH, installing them if need be.
bun_version=1.5.0
bun_home="$PWD/../../.tools/bun-$bun_version"
if ! "$bun_home/node_modules/.bin/bun" --version >/dev/null 2>&1; then
  npm install --prefix "$bun_home" --ignore-scripts --silent --no-audit --no-fund "bun@$bun_version" || exit
  (cd "$bun_home/node_modules/bun" && node install.js) || exit
fi
PATH="$bun_home/node_modules/.bin:$PATH"

if ! command -v chromium >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq || exit
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium || exit
fi
