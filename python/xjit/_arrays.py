"""Shares the memory of NumPy's, torch's and JAX's arrays, and any other that speaks DLPack."""
import ctypes as c
import functools
import re
import sys
from typing import Any

import numpy as np

from ._library import Device, Error, Handle, Shape, check, lib, open_device

_KINDS = {"i": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}
_DLPACK_CUDA, LEGACY_STREAM = 2, 1
_USED = b"used_dltensor"  # a capsule keeps the address of its name

_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
_rename_capsule = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_SetName", c.pythonapi))


@functools.cache
def dtype_name(code: int) -> str:
    """NumPy's name, which is also torch's, for one of xjit's types."""
    name: str = lib.xj_dtype_name(code).decode()
    return re.sub(r"^(bf|[iufc])(?=\d)", lambda kind: _KINDS[kind[0]], name).replace("float8", "float8_")


@functools.cache
def dtype_code(dtype: Any) -> int:
    name, code = getattr(dtype, "name", None) or str(dtype).removeprefix("torch."), 1
    while lib.xj_dtype_bytes(code) and dtype_name(code) != name:
        code += 1
    if not lib.xj_dtype_bytes(code):
        raise Error(f"xjit has no type for {name}: convert the array")
    return code


def numpy_dtype(code: int) -> np.dtype[Any]:
    name = dtype_name(code)
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"NumPy has no {name}: pip install ml_dtypes") from None
    return np.dtype(getattr(ml_dtypes, name))


def _is(x: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], kind))


def _on_platform(x: Any) -> bool:
    """Whether it is JAX's, on xjit's own platform. JAX gives no DLPack for those."""
    return _is(x, "jax", "Array") and next(iter(x.devices())).platform == "xjit"


def as_array(x: Any) -> Any:
    """Python's numbers and lists have the types that they have in JAX, and a JAX key is its data."""
    if _is(x, "jax", "Array") and not isinstance(x.dtype, np.dtype):
        return sys.modules["jax"].random.key_data(x)
    if hasattr(x, "__dlpack__") or isinstance(x, np.generic):
        return x
    x = np.asarray(x)
    return x.astype({"f": np.float32, "i": np.int32, "c": np.complex64}.get(x.dtype.kind, x.dtype))


def place_of(x: Any) -> str:
    """The device whose memory holds it."""
    if isinstance(x, np.ndarray | np.generic):
        return "cpu"
    if _on_platform(x):
        return match[0] if (match := re.search(r"cuda:\d+", repr(next(iter(x.devices()))))) else "cpu"
    kind, number = x.__dlpack_device__()
    return f"cuda:{number}" if kind == _DLPACK_CUDA else "cpu"


def _wrap(x: Any, device: Device, address: int) -> Handle:
    array = Handle(lib.xj_array_free, lib.xj_array_wrap, device, dtype_code(x.dtype), Shape.of(x.shape),
                   c.c_void_p(address), None)
    array.arguments += (x,)
    return array


def share(x: Any, device: Device) -> Handle:
    """The same memory, if it is dense and on that device; else a copy."""
    if place_of(x) != device.place:
        if place_of(x) != "cpu":
            x = to_numpy(share(x, open_device(place_of(x))))
        if device.place != "cpu":
            host = share(x, open_device("cpu"))
            return Handle(lib.xj_array_free, lib.xj_array_from_host, device, dtype_code(x.dtype),
                          Shape.of(x.shape), c.c_void_p(lib.xj_array_data(host)))
    if isinstance(x, np.ndarray | np.generic):
        x = np.require(x, x.dtype.newbyteorder("="), "CA")
        return _wrap(x, device, x.ctypes.data)
    if _on_platform(x):
        return _wrap(x, device, x.unsafe_buffer_pointer())
    x = x.resolve_conj().resolve_neg().contiguous() if _is(x, "torch", "Tensor") else x
    capsule = x.__dlpack__(stream=None if device.place == "cpu" else LEGACY_STREAM)
    tensor = c.c_void_p(_capsule_pointer(capsule, b"dltensor"))
    array = Handle(lib.xj_array_free, lib.xj_array_from_dlpack_unversioned, device, tensor)
    _rename_capsule(capsule, _USED)
    return array


def to_numpy(array: Handle) -> np.ndarray[Any, Any]:
    x = np.empty(lib.xj_array_shape(array).extents(), numpy_dtype(lib.xj_array_dtype(array)))
    check(lib.xj_array_to_host(array, c.c_void_p(x.ctypes.data), c.c_size_t(x.nbytes)))
    return x


def copy_into(x: Any, array: Handle) -> None:
    """Fills x from an array on another device."""
    host = to_numpy(array)
    check(lib.xj_array_write(share(x, open_device(place_of(x))), c.c_void_p(host.ctypes.data),
                             c.c_size_t(host.nbytes)))


@functools.cache
def _jax_zeros() -> Any:
    """Being compiled, it gives memory that no other array shares."""
    jax = sys.modules["jax"]
    return jax.jit(jax.numpy.zeros, static_argnums=(0, 1))


def new_like(model: Any, code: int, shape: tuple[int, ...]) -> Any:
    """An array for a result to be written to: of the library and device of `model`, or else NumPy's."""
    if _is(model, "torch", "Tensor"):
        return model.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype_name(code)))
    if _is(model, "jax", "Array"):
        jax = sys.modules["jax"]
        with jax.enable_x64(True), jax.default_device(next(iter(model.devices()))):
            return _jax_zeros()(shape, numpy_dtype(code)).block_until_ready()
    return np.empty(shape, numpy_dtype(code))
