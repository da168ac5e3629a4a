"""Another library's arrays on the simulated GPU, which speak DLPack through ctypes."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object, pythonapi
from typing import NamedTuple

import numpy as np
import raw_cuda

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class Description(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class Managed(ctypes.Structure):
    _fields_ = [("tensor", Description), ("manager", c_void_p), ("deleter", ctypes.PYFUNCTYPE(None, c_void_p))]


class Versioned(ctypes.Structure):
    _fields_ = [("version", c_uint32 * 2), ("unused", c_void_p * 2), ("flags", c_uint64), ("tensor", Description)]


new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(c_int32, py_object, ctypes.c_char_p)(("PyCapsule_SetName", pythonapi))
PLAIN, VERSIONED, USED = b"dltensor", b"dltensor_versioned", b"used_dltensor"


class Foreign:
    """A view of device memory. Strides and the offset count elements. `asked_for` is the last consumer's stream."""

    def __init__(self, address, dtype, shape, strides=None, offset=0, read_only=False, versioned=True):
        self.address, self.dtype, self.shape, self.versioned = address, np.dtype(dtype), shape, versioned
        sizes, steps = ((c_int64 * len(shape))(*counts) if counts else None for counts in (shape, strides))
        kind = CODES[self.dtype.kind], self.dtype.itemsize * 8, 1
        self.tensor = Description(address, (2, 0), len(shape), *kind, sizes, steps, offset * self.dtype.itemsize)
        self.managed = Versioned((1, 0), flags=read_only, tensor=self.tensor) if versioned else Managed(self.tensor)

    @classmethod
    def of(cls, array, **settings):
        raw_cuda.use_device(0)
        return cls(raw_cuda.upload(array), array.dtype, array.shape, **settings)

    def numpy(self):
        return raw_cuda.download(self.address, self.shape, self.dtype)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream, **newer):
        self.asked_for = stream
        if newer and not self.versioned:
            raise TypeError("this producer is older than DLPack 1")
        return new_capsule(ctypes.addressof(self.managed), VERSIONED if self.versioned else PLAIN, None)


def take(array, **settings) -> Managed:
    """Consumes an array's capsule. The caller must `release` the result."""
    capsule = array.__dlpack__(**settings)
    managed = Managed.from_address(capsule_pointer(capsule, PLAIN))
    rename_capsule(capsule, USED)
    return managed


def release(managed: Managed) -> None:
    managed.deleter(ctypes.addressof(managed))


class Counts(NamedTuple):
    """`launches` are the kernels and library calls that were not in a graph."""

    kernels: int
    library_calls: int
    launches: int
    graph_launches: int
    graphs_made: int
    nodes_changed: int
    uploads: int
    downloads: int
    allocations: int
    waits: int


def counted(work):
    """The result of `work`, and what the simulated driver did for it."""
    before, after = ((c_uint64 * len(Counts._fields))() for _ in range(2))
    read = raw_cuda.library("UNJIT_CUDA_DRIVER").simulated_gpu_counts
    read(before)
    result = work()
    read(after)
    return result, Counts(*(new - old for old, new in zip(before, after, strict=True)))


def kernels_of(work) -> list[tuple[str, int]]:
    """The name and the blocks of each kernel that `work` queues."""
    text = ctypes.c_char_p()
    raw_cuda.call("simulated_gpu_kernels", ctypes.byref(text))
    work()
    raw_cuda.call("simulated_gpu_kernels", ctypes.byref(text))
    return [(name, int(blocks)) for name, blocks in map(str.split, text.value.decode().splitlines())]
