"""Choosing a device, and what goes wrong in opening one. A process opens the driver once, so some tests start one."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import saved
from models import accumulator
from raw_cuda import needs_simulated_gpu

import unjit


def test_a_wrong_driver_is_named(python):
    assert "UNJIT_CUDA_DRIVER names a library that cannot be opened" in python(
        "load('cuda')", UNJIT_CUDA_DRIVER="/none.so"
    )


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="this machine has a driver")
def test_no_driver(python):
    message = python("load('cuda')", UNJIT_CUDA_DRIVER=None)
    assert "install NVIDIA's driver, or use the device `cpu`" in message or "sees 0 GPUs" in message


@needs_simulated_gpu
@pytest.mark.parametrize(
    ("code", "changes", "message"),
    [
        ("load('cuda:1')", {}, "there is no device cuda:1, as the driver sees 1 GPUs"),
        ("load('cuda')", {"SIMULATED_GPU_DRIVER_VERSION": "11080"}, "CUDA 11.8, which is too old for NVRTC 13"),
        ("load('cuda')", {"UNJIT_NVRTC": "/none.so"}, "UNJIT_NVRTC names a library"),
        ("import sys; sys.path.clear(); load('cuda')", {"UNJIT_NVRTC": None}, "pip install 'unjit[cuda]'"),
        ("print(load('cuda')(np.ones(2)))", {"UNJIT_NVRTC": None}, "[2. 2.]"),
        ("load('cuda')(np.ones(10**6))", {"SIMULATED_GPU_MEMORY": "1000000"}, "the GPU has no room for 8000000 more"),
    ],
)
def test_each_lack_names_its_fix(python, code, changes, message):
    assert message in python(code, **changes)


@needs_simulated_gpu
def test_an_nvrtc_that_does_not_look_in_its_own_folder(python, tmp_path):
    installed = Path(os.environ["UNJIT_NVRTC"])
    blind = tmp_path / installed.name
    blind.write_bytes(installed.read_bytes().replace(b"$ORIGIN", b"/absent"))
    for builtins in installed.parent.glob("libnvrtc-builtins.so.*"):
        (tmp_path / builtins.name).symlink_to(builtins)
    printed = python("print(load('cuda')(np.ones(2)))", UNJIT_NVRTC=str(blind), UNJIT_CUDA_CACHE="off")
    blind.unlink()
    assert printed == "[2. 2.]"


@needs_simulated_gpu
def test_a_fork_after_using_the_gpu_names_its_fix(python):
    code = """
        import os
        model = load('cuda')
        os.wait() if os.fork() else model(np.ones(2))
    """
    assert "start workers with `spawn`" in python(code, SIMULATED_GPU_LOG=None)


@needs_simulated_gpu
def test_a_call_does_not_move_other_libraries_to_its_gpu(python):
    code = """
        from raw_cuda import result_of, use_device
        for prepare in (lambda: None, lambda: use_device(0)):
            prepare()
            load('cuda:1')(np.ones(2))
            print(result_of('cuCtxGetCurrent').value)
    """
    assert python(code, SIMULATED_GPU_DEVICES="2").split() == ["0", "1"]


@needs_simulated_gpu
def test_the_pool_serves_steady_calls_and_gives_way_when_memory_is_short(python):
    code = """
        from foreign import counted
        model = load('cuda')
        print([counted(lambda: model(np.ones(size)))[1].allocations for size in (1000, 1000, 990, 5000)])
    """
    assert python(code, UNJIT_CUDA_POOL="on", SIMULATED_GPU_MEMORY="90000") == "[2, 0, 0, 2]"


@needs_simulated_gpu
def test_a_kernel_is_compiled_once_for_all_sizes_and_processes(python, tmp_path):
    def files_after(shapes):
        python(f"[load('cuda')(np.ones(shape)) for shape in {shapes}]", UNJIT_CUDA_CACHE=str(tmp_path / "cache"))
        return [(file.name, file.stat().st_mtime_ns) for file in (tmp_path / "cache").iterdir()]

    first = files_after([3])
    assert len(first) == 1 and files_after([(2, 5), 700]) == first


@needs_simulated_gpu
def test_each_gpu_keeps_its_own_tensors(python):
    code = """
        from foreign import Foreign
        print(load('cuda:1').device, load('cuda:1')(np.ones(2)), load('cuda:0')(np.ones(1)))
        load('cuda:1')(Foreign.of(np.ones(2)))
    """
    printed = python(code, SIMULATED_GPU_DEVICES="2")
    assert printed.startswith("cuda:1 [2. 2.] [2.]\na tensor is on cuda:0, and the model on cuda:1")


@needs_simulated_gpu
def test_a_model_moves_with_its_state():
    x, moving, still = np.arange(3, dtype=np.float32), unjit.load(accumulator()), unjit.load(accumulator())
    moves = [
        lambda m: m.to("cuda"),
        lambda m: pickle.loads(pickle.dumps(m)),
        unjit.Model.copy,
        unjit.Model.cpu,
        unjit.Model.cuda,
    ]
    for move, device in zip(moves, ["cuda:0", "cuda:0", "cuda:0", "cpu", "cuda:0"], strict=True):
        moving = move(moving)
        assert moving.device == device
        np.testing.assert_equal(moving(x), still(x))


@needs_simulated_gpu
def test_a_library_on_the_path_does_not_replace_the_chosen_one(python, tmp_path):
    for name in ("libnvrtc.so", "libnvrtc.so.13", "libcuda.so", "libcuda.so.1"):
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / name], check=True)
    assert python("print(load('cuda')(np.ones(2)))", LD_LIBRARY_PATH=str(tmp_path)) == "[2. 2.]"


@needs_simulated_gpu
def test_memory_goes_back_when_asked_for_and_with_its_model(python):
    code = """
        from raw_cuda import used_memory
        model = load('cuda')
        for release in (unjit.cuda.empty_cache, lambda: globals().pop('model')):
            model(np.ones(1000))
            print(used_memory() >= 16000)
            release()
            print(used_memory())
    """
    assert python(code, UNJIT_CUDA_POOL="on").split() == ["True", "0", "True", "0"]


def test_inspect_names_what_the_host_runs_with_no_gpu(tmp_path):
    source = """
    def forward(x: Tensor):
        on_gpu = torch.linalg.norm(x @ x, 2, [1]) + torch.linalg.matrix_norm(x).erf()
        return on_gpu, torch.linalg.inv(x), torch.linalg.matrix_norm(x, 2), x.digamma(), torch.rand_like(x)
    """
    (tmp_path / "m.pt").write_bytes(saved(source))

    def inspect(*options):
        command = [sys.executable, "-m", "unjit", "inspect", tmp_path / "m.pt", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    found = json.loads(inspect("--device", "cuda", "--json"))["methods"][0]["on_host"]
    names = ["linalg_inv", "linalg_matrix_norm", "digamma"]
    assert [(use["what"], use["count"]) for use in found] == [(f"aten::{name}", 1) for name in names]
    assert "run on the host:\n      1  aten::linalg_inv" in inspect("--device", "cuda")
    assert "run on the host" not in inspect()
