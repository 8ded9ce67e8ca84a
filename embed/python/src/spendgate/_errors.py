"""What can go wrong besides a `TypeError` or `ValueError` for an argument."""

from __future__ import annotations


class PolicyError(ValueError):
    """A policy, or a module that comes with it, cannot be used."""

    @property
    def problems(self) -> tuple[str, ...]:
        """Every problem found, in the module's words."""
        return self.args

    def __str__(self) -> str:
        return "; ".join(self.problems)


class BundleError(ValueError):
    """A bundle is damaged, expired or not signed by enough trusted keys."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        """The gate's name for the cause, such as `bundle_tampered`."""

    def __str__(self) -> str:
        return f"{self.args[1]} ({self.code})"


class ModuleError(Exception):
    """A module trapped, passed a limit or broke the contract. Callers see the reason `module-fault`."""

    def __init__(self, module: str, cause: object) -> None:
        text = str(cause)
        text = "it ran out of fuel" if "all fuel consumed" in text else text.rpartition("Caused by:")[2].strip()
        super().__init__(f"the module `{module}` failed: {clipped(text, 500)}")


def clipped(text: str, limit: int = 100) -> str:
    """At most the first `limit` characters, marked where cut."""
    return text if len(text) <= limit else text[:limit] + "…"
