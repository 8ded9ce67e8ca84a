"""Turns Python values into a request's text. Only a module gives that text meaning."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Optional, Union

from ._contract import BASE_UNITS, JSON_NUMBER, WHOLE_UNITS, Question, Request
from ._errors import clipped

SpentToday = Union[int, str, Mapping[str, Union[int, str]], None]
"""Base units: the native coin's total, or a total for `"native"` and for each token's address."""

Spent = Mapping[Optional[str], int]

# Unicode's White_Space, which the host trims. `str.strip()` would also take U+001C to U+001F.
SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_NAME_BYTES = 1024
# In the order of a Request's fields.
_LIMITS = (
    *((name, _NAME_BYTES) for name in ("chain id", "recipient", "amount", "style", "token", "action", "spender")),
    ("call", 256 * 1024 + 2),
    ("function", _NAME_BYTES),
    ("agent", _NAME_BYTES),
    ("reason", 8 * 1024),
    ("epoch", _NAME_BYTES),
)
_PROPOSAL = frozenset(("to", "amount", "chainId", "token", "action", "spender", "data", "nonce", "memo", "reason"))
_TRANSFER = ("recipientAddress", "amount", "tokenAddress", "action", "spender")
_CALL = ("contractAddress", "functionName", "functionArgs", "data", "value")
_DECISION = frozenset(("intent", "agent", "chainId", "reason", "epoch", *_TRANSFER, *_CALL))
_ADDRESS = re.compile("(?:0[xX])?([0-9a-fA-F]{40})")


def parse_address(spelled: str) -> str | None:
    """An address in lowercase, or None if the text is not one."""
    found = _ADDRESS.fullmatch(spelled.strip(SPACE))
    return "0x" + found[1].lower() if found else None


def parse_integer(spelled: str, bits: int) -> int | None:
    """Decimal digits as a number that fits in `bits`, or None."""
    digits = spelled.strip(SPACE)
    if not (digits.isascii() and digits.isdigit()) or len(digits := digits.lstrip("0")) > 78:
        return None
    number = int(digits or "0")
    return None if number >> bits else number


def whole_units(amount: Decimal) -> str:
    """A Decimal's exact digits, always with a point, which means whole units wherever it is read."""
    if amount.is_finite() and abs(amount.adjusted()) > _NAME_BYTES:
        raise ValueError(f"the amount has over {_NAME_BYTES} digits")
    digits = format(amount, "f")
    return digits if "." in digits or not amount.is_finite() else digits + ".0"


def text(value: object) -> str | None:
    """A string as it is, or another value's JSON, for a module to accept or refuse."""
    if value is None or (type(value) is str and value.isascii()):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            pass
    return json.dumps(value, separators=(",", ":"))


def _amount(amount: object) -> tuple[str | None, int]:
    if amount is None or isinstance(amount, str):
        return text(amount), BASE_UNITS
    if isinstance(amount, (float, bool)):
        raise TypeError(
            f"the amount {amount!r} is a {type(amount).__name__}; "
            'give an int of base units, a Decimal of whole units or a string such as "0.05eth"'
        )
    if isinstance(amount, Decimal):
        return whole_units(amount), WHOLE_UNITS
    return text(amount), JSON_NUMBER


def _check_fields(given: object, known: frozenset[str], what: str) -> None:
    if type(given) is not dict and not isinstance(given, Mapping):
        raise TypeError(f"a {what} is a mapping, not {type(given).__name__}")
    if not known.issuperset(given):
        unknown = next(name for name in given if name not in known)
        raise ValueError(f"unknown field `{clipped(str(unknown))}`; a {what} has {', '.join(sorted(known))}")


def _check_size(request: Request) -> Request:
    for value, (name, limit) in zip(request, _LIMITS):
        if isinstance(value, str) and (size := len(value.encode())) > limit:
            raise ValueError(f"the {name} is {size} bytes long; the limit is {limit}")
    return request


