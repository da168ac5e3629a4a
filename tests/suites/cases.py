"""The suites. Each turns an entry of a database into cases."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from .compare import TOLERANCE, Call, difference, run

OTHER_PRECISION = {torch.float64: torch.float32, torch.complex64: torch.complex128}
Case = tuple[str, Callable[[], Any], Call]  # A label, what makes the TorchScript, and how to call it.


def is_stable(target: Any, call: Call, dtype: torch.dtype) -> bool:
    """Whether the result holds at another precision, so that any right engine can match it."""
    other = OTHER_PRECISION.get(dtype, torch.float64 if dtype.is_floating_point else dtype)
    with suppress(Exception):  # There may be no other precision.
        cast = tree_map_only(torch.Tensor, lambda t: t.to(other) if t.dtype == dtype else t, call)
        twin = copy.deepcopy(target).to(other) if isinstance(target, torch.nn.Module) else target
        return not difference(run(target, call), run(twin, cast), max(TOLERANCE.get(dtype, 0), 1e-4) / 4, False)
    return True


def traced(target: Any, call: Call) -> tuple[Callable[[], Any], Call]:
    leaves, spec = tree_flatten(call)

    class Lifted(torch.nn.Module):  # Takes the call's tensors as its arguments.
        def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
            queue = iter(tensors)
            args, kwargs = tree_unflatten([next(queue) if torch.is_tensor(x) else x for x in leaves], spec)
            return tuple(y for y in tree_leaves(self.target(*args, **kwargs)) if y is not None)

    # With no tensor going in, results would come back as NumPy arrays, which have no bfloat16.
    module, tensors = Lifted().eval(), [x for x in leaves if torch.is_tensor(x)] or [torch.zeros(1)]
    module.target = target
    return cache(lambda: torch.jit.trace(module, tuple(map(torch.clone, tensors)), check_trace=False)), (tensors, {})


def scripted(name: str, call: Call) -> tuple[Callable[[], Any], Call]:
    """Writes the call out as source, since one that raises cannot be traced."""
    leaves, spec = tree_flatten(call)
    tensors = {f"x{i}": x for i, x in enumerate(leaves) if torch.is_tensor(x)}
    args, kwargs = tree_unflatten([f"@x{i}@" if torch.is_tensor(x) else x for i, x in enumerate(leaves)], spec)
    text = ", ".join([*map(repr, args), *(f"{key}={x!r}" for key, x in kwargs.items())])
    source = f"def f({', '.join(tensors)}):\n return torch.{name}({text})\n".replace("'@", "").replace("@'", "")
    return lambda: torch.jit.CompilationUnit(source).f, (list(tensors.values()), {})


def spread(samples: Any, count: int) -> list[tuple[int, Any]]:
    drawn = list(enumerate(islice(samples, 400)))
    return [drawn[(2 * i + 1) * len(drawn) // (2 * count)] for i in range(count)] if len(drawn) > count else drawn


def operators(op: Any, dtype: torch.dtype, count: int) -> Iterator[Case]:
    for i, sample in spread(op.sample_inputs_func(op, "cpu", dtype, False), count):
        if is_stable(op, call := ([sample.input, *sample.args], sample.kwargs), dtype):
            yield f"sample {i}", *traced(op, call)


def errors(op: Any, dtype: torch.dtype, count: int) -> Iterator[Case]:
    for i, bad in enumerate(x.sample_input for x in (op.error_inputs(device="cpu") if op.error_inputs_func else [])):
        yield f"error {i}", *scripted(op.name, ([bad.input, *bad.args], bad.kwargs))
    for label, make, (tensors, _) in operators(op, dtype, count):
        for i, t in enumerate(tensors[:4]):
            spoilt = {"higher": t[None]} | ({"+100": t + 100, "-100": t - 100} if t.dtype == torch.int64 else {})
            spoilt |= {"lower": t[0], "shorter": t[..., 1:], "empty": t[:0]} if t.dim() and len(t) else {}
            for how, x in spoilt.items():
                yield f"{label}, x{i} {how}", make, ([*tensors[:i], x, *tensors[i + 1 :]], {})


def modules(info: Any, dtype: torch.dtype, count: int) -> Iterator[Case]:
    for i, sample in spread(info.module_inputs_func(info, "cpu", dtype, requires_grad=False, training=False), count):
        module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).to(dtype).eval()
        if is_stable(module, call := (sample.forward_input.args, sample.forward_input.kwargs), dtype):
            yield f"sample {i} traced", *traced(module, call)
            yield f"sample {i} scripted", partial(torch.jit.script, module), call


_LAYOUTS = """
def forward(self, {names}):
    found: List[int] = []
    for y in self.inner({names}):
        before = [x.clone() for x in [{names}]]
        strides: List[int] = []
        for size, stride in zip(y.size(), y.stride()):
            if size > 1 and y.numel() > 0:
                strides.append(stride)
        found += strides + [-1]
        if 0 not in strides and y.numel() > 0:
            y.copy_(y == 0)
            for x, old in zip([{names}], before):
                found.append(int(((x != old) & (x == x)).any()))
    return torch.tensor(found)
"""


class _Layouts(torch.jit.ScriptModule):
    """Returns the strides of each result, and whether a write to it reaches each argument."""

    def __init__(self, make: Callable[[], Any], count: int) -> None:
        super().__init__()
        self.inner, names = make(), ", ".join(f"x{i}" for i in range(count))
        self.define(_LAYOUTS.format(names=names))


def _relaid(x: torch.Tensor, layout: str) -> torch.Tensor:
    dims = list(range(x.dim()))
    order = {"plain": dims, "transposed": dims[::-1], "channels last": [*dims[:1], *dims[2:], *dims[1:2]]}[layout]
    return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)


def layouts(op: Any, dtype: torch.dtype, count: int) -> Iterator[Case]:
    """The samples with the most dimensions, with each tensor's elements in other orders in memory."""
    samples = enumerate(islice(op.sample_inputs_func(op, "cpu", dtype, False), 100))
    calls = [(i, ([sample.input, *sample.args], sample.kwargs)) for i, sample in samples]

    def richness(numbered: tuple[int, Call]) -> int:
        first = next(filter(torch.is_tensor, tree_leaves(numbered[1])), torch.zeros(()))
        return sum(size > 1 for size in first.shape) if first.numel() else 0

    for i, call in sorted(calls, key=richness, reverse=True)[: 2 * count : 2]:
        if any(torch.is_tensor(x) and x.layout != torch.strided for x in tree_leaves(call)):
            continue
        for layout in ("plain", "transposed", "channels last"):
            make, (tensors, _) = traced(op, tree_map_only(torch.Tensor, partial(_relaid, layout=layout), call))
            yield f"sample {i} {layout}", partial(_Layouts, make, len(tensors)), (tensors, {})


SUITES = {suite.__name__: suite for suite in (operators, errors, modules, layouts)}
