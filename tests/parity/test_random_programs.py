"""Random programs of views, writes, branches and loops give PyTorch's results, with the passes on and off."""

import os
import random

import pytest
import torch
from harness import check

PROGRAMS = int(os.environ.get("UNJIT_TEST_PROGRAMS", "60"))
DTYPES = ["torch.float32", "torch.float32", "torch.float64", "torch.int64", "torch.int32", "torch.uint8", "torch.bool"]

# Every value stays a small multiple of a power of two, so that no rounding decides a comparison.
PURE = [
    "{a} + {b}",
    "{a} - {b}",
    "({a} * {b}).clamp(-50, 50)",
    "{a} * 2",
    "{a} + 0.5",
    "torch.maximum({a}, {b})",
    "torch.where({a} > {b}, {a}, {b} - 1)",
    "{a}.relu()",
    "({a} < 1) & ({b} != 0)",
    "{a}.clone()",
    "{a}.sum({dim}, keepdim=True)",
    "{a}.amax({dim})",
    "torch.cat([{a}, {b}], {dim})",
    "torch.ones([{size}, {size}], dtype={dtype})",
    "torch.zeros_like({a})",
    "torch.conv2d({a}.float()[None], torch.ones(4, 4, 1, 1)).clamp(-50, 50)[0]",
    "{a}.float() @ torch.eye(4)",
]
VIEWS = [
    "{a}",
    "{a}.transpose(0, -1)",
    "{a}.transpose({dim}, -1)",
    "{a}[{index}]",
    "{a}[::2]",
    "{a}[..., 1:3]",
    "{a}.unsqueeze({dim})",
    "{a}.squeeze()",
    "{a}.reshape(-1, {size})",
    "{a}.view(-1, {size})",
    "{a}.flatten()",
    "{a}.contiguous()",
    "{a}.to({dtype})",
    "{a}.diagonal()",
    "{a}.expand_as({b})",
    "{a}.chunk(2, {dim})[-1]",
    "[{a}, {b}][n % 2]",
    "({a} if flag else {b})",
    "kept[-1]",
]
WRITES = [
    "{a}.add_({b}.clone())",
    "{a} += 1",
    "{a}.mul_(-1)",
    "{a}.relu_()",
    "{a}.clamp_(-3, 3)",
    "{a}.copy_({b}.clone())",
    "{a}[{index}] = {size}",
    "{a}[{a} > 1] = 0",
    "{a}.masked_fill_({b} > 0, 1)",
    "{a}.zero_()",
    "{a}.unsqueeze_(0)",
    "{a}.transpose_(0, -1)",
    "torch.add({b}.clone(), 1, out={a}.view_as({b}))",
    "kept.append({a})",
]


class Writer:
    """Grows a program one statement at a time, and keeps those that PyTorch runs on every set of arguments."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        shapes = [self.random.choice([(4, 4), (4, 4), (4,), (4, 1), (4, 4, 4), ()]) for _ in range(2)]
        dtypes = [eval(self.random.choice(DTYPES[:5])) for _ in shapes]
        self.calls = [
            (*(torch.randint(-4, 5, shape).to(dtype) for shape, dtype in zip(shapes, dtypes, strict=True)), flag, n)
            for flag, n in ((True, 2), (False, 1), (True, 0))
        ]
        self.names, self.lines = ["x", "y"], ["kept = [x + 0]"]

    def fill(self, template):
        recent = self.names[-3:] if self.random.random() < 0.7 else self.names
        pick = self.random.choice
        return template.format(
            a=pick(recent),
            b=pick(self.names),
            dim=pick([0, 1, -1]),
            index=pick([0, 1, -1]),
            size=pick([2, 4]),
            dtype=pick(DTYPES),
        )

    def expression(self):
        return self.fill(self.random.choice(self.random.choice([PURE, VIEWS])))

    def statement(self, depth):
        """Lines that change what is there, and define no name."""
        kind = self.random.random()
        if depth < 2 and kind < 0.35:
            head = self.random.choice(["if flag:", "if bool({a}.sum() > 0):", "for _ in range(n):"])
            lines = [self.fill(head), *self.block(depth)]
            return [*lines, "else:", *self.block(depth)] if head.startswith("if") and kind < 0.15 else lines
        if depth > 0 and kind < 0.6:
            return [f"{self.random.choice(self.names)} = {self.expression()}"]
        return [self.fill(self.random.choice(WRITES))]

    def block(self, depth):
        return [f"    {line}" for _ in range(self.random.randint(1, 2)) for line in self.statement(depth + 1)]

    def source(self, lines, results):
        body = "\n    ".join([*self.lines, *lines, f"return [{', '.join(results)}]"])
        return f"def forward(x: Tensor, y: Tensor, flag: bool, n: int):\n    {body}\n"

    def runs(self, lines, names):
        try:
            # Returning every value keeps PyTorch from dropping a statement that would fail.
            forward = torch.jit.CompilationUnit(self.source(lines, names)).forward
            for x, y, flag, n in self.calls:
                given = x.clone(), y.clone()
                with torch.jit.optimized_execution(False):
                    forward(*given, flag, n)
                # A caller's array cannot be given a new shape, so only its elements may change.
                if [(t.shape, t.stride()) for t in given] != [(t.shape, t.stride()) for t in (x, y)]:
                    return False
        except RuntimeError:
            return False
        return True

    def write(self):
        for _ in range(30):
            name = f"v{len(self.names)}" if self.random.random() < 0.6 else None
            lines = [f"{name} = {self.expression()}"] if name else self.statement(0)
            names = [*self.names, name] if name else self.names
            if self.runs(lines, names):
                self.lines, self.names = self.lines + lines, names
        # Returning only some values leaves the others free to be fused, and their writes to be removed.
        return self.source([], [*self.random.sample(self.names, 2), self.names[-1], "kept[-1]"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(seed):
    torch.manual_seed(seed)
    writer = Writer(seed)
    source = writer.write()
    print(source)
    check(source, *writer.calls)
