"""Holds unjit's results against PyTorch's. `check` is all that most tests need."""

import builtins
import io
import math
import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace
from typing import Any
from unittest import mock
from uuid import uuid4

import numpy as np
import pytest
import torch

import unjit

#: Every case runs on each of these.
DEVICES = os.environ.get("UNJIT_TEST_DEVICES", "cpu").split(",")
#: What TorchScript given as text may name.
SCRIPT_NAMES = SimpleNamespace(**vars(builtins), torch=torch, F=torch.nn.functional, Tensor=torch.Tensor, math=math)


@dataclass
class Call:
    """One call. A plain tuple stands for a call of `forward`. `raises` says that PyTorch refuses it."""

    args: tuple = ()
    method: str = "forward"
    raises: bool = False


def check(model, *calls, inputs=None, tol=1e-5, exact=0.0, trace=False, loader=None, gradients=False) -> unjit.Model:
    """Makes the calls in order in PyTorch and in unjit, with the passes off and on, through a saved .unjit file.

    Results, and arguments after the call, must match in structure, dtype and shape. Integers must be equal, and floats
    within `tol`, a share of each one's own magnitude plus the median one; a share `exact` of them must be equal.

    `model` is a function, a module, TorchScript source that defines `forward`, or anything already scripted. With
    `trace`, it is traced on the first call's arguments. With `gradients`, PyTorch runs it outside `no_grad`.
    Returns the model that ran last.
    """
    calls = [call if isinstance(call, Call) else Call(call if isinstance(call, tuple) else (call,)) for call in calls]
    assert calls, "a case needs a call"
    file = saved(model, calls[0].args if trace else None)
    reference = torch.jit.load(io.BytesIO(file))
    expected = [_run_torch(reference, call, gradients) for call in calls]

    _keep(file, [(call.method, call.args) for call in calls if not call.raises])

    converted = io.BytesIO()
    unjit.from_pytorch(file, inputs, loader=loader).save(converted)
    for device in DEVICES:
        for passes in ("off", "on"):
            with passes_set(passes):
                ours = unjit.load(converted.getvalue(), device)
            for number, (call, want) in enumerate(zip(calls, expected, strict=True), 1):
                args = map_leaves(_to_argument, call.args)
                if call.raises:
                    with pytest.raises(unjit.Error) as raised:
                        ours.call(call.method, *args)
                    assert "unjit does not support" not in str(raised.value), "it must say what is wrong"
                    continue
                place = f"call {number} on {device} with passes {passes}"
                assert_same(ours.call(call.method, *args), want[0], tol, exact, f"{place}: result")
                assert_same(args, want[1], tol, exact, f"{place}: arguments")
    return ours


def check_expression(expression: str, *, tol=1e-5, exact=0.0, raises=False, **arguments) -> unjit.Model:
    """Checks one TorchScript expression of the arguments: `check_expression("x.sum(dim)", x=x, dim=1)`."""
    parameters = ", ".join(f"{name}: {_annotation(value)}" for name, value in arguments.items())
    source = f"def forward({parameters}):\n    return {expression}\n"
    return check(source, Call(tuple(arguments.values()), raises=raises), tol=tol, exact=exact)


def assert_fused(model: unjit.Model, args: tuple, *steps: str) -> None:
    """A call runs a step that starts with each of these names, and no kernel falls back to the ops that it replaced."""
    ran = model._replays(map_leaves(_to_argument, args))
    assert not [step for step, replays in ran if replays], "these steps were replayed"
    assert not [name for name in steps if not any(step.startswith(name) for step, _ in ran)], ran


def saved(model, example: tuple | None = None) -> bytes:
    """The .pt file of anything that `check` takes. It is traced if there is an example."""
    if isinstance(model, bytes):
        return model
    if isinstance(model, torch.nn.Module) and hasattr(model, "training"):
        model.eval()
    if isinstance(model, str):
        unit = torch._C.CompilationUnit()
        unit.define(textwrap.dedent(model) + "\n", torch._jit_internal.createResolutionCallbackFromEnv(SCRIPT_NAMES))
        model = unit.forward
    elif example is not None:
        model = torch.jit.trace(model, map_leaves(_clone, example), check_trace=False, strict=False)
    elif not isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        model = torch.jit.script(model)
    buffer = io.BytesIO()
    torch.jit.save(model, buffer)
    _keep(buffer.getvalue(), [])
    return buffer.getvalue()


