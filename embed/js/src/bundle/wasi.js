// WASI 0.2 with nothing behind it, for modules whose toolchains insist on importing it.
//
// There are no files, sockets, arguments or variables. Output is discarded, the clocks stand at zero and every
// "random" byte is the same. Any other import traps when it is called.

const MOST_RANDOM_BYTES = 4096n;
const RANDOM_BYTE = 0x2a;
const nothing = () => undefined;
const none = () => [];

class Pollable {
  ready = () => true;
  block = nothing;
}

class InputStream {
  read() {
    throw Object.assign(new Error('closed'), { payload: { tag: 'closed' } });
  }

  blockingRead = this.read;
  subscribe = () => new Pollable();
}

class OutputStream {
  checkWrite = () => 1n << 20n;
  write = nothing;
  flush = nothing;
  blockingFlush = nothing;
  blockingWriteAndFlush = nothing;
  subscribe = () => new Pollable();
}

/** @param {bigint} count */
function random(count) {
  if (count > MOST_RANDOM_BYTES) throw new Error(`a module may take ${MOST_RANDOM_BYTES} random bytes at a time`);
  return new Uint8Array(Number(count)).fill(RANDOM_BYTE);
}

const randomU64 = () => new DataView(random(8n).buffer).getBigUint64(0);

/** @type {Record<string, Record<string, unknown>>} */
const PROVIDED = {
  'wasi:cli/environment': { getEnvironment: none, getArguments: none, initialCwd: nothing },
  'wasi:cli/stdin': { getStdin: () => new InputStream() },
  'wasi:cli/stdout': { getStdout: () => new OutputStream() },
  'wasi:cli/stderr': { getStderr: () => new OutputStream() },
  'wasi:cli/terminal-stdin': { getTerminalStdin: nothing },
  'wasi:cli/terminal-stdout': { getTerminalStdout: nothing },
  'wasi:cli/terminal-stderr': { getTerminalStderr: nothing },
  'wasi:clocks/monotonic-clock': { now: () => 0n, resolution: () => 1n },
  'wasi:clocks/wall-clock': { now: () => ({ seconds: 0n, nanoseconds: 0 }), resolution: () => ({ seconds: 1n, nanoseconds: 0 }) },
  'wasi:filesystem/preopens': { getDirectories: none },
  'wasi:io/poll': { Pollable },
  'wasi:io/streams': { InputStream, OutputStream },
  'wasi:random/insecure': { getInsecureRandomBytes: random, getInsecureRandomU64: randomU64 },
  'wasi:random/insecure-seed': { insecureSeed: () => [0n, 0n] },
  'wasi:random/random': { getRandomBytes: random, getRandomU64: randomU64 },
};

/** Serves as a function and as a resource's class. @param {string} name */
const trap = (name) =>
  function unavailable() {
    throw new Error(`it called ${name}, which no module may use`);
  };

/** Every import, by interface and name. */
export function emptyImports() {
  /** @param {string} path */
  const withTraps = (path) => {
    const own = Object.assign(Object.create(null), Object.hasOwn(PROVIDED, path) && PROVIDED[path]);
    return new Proxy(own, { get: (_, name) => own[name] ?? trap(`${path}#${String(name)}`) });
  };
  return new Proxy({}, { get: (_, path) => withTraps(String(path)) });
}
