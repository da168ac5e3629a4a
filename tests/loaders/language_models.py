"""Models that between them use every form that `torch.jit.save` prints or pickles."""

import enum
from typing import Any, Final, NamedTuple, Optional, Union

import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn import quantized

CPU = torch.device("cpu")
Maybe = Optional[Tensor]  # noqa: UP045 (TorchScript resolves only this spelling in a NamedTuple)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Gain(enum.Enum):
    LOW = 0.5
    HIGH = 2.5


class Pair(NamedTuple):
    first: Tensor
    second: Maybe = None


class Counter:
    def __init__(self, start: int):
        self.count = start

    def __enter__(self) -> int:
        self.count += 10
        return self.count

    def __exit__(self, kind: Any, value: Any, trace: Any) -> None:
        self.count -= 1

    @property
    def doubled(self) -> int:
        return 2 * self.count

    @staticmethod
    def halved(value: float) -> float:
        return value / 2


class Constants(nn.Module):
    rate: Final[int] = 16000
    window: Final[tuple[int, float]] = (3, -0.0)

    def forward(self, x: Tensor, sizes: tuple[int, int] = (3, 2), on: torch.device = CPU):
        numbers = [float("inf"), -float("inf"), -0.0, 1e-300, 1e300, 0.1, 123456789012.5]
        texts = ['quote " and \\ and \t', "naïve ☃"]
        wide = (-4611686018427387905, 1099511627776)
        return x.to(on) * (1.5 - 2j), x.view(sizes), numbers, texts, wide, self.window, self.rate, ()


class Attributes(nn.Module):
    table: dict[str, list[Tensor]]
    nothing: list[int]
    maybe: list[Maybe]
    pair: Pair

    def __init__(self):
        super().__init__()
        base = torch.arange(12.0)
        self.register_buffer("strided", base.view(3, 4).t()[1:3])
        self.register_buffer("conjugate", torch.complex(base[:3], base[3:6]).conj())
        self.register_buffer("negative", torch.complex(base[:3], base[6:9]).conj().imag)
        self.register_buffer("hollow", torch.zeros(0, 3))
        self.table, self.nothing, self.maybe = {"é": [base, base[2:]]}, [], [None, base[1]]
        self.colour, self.pair, self.counter = Colour.BLUE, Pair(base, None), Counter(3)
        self.scalars = (True, 2**40, -1.5, 1 - 2j, CPU)
        self.flags, self.ratios = [True, False], [0.5]

    def forward(self, x: Tensor):
        tensors = [x + self.strided, x * self.conjugate, x + self.negative, self.hollow, self.pair.first]
        rest = (self.colour.name, self.counter.doubled, self.scalars[:4], self.flags, self.ratios)
        return tensors, self.table, self.nothing, self.maybe, rest


def describe(value: Union[int, str, list[int], None]) -> int:  # noqa: UP007
    if value is None:
        return -1
    if isinstance(value, list):
        return len(value)
    return value if isinstance(value, int) else ord(value[0])


def size_of(value: Any) -> int:
    if isinstance(value, (int, float)):
        return 1
    return value.numel() if isinstance(value, Tensor) else 0


class Types(nn.Module):
    def forward(self, x: Tensor, gain: Gain = Gain.HIGH):
        pair = Pair(x * gain.value, x if bool(x.sum() > 0) else None)
        second = pair.second
        if second is not None:
            x = x + second
        rows: list[list[float]] = x.tolist()
        choice: Union[int, str] = 3  # noqa: UP007
        if x.size(0) < 5:
            choice = "a"
        kinds = [describe(None), describe([1, 2]), describe(choice), size_of(x), size_of(2.0), size_of("")]
        colour = Colour.RED if x.dim() == 2 else Colour.BLUE
        low, high = sorted([rows[1][0], rows[0][0]])
        return pair, kinds, colour.value, colour == Colour.RED, (low, high, 7.0)[x.dim()], x[0, 0].item() + 1


