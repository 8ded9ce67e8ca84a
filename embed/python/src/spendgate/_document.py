"""A policy document as text: where it comes from, its rules' settings and its version."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Union

from ._errors import PolicyError
from ._input import whole_units

Document = Union[Mapping[str, object], str, bytes, None]
"""A policy: its members, its JSON text, or None for the defaults."""

POLICY_BYTES = 32 << 20

_BETWEEN_VALUES = re.compile(r"[ \t\r\n:,]*")
_STRING_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|[ \t\r\n\f]+')
_DECODER = json.JSONDecoder(parse_int=str)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return whole_units(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a policy cannot hold a {type(value).__name__}")


compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def document_text(document: Document) -> str:
    if document is None:
        return "{}"
    if isinstance(document, str):
        return document
    if isinstance(document, bytes):
        try:
            return document.decode()
        except UnicodeDecodeError:
            raise PolicyError("the policy is not UTF-8; save it in that encoding") from None
    if isinstance(document, Mapping):
        return compact_json(document)
    raise TypeError(f"a policy is a mapping or JSON text, not {type(document).__name__}; see Policy.from_file")


def _members(text: str) -> Iterator[tuple[str, str]]:
    """An object's members with the text of each value, so that a rule sees numbers as they were written."""

    def skip(at: int) -> int:
        found = _BETWEEN_VALUES.match(text, at)
        return found.end() if found else at

    if not isinstance(_DECODER.decode(text), dict):
        raise ValueError("expected an object")
    at = skip(text.index("{") + 1)
    while text[at] != "}":
        name, at = _DECODER.raw_decode(text, at)
        start = skip(at)
        _, end = _DECODER.raw_decode(text, start)
        yield name, text[start:end]
        at = skip(end)


def rule_settings(document: str) -> dict[str, str]:
    """The JSON text of each entry under `rules`."""
    try:
        sections = [value for name, value in _members(document.removeprefix("\ufeff")) if name == "rules"]
        if len(sections) > 1:
            raise ValueError("given twice")
        return {} if sections in ([], ["null"]) else dict(_members(sections[0]))
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"rules: {error}") from None


def policy_version(
    document: str,
    modules: Sequence[tuple[str, str]],
    name: str = "policy",
    version: int = 0,
    expires_at: str | None = None,
    gate: str | None = None,
) -> str:
    """Names the modules, each a path and a digest, and the policy together, whatever the document's layout."""
    bare = _STRING_OR_SPACE.sub(r"\1", document.removeprefix("\ufeff"))
    named = [name, version, expires_at, gate, modules, hashlib.sha256(bare.encode()).hexdigest()]
    digest = hashlib.sha256(compact_json(named).encode()).hexdigest()[:32]
    return f"{name}@{version}+{digest}" if version else f"v{digest}"
