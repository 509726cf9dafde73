#!/usr/bin/env python3
"""Measures what a race does not, on the CPU: costs.py XJIT [process|threads|growth|memory|cache ...]

Run it with a Python that has numpy and jax.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peers import Workload

HERE = Path(__file__).parent
MIB = 1 << 20

EINSUM_IN_JAX = """
import jax
def main():
    first, second = jax.random.split(jax.random.PRNGKey(0))
    a, b = jax.random.uniform(first, (300, 300)), jax.random.uniform(second, (300, 300, 4))
    return jax.numpy.einsum("ab,caP->cbP", a, b)
print(jax.jit(main)())
"""


def workloads() -> list[Path]:
    paths = sorted((HERE / "workloads").glob("*.xir"))
    return [path for path in paths if not Workload(path, "cpu").skipped]


def bench(xjit: str, path: Path, *flags: str) -> dict[str, Any]:
    """The report, and the process's peak memory as `resident`."""
    command = [xjit, "bench", str(path), "-d", "cpu", "--json", *flags]
    with tempfile.TemporaryFile() as output:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed")
        output.seek(0)
        return dict(json.load(output), resident=usage.ru_maxrss * 1024)


def least_ms(command: list[str]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def process(xjit: str) -> None:
    """A whole process that runs examples/einsum.xir."""
    command = [xjit, "run", str(HERE.parent / "examples/einsum.xir"), "-d", "cpu"]
    peer = least_ms([sys.executable, "-c", EINSUM_IN_JAX])
    for cache, flags in {"cold": ["--no-cache"], "warm": []}.items():
        own = least_ms(command + flags)
        print(f"{cache} cache: {own:.1f} ms; JAX {peer:.0f} ms; {peer / own:.1f}x")


def threads(xjit: str) -> None:
    """Compute-bound work on all cores, against one."""
    cores = len(os.sched_getaffinity(0))
    for name, size in {
        "nbody": 16384,
        "monte_carlo": 1 << 26,
        "matmul_f32": 4096,
    }.items():
        path = HERE / "workloads" / f"{name}.xir"
        one, many = (
            bench(xjit, path, "--set", f"N={size}", "--threads", str(n))["median_ms"] for n in (1, cores)
        )
        print(f"{name}, N={size}: {one:.1f} ms; on {cores} {many:.1f} ms; {one / many:.1f}x")


def growth(xjit: str) -> None:
    """Compiling 100,000 nodes, against 10,000."""
    for path in sorted((HERE / "growth").glob("*.xir")):
        small, large = (
            bench(xjit, path, "--no-cache", "--seconds", "0.01", "--set", f"NODES={nodes}")
            for nodes in (10_000, 100_000)
        )
        slower, larger = (large[key] / small[key] for key in ("compile_ms", "resident"))
        print(
            f"{path.stem}: {large['compile_ms']:.0f} ms, {slower:.1f}x; "
            f"{large['resident'] / MIB:.0f} MiB, {larger:.1f}x"
        )


def memory(xjit: str) -> None:
    """The process's peak, beyond the inputs, outputs and planned buffers."""
    for path in workloads():
        report = bench(xjit, path, "--no-cache", "--seconds", "0.01")
        planned, resident = report["peak_bytes"] / MIB, report["resident"] / MIB
        print(f"{path.stem}: {planned:.1f} MiB + {resident - planned:.1f} MiB")


def cache(xjit: str) -> None:
    """The first call with a warm cache, beyond a steady one: the least of three."""
    for path in workloads():
        reports = [bench(xjit, path, "--seconds", "0.05") for _ in range(4)]
        extra = min(report["first_ms"] - report["median_ms"] for report in reports[1:])
        print(f"{path.stem}: {extra:.1f} ms")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    parts = {part.__name__: part for part in (process, threads, growth, memory, cache)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XJIT_CACHE_DIR=folder, JAX_PLATFORMS="cpu")
        for name in sys.argv[2:] or parts:
            print(f"\n{parts[name].__doc__}", flush=True)
            parts[name](sys.argv[1])


if __name__ == "__main__":
    main()
