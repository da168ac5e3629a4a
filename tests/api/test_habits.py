"""Code written for `torch.jit.load` keeps working."""

import inspect
import io
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import silero_vad
import torch
from harness import assert_same, saved
from models import accumulator, classifier, in_torch
from torch import Tensor, nn
from voice import voice

import unjit

X = torch.ones(2, 3)


def test_every_kind_of_source(tmp_path):
    file, path = accumulator(), tmp_path / "mödel.pt"
    path.write_bytes(file)
    expected = in_torch(file)(X)
    for source in (path, str(path), file, bytearray(file), io.BytesIO(file), in_torch(file)):
        assert_same(unjit.from_pytorch(source)(X), expected)
    with pytest.raises(unjit.Error, match="not TorchScript"):
        unjit.from_pytorch(nn.ReLU())
    with pytest.raises(unjit.Error, match="cannot load .*absent.pt"):
        unjit.load(tmp_path / "absent.pt")


def test_the_module_tree_is_read_by_name():
    model, reference = unjit.load(accumulator()).eval().to("cpu"), in_torch(accumulator())
    assert_same(model(X, gain=2), reference(X, gain=2))
    assert_same(model.mix(X), reference.mix(X))
    assert_same(model.call("mix.forward", X), reference.mix(X))
    assert_same(dict(model.state_dict()), dict(reference.state_dict()))
    assert (model.calls, model.label, model.training, model.mix.original_name) == (1, "sum", False, "Linear")
    assert torch.is_tensor(model.summary().total)
    assert {"summary", "mix", "total"} <= set(dir(model)) and not hasattr(model, "absent")
    with pytest.raises(unjit.Error, match="cannot be set"):
        model.mix.absent = 5


def test_methods_describe_themselves():
    model = unjit.from_pytorch(accumulator(), [("rows", ("n", 3))])
    assert str(inspect.signature(model.forward)) == "(rows: 'float32[n, 3]', gain: 'float' = 1.0) -> 'Tensor'"
    assert "forward(rows: float32[n, 3], gain: float = 1.0) -> Tensor" in repr(model)
    assert "(mix): Linear" in repr(model)


class OwnReset(nn.Module):
    def __init__(self):
        super().__init__()
        self.seed = 1

    def forward(self, x: Tensor):
        return x + self.seed

    @torch.jit.export
    def reset(self):
        self.seed = 7


def test_a_models_own_names_go_first():
    model = unjit.load(saved(OwnReset())).instance()
    model.reset()
    assert model.seed == 7
    unjit.Model.reset(model)
    assert model.seed == 1


def test_calling_runs_hooks_and_forward_does_not():
    def double(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output * 2

    module = nn.ReLU()
    module.register_forward_hook(double)
    model = unjit.load(saved(module))
    assert_same((model(X), model.forward(X)), (X * 2, X))


def test_extra_files_survive_conversion():
    file, converted, wanted = io.BytesIO(), io.BytesIO(), {"config.txt": ""}
    torch.jit.save(in_torch(classifier()), file, _extra_files={"config.txt": "size=3"})
    unjit.from_pytorch(file.getvalue()).save(converted)
    model = unjit.load(converted.getvalue(), map_location=torch.device("cpu"), _extra_files=wanted)
    assert model.extra_files == wanted == {"config.txt": b"size=3"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_float_widens_weights_and_state(dtype):
    reference = in_torch(accumulator()).to(dtype)
    model = unjit.from_pytorch(reference, [("x", ((None, 3), dtype))])
    model(X.to(dtype))
    reference.total.copy_(model.total)
    assert_same(model.float()(X), reference.float()(X))
    assert model.instance().state_dict()["mix.weight"].dtype == np.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "no CUDA driver|no device cuda:99"),
        ({"device": "tpu"}, 'no device named "tpu"'),
        ({"threads": 0}, "`threads` must be 1 or more"),
        ({"timeout": -1}, "`timeout` must be"),
        ({"max_memory": "1G"}, "`max_memory` must be"),
        ({"loader": "onnx"}, "choose `tch` or `native`"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(unjit.Error, match=message):
        unjit.load(classifier(), **options)


def test_running_needs_no_torch(tmp_path):
    unjit.from_pytorch(classifier()).save(tmp_path / "m.unjit")
    program = """
import sys, numpy, unjit
assert unjit.load("m.unjit")(numpy.ones((1, 3, 8, 8), "float32")).shape == (1, 5)
assert "torch" not in sys.modules
assert sys.platform != "linux" or "libtorch" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("loader", ["native", "tch"])
def test_silero_vads_own_helpers(loader):
    path, audio = str(files("silero_vad") / "data/silero_vad.jit"), torch.from_numpy(np.tile(voice(1.0), 2))

    def findings(model):
        iterator = silero_vad.VADIterator(model)
        events = [iterator(chunk) for chunk in audio.split(512)]
        return silero_vad.get_speech_timestamps(audio, model), events

    expected = findings(torch.jit.load(path))
    assert len(expected[0]) == 2 and any(expected[1])
    assert findings(unjit.load(path, loader=loader)) == expected


def test_numpy_is_imported_only_once_it_is_needed():
    source = "import sys, unjit.__main__; assert 'numpy' not in sys.modules; assert unjit.signal.spectrogram"
    subprocess.run([sys.executable, "-c", source], check=True)
