"""What goes into a call, and what comes back."""

import enum
import pickle
import re
import tracemalloc

import numpy as np
import pytest
import torch
from harness import assert_same, saved
from models import IDENTITY, accumulator, script

import unjit

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def load(source):
    return unjit.load(script(source))


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID[:, ::2, 1:],
        GRID[::-1],
        GRID[:0],
        GRID[0, 0, 1],
        GRID.astype(">f4"),
        np.broadcast_to(GRID[0, 0], (5, 4)),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
        np.array([(1, 2.0), (3, 4.0)], "u1,f4")["f1"],
        *(GRID.astype(dtype) for dtype in "?BbhilqedFD"),
    ],
)
def test_an_array_may_have_any_layout_and_dtype(array):
    assert_same(load(IDENTITY)(array), np.array(array, array.dtype.newbyteorder("=")), tol=0)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda x: x, torch.from_numpy, OnlyDLPack])
def test_writes_reach_the_callers_memory(wrap):
    array = GRID.copy()
    result = load("def forward(x: Tensor):\n    return x.mul_(2)")(wrap(array[:, 1].T))
    expected = GRID * np.float32([1, 2, 1])[:, None]
    assert_same((array, result), (expected, expected[:, 1].T), tol=0)


def test_a_read_only_array_is_not_written():
    array = np.frombuffer(GRID.tobytes(), np.float32)
    assert load("def forward(x: Tensor):\n    return x.add_(1)")(array)[0] == 1
    assert array[0] == 0


def test_an_argument_is_not_copied():
    model = unjit.load(script("def forward(x: Tensor):\n    return x[0, 0].clone()"), max_memory=100_000)
    large = np.zeros((2000, 2000), np.float32).T
    tracemalloc.start()
    model(large), model(torch.from_numpy(large))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_results_share_no_memory_with_arguments_or_state():
    array = GRID.copy()
    view = load("def forward(x: Tensor):\n    return x[1]")(array)
    array[:] = -1
    assert_same(view, GRID[1])
    model = unjit.load(accumulator())
    model(np.zeros((0, 3), np.float32))[:] = 5
    assert model.total.tolist() == [0, 0, 0]


def test_torch_tensors_come_back_if_they_went_in():
    model, x = load("def forward(x: Tensor):\n    return x.t() * 2, [x.device]"), torch.randn(2, 3, requires_grad=True)
    result, devices = model(x)
    assert torch.equal(result.view(-1), (x.t() * 2).reshape(-1)) and devices == [torch.device("cpu")]
    assert model(x.bfloat16())[0].dtype == torch.bfloat16
    assert isinstance(model(x.detach().numpy())[0], np.ndarray)


def test_numbers_convert_as_in_torch():
    model = load("def forward(a: int, b: float, c: bool, d: Union[int, float, str]):\n    return a, b, c, d")
    assert_same(model(np.int8(1), 2, np.True_, 4.0), (1, 2.0, True, 4.0))
    assert_same(model(torch.float64, np.float32(0.5), True, d=3), (7, 0.5, True, 3))
    assert_same(model(torch.tensor(1), torch.tensor(2), False, "x"), (1, 2.0, False, "x"))


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


@torch.jit.script
class Box:
    def __init__(self, size: int):
        self.size = size


def test_enums_objects_and_named_tuples():
    def forward(mode: Mode, box: Box):
        return Mode.SLOW if mode == Mode.FAST else mode, Box(box.size + 1)

    model = unjit.load(saved(forward))
    mode, box = model(Mode.FAST, Box(1))
    assert (mode.name, mode.value, box.size) == ("SLOW", 2, 2)
    assert model(mode, box)[1].size == 3
    summary = pickle.loads(pickle.dumps(unjit.load(accumulator()).summary()))
    assert (type(summary).__name__, summary.calls) == ("Summary", 0)


LOOPED: list = []
LOOPED.append(LOOPED)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "input `x` is missing in a call of forward(x: Tensor, sizes: List[int], n: int = 1) -> int"),
        ((GRID, [], 1, 2), {}, "4 arguments are too many"),
        ((GRID, []), {"m": 1}, "no input is named `m`"),
        ((GRID, []), {"x": GRID}, "input `x` is given twice"),
        ((1.0, []), {}, "input `x`: expected Tensor, not the float 1.0"),
        ((GRID, [1, 2.5]), {}, "input `sizes`: item 1: expected int, not the float 2.5"),
        ((GRID, [], GRID), {}, "input `n`: expected int, not a tensor float32[2, 3, 4]"),
        ((GRID, [], 2**63), {}, "does not fit in 64 bits"),
        ((GRID.astype("uint16"), []), {}, "an array of dtype uint16 cannot be a tensor"),
        ((np.array(["a"]), []), {}, "cannot be a tensor"),
        ((torch.eye(2).to_sparse(), []), {}, "must be dense"),
        ((b"bytes", []), {}, "an object of type bytes cannot be an argument"),
        ((GRID, LOOPED), {}, "nests more than"),
    ],
)
def test_a_wrong_argument_is_named(args, kwargs, message):
    model = load("def forward(x: Tensor, sizes: List[int], n: int = 1):\n    return len(sizes) + n")
    with pytest.raises(unjit.Error, match=re.escape(message)):
        model(*args, **kwargs)
    assert model(GRID, (5, 6)) == 3
