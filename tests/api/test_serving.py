"""Instances, threads, processes and limits."""

import copy
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same
from models import ENDLESS, accumulator, classifier, script

import unjit

X = np.ones((2, 3), np.float32)


def test_a_thousand_instances_keep_their_own_state():
    model = unjit.load(accumulator())
    streams = [model.instance() for _ in range(1000)]
    for number, stream in enumerate(streams):
        for _ in range(number % 3):
            stream(X)
    assert [stream.calls for stream in streams] == [number % 3 for number in range(1000)]
    assert model.calls == 0 and model.state_names == ["total", "calls"]


def restored(model):
    other = model.instance()
    other.load_state(model.save_state())
    return other


@pytest.mark.parametrize("fork", [unjit.Model.copy, copy.deepcopy, restored, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_goes_on_alone(fork):
    model = unjit.load(accumulator())
    once = model(X)
    other = fork(model)
    assert_same(other(X), once * 2)
    assert_same(model.total, once)
    other.reset()
    assert_same(other(X), once)


def test_a_damaged_or_foreign_state_changes_nothing():
    model = unjit.load(accumulator())
    state = model.save_state()
    model(X)
    flipped = state[:-12] + bytes([state[-12] ^ 1]) + state[-11:]
    for wrong in (b"", state[:-1], flipped, unjit.load(classifier()).save_state()):
        with pytest.raises(unjit.Error, match="saved state"):
            model.load_state(wrong)
    assert model.calls == 1


def test_a_seed_repeats_the_random_numbers():
    model = unjit.load(script("def forward():\n    return torch.rand(4)"))
    draws = [(model.seed(seed), model().tolist())[1] for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


def test_threads_get_the_results_of_one_thread():
    model, counter = unjit.load(classifier(), threads=2), unjit.load(accumulator())
    images = [np.random.default_rng(size).random((1, 3, size, 9), np.float32) for size in range(3, 11)]
    expected = [model(image).tobytes() for image in images]

    def work(index):
        for _ in range(200):
            assert model(images[index]).tobytes() == expected[index]
            counter(X)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert counter.calls == 1600


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_after_a_fork():
    model, image = unjit.load(classifier(), threads=2), np.ones((8, 3, 128, 128), np.float32)
    expected = model(image)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(model(image), expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_ctrl_c_stops_a_call():
    """The thread that sends the signal runs only if the call has released the GIL."""
    model = unjit.load(script(ENDLESS), timeout=60)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model(X)
    assert_same(model(-X), -X)


def test_a_timeout_stops_a_call():
    with pytest.raises(unjit.Error, match="deadline"):
        unjit.load(script(ENDLESS), timeout=0.05).instance()(X)


def test_a_memory_cap_and_an_absurd_size_are_errors():
    file = script("def forward(n: int):\n    return torch.ones(n).cumsum(0)[-1]")
    capped = unjit.load(file, max_memory=1_000_000)
    with pytest.raises(unjit.Error, match="memory|bytes"):
        capped(1_000_000)
    assert capped(1000) == 1000
    with pytest.raises(unjit.Error, match="too large|memory|allocate"):
        unjit.load(file)(2**50)


def test_a_failure_names_its_place_and_leaves_the_model_usable():
    model = unjit.load(accumulator())
    with pytest.raises(unjit.Error, match=r"(?s)aten::linear.*float32\[2, 4\].*linear\.py:\d+"):
        model(np.ones((2, 4), np.float32))
    with pytest.raises(unjit.Error, match=r"(?s)the gain is negative.*models\.py:\d+"):
        model(X, -1.0)
    assert_same(model(X), model.instance()(X))


def test_a_model_cannot_write_files(tmp_path):
    path = str(tmp_path / "written")
    with pytest.raises(unjit.Error, match="aten::save"):
        unjit.load(script("def forward(x: Tensor, path: str):\n    torch.save(x, path)\n    return x"))(X, path)
    assert not os.path.exists(path)
