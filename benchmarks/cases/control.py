"""Loops of small steps, where dispatch is the cost."""

import torch
from suite import Case, case
from torch import Tensor, nn


@case("control/scalar_loop")
def scalar_loop() -> Case:
    @torch.jit.script
    def run(start: int, limit: int) -> int:
        steps = 0
        for first in range(start, limit):
            n = first
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
        return steps

    return Case(run, (1, 400))


class NormCell(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.ih, self.hh = nn.Linear(size, 4 * size), nn.Linear(size, 4 * size)
        self.gates, self.cell = nn.LayerNorm(4 * size), nn.LayerNorm(size)

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        i, f, g, o = self.gates(self.ih(x) + self.hh(state[0])).chunk(4, 1)
        c = self.cell(f.sigmoid() * state[1] + i.sigmoid() * g.tanh())
        return o.sigmoid() * c.tanh(), c


class NormLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.ModuleList(NormCell(64) for _ in range(2))

    def forward(self, x: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        states = torch.jit.annotate(list[tuple[Tensor, Tensor]], [])
        for cell in self.cells:
            state, steps = (torch.zeros_like(x[0]), torch.zeros_like(x[0])), []
            for step in x.unbind(0):
                state = cell(step, state)
                steps.append(state[0])
            x = torch.stack(steps)
            states.append(state)
        return x, states


@case("control/handwritten_lstm")
def handwritten_lstm() -> Case:
    return Case(torch.jit.script(NormLstm()), (torch.randn(50, 1, 64),), tol=1e-3)
