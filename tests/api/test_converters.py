import io

import numpy as np
import pytest
import torch
from harness import assert_same, saved
from models import script, with_operators
from torch import Tensor, nn

import unjit

X = torch.linspace(-2, 2, 6).reshape(2, 3)
SWISH = "swish(Tensor x, float beta=1.0) -> Tensor"
TWICE = """
def forward(x: Tensor, beta: float):
    y = torch.ops.mine.swish(x)
    return y, torch.ops.mine.swish(x, beta)
"""


def converted(convert, loader=None):
    return unjit.from_pytorch(with_operators(TWICE, SWISH), None, {f"mine::{SWISH}": convert}, loader=loader)


@pytest.mark.parametrize("loader", ["native", "tch"])
def test_an_added_operator_runs_from_the_saved_file(loader):
    file = io.BytesIO()
    converted(lambda b, x, beta: x / (1 + b.call("exp", -x * beta)), loader).save(file)
    assert_same(unjit.load(file.getvalue())(X, 3.0), (X * X.sigmoid(), X * (3 * X).sigmoid()))


def test_a_replacement_may_call_what_it_replaces():
    seen = []

    def convert(b, x, approximate):
        seen.append(approximate)
        return 1 - b.call("aten::gelu", x, approximate="none")

    file = script("def forward(x: Tensor):\n    return torch.ops.aten.gelu(x, approximate='tanh')")
    assert_same(unjit.from_pytorch(file, None, {"aten::gelu": convert})(X), 1 - nn.functional.gelu(X))
    assert seen == ["tanh"]


def test_lists_dtypes_and_several_results():
    def convert(b, parts, dim):
        values, places = b.call("max", b.call("cat", parts), dim)
        return b.call("sum", b.call("stack", [values, 2 / values]), [0], dtype=np.float64), places

    schema = "best(Tensor[] parts, int dim) -> (Tensor, Tensor)"
    file = with_operators("def forward(x: Tensor):\n    return torch.ops.mine.best([x, -x], 1)", schema)
    values, places = torch.cat([X, -X]).max(1)
    model = unjit.from_pytorch(file, custom_convert_map={f"mine::{schema}": convert})
    assert_same(model(X), ((values + 2 / values).double(), places))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda b, x, beta: b.call("absent", x), 'no operator named "absent"'),
        (lambda b, x, beta: b.call("relu", x, 1), r"no overload of relu takes \(Tensor, int\)"),
        (lambda b, x, beta: 1.5, "it returned float, which does not fit"),
        (lambda b, x, beta: x if beta == 1 else -x, "known only when the model runs"),
        (lambda b, x, beta: x * np.ones(2), "ndarray cannot be an operand"),
        (lambda b, x, beta, kept=[]: (kept.append(x), kept[0])[1], "another call of a converter"),  # noqa: B006
    ],
)
def test_a_converters_mistake_is_named(convert, message):
    with pytest.raises(unjit.Error, match=f"(?s)the converter of mine::swish.*{message}"):
        converted(convert)


def test_a_converters_exception_is_the_cause():
    with pytest.raises(unjit.Error) as caught:
        converted(lambda b, x, beta: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_one_error_lists_all_that_is_unsupported():
    source = TWICE.replace("return y", "return torch.ops.mine.other(y)")
    with pytest.raises(unjit.Error, match=r"(?s)mine::swish \(2 uses\).*:3: .*:4: .*mine::other \(1 use\)"):
        unjit.load(with_operators(source, SWISH, "other(Tensor x) -> Tensor"))


class HalfSupported(nn.Module):
    def forward(self, x: Tensor):
        return x + 1

    @torch.jit.export
    def dump(self, x: Tensor):
        torch.save(x, "dump.pt")


def test_another_method_that_cannot_run_is_a_warning():
    with pytest.warns(UserWarning, match="(?s)`dump`.*aten::save"):
        model = unjit.load(saved(HalfSupported()))
    assert_same(model(X), X + 1)
    with pytest.raises(unjit.Error, match="aten::save"):
        model.dump(X)
