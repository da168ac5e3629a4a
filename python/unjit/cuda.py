"""Streams and memory on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _native
from ._cuda import LEGACY_DEFAULT_STREAM

__all__ = ["empty_cache", "stream"]


@contextmanager
def stream(stream: Any) -> Iterator[None]:
    """Inside, this thread's calls queue their work on the stream, and return before it is done.

    It is a stream of torch or CuPy, any object with `__cuda_stream__`, or the handle of a `CUstream`, where 0 is the
    default stream. It must be alive, and on the model's GPU. None makes calls wait again.

    Results on the GPU are ready for later work on that stream. Arguments on the GPU must stay as they are until the
    work is done, as for any kernel there.
    """
    outer = _native.current_stream()
    _native.set_stream(None if stream is None else _handle_of(stream) or LEGACY_DEFAULT_STREAM)
    try:
        yield
    finally:
        _native.set_stream(outer)


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        _, handle = stream.__cuda_stream__()
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or not 0 <= handle < 2**64:
        raise _native.Error(f"{stream!r} is no CUDA stream; pass one of torch or CuPy, or its handle as an int")
    return handle


def empty_cache() -> None:
    """Gives back to the driver the memory that unjit keeps on each GPU for later calls. Deleting a model does too."""
    _native.empty_cache()
