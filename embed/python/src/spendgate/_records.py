"""The contract's records as `wasmtime.component` takes and gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wasmtime.component import Record, Variant

from ._contract import (
    AMOUNT_STYLES,
    Action,
    Asset,
    Call,
    Effect,
    Figures,
    Finding,
    Question,
    Refusal,
    Request,
    address,
    problem,
    uint256,
    words,
)

_VERDICTS = ("allow", "hold", "block")


def _record(**fields: object) -> Record:
    record = Record()
    vars(record).update({name.rstrip("_").replace("_", "-"): value for name, value in fields.items()})
    return record


def lower_request(request: Request) -> Record:
    # Where a variant's cases have different Python types, wasmtime takes the bare payload.
    payload: object = request.call
    if request.function is not None:
        payload = _record(function=request.function, arguments=request.call)
    purpose = _record(agent=request.agent, reason=request.reason, epoch=request.epoch)
    return _record(
        chain_id=request.chain_id,
        to=request.to,
        amount=request.amount,
        amount_style=AMOUNT_STYLES[request.amount_style],
        token=request.token,
        class_=request.action,
        spender=request.spender,
        payload=payload,
        purpose=None if request.agent is None else purpose,
    )


def lower_facts(totals: Sequence[int], now_ms: int) -> Record:
    answers = [_record(total=words(total), frees_at_ms=None) for total in totals]
    return _record(answers=answers, now_ms=now_ms, agent="", epoch="", twins=[])


def _lower_address(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else words(int(text, 16))[1:]


def _lower_asset(asset: Asset) -> Record:
    return _record(token=_lower_address(asset.token), symbol=asset.symbol, decimals=asset.decimals)


def _lower_effect(effect: Effect) -> Record:
    return _record(
        class_=effect.action.replace("_", "-"),
        chain_id=effect.chain_id,
        asset=_lower_asset(effect.asset),
        counterparty=_lower_address(effect.counterparty),
        amount=words(effect.amount),
    )


def lower_action(action: Action) -> Record:
    call = action.call
    return _record(
        class_=action.action.replace("_", "-"),
        chain_id=action.chain_id,
        to=_lower_address(action.to),
        spender=_lower_address(action.spender),
        asset=_lower_asset(action.asset),
        amount=words(action.amount),
        call=call and _record(signature=call.function, calldata=call.calldata, unread=list(call.unread)),
        effects=[_lower_effect(effect) for effect in action.effects],
    )


def _asset(asset: Any) -> Asset:
    return Asset(asset.token and address(*asset.token), asset.symbol, asset.decimals)


def _class(record: Any) -> str:
    return str(getattr(record, "class")).replace("-", "_")


def _effect(effect: Any) -> Effect:
    chain_id, counterparty = getattr(effect, "chain-id"), address(*effect.counterparty)
    return Effect(_class(effect), chain_id, _asset(effect.asset), counterparty, uint256(*effect.amount))


def action(action: Any) -> Action:
    call = action.call
    return Action(
        action=_class(action),
        chain_id=getattr(action, "chain-id"),
        to=address(*action.to),
        spender=action.spender and address(*action.spender),
        asset=_asset(action.asset),
        amount=uint256(*action.amount),
        call=call and Call(call.signature, call.calldata, tuple(call.unread)),
        effects=tuple(map(_effect, action.effects)),
    )


def question(question: Any) -> Question:
    holding = question.measure
    scope: Variant = question.scope
    if holding is None or scope.tag == "counterparty":
        return None
    return holding.token and address(*holding.token), getattr(holding, "chain-id")


def finding(check: Any) -> Finding:
    given = check.figures
    figures = given and Figures(given.effect, uint256(*given.amount), uint256(*given.spent), uint256(*given.limit))
    return Finding(check.name, _VERDICTS.index(check.verdict), check.detail, figures)


def refusal(refusal: Any) -> Refusal:
    findings = [finding(check) for check in refusal.checks]
    return Refusal(findings, refusal.amount and uint256(*refusal.amount), refusal.asset and _asset(refusal.asset))


def problems(found: Any) -> list[str]:
    return [problem(each.path, each.message) for each in found]
