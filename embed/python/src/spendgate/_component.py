"""Runs a bundle's own evaluator and rules through `wasmtime.component`, trusting nothing that they return."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from wasmtime import Store, Trap, WasmtimeError
from wasmtime import component as wit

from . import _crosscheck, _records, _sandbox, _standard, _wasi
from ._contract import (
    BLOCK,
    EVALUATE,
    EVALUATOR,
    TIGHTEN,
    Action,
    Finding,
    Judgement,
    Question,
    Reading,
    Refusal,
    Request,
    Terms,
    uint256,
)
from ._errors import ModuleError, PolicyError
from ._sandbox import ENGINE

# `wasmtime.component` keeps scratch state in globals, so only one thread may be in it.
_ONE_AT_A_TIME = threading.RLock()
if os.name == "posix":
    _release = _ONE_AT_A_TIME.release
    os.register_at_fork(before=_ONE_AT_A_TIME.acquire, after_in_parent=_release, after_in_child=_release)

_CONFIGURE, _TERMS = "[static]policy.configure", "[method]policy.terms"
_PREPARE, _EVALUATE = "[method]policy.prepare", "[method]policy.evaluate"


@functools.lru_cache(maxsize=32)
def _compile(wasm: bytes) -> tuple[wit.Component, wit.Linker]:
    if not wasm.startswith(b"\0asm"):
        raise WasmtimeError("it is not a WebAssembly component")
    component = _sandbox.compiled(wit.Component, wasm)
    return component, _wasi.linker_for(component)


def _shape(kind: Any) -> Any:
    """A type's structure, in a form that can be compared across components."""
    if isinstance(kind, wit.FuncType):
        return [_shape(each) for _, each in kind.params], _shape(kind.result)
    if isinstance(kind, (wit.RecordType, wit.VariantType)):
        members = kind.fields if isinstance(kind, wit.RecordType) else kind.cases
        return type(kind), {name: _shape(each) for name, each in members}, [name for name, _ in members]
    if isinstance(kind, wit.ResultType):
        return type(kind), {"ok": _shape(kind.ok), "err": _shape(kind.err)}
    if isinstance(kind, wit.TupleType):
        return type(kind), [_shape(each) for each in kind.elements]
    if isinstance(kind, wit.ListType):
        return type(kind), _shape(kind.element)
    if isinstance(kind, wit.OptionType):
        return type(kind), _shape(kind.payload)
    return type(kind), kind.names if isinstance(kind, wit.EnumType) else None


def _functions(component: wit.Component, interface: str) -> tuple[str, dict[str, Any]]:
    """The component's name for the interface, at any patch version, and the shapes of its functions."""
    for name, exported in component.type.exports(ENGINE).items():
        if name.startswith(interface.removesuffix("0")) and isinstance(exported, wit.ComponentInstanceType):
            items = exported.exports(ENGINE).items()
            return name, {function: _shape(kind) for function, kind in items if isinstance(kind, wit.FuncType)}
    raise WasmtimeError(f"it does not export {interface}")


@functools.cache
def _contract() -> dict[str, dict[str, Any]]:
    """The shapes that the contract asks for. The standard component has every type of both worlds."""
    _, evaluator = _functions(_compile(_standard.component())[0], EVALUATE)

    def part(shape: Any, *path: str) -> Any:
        return functools.reduce(lambda outer, name: outer[1][name], path, shape)

    (document,), configured = evaluator[_CONFIGURE]
    (_, action, facts), judgement = evaluator[_EVALUATE]
    rule = {
        "configure": ([document], part(configured, "err")),
        "questions": ([action], part(evaluator[_PREPARE][1], "outcome", "ok", "questions")),
        "evaluate": ([action, facts], part(judgement, "checks")),
    }
    return {EVALUATE: evaluator, TIGHTEN: rule}


class _Running(NamedTuple):
    store: Store
    functions: dict[str, Any]
    receiver: list[object]
    """An evaluator's policy, which comes before a method's other arguments."""


