"""Small models that the tests of the Python module and of the command share."""

import io
import textwrap
from functools import cache
from typing import NamedTuple

import torch
from harness import saved
from torch import Tensor, nn


class Summary(NamedTuple):
    total: Tensor
    calls: int


class Accumulator(nn.Module):
    """Stateful, with a submodule, a default and a second method."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 3)
        self.register_buffer("total", torch.zeros(3))
        self.calls = 0
        self.label = "sum"

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        assert gain >= 0, "the gain is negative"
        self.total += self.mix(x).sum(0) * gain
        self.calls += 1
        return self.total

    @torch.jit.export
    def summary(self) -> Summary:
        return Summary(self.total, self.calls)


def _seeded(make) -> bytes:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(1)
        return saved(make())


@cache
def accumulator() -> bytes:
    return _seeded(Accumulator)


@cache
def classifier() -> bytes:
    """From images of 3 channels and any size to 5 scores."""
    return _seeded(
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5))
    )


@cache
def script(source: str) -> bytes:
    """A module with this `forward`. A function would do, but saving one drops its defaults."""
    module = torch.jit.script(type("Script", (nn.Module,), {})())
    module.define(textwrap.dedent(source).replace("def forward(", "def forward(self, ").replace(", )", ")") + "\n")
    return saved(module)


IDENTITY = "def forward(x: Tensor):\n    return x.clone()"
ENDLESS = """
def forward(x: Tensor):
    while bool(x.sum() >= 0):
        x = x + 1
    return x
"""


def in_torch(file: bytes):
    return torch.jit.load(io.BytesIO(file))


def with_operators(source: str, *schemas: str) -> bytes:
    """A model that calls `torch.ops.mine`'s operators, which have schemas and no implementations."""
    with torch.library._scoped_library("mine", "FRAGMENT") as library:
        for schema in schemas:
            library.define(schema)
        return saved(source)
