"""The shared conformance suite: every field of every answer must be the host's."""

import functools
import json
import subprocess

import pytest
from operator_side import CUSTOM_EVALUATOR, REPOSITORY, lasting

import spendgate
from spendgate import Policy


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    directory = tmp_path_factory.mktemp("conformance")
    subprocess.run(["node", REPOSITORY / "tests/conformance/generate.mjs", directory], check=True)
    return directory


def cases(suite, name):
    asked, answered = ((suite / file).read_bytes().splitlines() for file in (f"{name}.jsonl", f"{name}.expected.jsonl"))
    assert len(asked) == len(answered) > 2000
    return [(json.loads(line), json.loads(answer)) for line, answer in zip(asked, answered)]


def decide(case, configure):
    """The decision's JSON, or the exception."""
    try:
        policy = configure(json.dumps(case["policy"], ensure_ascii=False))
        return lasting(spendgate.evaluate(case["proposal"], policy, case.get("spentToday")).to_dict())
    except (TypeError, ValueError) as error:
        return error


def test_component_is_the_hosts(suite):
    assert spendgate.module_digest() == (suite / "module.sha256").read_text().strip()


def test_decisions_are_the_hosts(suite):
    for case, expected in cases(suite, "evaluate"):
        got = decide(case, str)
        if "error" in expected:
            assert isinstance(got, Exception), case
            if expected["reasons"] == ["invalid-policy"]:
                assert all(problem in expected["message"] for problem in got.problems), case
        elif isinstance(case["proposal"].get("amount"), (float, bool)):
            assert isinstance(got, TypeError), case
            assert "invalid-amount" in expected["reasons"], case
        else:
            assert got == lasting(expected), case


def check_keys(policy, keyed):
    for decision, expected in keyed:
        if "error" in expected:
            with pytest.raises((TypeError, ValueError)):
                policy.idempotency_key(decision)
        else:
            got = {"decisionHash": policy.decision_hash(decision), "idempotencyKey": policy.idempotency_key(decision)}
            assert got == expected, decision


def test_keys_are_the_hosts(suite):
    check_keys(spendgate, cases(suite, "key"))


def test_direct_calls_agree_with_wasmtime_component(suite, operator):
    template = operator.bundle({}, evaluator=CUSTOM_EVALUATOR)

    @functools.cache
    def through_component(document):
        return Policy.from_bundle(operator.forge(template, {"policy.json": document.encode()}), operator.keys)

    for case, _ in cases(suite, "evaluate")[::5]:
        direct, converted = decide(case, str), decide(case, through_component)
        if isinstance(direct, Exception):
            assert repr(converted) == repr(direct), case
        else:
            assert {**converted, "policyVersion": None} == {**direct, "policyVersion": None}, case
    check_keys(through_component("{}"), cases(suite, "key")[::5])
