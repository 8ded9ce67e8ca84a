"""WASI 0.2 with nothing behind it, for modules whose toolchains insist on importing it.

Wasmtime's own WASI is never linked. There are no files, arguments or variables. Input is closed, output is
discarded, the clocks stand at zero and every "random" byte is the same. Any other function traps.
"""

from __future__ import annotations

from typing import Any, Callable

from wasmtime import StoreContext, WasmtimeError
from wasmtime.component import (
    Component,
    ComponentInstanceType,
    FuncType,
    Linker,
    Record,
    ResourceAny,
    ResourceHost,
    ResourceType,
    Variant,
)

from ._sandbox import ENGINE

# Time spent in the host burns no fuel, so calls to it are counted instead, and each KiB moved as one more.
_HOST_CALLS_PER_CALL = 10_000
_RANDOM_BYTES_PER_CALL = 4096
_RANDOM_BYTE = b"\x2a"
# No handle stands for anything, so one type serves for all.
_HANDLE = 1


class HostCalls:
    """Counts for the module that is running. Only one is, at any time."""

    made = 0


def _count(calls: int) -> None:
    HostCalls.made += calls
    if HostCalls.made > _HOST_CALLS_PER_CALL:
        raise WasmtimeError(f"it called the host over {_HOST_CALLS_PER_CALL} times")


def _write(_stream: object, content: bytes) -> Variant:
    _count(len(content) >> 10)
    return Variant("ok")


def _random_bytes(length: int) -> bytes:
    if length > _RANDOM_BYTES_PER_CALL:
        raise WasmtimeError(f"it asked for over {_RANDOM_BYTES_PER_CALL} random bytes")
    _count(length >> 10)
    return _RANDOM_BYTE * length


def _handle(*_: object) -> ResourceHost:
    return ResourceHost.own(0, _HANDLE)


def _datetime(seconds: int) -> Record:
    record = Record()
    vars(record).update(seconds=seconds, nanoseconds=0)
    return record


def _always(value: object) -> Callable[..., object]:
    return lambda *_: value


_RANDOM_U64 = _always(int.from_bytes(_RANDOM_BYTE * 8, "big"))
_CLOSED = _always(Variant("err", None))
_FUNCTIONS: dict[str, dict[str, Callable[..., object]]] = {
    "wasi:cli/environment": {"get-environment": list, "get-arguments": list, "initial-cwd": _always(None)},
    "wasi:cli/stdin": {"get-stdin": _handle},
    "wasi:cli/stdout": {"get-stdout": _handle},
    "wasi:cli/stderr": {"get-stderr": _handle},
    "wasi:cli/terminal-stdin": {"get-terminal-stdin": _always(None)},
    "wasi:cli/terminal-stdout": {"get-terminal-stdout": _always(None)},
    "wasi:cli/terminal-stderr": {"get-terminal-stderr": _always(None)},
    "wasi:clocks/monotonic-clock": {"now": _always(0), "resolution": _always(1)},
    "wasi:clocks/wall-clock": {"now": _always(_datetime(0)), "resolution": _always(_datetime(1))},
    "wasi:filesystem/preopens": {"get-directories": list},
    "wasi:io/poll": {
        "[method]pollable.ready": _always(True),
        "[method]pollable.block": _always(None),
        "poll": lambda pollables: list(range(len(pollables))),
    },
    "wasi:io/streams": {
        "[method]input-stream.read": _CLOSED,
        "[method]input-stream.blocking-read": _CLOSED,
        "[method]input-stream.subscribe": _handle,
        "[method]output-stream.check-write": _always(1 << 16),
        "[method]output-stream.write": _write,
        "[method]output-stream.blocking-write-and-flush": _write,
        "[method]output-stream.flush": _always(Variant("ok")),
        "[method]output-stream.blocking-flush": _always(Variant("ok")),
        "[method]output-stream.subscribe": _handle,
    },
    "wasi:random/random": {
        "get-random-bytes": _random_bytes,
        "get-random-u64": _RANDOM_U64,
    },
    "wasi:random/insecure": {
        "get-insecure-random-bytes": _random_bytes,
        "get-insecure-random-u64": _RANDOM_U64,
    },
    "wasi:random/insecure-seed": {"insecure-seed": _always((0, 0))},
}


def _function(interface: str, name: str) -> Callable[..., Any]:
    known = _FUNCTIONS.get(interface.partition("@")[0], {}).get(name)

    def call(store: StoreContext, *arguments: Any) -> object:
        _count(1)
        if known is None:
            raise WasmtimeError(f"a module may not call `{name}` of {interface}")
        for argument in arguments:
            # A borrowed handle must be given back before the call returns.
            for each in argument if isinstance(argument, list) else (argument,):
                if isinstance(each, ResourceAny):
                    each.drop(store)
        return known(*arguments)

    return call


def linker_for(component: Component) -> Linker:
    """Defines what the component imports from WASI. Any other import stays unresolved."""
    linker = Linker(ENGINE)
    with linker.root() as root:
        for interface, imported in component.type.imports(ENGINE).items():
            if not (interface.startswith("wasi:") and isinstance(imported, ComponentInstanceType)):
                continue
            with root.add_instance(interface) as instance:
                for name, item in imported.exports(ENGINE).items():
                    if isinstance(item, ResourceType):
                        instance.add_resource(name, ResourceType.host(_HANDLE), lambda *_: _count(1))
                    elif isinstance(item, FuncType):
                        instance.add_func(name, _function(interface, name))
    return linker
