"""Runs a workload under JAX or torch.compile. A .xir file is Python, given the right names.

race.py starts this as a process of its own for each peer: peers.py PEER DEVICE
For each file named on its input, it prints a line of JSON: the first and the steady call in milliseconds.
"""

import __future__

import ast
import importlib
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from timing import Start, Wait, milliseconds, steady_ms

Names = dict[str, Any]

DTYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "i32": "int32",
    "u32": "uint32",
}
SHARED_NAMES = "exp log sqrt tanh sin cos abs einsum where cumsum"
NUMPY_NAMES = (
    "sum mean max min argmax roll fft linalg zeros ones eye arange inf square maximum minimum sort stack concatenate pad"
)
LAX_NAMES = "rsqrt erf conv top_k cond scan while_loop fori_loop"


@dataclass
class Workload:
    """A file, with the sizes that its `# gpu: N=4096` or `# cpu:` line gives it on one device."""

    path: Path
    device: str

    @property
    def setting_line(self) -> str:
        line = re.search(rf"^# {self.device}: (.*)$", self.path.read_text(), re.MULTILINE)
        return line[1] if line else ""

    @property
    def skipped(self) -> bool:
        return self.setting_line == "skip"

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", self.setting_line)}

    def load(self, names: Names) -> Names:
        """The program's globals."""
        tree, sizes = ast.parse(self.path.read_text()), self.sizes
        for node in tree.body:
            if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in sizes:
                node.value = ast.copy_location(ast.Constant(sizes[name]), node.value)
        scope = dict(names)
        exec(
            compile(tree, self.path, "exec", flags=__future__.annotations.compiler_flag),
            scope,
        )
        return scope

    def inputs(self) -> dict[str, tuple[Any, str]]:
        """For each parameter, uniform values as xjit draws them, and the type to convert them to."""
        generator = importlib.import_module("numpy.random").default_rng(0)
        scope, inputs = self.load({}), {}
        for name, annotation in scope["main"].__annotations__.items():
            dtype, _, dims = annotation.partition("[")
            shape = eval(f"({dims[:-1]},)", scope) if dims else ()
            values = generator.random(shape, "float32")
            if dtype[0] == "c":
                values = values + 1j * generator.random(shape, "float32")
            inputs[name] = 10 * values // 1 if dtype[0] in "iu" else values, DTYPES[dtype]
        return inputs


def pick(module: Any, names: str) -> Names:
    return {name: getattr(module, name) for name in names.split()}


def jax_call(workload: Workload) -> tuple[Start, Wait]:
    jax = importlib.import_module("jax")
    drawn = workload.inputs().values()
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", any(dtype == "float64" for _, dtype in drawn))
    names = (
        pick(jax.numpy, f"{SHARED_NAMES} {NUMPY_NAMES}")
        | pick(jax.lax, LAX_NAMES)
        | pick(jax.nn, "relu sigmoid gelu softmax log_softmax")
        | pick(jax, "grad vmap random")
        | DTYPES
        | {"sum": lambda x, *a, **k: (sum if isinstance(x, list) else jax.numpy.sum)(x, *a, **k)}
    )
    inputs = jax.block_until_ready([jax.numpy.asarray(values, dtype) for values, dtype in drawn])
    main = jax.jit(workload.load(names)["main"], keep_unused=True)
    return lambda: main(*inputs), jax.block_until_ready


def torch_call(workload: Workload) -> tuple[Start, Wait]:
    torch = importlib.import_module("torch")
    place = "cuda" if workload.device == "gpu" else "cpu"
    wait = torch.cuda.synchronize if place == "cuda" else lambda: None

    def reduction(f: Any) -> Callable[..., Any]:
        return lambda x, axis=None, keepdims=False: (f(x) if axis is None else f(x, axis, keepdim=keepdims))

    def along_axis(f: Any) -> Callable[..., Any]:
        return lambda x, axis=-1: f(x, axis)

    names = pick(torch, f"{SHARED_NAMES} rsqrt erf relu sigmoid fft linalg") | {
        "sum": reduction(torch.sum),
        "mean": reduction(torch.mean),
        "max": reduction(torch.amax),
        "gelu": partial(torch.nn.functional.gelu, approximate="tanh"),
        "softmax": along_axis(torch.softmax),
        "log_softmax": along_axis(torch.log_softmax),
        "grad": torch.func.grad,
        "random": SimpleNamespace(normal=lambda key, shape: torch.randn(shape, device=place)),
    }
    torch.compiler.reset()
    inputs = [
        torch.from_numpy(values).to(place, getattr(torch, dtype.removeprefix("u")))
        for values, dtype in workload.inputs().values()
    ]
    main = torch.compile(workload.load(names)["main"], dynamic=False)
    wait()
    return lambda: main(*inputs), lambda _: wait()


PEERS = {"jax": jax_call, "torch": torch_call}


if __name__ == "__main__":
    peer, device = sys.argv[1:]
    for line in sys.stdin:
        call = PEERS[peer](Workload(Path(line.strip()), device))
        print(json.dumps([milliseconds(*call), steady_ms(*call, device)]), flush=True)
