"""The C API: the checks of api.c, DLPack against NumPy, and the header against the source that it is made from."""

import ctypes
import re
import sys
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from installed import ROOT, WARNINGS, build, printed
from torch import Tensor, nn

import unjit


class Size(NamedTuple):
    rows: int
    columns: int


class Shade(Enum):
    LIGHT = 1
    DARK = 2


class Tag:
    def __init__(self, label: str):
        self.label = label


class Inner(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.tensor([10.0, 20.0]))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.offset


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.calls = Inner(), 0

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        assert gain >= 0, "the gain is negative"
        self.calls += 1
        return self.inner(x * gain)

    @torch.jit.export
    def negate(self, x: Tensor) -> Tensor:
        return x.neg_()

    @torch.jit.export
    def endless(self, x: Tensor) -> Tensor:
        while bool(x.sum() >= 0):
            x = x.repeat(1000)[:2] + 1
        return x

    @torch.jit.export
    def echo(
        self,
        nothing: int | None,
        flag: bool,
        number: complex,
        device: torch.device,
        ints: list[int],
        table: dict[str, float],
        size: Size,
        shade: Shade,
        tag: Tag,
        pair: tuple[int, str],
    ):
        return nothing, flag, number, device, ints, table, size, shade, tag, pair


def test_the_checks_in_c_pass(prefix, tmp_path):
    torch.jit.script(Outer()).save(str(tmp_path / "model.pt"), _extra_files={"notes": b"a\0b"})
    program = build(prefix, ["cc", "-std=c99", *WARNINGS], Path(__file__).with_name("api.c"))
    assert printed(program, tmp_path / "model.pt", tmp_path / "model.unjit") == f"unjit {unjit.__version__}\n"


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float64", "complex64"])
@pytest.mark.parametrize("writable", [False, True])
def test_numpy_lends_a_tensor_and_gets_it_back(prefix, dtype, writable):
    library, name = ctypes.CDLL(str(prefix / "lib/libunjit.so")), b"dltensor_versioned"

    def python(function, result, *parameters):
        return ctypes.PYFUNCTYPE(result, *parameters)((function, ctypes.pythonapi))

    array = np.arange(12).astype(dtype).reshape(3, 4).T[1:, ::2]
    array.flags.writeable = writable
    owners = sys.getrefcount(array)
    capsule, tensor, managed = array.__dlpack__(max_version=(1, 0)), ctypes.c_void_p(), ctypes.c_void_p()
    lent = python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, name)
    assert library.unjit_tensor_from_dlpack(ctypes.c_void_p(lent), ctypes.byref(tensor)) == 0
    python("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(capsule, b"used_dltensor_versioned")
    assert library.unjit_tensor_to_dlpack(tensor, ctypes.byref(managed)) == 0
    assert library.unjit_free(tensor) == 0

    class Producer:
        def __dlpack__(self, **_):
            new = python("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
            return new(managed, name, None)

    back = np.from_dlpack(Producer())
    assert back.__array_interface__ == array.__array_interface__
    assert sys.getrefcount(array) == owners + 1
    del back
    assert sys.getrefcount(array) == owners


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 7)), max_size=4))
@settings(derandomize=True, deadline=None)
def test_a_borrowed_tensor_of_any_strides_reads_as_it_does_in_numpy(prefix, dimensions):
    library, tensor, count = ctypes.CDLL(str(prefix / "lib/libunjit.so")), ctypes.c_void_p(), ctypes.c_size_t
    sizes, strides = np.array(dimensions, "int64").reshape(-1, 2).T.copy()
    memory, read = np.arange(100, dtype="int16"), np.empty(sizes, "float64")
    int16, float64 = 2, 7
    layout = count(len(sizes)), sizes.ctypes, strides.ctypes
    assert library.unjit_tensor_borrow(memory.ctypes, int16, *layout, ctypes.byref(tensor)) == 0
    assert library.unjit_tensor_read(tensor, float64, read.ctypes, count(read.size)) == 0
    assert library.unjit_free(tensor) == 0
    np.testing.assert_array_equal(read, np.lib.stride_tricks.as_strided(memory, sizes, strides * memory.itemsize))


def test_the_header_has_each_function_and_constant_as_the_source_does():
    """cbindgen takes too long to install for a test to run it. The C tests hold the types."""

    def words(comment):
        return " ".join(comment.replace("/", "").split())

    source = "".join(path.read_text() for path in (ROOT / "capi/src/api").glob("*.rs"))
    header = (ROOT / "capi/include/unjit.h").read_text()
    defined = re.findall(r'((?:///.*\n)+)#\[unsafe\(no_mangle\)\]\n.*"C" fn (\w+)\(([^)]*)\)', source)
    declared = re.findall(r"((?://.*\n)+)\w[\w ]*[ *](unjit_\w+)\(([^)]*)\);", header)
    assert len(defined) == source.count("no_mangle")
    assert {name: (words(comment), re.findall(r"(\w+):", parameters)) for comment, name, parameters in defined} == {
        name: (words(comment), re.findall(r"[ *](\w+)(?:,|$)", parameters)) for comment, name, parameters in declared
    }
    constants = dict(re.findall(r"pub const (UNJIT_\w+): \w+ = (\d+);", source))
    assert constants == dict(re.findall(r"#define (UNJIT_\w+) (\d+)", header))
