"""Exports a model, and holds unjit's results for the file against PyTorch's."""

import io

import pytest
import torch
from harness import DEVICES, assert_same, map_leaves, passes_set

import unjit

FREE = torch.export.Dim.DYNAMIC


class Function(torch.nn.Module):
    """A module with these attributes, whose `forward` is `function(self, *args)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *args):
        return self.function(self, *args)


def saved(program, **options) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(program, buffer, **options)
    return buffer.getvalue()


def exported(model, example, sizes=None):
    return torch.export.export(
        model.eval(), example, dynamic_shapes=(sizes,) if sizes and isinstance(model, Function) else sizes
    )


def copied(value):
    return map_leaves(lambda leaf: leaf.detach().clone() if torch.is_tensor(leaf) else leaf, value)


def check_program(program, *calls, tol=1e-5) -> unjit.Model:
    """Makes the calls in order, with the passes off and on, through a saved .unjit file. Returns the last model."""
    file, converted = saved(program), io.BytesIO()
    reference = torch.export.load(io.BytesIO(file)).module()
    with torch.no_grad():
        expected = [(copied(reference(*args)), args) for args in map(copied, calls)]
    unjit.load(file).save(converted)
    for device in DEVICES:
        for passes in ("off", "on"):
            with passes_set(passes):
                ours = unjit.load(converted.getvalue(), device)
            for args, want in zip(map(copied, calls), expected, strict=True):
                assert_same((ours(*args), args), want, tol, at=f"with passes {passes} on {device}")
    return ours


def check_both_forms(model, *calls, sizes=None, tol=1e-5) -> list[unjit.Model]:
    """Checks the program as it is exported on the first call's arguments, and after `run_decompositions()`."""
    program = exported(model, copied(calls[0]), sizes)
    return [check_program(form, *calls, tol=tol) for form in (program, program.run_decompositions())]


def refusal(function, *args, **named) -> str:
    with pytest.raises(unjit.Error) as raised:
        function(*args, **named)
    return str(raised.value)
