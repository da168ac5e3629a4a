"""Small models that the tests of the Python module and of the command share."""

import io
import json
import textwrap
from functools import cache
from typing import Final, NamedTuple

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


class Detector(nn.Module):
    """Has every kind of attribute: settings, a constant, tied weights, and state that is written or rebound."""

    width: Final[int]
    mask: Tensor | None
    history: list[Tensor]

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.width, self.threshold, self.gains, self.mask = 3, 0.5, [1.0, 2.0], None
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("last", torch.zeros(3))
        self.calls, self.training_calls, self.history = 0, 0, [torch.ones(3)]

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.norm(self.first(x.view(-1, self.width))).relu()).clamp(min=self.threshold) * self.gains[1]
        mask = self.mask
        if mask is not None:
            y = y * mask
        if self.training:
            self.training_calls += 1
        result = y + self.total + self.last + self.history[-1] + self.calls + self.training_calls
        self.total.add_(y.mean(0))
        self.last, self.calls = y[0] * 2, self.calls + 1
        self.history.append(y[-1] + 1)
        return result

    @torch.jit.export
    def summary(self) -> tuple[Tensor, int]:
        return torch.ones(2) / 3, self.calls

    @torch.jit.export
    def halve(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            tensor.mul_(0.5)


def _seeded(make) -> bytes:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(1)
        return saved(make())


@cache
def accumulator() -> bytes:
    return _seeded(Accumulator)


@cache
def detector() -> bytes:
    return _seeded(Detector)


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


def in_training(module: nn.Module) -> bytes:
    """The file of a module in the mode that it is in, which for a new one is training mode."""
    return torch.jit.script(module).save_to_buffer()


def safetensors_file(tensors: dict[str, Tensor]) -> bytes:
    names, header, data = {torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32"}, {}, b""
    for name, tensor in tensors.items():
        start, data = len(data), data + tensor.view(torch.uint8).numpy().tobytes()
        header[name] = {"dtype": names[tensor.dtype], "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def with_operators(source: str, *schemas: str) -> bytes:
    """A model that calls `torch.ops.mine`'s operators, which have schemas and no implementations."""
    with torch.library._scoped_library("mine", "FRAGMENT") as library:
        for schema in schemas:
            library.define(schema)
        return saved(source)
