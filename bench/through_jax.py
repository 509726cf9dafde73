#!/usr/bin/env python3
"""Times each of programs/ through the JAX platform, beside `xjit bench` on the module that JAX lowers for its CPU.

It needs the xjit package, and runs where XJIT_DEVICE says. Times are medians, in milliseconds.
"""
import argparse
import importlib
import os
import statistics
import sys
import time
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "xjit"
PROGRAMS = Path(__file__).parent / "programs"


def race(name: str) -> tuple[float, float]:
    import jax
    import xjit

    function, args = importlib.import_module(name).build("cuda" in repr(jax.devices()[0]))
    args = jax.device_put(args, jax.devices()[0])
    compiled = jax.jit(function)
    jax.block_until_ready(compiled(*args))
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1000:
        start = time.perf_counter()
        jax.block_until_ready(compiled(*args))
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times), xjit.bench(function, *args, seconds=1).data["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every program")
    sys.path.insert(0, str(PROGRAMS))
    print(f"{'program':20}{'through JAX':>12}{'xjit bench':>12}{'ratio':>7}")
    for name in parser.parse_args().names or sorted(path.stem for path in PROGRAMS.glob("*.py")):
        try:
            through, alone = race(name)
            print(f"{name:20}{through:12.4g}{alone:12.4g}{through / alone:7.2f}", flush=True)
        except RuntimeError as error:
            print(f"{name:20}{str(error).splitlines()[0]}", flush=True)


if __name__ == "__main__":
    main()
