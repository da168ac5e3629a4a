"""Changing a loaded model: attributes, weights, dtypes and modes. PyTorch makes the same changes."""

import io
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import assert_same, saved
from models import Detector, accumulator, classifier, detector, in_torch, in_training, safetensors_file
from torch import Tensor, nn

import unjit

X = torch.linspace(-1, 2, 12).view(4, 3)


def written(model, **options) -> bytes:
    model.save(file := io.BytesIO(), **options)
    return file.getvalue()


def load_some_weights(model, generator):
    names = [name for name, tensor in sorted(in_torch(detector()).state_dict().items()) if tensor.is_floating_point()]
    chosen = random.Random(generator.initial_seed()).sample(names, 3)
    weights = {name: torch.rand(model.state_dict()[name].shape, generator=generator) + 0.5 for name in chosen}
    return model.load_state_dict(weights, strict=False).missing_keys


# Each takes a model of either kind, and a generator that is in the same state for both.
STEPS = [
    lambda m, g: m(torch.randn(4, 3, generator=g)),
    lambda m, g: m(torch.randn(2, 3, generator=g)),
    lambda m, g: setattr(m, "threshold", torch.rand((), generator=g).item()),
    lambda m, g: setattr(m, "calls", 7),
    lambda m, g: setattr(m, "gains", torch.rand(2, generator=g).tolist()),
    lambda m, g: setattr(m, "total", torch.rand(3, generator=g)),
    lambda m, g: setattr(m, "last", torch.rand(3, generator=g)),
    lambda m, g: setattr(m, "mask", torch.rand(3, generator=g)),
    lambda m, g: setattr(m, "mask", None),
    lambda m, g: setattr(m, "history", [torch.rand(3, generator=g)]),
    lambda m, g: setattr(m.first, "weight", torch.rand(3, 3, generator=g)),
    lambda m, g: m.train() and None,
    lambda m, g: m.eval() and None,
    lambda m, g: m.norm.eval() and None,
    load_some_weights,
]


@pytest.mark.parametrize("seed", range(12))
@torch.no_grad()
def test_any_run_of_changes_and_calls_is_pytorchs(seed):
    model, reference, choices = unjit.load(detector()), in_torch(detector()), random.Random(seed)
    for number in range(40):
        step = choices.choice(STEPS)
        assert_same(*(step(m, torch.Generator().manual_seed(number)) for m in (model, reference)), 1e-4)
        if number % 8 == 7:
            copies = [lambda m: unjit.load(written(m, state=True)), lambda m: pickle.loads(pickle.dumps(m))]
            model = choices.choice(copies)(model)
    assert_same(model(X), reference(X), 1e-4)
    assert_same(dict(model.state_dict()), dict(reference.state_dict()), 1e-4)
    assert (model.calls, model.training_calls) == (reference.calls, reference.training_calls)


def test_reset_undoes_changes_to_the_state_alone():
    model, fresh = unjit.load(detector()), unjit.load(detector())
    other = model.instance()
    model.threshold = fresh.threshold = 0.25
    model.calls, model.total, model.last = 5, torch.ones(3), torch.ones(3)
    model.load_state_dict({"total": torch.ones(3)}, strict=False)
    model.reset()
    assert_same(model(X), fresh(X))
    assert_same(other(X), in_torch(detector())(X))


def test_a_saved_state_fits_until_the_model_holds_other_tensors():
    model, reference = unjit.load(detector()), in_torch(detector())
    assert_same(model(X), reference(X))
    state = model.save_state()
    model.threshold = reference.threshold = 0.25
    model.load_state(state)
    assert model.threshold == 0.25
    assert_same(model(X), reference(X))
    model.mask = torch.ones(3)
    with pytest.raises(unjit.Error, match="from before a change"):
        model.load_state(state)


def test_an_attribute_gets_a_copy():
    model, mask = unjit.load(detector()), np.ones(3, "float32")
    model.mask = model.last = mask
    mask[:] = 0
    assert model.mask.tolist() == model.last.tolist() == [1, 1, 1]


