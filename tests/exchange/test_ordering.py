"""However an array is handed over, its consumer waits for all the work that produces it."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet.texture import Texture

from ..threads import on_another_thread
from .wrappers import DLPack, Interface, side_stream, zeros

pytestmark = pytest.mark.usefixtures("context")

MORE_STREAMS_THAN_SLOTS = 70


def as_foreign(stream):
    return SimpleNamespace(stream=stream, __cuda_stream__=stream.__cuda_stream__)


@pytest.fixture(params=["ours", "blocking", "another library's", "the seventieth"])
def producer(request):
    count = MORE_STREAMS_THAN_SLOTS if request.param == "the seventieth" else 1
    streams = [
        (driver.Stream if request.param == "blocking" else side_stream)() for _ in range(count)
    ]
    yield as_foreign(streams[-1]) if request.param == "another library's" else streams[-1]
    driver.Context.synchronize()


class Copying(DLPack):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | {"copy": True})


@pytest.mark.parametrize("wrap", [Interface, DLPack, Copying, lambda array: array])
def test_the_consumer_waits_for_any_stream(kernels, producer, wrap):
    source, consumer = zeros(), side_stream()
    kernels.slow_fill(source, 7.0, block=8, stream=producer)
    assert gpuarray.asarray(wrap(source), stream=consumer).get(stream=consumer).tolist() == [7] * 8


def test_a_copy_for_the_host_waits_too(kernels, producer):
    source = zeros()
    kernels.slow_fill(source, 7.0, block=8, stream=producer)
    capsule = source.__dlpack__(dl_device=(1, 0))
    on_host = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))
    assert np.from_dlpack(on_host).tolist() == [7] * 8


def test_the_second_of_two_foreign_streams_waits_for_the_first(kernels):
    source, first, second = zeros(), side_stream(), side_stream()
    kernels.slow_fill(source[:4], 7.0, block=4, stream=as_foreign(first))
    driver.memset_d32_async(source[4:], 0, 4, as_foreign(second))
    source.__dlpack__(stream=second.handle)
    assert source.get(stream=second).tolist() == [7] * 4 + [0] * 4


@pytest.mark.parametrize("hand_over", ["DLPack", "interface"])
def test_a_graph_waits_for_what_was_lent_in_its_capture(kernels, producer, hand_over):
    source, out, consumer = zeros(), zeros(), side_stream()
    with culet.capture(consumer) as graph:
        if hand_over == "DLPack":
            source.__dlpack__(stream=consumer.handle)
        else:
            assert source.__cuda_array_interface__["stream"] == consumer.handle
        driver.memcpy_dtod_async(out, source.ptr, source.nbytes)
    kernels.slow_fill(source, 7.0, block=8, stream=producer)
    graph.launch(consumer)
    assert out.get(stream=consumer).tolist() == [7] * 8


def test_a_launch_on_their_array_leaves_another_threads_capture_alone(kernels):
    source, out, stream, captured = zeros(), zeros(), side_stream(), driver.Stream()
    theirs = Interface(source, stream=1)
    with culet.capture(captured) as graph, ThreadPoolExecutor(1) as thread:
        thread.submit(kernels.slow_fill, theirs, 7.0, block=8, stream=stream).result()
        kernels.twice(out, source, block=8)
    graph.launch()
    assert out.get().tolist() == [14] * 8


@pytest.mark.no_memcheck("waits inside frees and unloads")
def test_their_default_stream_follows_the_blocking_ones_during_a_capture_too(kernels):
    source, out, stream, blocking = zeros(), zeros(), side_stream(), driver.Stream()
    theirs = Interface(source, stream=1)
    kernels.twice(out, source, block=8)
    kernels.slow_fill(source, 7.0, block=8, stream=blocking)
    with culet.capture(driver.Stream()):
        on_another_thread(lambda: kernels.twice(out, theirs, block=8, stream=stream))
    assert out.get(stream=stream).tolist() == [14] * 8


@pytest.mark.parametrize("wrap", [Interface, lambda array: array])
def test_a_texture_is_set_on_the_stream_that_is_named(kernels, producer, wrap):
    source, texture = zeros(), Texture(np.zeros(4, np.float32))
    source[::2].copy()  # loading its kernel could wait for the device
    driver.Context.synchronize()
    kernels.slow_fill(source, 7.0, block=8, stream=producer)
    texture.set(wrap(source[::2]), stream=producer)
    driver.Context.synchronize()
    assert texture.get().tolist() == [7] * 4


def test_only_our_own_stream_can_be_captured():
    with pytest.raises(TypeError, match="not SimpleNamespace; capture another library's stream"):
        culet.capture(as_foreign(side_stream()))


@pytest.mark.sim
def test_the_host_waits_where_the_driver_has_no_event_for_a_context(run_python):
    code = """
        import threading, types
        import numpy as np
        import culet.autoinit
        from culet import driver, gpuarray
        from culet.compiler import SourceModule

        late = SourceModule('''__global__ void late(volatile int *flag, int *out) {
            while (*flag == 0) {}
            *out = 7;
        }''').get_function("late")
        flag = driver.pagelocked_zeros(1, np.int32, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        out = gpuarray.to_gpu(np.zeros(1, np.int32))
        producer, consumer = (driver.Stream(driver.stream_flags.NON_BLOCKING) for _ in range(2))
        foreign = types.SimpleNamespace(__cuda_stream__=producer.__cuda_stream__)
        late(flag.base.get_device_pointer(), out, block=1, stream=foreign)
        threading.Timer(0.1, flag.fill, [1]).start()
        out.__dlpack__(stream=consumer.handle)
        print(out.get(stream=consumer))
    """
    result = run_python(code, env={"CULET_SIM_HIDE": "cuCtxRecordEvent"})
    assert (result.stdout, result.stderr) == ("[7]\n", "")
