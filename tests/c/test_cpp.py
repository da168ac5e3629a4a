"""Holds unjit/torch.hpp to libtorch: parity.cpp must print on the one what it printed on the other.

libtorch's headers take long to compile, so parity.txt keeps its output. UPDATE_EXPECT=1 writes that again.
"""

import math
import os
import subprocess
from enum import Enum
from pathlib import Path

import torch
from installed import WARNINGS, build, printed
from torch import Tensor, nn

SOURCE = Path(__file__).with_name("parity.cpp")
EXPECTED = SOURCE.with_suffix(".txt")


class Shade(Enum):
    LIGHT = 1
    DARK = 2


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.stiffness = nn.Parameter(torch.tensor([2.0, 3.0], dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(2, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return self.stiffness * (x + self.shift) ** 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.field, self.calls = Field(), 0

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        assert gain >= 0
        self.calls += 1
        return self.field(x) * gain

    @torch.jit.export
    def echo(
        self,
        states: list[Tensor],
        counts: dict[str, int],
        pair: tuple[float, str],
        nothing: Tensor | None,
        ints: list[int],
        device: torch.device,
    ):
        return states, counts, pair, nothing, ints, device

    @torch.jit.export
    def shade(self) -> Shade:
        return Shade.DARK

    @torch.jit.export
    def is_dark(self, shade: Shade) -> bool:
        return shade == Shade.DARK


def on_libtorch(model: Path) -> str:
    root, program = Path(torch.__file__).parent, model.with_name("on_libtorch")
    libtorch = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-ltorch_cpu", "-lc10"]
    subprocess.run(["c++", "-std=c++20", "-DWITH_LIBTORCH", SOURCE, "-o", program, *libtorch], check=True)
    return subprocess.check_output([program, model], text=True)


def is_same(got: str, want: str) -> bool:
    try:
        return math.isclose(float(got), float(want), rel_tol=2e-5)
    except ValueError:
        return got == want


def test_a_program_prints_what_it_does_on_libtorch(prefix, tmp_path):
    model = tmp_path / "model.pt"
    torch.jit.script(Model()).save(str(model), _extra_files={"notes": "read"})
    if os.environ.get("UPDATE_EXPECT"):
        EXPECTED.write_text(on_libtorch(model))
    ours = printed(build(prefix, ["c++", "-std=c++17", *WARNINGS], SOURCE), model)
    differences = [
        (got, want)
        for got, want in zip(ours.splitlines(), EXPECTED.read_text().splitlines(), strict=True)
        if len(got.split()) != len(want.split()) or not all(map(is_same, got.split(), want.split()))
    ]
    assert differences == []
