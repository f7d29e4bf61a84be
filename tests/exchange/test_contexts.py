"""Arrays cross between the contexts of a device, with their work in order."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import driver, gpuarray

from .conftest import load_kernels
from .wrappers import DLPack, Interface, side_stream, zeros

WRAPPERS = [Interface, DLPack]


@pytest.fixture(params=["from the primary one", "to the primary one"])
def sides(request, context):
    """A producer and a consumer, each with its context and its kernels. Neither is pushed."""
    own = driver.Device(0).make_context()
    own.pop()
    made = []
    for each in (context, own):
        with each:
            made.append(SimpleNamespace(context=each, **load_kernels()))
    yield made if request.param == "from the primary one" else made[::-1]
    own.detach()


@pytest.mark.parametrize("make_stream", [lambda: None, side_stream])
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_borrowed_array_waits_for_its_producer(sides, wrap, make_stream):
    producer, consumer = sides
    with producer.context:
        source = zeros()
        producer.slow_fill(source, 7.0, block=8, stream=make_stream())
    with consumer.context:
        stream = make_stream()
        borrowed = gpuarray.asarray(wrap(source), stream=stream)
        assert borrowed.context == consumer.context
        assert borrowed.get(stream=stream).tolist() == [7] * 8


@pytest.mark.parametrize("wrap", [*WRAPPERS, lambda array: array])
def test_a_kernel_runs_between_the_producers_work(sides, wrap):
    producer, consumer = sides
    with producer.context:
        shared = zeros()
        producer.slow_fill(shared[:4], 7.0, block=4)
    with consumer.context:
        consumer.slow_copy(wrap(shared[4:]), wrap(shared[:4]), block=4)
    assert shared.get().tolist() == [7] * 8


@pytest.mark.parametrize("wrap", [partial(Interface, stream=1), DLPack, lambda array: array])
def test_a_graph_runs_between_the_producers_work(sides, wrap):
    producer, consumer = sides
    with producer.context:
        shared = zeros()
    with consumer.context:
        target, source = wrap(shared[4:]), wrap(shared[:4])
        with culet.capture() as graph:
            consumer.slow_copy(target, source, block=4)
    with producer.context:
        producer.slow_fill(shared[:4], 0.0, block=4)
        producer.slow_fill(shared[:4], 7.0, block=4)
    graph.launch()
    assert shared.get().tolist() == [7] * 8


def test_a_graph_waits_for_each_context_that_is_still_attached(kernels):
    contexts, sources, out = [], [], zeros()
    for _ in range(2):
        contexts.append(driver.Device(0).make_context())
        sources.append(zeros())
        slow_fill = load_kernels()["slow_fill"]
        contexts[-1].pop()
    with culet.capture() as graph:
        for source in sources:
            kernels.twice(out, source, block=8)
    for value in 3.0, 7.0:
        with contexts[1]:
            slow_fill(sources[1], value, block=8)
        graph.launch()
        assert out.tolist() == [2 * value] * 8
        if value == 3:
            contexts[0].detach()
    contexts[1].detach()


def test_a_copy_follows_the_current_contexts_work_on_anothers_memory(sides):
    owner, user = sides
    with owner.context:
        memory = driver.mem_alloc(32)
    with user.context:
        user.slow_fill(memory, 7.0, block=8)
        assert driver.from_device(memory, 8, np.float32).tolist() == [7] * 8


@pytest.mark.sim
def test_dlpack_names_the_arrays_own_device_whichever_context_is_current(run_python):
    code = """
        from culet import driver, gpuarray
        driver.init()
        with driver.Device(1).retain_primary_context():
            array = gpuarray.empty(4, "f4")
        print(array.__dlpack_device__())
        with driver.Device(0).retain_primary_context():
            print(array.__dlpack_device__())
    """
    result = run_python(code, env={"CULET_SIM_DEVICES": "2"})
    assert (result.stdout, result.stderr) == ("(2, 1)\n(2, 1)\n", "")
