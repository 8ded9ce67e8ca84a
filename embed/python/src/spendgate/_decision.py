"""A verdict on a proposal, with what explains it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from ._contract import (
    ALLOW,
    VERDICTS,
    Action,
    Asset,
    Call,
    Effect,
    Finding,
    Judgement,
    Reading,
    Refusal,
    Request,
    Verdict,
)
from ._document import compact_json
from ._input import SPACE, parse_integer

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
# The start of the year 9999, where sums saturate.
_LAST_MS = 253_370_764_800_000


class Check(NamedTuple):
    """One rule applied to the proposal."""

    name: str
    """What is wrong when it fails, such as `daily-cap-exceeded`."""
    passed: bool
    detail: str
    """The cause of a failure and what would mend it, or the figures of a check that passed."""


def _instant(ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=min(ms, _LAST_MS))


def timestamp(instant: datetime) -> str:
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _digest(value: object) -> str:
    return hashlib.sha256(compact_json(value).encode()).hexdigest()


class Decision:
    """The outcome of judging one proposal. Test `allowed` or `verdict`: a decision itself has no truth value."""

    def __init__(
        self,
        proposed: tuple[Request, str | None, str | None],
        outcome: Reading | Refusal,
        judgement: Judgement,
        totals: Sequence[int],
        now_ms: int,
        policy: tuple[str, int],
    ) -> None:
        self.verdict: Verdict = VERDICTS[judgement.verdict]
        """The strictest verdict of any check."""
        self.reasons: tuple[str, ...] = judgement.reasons
        """The names of the checks that failed, each once."""
        self._proposed, self._outcome, self._judgement = proposed, outcome, judgement
        self._totals, self._now_ms, self._policy = totals, now_ms, policy

    def __bool__(self) -> NoReturn:
        raise TypeError("a Decision is neither true nor false; test `decision.allowed`")

    def __repr__(self) -> str:
        return f"Decision(verdict={self.verdict!r}, reasons={self.reasons!r}, amount={self.amount!r})"

    @cached_property
    def _read(self) -> Action | Refusal:
        return self._outcome.action() if isinstance(self._outcome, Reading) else self._outcome

    @property
    def allowed(self) -> bool:
        """Whether it may be paid with no approval."""
        return self.verdict == "allow"

    @property
    def amount(self) -> int | None:
        """In base units, if that much was understood. For a call, the native value sent with it."""
        return self._read.amount

    @property
    def asset(self) -> Asset | None:
        """What `amount` is in, if the policy knows it."""
        return self._read.asset

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Everything that the proposal is known to do. Empty if it could not be read."""
        return self._read.effects if isinstance(self._read, Action) else ()

    @property
    def call(self) -> Call | None:
        """Present for a contract call that could be read."""
        return self._read.call if isinstance(self._read, Action) else None

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """Every check, in order."""
        findings = self._judgement.findings()
        return tuple(Check(each.name, each.verdict == ALLOW, self._explain(each)) for each in findings)

    def _explain(self, finding: Finding) -> str:
        figures = finding.figures
        if finding.detail or figures is None or figures.effect >= len(self.effects):
            return finding.detail or ("ok" if finding.verdict == ALLOW else "failed")
        show = self.effects[figures.effect].asset.show
        after = f" after {show(figures.spent)}" if figures.spent else ""
        return f"{show(figures.amount)}{after}, limit {show(figures.limit)}"

    @property
    def policy_version(self) -> str:
        """Names the modules and the policy together."""
        return self._policy[0]

    @property
    def evaluated_at(self) -> datetime:
        """When it was judged, in UTC."""
        return _instant(self._now_ms)

    @property
    def expires_at(self) -> datetime | None:
        """When a hold would lapse. None for any other verdict."""
        return _instant(self._now_ms + 1000 * self._policy[1]) if self.verdict == "needs_approval" else None

    @property
    def action_hash(self) -> str:
        """Names what would be done. For a call it covers the calldata and how that was read."""
        proposal = self._proposal()
        named = {"action": proposal["action"], "amount": proposal["amount"], "asset": proposal["asset"]["key"]}
        if self.call:
            effects = [[each.action, each.asset.token, each.counterparty, str(each.amount)] for each in self.effects]
            named["call"] = _digest([self.call.function, proposal["call"]["calldata"], None, effects])
        spender = proposal["spender"] and proposal["spender"].lower()
        named.update(chainId=proposal["chainId"], nonce=proposal["nonce"], spender=spender, to=proposal["to"].lower())
        return _digest(named)

    def _proposal(self) -> dict[str, Any]:
        """The proposal as understood. What could not be read stays as it was spelled."""
        (request, nonce, memo), read, asset = self._proposed, self._read, self.asset
        to, spender, token = request.to, request.spender, request.token
        chain_id: int | None
        if isinstance(read, Action):
            to, spender, token = to.strip(SPACE), spender and spender.strip(SPACE), token and token.strip(SPACE)
            chain_id, action, key = read.chain_id, read.action, read.asset.token or "native"
        else:
            chain_id = parse_integer(request.chain_id.strip(SPACE).removeprefix("+"), 53)
            action = "value_transfer" if request.action is None else request.action
            key = "native" if token is None else token.strip(SPACE).lower()
        proposal: dict[str, Any] = {
            "to": to,
            "spender": spender,
            "amount": None if read.amount is None else str(read.amount),
            "amountInput": request.amount,
            "chainId": chain_id,
            "token": token,
            "action": action,
            "asset": {"key": key, "symbol": (asset and asset.symbol) or None, "decimals": asset and asset.decimals},
            "nonce": nonce,
            "memo": memo,
        }
        if call := self.call:
            unread = {"unread": list(call.unread)} if call.unread else {}
            proposal["call"] = {"function": call.function, "calldata": "0x" + call.calldata.hex(), **unread}
        return proposal

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `spendgate evaluate` prints, which has pi-crypto-gate's fields."""
        spent = str(self._totals[0] if self._totals else 0)
        effects = [
            {
                "class": effect.action,
                "chainId": effect.chain_id,
                "asset": effect.asset._asdict(),
                "counterparty": effect.counterparty,
                "amount": str(effect.amount),
            }
            for effect in self.effects
        ]
        proposal = self._proposal()
        return {
            "decision": self.verdict,
            "reasons": list(self.reasons),
            "checks": [{"name": check.name, "pass": check.passed, "detail": check.detail} for check in self.checks],
            "proposal": proposal,
            **({"effects": effects} if self.call else {}),
            "decisionId": None,
            "policyVersion": self.policy_version,
            "actionHash": self.action_hash,
            "spentToday": spent,
            "spentTodayWei": spent if proposal["token"] is None else "0",
            "evaluatedAt": timestamp(self.evaluated_at),
            "expiresAt": self.expires_at and timestamp(self.expires_at),
        }
