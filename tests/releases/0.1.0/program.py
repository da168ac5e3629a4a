"""Uses the Python API of release 0.1.0. The expected numbers are PyTorch's."""

import copy
import inspect
import io
import pickle
from pathlib import Path

import numpy as np

import unjit
from unjit import signal

rows = np.array([[1, 2, 3]], "float32")
FIRST, SECOND = [6, 11], [19, 29]

# Loading and calling
extra = {"labels.txt": ""}
model = unjit.load("stream.pt", "cpu", threads=1, timeout=60, max_memory=10**8, loader="native", _extra_files=extra)
assert isinstance(model, unjit.Model) and (model.device, model.threads) == ("cpu", 1)
assert extra == model.extra_files == {"labels.txt": b"left right"}
result = model.eval().cpu().to("cpu").float()(rows)
assert isinstance(result, np.ndarray) and result.tolist() == FIRST
assert model.call("forward", x=rows, gain=1.0).tolist() == SECOND
try:
    model(rows, -1.0)
except unjit.Error as error:
    assert isinstance(error, RuntimeError) and "the gain is negative" in str(error)
else:
    raise AssertionError("the model's own assertion must fail the call")

# Methods, submodules and attributes
assert model.summary()[1] == model.calls == 2
assert model.mix(rows).tolist() == model.call("mix.forward", rows).tolist() == [[1, 6]]
assert [name for name, _ in model.named_children()] == ["mix"] and model.mix.original_name == "Linear"
assert list(model.state_dict()) == ["total", "mix.weight", "mix.bias"]
assert list(inspect.signature(model.forward).parameters) == ["x", "gain"]
assert {"total", "calls"} <= set(model.state_names)

# Streams
fresh = model.instance()
fresh.seed(0)
assert fresh(rows).tolist() == FIRST
model.load_state(fresh.save_state())
for twin in (model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
    assert twin(rows).tolist() == SECOND
model.reset()
assert model(rows).tolist() == FIRST


# Converting
def doubled(builder: unjit.Builder, x: unjit.Symbol) -> unjit.Symbol:
    return builder.call("aten::clamp", x, min=0) * 2


converted = unjit.from_pytorch(
    Path("stream.pt").read_bytes(), [("rows", (("n", None), "float32"))], {"aten::relu": doubled}
)
converted.save(file := io.BytesIO())
assert unjit.load(io.BytesIO(file.getvalue()), map_location="cpu")(rows=rows).tolist() == [7, 17]

# Spectrograms
ones = np.ones(64, "float32")
power = signal.spectrogram(ones, window_length=8, window_step=4, nfft=8, power=2, center=False, layout="tf")
np.testing.assert_allclose(power, [[16, 4, 0, 0, 0]] * 15, atol=1e-4)
np.testing.assert_allclose(
    signal.to_decibels(power, reference=16.0, cutoff_db=-20)[0, :3], [0, -6.0206, -20], atol=1e-3
)
mels = signal.mel_spectrogram([ones, ones[:32]], 16000, 3, window_length=16, window_step=8, scale="htk", decibels=True)
assert [each.shape for each in mels] == [(3, 9), (3, 5)]
assert isinstance(unjit.CudaArray, type) and isinstance(unjit.__version__, str)