@pytest.mark.parametrize("loader", ["native", "tch"])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("threshold", "high", "expected float"), ("width", 4, "is a constant"), ("norm", None, "is a submodule")],
)
def test_what_cannot_be_set_is_refused(name, value, message, loader):
    with pytest.raises(unjit.Error, match=f"cannot set `{name}`.*{message}"):
        setattr(unjit.load(detector(), loader=loader), name, value)


def test_weights_that_do_not_fit_change_nothing():
    model = unjit.load(accumulator())
    weights = {"total": np.ones(3), "mix.weight": np.ones((3, 3)), "mix.bias": np.ones(4)}
    with pytest.raises(unjit.Error, match=r"`mix.bias` is float32\[3\], and cannot take float64\[4\]"):
        model.load_state_dict(weights)
    with pytest.raises(unjit.Error, match=r"\['mix.weight', 'mix.bias'\] are missing and \['other'\] are not"):
        model.load_state_dict({"total": np.ones(3), "other": np.ones(1)})
    assert_same(model(X), in_torch(accumulator())(X))


def test_weights_come_from_a_safetensors_file(tmp_path):
    model, reference, path = unjit.load(accumulator()), in_torch(accumulator()), tmp_path / "w.safetensors"
    weights = {"total": torch.rand(3).bfloat16(), "mix.weight": torch.rand(3, 3).half(), "mix.bias": torch.rand(3)}
    path.write_bytes(safetensors_file(weights))
    assert model.load_state_dict(path) == reference.load_state_dict(weights)
    assert_same(model(X), reference(X))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(unjit.Error, match="w.safetensors: it is not a safetensors file, or it is damaged"):
        model.load_state_dict(path)


class Views(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.arange(6.0))
        self.rnn, self.tail = nn.LSTM(3, 3), self.whole[3:]

    def forward(self, x: Tensor):
        return self.rnn(x)[0] + self.tail


def test_loaded_weights_show_under_all_their_names():
    file, weights = saved(Views()), {name: torch.rand_like(tensor) for name, tensor in Views().state_dict().items()}
    model, reference = unjit.load(file), in_torch(file)
    assert_same(model(X), reference(X))
    model.load_state_dict(weights), reference.load_state_dict(weights)
    assert_same(model(X), reference(X))


@pytest.mark.parametrize(
    ("method", "dtype", "tol"),
    [("half", torch.float16, 1e-2), ("bfloat16", torch.bfloat16, 5e-2), ("double", torch.float64, 1e-6)],
)
def test_weights_and_state_change_their_dtype(method, dtype, tol):
    model, reference = unjit.from_pytorch(accumulator(), [("x", (None, 3))]), in_torch(accumulator())
    model(X), reference(X)
    assert getattr(model, method)()(X.to(dtype)).dtype == dtype
    reference.to(dtype)(X.to(dtype))
    assert_same(model.to(torch.float32)(X), reference.float()(X), tol)


def test_a_frozen_models_constants_are_its_weights():
    image, frozen = torch.rand(1, 3, 8, 8), torch.jit.freeze(in_torch(classifier()))
    assert_same(unjit.from_pytorch(frozen).double()(image.double()), in_torch(classifier()).double()(image.double()))


def test_a_model_starts_in_eval_mode_and_a_saved_one_keeps_a_mode_that_was_set():
    model = unjit.load(in_training(Detector()))
    assert not model.training and not unjit.load(written(model)).norm.training
    assert unjit.load(written(model.train())).norm.training


def test_what_release_0_1_0_left_out_of_a_file_is_not_guessed():
    path = Path(__file__).parents[1] / "releases/0.1.0/stream.unjit"
    with pytest.raises(unjit.Error, match="may be a constant; convert the model again"):
        unjit.load(path)._is_full_backward_hook = None
    with pytest.raises(unjit.Error, match="convert it again for float64"):
        unjit.load(path, default_dtype="float64")
