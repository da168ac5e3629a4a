"""What a server relies on: a call ends in time and within its memory, and leaves nothing behind."""

import copy
import os
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from harness import saved

import unjit

GREEDY = {
    "torch.fft.rfft(torch.zeros(n + 7)).numel()": 20_000_000,
    "len([0] * n)": 20_000_000,
    "len(torch.zeros(n).unbind())": 10_000_000,
    "len(torch.zeros(n).split(1))": 10_000_000,
    "len([i for i in range(n)])": 30_000_000,
    "len('ab'.ljust(n))": 120_000_000,
}


def of_a_count(expression: str) -> bytes:
    return saved(f"def forward(n: int):\n    return {expression}")


def in_python(code: str, file: bytes, **environment) -> str:
    prelude = "import os, resource, sys, threading, unjit\nfile = sys.stdin.buffer.read()\n"
    prelude += "pages = lambda field: int(open('/proc/self/statm').read().split()[field]) * 4096\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + code], input=file, capture_output=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_timeout_stops_a_single_kernel(threads):
    source = "def forward(x: Tensor, marks: Tensor):\n    y = x @ x\n    marks.add_(1)\n    return y"
    model, marks = unjit.load(saved(source), timeout=0.02, threads=threads), np.zeros(1)
    with pytest.raises(unjit.Error, match="deadline"):
        model(np.ones((4000, 4000), "float32"), marks)
    assert marks == 0
    assert model(np.ones((2, 2), "float32"), marks).sum() == 8


@pytest.mark.parametrize(("expression", "count"), GREEDY.items())
def test_the_memory_limit_covers_more_than_tensors(expression, count):
    with pytest.raises(unjit.Error, match="memory limit"):
        unjit.load(of_a_count(expression), max_memory=2e8)(count)


@pytest.mark.parametrize(("expression", "count"), GREEDY.items())
def test_running_out_of_memory_is_an_error(expression, count):
    code = f"""
model = unjit.load(file, threads=1)
model(1)
resource.setrlimit(resource.RLIMIT_AS, [pages(0) + 200_000_000] * 2)
try:
    model({count})
except unjit.Error as error:
    print(error)
"""
    assert "does not fit in memory" in in_python(code, of_a_count(expression))


def test_dropping_a_model_frees_what_its_callers_kept():
    code = """
model, called, done = unjit.load(file), threading.Barrier(4), threading.Event()
before = pages(1)
for _ in range(3):
    threading.Thread(target=lambda: (model(10_000_000), called.wait(), done.wait())).start()
called.wait()
held = pages(1)
del model
print((held - before) >> 20, (pages(1) - before) >> 20)
done.set()
"""
    held, left = map(int, in_python(code, of_a_count("float((torch.ones(n).cumsum(0) * 2).sum())")).split())
    assert held > 50 and left < 20


@pytest.mark.parametrize(("stated", "threads"), [("1", "1"), ("3,1", "3")])
def test_omp_num_threads_is_the_default(stated, threads):
    assert in_python("print(unjit.load(file).threads)", of_a_count("n"), OMP_NUM_THREADS=stated) == threads


def in_a_child(work) -> str:
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(write, str(work()).encode())
        except unjit.Error as error:
            os.write(write, str(error).encode())
        finally:
            os._exit(0)
    os.close(write)
    os.waitpid(child, 0)
    with open(read) as pipe:
        return pipe.read()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_a_stateful_call_does_not_hang():
    class Waiting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, flags: torch.Tensor):
            self.calls += 1
            flags[0] = 1
            while bool(flags[1] == 0):
                flags[0] = 1
            return self.calls

    model, flags = unjit.load(saved(Waiting())), np.zeros(2)
    (caller := threading.Thread(target=model, args=(flags,))).start()
    while not flags[0]:
        time.sleep(0.001)
    try:
        assert "forked while a call" in in_a_child(lambda: model(np.ones(2)))
        assert in_a_child(lambda: model.instance()(np.ones(2))) == "1"
    finally:
        flags[1] = 1
        caller.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_copies_draw_the_same_numbers_only_if_seeded():
    model = unjit.load(of_a_count("float(torch.rand(n, dtype=torch.float64).sum())"))

    def draws():
        others = [model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        return {*(str(other(2)) for other in others), in_a_child(lambda: model(2)), in_a_child(lambda: model(2))}

    assert len(draws()) == 5
    state, first = model.save_state(), model(2)
    model.load_state(state)
    assert model(2) == first
    model.seed(1)
    assert draws() == {str(model(2))}
