"""Holds a bundle's own modules to the contract, so that none can pass off another payment as the one asked for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ._contract import ALLOW, Action, Effect, Finding, Question, Request
from ._errors import ModuleError
from ._input import SPACE, parse_address, parse_integer

_MOST_EFFECTS = 1024
_MOST_QUESTIONS = 256
_CHECKS_BYTES = 512 * 1024


def mismatch(request: Request, action: Action) -> str | None:
    """Which part of the action is not the request's, if any is."""
    chains = {action.chain_id, *(effect.chain_id for effect in action.effects)}
    parts = {
        "chain": chains == {parse_integer(request.chain_id, 64)},
        "recipient": _names(request.to, action.to),
        "token": _names(request.token, action.asset.token),
        "spender": _names(request.spender, action.spender),
        "calldata": _is_own_call(request, action),
        "effects": len(action.effects) <= _MOST_EFFECTS and _counts_what_it_sends(action),
    }
    return next((part for part, is_own in parts.items() if not is_own), None)


def _names(spelled: str | None, address: str | None) -> bool:
    if spelled is None or address is None:
        return spelled is address
    return parse_address(spelled) == address


def _is_own_call(request: Request, action: Action) -> bool:
    if request.call is None:
        return action.call is None
    return re.sub("^0x", "", request.call.strip(SPACE).lower()) == (action.call.calldata.hex() if action.call else "")


def _counts_what_it_sends(action: Action) -> bool:
    if action.call:
        native = (each.amount for each in action.effects if each.action != "allowance" and each.asset.token is None)
        return action.asset.token is None and action.amount <= sum(native)
    counterparty = (action.asset.token and action.spender) if action.action == "allowance" else action.to
    own = Effect(action.action, action.chain_id, action.asset, counterparty or "", action.amount)
    return action.effects == (own,)


def few_questions(module: str, questions: Sequence[Question]) -> Sequence[Question]:
    if len(questions) > _MOST_QUESTIONS:
        raise ModuleError(module, f"it asked over {_MOST_QUESTIONS} questions")
    return questions


def short_findings(module: str, findings: Sequence[Finding]) -> Sequence[Finding]:
    failed = (finding for finding in findings if finding.verdict != ALLOW)
    if sum(2 * len(finding.name.encode()) + len(finding.detail.encode()) + 64 for finding in failed) > _CHECKS_BYTES:
        raise ModuleError(module, f"the checks take over {_CHECKS_BYTES} bytes")
    return findings
