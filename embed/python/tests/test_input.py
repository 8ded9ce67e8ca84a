"""Python's values as amounts, proposals, spend, policies and decisions."""

import enum
import json
import pickle
from datetime import timedelta
from decimal import Decimal, localcontext
from types import MappingProxyType

import pytest
from operator_side import PAYEE, REPOSITORY, USDC, transfer

from spendgate import Policy, PolicyError, evaluate, idempotency_key

TOKENS = {"tokens": {USDC: {"symbol": "USDC", "decimals": 6, "maxPerTx": "50 USDC", "maxPerDay": "100 USDC"}}}
DECISION = {"intent": "transfer", "agent": "a", "chainId": 8453, "recipientAddress": PAYEE, "amount": "1"}


@pytest.mark.parametrize(
    ("amount", "base_units"),
    [
        (1, 1),
        (2**200 + 1, 2**200 + 1),
        ("1", 1),
        ("0.05eth", 5 * 10**16),
        (Decimal(1), 10**18),
        (Decimal("1E+2"), 10**20),
        (Decimal("1E-18"), 1),
    ],
)
def test_int_is_base_units_and_decimal_is_whole_units(amount, base_units):
    assert evaluate(transfer(amount)).amount == base_units


def test_decimal_is_read_in_the_tokens_decimals_whatever_the_context():
    with localcontext() as context:
        context.prec = 2
        assert evaluate(transfer(Decimal("12.345678"), token=USDC), TOKENS).amount == 12_345_678


def test_decimal_in_a_policy_is_whole_units():
    assert evaluate(transfer(2), {"maxPerTxWei": Decimal(1), "maxPerDayWei": Decimal(1)}).allowed


@pytest.mark.parametrize("amount", [0.001, 1.0, float("nan"), True, False])
def test_float_or_bool_amount_is_refused(amount):
    with pytest.raises(TypeError, match="give an int of base units"):
        evaluate(transfer(amount))


@pytest.mark.parametrize("amount", [-1, 2**256, None, "\ud800", *map(Decimal, ["NaN", "sNaN", "Inf", "-1", "1E-19"])])
def test_unreadable_amount_is_blocked(amount):
    assert evaluate(transfer(amount)).reasons == ("invalid-amount",)


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (transfer(1, tokenAddress=USDC), "unknown field `tokenAddress`"),
        (transfer(1, memo="a", reason="b"), "give one of them"),
        (transfer("1" * 1025), "the amount is 1025 bytes long"),
        (transfer(1, to="€" * 342), "the recipient is 1026 bytes long"),
        (transfer(0, data=bytes(128 * 1024 + 1)), "the call is 262148 bytes long"),
        (transfer(Decimal("1E+9999999")), "over 1024 digits"),
    ],
)
def test_bad_proposal_raises_with_its_cause(proposal, message):
    with pytest.raises(ValueError, match=message):
        evaluate(proposal)


def test_largest_calldata_is_judged_whole():
    data = bytes(range(256)) * 512
    decision = evaluate(transfer(0, data=data))
    assert (decision.reasons, decision.call.calldata) == (("unreadable-call",), data)


def test_enums_and_other_mappings_are_read_by_value():
    chain = enum.IntEnum("Chain", {"BASE": 8453})
    action = enum.Enum("Action", {"TRADE": "trade"}, type=str)
    decision = evaluate(MappingProxyType(transfer(1, chainId=chain.BASE, action=action.TRADE)), MappingProxyType({}))
    assert (decision.verdict, decision.effects[0].action) == ("allow", "trade")


def test_spend_counts_under_any_spelling_of_its_token():
    for token in (USDC, USDC.lower(), f" {USDC.upper()} "):
        decision = evaluate(transfer("2 USDC", token=token.strip().lower()), TOKENS, {token: 99_000_000})
        assert decision.reasons == ("daily-cap-exceeded",)


@pytest.mark.parametrize(
    ("spent", "message"),
    [
        (5, "a bare total is the native coin's"),
        ({USDC: -1}, "`-1` is not a whole number"),
        ({USDC: "1_0"}, "`1_0` is not a whole number"),
        ({USDC: 2**256}, "is not a whole number"),
        ({USDC: 1.0}, "not float"),
        ({USDC: True}, "not bool"),
        ({USDC: Decimal(1)}, "not Decimal"),
        ({"USDC": 1}, "neither `native` nor a token's address"),
        ({USDC: 1, USDC.lower(): 0}, "listed twice"),
    ],
)
def test_spend_that_could_be_misread_is_refused(spent, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(transfer("1 USDC", token=USDC), TOKENS, spent)


def test_decision_cannot_be_mistaken_for_a_yes():
    with pytest.raises(TypeError, match="allowed"):
        bool(evaluate(transfer("9eth")))


def test_hold_is_not_allowed_and_lapses():
    decision = evaluate(transfer("0.02eth"), {"approvalTtlSeconds": 60})
    assert (decision.verdict, decision.allowed) == ("needs_approval", False)
    assert decision.expires_at - decision.evaluated_at == timedelta(seconds=60)


def test_batch_judges_each_proposal_alone_and_keeps_its_details():
    decisions = Policy().evaluate_many((transfer(amount) for amount in (2, 2, 3)), 2 * 10**17 - 2)
    assert [(each.verdict, each.amount) for each in decisions] == [("allow", 2), ("allow", 2), ("block", 3)]


def test_changed_document_is_configured_again():
    document = {"maxPerTxWei": 5}
    assert evaluate(transfer(5), document).allowed
    document["maxPerTxWei"] = 4
    assert not evaluate(transfer(5), document).allowed


def test_policy_error_lists_every_problem():
    with pytest.raises(PolicyError) as raised:
        Policy({"maxPerTxwei": 1, "maxPerDayWei": 0.5})
    problems = pickle.loads(pickle.dumps(raised.value)).problems
    assert sorted(problem.partition(":")[0] for problem in problems) == ["maxPerDayWei", "maxPerTxwei"]


def test_settings_for_an_absent_rule_are_refused():
    with pytest.raises(PolicyError, match="no rule module has this name"):
        Policy('{"\\u0072ules": {"payee-cap": {}}}')


def test_policy_file_with_bom_and_crlf_works_like_a_clean_one(tmp_path):
    clean = REPOSITORY / "policies/examples/base.json"
    saved = tmp_path / "policy.json"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n"))
    assert Policy.from_file(saved).version == Policy(json.loads(clean.read_bytes())).version
    saved.write_text("{}", "utf-16")
    with pytest.raises(PolicyError, match="not UTF-8"):
        Policy.from_file(saved)


def test_oversized_policy_is_refused():
    with pytest.raises(PolicyError, match="over 33554432 bytes"):
        Policy("{}" + " " * (32 << 20))


def test_key_takes_whole_units_and_refuses_an_int():
    assert idempotency_key({**DECISION, "amount": Decimal("1.00")}) == idempotency_key(DECISION)
    with pytest.raises(TypeError, match="whole units in a string or a Decimal"):
        idempotency_key({**DECISION, "amount": 1})


def test_decision_without_a_key_raises_in_the_modules_words():
    with pytest.raises(ValueError, match="`0,5` is not an amount"):
        idempotency_key({**DECISION, "amount": "0,5"})
