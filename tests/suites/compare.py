"""Running a call, and comparing two results."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

TOLERANCE = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float64: 1e-6, torch.complex128: 1e-6}
Result = list[Any] | str  # What torch returns, or the message that it raises.
Call = tuple[Any, dict[str, Any]]  # Arguments by position, and by name.


def run(model: Any, call: Call) -> list[Any]:
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, call)
    return [leaf for leaf in tree_leaves(model(*args, **kwargs)) if leaf is not None]


def difference(got: list[Any], want: list[Any], tolerance: float, strict: bool = True) -> str:
    """How two results differ, relative to each tensor's largest finite element; '' if they do not."""
    try:
        for g, w in zip(map(torch.as_tensor, got), map(torch.as_tensor, want), strict=True):
            inexact = w.numel() and (w.is_floating_point() or w.is_complex())
            scale = w.abs().double().nan_to_num(0, 0, 0).max().item() if inexact else 0
            limit = scale * max(tolerance, TOLERANCE.get(w.dtype, 1e-4) * strict)
            torch.testing.assert_close(g, w, rtol=0, atol=limit, equal_nan=True, check_dtype=strict)
    except (AssertionError, ValueError) as error:
        return str(error)
    return ""
