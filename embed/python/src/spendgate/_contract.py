"""The records of `wit/spendgate.wit`, as far as a stateless evaluation needs them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, Literal, NamedTuple, Optional, Protocol

Verdict = Literal["allow", "needs_approval", "block"]

# An enum's value is its index in one of these.
VERDICTS: tuple[Verdict, ...] = ("allow", "needs_approval", "block")
CLASSES = ("value_transfer", "allowance", "trade", "external_payment")
AMOUNT_STYLES = ("base-units", "whole-units", "json-number")
BASE_UNITS, WHOLE_UNITS, JSON_NUMBER = range(3)
ALLOW, HOLD, BLOCK = range(3)

EVALUATOR = "(evaluator)"
EVALUATE = "spendgate:policy/evaluate@0.1.0"
TIGHTEN = "spendgate:policy/tighten@0.1.0"
WORD = (1 << 64) - 1


class Request(NamedTuple):
    """What was asked for, as it was spelled."""

    chain_id: str
    to: str
    amount: str | None
    amount_style: int
    token: str | None
    action: str | None
    spender: str | None
    call: str | None
    """Hex calldata, or with `function` its arguments."""
    function: str | None = None
    agent: str | None = None
    """Present when a key is wanted."""
    reason: str | None = None
    epoch: str | None = None


class Asset(NamedTuple):
    """A chain's native coin or a token."""

    token: str | None
    """The token's address in lowercase, or None for the native coin."""
    symbol: str
    """Empty when the policy gives none."""
    decimals: int

    def show(self, amount: int) -> str:
        """An amount of base units for people, such as `12.5 USDC`."""
        whole, fraction = divmod(amount, 10**self.decimals)
        number = f"{whole}.{fraction:0{self.decimals}}".rstrip("0") if fraction else str(whole)
        return f"{number} of token {self.token}" if self.token and not self.symbol else f"{number} {self.symbol}"


class Effect(NamedTuple):
    """One consequence of an action."""

    action: str
    """`value_transfer`, `allowance`, `trade` or `external_payment`."""
    chain_id: int
    asset: Asset
    counterparty: str
    """Who receives the money or may take it, in lowercase."""
    amount: int
    """In base units."""


class Call(NamedTuple):
    """A call to a contract."""

    function: str | None
    """Its signature, where the module knows it."""
    calldata: bytes
    unread: tuple[str, ...]
    """The parts of the call whose consequences are not among the effects."""


class Action(NamedTuple):
    """A request as it was understood."""

    action: str
    chain_id: int
    to: str
    spender: str | None
    asset: Asset
    amount: int
    call: Call | None
    effects: tuple[Effect, ...]


class Figures(NamedTuple):
    effect: int
    amount: int
    spent: int
    limit: int


class Finding(NamedTuple):
    """The contract's `check`."""

    name: str
    verdict: int
    detail: str
    figures: Figures | None = None


Question = Optional[tuple[Optional[str], Optional[int]]]
"""The token and chain whose spend is asked for. None for a count, or a counterparty's spend: nobody has said."""


class Judgement(NamedTuple):
    """A verdict. Its checks are read only for a caller that wants them."""

    verdict: int
    reasons: tuple[str, ...]
    findings: Callable[[], Sequence[Finding]]

    @staticmethod
    def of(findings: Sequence[Finding]) -> Judgement:
        """The strictest verdict, and the name of each check that failed, once."""
        verdict = max((finding.verdict for finding in findings), default=ALLOW)
        reasons = dict.fromkeys(finding.name for finding in findings if finding.verdict != ALLOW)
        return Judgement(verdict, tuple(reasons), lambda: findings)


class Reading(NamedTuple):
    """A request that could be read. Its action is read only for a caller that wants it."""

    chain_id: int
    questions: Sequence[Question]
    action: Callable[[], Action]
    as_returned: bytes = b""


class Refusal(NamedTuple):
    """A request that is blocked without being judged."""

    findings: Sequence[Finding]
    amount: int | None = None
    asset: Asset | None = None


class Terms(NamedTuple):
    approval_ttl_seconds: int
    keys: Sequence[str]
    """The approvers' and the gate's."""


class Evaluator(Protocol):
    """A configured evaluator. Its methods raise `ModuleError`, and are for one thread at a time."""

    def terms(self) -> Terms: ...

    def prepare(self, request: Request) -> Reading | Refusal: ...

    def identify(self, request: Request) -> int | Sequence[Finding]:
        """The decision hash of a request that has a purpose, or why it has none."""

    def evaluate(self, reading: Reading, totals: Sequence[int], now_ms: int) -> Judgement: ...


def address(high: int, middle: int, low: int) -> str:
    return f"0x{high:08x}{middle:016x}{low:016x}"


def uint256(a: int, b: int, c: int, d: int) -> int:
    return a << 192 | b << 128 | c << 64 | d


def words(number: int) -> tuple[int, int, int, int]:
    return number >> 192, number >> 128 & WORD, number >> 64 & WORD, number & WORD


def problem(path: str, message: str) -> str:
    return f"{path}: {message}" if path else message
