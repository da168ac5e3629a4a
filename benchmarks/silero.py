"""Times one chunk of Silero VAD: its TorchScript file on unjit, and its authors' ONNX file on ONNX Runtime."""

import os
import statistics
import timeit
from importlib.resources import files

import numpy as np

import unjit

# ONNX Runtime reports usage over the network by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

CALLS, ROUNDS = 1000, 9


def compare(threads: int) -> None:
    data = files("silero_vad") / "data"
    chunk = np.random.default_rng(0).normal(0, 0.1, (1, 512)).astype("float32")
    model = unjit.load(str(data / "silero_vad.jit"), threads=threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(data / "silero_vad.onnx"), options, ["CPUExecutionProvider"])
    # The ONNX file leaves the state and the 64 samples of context to its caller, whose work is not timed.
    feed = {"input": np.pad(chunk, ((0, 0), (64, 0))), "state": np.zeros((2, 1, 128), "float32"), "sr": np.array(16000)}
    calls = {"unjit": lambda: model(chunk, 16000), "onnxruntime": lambda: session.run(None, feed)[0]}
    np.testing.assert_allclose(calls["unjit"](), calls["onnxruntime"](), atol=1e-4)
    rounds = [{name: timeit.timeit(call, number=CALLS) / CALLS for name, call in calls.items()} for _ in range(ROUNDS)]
    times = (f"{name} {statistics.median(each[name] for each in rounds) * 1e3:.3f} ms" for name in calls)
    print(f"{threads} threads:", ", ".join(times))


if __name__ == "__main__":
    compare(2)
    compare(1)
