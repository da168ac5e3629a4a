"""Ties a result to the arguments that require grad, so that `backward` cannot pass the model by."""

from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_map_only

from ._native import Error


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, result: torch.Tensor, *arguments: torch.Tensor) -> torch.Tensor:
        return result.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise Error("unjit computes no gradients; detach the model's arguments, or call it under `torch.no_grad()`")


def join_graph(result: Any, arguments: list[torch.Tensor]) -> Any:
    def join(tensor: torch.Tensor) -> Any:
        return _NoGradient.apply(tensor, *arguments) if tensor.is_floating_point() or tensor.is_complex() else tensor

    return tree_map_only(torch.Tensor, join, result)
