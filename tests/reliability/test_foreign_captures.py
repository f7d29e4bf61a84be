"""Work in a capture that another library began. The plain driver plays the library."""

import contextlib
import ctypes
import gc
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet.texture import Texture

from ..capture_modes import MODES, strictest_mode
from ..ordering.libcuda import Driver
from ..threads import on_another_thread
from . import scenario

pytestmark = [
    pytest.mark.usefixtures("own_context"),
    pytest.mark.no_memcheck("waits inside frees and unloads"),
]

SIZE = 40_000  # enough for a scan and a sum to need scratch memory


class TheirGraph:
    def __init__(self, stream):
        self.cuda, self.stream = Driver(), stream
        self.handle = stream.__cuda_stream__()[1]

    def __enter__(self):
        self.cuda.cuStreamBeginCapture(self.handle, MODES[strictest_mode()])
        return self

    def __exit__(self, *_):
        recorded = ctypes.c_void_p()
        self.cuda.cuStreamEndCapture(self.handle, ctypes.byref(recorded))
        self.executable = self.cuda.create("cuGraphInstantiateWithFlags", recorded, 0)
        self.cuda.cuGraphDestroy(recorded)

    def replay(self):
        self.cuda.cuGraphLaunch(self.executable, self.handle)
        driver.Context.synchronize()

    def destroy(self):
        self.cuda.cuGraphExecDestroy(self.executable)


@pytest.fixture(params=["theirs", "ours"])
def graph(request, own_context):
    cuda = Driver()
    handle = cuda.create("cuStreamCreateWithPriority", scenario.NON_BLOCKING, 0)
    theirs = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    graph = TheirGraph(
        theirs if request.param == "theirs" else driver.Stream(scenario.NON_BLOCKING)
    )
    yield graph
    with contextlib.suppress(AttributeError):
        graph.destroy()
    cuda.cuStreamDestroy(handle)


def running_total(x, out, stream):
    gpuarray.cumsum(gpuarray.maximum(x, 2, stream=stream), out=out, stream=stream)


def test_scratch_and_temporaries_are_the_graphs_until_it_is_destroyed(graph):
    x, out = gpuarray.ones(SIZE, np.float32), gpuarray.empty(SIZE, np.float32)
    pool = driver.get_default_pool()
    running_total(x, out, None)
    out.fill(0)
    driver.Context.synchronize()
    pool.free_held()  # so that the capture has to allocate
    with graph:
        running_total(x, out, graph.stream)
    del x
    sizes = [*range(512, 8192, 256), 4 * SIZE, 4 * SIZE]
    litter = [gpuarray.full(size, 7, np.int8) for size in sizes]
    driver.Context.synchronize()
    graph.replay()
    assert out[-1].item() == 2 * SIZE
    assert all((each.get() == 7).all() for each in litter)

    del litter
    graph.destroy()
    del graph.executable
    deadline = time.monotonic() + 10  # the driver tells of it from a thread of its own
    while pool.active_blocks > 1 and time.monotonic() < deadline:
        driver.Context.synchronize()
    assert pool.active_blocks == 1


def test_a_page_locked_buffer_is_the_graphs_too(graph):
    out, source = gpuarray.empty(4, np.uint8), driver.pagelocked_empty(4, np.uint8)
    source[:], alive = 7, weakref.ref(source)
    with graph:
        driver.memcpy_htod_async(out, source, graph.stream)
    del source
    gc.collect()
    graph.replay()
    assert alive() is not None
    assert out.get().tolist() == [7] * 4


