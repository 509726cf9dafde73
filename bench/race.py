#!/usr/bin/env python3
"""Times xjit beside JAX and torch.compile on the same .xir files, in one run.

Each contestant has its own process and a cold cache, and f32 products run at full precision. The table
gives milliseconds for the median call, waited for, and in brackets for the first call: compilation
included, device start-up left out. `faster` and `sooner` compare those with the better peer's.

Run it with a Python that has numpy and the peers.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import PEERS, Workload, jax_call
from report import Result, Timing, chart, table

HERE = Path(__file__).parent
SUITES = ("workloads", "odd")


def output_of(command: list[str], environment: dict[str, str]) -> str:
    environment = environment | {"CUDA_CACHE_DISABLE": "1"}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def run_xjit(xjit: str, verb: str, workload: Workload, *flags: str) -> str:
    sizes = [
        word
        for name, size in workload.sizes.items()
        for word in ("--set", f"{name}={size}")
    ]
    device = "cuda" if workload.device == "gpu" else "cpu"
    command = [
        xjit,
        verb,
        str(workload.path),
        "-d",
        device,
        "--no-cache",
        *sizes,
        *flags,
    ]
    return output_of(command, dict(os.environ))


def time_xjit(xjit: str, workload: Workload) -> Timing:
    report = json.loads(run_xjit(xjit, "bench", workload, "--json"))
    return Timing(report["first_ms"], report["median_ms"])


def time_peer(peer: str, device: str, workloads: list[Workload]) -> dict[str, Timing]:
    command = [
        sys.executable,
        str(HERE / "peers.py"),
        peer,
        device,
        *(str(w.path) for w in workloads),
    ]
    with tempfile.TemporaryDirectory() as cache:
        # A limit on OpenBLAS's threads would hold the peers back.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("OPENBLAS_")
        }
        environment |= {
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "TRITON_CACHE_DIR": cache,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_PLATFORMS": "cuda" if (peer, device) == ("jax", "gpu") else "cpu",
        }
        lines = output_of(command, environment).splitlines()
    return {
        name: Timing(first, steady) for name, first, steady in map(json.loads, lines)
    }


def check_outputs(xjit: str, workload: Workload) -> None:
    numpy, jax = importlib.import_module("numpy"), importlib.import_module("jax")
    inputs = workload.inputs()
    allowed = (
        1e-2 if any(dtype.endswith("16") for _, dtype in inputs.values()) else 1e-3
    )
    with tempfile.TemporaryDirectory() as folder:
        numpy.savez(
            f"{folder}/in.npz", **{name: values for name, (values, _) in inputs.items()}
        )
        run_xjit(
            xjit,
            "run",
            workload,
            "-i",
            f"{folder}/in.npz",
            "--cast-inputs",
            "-o",
            f"{folder}/out.npz",
        )
        outputs = dict(numpy.load(f"{folder}/out.npz"))
    for (name, got), result in zip(
        outputs.items(), jax.tree.leaves(jax_call(workload)()), strict=True
    ):
        wanted = numpy.asarray(result).astype("float64")
        if not numpy.abs(got - wanted).mean() <= allowed * numpy.abs(wanted).mean():
            sys.exit(f"{workload.path.name}: {name} differs from JAX's")


def find_workloads(names: list[str], device: str) -> list[Workload]:
    known = {
        path.stem: [path] for suite in SUITES for path in (HERE / suite).glob("*.xir")
    }
    known |= {suite: sorted((HERE / suite).glob("*.xir")) for suite in SUITES}
    if unknown := [name for name in names if name not in known]:
        sys.exit(
            f"no workload is named {unknown[0]}: choose from {', '.join(sorted(known))}"
        )
    workloads = [Workload(path, device) for name in names for path in known[name]]
    return [workload for workload in workloads if not workload.skipped]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("xjit", help="the command to time, such as build/xjit")
    parser.add_argument(
        "names",
        nargs="*",
        default=["workloads"],
        help="workloads, or a folder of them: odd",
    )
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument(
        "--check", action="store_true", help="also compare xjit's outputs with JAX's"
    )
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="write the table there too"
    )
    parser.add_argument("--svg", type=Path, metavar="FILE", help="write a chart")
    parser.add_argument(
        "--title", default="Speed against the faster peer", help="of the chart"
    )
    args = parser.parse_args()
    if not set(args.peers.split(",")) <= set(PEERS):
        parser.error(f"the peers are {' and '.join(PEERS)}")
    workloads = find_workloads(args.names, args.device)
    if not workloads:
        parser.error(f"those workloads do not run on a {args.device}")

    ours = {
        workload.path.stem: time_xjit(args.xjit, workload) for workload in workloads
    }
    theirs = {
        peer: time_peer(peer, args.device, workloads) for peer in args.peers.split(",")
    }
    results = [
        Result(name, ours[name], {peer: theirs[peer][name] for peer in theirs})
        for name in ours
    ]
    print(table(results), end="", flush=True)
    if args.table:
        args.table.write_text(table(results))
    if args.svg:
        args.svg.write_text(chart(results, args.title), encoding="utf-8")
    for workload in workloads if args.check else []:
        check_outputs(args.xjit, workload)


if __name__ == "__main__":
    main()
