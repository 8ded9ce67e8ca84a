"""A signed bundle: an uncompressed tar whose manifest is in a DSSE envelope. Nothing here runs a module."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import re
import tarfile
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any, NamedTuple

from . import _keys
from ._document import POLICY_BYTES, policy_version
from ._errors import BundleError, clipped

BUNDLE_BYTES = 96 << 20
_ENVELOPE_BYTES = 64 * 1024
_MOST_FILES, _MOST_SIGNATURES, _MOST_RULES = 64, 32, 16
_ENVELOPE, _POLICY, _EVALUATOR = "manifest.dsse.json", "policy.json", "evaluator.wasm"
_PAYLOAD_TYPE = "application/vnd.spendgate.manifest+json"
_FORMAT, _WIT = 1, "0.1"
_MANIFEST = {"v": int, "name": str, "version": int, "wit": str, "files": dict, "expiresAt": str, "gate": str}
_NAME = re.compile("[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_RULE = re.compile(r"rules/(.*)\.wasm")


class Bundle(NamedTuple):
    """Contents that enough trusted keys vouch for."""

    policy: str
    evaluator: bytes
    rules: dict[str, bytes]
    version: int
    policy_version: str
    expires_at: datetime | None


def _malformed(cause: object) -> BundleError:
    return BundleError("bundle_malformed", f"the bundle is damaged or cut short: {clipped(str(cause), 300)}")


def _oversized() -> BundleError:
    limits = f"{BUNDLE_BYTES} bytes in all and {POLICY_BYTES} for its policy"
    return BundleError("bundle_oversized", f"the bundle is oversized: the limits are {limits}")


def _tampered(path: str) -> BundleError:
    return BundleError(
        "bundle_tampered", f"the bundle was tampered with: `{clipped(path)}` does not match its manifest"
    )


def _unpack(data: bytes) -> dict[str, bytes]:
    """The files in an archive, which is never unpacked to disk."""
    files: dict[str, bytes] = {}
    end = 0
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for count, entry in enumerate(archive):
            path, end = re.sub(r"^(\./)+", "", entry.name), entry.offset_data + entry.size
            is_plain = (entry.isfile() and not entry.issparse()) or entry.isdir()
            if count >= _MOST_FILES or entry.size < 0 or end > len(data) or not is_plain:
                raise ValueError(f"`{path}` is incomplete, is not a plain file, or is one file too many")
            if path in files:
                raise ValueError(f"it holds `{path}` twice")
            if entry.isfile():
                files[path] = data[entry.offset_data : end]
    trailer = data[end:]
    if len(trailer) < 2 * tarfile.BLOCKSIZE or len(data) % tarfile.BLOCKSIZE or trailer.strip(b"\0"):
        raise ValueError("it does not end as a tar archive does")
    for path in (_ENVELOPE, _POLICY, _EVALUATOR):
        if path not in files:
            raise ValueError(f"it has no {path}")
    return files


def _unrepeated(members: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(members)) != len(members):
        raise ValueError("a field is given twice")
    return found


def _open_envelope(data: bytes) -> tuple[bytes, list[bytes]]:
    envelope = json.loads(data.decode(), object_pairs_hook=_unrepeated)
    if envelope["payloadType"] != _PAYLOAD_TYPE or len(envelope["signatures"]) > _MOST_SIGNATURES:
        raise ValueError(f"its envelope is not of the type {_PAYLOAD_TYPE}, or has over {_MOST_SIGNATURES} signatures")
    signatures = [base64.b64decode(signed["sig"], validate=True) for signed in envelope["signatures"]]
    return base64.b64decode(envelope["payload"], validate=True), signatures


def _read_manifest(payload: bytes) -> dict[str, Any]:
    members = json.loads(payload.decode(), object_pairs_hook=_unrepeated)
    manifest = {name: value for name, value in members.items() if value is not None}
    # The versions come first, since a later format may have members that this one lacks.
    if manifest["v"] != _FORMAT or manifest["wit"].rpartition(".")[0] != _WIT:
        raise BundleError(
            "bundle_incompatible",
            f"the bundle is in format {manifest['v']} for WIT version {clipped(manifest['wit'], 40)}; "
            f"this release reads format {_FORMAT} and WIT version {_WIT}",
        )
    for name in {*manifest, *_MANIFEST} - ({"expiresAt", "gate"} - {*manifest}):
        if type(manifest.get(name)) is not _MANIFEST.get(name):
            raise ValueError(f"its manifest's `{name}` is missing, unknown or of the wrong type")
    return manifest


def _read(data: bytes) -> tuple[Bundle, bytes, list[bytes]]:
    """A bundle whose files match its manifest, that manifest's bytes and the signatures over them."""
    files = _unpack(data)
    envelope = files.pop(_ENVELOPE)
    if len(envelope) > _ENVELOPE_BYTES or len(files[_POLICY]) > POLICY_BYTES:
        raise _oversized()
    payload, signatures = _open_envelope(envelope)
    manifest = _read_manifest(payload)

    digests = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    for path in sorted({*digests, *manifest["files"]}):
        is_known = path in (_POLICY, _EVALUATOR) or _RULE.fullmatch(path)
        if not is_known or digests.get(path) != manifest["files"].get(path, ""):
            raise _tampered(path)
    rules = dict(sorted((found[1], files[path]) for path in files if (found := _RULE.fullmatch(path))))
    name, version, expiry = manifest["name"], manifest["version"], manifest.get("expiresAt")
    if not all(map(_NAME.fullmatch, [name, *rules])) or not 0 <= version < 1 << 53 or len(rules) > _MOST_RULES:
        raise ValueError(f"a name or its version is not valid, or it has over {_MOST_RULES} rules")

    expires_at = None
    if expiry is not None:
        expires_at = datetime.strptime(expiry, "%Y-%m-%dT%H:%M:%S.%fZ").replace(tzinfo=timezone.utc)
    policy = files[_POLICY].decode()
    modules = [(path, digests[path]) for path in (_EVALUATOR, *(f"rules/{rule}.wasm" for rule in rules))]
    named = policy_version(policy, modules, name, version, expiry, manifest.get("gate"))
    return Bundle(policy, files[_EVALUATOR], rules, version, named, expires_at), payload, signatures


def verify(data: bytes, trusted_keys: Iterable[str], threshold: int) -> Bundle:
    """Reads a bundle that at least `threshold` of the keys have signed. A key given twice counts once."""
    keys = {_keys.public_key(key) for key in ([trusted_keys] if isinstance(trusted_keys, str) else trusted_keys)}
    if not 1 <= threshold <= len(keys):
        raise ValueError(
            f"a threshold of {threshold} does not fit {len(keys)} distinct keys; it must be from 1 to their number"
        )
    if len(data) > BUNDLE_BYTES:
        raise _oversized()
    try:
        bundle, payload, signatures = _read(data)
    except BundleError:
        raise
    except tarfile.TarError:
        raise _malformed("it is not a whole tar archive") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise _malformed("its envelope or manifest does not have the fields of one") from None
    except (ValueError, OverflowError) as error:
        raise _malformed(error) from None

    if not signatures:
        raise BundleError("bundle_unsigned", "the bundle is unsigned; sign it with `spendgate bundle sign`")
    message = f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload
    signers = sum(any(_keys.signed(key, message, signature) for signature in signatures) for key in keys)
    if signers < threshold:
        raise BundleError(
            "bundle_too_few_signers",
            f"the bundle has valid signatures from {signers} distinct trusted keys and needs {threshold}",
        )
    return bundle
