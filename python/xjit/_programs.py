"""Programs in files, as Python functions."""
import ast
import ctypes as c
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import LEGACY_STREAM, as_array, copy_into, dtype_code, dtype_name, new_like, numpy_dtype, place_of, share
from ._library import (Device, Error, Handle, LoadOptions, Offer, RunOptions, Shape, check, compile_options, lib,
                       open_device, pointers,
                       with_policy)


def _is_tree(value: Any) -> bool:
    """A list of numbers is an array, but one of arrays or dicts is not."""
    if isinstance(value, list | tuple):
        return any(getattr(item, "ndim", 0) or _is_tree(item) for item in value)
    return isinstance(value, Mapping)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if _is_tree(value):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{name}.{key}", member)
    else:
        yield name, value


class Source:
    """A .xir or StableHLO file, as it was when it was read."""

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any] | None,
                 policy: str | os.PathLike[str] | None = None) -> None:
        self.path, self.text, self.policy = os.fspath(path), Path(path).read_bytes(), policy
        self.settings = [f"{name}={value}".encode() for name, value in (settings or {}).items()]
        try:
            tree = ast.parse(self.text)
        except (SyntaxError, ValueError):  # StableHLO, or a mistake that xjit will report
            self.parameters = None
        else:
            mains = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "main"]
            self.parameters = [parameter.arg for parameter in mains[-1].args.args] if mains else None

    def name_inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """By the names of the program's inputs, in which a dict's member is "weights.bias"."""
        names = self.parameters if self.parameters is not None else [f"arg{i}" for i in range(len(args))]
        if len(args) > len(names):
            raise TypeError(f"{self.path} takes {len(names)} arguments ({', '.join(names)}), not {len(args)}")
        if twice := kwargs.keys() & names[: len(args)]:
            raise TypeError(f"{self.path} is given {', '.join(sorted(twice))} twice")
        return dict(leaf for pair in (*zip(names, args), *kwargs.items()) for leaf in _leaves(*pair))

    def trace(self, arrays: Mapping[str, Any]) -> Handle:
        offers = [Offer(name.encode(), dtype_code(x.dtype), Shape.of(x.shape)) for name, x in arrays.items()]
        options = LoadOptions(name=os.fsencode(self.path),
                              settings=(c.c_char_p * len(self.settings))(*self.settings),
                              setting_count=len(self.settings),
                              offers=(Offer * len(offers))(*offers), offer_count=len(offers))
        return with_policy(Handle(lib.xj_graph_free, lib.xj_graph_load_text, self.text, c.c_size_t(len(self.text)),
                                  c.byref(options)), self.policy)


def _convert(name: str, given: Any, array: Any, code: int) -> Any:
    """To a parameter's type: numbers and lists, and NumPy's arrays if no value changes."""
    is_array = hasattr(given, "dtype")
    if is_array and dtype_code(array.dtype) == code:
        return array
    if isinstance(array, np.ndarray | np.generic):
        with np.errstate(all="ignore"):
            converted = np.asarray(given).astype(numpy_dtype(code))
        may_round = not is_array and not np.issubdtype(converted.dtype, np.integer) and converted.dtype != bool
        if may_round or np.all((converted == given) | (converted != converted) & (array != array)):
            return converted
    raise Error(f"the input '{name}' must be {dtype_name(code)}, but is {array.dtype}: convert it first")


class _Program(Handle):
    def __init__(self, graph: Handle, device: Device, options: Any) -> None:
        super().__init__(lib.xj_program_free, lib.xj_compile, graph, device, c.byref(options))
        self.arguments = ()
        self.inputs = [(lib.xj_program_input_name(self, i).decode(), lib.xj_program_input_dtype(self, i))
                       for i in range(lib.xj_program_input_count(self))]
        outputs = range(lib.xj_program_output_count(self))
        self.names = [lib.xj_program_output_name(self, i).decode() for i in outputs]
        self.types = [(lib.xj_program_output_dtype(self, i), lib.xj_program_output_shape(self, i).extents())
                      for i in outputs]

    def arrange(self, results: list[Any]) -> Any:
        if self.names != [f"out{i}" for i in range(len(results))] and self.names != ["out"]:
            return dict(zip(self.names, results))
        return results[0] if len(results) == 1 else tuple(results)


class Function:
    """What `load` gives. It is compiled once for each set of shapes and types that it is called with."""

    def __init__(self, source: Source, device: str | None, options: Any) -> None:
        self._source, self._device, self._options = source, device, options
        self._programs: dict[Any, _Program] = {}

    def __repr__(self) -> str:
        return f"<xjit.Function {self._source.path}, compiled for {len(self._programs)} sets of shapes>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._source.name_inputs(args, kwargs)
        arrays = {name: as_array(x) for name, x in given.items()}
        model = max(arrays.values(), default=None, key=lambda x: not isinstance(x, np.ndarray | np.generic))
        device = open_device(self._device or (None if model is None else place_of(model)))
        key = device, *((name, x.dtype, tuple(x.shape)) for name, x in arrays.items())
        if not (program := self._programs.get(key)):
            program = self._programs[key] = _Program(self._source.trace(arrays), device, self._options)
        if missing := [name for name, _ in program.inputs if name not in arrays]:
            raise TypeError(f"{self._source.path} needs {', '.join(missing)}")

        inputs = [share(_convert(name, given[name], arrays[name], code), device) for name, code in program.inputs]
        results = [new_like(model, *type_) for type_ in program.types]
        outputs = [share(x, device) if place_of(x) == device.place
                   else Handle(lib.xj_array_free, lib.xj_array_new, device, code, Shape.of(shape))
                   for x, (code, shape) in zip(results, program.types)]
        options = RunOptions(stream=None if device.place == "cpu" else LEGACY_STREAM, wait=True)
        check(lib.xj_run_with(program, pointers(inputs), len(inputs), pointers(outputs), len(outputs),
                              c.byref(options)))
        for x, output in zip(results, outputs):
            if place_of(x) != device.place:
                copy_into(x, output)
        return program.arrange(results)


def load(path: str | os.PathLike[str], *, device: str | None = None, settings: Mapping[str, Any] | None = None,
         precision: str | None = None, math: str | None = None, compute: str | None = None,
         fusion: str | None = None, policy: str | os.PathLike[str] | None = None, rounding_seed: int = 0) -> Function:
    """A .xir or StableHLO file, as a function of NumPy, torch or JAX arrays.

    It runs on `device`; else on XJIT_DEVICE; else where its arguments are. `settings` override the program's
    constants, and the other options are the command's policies.
    """
    return Function(Source(path, settings, policy), device or os.environ.get("XJIT_DEVICE"),
                    compile_options(precision, math, compute, fusion, rounding_seed=rounding_seed))
