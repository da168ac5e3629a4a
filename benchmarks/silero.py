"""Times one chunk of Silero VAD. Its TorchScript does not convert to ONNX, so ONNX Runtime gets its authors' file."""

import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from suite.options import parser_for
from suite.results import Results, Timing
from suite.runner import take_turns
from suite.tables import summary_line

CALLS = 1000
DATA = Path(find_spec("silero_vad").origin).with_name("data")
CHUNK = np.random.default_rng(0).normal(0, 0.1, (1, 512)).astype("float32")


def on_unjit(threads: int) -> Callable[[], Any]:
    import unjit

    return partial(unjit.load(DATA / "silero_vad.jit", threads=threads), CHUNK, 16000)


def on_torch(threads: int) -> Callable[[], Any]:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return partial(torch.jit.load(DATA / "silero_vad.jit"), torch.from_numpy(CHUNK), 16000)


def on_onnxruntime(threads: int) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(DATA / "silero_vad.onnx", options, ["CPUExecutionProvider"])
    # The ONNX file leaves the state and the 64 samples of context to its caller, whose work is not timed.
    feed = {"input": np.pad(CHUNK, ((0, 0), (64, 0))), "state": np.zeros((2, 1, 128), "float32"), "sr": np.array(16000)}
    return lambda: session.run(None, feed)[0]


def seconds_per_call(call: Callable[[], Any]) -> float:
    return timeit.timeit(call, number=CALLS) / CALLS


def main() -> None:
    engines = {"unjit": on_unjit, "torch": on_torch, "onnxruntime": on_onnxruntime}
    options = parser_for(__doc__, engines, rounds=9).parse_args()
    calls = {name: engines[name](options.threads) for name in options.engines}
    first_results = [call().item() for call in calls.values()]
    np.testing.assert_allclose(first_results, first_results[0], atol=1e-4)

    times = take_turns({name: partial(seconds_per_call, call) for name, call in calls.items()}, options.rounds)
    results = Results.of_this_machine()
    results.timings.append(timing := Timing("first/silero_vad", options.threads, "float32", times))
    print(summary_line(timing))
    if options.json:
        results.write(options.json)


if __name__ == "__main__":
    main()
