"""The waits that culet makes of its own accord never spoil a capture, on any thread."""

import signal
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import driver, gpuarray, tools
from culet.texture import Texture

from ..threads import on_another_thread
from . import scenario

pytestmark = pytest.mark.usefixtures("context")


def texture():
    return [Texture(scenario.HOST)]


def borrowed_and_used():
    borrowed = scenario.borrow(gpuarray.to_gpu(scenario.HOST))
    borrowed += borrowed
    return [borrowed]


def borrowed_and_passed_on():
    borrowed = scenario.borrow(gpuarray.to_gpu(scenario.HOST))
    assert borrowed.ptr != 0
    return [borrowed]


def export(objects):
    array, consumer = objects
    array.__dlpack__(stream=consumer.handle)


def foreign_with_no_stream():
    array = gpuarray.to_gpu(scenario.HOST)
    interface = array.__cuda_array_interface__ | {"stream": None}
    foreign = SimpleNamespace(array=array, __cuda_array_interface__=interface)
    return [foreign, driver.Stream(scenario.NON_BLOCKING)]


def borrow_on_another_thread(objects):
    foreign, stream = objects
    on_another_thread(lambda: gpuarray.asarray(foreign, stream=stream))


def host_pool_with_a_freed_block():
    pool = tools.PageLockedMemoryPool()
    pool.allocate(8, np.uint8).base.free()
    return pool


# What to make before the capture, and what to do with it inside.
DISTURBANCES = {
    "dropping a texture": (texture, list.clear),
    "dropping a borrowed array": (borrowed_and_used, list.clear),
    "dropping one whose address was read": (borrowed_and_passed_on, list.clear),
    "dropping everything": (scenario.one_of_everything, list.clear),
    "another thread's wait": (list, lambda _: on_another_thread(driver.Context.synchronize)),
    "lending an array": (
        lambda: [gpuarray.to_gpu(scenario.HOST), driver.Stream(scenario.NON_BLOCKING)],
        export,
    ),
    "another thread's borrowing": (foreign_with_no_stream, borrow_on_another_thread),
    "a page-locked pool": (host_pool_with_a_freed_block, lambda pool: pool.allocate(8, np.uint8)),
}
FLAGS = {
    "non-blocking": (scenario.NON_BLOCKING, scenario.NON_BLOCKING),
    "blocking": (0, 0),
    "joined by a blocking one": (scenario.NON_BLOCKING, 0),
}


@pytest.mark.no_memcheck("waits inside frees and unloads")
@pytest.mark.parametrize("streams", FLAGS)
@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_capture_of_any_stream_survives(name, streams):
    make, disturb = DISTURBANCES[name]
    objects, out = make(), gpuarray.zeros(4, np.uint8)
    main, side = map(driver.Stream, FLAGS[streams])
    driver.Context.synchronize()
    with culet.capture(main) as graph:
        side.wait_for_event(driver.Event().record())
        disturb(objects)
        driver.memset_d8_async(out, 7, 4, side)
        main.wait_for_event(driver.Event().record(side))
    graph.launch()
    assert out.get().tolist() == [7] * 4


@pytest.mark.no_memcheck("waits inside frees and unloads")
def test_an_idle_pytorch_does_not_keep_another_thread_from_borrowing(monkeypatch):
    def ask_about_the_default_stream():
        raise RuntimeError("the legacy stream would depend on a capturing blocking stream")

    objects, out = foreign_with_no_stream(), gpuarray.zeros(4, np.uint8)
    would_use_that_stream = SimpleNamespace(
        __dlpack__=None, __dlpack_device__=out.__dlpack_device__
    )
    driver.Context.synchronize()
    with culet.capture(driver.Stream()) as graph, monkeypatch.context() as patch:
        scenario.play_pytorch(patch, ask_about_the_default_stream)
        borrow_on_another_thread(objects)
        with pytest.raises(driver.LogicError, match="would spoil"):
            borrow_on_another_thread([would_use_that_stream, objects[1]])
        with pytest.raises(driver.LogicError, match="cannot be captured"):
            gpuarray.asarray(would_use_that_stream)
        driver.memset_d8(out, 7, 4)
    graph.launch()
    assert out.get().tolist() == [7] * 4


@pytest.mark.parametrize("consumer", ["default", "main", "side"])
@pytest.mark.parametrize("producer", ["default", "main"])
def test_an_array_may_be_lent_to_any_stream_of_a_capture(producer, consumer):
    main, side = driver.Stream(), driver.Stream()
    out = gpuarray.zeros(4, np.uint8, stream={"default": None, "main": main}[producer])
    with culet.capture(main) as graph:
        side.wait_for_event(driver.Event().record())
        out.__dlpack__(stream={"default": 1, "main": main.handle, "side": side.handle}[consumer])
        driver.memset_d8_async(out, 7, 4, side)
        main.wait_for_event(driver.Event().record(side))
    graph.launch()
    assert out.get().tolist() == [7] * 4


