"""Bundles that the real binary built and signed, whole and damaged."""

import base64
import json
import time

import pytest
from operator_side import ENVELOPE, USDC, lasting, pack, transfer, unpack

from spendgate import BundleError, Policy, _sandbox

POLICY = {"version": 'a "quoted" label\\ é', "maxPerTxWei": "0.002eth"}


@pytest.fixture(scope="module")
def bundle(operator):
    return operator.bundle(POLICY, "--expires", "2999-01-01T00:00:00Z", "--gate", operator.keys[2], signers=(0, 1))


@pytest.fixture
def refusal(operator, monkeypatch):
    """The code with which a bundle is refused, which must be before anything is compiled or run."""
    for name in ("compiled", "new_store"):
        monkeypatch.setattr(_sandbox, name, lambda *_: pytest.fail("a module was started"))

    def refuse(bundle, keys=operator.keys, **options):
        with pytest.raises(BundleError) as raised:
            Policy.from_bundle(bundle, keys, **options)
        return raised.value.code

    return refuse


def test_signed_bundle_decides_as_the_host_does(operator, bundle):
    cases = [(transfer("0.001eth"), None), (transfer("0.003eth"), 7), (transfer(1, token=USDC), None)]
    expected = [lasting(answer) for answer in operator.evaluate(bundle, cases)]
    for given in (bundle, str(bundle), bundle.read_bytes()):
        policy = Policy.from_bundle(given, operator.keys, threshold=2, min_version=3)
        assert [lasting(policy.evaluate(*case).to_dict()) for case in cases] == expected


def test_unsigned_bundle_is_refused(operator, refusal):
    assert refusal(operator.bundle(POLICY, signers=())) == "bundle_unsigned"


def test_too_few_trusted_signers_are_refused(operator, bundle, refusal):
    assert refusal(bundle, operator.keys[2:]) == "bundle_too_few_signers"
    assert refusal(bundle, threshold=3) == "bundle_too_few_signers"


def test_one_signer_counts_once(operator, refusal):
    files = unpack(operator.bundle(POLICY).read_bytes())
    envelope = json.loads(files[ENVELOPE])
    envelope["signatures"] *= 2
    doubled = pack({**files, ENVELOPE: json.dumps(envelope).encode()}.items())
    assert refusal(doubled, [*operator.keys, f" {operator.keys[0]}\n"], threshold=2) == "bundle_too_few_signers"


@pytest.mark.parametrize(("count", "threshold"), [(0, 1), (0, 0), (1, 0), (1, 2)])
def test_threshold_must_fit_the_keys(operator, bundle, count, threshold):
    with pytest.raises(ValueError, match="does not fit"):
        Policy.from_bundle(bundle, operator.keys[:count], threshold=threshold)


@pytest.mark.parametrize(
    "point",
    ["01" + "00" * 31, "00" * 32, "02" + "00" * 31, "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"],
)
def test_key_for_which_anyone_or_nobody_can_sign_is_refused(bundle, point):
    key = base64.b64encode(bytes.fromhex("302a300506032b6570032100" + point)).decode()
    with pytest.raises(ValueError, match="not an Ed25519 public key"):
        Policy.from_bundle(bundle, [key])


def test_private_key_given_by_mistake_is_not_quoted(operator, bundle):
    secret = (operator.directory / "0.key").read_text().strip()
    with pytest.raises(ValueError, match="not an Ed25519 public key") as raised:
        Policy.from_bundle(bundle, [secret])
    assert secret not in str(raised.value)


@pytest.mark.parametrize("path", ["policy.json", "evaluator.wasm", "rules/extra.wasm", "../outside"])
def test_changed_or_added_file_is_refused(bundle, refusal, path):
    assert refusal(pack({**unpack(bundle.read_bytes()), path: b"{}"}.items())) == "bundle_tampered"


def test_dropped_rule_is_refused(operator, bundle, refusal):
    files = unpack(operator.forge(bundle, {"rules/strict.wasm": b"\0asm"}))
    del files["rules/strict.wasm"]
    assert refusal(pack(files.items())) == "bundle_tampered"


def test_rewritten_manifest_loses_its_signatures(operator, bundle, refusal):
    files = unpack(operator.forge(bundle, {"policy.json": b"{}"}))
    signatures = json.loads(unpack(bundle.read_bytes())[ENVELOPE])["signatures"]
    files[ENVELOPE] = json.dumps({**json.loads(files[ENVELOPE]), "signatures": signatures}).encode()
    assert refusal(pack(files.items())) == "bundle_too_few_signers"


def test_damaged_archive_is_refused(bundle, refusal):
    data = bundle.read_bytes()
    files = unpack(data)
    envelopes = [b"", b"[]", b"{}", b"[" * 50_000, files[ENVELOPE].replace(b"spendgate", b"other")]
    damaged = [
        *(data[:length] for length in (0, 100, 512, len(data) // 2, len(data) - 512, len(data) - 1)),
        data + b"x" * 512,
        pack([*files.items(), ("./policy.json", files["policy.json"])]),
        pack([*files.items(), *((f"rules/{index}.wasm", b"") for index in range(62))]),
        *(pack({**files, ENVELOPE: envelope}.items()) for envelope in envelopes),
    ]
    assert [refusal(each) for each in damaged] == ["bundle_malformed"] * len(damaged)


def test_oversized_bundle_is_refused(tmp_path, refusal):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 40)
    assert refusal(tmp_path / "huge") == "bundle_oversized"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"v": 2, "more": 1}, "bundle_incompatible"),
        ({"wit": "0.2.0"}, "bundle_incompatible"),
        ({"notBefore": "2999-01-01T00:00:00.000Z"}, "bundle_malformed"),
        ({"name": "../x"}, "bundle_malformed"),
        ({"expiresAt": "soon"}, "bundle_malformed"),
        ({"expiresAt": "2020-01-01T00:00:00.000Z"}, "bundle_expired"),
    ],
)
def test_signed_manifest_that_cannot_be_honoured_is_refused(operator, bundle, refusal, change, code):
    assert refusal(operator.forge(bundle, **change)) == code


def test_older_bundle_is_refused(bundle, refusal):
    assert refusal(bundle, min_version=4) == "bundle_older"


def test_loaded_bundle_blocks_once_it_expires(operator, bundle, monkeypatch):
    policy = Policy.from_bundle(bundle, operator.keys)
    assert policy.evaluate(transfer(1)).allowed
    monkeypatch.setattr(time, "time_ns", lambda: int(policy.expires_at.timestamp()) * 10**9)
    decision = policy.evaluate(transfer(1))
    assert (decision.verdict, decision.reasons) == ("block", ("bundle-expired",))