def read_proposal(proposal: Mapping[str, object]) -> tuple[Request, str | None, str | None]:
    """Reads pi-crypto-gate's proposal into a request, a nonce and a memo."""
    _check_fields(proposal, _PROPOSAL, "proposal")
    get = proposal.get
    chain, to = text(get("chainId")) or "", text(get("to")) or ""
    amount, style = _amount(get("amount"))
    # Most proposals are a plain transfer, and too short for any field to be over its limit.
    if len(proposal) == 3 and chain and to and amount and len(chain) + len(to) + len(amount) <= _NAME_BYTES // 4:
        return Request(chain, to, amount, style, None, None, None, None), None, None
    if "memo" in proposal and "reason" in proposal:
        raise ValueError("`reason` is another name for `memo`; give one of them")
    data = get("data")
    call = "0x" + bytes(data).hex() if isinstance(data, (bytes, bytearray)) else text(data)
    request = Request(chain, to, amount, style, text(get("token")), text(get("action")), text(get("spender")), call)
    return _check_size(request), text(get("nonce")), text(get("memo", get("reason")))


def read_decision(decision: Mapping[str, object]) -> Request:
    """Reads keeperguard's decision. As there, an empty optional string is not given."""
    _check_fields(decision, _DECISION, "decision")
    fields: dict[str, str] = {}
    for name, value in decision.items():
        is_amount = name in ("amount", "value")
        if isinstance(value, str):
            fields[name] = value
        elif is_amount and isinstance(value, Decimal):
            fields[name] = whole_units(value)
        elif value is not None and name != "chainId":
            wanted = "whole units in a string or a Decimal" if is_amount else "a string"
            raise TypeError(f"a decision's `{name}` is {wanted}, not {type(value).__name__}")
    if "agent" not in fields or "chainId" not in decision:
        raise ValueError("a decision needs an `agent` and a `chainId`")
    for name in ("tokenAddress", "functionArgs", "value", "epoch"):
        if fields.get(name) == "":
            del fields[name]

    get = fields.get
    shape = fields.keys() & {"recipientAddress", "amount", *_CALL}
    if get("intent") == "transfer" and shape == {"recipientAddress", "amount"}:
        to, amount = fields["recipientAddress"], get("amount")
    elif get("intent") == "contract-call" and shape - {"value"} in (
        {"contractAddress", "functionName"},
        {"contractAddress", "functionName", "functionArgs"},
        {"contractAddress", "data"},
    ):
        to, amount = fields["contractAddress"], get("value")
    else:
        raise ValueError(
            "a decision is a `transfer` with recipientAddress and amount, "
            "or a `contract-call` with contractAddress and functionName"
        )
    request = Request(
        chain_id=text(decision["chainId"]) or "",
        to=to,
        amount=amount,
        amount_style=WHOLE_UNITS,
        token=get("tokenAddress"),
        action=get("action"),
        spender=get("spender"),
        call=get("data", get("functionArgs")),
        function=get("functionName"),
        agent=fields["agent"],
        reason=get("reason"),
        epoch=get("epoch"),
    )
    return _check_size(request)


def _total(total: object) -> int:
    if type(total) is int and 0 <= total < 1 << 256:
        return total
    if isinstance(total, bool) or not isinstance(total, (int, str)):
        raise TypeError(f"spent_today: a total is an int of base units, not {type(total).__name__}")
    spelled = text(total) or ""
    number = parse_integer(spelled, 256)
    if number is None:
        raise ValueError(f"spent_today: `{clipped(spelled)}` is not a whole number of base units")
    return number


def read_spent(given: SpentToday) -> tuple[Spent, bool]:
    """Each asset's spend, and whether it was a bare total, which says nothing of a token."""
    if given is None:
        return {}, False
    if isinstance(given, int) or not isinstance(given, Mapping):
        total = _total(given)
        return {None: total}, total > 0
    spent: dict[str | None, int] = {}
    for asset, amount in given.items():
        name = text(asset) or ""
        token = None
        if name.strip(SPACE).lower() != "native" and not (token := parse_address(name)):
            raise ValueError(f"spent_today: `{clipped(name)}` is neither `native` nor a token's address")
        if token in spent:
            raise ValueError(f"spent_today: {token or 'native'} is listed twice")
        spent[token] = _total(amount)
    return spent, False


def answer(questions: Sequence[Question], spent: Spent, own_chain: int) -> list[int]:
    """The spend given counts in every window, for everyone and the agent alike, on the request's own chain."""
    return [spent.get(asked[0], 0) if asked and asked[1] in (None, own_chain) else 0 for asked in questions]
