"""Checks the form of an input list. What its entries mean depends on the model's types, so the library reads them."""

import numbers
from collections.abc import Mapping
from typing import Any

from ._native import Error

MAX_DEPTH = 20


def plain_entries(inputs: Any) -> list[tuple[str, Any]]:
    """The entries, with nothing in their shapes but None, ints, strings, tuples and dicts."""
    if not isinstance(inputs, list):
        raise Error(f"the input list must be a list of (name, shape) pairs, not a {type(inputs).__name__}")
    entries = []
    for index, entry in enumerate(inputs):
        if not (isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str)):
            raise Error(f"entry {index} of the input list must be a (name, shape) pair, not {entry!r}")
        entries.append((entry[0], _plain(entry[1], entry[0], 0)))
    return entries


def dtype_name(value: Any) -> str | None:
    """The name of a dtype of NumPy's or torch's, and None for anything else."""
    import numpy as np  # Not at the top, which would slow the start of the `unjit` command.

    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return str(np.dtype(value).name)
    is_torch = (type(value).__module__, type(value).__name__) == ("torch", "dtype")
    return str(value).removeprefix("torch.") if is_torch else None


def _plain(value: Any, name: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise Error(f"the input list's entry `{name}` nests too deep")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(_plain(item, name, depth + 1) for item in value)
    if isinstance(value, Mapping):
        return {_plain(key, name, depth + 1): _plain(item, name, depth + 1) for key, item in value.items()}
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if dtype := dtype_name(value):
        return dtype
    given = f"an array of shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else repr(value)
    raise Error(f"the input list's entry `{name}`: {given} is neither a size (an int, a name or None) nor a dtype")
