"""The lab's reports, on a file or on a JAX function."""
import ctypes as c
import html
import inspect
import json
import linecache
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._arrays import as_array, place_of, share
from ._library import (POLICIES, BenchOptions, CompareOptions, Handle, InputsOptions, LoadOptions, Quote, check,
                       compile_options, lib, open_device, parse, pointers, with_policy)
from ._programs import Source

Program = str | os.PathLike[str] | Callable[..., Any]
Path = str | os.PathLike[str]
Choices = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Report:
    """Shows as text in a terminal, and with its picture in a notebook."""

    text: str
    data: dict[str, Any]  # with the keys of the command's --json
    svg: str | None
    policy: str | None  # the text of a policy file, if a budget was met

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>{self.svg or ''}"


def _report(make: Callable[..., int], *arguments: Any) -> Report:
    report = Handle(lib.xj_report_free, make, *arguments)
    text, data, *others = (lib.xj_report_text(report, form) for form in range(4))
    return Report(text.decode(errors="replace"), json.loads(data), *(x and x.decode(errors="replace") for x in others))


def _trace_jax(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Handle, dict[str, Any]]:
    """Arrays are the graph's inputs, and all other arguments are constants."""
    import jax

    leaves, tree = jax.tree.flatten(args)
    traced = {i: x for i, x in enumerate(leaves) if hasattr(x, "shape") and hasattr(x, "dtype")}
    arrays = [x if isinstance(x, jax.ShapeDtypeStruct) else jax.numpy.asarray(x) for x in traced.values()]

    def flat(*values: Any) -> Any:
        return function(*tree.unflatten((dict(enumerate(leaves)) | dict(zip(traced, values))).values()))

    # The function itself names its weights as it would on the platform.
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in arrays]
    called, values = (function, tree.unflatten(types)) if len(arrays) == len(leaves) else (flat, types)
    # Not an export, which refuses callbacks and the newer calls of LAPACK.
    with jax.default_device("cpu" if jax.default_backend() == "xjit" else None):
        lowered = jax.jit(called, keep_unused=True).trace(*values).lower(lowering_platforms=("cpu",))
    code = lowered.as_text(debug_info=True).encode()
    own = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "<jax>")

    @Quote
    def quote(path: bytes, number: int, text: int, size: int, _user: int) -> None:
        file = os.fsdecode(path)
        if file == own or not (file == __file__ or re.search(r"(site|dist)-packages|/lib/python3", file)):
            line = (linecache.getline(file, number) or "...").encode(errors="replace")
            c.memmove(text, line, min(len(line), size - 1))

    options = LoadOptions(name=os.fsencode(own), quote=quote)
    graph = Handle(lib.xj_graph_free, lib.xj_graph_load_text, code, c.c_size_t(len(code)), c.byref(options))
    return graph, {f"arg{i}": as_array(x) for i, x in enumerate(arrays) if isinstance(x, jax.Array)}


def _trace(program: Program, args: Sequence[Any], settings: Mapping[str, Any] | None,
           policy: Path | None) -> tuple[Handle, dict[str, Any]]:
    if not callable(program):
        source = Source(program, settings, policy)
        arrays = {name: as_array(x) for name, x in source.name_inputs(args, {}).items()}
        return source.trace(arrays), arrays
    if settings:
        raise TypeError("settings are for files: give a JAX function its constants as arguments")
    graph, arrays = _trace_jax(program, args)
    return with_policy(graph, policy), arrays


def _inputs(arrays: Mapping[str, Any]) -> Handle:
    inputs = Handle(lib.xj_inputs_free, lib.xj_inputs_new, c.byref(InputsOptions(cast=True, random=True)))
    for name, x in arrays.items():
        check(lib.xj_inputs_add_array(inputs, name.encode(), share(x, open_device(place_of(x)))))
    return inputs


def explain(program: Program, *args: Any, device: str | None = None, settings: Mapping[str, Any] | None = None,
            precision: str | None = None, math: str | None = None, compute: str | None = None,
            fusion: str | None = None, policy: Path | None = None) -> Report:
    """The kernels of a file or of a JAX function, with their source lines, and why they are not fewer."""
    options = compile_options(precision, math, compute, fusion)
    return _report(lib.xj_explain, _trace(program, args, settings, policy)[0], open_device(device), c.byref(options))


def bench(program: Program, *args: Any, device: str | None = None, settings: Mapping[str, Any] | None = None,
          precision: str | None = None, math: str | None = None, compute: str | None = None,
          fusion: str | None = None, policy: Path | None = None, seconds: float = 0.5, kernels: bool = False) -> Report:
    """Times compiling, the first call and steady calls; with `kernels`, each kernel too.

    Inputs that are not given, or are given as jax.ShapeDtypeStruct, are random.
    """
    start = time.perf_counter()
    graph, arrays = _trace(program, args, settings, policy)
    trace_ms = (time.perf_counter() - start) * 1e3
    inputs = _inputs(arrays)
    options = BenchOptions(compile=c.pointer(compile_options(precision, math, compute, fusion)),
                           inputs=inputs.pointer, trace_ms=trace_ms, seconds=seconds, kernels=kernels)
    return _report(lib.xj_bench, graph, open_device(device), c.byref(options))


def _listed(choices: Choices) -> Sequence[str]:
    return choices.split(",") if isinstance(choices, str) else choices


def compare(program: Program, *args: Any, device: Choices = (), settings: Mapping[str, Any] | None = None,
            precision: Choices = (), math: Choices = (), compute: Choices = (), fusion: Choices = (),
            policy: Path | None = None, rounding_seed: int = 0, judge: Choices = (), blame: bool = False,
            budget: float = 0, seconds: float = 0.1) -> Report:
    """Time, and error against f64, for each combination of devices and policies.

    `blame` ranks lines and sites by the error that they cause. `budget` searches for the fastest precisions that
    keep the relative error within it.
    """
    graph, arrays = _trace(program, args, settings, policy)
    inputs = _inputs(arrays)
    judged = [name.encode() for name in _listed(judge)]
    options = CompareOptions(inputs=inputs.pointer, blame=blame, budget=budget, seconds=seconds,
                             judged=(c.c_char_p * len(judged))(*judged), judged_count=len(judged),
                             rounding_seed=rounding_seed)
    for (name, kind), choices in zip(POLICIES.items(), (precision, math, compute, fusion)):
        numbers = [parse(kind, choice) for choice in _listed(choices)]
        setattr(options, f"{name}s", (c.c_int * len(numbers))(*numbers))
        setattr(options, f"{name}_count", len(numbers))
    devices = [open_device(name) for name in _listed(device)] or [open_device(None)]
    return _report(lib.xj_compare, graph, pointers(devices), len(devices), c.byref(options))
