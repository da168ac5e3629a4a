"""The simulated driver catches each kind of fault, and lets the nearest correct program through."""

import os
import subprocess
import sys
import threading
from ctypes import c_int, c_size_t, c_uint64
from pathlib import Path

import numpy as np
import pytest
from raw_cuda import Fault, allocate, call, download, kernel, launch, needs_simulated_gpu, upload, use_device

pytestmark = needs_simulated_gpu


@pytest.fixture(autouse=True)
def device(monkeypatch):
    # These faults are meant, so they must not fail the run.
    monkeypatch.setenv("SIMULATED_GPU_LOG", os.devnull)
    monkeypatch.setenv("SIMULATED_GPU_BLOCKS", "2")
    use_device(0)


def ones():
    return upload(np.ones(64, np.float32))


SHARED = "__shared__ float s[64], after[64]; after[t] = x[t]; "
SHARED_END = "; __syncthreads(); x[t] += s[t] + after[63 - t];"


@pytest.mark.parametrize(
    ("body", "right", "wrong", "message"),
    [
        ("x[t + n] = 2;", 0, 1, "thread 63: global store .* out of bounds, at byte 256 of 256"),
        ("x[t] = x[t + n] + 1;", 0, -1, "thread 0: global load .* out of bounds, at byte -4 of 256"),
        ("atomicAdd(x + t + n, 1.f);", 0, 1, "atomic update .* out of bounds"),
        (f"{SHARED} s[t + n] = 1 {SHARED_END}", 0, 1, "shared store .* out of bounds"),
        ("float a[9]; for (int k = 0; k < 9; k++) a[k] = x[t] * k; x[t] = a[n];", 8, 9, "local load .* out of bounds"),
        ("*(float*)((char*)x + n) = 2;", 4, 2, "MISALIGNED.* store of 4 bytes"),
        ("float4 v = *(float4*)(x + n); x[40] = v.x + v.y + v.z + v.w;", 4, 2, "MISALIGNED.* load of 16 bytes"),
        (f"{SHARED} if (t < n) s[t] = 1 {SHARED_END}", 64, 63, "thread 63: shared load .* uninitialised"),
        ("if (n) __trap();", 0, 1, "trapped"),
        ("x[t] = __shfl_xor_sync(n, x[t], 1);", -1, 0xFFFF, "thread 16 is not in its own member mask"),
    ],
)
def test_bad_access(body, right, wrong, message):
    function = kernel("float* x, int n", body)
    launch(function, ones(), c_int(right))
    with pytest.raises(Fault, match=message):
        launch(function, ones(), c_int(wrong))


@pytest.mark.parametrize(
    "body",
    [
        "s[t] = t; BARRIER; x[t] = s[63 - t];",
        "s[t] = t; BARRIER; x[t] = s[t ^ 1];",
        "s[t] = t; __syncthreads(); x[t] = s[63 - t]; BARRIER; s[t] = 0;",
        "s[t] = t; BARRIER; s[63 - t] = t; __syncthreads(); x[t] = s[t];",
        "if (t == 0) s[0] = 0; BARRIER; atomicAdd((int*)s, 1); __syncthreads(); x[t] = s[0];",
        "if (t == 0) s[0] = 0; __syncthreads(); atomicAdd((int*)s, 1); BARRIER; x[t] = s[0];",
    ],
)
def test_missing_barrier(body):
    body = f"volatile __shared__ int s[64]; {body}"
    launch(kernel("float* x", body.replace("BARRIER", "__syncthreads()")), ones())
    with pytest.raises(Fault, match="missing barrier"):
        launch(kernel("float* x", body.replace("BARRIER", "")), ones())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("if (t < 32) x[t + 32 * blockIdx.x] = i;", "x[t] = i;"),
        ("x[0] = 2;", "x[0] = blockIdx.x;"),
        ("atomicAdd(x + t, 1.f);", "x[t] += 1;"),
        ("if (!t) x[i / 2] = x[i / 2 + 1];", "if (!t) x[i / 64] = x[i / 64 + 1] + 1;"),
        ("if (!t) x[i / 2] = 2, x[i / 2 + 1] = x[n + 5];", "if (!t) x[i / 2] = 2, x[i / 2 + 1] = x[n];"),
        (
            "if (i < 64) x[t] = t; __syncthreads(); if (!i) x[0] = x[n + 9];",
            "if (i < 64) x[t] = t; if (!i) x[0] = x[n + 9];",
        ),
    ],
)
def test_race_in_global_memory(right, wrong):
    x = ones()
    for _ in range(2):
        launch(kernel("float* x, int n", right), x, c_int(0), grid=(2, 1, 1))
    with pytest.raises(Fault, match="global .* race"):
        launch(kernel("float* x, int n", wrong), ones(), c_int(0), grid=(2, 1, 1))


def test_threads_may_share_a_word_or_a_value():
    body = """__shared__ char bytes[64]; __shared__ int flag;
        bytes[t] = t; flag = n; __syncthreads(); x[t] = bytes[63 - t] + flag;"""
    launch(kernel("float* x, int n", body), x := ones(), c_int(1))
    assert download(x, 64, np.float32).tolist() == list(range(64, 0, -1))


def test_divergent_barrier():
    body = "if (t < n) { x[t] = 2; __syncthreads(); x[t] += 1; } else { atomicAdd(x + t, 1.f); __syncthreads(); }"
    launch(kernel("float* x, int n", body), ones(), c_int(64))
    with pytest.raises(Fault, match="divergent barrier"):
        launch(kernel("float* x, int n", body), ones(), c_int(32))


