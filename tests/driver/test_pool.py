"""`DeviceMemoryPool`: which blocks it reuses, when, and how many it holds."""

import contextlib
import itertools
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from culet import driver, gpuarray

from ..ordering.libcuda import Driver
from .conftest import Gate

MIB = 1 << 20
NON_BLOCKING = driver.stream_flags.NON_BLOCKING


@pytest.fixture
def pool(context):
    return driver.DeviceMemoryPool()


def test_a_freed_block_is_reused(pool):
    first = pool.allocate(1000)
    address = int(first)
    assert (pool.active_blocks, pool.active_bytes, pool.managed_bytes) == (1, 1000, 1024)
    first.free()
    assert (pool.active_blocks, pool.held_blocks, pool.held_bytes) == (0, 1, 1024)
    assert int(pool.allocate(1024)) == address
    pool.free_held()
    assert (pool.held_blocks, pool.managed_bytes) == (0, 0)


def test_a_block_fits_and_wastes_at_most_an_eighth():
    pool = driver.DeviceMemoryPool
    rng = np.random.default_rng(0)
    edges = [2**power + step for power in range(10, 45) for step in (-1, 0, 1)]
    for size in [*edges, *(2 ** rng.uniform(10, 45, 2000)).astype(int)]:
        number = pool.bin_number(size)
        assert pool.alloc_size(number - 1) < size <= pool.alloc_size(number) <= size * 1.125


def test_a_cap_limits_what_is_held(pool):
    pool.max_held_bytes = 2048
    blocks = [pool.allocate(1024) for _ in range(5)]
    del blocks
    assert pool.managed_bytes == pool.held_bytes == 2048
    pool.max_held_bytes = 0
    assert pool.managed_bytes == 0


def test_a_pool_that_stops_holding_allocates_exactly(pool):
    pool.stop_holding()
    memory = pool.allocate(1000)
    assert driver.mem_get_address_range(memory)[1] == len(memory) == 1000
    del memory
    assert pool.held_blocks == 0


def test_idle_blocks_count_as_free_memory(pool):
    pool.allocate(1 << 20)
    assert pool.held_blocks == 1
    free, total = driver.mem_get_info()
    assert 0 < free <= total
    assert pool.held_blocks == 0


@pytest.mark.sim
def test_what_fits_unrounded_succeeds_despite_idle_blocks_and_cycles(run_python):
    code = """
        import gc, culet.autoinit
        from culet import driver
        gc.set_threshold(0)
        pool, free = driver.DeviceMemoryPool(), driver.mem_get_info()[0]
        pool.allocate(free // 4)
        cycle = [pool.allocate(free // 2)]
        cycle.append(cycle)
        del cycle
        print(len(pool.allocate(free - 4096)) == pool.managed_bytes + free - 4096)
    """
    result = run_python(code, env={"CULET_SIM_MEMORY": str(65 << 20)})
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_a_cap_makes_room_for_the_sizes_in_use(pool):
    pool.max_held_bytes = 4096
    pool.allocate(3072)
    pool.allocate(1024)
    pool.allocate(2048)
    assert (pool.held_blocks, pool.held_bytes) == (2, 1024 + 2048)
    pool.allocate(8192)  # no room could be made for this one
    assert (pool.held_blocks, pool.managed_bytes) == (2, 1024 + 2048)
    pool.max_held_bytes = 2048
    assert pool.held_bytes == 2048


def test_a_growing_array_leaves_at_most_twice_what_was_live(pool):
    sizes = [int(MIB * 1.03**step) for step in range(120)]
    for size in sizes:
        memory = pool.allocate(size)
        driver.memset_d8(memory, 1, 64)
    del memory
    driver.Context.synchronize()
    assert sizes[-1] <= pool.managed_bytes <= 2 * sum(sizes[-2:]) + 64 * MIB


@pytest.mark.no_memcheck("waits inside frees and unloads")
@pytest.mark.parametrize("cap", [None, 64 * MIB])
def test_unused_blocks_are_evicted_without_waiting_for_other_work(pool, gate, cap):
    busy, sizes = driver.Stream(NON_BLOCKING), [n * MIB for n in range(16, 32, 2)]
    pool.max_held_bytes = cap
    gate.close(busy)
    for size in sizes:
        pool.allocate(size)
        assert pool.held_bytes <= (cap or 2 * size + 64 * MIB)
    assert not busy.is_done()
    held = pool.held_blocks
    assert (len(pool.allocate(sizes[-1])), pool.held_blocks) == (sizes[-1], held)  # the newest stay


