import re

import numpy as np
import pytest
import torch
from models import script

import unjit

PAIR = "def forward(a: Tensor, b: Tensor, scale: float = 2.0):\n    return (a.sum() + b.sum()) * scale"
NESTED = """
def forward(pair: Tuple[Tensor, Tensor], rest: List[Tensor], table: Dict[str, Tensor], mask: Optional[Tensor]):
    return pair[0] + pair[1] + rest[0] + table["k"]
"""


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def refused(message):
    return pytest.raises(unjit.Error, match=re.escape(message))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": (1,)}, "must be a list of (name, shape) pairs, not a dict"),
        ([], "missing 2 of the 2 that `forward` needs: `a`, `b`"),
        ([("x", (1,))], "missing 1 of the 2 that `forward` needs: `b`"),
        ([("x", (1,)), (1, 2)], "entry 1 of the input list must be a (name, shape) pair"),
        (["xy", "zw"], "entry 0 of the input list must be a (name, shape) pair"),
        ([("x", (1,), "int64"), ("y", (1,))], "entry 0 of the input list must be a (name, shape) pair"),
        ([("x", (1,)), ("x", (1,))], "gives the name `x` to two inputs"),
        ([("x", (1,)), ("scale", (1,))], "gives the name `scale` to two inputs"),
        ([("x", (1,)), ("y", (-1,))], "entry `y`: a size is an int of 0 or more, a name or None, not the int -1"),
        ([("x", (1.5,)), ("y", (1,))], "entry `x`: 1.5 is neither a size"),
        ([("x", (2**70,)), ("y", (1,))], "too large"),
        ([("x", ones(2, 3)), ("y", (1,))], "an array of shape (2, 3) is neither"),
        ([("x", ((1,), "float31")), ("y", (1,))], '"float31" is not a dtype; choose from bool, uint8'),
        ([("x", 3), ("y", (1,))], "so give a tuple of sizes or a (sizes, dtype) pair, not the int 3"),
        ([("x", (1,)), ("y", (1,)), ("z", (1,))], "entry `z`: the argument's type is float, so give None"),
    ],
)
def test_a_wrong_list_is_refused(inputs, message):
    with refused(message):
        unjit.from_pytorch(script(PAIR), inputs)


def test_extra_entries_give_a_warning():
    with pytest.warns(UserWarning, match="unused: `w`"):
        model = unjit.from_pytorch(script(PAIR), [("x", (1,)), ("y", (1,)), ("z", None), ("w", (1,))])
    assert model(ones(1), ones(1), z=3.0) == 6


def test_entries_bind_by_position_under_new_names():
    model = unjit.from_pytorch(script("def forward(a: Tensor, b: Tensor):\n    return a - b"), [("b", ()), ("a", ())])
    assert model(a=ones(), b=ones() * 3) == 2


@pytest.mark.parametrize("dtype", ["int64", np.int64, np.dtype("int64"), torch.int64])
def test_every_call_is_held_to_the_saved_list(tmp_path, dtype):
    inputs = [("x", ("n", np.int32(2), None)), ("y", (["n"], dtype))]
    unjit.from_pytorch(script(PAIR), inputs).save(tmp_path / "m.unjit")
    model, ids = unjit.load(tmp_path / "m.unjit"), ones(3, dtype="int64")
    assert model(ones(3, 2, 5), ids) == 66
    assert model(ones(1, 2, 1), ids[:1], scale=1) == 3
    with refused("input `x`: expected float32[n, 2, ?], not float32[3, 4, 5]"):
        model(ones(3, 4, 5), ids)
    with refused("input `x`: expected float32[n, 2, ?], not float32[3, 2]"):
        model.forward(ones(3, 2), ids)
    with refused("input `y`: expected int64[n], not int32[3]"):
        model(ones(3, 2, 5), ids.astype("int32"))
    with refused("input `y`: expected int64[n], not int64[3]: `n` is 4"):
        model(ones(4, 2, 5), ids)


def test_the_type_decides_how_a_nested_entry_is_read():
    inputs = [("pair", (("n",), None)), ("rest", [("n",)]), ("table", {"k": (2,)}), ("mask", ((2,), "bool"))]
    model, x = unjit.from_pytorch(script(NESTED), inputs), ones(2)
    assert model((x, ones(1)), [x], {"k": x}, None).tolist() == [4, 4]
    with refused("input `rest`: expected (float32[n]), not 2 items"):
        model((x, x), [x, x], {"k": x}, None)
    with refused("input `rest`: item 0: expected float32[n], not float32[1]: `n` is 2"):
        model((x, x), [ones(1)], {"k": x}, None)
    with refused('not a dict with the key "j"'):
        model((x, x), [x], {"j": x}, None)
    with refused("input `mask`: expected bool[2], not float32[2]"):
        model((x, x), [x], {"k": x}, x)
    with refused("so give a tuple of 2 shapes"):
        unjit.from_pytorch(script(NESTED), [("pair", ((2,),)), *inputs[1:]])
