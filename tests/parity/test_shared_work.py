"""Repeated values and loop invariants are computed once, unless a program could tell."""

import torch
from harness import Call, check


def test_equal_values_that_are_written_stay_apart():
    source = """
    def forward(x: Tensor):
        a, b, c, d = x.exp(), x.exp(), x.softmax(0), x.softmax(0)
        a[0] = 1.0
        return a, b, c, d, x.flip(0) is x.flip(0)
    """
    check(source, Call((torch.randn(3),)))


def test_a_value_is_computed_anew_after_a_write_to_its_input():
    source = """
    def forward(x: Tensor):
        y = x * 2
        before, own = x.softmax(0), y.cumsum(0)
        x[0] += 1.0
        y[1] += 1.0
        return before, x.softmax(0), own, y.cumsum(0)
    """
    check(source, Call((torch.randn(3),)))


def test_an_invariant_runs_only_if_its_loop_does():
    source = """
    def forward(x: Tensor, memory: Tensor, turns: int):
        steps = [x]
        for turn in range(turns):
            keys, fresh = (memory @ memory).tanh(), torch.zeros_like(x)
            for _ in range(turn):
                fresh += (keys + memory.t()).softmax(0)[0]
            x = x @ keys + fresh
            steps.append(x)
        return torch.stack(steps)
    """
    x, square, unfit = torch.randn(3), torch.randn(3, 3), torch.randn(3, 2)
    check(source, Call((x, square, 3)), Call((x, unfit, 0)), Call((x, unfit, 1), raises=True))


def test_slices_of_layers():
    class Head(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Sequential(torch.nn.LayerNorm(4), torch.nn.Linear(4, 6), torch.nn.Tanh())

        def forward(self, x):
            return self.head(x)[:, -1], self.head(x)[..., 1:, :], self.head(x)[..., 2], self.head(x)[1:][0]

    check(Head(), Call((torch.randn(2, 5, 4),)), Call((torch.randn(2, 4),)))
