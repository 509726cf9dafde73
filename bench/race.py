#!/usr/bin/env python3
"""Times xjit beside JAX and torch.compile on the same .xir files, in one run.

Each contestant has its own process and a cold cache, and f32 products run at full precision. The table
gives milliseconds for a steady call, and in brackets for the first call: compilation included, device
start-up left out. On a GPU, both sides' steady calls are queued and waited for together.
`faster` and `sooner` compare those with the better peer's.

Run it with a Python that has numpy and the peers.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from peers import PEERS, Workload, jax_call
from report import Result, Table, Timing, add_options

HERE = Path(__file__).parent
SUITES = ("workloads", "odd", "wide", "cliffs", "complex")


def output_of(command: list[str], environment: dict[str, str]) -> str:
    environment = environment | {"CUDA_CACHE_DISABLE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def run_xjit(xjit: str, verb: str, workload: Workload, *flags: str) -> str:
    sizes = [word for name, size in workload.sizes.items() for word in ("--set", f"{name}={size}")]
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
    return Timing(report["first_ms"], report["queued_ms"])


def time_peer(peer: str, device: str, workloads: list[Workload]) -> Iterator[Timing]:
    """One process times them all, each when it is asked for."""
    command = [sys.executable, str(HERE / "peers.py"), peer, device]
    with tempfile.TemporaryDirectory() as cache:
        # A limit on OpenBLAS's threads would hold the peers back.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        environment |= {
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "CUDA_CACHE_DISABLE": "1",
            "TRITON_CACHE_DIR": cache,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_PLATFORMS": "cuda" if (peer, device) == ("jax", "gpu") else "cpu",
        }
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:
            assert process.stdin and process.stdout
            for workload in workloads:
                print(workload.path, file=process.stdin, flush=True)
                line = process.stdout.readline() or sys.exit(f"{peer} failed on {workload.path.name}")
                yield Timing(*json.loads(line))


def check_outputs(xjit: str, workload: Workload) -> None:
    numpy, jax = importlib.import_module("numpy"), importlib.import_module("jax")
    inputs = workload.inputs()
    allowed = 1e-2 if any(dtype.endswith("16") for _, dtype in inputs.values()) else 1e-3
    with tempfile.TemporaryDirectory() as folder:
        numpy.savez(f"{folder}/in.npz", **{name: values for name, (values, _) in inputs.items()})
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
    for (name, got), result in zip(outputs.items(), jax.tree.leaves(jax_call(workload)[0]()), strict=True):
        wanted = numpy.asarray(result).astype("complex128")
        if not numpy.abs(got - wanted).mean() <= allowed * numpy.abs(wanted).mean():
            sys.exit(f"{workload.path.name}: {name} differs from JAX's")


def find_workloads(names: list[str], device: str) -> list[Workload]:
    known = {path.stem: [path] for suite in SUITES for path in (HERE / suite).glob("*.xir")}
    known |= {suite: sorted((HERE / suite).glob("*.xir")) for suite in SUITES}
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"no workload is named {unknown[0]}: choose from {', '.join(sorted(known))}")
    workloads = [Workload(path, device) for name in names for path in known[name]]
    return [workload for workload in workloads if not workload.skipped]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("xjit", help="the command to time, such as build/xjit")
    parser.add_argument(
        "names",
        nargs="*",
        default=["workloads"],
        help="workloads, or a folder of them: odd or complex, or with --peers jax, wide or cliffs",
    )
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--check", action="store_true", help="also compare xjit's outputs with JAX's")
    add_options(parser)
    args = parser.parse_args()
    if not set(args.peers.split(",")) <= set(PEERS):
        parser.error(f"the peers are {' and '.join(PEERS)}")
    workloads = find_workloads(args.names, args.device)
    if not workloads:
        parser.error(f"those workloads do not run on a {args.device}")

    peers = {peer: time_peer(peer, args.device, workloads) for peer in args.peers.split(",")}
    table = Table(list(peers))
    for workload in workloads:
        ours = time_xjit(args.xjit, workload)
        table.add(Result(workload.path.stem, ours, {peer: next(times) for peer, times in peers.items()}))
    table.finish(args)
    for workload in workloads if args.check else []:
        check_outputs(args.xjit, workload)


if __name__ == "__main__":
    main()
