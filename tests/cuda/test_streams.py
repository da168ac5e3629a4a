"""Calls on a caller's stream, and the graphs that steady calls become."""

import os
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from foreign import Foreign, counted, release, take
from harness import assert_same, saved
from models import accumulator
from raw_cuda import call, download, needs_simulated_gpu, new_stream, use_device
from torch import nn

import unjit

pytestmark = needs_simulated_gpu

X = np.arange(6, dtype=np.float32)
CHAIN = "def forward(x: Tensor):\n    return (x * 2).cumsum(0) + 1"


@pytest.fixture(autouse=True)
def device():
    use_device(0)


def on_gpu(model) -> unjit.Model:
    return unjit.load(saved(model), "cuda")


def read_on(stream: c_uint64, array) -> np.ndarray:
    """What another library's work on that stream sees of a result."""
    managed = take(array, stream=stream.value)
    try:
        return download(c_uint64(managed.tensor.data), array.shape, array.dtype, stream)
    finally:
        release(managed)


def test_a_call_on_a_stream_follows_its_work_and_does_not_wait():
    model, stream, x = on_gpu(CHAIN), new_stream(), Foreign.of(X * 0)
    call("cuMemcpyHtoDAsync_v2", x.address, X.tobytes(), c_size_t(X.nbytes), stream)
    with unjit.cuda.stream(stream.value):
        result, counts = counted(lambda: model(x))
    assert (counts.waits, counts.downloads, x.asked_for) == (0, 0, stream.value)
    np.testing.assert_equal(read_on(stream, result), X.cumsum() * 2 + 1)


def test_a_call_with_no_stream_is_done_when_it_returns():
    x = Foreign.of(X)
    assert on_gpu("def forward(x: Tensor):\n    x.add_(1)")(x) is None
    np.testing.assert_equal(download(x.address, 6, np.float32, new_stream()), X + 1)


@pytest.mark.parametrize("reader", ["another stream", "the host", "a later call"])
def test_whoever_takes_a_result_waits_for_it(python, reader):
    read = {
        "another stream": "download(c_uint64(take(y, stream=other.value).tensor.data), 2, 'd', other)",
        "the host": "y.numpy()",
        "a later call": "model(y).numpy() / 2",
    }[reader]
    code = f"""
        from ctypes import c_uint64
        from foreign import Foreign, take
        from raw_cuda import download, new_stream
        model, x, own, other = load('cuda'), Foreign.of(np.ones(2)), new_stream(), new_stream()
        with unjit.cuda.stream(own.value):
            y = model(x)
        print({read})
    """
    assert python(code, UNJIT_CUDA_POOL="on") == "[2. 2.]"


def test_state_passes_from_stream_to_stream(python):
    code = """
        from foreign import Foreign
        from raw_cuda import new_stream
        moving, still, x = load('cuda'), load('cpu'), np.arange(3, dtype='f')
        on_gpu, first, second = Foreign.of(x), new_stream().value, new_stream().value
        for stream in (first, second, 0, first, None, second):
            with unjit.cuda.stream(stream):
                got, want = moving(on_gpu), still(x)
        print(moving.save_state()[-40:-8] == still.save_state()[-40:-8])
    """
    assert python(code, accumulator(), UNJIT_CUDA_POOL="on") == "True"


def test_a_dropped_result_is_not_reused_while_its_stream_may_read_it(python):
    code = """
        from ctypes import c_size_t, c_uint64
        from foreign import Foreign, release, take
        from raw_cuda import call, download, new_stream
        model, ones, zeros, copy = load('cuda'), *(Foreign.of(np.full(2, n)) for n in (1.0, 0.0, 0.0))
        with unjit.cuda.stream((stream := new_stream()).value):
            managed = take(model(ones), stream=stream.value)
        call('cuMemcpyDtoDAsync_v2', copy.address, c_uint64(managed.tensor.data), c_size_t(16), stream)
        release(managed)
        model(zeros)
        print(download(copy.address, 2, 'd', stream))
    """
    assert python(code, UNJIT_CUDA_POOL="on") == "[2. 2.]"


