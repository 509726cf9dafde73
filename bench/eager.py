#!/usr/bin/env python3
"""Times eager JAX on the xjit platform, beside JAX's own back end: a steady `x + 1`, and a script of 100
different operations from a cold cache and from a warm one. It needs the xjit package.

Each figure is the best of several processes, and leaves out importing JAX and opening the device. JAX's
persistent cache is off, as it is by default; with --peer-cache its warm run has it on for every program.
"""
import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

UNARY = """sin cos tan exp exp2 expm1 log log2 log10 log1p sqrt cbrt tanh sinh cosh arcsin arccos arctan arcsinh abs
    sign floor ceil round square reciprocal negative isnan isfinite transpose ravel flip tril triu diagonal trace
    sum prod mean var std max min argmax argmin any all cumsum cumprod sort argsort median diff ptp nansum
    count_nonzero zeros_like linalg.norm linalg.inv linalg.det""".split()
BINARY = """add subtract multiply divide floor_divide remainder power maximum minimum arctan2 hypot logaddexp equal
    less logical_and isclose matmul outer vdot kron append""".split()
OTHERS = """nn.relu(x); nn.gelu(x); nn.sigmoid(x); nn.softmax(x); nn.log_softmax(x); nn.logsumexp(x); nn.one_hot(i, 10)
    x[3]; x[i]; x[::2, 1:]; x.at[i].add(1.0); x.astype(np.float16); np.where(b, x, 0.0); np.clip(x, 0.2, 0.8)
    np.stack([x, x]); np.pad(x, 1); np.roll(x, 3); random.uniform(key, (8,)); random.normal(key, (8,))"""


def script(clock: Callable[[], float]) -> dict[str, float]:
    import jax
    import numpy as np

    square = np.random.default_rng(0).random((64, 64), np.float32)
    x, i, b, key = jax.device_put((square, np.arange(5), square > 0.5, np.array([0, 1], np.uint32)))
    names = {"np": jax.numpy, "nn": jax.nn, "random": jax.random, "x": x, "i": i, "b": b, "key": key}
    lines = [f"np.{name}(x)" for name in UNARY] + [f"np.{name}(x, x)" for name in BINARY]
    lines += OTHERS.replace("\n", ";").split(";")
    assert len(set(lines)) == 100

    start = clock()
    for line in lines:
        eval(line.strip(), names).block_until_ready()
    whole, steady = clock() - start, []
    for _ in range(20):
        start = clock()
        for _ in range(1000):
            y = x + 1
        y.block_until_ready()
        steady.append((clock() - start) / 1000)
    return {"script": whole, "steady": min(steady)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-cache", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(script(time.process_time if options.cpu_time else time.perf_counter)))
        return

    best: dict[tuple[str, str], float] = {}
    for platform in [options.device, "xjit"] * options.repeats:
        with tempfile.TemporaryDirectory() as cache:
            variables = {"JAX_PLATFORMS": platform, "XJIT_DEVICE": options.device, "XJIT_CACHE_DIR": cache,
                         "CUDA_CACHE_PATH": f"{cache}/driver", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            if options.peer_cache:
                variables |= {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
            for state in "cold", "warm":
                done = subprocess.run([sys.executable, *sys.argv, "--worker"], env=os.environ | variables,
                                      capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                seconds = json.loads(done.stdout)
                for row, value in (f"100 ops, {state} (ms)", 1e3 * seconds["script"]), ("x + 1 (us)", 1e6 * seconds["steady"]):
                    best[row, platform] = min(value, best.get((row, platform), value))
    print(f"{'':20}{'jax':>9}{'xjit':>9}{'faster':>9}")
    for row in sorted({row for row, _ in best}):
        peer, own = best[row, options.device], best[row, "xjit"]
        print(f"{row:20}{peer:9.1f}{own:9.1f}{peer / own:9.2f}")


if __name__ == "__main__":
    main()
