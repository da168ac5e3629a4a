"""The options of `load` that change how a model computes, or where its weights are."""

import pickle

import numpy as np
import pytest
import torch
from harness import assert_same, saved
from models import classifier, in_torch
from torch import nn

import unjit

X = torch.ones(2, 3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_precision_rounds_the_weights_and_nothing_else(dtype):
    layer, rows = nn.Linear(64, 64).requires_grad_(False), torch.randn(5, 64)
    model, exact = unjit.load(saved(layer), precision=str(dtype).removeprefix("torch.")), layer(rows)
    assert_same(unjit.load(saved(layer), precision="float32")(rows), exact)
    layer.weight.copy_(layer.weight.to(dtype))
    assert not torch.allclose(layer(rows), exact, atol=1e-5)
    for same in (model, pickle.loads(pickle.dumps(model)), model.copy().train()):
        assert_same(same(rows), layer(rows))
    with pytest.raises(unjit.Error, match="precision is float32, bfloat16 or float16, not int8"):
        unjit.load(saved(layer), precision="int8")


def test_a_mapped_file_may_be_saved_over(tmp_path):
    path, image, reference = tmp_path / "m.unjit", torch.rand(1, 3, 8, 8), in_torch(classifier())
    unjit.load(classifier()).save(path)
    model = unjit.load(path, mmap=True)
    changed = model.copy()
    changed.load_state_dict({name: 0 * weight for name, weight in reference.state_dict().items()})
    changed.save(path)
    assert_same(model(image), reference(image))
    assert not unjit.load(path, mmap=True)(image).any()


def test_only_a_unjit_file_is_mapped(tmp_path):
    (tmp_path / "m.pt").write_bytes(classifier())
    for source in (tmp_path / "m.pt", classifier()):
        with pytest.raises(unjit.Error, match="`mmap` needs the path of a .unjit file"):
            unjit.load(source, mmap=True)


DEFAULT_DTYPE = """
def forward(n: Tensor):
    made = [torch.zeros(2), torch.ones([]), torch.full([2], 0.1), torch.eye(2), torch.tensor([0.1]), torch.tensor(0.1)]
    spaced = [torch.arange(0, 1, 0.3), torch.linspace(0, 1, 4), torch.hann_window(5), torch.fft.fftfreq(3)]
    promoted = [n / 3, n * 0.1 + 1, n.sqrt().exp(), torch.where(n > 1, 0.1, 0.2), n.logsumexp(0), torch.fft.fft(n)]
    kept = [n + 1, n.float() / 3, torch.arange(3), torch.zeros(2, dtype=torch.float32)]
    return made, spaced, promoted, kept, torch.rand(2) * 0, torch.empty_strided([2], [1]).fill_(0.1)
"""


def test_the_default_dtype_is_that_of_new_floats():
    file, counts = saved(DEFAULT_DTYPE), torch.tensor([1, 2, 5])
    wide = pickle.loads(pickle.dumps(unjit.load(file, default_dtype=np.float64)))
    assert_same(unjit.load(file)(counts), in_torch(file)(counts))
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(wide(counts), in_torch(file)(counts), 1e-7)
    finally:
        torch.set_default_dtype(torch.float32)
    with pytest.raises(unjit.Error, match="must be a float type"):
        unjit.load(file, default_dtype="int32")


RARE = "def forward(x: Tensor, rare: bool):\n    if rare:\n        torch.save(x, 'never')\n    return x + 1"


def test_a_refusal_can_wait_until_the_operator_is_reached():
    with pytest.raises(unjit.Error, match="(?s)aten::save.*defer_unsupported"):
        unjit.load(saved(RARE))
    with pytest.warns(UserWarning, match="aten::save"):
        model = unjit.load(saved(RARE), defer_unsupported=True)
    assert_same(model(X, False), X + 1)
    with pytest.raises(unjit.Error, match="aten::save"):
        model(X, True)
