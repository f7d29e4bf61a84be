"""PageLockedMemoryPool reuses a block once nothing can reach it, and never leaves an array wild."""

import numpy as np
import pytest

import culet
from culet import driver, tools

pytestmark = pytest.mark.usefixtures("context")


@pytest.fixture
def pool():
    return tools.PageLockedMemoryPool()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "c16", np.dtype("i1,f8", align=True)])
@pytest.mark.parametrize("shape", [np.int32(5), (2, 3), (), (0, 3)])
def test_an_array_is_laid_out_as_numpys_and_has_the_allocation_as_its_base(
    pool, shape, dtype, order
):
    array, expected = pool.allocate(shape, dtype, order), np.empty(shape, dtype, order)
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    assert array.flags.writeable and array.flags[order]
    assert isinstance(array.base, driver.PooledHostAllocation)
    assert len(array.base) == pool.active_bytes == expected.nbytes <= pool.managed_bytes


def test_a_block_is_reused_when_its_last_view_goes(pool):
    array = pool.allocate(1000, np.float32)
    address, view = array.ctypes.data, array[10:]
    del array
    assert (pool.active_blocks, pool.held_blocks) == (1, 0)
    del view
    assert (pool.active_blocks, pool.held_blocks) == (0, 1)
    assert pool.allocate(999, np.int32).ctypes.data == address
    pool.free_held()
    assert pool.managed_bytes == 0


def test_a_block_is_not_reused_under_a_queued_copy(pool):
    memory, stream = driver.mem_alloc(4096), driver.Stream()
    driver.memcpy_htod_async(memory, pool.allocate(4096, np.uint8), stream)
    assert pool.held_blocks == 0
    stream.synchronize()
    assert pool.held_blocks == 1


def test_a_block_freed_by_hand_stays_with_the_graph_that_uses_it(pool):
    memory, target = driver.to_device(bytes(8)), pool.allocate(8, np.uint8)
    with culet.capture() as graph:
        driver.memcpy_dtoh_async(target, memory)
    target.base.free()
    heir = pool.allocate(8, np.uint8)
    heir.fill(1)
    graph.launch()
    driver.Context.synchronize()
    assert heir.all()
    del graph
    assert (pool.active_blocks, pool.held_blocks) == (1, 1)


def test_an_array_freed_by_hand_still_points_to_memory(pool):
    array = pool.allocate(1 << 20, np.uint8)
    array.base.free()
    assert (pool.active_blocks, pool.held_blocks) == (0, 1)
    pool.free_held()
    array.fill(7)
    assert array[-1] == 7
    with pytest.raises(driver.LogicError, match="freed"):
        array.base.free()
    del array
    assert pool.held_blocks == 0


def test_a_pool_that_stops_holding_keeps_nothing(pool):
    array = pool.allocate(8, np.uint8)
    pool.allocate(8, np.uint8)
    pool.stop_holding()
    del array
    assert pool.managed_bytes == 0


def test_the_allocator_passes_on_its_flags():
    flags = driver.host_alloc_flags.PORTABLE
    assert tools.PageLockedAllocator(flags)(8).base.get_flags() & flags


def test_idle_blocks_are_freed_when_memory_runs_out():
    def scarce(size):
        if pool.held_blocks:
            raise driver.MemoryError("out of page-locked memory")
        return tools.PageLockedAllocator()(size)

    pool = tools.PageLockedMemoryPool(scarce)
    pool.allocate(100, np.uint8)
    assert pool.allocate(5000, np.uint8).size == 5000


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((-1, "f4"), ValueError), ((2, object), TypeError), ((2, "f4", "X"), ValueError)],
)
def test_a_bad_request_takes_nothing(pool, arguments, error):
    with pytest.raises(error):
        pool.allocate(*arguments)
    assert pool.active_blocks == 0


def test_a_copy_refuses_an_array_that_was_freed_by_hand(pool):
    memory, array = driver.mem_alloc(64), pool.allocate(64, np.uint8)
    array.base.free()
    heir = pool.allocate(64, np.uint8)
    heir.fill(1)
    with pytest.raises(driver.LogicError, match="pooled host allocation was freed"):
        driver.memcpy_dtoh(array[8:], memory)
    assert heir.all()
    driver.memcpy_htod(memory, heir)


def test_a_dtype_from_outside_numpy_is_kept(pool):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert pool.allocate(2, bfloat16).dtype == bfloat16


def test_mapped_memory_from_a_pool_has_a_device_pointer():
    pool = tools.PageLockedMemoryPool(tools.PageLockedAllocator(driver.host_alloc_flags.DEVICEMAP))
    array = pool.allocate(4, np.uint8)
    driver.memset_d8(array.base.get_device_pointer(), 7, 4)
    driver.Context.synchronize()
    assert array.tolist() == [7] * 4
