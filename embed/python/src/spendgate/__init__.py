"""The spendgate policy in-process: the gate's own verdicts and keys, from the gate's own module.

An embedded policy advises. It reserves and records nothing; a separate gate process enforces.
"""

from ._contract import Asset, Call, Effect, Verdict
from ._decision import Check, Decision
from ._document import Document
from ._errors import BundleError, PolicyError
from ._input import SpentToday
from ._policy import Policy, decision_hash, evaluate, idempotency_key
from ._standard import module_digest

__all__ = [
    "Asset",
    "BundleError",
    "Call",
    "Check",
    "Decision",
    "Document",
    "Effect",
    "Policy",
    "PolicyError",
    "SpentToday",
    "Verdict",
    "decision_hash",
    "evaluate",
    "idempotency_key",
    "module_digest",
]
