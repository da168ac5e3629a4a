"""Tables of TorchScript expressions, a line each, that draw their arguments from a pool."""

import re

import torch
from harness import check_expression

#: One of each width and kind.
DTYPES = [torch.bool, torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128]


def lines(table: str) -> list[str]:
    return [line.strip() for line in table.strip().splitlines()]


def numbers(dtype: torch.dtype, *sizes: int) -> torch.Tensor:
    """Small whole numbers, which every dtype holds and sums exactly."""
    return torch.randint(4, sizes).to(dtype)


def check_line(expression: str, pool: dict, **options) -> None:
    used = set(re.findall(r"(?<![.\w])\w+\b(?!=[^=])", expression))
    check_expression(expression, **{name: value for name, value in pool.items() if name in used}, **options)
