"""Compiling modules, and the limits that they run under. These are the host's own."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from wasmtime import Config, Engine, Module, Store, WasmtimeError

if TYPE_CHECKING:
    from wasmtime.component import Component

FUEL_PER_CALL = 500_000_000
FUEL_PER_POLICY_BYTE = 2_000
MEMORY_BYTES = 256 << 20

Compiled = TypeVar("Compiled", Module, "Component")


def _engine() -> Engine:
    config = Config()
    config.consume_fuel = True
    config.cranelift_nan_canonicalization = True
    config.wasm_relaxed_simd_deterministic = True
    # A garbage-collected heap would be memory beside the two that are counted.
    config.wasm_gc = False
    # The compiler's threads do not survive a fork, and a child that compiled would wait for them for ever.
    config.parallel_compilation = False
    return Engine(config)


ENGINE = _engine()


def new_store(document: str) -> Store:
    """A store within the limits, with the fuel to configure this document."""
    store = Store(ENGINE)
    store.set_limits(memory_size=MEMORY_BYTES, table_elements=1 << 20, instances=64, tables=16, memories=2)
    store.set_fuel(FUEL_PER_CALL + FUEL_PER_POLICY_BYTE * len(document.encode()))
    return store


def compiled(kind: type[Compiled], wasm: bytes) -> Compiled:
    """Compiles a core module or a component, or loads what an earlier process compiled."""
    name = hashlib.sha256(wasm).hexdigest() + ".cwasm"
    with _cache() as directory:
        if directory is not None:
            # Wasmtime refuses code from another version, processor or configuration.
            with contextlib.suppress(OSError, WasmtimeError):
                return kind.deserialize(ENGINE, _read(directory, name))
        module = kind(ENGINE, wasm)
        if directory is not None:
            # Without the file, the next start is only slower.
            with contextlib.suppress(OSError):
                _write(directory, name, module.serialize())
        return module


def _only_we_write(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


@contextlib.contextmanager
def _cache() -> Iterator[int | None]:
    """The open cache directory. It holds native code, so it is used only if no other user can write to it."""
    path = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "spendgate-python")
    with contextlib.ExitStack() as opened:
        directory = None
        if os.name == "posix" and os.path.isabs(path):
            with contextlib.suppress(OSError):
                os.makedirs(path, mode=0o700, exist_ok=True)
                directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                opened.callback(os.close, directory)
        yield directory if directory is not None and _only_we_write(directory) else None


def _checksum(name: str, code: bytes | bytearray) -> bytes:
    return hashlib.sha256(name.encode() + hashlib.sha256(code).digest()).digest()


def _read(directory: int, name: str) -> bytes:
    with open(name, "rb", opener=functools.partial(os.open, dir_fd=directory)) as file:
        if not _only_we_write(file.fileno()):
            raise PermissionError(name)
        checksum, code = file.read(32), file.read()
    if checksum != _checksum(name, code):
        raise OSError(f"{name} is damaged")
    return code


def _write(directory: int, name: str, code: bytearray) -> None:
    draft = f"{name}.{os.urandom(8).hex()}"
    try:
        with open(draft, "xb", opener=functools.partial(os.open, mode=0o600, dir_fd=directory)) as file:
            file.write(_checksum(name, code) + code)
        os.replace(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    except OSError:
        os.unlink(draft, dir_fd=directory)
        raise
