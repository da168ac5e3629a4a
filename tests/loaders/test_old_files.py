"""Old files mean what they meant when they were saved."""

import numpy as np
import pytest
import torch
from archives import pickled, with_code
from harness import assert_same, saved
from language_models import embedding_bag
from torch.ao import quantization

import unjit

WHOLE = torch.tensor([7, -7])


@pytest.mark.parametrize(
    "call, version, x, expected",
    [
        ("div(x, 2)", 3, WHOLE, torch.tensor([3, -3])),
        ("div(x, 2)", 4, WHOLE, torch.tensor([3.5, -3.5])),
        ("div(x, 2.)", 3, WHOLE, torch.tensor([3.5, -3.5])),
        ("div(x, torch.sub(x, 5))", 3, WHOLE, torch.tensor([3, 0])),
        ("div_(torch.clone(x), 2)", 3, WHOLE, torch.tensor([3, -3])),
        ("div(x, x, out=torch.zeros([2]))", 3, WHOLE, torch.ones(2)),
        ("full([2], 7)", 4, WHOLE, torch.tensor([7.0, 7.0])),
        ("full([2], 7)", 5, WHOLE, torch.tensor([7, 7])),
        ("full([2], 7, dtype=4)", 4, WHOLE, torch.tensor([7, 7])),
        ("linspace(0, 1)", 7, WHOLE, torch.linspace(0, 1, 100)),
        ("logspace(0, 1, None, 2.)", 8, WHOLE, torch.logspace(0, 1, 100, 2.0)),
        ("_cast_Short(x, False)", 1, WHOLE / 2, torch.tensor([3, -3], dtype=torch.int16)),
        ("gelu(x)", 9, WHOLE / 7, torch.nn.functional.gelu(WHOLE / 7)),
    ],
)
def test_the_version_decides(call, version, x, expected):
    file = with_code(f"return torch.{call}", version)
    assert_same(unjit.load(file, loader="native")(x), expected)


def test_the_tch_loader_follows_the_version_too():
    assert_same(unjit.load(with_code("return torch.div(x, 2)", 3), loader="tch")(WHOLE), torch.tensor([3, -3]))


def pairs(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], -1)


REAL = np.random.default_rng(0).normal(size=(2, 4, 6))
COMPLEX = np.fft.fft(REAL)


@pytest.mark.parametrize(
    "call, x, expected",
    [
        ("rfft(x, 1, False, True)", REAL, pairs(np.fft.rfft(REAL))),
        ("rfft(x, 2, True, False)", REAL, pairs(np.fft.fft2(REAL, norm="ortho"))),
        ("fft(x, 3, False)", pairs(COMPLEX), pairs(np.fft.fftn(COMPLEX))),
        ("ifft(x, 1, False)", pairs(COMPLEX), pairs(REAL + 0j)),
        ("irfft(x, 2, False, True, [4, 6])", pairs(np.fft.rfft2(REAL)), REAL),
        ("irfft(x, 1, False, False, annotate(List[int], []))", pairs(COMPLEX), REAL),
        ("irfft(x, 1, True, True, annotate(List[int], []))", pairs(COMPLEX), np.fft.irfft(COMPLEX, 11, norm="ortho")),
    ],
)
def test_the_ffts_that_torch_dropped(call, x, expected):
    assert_same(unjit.load(with_code(f"return torch.{call}", 3), loader="native")(x), expected, tol=1e-12)


@pytest.mark.parametrize("loader", ["tch", "native"])
def test_stft_before_return_complex(loader):
    x = torch.randn(2, 40)
    expected = torch.stft(x, 8, 4, window=torch.ones(8), center=False, return_complex=True)
    model = unjit.load(with_code("return torch.stft(x, 8, 4, None, None, False, True)", 1), loader=loader)
    assert_same(model(x), torch.view_as_real(expected))


def test_a_layer_packed_for_mobile():
    x, weight, bias = torch.randn(2, 3), torch.randn(4, 3), torch.randn(4)
    state, storages = pickled((weight, bias, 0.0, 1.0))
    context = b"c__torch__.torch.classes.xnnpack\nLinearOpContext\n)\x81" + state + b"b"
    attribute = ("__torch__.torch.classes.xnnpack.LinearOpContext", context)
    file = with_code("return ops.prepacked.linear_clamp_run(x, self.held)", 3, attribute, storages)
    assert_same(unjit.load(file, loader="native")(x), (x @ weight.T + bias).clamp(0, 1))


def test_a_table_of_4_bits_which_torch_saves_but_cannot_load():
    table = embedding_bag(quantization.float_qparams_weight_only_qconfig_4bit)
    arguments = torch.tensor([3, 0, 1]), torch.tensor([0, 2, 3])
    assert_same(unjit.load(saved(table, arguments), loader="native")(*arguments), table(*arguments), tol=1e-3)