def _keep(file: bytes, calls: list) -> None:
    """Leaves a case for scripts/make-fixture."""
    if folder := os.environ.get("UNJIT_TEST_KEEP_CASES"):
        torch.save((file, calls), f"{folder}/{uuid4()}")


@contextmanager
def passes_set(setting: str) -> Iterator[None]:
    """Models loaded inside run with the passes "on" or "off"."""
    with mock.patch.dict(os.environ, UNJIT_PASSES=setting):
        yield


def map_leaves(function, value):
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def assert_same(got: Any, want: Any, tol: float = 1e-5, exact: float = 0.0, at: str = "result") -> None:
    """Either side may hold torch tensors or NumPy arrays."""
    got, want = _to_array(got), _to_array(want)
    if isinstance(want, np.ndarray):
        assert isinstance(got, np.ndarray), f"{at}: {type(got).__name__}, expected a tensor"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{at}: {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
        )
        _assert_close(got, want, tol, exact, at)
    elif isinstance(want, dict):
        assert isinstance(got, dict) and list(got) == list(want), f"{at}: {got!r}, expected the keys {list(want)}"
        for key in want:
            assert_same(got[key], want[key], tol, exact, f"{at}[{key!r}]")
    elif isinstance(want, list | tuple):
        kind = list if isinstance(want, list) else tuple
        assert isinstance(got, kind) and len(got) == len(want), f"{at}: expected a {kind.__name__} of {len(want)}"
        for index, (item, wanted) in enumerate(zip(got, want, strict=True)):
            assert_same(item, wanted, tol, exact, f"{at}[{index}]")
    else:
        assert type(got) is type(want), f"{at}: {got!r}, expected {want!r}"
        if isinstance(want, float | complex):
            _assert_close(np.asarray(got), np.asarray(want), tol, 0.0, at)
        else:
            assert got == want, f"{at}: {got!r}, expected {want!r}"


def _assert_close(got: np.ndarray, want: np.ndarray, tol: float, exact: float, at: str) -> None:
    finite = np.isfinite(want) & (want.dtype.kind in "fc")
    np.testing.assert_array_equal(got[~finite], want[~finite], err_msg=at)
    if finite.any():
        wide = want[finite].astype(np.result_type(want.dtype, np.float64))
        error, scale = np.abs(got[finite] - wide), np.abs(wide).max()
        # A sum that cancels keeps the rounding of its terms, so each element may be off by a share of a typical one.
        typical = np.median(np.abs(wide[wide != 0])) if scale else 0.0
        excess = error - tol * (np.abs(wide) + typical)
        worst = excess.argmax()
        assert excess[worst] <= 0, f"{at}: {got[finite][worst]}, expected {wide[worst]}, among values of {typical:.3g}"
        equal = (error <= 1e-6 * scale).mean()
        assert equal >= exact, f"{at}: {equal:.2%} of the elements are equal, expected {exact:.2%}"


def _run_torch(module, call: Call, gradients: bool = False):
    """The result and the arguments after the call, copied so that a later write cannot change them."""
    args, method = map_leaves(_clone, call.args), attrgetter(call.method)(module)
    with torch.set_grad_enabled(gradients), torch.jit.optimized_execution(False):
        if not call.raises:
            return map_leaves(_clone, (method(*args), args))
        with pytest.raises((RuntimeError, IndexError, torch.jit.Error)):
            method(*args)
    return None


def _clone(value):
    """Keeps strides and repeats, which `Tensor.clone` drops."""
    if not torch.is_tensor(value):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    if value.is_quantized:
        return value.dequantize()
    storage = value.untyped_storage().clone()
    return torch.empty(0, dtype=value.dtype).set_(storage, value.storage_offset(), value.shape, value.stride())


def _to_argument(value):
    """NumPy has no bfloat16, so those go in as torch tensors."""
    value = _clone(value)
    return value.numpy() if torch.is_tensor(value) and value.dtype != torch.bfloat16 else value


def _to_array(value):
    if torch.is_tensor(value):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return str(value) if isinstance(value, torch.device) else value


def _annotation(value) -> str:
    if isinstance(value, list):
        return f"List[{_annotation(value[0]) if value else 'int'}]"
    if isinstance(value, tuple):
        return f"Tuple[{', '.join(map(_annotation, value))}]"
    return "Optional[Tensor]" if value is None else type(value).__name__
