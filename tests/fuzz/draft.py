"""A program being written. Each statement is tried in eager PyTorch on every call before it is kept."""

import contextlib
import copy
import random
from types import SimpleNamespace

import torch
import torch.nn.functional as F

from .program import fresh
from .templates import WRITES

MOST_ELEMENTS = 1_500_000
CHANNELS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 16, 17, 24, 32, 32, 48, 64, 67]
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 23, 31]


class Rejected(Exception):
    """PyTorch refuses the statement for one of the calls."""


class Draft:
    """Grows a program one statement at a time, and keeps those that eager PyTorch runs on every call."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.random = random.Random(seed)
        self.pick, self.lines, self.names, self.weights = self.random.choice, [], ["x", "y"], {}
        self.kind = self.pick(["image"] * 5 + ["sequence"] * 3 + ["signal"] * 2)
        self.channels, self.rank = self.pick(CHANNELS), self.pick([3, 4, 4, 4, 4, 5, 2])
        # Only large operands reach the kernels' blocking, and their sharing out between threads.
        self.is_large = self.chance(0.25)
        if self.is_large and self.chance(0.5):
            self.channels = self.pick([80, 96, 128, 130, 257])
        self.calls = [self.call(flag, n) for flag, n in [(True, 2), (False, 1), (True, 0)]]
        self.scopes, self.count, self.depth = self.run_all([]), 0, 0

    def chance(self, share):
        return self.random.random() < share

    def call(self, flag, n, batch=None):
        batch = self.pick([1, 1, 2, 3]) if batch is None else batch
        if self.kind == "image":
            lengths = LENGTHS[:7] if self.rank == 5 else [5, 28, 37, 56, 61] if self.is_large else LENGTHS
            shape = [batch, self.channels, *(self.pick(lengths) for _ in range(self.rank - 2))]
        elif self.kind == "sequence":
            length = self.pick([1, 193, 256, 521] if self.is_large else [*LENGTHS, 50, 67, 131])
            shape = [*[batch, 2][: min(self.rank, 4) - 2], length, self.channels]
        else:
            shape = [*[batch][: self.rank % 2], self.pick([257, 400, 511, 1024, 2003]) * (9 if self.is_large else 1)]
        x = self.laid_out(shape)
        return x, x if self.chance(0.05) else self.laid_out(shape), flag, n

    def laid_out(self, shape):
        if self.chance(0.7):
            return torch.randn(shape)
        if self.chance(0.3):
            return torch.randn(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]
        order = self.random.sample(range(len(shape)), len(shape))
        order = [0, *range(2, len(shape)), 1][: len(shape)] if self.chance(0.5) else order
        return torch.empty_permuted(shape, order).normal_()

    def run_all(self, lines):
        owner = SimpleNamespace(**copy.deepcopy(self.weights))
        scopes = [
            dict(zip(["x", "y", "flag", "n"], fresh(call), strict=True), self=owner, torch=torch, F=F)
            for call in self.calls
        ]
        return self.run(lines, scopes)

    def run(self, lines, scopes):
        try:
            code = compile("\n".join(lines), "program", "exec")
            for scope in scopes:
                exec(code, scope)
        except Exception as error:
            raise Rejected from error
        return scopes

    def shape(self, name):
        return list(self.scopes[0][name].shape)

    def size(self, name, dim):
        """A size that is the same in every call."""
        sizes = {scope[name].size(dim) if -scope[name].dim() <= dim < scope[name].dim() else 0 for scope in self.scopes}
        if len(sizes) > 1 or not 0 < min(sizes) <= 300:
            raise Rejected
        return sizes.pop()

    def constant(self, tensor):
        name = f"w{len(self.weights)}"
        self.weights[name] = tensor
        setattr(self.scopes[0]["self"], name, tensor.clone())
        return f"self.{name}"

    def weight(self, *shape, fan=1):
        """A new weight, one that another layer uses, or a view of one."""
        alike = [name for name, weight in self.weights.items() if weight.shape == shape and weight.is_floating_point()]
        if alike and self.chance(0.3):
            return f"self.{self.pick(alike)}"
        if len(shape) > 1 and self.chance(0.1):
            return self.constant(torch.randn(shape[1], shape[0], *shape[2:]) / fan**0.5) + ".transpose(0, 1)"
        if shape and self.chance(0.07):
            return self.constant(torch.randn(*shape[:-1], 2 * shape[-1]) / fan**0.5) + "[..., 1::2]"
        return self.constant(torch.randn(shape) / fan**0.5)

    def optional(self, *shape):
        return self.weight(*shape) if self.chance(0.7) else "None"

    def partner(self, a):
        """Another value that broadcasts with `a` in every call, and most often has its shape."""

        def fits(b, exactly):
            pairs = [(scope[a].shape, scope[b].shape) for scope in self.scopes]
            if exactly:
                return all(s == t for s, t in pairs)
            return all(p == q or 1 in (p, q) for s, t in pairs for p, q in zip(s[::-1], t[::-1], strict=False))

        exactly = self.chance(0.7)
        return self.pick([b for b in self.names if b != a and fits(b, exactly)] or [a])

    def fill(self, template, a):
        rank = max(len(self.shape(a)), 1)
        d, e = (self.random.randrange(-rank, rank) for _ in range(2))
        return template.format(a=a, b=self.partner(a), d=d, e=e, k=self.pick([0.5, -1.5, 2.0, 0.0, 1.0, 0.25]))

    def let(self, expression):
        self.count += 1
        name = f"v{self.count}"
        self.attempt(line := f"{name} = {expression}")
        if any(scope[name].numel() > MOST_ELEMENTS or scope[name].dim() > 6 for scope in self.scopes):
            self.scopes = self.run_all(self.lines)
            raise Rejected
        self.lines.append(line)
        self.names.append(name)
        if self.chance(0.04):
            with contextlib.suppress(Rejected):
                self.write(self.pick(self.names[-4:]))
        return name

    def attempt(self, line):
        """Runs a statement. If it fails, the program runs again, since it may have written for some of the calls."""
        try:
            self.run([line], self.scopes)
        except Rejected:
            self.scopes = self.run_all(self.lines)
            raise

    def one_of(self, choices, a):
        return self.let(self.fill(self.pick(choices), a))

    def maybe(self, share, step, a, *more):
        if self.chance(share):
            with contextlib.suppress(Rejected):
                return step(a, *more)
        return a

    def write(self, a):
        if self.weights and self.chance(0.15):
            name = self.pick(list(self.weights))
            line = f"self.{name}{self.pick(['.mul_(0.9)', '[0].add_(0.1)', '.view(-1).mul_(1.1)'])}"
        else:
            line = self.fill(self.pick(WRITES), a)
        self.attempt(line)
        self.lines.append(line)
        return a
