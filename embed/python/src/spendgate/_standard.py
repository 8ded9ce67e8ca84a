"""Runs the packaged standard component by calling the core module inside it.

`wasmtime.component` converts each field through ctypes, at about a millisecond a decision. This is the same code
under the same limits, without that conversion. It relies on how this one component is put together, so any other
goes through `_component`.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any, cast

from wasmtime import Global, GlobalType, Instance, Module, Trap, ValType, WasmtimeError, _ffi

from . import _canonical, _sandbox
from ._contract import EVALUATE, EVALUATOR, Finding, Judgement, Reading, Refusal, Request, Terms
from ._errors import ModuleError, PolicyError

_CORE_MODULE_SECTION = 1
# An instance has one policy and never drops it, so the policy's address can be its own handle.
_HANDLES = """(module
  (func (export "new") (param i32) (result i32) local.get 0)
  (func (export "drop") (param i32) unreachable))"""

# `wasmtime.Func.__call__` alone takes longer than a whole decision. These two keep the GIL, which costs less than
# handing it over for a few microseconds. Their arguments are ready-made ctypes values.
_C_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_void_p)
_set_fuel = _C_FUNCTION(("wasmtime_context_set_fuel", _ffi.dll))
_call_unchecked = _C_FUNCTION(("wasmtime_func_call_unchecked", _ffi.dll))
_set_fuel.argtypes = _call_unchecked.argtypes = cast(Any, None)
_ONE_VALUE = ctypes.c_size_t(1)


def _packaged(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return file.read()


@functools.cache
def component() -> bytes:
    return _packaged("standard.wasm")


@functools.cache
def module_digest() -> str:
    """The SHA-256 of the standard component in this package, to compare with the gate's."""
    return hashlib.sha256(component()).hexdigest()


def _core_module(wasm: bytes) -> bytes:
    """A component's first core module. Each section is an id, a LEB128 size and its content."""
    at = 8
    while True:
        section, size, shift = wasm[at], 0, 0
        while True:
            at += 1
            size |= (wasm[at] & 0x7F) << shift
            shift += 7
            if wasm[at] < 0x80:
                break
        if section == _CORE_MODULE_SECTION:
            return wasm[at + 1 : at + 1 + size]
        at += 1 + size


@functools.cache
def _modules() -> tuple[Module, Module, Module]:
    sources = _HANDLES.encode(), _core_module(component()), _packaged("driver.wat")
    handles, core, driver = (_sandbox.compiled(Module, source) for source in sources)
    return handles, core, driver


class _Running:
    """One configured instance, with its driver."""

    def __init__(self, document: str) -> None:
        handles, core, driver = _modules()
        self._store = store = _sandbox.new_store(document)
        intrinsics = Instance(store, handles, []).exports(store)
        imports = [intrinsics["new" if item.name == "[resource-new]policy" else "drop"] for item in core.imports]
        exports: Any = Instance(store, core, imports).exports(store)
        memory, realloc = exports["memory"], exports["cabi_realloc"]

        def function(name: str) -> tuple[Any, Any]:
            return exports[f"{EVALUATE}#{name}"], exports[f"cabi_post_{EVALUATE}#{name}"]

        def once(name: str, read: Any, *arguments: int) -> Any:
            call, release = function(name)
            result = call(store, *arguments)
            found = read(memoryview(memory.get_buffer_ptr(store)).cast("B"), result)
            release(store, result)
            return found

        text = document.encode()
        at = realloc(store, 0, 0, 1, len(text))
        memoryview(memory.get_buffer_ptr(store)).cast("B")[at : at + len(text)] = text
        policy = once("[static]policy.configure", _canonical.configured, at, len(text))
        if isinstance(policy, list):
            raise PolicyError(*policy)
        self.terms: Terms = once("[method]policy.terms", _canonical.terms, policy)

        handle = Global(store, GlobalType(ValType.i32(), False), policy)
        imports = [memory, realloc, *function("[method]policy.prepare"), *function("[method]policy.evaluate"), handle]
        driven: Any = Instance(store, driver, imports).exports(store)
        self.prepare, self.evaluate = (ctypes.byref(driven[name]._func) for name in ("prepare", "evaluate"))
        self._exchange = memoryview(driven["exchange"].get_buffer_ptr(store)).cast("B")
        self._context = store._context()
        self._fuel = ctypes.c_uint64(_sandbox.FUEL_PER_CALL)
        self._value = (ctypes.c_uint32 * (ctypes.sizeof(_ffi.wasmtime_val_raw_t) // 4))()
        self._trap = ctypes.POINTER(_ffi.wasm_trap_t)()
        self._trap_out = ctypes.byref(self._trap)

    def call(self, function: object, data: bytes, offset: int) -> bytes:
        """Calls one of the driver's functions, each from i32 to i32, with `data` in the exchange."""
        self._exchange[: len(data)] = data
        self._value[0] = offset
        error = _set_fuel(self._context, self._fuel) or _call_unchecked(
            self._context, function, self._value, _ONE_VALUE, self._trap_out
        )
        if error:
            raise WasmtimeError._from_ptr(ctypes.cast(error, ctypes.POINTER(_ffi.wasmtime_error_t)))
        if self._trap:
            raise Trap._from_ptr(self._trap)
        return self._exchange[: self._value[0]].tobytes()


class StandardEvaluator:
    """An `Evaluator`, configured whenever its instance starts."""

    def __init__(self, document: str) -> None:
        self._document = document
        self._running: _Running | None = None

    def _start(self) -> _Running:
        try:
            self._running = _Running(self._document)
        except (Trap, WasmtimeError) as error:
            raise ModuleError(EVALUATOR, error) from None
        return self._running

    def _call(self, is_prepare: bool, data: bytes, offset: int) -> bytes:
        running = self._running or self._start()
        # An instance is used again only after a call that ended well.
        self._running = None
        try:
            result = running.call(running.prepare if is_prepare else running.evaluate, data, offset)
        except (Trap, WasmtimeError) as error:
            raise ModuleError(EVALUATOR, error) from None
        self._running = running
        return result

    def terms(self) -> Terms:
        return (self._running or self._start()).terms

    def prepare(self, request: Request) -> Reading | Refusal:
        return _canonical.outcome(self._call(True, _canonical.request(request), _canonical.REQUEST.size))

    def identify(self, request: Request) -> int | Sequence[Finding]:
        return _canonical.identity(self._call(True, _canonical.request(request), _canonical.REQUEST.size))

    def evaluate(self, reading: Reading, totals: Sequence[int], now_ms: int) -> Judgement:
        at = len(reading.as_returned)
        return _canonical.judgement(self._call(False, reading.as_returned + _canonical.facts(at, totals, now_ms), at))
