"""The simulated driver computes what NumPy and torch do, from the PTX that NVRTC makes."""

import numpy as np
import pytest
import torch
from raw_cuda import allocate, download, kernel, launch, needs_simulated_gpu, upload, use_device

pytestmark = needs_simulated_gpu

COUNT = 512
C_TYPES = {"f4": "float", "f8": "double", "i4": "int", "u4": "unsigned", "i8": "long long", "u8": "unsigned long long"}
C_TYPES |= {"i1": "signed char", "i2": "short", "u2": "unsigned short"}


@pytest.fixture
def random(monkeypatch):
    monkeypatch.delenv("SIMULATED_GPU_BLOCKS", raising=False)
    use_device(0)
    return np.random.default_rng(0)


def evaluate(expressions, a, b, dtype=None, before=""):
    """A row for each expression of `a` and `b`."""
    dtype = np.dtype(dtype or a.dtype)
    source, target = C_TYPES[a.dtype.str[1:]], C_TYPES[dtype.str[1:]]
    body = f"{source} a = x[i], b = y[i];"
    body += "".join(f"z[i + {row * COUNT}] = {expression};" for row, expression in enumerate(expressions))
    z = allocate(len(expressions) * COUNT * dtype.itemsize)
    function = kernel(f"{source}* x, {source}* y, {target}* z", body, before)
    launch(function, upload(a), upload(b), z, grid=(COUNT // 128, 1, 1), block=(128, 1, 1))
    return download(z, (len(expressions), COUNT), dtype)


def check_exact(cases, a, b, dtype=None, before=""):
    for (expression, want), got in zip(cases.items(), evaluate(list(cases), a, b, dtype, before), strict=True):
        np.testing.assert_array_equal(got, np.asarray(want).astype(got.dtype), err_msg=expression)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_library(random, dtype):
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 1e30, -3e20]
    a = np.concatenate([edges, random.normal(size=COUNT - 10) * 10.0 ** random.integers(-3, 8, COUNT - 10)])
    a, b = a.astype(dtype), (random.normal(size=COUNT) * 3).astype(dtype)
    unary = "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
    unary += " erfinv lgamma sqrt rsqrt floor ceil trunc"
    x, y = torch.from_numpy(a).double(), torch.from_numpy(b).double()
    cases = {f"{name}(a)": getattr(torch, name)(x) for name in unary.split()}
    cases |= {f"{name}(a, b)": getattr(torch, name)(x, y) for name in "pow atan2 fmod hypot copysign fmax fmin".split()}
    limits = np.finfo(dtype)
    for (expression, want), got in zip(cases.items(), evaluate(list(cases), a, b), strict=True):
        want = want.to(torch.from_numpy(a).dtype).numpy()
        near_zero = 8 * limits.eps if "lgamma" in expression else limits.tiny
        np.testing.assert_allclose(got, want, rtol=8 * limits.eps, atol=near_zero, err_msg=expression)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers(random, dtype):
    limits = np.iinfo(dtype)
    a, b = random.integers(limits.min + 1, limits.max, (2, COUNT), dtype)
    b = b >> random.integers(0, limits.bits, COUNT).astype(dtype) | 1
    cases = {"a + b": a + b, "a - b": a - b, "a * b + a": a * b + a, "~a ^ (a & b)": ~a ^ (a & b), "a < b": a < b}
    cases |= {"a % b": np.fmod(a, b), "a / b": (a - np.fmod(a, b)) // b, "a > b ? a : b": np.maximum(a, b)}
    cases |= {"a >> (b & 7)": a >> (b & 7), "a << (b & 7)": a << (b & 7), "a / 7": (a - np.fmod(a, 7)) // 7}
    cases |= {"a >> 2 & 15": a >> 2 & 15, "__popcll(b)": [(int(v) % 2**64).bit_count() for v in b]}
    cases |= {"__clzll(b)": [64 - (int(v) % 2**64).bit_length() for v in b]}
    check_exact(cases, a, b)
    check_exact({"(float)a": a.astype(np.float32), "(double)a": a}, a, b, np.float64)


def test_packed_bytes(random):
    a, b = random.integers(-(2**31), 2**31, (2, COUNT), np.int32)
    signed, unsigned = (lambda x, kind=kind: x.view(kind).reshape(-1, 4).astype(int) for kind in (np.int8, np.uint8))
    cases = {"__dp4a(a, b, 5)": (signed(a) * signed(b)).sum(1) + 5, "__byte_perm(a, b, 0x0123)": a.byteswap()}
    cases["__dp4a((unsigned)a, (unsigned)b, 0u)"] = (unsigned(a) * unsigned(b)).sum(1)
    check_exact(cases, a, b)


def test_rounding(random):
    a, b = random.normal(size=(2, COUNT)).astype(np.float32) * 100
    a[:8] = [0.5, 1.5, -2.5, 3e9, -3e9, np.nan, np.inf, 7]
    cases = {"__float2int_rn(a)": np.rint(a), "(int)a": np.trunc(a), "__float2int_rd(a)": np.floor(a)}
    clipped = {name: np.nan_to_num(x.astype(float)).clip(-(2**31), 2**31 - 1) for name, x in cases.items()}
    check_exact(clipped, a, b, np.int32)

    exact, near = a.astype(float) * b, a * b
    down = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
    up = np.where(near < exact, np.nextafter(near, np.float32(np.inf)), near)
    check_exact(
        {"__fmul_rd(a, b)": down, "__fmaf_ru(a, b, 0)": up, "__fmul_rz(a, b)": np.where(near > 0, down, up)}, a, b
    )


@pytest.mark.parametrize(("name", "dtype"), [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_short_floats(random, name, dtype):
    before = f"""
    __device__ unsigned short narrow(float x) {{
        unsigned short h; asm("cvt.rn.{name}.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
    }}
    __device__ float widen(unsigned short h) {{
        float x; asm("cvt.f32.{name} %0, %1;" : "=f"(x) : "h"(h)); return x;
    }}"""
    a = (random.normal(size=COUNT) * 2.0 ** random.integers(-28, 18, COUNT)).astype(np.float32)
    a[:12] = [0, np.inf, -np.inf, np.nan, 65519, 65520, 2049, 2051, 257, 2.0**-25, 3.4e38, 1e-39]
    check_exact({"widen(narrow(a))": torch.from_numpy(a).to(dtype).float().numpy()}, a, a, before=before)


def test_warps_and_barriers(random):
    a, b = random.integers(-99, 99, (2, COUNT), np.int32)
    warps, lanes = a.reshape(-1, 32), np.arange(32)
    cases = {
        "__shfl_down_sync(~0u, a, 3)": warps[:, np.where(lanes < 29, lanes + 3, lanes)].ravel(),
        "__shfl_up_sync(~0u, a, 2, 8)": warps[:, np.where(lanes % 8 >= 2, lanes - 2, lanes)].ravel(),
        "__shfl_xor_sync(~0u, a, 5)": warps[:, lanes ^ 5].ravel(),
        "__shfl_sync(~0u, a, 19, 16)": warps[:, lanes & 16 | 3].ravel(),
        "__ballot_sync(~0u, a > 0)": ((warps > 0) << lanes).sum(1).repeat(32),
        "__any_sync(~0u, a > 95)": (warps > 95).any(1).repeat(32),
        "__syncthreads_count(a > b)": (a > b).reshape(-1, 128).sum(1).repeat(128),
        "__syncthreads_and(a > -99)": (a > -99).reshape(-1, 128).all(1).repeat(128),
    }
    check_exact(cases, a, b)


def test_threads_part_and_meet(random):
    before = """__device__ __noinline__ int2 steps(int n) {
        int count = 0;
        for (; n > 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
        return make_int2(count, n);
    }"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    a = random.integers(1, 999, COUNT, np.int32)
    want = np.array([steps(int(n)) for n in a])[np.arange(COUNT) ^ 1]
    check_exact({"__shfl_xor_sync(~0u, steps(a).x, 1)": want}, a, a, before=before)


def test_atomics_and_dynamic_shared_memory(random):
    x = random.integers(0, 8, COUNT, np.int32)
    body = """extern __shared__ int bins[];
        if (t < 8) bins[t] = 0;
        __syncthreads();
        atomicAdd(bins + x[i], 1);
        __syncthreads();
        if (t < 8) atomicAdd(y + t, bins[t]);
        atomicMin(y + 8, -i);
        for (int seen = 0, old; (old = atomicCAS(y + 9, seen, seen + 2)) != seen;) seen = old;"""
    y = upload(np.zeros(10, np.int32))
    launch(kernel("int* x, int* y", body), upload(x), y, grid=(COUNT // 64, 1, 1), shared=32)
    assert download(y, 10, np.int32).tolist() == [*np.bincount(x), 1 - COUNT, 2 * COUNT]
