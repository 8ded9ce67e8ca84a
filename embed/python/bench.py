"""Times the installed package beside plain `wasmtime.component`. Run it with `embed/python/test --bench`."""

from __future__ import annotations

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from wasmtime import Store
from wasmtime.component import Component, Linker

import spendgate
from spendgate import _contract, _document, _input, _records, _sandbox, _standard

PAYEE = "0x1111111111111111111111111111111111111111"
USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
POLICY = {"tokens": {USDC: {"symbol": "USDC", "decimals": 6, "maxPerTx": "250 USDC", "maxPerDay": "1000 USDC"}}}
SPENT = {"native": 10**16}
BATCH = 1000
PROPOSALS: dict[str, Callable[[int], dict[str, object]]] = {
    "transfer": lambda n: {"to": PAYEE, "amount": 10**15 + n, "chainId": 8453},
    "token": lambda n: {"to": PAYEE, "amount": f"12.{n} USDC", "chainId": 8453, "token": USDC},
    "calldata": lambda n: {"to": USDC, "chainId": 8453, "data": f"0xa9059cbb{PAYEE[2:]:0>64}{n + 1:064x}"},
}
DECISION = {"intent": "transfer", "agent": "a", "chainId": 8453, "recipientAddress": PAYEE, "amount": "1"}


def plain_component() -> Callable[[Mapping[str, object]], object]:
    """`prepare` and `evaluate` through `wasmtime.component`, with their results left as it gives them."""
    store = Store(_sandbox.ENGINE)
    store.set_fuel(1 << 60)
    instance: Any = Linker(_sandbox.ENGINE).instantiate(store, Component(_sandbox.ENGINE, _standard.component()))
    interface = instance.get_export_index(store, _contract.EVALUATE)
    configure, prepare, evaluate = (
        instance.get_func(store, instance.get_export_index(store, name, interface))
        for name in ("[static]policy.configure", "[method]policy.prepare", "[method]policy.evaluate")
    )
    policy = configure(store, _document.document_text(POLICY))

    def decide(proposal: Mapping[str, object]) -> object:
        reading = prepare(store, policy, _records.lower_request(_input.read_proposal(proposal)[0])).outcome.payload
        return evaluate(store, policy, reading.action, _records.lower_facts([0] * len(reading.questions), 0))

    return decide


def median_seconds(run: Callable[[], object], rounds: int = 9) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def each(call: Callable[[Any], object], items: list[Any]) -> float:
    """Microseconds for one call."""

    def run() -> None:
        for item in items:
            call(item)

    return median_seconds(run) / len(items) * 1e6


def process_ms(code: str, cache: str, rounds: int = 9) -> float:
    variables = {**os.environ, "XDG_CACHE_HOME": cache}
    return 1e3 * median_seconds(lambda: subprocess.run([sys.executable, "-c", code], env=variables, check=True), rounds)


def main() -> None:
    policy, plain = spendgate.Policy(POLICY), plain_component()
    batches = [[make(n) for n in range(BATCH)] for make in PROPOSALS.values()]
    rows: dict[str, Callable[[list[Any]], float]] = {
        "Policy.evaluate": lambda batch: each(lambda one: policy.evaluate(one, SPENT), batch),
        f"Policy.evaluate_many, {BATCH} at once": lambda batch: (
            each(lambda many: policy.evaluate_many(many, SPENT), [batch]) / BATCH
        ),
        "evaluate(proposal, dict, spent)": lambda batch: each(
            lambda one: spendgate.evaluate(one, POLICY, SPENT), batch
        ),
        "Policy.evaluate, then to_dict": lambda batch: each(lambda one: policy.evaluate(one, SPENT).to_dict(), batch),
        "plain wasmtime.component": lambda batch: each(plain, batch[:30]),
    }
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; medians of 9 rounds\n")
    print(f"{'µs a decision':<40}" + "".join(f"{name:>10}" for name in PROPOSALS))
    for name, measure in rows.items():
        print(f"{name:<40}" + "".join(f"{measure(batch):>10.1f}" for batch in batches))
    print(f"{'idempotency_key':<40}{each(spendgate.idempotency_key, [DECISION] * BATCH):>10.1f}")

    once = f"import spendgate; spendgate.evaluate({batches[0][0]})"
    with tempfile.TemporaryDirectory() as cache:
        print("\nms for a whole process")
        print(f"{'Python alone':<40}{process_ms('pass', cache):>10.0f}")
        print(f"{'import wasmtime':<40}{process_ms('import wasmtime', cache):>10.0f}")
        print(f"{'import and decide, empty cache':<40}{process_ms(once, cache, 1):>10.0f}")
        print(f"{'import and decide':<40}{process_ms(once, cache):>10.0f}")


if __name__ == "__main__":
    main()