def test_a_steady_call_is_one_graph_whatever_its_tensors():
    module = nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 8), nn.Softmax(-1))
    model, stream, seen = on_gpu(module), new_stream(), []
    with unjit.cuda.stream(stream.value):
        for rows in (6, 6, 6, 7, 40):
            on_device = Foreign.of((x := torch.randn(rows, 8)).numpy())
            result, counts = counted(lambda: model(on_device))  # noqa: B023
            assert_same(read_on(stream, result), module(x).detach())
            seen.append((counts.launches, counts.graph_launches, counts.waits))
    assert seen[2:] == [(0, 1, 0)] * 3


def test_a_steady_call_changes_no_node(python):
    code = """
        from foreign import Foreign, counted
        model, x = load('cuda'), Foreign.of(np.ones(2))
        for _ in range(4):
            counts = counted(lambda: model(x))[1]
        print(counts.graph_launches, counts.launches, counts.nodes_changed, counts.allocations)
    """
    assert python(code, CHAIN, UNJIT_CUDA_POOL="on") == "1 0 0 0"
    assert python(code, CHAIN, UNJIT_CUDA_POOL="on", UNJIT_CUDA_GRAPHS="off") == "0 3 0 0"


def test_a_branch_on_data_parts_two_graphs():
    source = """
    def forward(x: Tensor):
        y = x.sum() * 2
        return (x * y).cumsum(0) if y > 0 else (x + y).cumsum(0)
    """
    model = on_gpu(source)
    for sign in (1, -1, 1, -1, 1, -1):
        result, counts = counted(lambda: model(X * sign))  # noqa: B023
        np.testing.assert_equal(result, (X * 30 if sign > 0 else -X - 30).cumsum())
    assert (counts.graph_launches, counts.launches, counts.waits) == (2, 0, 2)


def test_a_long_loop_goes_in_parts():
    model = on_gpu("def forward(x: Tensor, n: int):\n for _ in range(n):\n  x = x * 1 + 1\n return x")
    result, counts = counted(lambda: model(X, 3100))
    np.testing.assert_equal(result, X + 3100)
    assert counts.graph_launches >= 2


def test_threads_with_streams_share_the_pool_and_the_graphs(python):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from raw_cuda import new_stream, use_device
        model = load('cuda')
        def is_right(n):
            use_device(0)
            with unjit.cuda.stream(new_stream().value if n % 3 == 0 else None):
                return all(model(np.full(5, n + i))[0] == 2 * (n + i) + 1 for i in range(20))
        print(all(ThreadPoolExecutor(4).map(is_right, range(12))))
    """
    assert python(code, CHAIN, UNJIT_CUDA_POOL="on") == "True"


def test_a_stray_index_on_a_stream_fails_an_assertion(monkeypatch):
    model, stream = on_gpu("def forward(x: Tensor, i: Tensor):\n    return x[i]"), new_stream()
    x, right, wrong = Foreign.of(X), Foreign.of(np.array([5, 0])), Foreign.of(np.array([6, 0]))
    with unjit.cuda.stream(stream.value):
        result, counts = counted(lambda: model(x, right))
        assert (counts.waits, counts.uploads, read_on(stream, result).tolist()) == (0, 0, [5, 0])
        # This fault is meant, so it must not fail the run.
        monkeypatch.setenv("SIMULATED_GPU_LOG", os.devnull)
        with pytest.raises(unjit.Error, match="assertion.*with no stream"):
            model(x, wrong).numpy()
        with pytest.raises(unjit.Error, match="out of range"), unjit.cuda.stream(None):
            model(x, wrong)


def test_what_can_stand_for_a_stream():
    model, x, handle = on_gpu(CHAIN), Foreign.of(X), new_stream().value
    protocol = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    for stream in (protocol, SimpleNamespace(cuda_stream=handle), SimpleNamespace(ptr=handle)):
        with unjit.cuda.stream(stream):
            model(x)
            assert x.asked_for == handle
            assert ThreadPoolExecutor(1).submit(lambda: (model(x), x.asked_for)).result()[1] == 1
    for wrong, message in [("fast", "is no CUDA stream"), (-1, "is no CUDA stream"), (2, "per-thread")]:
        with pytest.raises(unjit.Error, match=message), unjit.cuda.stream(wrong):
            model(x)


def test_a_stream_that_is_being_captured_is_refused():
    model, x, stream = on_gpu(CHAIN), Foreign.of(X), new_stream()
    call("cuStreamBeginCapture_v2", stream, 2)
    with pytest.raises(unjit.Error, match="being captured"), unjit.cuda.stream(stream.value):
        model(x)
    call("cuStreamEndCapture", stream, byref(c_uint64()))
