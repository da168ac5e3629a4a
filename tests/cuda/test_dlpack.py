"""Tensors that are on the GPU already."""

from ctypes import c_size_t, c_uint64

import numpy as np
import pytest
import raw_cuda
import torch
from foreign import Foreign, counted, release, take
from harness import saved
from models import accumulator
from raw_cuda import needs_simulated_gpu

import unjit

pytestmark = needs_simulated_gpu

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def on_gpu(body: str, parameters: str = "x: Tensor") -> unjit.Model:
    return unjit.load(saved("\n    ".join([f"def forward({parameters}):", *body.split("; ")])), "cuda")


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"])
def test_arguments_and_results_stay_on_the_gpu(dtype, versioned):
    model, x = on_gpu("return x * x"), Foreign.of(GRID.astype(dtype), versioned=versioned)
    result, counts = counted(lambda: model(model(x)))
    assert (counts.kernels, counts.uploads, counts.downloads, counts.waits, x.asked_for) == (2, 0, 0, 2, 1)
    assert (result.shape, result.dtype, result.device) == ((3, 4), dtype, "cuda:0")
    squares = GRID.astype(dtype) * GRID.astype(dtype)
    np.testing.assert_array_equal(result.numpy(), squares * squares)


def test_strides_and_offsets_are_followed():
    view = Foreign(Foreign.of(GRID).address, "float32", (2, 3), strides=(2, 4), offset=1)
    np.testing.assert_array_equal(on_gpu("return x + 1")(view).numpy(), GRID.T[1::2] + 1)


def test_offsets_beyond_31_bits():
    raw_cuda.use_device(0)
    address, far = raw_cuda.allocate(2**31 + 8), 2**31 + 4
    for start, row in ((0, b"\1\2\3\4"), (far, b"\5\6\7\x08")):
        raw_cuda.call("cuMemcpyHtoD_v2", c_uint64(address.value + start), row, c_size_t(4))
    x = Foreign(address, "uint8", (2, 4), strides=(far, 1))
    results = on_gpu("return x * 2, x.flip(0), x.sum(0)")(x)
    added = on_gpu("i = torch.tensor([1, 1]); return x.index_add_(0, i, x[1 - i]).index_select(0, i[:1])")(x)
    assert added.numpy().tolist() == [[7, 10, 13, 16]]
    raw_cuda.call("cuMemFree_v2", address)
    expected = [[2, 4, 6, 8], [10, 12, 14, 16]], [[5, 6, 7, 8], [1, 2, 3, 4]], [6, 8, 10, 12]
    assert tuple(result.numpy().tolist() for result in results) == expected


@pytest.mark.parametrize("write", ["x.add_(1)", "x.fill_(float(x) + 1)"], ids=["by a kernel", "by the host"])
@pytest.mark.parametrize("read_only", [False, True])
def test_writes_reach_an_argument_that_allows_them(write, read_only):
    x = Foreign.of(np.array([3.0]), read_only=read_only)
    assert on_gpu(f"{write}; return x * 2")(x).numpy() == [8]
    assert x.numpy() == [3 if read_only else 4]


def test_arguments_that_share_memory_see_each_others_writes():
    x = Foreign.of(GRID)
    alias = Foreign(x.address, "float32", (4,), offset=4)
    model = on_gpu("old = float(y[0]); x.add_(1); return old, float(y[0])", "x: Tensor, y: Tensor")
    assert model(x, alias) == (4, 5)


def test_what_a_model_keeps_of_an_argument_is_a_copy():
    class Delay(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.last = torch.zeros(3, 4)

        def forward(self, x):
            last, self.last = self.last, x
            return last

    model, x = unjit.load(saved(Delay()), "cuda"), Foreign.of(GRID)
    model(x)
    raw_cuda.call("cuMemFree_v2", x.address)
    np.testing.assert_array_equal(model(GRID * 0), GRID)


def test_a_consumer_owns_a_result_until_it_releases_it():
    managed = take(on_gpu("return x + 1")(Foreign.of(GRID)), stream=raw_cuda.new_stream().value, max_version=(1, 0))
    tensor = managed.tensor
    assert (tensor.device[:], tensor.code, tensor.bits, tensor.shape[:2], tensor.strides[:2]) == (
        [2, 0],
        2,
        32,
        [3, 4],
        [4, 1],
    )
    np.testing.assert_array_equal(raw_cuda.download(c_uint64(tensor.data), (3, 4), np.float32), GRID + 1)
    assert counted(lambda: release(managed))[1].waits == 1


def test_signal_functions_run_where_their_input_is():
    clip = np.random.default_rng(0).standard_normal(1500, dtype=np.float32)
    expected, on_device = unjit.signal.spectrogram(clip), unjit.signal.spectrogram(Foreign.of(clip))
    moved, counts = counted(lambda: unjit.signal.spectrogram(clip, device="cuda"))
    assert counts.kernels > 0 and isinstance(moved, np.ndarray)
    for result in (on_device.numpy(), moved):
        np.testing.assert_allclose(result, expected, atol=1e-5 * expected.max())
    decibels = unjit.signal.to_decibels(on_device).numpy()
    np.testing.assert_allclose(decibels, unjit.signal.to_decibels(moved), atol=1e-3)


def test_what_cannot_be_borrowed_is_refused():
    model, x = on_gpu("return x + 1"), Foreign.of(GRID)
    with pytest.raises(unjit.Error, match="negative strides"):
        model(Foreign(x.address, "float32", (4,), strides=(-1,), offset=3))
    with pytest.raises(unjit.Error, match="one of unjit's dtypes"):
        model(Foreign(x.address, "uint32", (4,)))
    with pytest.raises(unjit.Error, match="is on a GPU and the work is on the CPU"):
        unjit.load(accumulator())(x)
    with pytest.raises(BufferError, match="stays on its GPU"):
        model(x).__dlpack__(dl_device=(1, 0))
