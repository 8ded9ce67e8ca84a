"""The contract's records in the canonical ABI's layout, as `driver.wat` takes and leaves them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from struct import Struct

from ._contract import (
    ALLOW,
    CLASSES,
    Action,
    Asset,
    Call,
    Effect,
    Figures,
    Finding,
    Judgement,
    Question,
    Reading,
    Refusal,
    Request,
    Terms,
    address,
    problem,
    uint256,
    words,
)

# A string is `4xI`: the driver fills in its pointer. An option's tag is padded to `I`.
REQUEST = Struct("<4x 4xI 4xI I4xI I I4xI I4xI I4xI II4xI I4xI I4xI I4xI I4xI")
_FACTS = Struct("<II Q 24x")
_ANSWER = Struct("<4Q 16x")
_QUESTION = Struct("<B7x B7xI4xQQ B7xQ B39x")
_ADDRESS = Struct("<I4xQQ")
_UINT256 = Struct("<4Q")
_LIST = Struct("<II")
_U32 = Struct("<I")
_U64 = Struct("<Q")
_READING = Struct("<88x Q 216x II")
_NOTHING_SPENT = bytes(_ANSWER.size)
_CHECK_BYTES = 136
_EFFECT_BYTES = 120
_COUNTERPARTY = 2


def request(request: Request) -> bytes:
    """`prepare`'s parameters, then their strings."""
    chain, to, amount, style, token, action, spender, call, function, agent, reason, epoch = request
    first, arguments = (call, None) if function is None else (function, call)
    texts = chain, to, amount, token, action, spender, first, arguments, agent, reason, epoch
    a, b, c, d, e, f, g, h, i, j, k = strings = [text.encode() if text else b"" for text in texts]
    # fmt: off
    return REQUEST.pack(
        len(a), len(b), amount is not None, len(c), style,
        token is not None, len(d), action is not None, len(e), spender is not None, len(f),
        first is not None, function is not None, len(g), arguments is not None, len(h),
        agent is not None, len(i), reason is not None, len(j), epoch is not None, len(k),
    ) + b"".join(strings)
    # fmt: on


def facts(at: int, totals: Sequence[int], now_ms: int) -> bytes:
    """Facts that will lie at this offset, then their answers."""
    packed = _FACTS.pack(at + _FACTS.size, len(totals), now_ms)
    return packed + b"".join([_ANSWER.pack(*words(total)) if total else _NOTHING_SPENT for total in totals])


def _items(data: bytes, at: int, size: int) -> range:
    start, count = _LIST.unpack_from(data, at)
    return range(start, start + count * size, size)


def _bytes(data: bytes, at: int) -> bytes:
    start, length = _LIST.unpack_from(data, at)
    return bytes(data[start : start + length])


def _string(data: bytes, at: int) -> str:
    return _bytes(data, at).decode()


def _uint256(data: bytes, at: int) -> int:
    return uint256(*_UINT256.unpack_from(data, at))


def _address(data: bytes, at: int) -> str:
    return address(*_ADDRESS.unpack_from(data, at))


def _optional_address(data: bytes, at: int) -> str | None:
    return _address(data, at + 8) if data[at] else None


def _asset(data: bytes, at: int) -> Asset:
    return Asset(_optional_address(data, at), _string(data, at + 32), data[at + 40])


def _effect(data: bytes, at: int) -> Effect:
    (chain_id,) = _U64.unpack_from(data, at + 8)
    return Effect(CLASSES[data[at]], chain_id, _asset(data, at + 16), _address(data, at + 64), _uint256(data, at + 88))


def _call(data: bytes, at: int) -> Call:
    unread = tuple(_string(data, part) for part in _items(data, at + 20, 8))
    return Call(_string(data, at + 4) if data[at] else None, _bytes(data, at + 12), unread)


def _action(data: bytes, at: int) -> Action:
    return Action(
        action=CLASSES[data[at]],
        chain_id=_U64.unpack_from(data, at + 8)[0],
        to=_address(data, at + 16),
        spender=_optional_address(data, at + 40),
        asset=_asset(data, at + 72),
        amount=_uint256(data, at + 120),
        call=_call(data, at + 156) if data[at + 152] else None,
        effects=tuple(_effect(data, effect) for effect in _items(data, at + 184, _EFFECT_BYTES)),
    )


def _finding(data: bytes, at: int) -> Finding:
    figures = None
    if data[at + 24]:
        (effect,) = _U32.unpack_from(data, at + 32)
        figures = Figures(effect, _uint256(data, at + 40), _uint256(data, at + 72), _uint256(data, at + 104))
    return Finding(_string(data, at), data[at + 8], _string(data, at + 12), figures)


def _findings(data: bytes, at: int) -> list[Finding]:
    return [_finding(data, check) for check in _items(data, at, _CHECK_BYTES)]


def outcome(prepared: bytes) -> Reading | Refusal:
    if prepared[72]:
        amount = _uint256(prepared, 96) if prepared[88] else None
        return Refusal(_findings(prepared, 80), amount, _asset(prepared, 136) if prepared[128] else None)
    chain_id, start, count = _READING.unpack_from(prepared)
    questions: list[Question] = []
    for asked in _QUESTION.iter_unpack(prepared[start : start + count * _QUESTION.size]):
        is_count, is_token, high, middle, low, has_chain, chain, scope = asked
        if is_count or scope == _COUNTERPARTY:
            questions.append(None)
        else:
            questions.append((address(high, middle, low) if is_token else None, chain if has_chain else None))
    return Reading(chain_id, questions, partial(_action, prepared, 80), prepared)


def identity(prepared: bytes) -> int | Sequence[Finding]:
    if prepared[0]:
        return _uint256(prepared, 8)
    return _findings(prepared, 80) if prepared[72] else ()


def judgement(data: bytes) -> Judgement:
    start, count = _LIST.unpack_from(data)
    verdicts = data[start + 8 : start + count * _CHECK_BYTES : _CHECK_BYTES]
    if verdicts.count(ALLOW) == count:
        return Judgement(ALLOW, (), partial(_findings, data, 0))
    names = [_string(data, start + index * _CHECK_BYTES) for index, verdict in enumerate(verdicts) if verdict]
    return Judgement(max(verdicts), tuple(dict.fromkeys(names)), partial(_findings, data, 0))


def configured(memory: bytes, at: int) -> int | list[str]:
    """The policy's handle, or its problems."""
    if memory[at]:
        return [problem(_string(memory, item), _string(memory, item + 8)) for item in _items(memory, at + 4, 16)]
    return int(_U32.unpack_from(memory, at + 4)[0])


def terms(memory: bytes, at: int) -> Terms:
    keys = [_string(memory, key) for key in _items(memory, at + 16, 8)]
    return Terms(_U64.unpack_from(memory, at)[0], [*keys, _string(memory, at + 28)] if memory[at + 24] else keys)