def test_blocks_with_work_pending_are_evicted_once_that_has_run(pool, gate):
    busy, sizes = driver.Stream(NON_BLOCKING), [n * MIB for n in range(16, 32, 2)]
    gate.close(busy)
    for size in sizes:
        driver.memset_d8_async(pool.allocate(size), 1, 64, busy)
    assert (pool.held_bytes, busy.is_done()) == (sum(sizes), False)
    gate.open()
    busy.synchronize()
    assert pool.held_bytes <= 2 * sizes[-1] + 64 * MIB


def test_a_larger_idle_block_serves_unless_it_would_waste_much(pool):
    pool.allocate(8 * MIB)
    fits_loosely = pool.allocate(5 * MIB)
    assert pool.managed_bytes == 8 * MIB
    del fits_loosely
    too_small = pool.allocate(MIB)
    assert (len(too_small), pool.managed_bytes) == (MIB, 9 * MIB)


def as_it_is(allocation):
    return allocation


def as_foreign(stream):
    return SimpleNamespace(stream=stream, __cuda_stream__=stream.__cuda_stream__)


@pytest.fixture(params=["default", "blocking", "non-blocking", "foreign", "seventieth"])
def former(request, context):
    """A stream for a block's former owner."""
    count = 70 if request.param == "seventieth" else 1
    streams = [
        driver.Stream(0 if request.param == "blocking" else NON_BLOCKING) for _ in range(count)
    ]
    yield {"default": None, "foreign": as_foreign(streams[0])}.get(request.param, streams[-1])


@pytest.mark.no_memcheck("at times waits for a running kernel")
@pytest.mark.parametrize("give", [as_it_is, int])
@pytest.mark.parametrize("take", [as_it_is, int])
def test_a_new_owner_neither_meets_nor_waits_for_the_former(
    pool, kernels, gate, former, give, take
):
    other = driver.Stream(NON_BLOCKING)
    old = pool.allocate(256)
    gate.close(former)
    kernels.fill(give(old), 1, 64, block=64, stream=former)
    held_back = driver.Event().record(former)
    del old
    new = pool.allocate(256)
    kernels.fill(take(new), 2, 64, block=64, stream=other)
    other.synchronize()
    assert not held_back.query()
    gate.open()
    held_back.synchronize()
    assert (driver.from_device(new, 64, np.int32) == 2).all()


@pytest.mark.parametrize("give", [as_it_is, int])
def test_blocks_come_back_with_no_wait_of_the_programs(pool, kernels, former, give):
    for value in range(40):
        kernels.fill(give(pool.allocate(256)), value, 64, block=64, stream=former)
        driver.Event().record(former).synchronize()  # which tells the pool nothing
    assert pool.held_blocks <= 4


def test_blocks_come_back_from_a_stream_that_is_never_idle(pool, kernels, former):
    gates = [Gate(kernels.gate) for _ in range(30)]
    gates[0].close(former)
    for opened, closed in itertools.pairwise(gates):
        kernels.fill(pool.allocate(256), 1, 64, block=64, stream=former)
        passed = driver.Event().record(former)
        closed.close(former)
        opened.open()
        passed.synchronize()
    held = pool.held_blocks
    gates[-1].open()
    driver.Context.synchronize()
    assert held <= 6


def test_looking_for_a_free_block_does_not_order_blocking_streams(pool, kernels, gate):
    first, second, out = driver.Stream(), driver.Stream(), driver.mem_alloc(256)
    kernels.fill(pool.allocate(256), 1, 64, block=64)
    gate.close(first)
    pool.allocate(256)
    kernels.fill(out, 2, 64, block=64, stream=second)
    second.synchronize()
    assert not first.is_done()


