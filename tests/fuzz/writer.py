"""Chooses the steps of a program."""

import dataclasses
import re

from .program import NAME, Program
from .sequences import Sequences


class Writer(Sequences):
    def block(self, a):
        """Writes a few steps, and then moves them into a branch or a loop."""
        carried, start, names = self.let(a), len(self.lines), list(self.names)
        self.depth += 1
        result = self.maybe(0.5, self.step, self.maybe(1, self.step, carried))
        self.depth -= 1
        head = self.pick(
            [
                "if flag:",
                "if not flag:",
                "for _ in range(n):",
                "for _ in range(n):",
                f"if {a}.size(0) > 1:",
                f"if {a}.dim() == 4:",
            ]
        )
        body = [*self.lines[start:], f"{carried} = {result}"]
        lines = [*self.lines[:start], head, *(f"    {line}" for line in body)]
        self.scopes, self.lines, self.names = self.run_all(lines), lines, names
        return carried

    def step(self, a):
        common = [
            self.activation,
            self.arithmetic,
            self.view,
            self.view,
            self.other,
            self.write,
            self.norm,
            self.linear,
        ]
        own = {
            "image": [self.convolution] * 5
            + [self.bottleneck, self.branches] * 2
            + [self.pool, self.batch_norm, self.gate],
            "sequence": [self.attention] * 5 + [self.linear] * 2 + [self.norm, self.recurrent],
            "signal": [self.spectrogram] * (30 if a in "xy" else 0) + [self.convolution],
        }
        return self.pick(common + own[self.kind] + [self.block] * (2 if self.depth < 2 else 0))(a)

    def program(self):
        a, length = "x", self.pick([4, 8, 16, 28])
        for _ in range(40):
            if len(self.lines) < length:
                a = self.maybe(1, self.step, a if self.chance(0.85) else self.pick(self.names))
        # A result that is also an inner value of a pattern must keep the pattern from swallowing it.
        text = "\n".join(self.lines)
        unused = [name for name in self.names[2:] if re.findall(NAME, text).count(name) == 1]
        results = list(dict.fromkeys([a, *unused, *self.random.sample(self.names, self.pick([0, 0, 1, 2]))]))
        # PyTorch may refuse these last calls, which were not tried while writing.
        x, y, *_ = self.calls[0]
        wild = [
            self.call(False, 2),
            self.call(True, 1, 0),
            (x[0], y[0], True, 1),
            (x[None], y[None], False, 1),
            (x, y.double(), True, 1),
        ]
        calls = [*self.calls, self.calls[0], *self.random.sample(wild, 3)]
        program = Program(self.lines, results, self.weights, calls, self.pick(["script"] * 3 + ["freeze", "trace"]))
        # A trace's weights are constants, and PyTorch drops some writes to those.
        return dataclasses.replace(program, mode="script") if program.has_state() else program
