"""Each replay of a graph is ordered with the libraries whose arrays it uses, as a launch is."""

import weakref

import pytest

import culet
from culet import driver

from .wrappers import Both, DLPack, Table, side_stream, zeros

pytestmark = pytest.mark.usefixtures("context")


class OnCurrentStream:
    """Names its library's current stream, as CuPy's arrays do."""

    stream = None

    def __init__(self, array):
        self.array, self.interface = array, array.__cuda_array_interface__

    @property
    def __cuda_array_interface__(self):
        return self.interface | {"stream": self.stream}


@pytest.fixture(params=[OnCurrentStream, Table])
def library(request, monkeypatch):
    monkeypatch.setattr(request.param, "stream", None)
    yield request.param
    driver.Context.synchronize()


@pytest.mark.parametrize("make_stream", [lambda: None, side_stream], ids=["default", "side"])
def test_a_replay_runs_between_the_work_on_their_stream_of_the_time(kernels, library, make_stream):
    source, out, ours, former = zeros(), zeros(), make_stream(), side_stream()
    library.stream = former.handle
    with culet.capture() as graph:
        kernels.slow_copy(library(out), library(source), block=8)
    del former
    for value in 3.0, 7.0:
        theirs = side_stream()
        library.stream = theirs.handle
        kernels.slow_fill(source, 0.0, block=8, stream=theirs)
        kernels.slow_fill(source, value, block=8, stream=theirs)
        graph.launch(ours)
        assert out.get(stream=theirs).tolist() == [value] * 8


@pytest.mark.parametrize("wrap", [DLPack, Both])
def test_each_array_is_asked_again_before_the_replay_waits(kernels, wrap):
    first, second, ours, theirs = zeros(), zeros(), side_stream(), side_stream()
    with culet.capture() as graph:
        kernels.twice(wrap(first), wrap(second), block=8)
    for value in 3.0, 7.0:
        kernels.slow_fill(second, value, block=8, stream=theirs)
        graph.launch(ours)
        assert first.get().tolist() == [2 * value] * 8


def test_a_replay_fails_whole_if_an_array_cannot_be_read(kernels):
    source, out = zeros() + 1, zeros()
    theirs = OnCurrentStream(source)
    with culet.capture() as graph:
        kernels.twice(out, theirs, block=8)
    theirs.stream = "none"
    with pytest.raises(TypeError, match=r"Graph\.launch, about another library's array"):
        graph.launch()
    assert out.tolist() == [0] * 8
    theirs.stream = None
    graph.launch()
    assert out.tolist() == [2] * 8


def test_a_replay_is_refused_once_their_array_has_other_memory(kernels, library):
    former, later = zeros() + 1, zeros() + 1
    theirs = library(former)
    with culet.capture() as graph:
        kernels.twice(theirs, theirs, block=8)
    vars(theirs).update(vars(library(later)))
    with pytest.raises(driver.LogicError, match="given other memory since the capture"):
        graph.launch()
    assert former.tolist() == later.tolist() == [1] * 8


def test_what_dlpack_handed_over_stays_the_graphs_though_its_library_frees_it(kernels):
    source, out = zeros() + 1, zeros()
    with culet.capture() as graph:
        kernels.twice(out, DLPack(source), block=8)
    source.gpudata.free()
    graph.launch()
    assert out.tolist() == [2] * 8


@pytest.mark.parametrize("wrap", [OnCurrentStream, DLPack])
def test_their_array_lives_as_long_as_the_graph(kernels, wrap):
    theirs = wrap(zeros())
    alive = weakref.ref(theirs)
    with culet.capture() as graph:
        kernels.twice(theirs, theirs, block=8)
    del theirs
    graph.launch()
    driver.Context.synchronize()
    assert alive() is not None
    del graph
    assert alive() is None


@pytest.mark.sim
def test_a_replay_waits_once_for_a_stream_however_many_arrays_name_it(kernels, library, simulator):
    def calls_of_a_replay(count):
        with culet.capture() as graph:
            for _ in range(count):
                driver.memset_d8(library(array), 0, 4)
        graph.launch()
        driver.Context.synchronize()
        before = simulator.call_count()
        graph.launch()
        return simulator.call_count() - before

    array, theirs = zeros(), side_stream()
    library.stream = theirs.handle
    extra_on_their_stream = calls_of_a_replay(20) - calls_of_a_replay(10)
    library.stream = None
    assert extra_on_their_stream == calls_of_a_replay(20) - calls_of_a_replay(10)
