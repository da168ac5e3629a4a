"""The simulated driver runs no work before something waits for it, so a missing wait shows as an old value."""

from ctypes import byref, c_float, c_uint64

import numpy as np
import pytest
from raw_cuda import call, download, kernel, needs_simulated_gpu, new_stream, queue, result_of, upload, use_device

pytestmark = needs_simulated_gpu


@pytest.fixture
def add():
    """Queues `x += n` on a stream, for an `x` that starts as zeros."""
    use_device(0)
    function, x = kernel("float* x, float n", "x[t] += n;"), upload(np.zeros(64, np.float32))

    def add(stream, n):
        queue(stream, function, x, c_float(n))

    add.seen_by = lambda stream: download(x, 1, np.float32, stream).item()
    return add


def test_a_stream_does_not_wait_for_another_unless_an_event_says_so(add):
    first, second, event = new_stream(), new_stream(), result_of("cuEventCreate", 2)
    add(first, 1)
    call("cuEventRecord", event, first)
    add(first, 2)
    assert add.seen_by(second) == add.seen_by(None) == 0
    call("cuStreamWaitEvent", second, event, 0)
    assert [add.seen_by(second), add.seen_by(first)] == [1, 3]


def test_a_blocking_stream_takes_turns_with_the_default_one(add):
    blocking = new_stream(blocking=True)
    add(None, 1)
    assert [add.seen_by(new_stream()), add.seen_by(blocking)] == [0, 1]
    add(blocking, 2)
    assert add.seen_by(None) == 3


def test_captured_work_runs_when_its_graph_does(add):
    stream = new_stream()
    call("cuStreamBeginCapture_v2", stream, 2)
    add(stream, 1)
    call("cuStreamEndCapture", stream, byref(graph := c_uint64()))
    executable = result_of("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    assert add.seen_by(stream) == 0
    for _ in range(2):
        call("cuGraphLaunch", executable, stream)
    assert [add.seen_by(None), add.seen_by(stream)] == [0, 2]
