import threading

import numpy as np
import pytest

from culet import driver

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


def reuse_while_in_use(pool, kernels, gate, give, take):
    """Free a block with a write still queued, and write it again on another stream."""
    first, second = driver.Stream(NON_BLOCKING), driver.Stream(NON_BLOCKING)
    old = pool.allocate(256)
    gate.close(first)
    kernels.fill(give(old), 1, 64, block=64, stream=first)
    del old, first
    opener = threading.Timer(0.1, gate.open)
    opener.start()
    new = pool.allocate(256)
    assert pool.managed_bytes == 512, "the block was not reused"
    kernels.fill(take(new), 2, 64, block=64, stream=second)
    opener.join()
    driver.Context.synchronize()
    return driver.from_device(new, 64, np.int32)


def as_it_is(allocation):
    return allocation


@pytest.mark.parametrize("give", [as_it_is, int])
@pytest.mark.parametrize("take", [as_it_is, int])
def test_a_new_owner_comes_after_the_former_one(pool, kernels, gate, give, take):
    assert (reuse_while_in_use(pool, kernels, gate, give, take) == 2).all()


def test_that_holds_with_more_streams_than_can_be_told_apart(pool, kernels, gate):
    crowd = [driver.Stream() for _ in range(70)]
    assert (reuse_while_in_use(pool, kernels, gate, as_it_is, as_it_is) == 2).all()
    del crowd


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
