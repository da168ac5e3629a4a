"""The parts of the language that call back into a model's classes, or that depend on a value's type or identity."""

import enum
from typing import Any

import pytest
import torch
from harness import Call, assert_same, check, check_expression, saved
from torch import Tensor, nn
from torch.nn import functional as F

import unjit

LOADERS = pytest.mark.parametrize("loader", ["native", "tch"])


class Speed(enum.Enum):
    FAST = 1
    inf = 2


class Size(enum.Enum):
    FAST = 1


class Settings(nn.Module):
    def __init__(self):
        super().__init__()
        self.speed, self.inf, self.nan = Speed.FAST, 1e9, 3
        self.like = torch.empty(2, 3, device="meta")
        self.first, self.second = [1, 1], [1, 1]

    def forward(self, x: Tensor):
        either: Speed | Size = self.speed
        if x.size(0) > 2:
            either = Size.FAST
        texts = str(self.speed), "{} {}".format([Size.FAST], either)  # noqa: UP032
        tests = self.speed == Size.FAST, self.speed == Speed.FAST, isinstance(either, Speed), self.first is self.second
        return texts, tests, x[: self.like.size(0)] * self.inf + self.nan


@LOADERS
def test_enums_meta_tensors_and_attributes_with_the_names_of_numbers(loader):
    check(Settings(), torch.randn(2), torch.randn(4), loader=loader)


def test_the_elements_of_a_meta_tensor_cannot_be_read():
    with pytest.raises(unjit.Error, match="meta device"):
        _ = unjit.load(saved(Settings())).like


def test_identity():
    check_expression("[1, 1] is [1, 1], [n] is [n]", n=1)
    model, x = unjit.load(saved("def forward(a: Tensor, b: Tensor):\n    return a is b")), torch.ones(2)
    assert [model(x, x), model(x, x.view(2)), model(x, x.clone())] == [True, False, False]
    assert model(array := x.numpy(), array) and not model(array, array[:])


def which(items: list[int] | list[Tensor] | dict[str, int] | dict[str, float]) -> int:
    if isinstance(items, list[int]):
        return 1
    if isinstance(items, dict[str, float]):
        return 2
    return 3


def test_an_empty_container_keeps_its_type():
    def forward(x: Tensor):
        floats: dict[str, float] = {}
        ints: dict[str, int] = {}
        return which(x.unbind()), which(x.size()[1:]), which(floats), which(ints)

    check(forward, torch.ones(0), torch.ones(2, 2))


class Busy:
    def __init__(self, depth: Tensor, step: int):
        self.depth, self.step = depth, step

    def __enter__(self):
        self.depth.mul_(2).add_(self.step)

    def __exit__(self, kind: Any, value: Any, trace: Any):
        self.depth.sub_(self.step).mul_(3)


class Guarded(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("depth", torch.ones(()))

    def forward(self, x: Tensor):
        with Busy(self.depth, 1):  # noqa: SIM117
            with Busy(self.depth, 5):
                y = x[3] * self.depth
        return y


def test_exit_runs_when_the_block_raises():
    check(Guarded(), torch.ones(4), Call((torch.ones(2),), raises=True), torch.ones(4))


def doubled(x: Tensor) -> Tensor:
    return x.mul_(2) + 0


@LOADERS
def test_an_awaitable_runs_once_when_it_is_waited_for(loader):
    def forward(x: Tensor):
        later = torch.jit._awaitable(doubled, x)
        x.add_(1)
        return torch.jit._awaitable_wait(later), torch.jit._awaitable_wait(later)

    check(forward, torch.randn(3), loader=loader)


class Ranked:
    def __init__(self, score: float, index: int):
        self.score, self.index = score, index

    def __lt__(self, other: "Ranked") -> bool:
        return self.score < other.score


@pytest.mark.parametrize("count", [0, 1, 2, 37])
def test_objects_sort_by_their_own_order(count):
    def forward(x: Tensor):
        beam = [Ranked(float(x[i]), i) for i in range(x.size(0))]
        rising = [item.index for item in sorted(beam)]
        beam.sort(reverse=True)
        return rising, [item.index for item in beam]

    check(forward, torch.randn(count))


def test_a_string_is_its_bytes():
    parts = "[ord(byte) for byte in text], len(text[:3] + 'x'), '{}{}'.format(text[:3], text[3:]), ''.join(list(text))"
    check_expression(f"{parts}, ord(chr(200)), text[:3] in text, text.find(text[3:])", text="naïve 音")
    with pytest.raises(unjit.Error, match="cut inside a character"):
        unjit.load(saved("def forward(text: str):\n    return text[:3]"))("naïve")


@pytest.mark.parametrize("sizes", [(), (0,), (3,), (2, 0), (3, 2), (2, 30), (2, 2, 15), (2, 3, 2, 1)])
def test_a_tensor_as_text(sizes):
    x = torch.randn(sizes)
    samples = [x, x * 1e-7, x * 1e7, x.double() ** 9, (x * 99).long(), x > 0, x / (x > 0), (x * 1e12).round()]
    check("def forward(x: Tensor):\n    return str(x), '{}'.format([x])", *samples)


def test_a_dict_keeps_its_order_through_writes_and_deletions():
    source = """
    def forward(n: int):
        table = {1: 0, 2: 0, 1: 1}
        for i in range(n):
            table[i * 7 % 11] = i
            if i % 3 == 0 and i % 5 in table:
                del table[i % 5]
        table.update({2: -1, 40: 0})
        return table
    """
    check(source, 0, 30)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.LayerNorm(4)

    def forward(self, x: Tensor):
        with torch.autocast("cpu"):
            low = self.first(x)
            rest = self.norm(low), low.softmax(1), low.sum(), low + 1, low.relu()
            with torch.autocast("cpu", enabled=False):
                exact = self.first(x)
            with torch.autocast("cuda"):
                still_low = self.second(x)
        with torch.autocast("cpu", dtype=torch.float16), torch.autograd.profiler.record_function("tail"):
            half = x @ x.t()
        return low, rest, exact, still_low, half, self.second(x)


@LOADERS
@pytest.mark.parametrize("freeze", [False, True])
def test_autocast_follows_the_default_executor(loader, freeze):
    module, x = torch.jit.script(Mixed().eval()), torch.randn(3, 4)
    module = torch.jit.freeze(module) if freeze else module
    got, want = unjit.load(saved(module), loader=loader)(x), module(x)
    dtypes = [[y.dtype for y in torch.utils._pytree.tree_leaves(results)] for results in (got, want)]
    assert dtypes[0] == dtypes[1] and got[0].dtype == torch.bfloat16
    assert_same(got, want, tol=2e-2)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.Dropout())

    def forward(self, x: Tensor, valid: Tensor):
        nested = self.layer(torch._nested_tensor_from_mask(x, valid))
        return (F.gelu(self.head(nested)) + nested).to_padded_tensor(0.0), nested.is_nested


def test_a_nested_tensor_passes_through_layers_that_work_row_by_row():
    check(Packed(), (torch.randn(2, 5, 8), torch.arange(5) < torch.tensor([[4], [2]])), tol=1e-4)


def test_initializers():
    def forward(x: Tensor):
        return nn.init.constant_(x.clone(), 0.5), nn.init.zeros_(x.clone()), nn.init.ones_(x.clone())

    check(forward, torch.randn(2, 3))