class Control(nn.Module):
    def forward(self, x: Tensor):
        best: Maybe = None
        a, b, seen = 0, 1, {"start": 0}
        while True:
            a, b = b, a + b
            if b % 2 == 0:
                continue
            if b > 40:
                break
            for index, row in enumerate(x):
                seen[f"{b}/{index}"] = a
                if best is None or bool(row.sum() > best.sum()):
                    best = row * b
        del seen["start"]
        counter = Counter(a)
        with counter as inside:
            b += inside
        assert best is not None
        return best, a, b, seen, counter.doubled, Counter.halved(3.0)


def scaled(x: Tensor, by: float) -> tuple[Tensor, str]:
    if by > 1:
        x = torch.jit.wait(torch.jit.fork(torch.mul, x, by))
    return x, "a text that is too long to be printed where it is used"


class Forks(nn.Module):
    def forward(self, x: Tensor):
        futures = [torch.jit.fork(scaled, x + step, 0.75 * step) for step in range(3)]
        return [torch.jit.wait(future) for future in futures]


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


def shift_input(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] + 1,)


def scale_output(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output * inputs[0]


class Submodules(nn.Module):
    def __init__(self):
        super().__init__()
        self.choices = nn.ModuleDict({"soft max": nn.Softmax(-1), "tanh": nn.Tanh()})
        self.hooked = nn.Linear(3, 3)
        self.hooked.register_forward_pre_hook(shift_input)
        self.hooked.register_forward_hook(scale_output)

    def forward(self, x: Tensor):
        layer: Layer = self.choices["soft max" if x.size(0) == 2 else "tanh"]
        return layer.forward(self.hooked(x))


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.loads = torch.arange(3.0), 0

    @torch.jit.export
    def __getstate__(self) -> tuple[Tensor, int, bool]:
        return self.weight.flip(0), self.loads, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, int, bool]) -> None:
        self.weight, self.loads, self.training = state[0].flip(0), state[1] + 1, state[2]

    def forward(self, x: Tensor):
        return x * self.weight + self.loads


def embedding_bag(qconfig) -> nn.Module:
    table = nn.EmbeddingBag(4, 6, mode="sum", include_last_offset=True)
    table.qconfig = qconfig
    return quantized.EmbeddingBag.from_float(table)


class Packed(nn.Module):
    """Each kind of packed weight. Freezing moves them from attributes to constants."""

    def __init__(self):
        super().__init__()
        self.half_linear = quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 4)), dtype=torch.float16)
        self.recurrent = quantization.quantize_dynamic(nn.Sequential(nn.GRU(3, 4)))[0]
        self.table = embedding_bag(quantization.float_qparams_weight_only_qconfig)
        self.volume = quantized.Conv3d(1, 2, (1, 2, 2), stride=(1, 1, 2), padding=(0, 1, 1))
        self.line = quantized.Conv1d(1, 2, 2, dilation=2)
        for layer in (self.volume, self.line):
            weight = torch.quantize_per_tensor(torch.rand(layer.weight().shape) - 0.5, 1 / 64, 0, torch.qint8)
            layer.set_weight_bias(weight, torch.rand(2))
            layer.scale, layer.zero_point = 1 / 16, 64

    def forward(self, x: Tensor):
        levels = torch.quantize_per_tensor(x, 1 / 16, 64, torch.quint8)
        convolved = self.volume(levels.view(1, 1, 1, 2, 3)).dequantize(), self.line(levels.view(1, 1, 6)).dequantize()
        bags = self.table(torch.tensor([3, 0, 1]), torch.tensor([0, 2, 3]))
        return self.half_linear(x), self.recurrent(x.unsqueeze(1))[0], bags, convolved


MODELS = {
    **{
        model.__name__: lambda model=model: torch.jit.script(model().eval())
        for model in (Constants, Attributes, Types, Control, Forks, Submodules, Restored, Packed)
    },
    "FrozenPacked": lambda: torch.jit.freeze(torch.jit.script(Packed().eval())),
}
