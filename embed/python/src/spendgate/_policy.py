"""Deciding with no ledger: the caller says what has been spent."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from . import _standard
from ._contract import ALLOW, BLOCK, Evaluator, Finding, Judgement, Reading, Refusal, Request
from ._decision import Decision, timestamp
from ._document import POLICY_BYTES, Document, document_text, policy_version, rule_settings
from ._errors import BundleError, ModuleError, PolicyError
from ._input import Spent, SpentToday, answer, read_decision, read_proposal, read_spent

# Bundles, keys and components are imported where they are used: together they would double the time to start.
if TYPE_CHECKING:
    from ._component import Rule

_MODULE_FAULT = "module-fault"


def _read(path: str | os.PathLike[str], limit: int) -> bytes:
    """A file's content, or one byte more of it than the limit."""
    with open(path, "rb") as file:
        return file.read(limit + 1)


def _check_size(size: int) -> None:
    if size > POLICY_BYTES:
        raise PolicyError(f"the policy is over {POLICY_BYTES} bytes long")


class Policy:
    """A policy that is configured once and asked many times. Threads may share one.

    It reserves and records nothing, and knows of no other payment: it advises, where a gate enforces.
    Raises `PolicyError` with every problem in the document.
    """

    def __init__(self, document: Document = None) -> None:
        text = document_text(document)
        _check_size(len(text.encode()))
        self._load(text, _standard.component(), {})
        self._name(policy_version(text, [("evaluator.wasm", _standard.module_digest())]), None)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Policy:
        """Reads a JSON policy document."""
        document = _read(path, POLICY_BYTES)
        _check_size(len(document))
        return cls(document)

    @classmethod
    def from_bundle(
        cls,
        bundle: bytes | str | os.PathLike[str],
        trusted_keys: Iterable[str],
        *,
        threshold: int = 1,
        min_version: int = 0,
    ) -> Policy:
        """Loads a bundle, from its bytes or its path, with its own evaluator and rules.

        Raises `BundleError`, before any module is compiled, unless the bundle is whole, signed by `threshold` of the
        keys, not expired and of at least `min_version`. Once it expires, it blocks with the reason `bundle-expired`.
        """
        from ._bundle import BUNDLE_BYTES, verify

        data = _read(bundle, BUNDLE_BYTES) if isinstance(bundle, (str, os.PathLike)) else bytes(memoryview(bundle))
        verified = verify(data, trusted_keys, threshold)
        if verified.version < min_version:
            message = f"the bundle is version {verified.version}; at least {min_version} is needed"
            raise BundleError("bundle_older", message)
        if verified.expires_at and verified.expires_at.timestamp() <= time.time():
            raise BundleError("bundle_expired", _expired(verified.policy_version, verified.expires_at))
        policy = cls.__new__(cls)
        policy._load(verified.policy, verified.evaluator, verified.rules)
        policy._name(verified.policy_version, verified.expires_at)
        return policy

    def _load(self, document: str, evaluator: bytes, rules: Mapping[str, bytes]) -> None:
        is_standard = evaluator == _standard.component()
        if rules or not is_standard:
            from . import _component

        self._lock = threading.Lock()
        try:
            self._evaluator: Evaluator = (
                _standard.StandardEvaluator(document)
                if is_standard
                else _component.ComponentEvaluator(evaluator, document)
            )
            self._terms = self._evaluator.terms()
            settings = rule_settings(document)
            self._rules: list[Rule] = [
                _component.Rule(name, module, settings.pop(name, "{}")) for name, module in rules.items()
            ]
        except ModuleError as error:
            raise PolicyError(f"{error} ({_MODULE_FAULT})") from None
        if settings:
            absent = "rules.{0}: no rule module has this name; build a bundle with `--rule {0}.wasm`"
            raise PolicyError(*map(absent.format, sorted(settings)))
        for key in self._terms.keys:
            from ._keys import public_key

            try:
                public_key(key)
            except ValueError as error:
                raise PolicyError(f"a key in the policy is {error}") from None

    def _name(self, version: str, expires_at: datetime | None) -> None:
        self._stamp = version, self._terms.approval_ttl_seconds
        self._expires_at = expires_at

    def __repr__(self) -> str:
        return f"<Policy {self.version}>"

    @property
    def version(self) -> str:
        """Names the modules and the policy together, as the gate's `policyVersion` does."""
        return self._stamp[0]

    @property
    def expires_at(self) -> datetime | None:
        """From when its bundle allows nothing."""
        return self._expires_at

    def evaluate(self, proposal: Mapping[str, object], spent_today: SpentToday = None) -> Decision:
        """Judges `{to, amount, chainId, token?, action?, spender?, data?, nonce?, memo?}` against the spend given.

        An `int` amount is base units, a `Decimal` is always whole units, and a string is read as on the command
        line. A value that the module cannot read is blocked. A float, a bool, an unknown field or an unreadable
        `spent_today` raises `TypeError` or `ValueError`.
        """
        return self._decide(proposal, *read_spent(spent_today))

    def evaluate_many(
        self, proposals: Iterable[Mapping[str, object]], spent_today: SpentToday = None
    ) -> list[Decision]:
        """Judges each proposal alone against the same spend. They are alternatives: their amounts do not add up."""
        spent, is_bare_total = read_spent(spent_today)
        return [self._decide(proposal, spent, is_bare_total) for proposal in proposals]

    def _decide(self, proposal: Mapping[str, object], spent: Spent, is_bare_total: bool) -> Decision:
        proposed = read_proposal(proposal)
        if is_bare_total and proposed[0].token is not None:
            raise ValueError(
                "spent_today: a bare total is the native coin's; for a token give a mapping from asset to base units"
            )
        with self._lock:
            now_ms = time.time_ns() // 1_000_000
            outcome, judgement, totals = self._judge(proposed[0], spent, now_ms)
        return Decision(proposed, outcome, judgement, totals, now_ms, self._stamp)

    def _judge(self, request: Request, spent: Spent, now_ms: int) -> tuple[Reading | Refusal, Judgement, Sequence[int]]:
        outcome: Reading | Refusal | None = None
        totals: Sequence[int] = ()
        try:
            outcome = self._evaluator.prepare(request)
            if self._expires_at and self._expires_at.timestamp() * 1000 <= now_ms:
                expired = Finding("bundle-expired", BLOCK, _expired(self.version, self._expires_at))
                return outcome, Judgement.of([expired]), totals
            if isinstance(outcome, Refusal):
                return outcome, Judgement.of(outcome.findings), totals
            totals = answer(outcome.questions, spent, outcome.chain_id)
            judgement = self._evaluator.evaluate(outcome, totals, now_ms)
            for rule in self._rules:
                action = outcome.action()
                own_totals = answer(rule.questions(action), spent, outcome.chain_id)
                judgement = rule.tighten(judgement, action, own_totals, now_ms)
        # A module that starts again after a fault configures again, and may refuse what it took before.
        except (ModuleError, PolicyError) as error:
            return outcome or Refusal(()), Judgement.of([Finding(_MODULE_FAULT, BLOCK, str(error))]), totals
        return outcome, judgement, totals

    def decision_hash(self, decision: Mapping[str, object]) -> str:
        """The SHA-256, in hex, behind the idempotency key of a keeperguard decision."""
        request = read_decision(decision)
        try:
            with self._lock:
                found = self._evaluator.identify(request)
        except ModuleError as error:
            raise ValueError(f"this decision has no key: {error}") from None
        if isinstance(found, int):
            return f"{found:064x}"
        causes = "; ".join(finding.detail for finding in found if finding.verdict != ALLOW)
        raise ValueError(f"this decision has no key: {causes}")

    def idempotency_key(self, decision: Mapping[str, object]) -> str:
        """The key of a keeperguard decision: the same UUID for every retry of it.

        As in keeperguard, `amount` and `value` are whole units, in a string or a `Decimal`. An `int` raises
        `TypeError`, and a decision that cannot be read raises `ValueError` with the module's message.
        """
        digits = self.decision_hash(decision)
        variant = "89ab"[int(digits[16], 16) & 3]
        return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def _expired(version: str, expires_at: datetime) -> str:
    return f"the bundle {version} expired at {timestamp(expires_at)}"


_configured = functools.lru_cache(maxsize=64)(Policy)


def evaluate(
    proposal: Mapping[str, object], policy: Policy | Document = None, spent_today: SpentToday = None
) -> Decision:
    """`Policy(policy).evaluate(proposal, spent_today)`. The last 64 documents stay configured."""
    return (policy if isinstance(policy, Policy) else _configured(document_text(policy))).evaluate(
        proposal, spent_today
    )


def decision_hash(decision: Mapping[str, object]) -> str:
    """`Policy.decision_hash` with the standard module."""
    return _configured("{}").decision_hash(decision)


def idempotency_key(decision: Mapping[str, object]) -> str:
    """`Policy.idempotency_key` with the standard module."""
    return _configured("{}").idempotency_key(decision)