class _Module:
    """One instance of a module: configured whenever it starts, and thrown away when it faults."""

    def __init__(self, name: str, wasm: bytes, interface: str, document: str) -> None:
        self.name, self._document = name, document
        self._running: _Running | None = None
        with _ONE_AT_A_TIME:
            try:
                self._component, self._linker = _compile(wasm)
                self._interface, shapes = _functions(self._component, interface)
            except WasmtimeError as error:
                raise ModuleError(name, error) from None
            self._wanted = _contract()[interface]
            for function, shape in self._wanted.items():
                if shapes.get(function) != shape:
                    raise ModuleError(name, f"its `{function}` is not the one in {interface}")

    def _configure(self, running: _Running) -> None:
        raise NotImplementedError

    def _start(self) -> _Running:
        store = _sandbox.new_store(self._document)
        _wasi.HostCalls.made = 0
        instance = self._linker.instantiate(store, self._component)
        interface = instance.get_export_index(store, self._interface)
        indices: dict[str, Any] = {name: instance.get_export_index(store, name, interface) for name in self._wanted}
        running = _Running(store, {name: instance.get_func(store, at) for name, at in indices.items()}, [])
        self._configure(running)
        return running

    def _call(self, function: str | None, *arguments: object) -> Any:
        """Calls a function under the limits. Only a fresh instance's fault counts: another may just have leaked."""
        with _ONE_AT_A_TIME:
            # An instance is used again only after a call that ended well.
            running, self._running = self._running, None
            if running:
                with contextlib.suppress(ModuleError):
                    return self._attempt(running, function, arguments)
            return self._attempt(None, function, arguments)

    def _attempt(self, running: _Running | None, function: str | None, arguments: Sequence[object]) -> Any:
        try:
            running = running or self._start()
            running.store.set_fuel(_sandbox.FUEL_PER_CALL)
            _wasi.HostCalls.made = 0
            result = function and running.functions[function](running.store, *running.receiver, *arguments)
        except PolicyError:
            raise
        # The last four come from a WASI import that was declared with a type other than WASI's.
        except (Trap, WasmtimeError, TypeError, ValueError, AttributeError, AssertionError) as error:
            raise ModuleError(self.name, error) from None
        self._running = running
        return result


class ComponentEvaluator(_Module):
    """An `Evaluator` for any component of the `evaluator` world."""

    def __init__(self, wasm: bytes, document: str) -> None:
        super().__init__(EVALUATOR, wasm, EVALUATE, document)

    def _configure(self, running: _Running) -> None:
        policy = running.functions[_CONFIGURE](running.store, self._document)
        if isinstance(policy, list):
            raise PolicyError(*_records.problems(policy))
        running.receiver.append(policy)

    def terms(self) -> Terms:
        terms = vars(self._call(_TERMS))
        gate = terms["gate-public-key"]
        return Terms(terms["approval-ttl-seconds"], terms["approvers"] + ([] if gate is None else [gate]))

    def prepare(self, request: Request) -> Reading | Refusal:
        outcome = self._call(_PREPARE, _records.lower_request(request)).outcome
        if outcome.tag == "err":
            refusal = _records.refusal(outcome.payload)
            if all(finding.verdict != BLOCK for finding in _crosscheck.short_findings(self.name, refusal.findings)):
                raise ModuleError(self.name, "it refused the request without a usable reason")
            return refusal
        action = _records.action(outcome.payload.action)
        if part := _crosscheck.mismatch(request, action):
            self._running = None
            raise ModuleError(self.name, f"its action does not have the request's own {part}")
        questions = [_records.question(question) for question in outcome.payload.questions]
        return Reading(action.chain_id, _crosscheck.few_questions(self.name, questions), lambda: action)

    def identify(self, request: Request) -> int | Sequence[Finding]:
        prepared = self._call(_PREPARE, _records.lower_request(request))
        if prepared.identity:
            return uint256(*getattr(prepared.identity, "decision-hash"))
        return _records.refusal(prepared.outcome.payload).findings if prepared.outcome.tag == "err" else ()

    def evaluate(self, reading: Reading, totals: Sequence[int], now_ms: int) -> Judgement:
        judged = self._call(_EVALUATE, _records.lower_action(reading.action()), _records.lower_facts(totals, now_ms))
        return Judgement.of(_crosscheck.short_findings(self.name, [_records.finding(each) for each in judged.checks]))


class Rule(_Module):
    """A component of the `rule` world."""

    def __init__(self, name: str, wasm: bytes, settings: str) -> None:
        super().__init__(name, wasm, TIGHTEN, settings)
        self._call(None)

    def _configure(self, running: _Running) -> None:
        if found := _records.problems(running.functions["configure"](running.store, self._document)):
            raise PolicyError(*(f"rules.{self.name}: {problem}" for problem in found))

    def questions(self, action: Action) -> Sequence[Question]:
        asked = self._call("questions", _records.lower_action(action))
        return _crosscheck.few_questions(self.name, [_records.question(question) for question in asked])

    def tighten(self, judgement: Judgement, action: Action, totals: Sequence[int], now_ms: int) -> Judgement:
        """The judgement with this rule's checks joined to it, so that it can only get stricter."""
        checks = self._call("evaluate", _records.lower_action(action), _records.lower_facts(totals, now_ms))
        findings = [*judgement.findings(), *map(_records.finding, checks)]
        return Judgement.of(_crosscheck.short_findings(self.name, findings))
