"""Runs the Python functions that JAX's programs call back."""
import ctypes as c
import itertools
import re
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import numpy_dtype
from ._library import HostArray, HostCall

_functions: weakref.WeakValueDictionary[int, Callable[..., Any]] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_thread = threading.local()


class Registry:
    """Stands in for a module's list of callbacks, in which JAX names each by its position.

    These are numbered across the process, and last as long as the executable.
    """

    def __init__(self, keep_alive: Callable[[Any], None]) -> None:
        self.keep_alive, self.latest = keep_alive, -1

    def append(self, function: Callable[..., Any]) -> None:
        self.latest = next(_numbers)
        _functions[self.latest] = function
        self.keep_alive(function)

    def __len__(self) -> int:
        return self.latest + 1


def _view(array: HostArray) -> np.ndarray[Any, Any]:
    dtype, shape = numpy_dtype(array.dtype), array.shape.extents()
    size = dtype.itemsize * int(np.prod(shape))
    return np.ndarray(shape, dtype, (c.c_char * size).from_address(array.data) if size else None)


@c.CFUNCTYPE(None, c.POINTER(HostCall), c.POINTER(c.c_char_p))
def run(pointer: Any, reason: Any) -> None:
    """The plug-in's `call_python`."""
    try:
        call = pointer.contents
        function = _functions[int(re.findall(rb"index = (\d+)", call.config)[0])]
        values = function(*(_view(x).copy() for x in call.operands[: call.operand_count]))
        for result, value in zip(call.results[: call.result_count], values, strict=True):
            _view(result)[...] = value
        reason[0] = None
    except BaseException:
        reason[0] = _thread.reason = traceback.format_exc().encode(errors="replace")