def test_lending_that_would_make_the_default_stream_wait_is_refused(gate):
    producer = driver.Stream(scenario.NON_BLOCKING)
    gate.close(producer)
    out = gpuarray.zeros(4, np.uint8, stream=producer)
    with culet.capture(driver.Stream()) as graph:
        with pytest.raises(driver.LogicError, match="share the array before"):
            out.__dlpack__()
        driver.memset_d8(out, 7, 4)
    gate.open()
    producer.synchronize()
    graph.launch()
    assert out.get().tolist() == [7] * 4


def test_a_borrowed_array_dropped_in_a_capture_outlasts_the_default_streams_work(gate):
    lender = gpuarray.zeros(4, np.uint8)
    finished = driver.pagelocked_zeros(4, np.uint8)
    borrowed, stream, seen = scenario.borrow(lender), driver.Stream(), []
    weakref.finalize(lender, lambda: seen.extend(finished))
    gate.close()
    driver.memset_d8_async(borrowed, 7, 4)
    driver.memcpy_dtoh_async(finished, borrowed)
    with culet.capture(stream):
        threading.Timer(0.1, gate.open).start()
        del lender, borrowed
    driver.Context.synchronize()
    assert seen == [7] * 4


def test_a_borrowed_array_may_die_with_its_busy_stream_in_a_capture(gate):
    out, stream = gpuarray.zeros(4, np.uint8), driver.Stream(scenario.NON_BLOCKING)
    with stream:
        stream.array = scenario.borrow(out)
    gate.close(stream)
    with culet.capture(driver.Stream()) as graph:
        threading.Timer(0.1, gate.open).start()
        del stream
        driver.memset_d8(out, 7, 4)
    graph.launch()
    assert out.get().tolist() == [7] * 4


@pytest.mark.sim
def test_a_capture_may_begin_as_another_thread_starts_to_wait_for_the_context(simulator):
    objects, out = texture(), gpuarray.zeros(4, np.uint8)
    thread = simulator.start_late("cuCtxSynchronize", objects.clear)
    with culet.capture() as graph:
        thread.join()
        driver.memset_d8(out, 7, 4)
    graph.launch()
    assert out.get().tolist() == [7] * 4


@pytest.mark.sim
def test_ctrl_c_ends_the_wait_of_a_capture_to_begin(simulator, gate):
    objects, stream, out = texture(), driver.Stream(), gpuarray.zeros(4, np.uint8)
    gate.close()
    thread = simulator.start_late("cuCtxSynchronize", objects.clear, milliseconds=0)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        with culet.capture(stream):
            pytest.fail("the capture began during the wait")
    gate.open()
    thread.join()
    with culet.capture(stream) as graph:
        driver.memset_d8(out, 7, 4)
    graph.launch()
    assert out.get().tolist() == [7] * 4


# A thread waits for the context behind a kernel, which ends only once a capture has begun.
CAPTURE_DURING_A_WAIT = """
    from concurrent.futures import ThreadPoolExecutor

    flag = driver.pagelocked_zeros(1, np.int32, mem_flags=driver.host_alloc_flags.DEVICEMAP)
    spin, out = scenario.kernel("spin"), driver.mem_alloc(1)
    spin(flag.base.get_device_pointer(), block=1)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(driver.Context.synchronize)
        time.sleep(0.1)
        with culet.capture() as graph:
            flag[0] = 1
            result = waiting.result()
            driver.memset_d8(out, 7, 1)
    graph.launch()
    print(driver.from_device(out, 1, np.uint8), result)
"""
BEFORE_CUDA_12_5 = {"CULET_SIM_HIDE": "cuCtxRecordEvent"}


@pytest.mark.parametrize("env", [{}, pytest.param(BEFORE_CUDA_12_5, marks=pytest.mark.sim)])
def test_a_capture_may_begin_while_another_thread_waits_for_the_context(run_program, env):
    result = run_program(CAPTURE_DURING_A_WAIT, **env)
    assert (result.stdout, result.stderr) == ("[7] None\n", "")


@pytest.mark.sim
def test_without_an_event_for_the_context_an_escaped_block_waits_for_a_synchronize(run_program):
    code = """
        pool = driver.DeviceMemoryPool()
        addresses = [int(pool.allocate(8)) for _ in range(2)]
        driver.Context.synchronize()
        print(len(set(addresses)), int(pool.allocate(8)) in addresses)
    """
    result = run_program(code, **BEFORE_CUDA_12_5)
    assert (result.stdout, result.stderr) == ("2 True\n", "")
