#!/usr/bin/env python3
"""Measures what the precision and math policies cost in error: accuracy.py XJIT cpu|cuda"""

import json
import subprocess
import sys
import tempfile

PRECISIONS = "full ieee f64 bf16x6 tf32x3 f16x3 bf16x3 tf32 f16 bf16"

ERROR_NORM = """
def main():
    first, second = random.split(random.PRNGKey(0))
    a, b = random.uniform(first, (300, 300)), random.uniform(second, (300, 300, 4))
    exact = einsum("ab,caP->cbP", a.astype(f64), b.astype(f64))
    got = einsum("ab,caP->cbP", a, b, precision="{precision}")
    return sqrt(sum((got - exact) ** 2) / sum(exact ** 2))
"""

RELATIVE, ABSOLUTE, ABSOLUTE_UNDER_1 = "abs(exact)", "1", "maximum(abs(exact), 1)"

# Each op that fast math may change: the range of its operands, and what its error is divided by.
OPS = {
    "x / y": (0.01, 100, RELATIVE),
    "x / y[:, :1]": (0.01, 100, RELATIVE),
    "sqrt(x)": (0.01, 100, RELATIVE),
    "rsqrt(x)": (0.01, 100, RELATIVE),
    "exp(x)": (-80, 80, RELATIVE),
    "exp2(x)": (-80, 80, RELATIVE),
    "log(x)": (0.01, 100, ABSOLUTE_UNDER_1),
    "log2(x)": (0.01, 100, ABSOLUTE_UNDER_1),
    "log10(x)": (0.01, 100, ABSOLUTE_UNDER_1),
    "sin(x)": (-100, 100, ABSOLUTE),
    "cos(x)": (-100, 100, ABSOLUTE),
    "tanh(x)": (-10, 10, RELATIVE),
}

LARGEST_ERROR = """
def op(x, y):
    return {op}

def main():
    x, y = random.uniform(random.PRNGKey(0), (2, 4096, 4096), minval={low}, maxval={high})
    exact = op(x.astype(f64), y.astype(f64))
    with math("{math}"):
        got = op(x, y)
    return max(abs(got - exact) / maximum({scale}, 1e-300))
"""


def result(xjit: str, device: str, source: str) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".xir") as file:
        file.write(source)
        file.flush()
        command = [xjit, "run", file.name, "-d", device, "--no-cache", "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    (output,) = json.loads(done.stdout)["outputs"].values()
    return float(output["values"])


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    xjit, device = sys.argv[1:]

    print("Relative error norm of a 300 x 300 x 4 einsum, against f64")
    for precision in PRECISIONS.split():
        error = result(xjit, device, ERROR_NORM.format(precision=precision))
        print(f"{precision:14}{error:.1e}")

    print("\nLargest error over 2^24 uniform inputs, against f64: strict, and fast")
    for op, (low, high, scale) in OPS.items():
        sources = (
            LARGEST_ERROR.format(op=op, low=low, high=high, scale=scale, math=math)
            for math in ("strict", "fast")
        )
        strict, fast = (result(xjit, device, source) for source in sources)
        print(f"{op:14}{strict:.1e}  {fast:.1e}")


if __name__ == "__main__":
    main()
