"""The cache of compiled modules, which holds native code."""

import hashlib
import os
import stat

import pytest
from wasmtime import Module

from spendgate import _sandbox

WANTED, PLANTED = (f'(module (func (export "{name}")))'.encode() for name in ("wanted", "planted"))


def loaded():
    return _sandbox.compiled(Module, WANTED).exports[0].name


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """The file for WANTED, well formed but holding other code, which shows whether it was used."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    mask = os.umask(0)
    try:
        assert loaded() == "wanted"
    finally:
        os.umask(mask)
    path = tmp_path / "spendgate-python" / f"{hashlib.sha256(WANTED).hexdigest()}.cwasm"
    code = Module(_sandbox.ENGINE, PLANTED).serialize()
    path.write_bytes(_sandbox._checksum(path.name, code) + code)
    return path


def test_cache_is_private_and_is_used(entry):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry.parent, entry)] == [0o700, 0o600]
    assert loaded() == "planted"


@pytest.mark.parametrize("bit", [0o020, 0o002])
@pytest.mark.parametrize("part", ["directory", "file"])
def test_what_others_can_write_is_not_loaded(entry, part, bit):
    (entry if part == "file" else entry.parent).chmod(0o700 | bit)
    assert loaded() == "wanted"


def test_another_users_cache_is_not_loaded(entry, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert loaded() == "wanted"


def test_damaged_file_is_compiled_again(entry):
    entry.write_bytes(bytes(32) + entry.read_bytes()[32:])
    assert loaded() == "wanted"


def test_cache_that_cannot_be_made_only_costs_time(entry, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert loaded() == "wanted"
