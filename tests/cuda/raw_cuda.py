"""NVRTC and the simulated driver through ctypes, with nothing of unjit in between."""

import ctypes
import functools
import os
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

needs_simulated_gpu = pytest.mark.skipif(
    "SIMULATED_GPU_LOG" not in os.environ, reason="run it under scripts/with-simulated-gpu"
)
needs_gpu = pytest.mark.skipif(
    "SIMULATED_GPU_LOG" not in os.environ and "cuda" not in os.environ.get("UNJIT_TEST_DEVICES", ""),
    reason="run it under scripts/with-simulated-gpu or scripts/gpu-check",
)


class Fault(Exception):
    pass


@functools.cache
def library(variable: str) -> ctypes.CDLL:
    return ctypes.CDLL(os.environ[variable])


def call(name: str, *arguments) -> None:
    driver = library("UNJIT_CUDA_DRIVER")
    if code := getattr(driver, name)(*arguments):
        title, detail = c_char_p(), c_char_p()
        driver.cuGetErrorName(code, byref(title))
        driver.cuGetErrorString(code, byref(detail))
        raise Fault(f"{title.value.decode()}: {detail.value.decode()}")


def result_of(name: str, *arguments) -> c_uint64:
    result = c_uint64()
    call(name, byref(result), *arguments)
    return result


def use_device(ordinal: int) -> None:
    call("cuInit", 0)
    call("cuCtxSetCurrent", result_of("cuDevicePrimaryCtxRetain", ordinal))


def allocate(size: int) -> c_uint64:
    return result_of("cuMemAlloc_v2", c_size_t(size))


def upload(array: np.ndarray) -> c_uint64:
    address = allocate(array.nbytes)
    call("cuMemcpyHtoD_v2", address, array.tobytes(), c_size_t(array.nbytes))
    return address


def download(address: c_uint64, shape, dtype, stream=None) -> np.ndarray:
    """It waits for that stream alone."""
    array = np.empty(shape, dtype)
    call("cuMemcpyDtoHAsync_v2", c_void_p(array.ctypes.data), address, c_size_t(array.nbytes), stream)
    return array


def used_memory() -> int:
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return total.value - free.value


@functools.cache
def compile_to_ptx(source: str) -> bytes:
    nvrtc, program = library("UNJIT_NVRTC"), c_void_p()

    def text(name):
        size = c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
        return buffer.value

    nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"test.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, 1, (c_char_p * 1)(b"--gpu-architecture=compute_75"))
    assert not failed, text("ProgramLog").decode()
    return text("PTX")


def kernel(parameters: str, body: str, before: str = "", attribute: str = "") -> c_uint64:
    """The body knows its thread as `t`, and its place in the grid as `i`."""
    source = f"""{before}
    extern "C" __global__ void {attribute} test({parameters}) {{
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""
    return result_of("cuModuleGetFunction", result_of("cuModuleLoadData", compile_to_ptx(source)), b"test")


def new_stream(blocking: bool = False) -> c_uint64:
    return result_of("cuStreamCreate", 0 if blocking else 1)


def launch(function: c_uint64, *arguments, **sizes) -> None:
    """Runs a kernel, and waits for it."""
    queue(None, function, *arguments, **sizes)
    call("cuStreamSynchronize", None)


def queue(stream, function: c_uint64, *arguments, grid=(1, 1, 1), block=(64, 1, 1), shared=0) -> None:
    packed = b"".join(map(bytes, arguments))
    buffer, size = ctypes.create_string_buffer(packed), c_size_t(len(packed))
    extra = (c_void_p * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), None)
    call("cuLaunchKernel", function, *grid, *block, shared, stream, None, extra)