def test_uninitialised_memory():
    function, x = kernel("float* x, float* y", "y[t] = x[t];"), allocate(256)
    call("cuMemcpyHtoD_v2", x, bytes(255), c_size_t(255))
    call("cuMemcpyDtoDAsync_v2", copy := ones(), x, c_size_t(256), None)
    for source in (x, copy):
        with pytest.raises(Fault, match="thread 63: global load .* uninitialised"):
            launch(function, source, allocate(256))
    launch(function, ones(), x)
    launch(function, x, allocate(256))
    assert np.isnan(download(allocate(4), 1, np.float32))


def test_a_block_inherits_no_shared_memory():
    body = "volatile __shared__ float s[64]; if (blockIdx.x == n) s[t] = 1; x[t] = s[t];"
    for writer in (0, 1):
        with pytest.raises(Fault, match="uninitialised"):
            launch(kernel("float* x, int n", body), ones(), c_int(writer), grid=(2, 1, 1))


def test_freed_memory():
    call("cuMemFree_v2", x := ones())
    ones()
    with pytest.raises(Fault, match="store .* freed memory"):
        launch(kernel("float* x", "x[t] = 2;"), x)
    with pytest.raises(Fault, match="download .* freed memory"):
        download(x, 64, np.float32)
    with pytest.raises(Fault, match="free .* freed memory"):
        call("cuMemFree_v2", x)


def test_copies_stay_in_bounds():
    with pytest.raises(Fault, match="upload .* out of bounds"):
        call("cuMemcpyHtoD_v2", ones(), bytes(257), c_size_t(257))
    with pytest.raises(Fault, match="download .* out of bounds"):
        download(ones(), 65, np.float32)


def test_memories_are_apart(monkeypatch):
    host = np.zeros(64, np.float32)
    with pytest.raises(Fault, match="not device memory"):
        launch(kernel("float* x", "x[t] = 2;"), c_uint64(host.ctypes.data))

    x = ones()
    follow = subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.string_at({x.value}, 1)"])
    assert follow.returncode < 0

    monkeypatch.setenv("SIMULATED_GPU_DEVICES", "2")
    use_device(1)
    with pytest.raises(Fault, match="another device's memory"):
        launch(kernel("float* x", "x[t] = 2;"), x)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"grid": (0, 1, 1)}, "grid"),
        ({"grid": (3, 1, 1)}, "grid"),
        ({"grid": (1, 65536, 1)}, "grid"),
        ({"block": (1, 1, 65)}, "block"),
        ({"block": (64, 17, 1)}, "1088 threads"),
        ({"shared": 48 * 1024 + 1}, "shared memory"),
    ],
)
def test_launch_limits(sizes, message):
    function = kernel("", "")
    launch(function, grid=(1, 65535, 1), block=(1, 1, 1))
    launch(function, block=(16, 1, 64), shared=48 * 1024)
    with pytest.raises(Fault, match=f"INVALID_VALUE.*{message}"):
        launch(function, **sizes)


def test_limits_of_a_kernel():
    with pytest.raises(Fault, match="64 threads in a block are over the limit of 32"):
        launch(kernel("", "", attribute="__launch_bounds__(32)"))
    with pytest.raises(Fault, match="4100 bytes of parameters"):
        launch(kernel("Many many", "", before="struct Many { int a[1025]; };"), bytes(4100))


def test_arguments_must_match_the_parameters():
    function = kernel("int n, float* x", "x[t] = n;")
    launch(function, c_int(2), bytes(4), ones())
    for arguments in [(c_int(2), ones()), (c_int(2),), (c_int(2), bytes(4), ones(), c_int(0))]:
        with pytest.raises(Fault, match=r"do not match parameters at bytes \[0..4, 8..16\]"):
            launch(function, *arguments)


@pytest.mark.parametrize("opcode", ["sad.u32", "mad.hi.sat.s32"])
def test_unknown_instruction(opcode):
    with pytest.raises(Fault, match=f"`{opcode}` at line .* unknown instruction"):
        kernel("int* x", f'asm("{opcode} %0, %1, %1, %1;" : "=r"(x[t]) : "r"(t));')


def test_a_thread_needs_a_context():
    faults = []
    thread = threading.Thread(target=lambda: faults.append(pytest.raises(Fault, ones)))
    thread.start()
    thread.join()
    assert faults[0].match("INVALID_CONTEXT")


def test_memory_runs_out(monkeypatch):
    monkeypatch.setenv("SIMULATED_GPU_DEVICES", "9")
    monkeypatch.setenv("SIMULATED_GPU_MEMORY", "1000")
    use_device(8)
    first = allocate(600)
    with pytest.raises(Fault, match="OUT_OF_MEMORY"):
        allocate(600)
    call("cuMemFree_v2", first)
    call("cuMemFree_v2", allocate(1000))


def test_an_ignored_fault_fails_the_run():
    script = Path(__file__).parents[2] / "scripts/with-simulated-gpu"
    program = "import ctypes, os; ctypes.CDLL(os.environ['UNJIT_CUDA_DRIVER']).{}(0)"
    assert subprocess.run([script, sys.executable, "-c", program.format("cuInit")]).returncode == 0
    assert subprocess.run([script, sys.executable, "-c", program.format("cuMemFree_v2")]).returncode == 1
