"""cuBLASLt and cuDNN. The real libraries keep the descriptors, and stand-ins do the arithmetic."""

import json

import pytest
import stand_ins
import torch
from harness import saved
from raw_cuda import needs_simulated_gpu
from torch import nn

pytestmark = needs_simulated_gpu

#: It compares the GPU with the CPU over calls that end as a graph, each with new tensors.
COMPARE = """
    import json, os, tempfile
    from foreign import Foreign, counted
    with tempfile.TemporaryFile('w+') as warnings:
        os.dup2(warnings.fileno(), 2)
        ours, reference, draw, errors = load('cuda'), load('cpu'), np.random.default_rng(0).standard_normal, []
        for _ in range(4):
            x = draw({sizes}, 'f')
            x.flat[0] = np.nan
            got, counts = counted(lambda: ours(Foreign.of(x)))
            for got, want in zip(got, reference(x), strict=True):
                assert (np.isnan(got := got.numpy()) == np.isnan(want)).all()
                errors.append(float(np.nanmax(abs(got - want)) / np.nanmax(abs(want))))
        warnings.seek(0)
        print(json.dumps(dict(counts._asdict(), error=max(errors), warnings=warnings.read())))
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return stand_ins.build(tmp_path_factory.mktemp("libraries"))


@pytest.fixture
def compare(python, libraries):
    def compare(module, sizes, **changes):
        file = saved(module, (torch.randn(sizes),))
        return json.loads(python(COMPARE.format(sizes=sizes), file, **(libraries | changes)))

    return compare


class Products(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.layers = dtype, nn.ModuleList(nn.Linear(128, 128, bias=n < 3).to(dtype) for n in range(4))

    def forward(self, x):
        x, (first, second, third, fourth) = x.to(self.dtype), self.layers
        gelu = nn.functional.gelu
        layers = (first(x) + x).relu(), gelu(second(x), approximate="tanh"), gelu(third(x)), fourth(x)
        # The last operand is not aligned, so no library may have it.
        plain = x @ x.mT, x.mT @ x, x[0, :, :120].T @ x[1], x[0, :, 1:].T @ x[1]
        return tuple(result.float() for result in (*layers, *plain))


class Convolutions(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.norm = dtype, nn.BatchNorm2d(32)
        self.norm.running_var.uniform_(0.5, 2)
        self.block = nn.Conv2d(32, 32, 3, padding=1, bias=False)
        self.grouped = nn.Conv2d(32, 96, (3, 4), (2, 1), (1, 2), (1, 2), groups=2)
        self.signal, self.volume = nn.Conv1d(32, 48, 5, bias=False), nn.Conv3d(8, 48, (2, 3, 3))
        self.uneven = nn.Conv2d(32, 48, 2, padding="same")
        self.to(dtype)

    def forward(self, x):
        x = x.to(self.dtype)
        block, grouped = (self.norm(self.block(x)) + x).relu(), self.grouped(x).sigmoid()
        results = block, grouped, self.signal(x.flatten(2)), self.volume(x.view(2, 8, 4, 9, 10)), self.uneven(x)
        return tuple(result.float() for result in results)


PRODUCTS, IMAGES = (2, 80, 128), (2, 32, 9, 10)
DTYPES = [(torch.float32, 1e-5), (torch.float16, 4e-3), (torch.bfloat16, 3e-2)]


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_products(compare, dtype, tolerance):
    found = compare(Products(dtype), PRODUCTS)
    assert (found["library_calls"], found["graph_launches"], found["launches"], found["warnings"]) == (7, 1, 0, "")
    assert found["error"] < tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_convolutions(compare, dtype, tolerance):
    found = compare(Convolutions(dtype), IMAGES)
    assert (found["library_calls"], found["graph_launches"], found["launches"], found["warnings"]) == (4, 1, 0, "")
    assert found["error"] < tolerance


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.linear = nn.Conv2d(32, 32, 3, padding=1), nn.Linear(32, 192)

    def forward(self, x):
        return self.convolution(x).relu(), self.linear(x.movedim(1, -1)).relu()


@pytest.mark.parametrize(
    ("fault", "library_calls", "warning"),
    [
        ("start", 0, "Create failed"),
        ("refuse", 0, "it refused a small float32 layer"),
        ("sums", 0, "it gave a wrong result"),
        ("addend", 0, "it gave a wrong result"),
        ("large", 0, None),
        ("relu", 2, None),
    ],
)
def test_a_library_that_misbehaves_changes_no_result(compare, fault, library_calls, warning):
    found = compare(Both(), IMAGES, STAND_IN_FAULT=fault)
    assert found["error"] < 1e-5 and found["library_calls"] == library_calls
    lines = found["warnings"].splitlines()
    assert len(lines) == (2 if warning else 0) and all(warning in line for line in lines)


def test_a_precision_reaches_both_libraries(python, libraries):
    code = f"""
        import ctypes, os
        for precision in ('float32', 'float16', 'bfloat16'):
            load('cuda', precision=precision)(np.ones({IMAGES}, 'f'))
            for library, name in (('UNJIT_CUBLAS', 'compute_type'), ('UNJIT_CUDNN', 'math_type')):
                print(ctypes.c_int.in_dll(ctypes.CDLL(os.environ[library]), name).value)
    """
    # CUBLAS_COMPUTE_32F and its FAST_16F and FAST_16BF forms; cuDNN's default, and its conversion to float16.
    assert python(code, Both(), **libraries).split() == ["68", "0", "74", "2", "75", "0"]


def test_a_library_that_is_named_must_exist(python):
    model = saved(nn.Linear(4, 4).half())
    printed = python("load('cuda')(np.ones(4, 'e'))", model, UNJIT_CUDA_BLAS="on", UNJIT_CUBLAS="/none.so")
    assert "UNJIT_CUBLAS names a library that cannot be opened" in printed


def test_the_real_libraries_have_every_function(compare):
    """They are found among the packages, and fail only where they need the GPU."""
    found = compare(Both(), IMAGES, UNJIT_CUBLAS=None, UNJIT_CUDNN=None)
    assert found["error"] < 1e-5 and "lacks" not in found["warnings"]
    assert "cuBLASLt" in found["warnings"] and "cuDNN" in found["warnings"]