INTERFACE_WITH_NO_STREAM = {"shape": (0,), "typestr": "|u1", "data": (0, False), "version": 3}
REFUSED = {
    "get": lambda x, stream, _: x.get(stream=stream),
    "set": lambda x, stream, _: x.set(np.zeros(4, np.uint8), stream=stream),
    "pageable upload": lambda x, stream, _: x.set_async(np.zeros(4, np.uint8), stream),
    "pageable download": lambda x, stream, _: x.get_async(stream),
    "mask": lambda x, stream, _: gpuarray.nonzero(x, stream=stream),
    "borrowing": lambda x, stream, _: gpuarray.asarray(
        SimpleNamespace(__cuda_array_interface__=INTERFACE_WITH_NO_STREAM), stream=stream
    ),
    "our graph": lambda x, stream, ours: ours.launch(stream),
    "event": lambda x, stream, _: driver.Event().record(stream).synchronize(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_the_host_is_refused_and_spoils_nothing(graph, name):
    x = gpuarray.zeros(4, np.uint8)
    with culet.capture() as ours:
        x.fill(1)
    driver.Context.synchronize()
    with graph:
        with pytest.raises(driver.LogicError, match="captur"):
            REFUSED[name](x, graph.stream, ours)
        driver.memset_d8_async(x, 7, 4, graph.stream)
    graph.replay()
    assert x.get().tolist() == [7] * 4


def escaped_block():
    assert gpuarray.empty(1000, np.uint8).ptr


DISTURBANCES = {
    "allocating": (list, lambda _: gpuarray.empty(12345, np.uint8)),
    "allocating rows": (list, lambda kept: kept.append(driver.mem_alloc_pitch(64, 4, 4))),
    "a pageable upload elsewhere": (
        lambda: [driver.mem_alloc(8 << 20), bytes(8 << 20), driver.Stream(scenario.NON_BLOCKING)],
        lambda arguments: driver.memcpy_htod_async(*arguments),
    ),
    "meeting an escaped block": (escaped_block, lambda _: gpuarray.empty(1000, np.uint8)),
    "freeing": (lambda: [driver.mem_alloc(8)], list.clear),
    "dropping a texture": (lambda: [Texture(scenario.HOST)], list.clear),
    "dropping a borrowed array": (
        lambda: [scenario.borrow(gpuarray.to_gpu(scenario.HOST))],
        lambda arrays: arrays.pop().ptr,
    ),
}


@pytest.mark.parametrize("told_by", ["earlier work", "the library"])
@pytest.mark.parametrize("name", DISTURBANCES)
def test_culets_own_housekeeping_spoils_nothing(graph, name, told_by, monkeypatch):
    make, disturb = DISTURBANCES[name]
    x = gpuarray.zeros(4, np.uint8)
    driver.Context.synchronize()
    objects = make()
    with graph:
        if told_by == "the library":
            scenario.play_pytorch(monkeypatch)
        else:
            driver.memset_d8_async(x, 1, 4, graph.stream)
        disturb(objects)
        monkeypatch.undo()
        driver.memset_d8_async(x, 7, 4, graph.stream)
    graph.replay()
    assert x.get().tolist() == [7] * 4


def test_an_array_that_is_lent_to_the_captured_stream_is_ready_for_the_replay(graph):
    source = gpuarray.full(4, 7, np.uint8, stream=driver.Stream(scenario.NON_BLOCKING))
    out, address = gpuarray.empty(4, np.uint8), source.ptr
    with graph:
        source.__dlpack__(stream=graph.handle)
        driver.memcpy_dtod_async(out, address, 4, graph.stream)
    del source
    litter = gpuarray.zeros(4, np.uint8)
    graph.replay()
    assert (out.get().tolist(), litter.get().tolist()) == ([7] * 4, [0] * 4)


def test_the_first_work_of_a_capture_may_meet_an_escaped_block(graph):
    x = gpuarray.zeros(1000, np.uint8)
    driver.Context.synchronize()
    escaped_block()
    with graph:
        gpuarray.zeros(1000, np.uint8, stream=graph.stream)
        driver.memset_d8_async(x, 7, 1000, graph.stream)
    graph.replay()
    assert (x.get() == 7).all()


def on_their_stream(array, graph):
    interface = array.__cuda_array_interface__ | {"stream": graph.handle}
    return SimpleNamespace(array=array, __cuda_array_interface__=interface)


@pytest.mark.parametrize(
    "make_stream", [lambda: None, lambda: driver.Stream(scenario.NON_BLOCKING)]
)
@pytest.mark.parametrize(
    "use",
    [
        lambda theirs, stream: driver.memset_d8_async(theirs, 1, 4, stream),
        lambda theirs, stream: gpuarray.asarray(theirs, stream=stream),
    ],
)
def test_their_array_is_refused_on_a_stream_outside_their_capture(graph, make_stream, use):
    x, stream = gpuarray.to_gpu(np.zeros(4, np.uint8)), make_stream()
    theirs = on_their_stream(x, graph)
    with graph:
        with pytest.raises(driver.LogicError, match="pass its current stream"):
            use(theirs, stream)
        driver.memset_d8_async(theirs, 7, 4, graph.stream)
    graph.replay()
    assert x.get().tolist() == [7] * 4


def test_their_array_is_borrowed_only_on_the_stream_that_they_capture(graph, monkeypatch):
    x = gpuarray.to_gpu(np.zeros(4, np.uint8))
    theirs = on_their_stream(x, graph)
    never_asked = SimpleNamespace(__dlpack__=None, __dlpack_device__=x.__dlpack_device__)
    with graph:
        scenario.play_pytorch(monkeypatch)
        with pytest.raises(driver.LogicError, match="pass its current stream"):
            gpuarray.asarray(never_asked)
        driver.memset_d8_async(gpuarray.asarray(theirs, stream=graph.stream), 7, 4, graph.stream)
        monkeypatch.undo()
    graph.replay()
    assert x.get().tolist() == [7] * 4


def test_their_interface_serves_in_their_capture_though_no_library_tells_of_it(graph):
    x = gpuarray.to_gpu(np.zeros(4, np.uint8))
    theirs = on_their_stream(x, graph)
    only_dlpack = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    elsewhere = on_their_stream(x, TheirGraph(side := driver.Stream(scenario.NON_BLOCKING)))
    side.synchronize()
    with graph:
        for refused in elsewhere, only_dlpack, SimpleNamespace(**vars(theirs), **vars(only_dlpack)):
            with pytest.raises(driver.LogicError, match="cannot be captured"):
                gpuarray.asarray(refused, stream=graph.stream)
        driver.memset_d8_async(gpuarray.asarray(theirs, stream=graph.stream), 7, 4, graph.stream)
    graph.replay()
    assert x.get().tolist() == [7] * 4


@pytest.mark.parametrize("is_of_another_context", [False, True])
def test_borrowing_onto_the_default_stream_spares_a_blocking_capture(
    is_of_another_context, context, own_context
):
    with context if is_of_another_context else own_context:
        side = driver.Stream(scenario.NON_BLOCKING)
        source = gpuarray.full(4, 5, np.uint8, stream=side)
        theirs = on_their_stream(source, TheirGraph(side))

    def borrow():
        with own_context:
            borrowed, mode = gpuarray.asarray(theirs), ctypes.c_int(MODES["global"])
            Driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
            assert mode.value == MODES["global"]
            return borrowed

    x, graph = gpuarray.zeros(4, np.uint8), TheirGraph(driver.Stream())
    driver.Context.synchronize()
    with graph:
        borrowed = on_another_thread(borrow)
        driver.memset_d8_async(x, 7, 4, graph.stream)
    graph.replay()
    graph.destroy()
    assert (x.tolist(), borrowed.tolist()) == ([7] * 4, [5] * 4)


def test_a_signals_exception_is_not_lost_while_a_library_is_asked(monkeypatch):
    def terminate():
        monkeypatch.undo()
        raise SystemExit(3)

    escaped_block()
    with pytest.raises(SystemExit, match="3"):
        scenario.play_pytorch(monkeypatch, terminate)
        escaped_block()
        time.sleep(0.01)
