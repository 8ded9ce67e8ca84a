"""A bundle's own evaluator and rules, and the limits that they run under."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from operator_side import CUSTOM_EVALUATOR, PAYEE, REPOSITORY, STANDARD, USDC, lasting, transfer
from wasmtime import wat2wasm

from spendgate import Policy, PolicyError, _records, _sandbox

PROBE = (Path(__file__).parent / "probe.wat").read_text()
TRAP, SPIN, GROW, ASK_TOO_MUCH, PESTER_THE_HOST, SLEEP, SAY_TOO_MUCH, HOLD, BEHAVE, WEAR_OUT = range(1, 11)
PAYEE_CAP = (REPOSITORY / "policies/rules/payee-cap.wasm").read_bytes()
OTHER = "0x2222222222222222222222222222222222222222"
TOKENS = {"tokens": {USDC: {"decimals": 6, "maxPerTx": "50.0", "maxPerDay": "100.0"}}}


@pytest.fixture(scope="module")
def probed(operator):
    return operator.bundle({}, rules={"probe": wat2wasm(PROBE)})


@pytest.fixture(scope="module")
def custom(operator):
    return operator.bundle(TOKENS, evaluator=CUSTOM_EVALUATOR)


def assert_fault(decision, cause):
    assert (decision.verdict, decision.reasons) == ("block", ("module-fault",))
    assert cause in decision.checks[0].detail


@pytest.mark.parametrize("evaluator", [STANDARD, CUSTOM_EVALUATOR], ids=["standard", "custom"])
def test_rules_tighten_as_in_the_host(operator, evaluator):
    document = '{"rules": {"payee-cap": {"maxBaseUnits": "100"}, "payee": {"maxBaseUnits": "200"}}}'
    rules = {"probe": wat2wasm(PROBE), "payee-cap": PAYEE_CAP, "payee": PAYEE_CAP}
    bundle = operator.bundle(document, evaluator=evaluator, rules=rules)
    cases = [(transfer(amount), 77) for amount in (100, 101, 201, HOLD, "9eth", "x")]
    cases += [(transfer(HOLD), 10**18), (transfer(50, data="0x12345678"), None)]
    policy = Policy.from_bundle(bundle, operator.keys)
    decided = [lasting(policy.evaluate(*case).to_dict()) for case in cases]
    assert decided == [lasting(answer) for answer in operator.evaluate(bundle, cases)]
    assert [each["decision"] for each in decided[:4]] == ["allow", "block", "block", "needs_approval"]


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        (TRAP, "unreachable"),
        (SPIN, "ran out of fuel"),
        (GROW, "unreachable"),
        (ASK_TOO_MUCH, "over 256 questions"),
        (PESTER_THE_HOST, "called the host over 10000 times"),
        (SLEEP, "may not call `subscribe-duration`"),
        (SAY_TOO_MUCH, "over 524288 bytes"),
    ],
)
def test_faulty_rule_blocks_and_the_next_call_works(operator, probed, behaviour, cause):
    policy = Policy.from_bundle(probed, operator.keys)
    assert_fault(policy.evaluate(transfer(behaviour)), cause)
    assert policy.evaluate(transfer(BEHAVE)).allowed


def test_fault_that_rests_on_earlier_calls_does_not_count(operator, probed):
    policy = Policy.from_bundle(probed, operator.keys)
    assert all(decision.allowed for decision in policy.evaluate_many([transfer(WEAR_OUT)] * 3))


def test_standard_module_out_of_fuel_blocks_and_the_next_call_works(monkeypatch):
    monkeypatch.setattr(_sandbox, "FUEL_PER_CALL", 300_000)
    policy = Policy()
    assert_fault(policy.evaluate(transfer(0, data=bytes(100_000))), "ran out of fuel")
    assert all(decision.allowed for decision in policy.evaluate_many([transfer(1)] * 1000))


def test_standard_module_frees_what_it_is_given_and_what_it_returns(monkeypatch):
    monkeypatch.setattr(_sandbox, "MEMORY_BYTES", 4 << 20)
    proposals = [transfer(0, data=bytes(4000)), transfer("1" * 1000), transfer("1.0", token=USDC)] * 10_000
    policy = Policy(TOKENS)
    assert not any("module-fault" in policy.evaluate(proposal).reasons for proposal in proposals)


ALLOWANCE = transfer(5, token=USDC, action="allowance", spender=PAYEE)


@pytest.mark.parametrize(
    ("proposal", "read_instead", "part"),
    [
        (transfer(5), {"chain_id": "84532"}, "chain"),
        (transfer(5), {"to": OTHER}, "recipient"),
        (transfer(5, token=USDC), {"token": None}, "token"),
        (ALLOWANCE, {"spender": OTHER}, "spender"),
        (transfer(5, data="0x12345678"), {"call": None}, "calldata"),
        (transfer(5, data="0x12345678"), {"call": "0x87654321"}, "calldata"),
        (transfer(5), {"call": "0x12345678"}, "calldata"),
    ],
)
def test_evaluator_that_reads_another_payment_is_a_fault(operator, custom, monkeypatch, proposal, read_instead, part):
    policy = Policy.from_bundle(custom, operator.keys)
    lower = _records.lower_request
    with monkeypatch.context() as patch:
        patch.setattr(_records, "lower_request", lambda request: lower(request._replace(**read_instead)))
        assert_fault(policy.evaluate(proposal), f"the request's own {part}")
    assert policy.evaluate(proposal).verdict != "block"


@pytest.mark.parametrize("proposal", [transfer(5), ALLOWANCE, transfer(5, data="0x12345678")])
def test_evaluator_that_understates_an_effect_is_a_fault(operator, custom, monkeypatch, proposal):
    read = _records._effect
    monkeypatch.setattr(_records, "_effect", lambda effect: read(effect)._replace(amount=1))
    assert_fault(Policy.from_bundle(custom, operator.keys).evaluate(proposal), "the request's own effects")


def test_refusal_that_blocks_nothing_is_a_fault(operator, custom, monkeypatch):
    read = _records.refusal
    monkeypatch.setattr(_records, "refusal", lambda refusal: read(refusal)._replace(findings=[]))
    assert_fault(Policy.from_bundle(custom, operator.keys).evaluate(transfer("x")), "without a usable reason")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"evaluator.wasm": PAYEE_CAP}, "does not export spendgate:policy/evaluate"),
        ({"rules/probe.wasm": PROBE.encode()}, "not a WebAssembly component"),
        ({"rules/probe.wasm": PAYEE_CAP[:5000]}, "module-fault"),
        ({"rules/probe.wasm": wat2wasm(PROBE.replace('"twins"', '"others"'))}, "its `evaluate` is not the one in"),
        ({"rules/probe.wasm": wat2wasm(PROBE.replace("wasi:random", "other:random"))}, "module-fault"),
        ({"rules/probe.wasm": PAYEE_CAP}, "rules.probe: missing field `maxBaseUnits`"),
    ],
)
def test_unusable_module_is_refused_at_loading(operator, probed, files, message):
    with pytest.raises(PolicyError, match=message):
        Policy.from_bundle(operator.forge(probed, files), operator.keys)


def test_threads_sharing_policies_each_get_their_own_answers(operator, probed, custom, monkeypatch):
    shared = [(Policy(), 3000), *((Policy.from_bundle(each, operator.keys), 40) for each in (probed, custom))]

    monkeypatch.setattr(_sandbox, "new_store", lambda _: pytest.fail("a policy was configured again"))

    def ask(thread):
        policy, count = shared[thread % 3]
        amounts = [10**6 * (thread + 1) + index for index in range(count)]
        decisions = [policy.evaluate(transfer(amount)) for amount in amounts]
        return [(each.verdict, each.amount) for each in decisions] == [("allow", amount) for amount in amounts]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(9) as threads:
            assert all(threads.map(ask, range(9)))
    finally:
        sys.setswitchinterval(interval)
