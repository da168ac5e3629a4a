"""Finds NVIDIA's libraries among the installed packages, and borrows other libraries' tensors on a GPU."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from ._native import CudaArray, Error, current_stream, suggest_folders

#: DLPack's numbers for a CUDA device's memory, for a stream, and for a consumer that needs no ordering.
CUDA, LEGACY_DEFAULT_STREAM, NO_STREAM = 2, 1, -1


@cache
def find_libraries() -> None:
    """The wheels for CUDA 13 share a folder, but for cuDNN's. Those for CUDA 12 have one each."""
    roots = [Path(entry, "nvidia").absolute() for entry in sys.path if entry and isinstance(entry, str)]
    suggest_folders([root / package / "lib" for root in roots for package in ("cu13", "cuda_nvrtc", "cublas", "cudnn")])


def device_name(device: Any) -> str:
    name = "cpu" if device is None else f"cuda:{device}" if type(device) is int else str(device)
    if name.startswith("cuda"):
        find_libraries()
    return name


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == CUDA


def capsule_of(value: Any) -> Any:
    """On a GPU, the producer makes the call's stream wait for the work that writes the tensor."""
    find_libraries()
    # All of unjit's own work runs in order, whatever the streams.
    stream = NO_STREAM if isinstance(value, CudaArray) else current_stream() or LEGACY_DEFAULT_STREAM
    options = {"stream": stream} if is_on_gpu(value) else {}
    try:
        try:
            return value.__dlpack__(**options, max_version=(1, 0))
        except TypeError:
            return value.__dlpack__(**options)
    except (BufferError, RuntimeError) as error:
        raise Error(f"a tensor argument must be dense, and pass through DLPack ({error})") from None
