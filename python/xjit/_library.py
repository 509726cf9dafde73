"""The part of xjit.h that the package uses."""
import ctypes as c
import functools
import logging
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "lib"
HEADER_VERSION = 200

lib = c.CDLL(str(FOLDER / "libxjit.so.0"))


class Error(RuntimeError):
    """A failure in xjit. Its message gives the cause and the remedy."""


class Shape(c.Structure):
    _fields_ = [("rank", c.c_int), ("dims", c.c_int64 * 16)]

    @classmethod
    def of(cls, dims: Sequence[int]) -> "Shape":
        if len(dims) > 16:
            raise Error(f"xjit's arrays have at most 16 axes, not {len(dims)}")
        return cls(len(dims), tuple(dims))

    def extents(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class Options(c.Structure):
    """A struct that begins with its own size."""

    _fields_ = [("size", c.c_size_t)]

    def __init__(self, **members: Any) -> None:
        super().__init__(size=c.sizeof(self), **members)


class HostArray(c.Structure):
    _fields_ = [("dtype", c.c_int), ("shape", Shape), ("data", c.c_void_p)]


class HostCall(Options):
    _fields_ = [("name", c.c_char_p), ("config", c.c_char_p), ("config_bytes", c.c_size_t),
                ("operands", c.POINTER(HostArray)), ("results", c.POINTER(HostArray)),
                ("operand_count", c.c_int), ("result_count", c.c_int)]


class Offer(c.Structure):
    _fields_ = [("name", c.c_char_p), ("dtype", c.c_int), ("shape", Shape), ("loose", c.c_bool),
                ("archive", c.c_char_p), ("refusal", c.c_char_p)]


Quote = c.CFUNCTYPE(None, c.c_char_p, c.c_int, c.c_void_p, c.c_size_t, c.c_void_p)


class LoadOptions(Options):
    _fields_ = [("language", c.c_int), ("name", c.c_char_p),
                ("settings", c.POINTER(c.c_char_p)), ("setting_count", c.c_int),
                ("offers", c.POINTER(Offer)), ("offer_count", c.c_int),
                ("bindings", c.c_void_p), ("binding_count", c.c_int),
                ("donate", c.c_void_p), ("quote", Quote), ("user", c.c_void_p)]


class CompileOptions(Options):
    _fields_ = [("precision", c.c_int), ("math", c.c_int), ("compute", c.c_int), ("fusion", c.c_int),
                ("no_cache", c.c_bool), ("rounding_seed", c.c_uint64)]


class RunOptions(Options):
    _fields_ = [("stream", c.c_void_p), ("wait", c.c_bool)]


class DeviceInfo(Options):
    _fields_ = [("name", c.c_char * 32), ("platform", c.c_char * 16), ("id", c.c_int)]


class InputsOptions(Options):
    _fields_ = [("cast", c.c_bool), ("random", c.c_bool), ("seed", c.c_uint64)]


class BenchOptions(Options):
    _fields_ = [("compile", c.POINTER(CompileOptions)), ("inputs", c.c_void_p), ("trace_ms", c.c_double),
                ("seconds", c.c_double), ("kernels", c.c_bool)]


POLICIES = {"precision": "precision", "math": "math", "compute": "compute", "fusion": "fusion"}  # and their parsers


class CompareOptions(Options):
    _fields_ = [("inputs", c.c_void_p), *((f"{name}s", c.POINTER(c.c_int)) for name in POLICIES),
                *((f"{name}_count", c.c_int) for name in POLICIES),
                ("blame", c.c_bool), ("budget", c.c_double), ("seconds", c.c_double), ("no_cache", c.c_bool),
                ("progress", c.c_void_p), ("user", c.c_void_p), ("judged", c.POINTER(c.c_char_p)),
                ("judged_count", c.c_int), ("rounding_seed", c.c_uint64)]


for _name in "last_error dtype_name program_input_name program_output_name report_text".split():
    getattr(lib, f"xj_{_name}").restype = c.c_char_p
for _name in "array_shape program_output_shape".split():
    getattr(lib, f"xj_{_name}").restype = Shape
lib.xj_array_data.restype = c.c_void_p


@c.CFUNCTYPE(None, c.c_char_p, c.c_void_p)
def _warn(message: bytes, _user: int) -> None:
    logging.getLogger("xjit").warning("xjit: %s", message.decode(errors="replace"))


lib.xj_set_warning_handler(_warn, None)


def check(status: int) -> None:
    if status:
        raise Error(lib.xj_last_error().decode(errors="replace"))


class Handle:
    """What `make(*arguments, &handle)` makes, until `free` frees it. It keeps the arguments alive."""

    def __init__(self, free: Callable[..., None], make: Callable[..., int], *arguments: Any) -> None:
        self._as_parameter_ = self.pointer = c.c_void_p()
        self.arguments = arguments
        check(make(*arguments, c.byref(self.pointer)))
        weakref.finalize(self, free, self.pointer).atexit = False  # type: ignore[misc]


class Device(Handle):
    def __init__(self, name: str | None) -> None:
        super().__init__(lib.xj_device_close, lib.xj_device_open_versioned, HEADER_VERSION,
                         name and name.encode(), None)
        info = DeviceInfo()
        check(lib.xj_device_get_info(self, c.byref(info)))
        self.place: str = info.name.decode() if info.platform == b"cuda" else "cpu"  # of its memory


open_device = functools.cache(Device)


def pointers(handles: Sequence[Handle]) -> Any:
    return (c.c_void_p * len(handles))(*(handle.pointer for handle in handles))


def parse(kind: str, name: str) -> int:
    """The number of a precision, math, compute type, dtype or fusion."""
    number = c.c_int()
    check(getattr(lib, f"xj_{kind}_parse")(name.encode(), c.byref(number)))
    return number.value


def with_policy(graph: Handle, path: str | os.PathLike[str] | None) -> Handle:
    if path is not None:
        policy = Handle(lib.xj_policy_free, lib.xj_policy_load, os.fsencode(path))
        check(lib.xj_policy_apply(policy, graph))
        if lib.xj_policy_check(policy):
            _warn(lib.xj_last_error(), None)
    return graph


def compile_options(*policies: str | None, rounding_seed: int = 0) -> CompileOptions:
    """Takes them in the order of POLICIES."""
    named = {name: parse(kind, value) for (name, kind), value in zip(POLICIES.items(), policies) if value}
    return CompileOptions(rounding_seed=rounding_seed, **named)
