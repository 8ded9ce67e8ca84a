"""The operator's side of a test: the real `spendgate` binary, in a scratch home."""

import base64
import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_der_private_key

REPOSITORY = Path(__file__).resolve().parents[3]
STANDARD = (REPOSITORY / "policies/standard.wasm").read_bytes()
# An empty custom section changes the digest and nothing else, so this runs as any custom evaluator does.
CUSTOM_EVALUATOR = STANDARD + b"\x00\x02\x01x"
PAYEE = "0x1111111111111111111111111111111111111111"
USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
ENVELOPE = "manifest.dsse.json"


def transfer(amount, **others):
    return {"to": PAYEE, "amount": amount, "chainId": 8453, **others}


def lasting(answer):
    """A decision's JSON without its times. For a token with no symbol, the host's details checksum its address."""
    checks = [
        {**each, "detail": re.sub("of token 0x.{40}", lambda m: m[0].lower(), each["detail"])}
        for each in answer["checks"]
    ]
    return {**answer, "checks": checks, "evaluatedAt": None, "expiresAt": answer["expiresAt"] is not None}


def unpack(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def pack(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Operator:
    def __init__(self, directory):
        self.directory = directory
        self.keys = [self._keygen(index) for index in range(3)]
        self._built = 0

    def run(self, *arguments, stdin=""):
        variables = {"SPENDGATE_HOME": str(self.directory / "home"), "KEEPERHUB_API_URL": "http://127.0.0.1:9"}
        command = [REPOSITORY / "target/debug/spendgate", *arguments]
        done = subprocess.run(command, input=stdin, env=variables, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _keygen(self, index):
        printed = self.run("keygen", "--signer", "--out", self.directory / f"{index}.key")
        return re.search(r"public key: (\S+)", printed)[1]

    def bundle(self, policy, *flags, signers=(0,), evaluator=None, rules=None):
        self._built += 1
        site = self.directory / f"bundle-{self._built}"
        site.mkdir()
        (site / "policy.json").write_text(policy if isinstance(policy, str) else json.dumps(policy, indent=2), "utf-8")
        modules = [("--rule", name, wasm) for name, wasm in (rules or {}).items()]
        for flag, name, wasm in modules + ([("--module", "evaluator", evaluator)] if evaluator else []):
            (site / f"{name}.wasm").write_bytes(wasm)
            flags += (flag, site / f"{name}.wasm")
        path = site / "policy.bundle"
        self.run(
            "bundle",
            "build",
            "--policy",
            site / "policy.json",
            "--name",
            "team",
            "--version",
            "3",
            "--out",
            path,
            *flags,
        )
        for signer in signers:
            self.run("bundle", "sign", path, "--key", self.directory / f"{signer}.key")
        return path

    def evaluate(self, bundle, cases):
        lines = "".join(json.dumps({"proposal": proposal, "spentToday": spent}) + "\n" for proposal, spent in cases)
        return [json.loads(line) for line in self.run("evaluate", "--policy", bundle, stdin=lines).splitlines()]

    def forge(self, bundle, changed_files=None, **changed_manifest):
        """A bundle that the first key signed and that `bundle build` would not have made."""
        files = {**unpack(bundle.read_bytes()), **(changed_files or {})}
        envelope = json.loads(files.pop(ENVELOPE))
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = {**json.loads(base64.b64decode(envelope["payload"])), "files": digests, **changed_manifest}
        payload, kind = json.dumps(manifest).encode(), envelope["payloadType"]
        key = load_der_private_key(base64.b64decode((self.directory / "0.key").read_text()), None)
        signature = key.sign(f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
        envelope.update(
            payload=base64.b64encode(payload).decode(), signatures=[{"sig": base64.b64encode(signature).decode()}]
        )
        return pack([(ENVELOPE, json.dumps(envelope).encode()), *files.items()])
