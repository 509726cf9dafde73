"""Passes a NumPy array into xjit and back through DLPack, and prints what arrives."""

import ctypes
import sys

import numpy as np

xjit = ctypes.CDLL(sys.argv[1])
python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_New.restype = ctypes.py_object
FRESH, USED = ctypes.c_char_p(b"dltensor"), ctypes.c_char_p(b"used_dltensor")
device, array, tensor = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()


class Exported:
    def __dlpack__(self, **options):
        assert xjit.xj_array_to_dlpack_unversioned(array, ctypes.byref(tensor)) == 0
        return python.PyCapsule_New(tensor, FRESH, None)

    def __dlpack_device__(self):
        return (1, 0)


original = np.arange(6, dtype=np.int16).reshape(2, 3)
capsule = ctypes.py_object(original.__dlpack__())
theirs = ctypes.c_void_p(python.PyCapsule_GetPointer(capsule, FRESH))
python.PyCapsule_SetName(capsule, USED)
assert xjit.xj_device_open_versioned(0, b"cpu", None, ctypes.byref(device)) == 0
assert xjit.xj_array_from_dlpack_unversioned(device, theirs, ctypes.byref(array)) == 0
returned = np.from_dlpack(Exported())
xjit.xj_array_free(array)
print(returned.tolist(), returned.dtype, np.shares_memory(original, returned))
