"""Times a peer's calls as `xjit bench` times its own."""

import statistics
import time
from collections.abc import Callable
from typing import Any

MIN_CALLS, MAX_CALLS, STEADY_MS = 5, 500, 500
QUEUED_ROUNDS, MAX_QUEUED_CALLS = 5, 30

Start = Callable[[], Any]
Wait = Callable[[Any], Any]


def milliseconds(start: Start, wait: Wait, calls: int = 1) -> float:
    """Of one call, among that many that are waited for together."""
    began = time.perf_counter()
    for _ in range(calls):
        result = start()
    wait(result)
    return 1e3 * (time.perf_counter() - began) / calls


def steady_ms(start: Start, wait: Wait, device: str) -> float:
    """A GPU's calls are queued, which hides the peer's Python behind the device's work."""
    times: list[float] = []
    while len(times) < MIN_CALLS or (len(times) < MAX_CALLS and sum(times) < STEADY_MS):
        times.append(milliseconds(start, wait))
    if device == "gpu":
        calls = min(max(len(times) // QUEUED_ROUNDS, 2), MAX_QUEUED_CALLS)
        times = [milliseconds(start, wait, calls) for _ in range(QUEUED_ROUNDS)]
    return statistics.median(times)
