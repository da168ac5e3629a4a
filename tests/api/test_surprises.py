"""Where a habit from torch would go wrong in silence, unjit says so."""

import numpy as np
import pytest
import torch
from harness import saved
from models import accumulator

import unjit

DOUBLE = "def forward(x: Tensor):\n    return x * 2"


class Producer:
    """An array of another library, from before DLPack had versions."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


def test_backward_does_not_pass_a_model_by():
    x = torch.ones(3, requires_grad=True)
    total = (unjit.load(saved(DOUBLE))(x) + x * x).sum()
    assert total == 9
    total.backward()
    assert x.grad.tolist() == [4, 4, 4]


@pytest.mark.parametrize("rows", [torch.ones(2, 3), np.ones((2, 3), "float32")])
def test_a_write_to_an_attribute_warns_once(rows, recwarn):
    model = unjit.load(accumulator())
    model(rows)
    assert model.total.sum() == model.total[:].sum() and not recwarn
    model.total[:1][...] = 7
    assert ["`total`" in str(warning.message) for warning in recwarn] == [True]
    model.total[...] = 7
    weight = model.mix.weight
    weight *= 2
    model(rows)
    assert ["`mix.weight`" in str(warning.message) for warning in recwarn] == [False, True]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_to_an_unversioned_dlpack_argument_warns(dtype, recwarn):
    argument = Producer(torch.ones(3, dtype=dtype))
    assert unjit.load(saved(DOUBLE))(argument).tolist() == [2, 2, 2]
    assert not [warning for warning in recwarn if "copy" in str(warning.message)]
    with pytest.warns(UserWarning, match="only a copy"):
        assert unjit.load(saved(DOUBLE.replace("x * 2", "x.mul_(2)")))(argument).tolist() == [2, 2, 2]


def test_counts_may_be_any_whole_number():
    assert unjit.load(saved(DOUBLE), max_memory=1e9, threads=np.int64(2)).threads == 2
    with pytest.raises(unjit.Error, match="threads"):
        unjit.load(saved(DOUBLE), threads=1.5)


def test_a_model_may_have_a_method_named_call():
    class Caller(torch.nn.Module):
        def forward(self, n: int):
            return n + 1

        @torch.jit.export
        def call(self, n: int):
            return n + 2

    model = unjit.load(saved(Caller()))
    assert [model(1), model.forward(1), model.call(1), model.call(n=1), model.call("forward", 1)] == [2, 2, 3, 3, 2]


def test_a_model_with_no_forward_names_its_childrens_methods():
    with pytest.raises(unjit.Error, match=r"it has head\.forward"):
        unjit.load(saved(torch.nn.ModuleDict({"head": torch.nn.ReLU()})))(1)


@pytest.mark.parametrize("extra_files", [{}, {"labels.txt": "cat"}])
def test_a_file_may_be_saved_under_a_name_of_any_length(tmp_path, extra_files):
    module = torch.jit.script(torch.nn.Linear(3, 2))
    for length in range(1, 101):
        module.save(str(path := tmp_path / f"{'m' * length}.pt"), _extra_files=extra_files)
        assert unjit.load(path).weight.shape == (2, 3)
        if length == 23:
            assert unjit.load(path, loader="tch").weight.shape == (2, 3)
