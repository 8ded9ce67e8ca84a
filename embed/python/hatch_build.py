"""Puts the repository's standard module into the wheel or the source distribution."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StandardModule(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists():  # A source distribution has it already.
            return
        package = "src/spendgate" if self.target_name == "sdist" else "spendgate"
        build_data["force_include"][str(root / "../../policies/standard.wasm")] = f"{package}/standard.wasm"