@pytest.mark.usefixtures("own_context")
@pytest.mark.parametrize("flags", [None, 0, NON_BLOCKING])
def test_results_reuse_the_blocks_of_their_own_stream_at_once(load_kernels, flags):
    gate, stream = Gate(load_kernels().gate), None if flags is None else driver.Stream(flags)
    with stream or contextlib.nullcontext():
        x = gpuarray.ones(1000, np.float32)
        steps = [lambda: x + x, x.copy, lambda: gpuarray.zeros(1000, np.float32), x.sum]
        for step in steps:
            step()
        before = driver.get_default_pool().managed_bytes
        gate.close(stream)
        for step in 20 * steps:
            step()
        after = driver.get_default_pool().managed_bytes
        gate.open()
    assert after == before


@pytest.mark.no_memcheck("at times waits for a running kernel")
@pytest.mark.parametrize("take", [as_it_is, int])
def test_a_host_far_ahead_of_the_device_waits_for_nothing(pool, kernels, gate, take):
    other = driver.Stream(NON_BLOCKING)
    gate.close()
    for _ in range(30):  # which is past twice what is live, plus 64 MiB
        kernels.fill(pool.allocate(4 * MIB), 1, 64, block=64)
    held_back, new = driver.Event().record(), pool.allocate(4 * MIB)
    kernels.fill(take(new), 2, 64, block=64, stream=other)
    other.synchronize()
    assert not held_back.query()


@pytest.mark.parametrize("take", [as_it_is, int])
def test_at_a_cap_a_pool_takes_blocks_in_use_and_other_streams_wait(pool, kernels, gate, take):
    other, pool.max_held_bytes = driver.Stream(NON_BLOCKING), 8 * MIB
    gate.close()
    for _ in range(10):
        kernels.fill(pool.allocate(4 * MIB), 1, 64, block=64)
    new = pool.allocate(4 * MIB)
    assert (pool.managed_bytes, driver.Event().record().query()) == (8 * MIB, False)
    threading.Timer(0.1, gate.open).start()
    kernels.fill(take(new), 2, 64, block=64, stream=other)
    driver.Context.synchronize()
    assert (driver.from_device(new, 64, np.int32) == 2).all()


@pytest.mark.sim
def test_blocks_in_use_take_no_more_than_a_quarter_of_the_device(pool, kernels, gate):
    size = pool.alloc_size(pool.bin_number(driver.mem_get_info()[1] // 400))
    quarter = driver.Context.get_device().total_memory() // 4
    gate.close()
    for _ in range(120):
        kernels.fill(pool.allocate(size), 1, 64, block=64)
    assert quarter < pool.managed_bytes <= quarter + size


def test_reuse_on_one_stream_does_not_wait(pool, kernels, gate):
    stream = driver.Stream()
    pool.allocate(256)
    gate.close(stream)
    for value in range(3):
        kernels.fill(pool.allocate(256), value, 64, block=64, stream=stream)
    assert not stream.is_done()


def test_a_pool_takes_only_the_arguments_of_a_subclass():
    class Named(driver.DeviceMemoryPool):
        def __init__(self, name):
            super().__init__()
            self.name = name

    assert Named("first").name == Named(name="first").name == "first"
    with pytest.raises(TypeError, match="takes no arguments"):
        driver.DeviceMemoryPool(1)
    with pytest.raises(TypeError, match=r"takes no arguments.*max_held_bytes"):
        driver.DeviceMemoryPool(max_held_bytes=5)


def test_an_export_does_not_order_blocking_streams(kernels, gate):
    first, second = driver.Stream(), driver.Stream()
    source, out = gpuarray.empty(64, np.int32), driver.mem_alloc(256)
    gate.close(first)
    kernels.fill(source, 1, 64, block=64, stream=first)
    assert source.__cuda_array_interface__["stream"] == 1
    kernels.fill(out, 2, 64, block=64, stream=second)
    second.synchronize()
    assert not first.is_done()


def test_borrowed_arrays_go_back_with_no_wait_of_the_programs(kernels, gate):
    class Lender:
        pass

    memory, lent = gpuarray.empty(64, np.int32), weakref.WeakSet()
    Lender.__cuda_array_interface__ = memory.__cuda_array_interface__
    cuda = Driver()
    for _ in range(20):
        gate.close()
        lent.add(lender := Lender())
        kernels.fill(gpuarray.asarray(lender), 1, 64, block=64)
        gate.open()
        cuda.cuStreamSynchronize(None)  # which tells culet nothing
    assert len(lent) <= 3
