"""Random nests of loops that swap, share and retype what they carry, as a plan's values share registers."""

import os
import random

import pytest
import torch
from harness import check

# Among more programs, about 1 in 250 fails because PyTorch's own interpreter loses a value.
PROGRAMS = int(os.environ.get("UNJIT_TEST_PROGRAMS", "40"))
NAMES = {"int": "abc", "float": "uv", "bool": "pq", "Tensor": "xyz", "Optional": "o"}
# Every number stays small and exact, and any two tensors broadcast.
# No expression may narrow the type of `o`, since TorchScript would then refuse to assign to it.
EXPRESSIONS = {
    "int": ["({int} + {int}) % 7", "{int} - 1", "2", "{Tensor}.dim()", "{Tensor}.element_size()", "int({bool})"],
    "float": ["{float} + 0.5", "float({int})", "min({float}, {float})", "{float} if {bool} else 1.0"],
    "bool": [
        "{int} < {int}",
        "not {bool}",
        "{bool} and {bool}",
        "[o][0] is None",
        "{Tensor}.is_floating_point()",
        "True",
    ],
    "Tensor": [
        "({Tensor} + {Tensor}).clamp(-9, 9)",
        "{Tensor} + {float}",
        "{Tensor}.long()",
        "{Tensor}.double()",
        "{Tensor}.amax()",
        "{Tensor}.reshape(1, -1)",
        "{Tensor}.add_(1)",
        "torch.full([3], {int})",
        "{Tensor} if o is None else o",
    ],
    "Optional": ["{Tensor} if {bool} else None", "None if {int} < 2 else {Tensor}"],
}
START = """\
def forward(a: int, b: int, u: float, p: bool, x: Tensor, y: Tensor):
    c, v, q, z, seen = 1, 0.5, not p, x + 1, [a]
    o: Optional[Tensor] = None
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def __getitem__(self, kind):
        return self.random.choice(NAMES[kind])

    def expression(self, kind):
        return self[kind] if self.random.random() < 0.3 else self.random.choice(EXPRESSIONS[kind]).format_map(self)

    def statement(self, depth, in_loop):
        choice, kind = self.random.random(), self.random.choice(["int", "int", "Tensor", *NAMES])
        if depth < 4 and choice < 0.4 - depth / 20:
            return self.loop(depth) if self.random.random() < 0.55 else self.branch(depth, in_loop)
        if choice < 0.55 and kind != "Optional":
            first, second = self.random.sample(NAMES[kind], 2)
            return [f"{first}, {second} = {self.expression(kind)}, {first}"]
        if in_loop and choice > 0.94:
            return [f"if {self.expression('bool')}:", f"    {self.random.choice(['break', 'continue'])}"]
        if choice > 0.88:
            return [f"seen.append({self.expression('int')})"]
        return [f"{self[kind]} = {self.expression(kind)}"]

    def branch(self, depth, in_loop):
        lines = [f"if {self.expression('bool')}:", *self.block(depth, in_loop)]
        return [*lines, "else:", *self.block(depth, in_loop)] if self.random.random() < 0.5 else lines

    def loop(self, depth):
        self.loops += 1
        index = f"i{self.loops}"
        if self.random.random() < 0.5:
            head = [f"for {index} in range({self.random.choice(['3', self['int']])}):"]
        else:
            head = [f"{index} = 0", f"while {index} < 3 and ({self.expression('bool')}):", f"    {index} += 1"]
        last = [f"    {self['int']} = {index}"] if self.random.random() < 0.3 else []
        return [*head, *self.block(depth, True), *last]

    def block(self, depth, in_loop):
        count = self.random.randint(1, 4) if depth else 8
        return [f"    {line}" for _ in range(count) for line in self.statement(depth + 1, in_loop)]

    def write(self):
        # A value that is not returned may end early.
        results = self.random.sample("".join(NAMES.values()), self.random.randint(1, 8))
        return START + "\n".join([*self.block(0, False), f"    return seen, {', '.join(results)}"])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops(seed):
    source = Writer(seed).write()
    print(source)
    x, y = torch.tensor([1, -2, 3]), torch.tensor([[0.5, 2.0, -1.0]])
    check(source, (2, 3, 1.5, True, x, y), (0, 1, -1.0, False, y, x), (3, 0, 0.0, False, x, x[0]))
