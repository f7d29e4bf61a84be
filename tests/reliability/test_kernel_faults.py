"""A kernel fault spoils a GPU for its whole process, so each test has a process of its own."""

import pytest

FAULT = """
overrun, advance = scenario.kernel("overrun"), scenario.kernel("advance")
x = gpuarray.to_gpu(scenario.HOST)
def report(call):
    try:
        call()
    except driver.FaultError as error:
        print(*str(error).splitlines())
"""


def leads_to_the_kernel(message):
    """It says how to find the kernel, unless the driver has named it."""
    return ("CULET_SYNC=1" in message) != ("kernel overrun" in message)


def test_a_fault_is_explained_once_and_clean_up_is_quiet(run_program):
    code = """
from culet.texture import Texture
import warnings
warnings.simplefilter("error")
pool, stream, texture = driver.DeviceMemoryPool(), driver.Stream(), Texture(scenario.HOST)
pinned, memory, pooled = driver.pagelocked_zeros(8, "f4"), driver.mem_alloc(32), pool.allocate(8)
kept = [driver.Event(), driver.managed_zeros(8, "f4"), x.sum(), pool.allocate(9000)]
with culet.capture() as graph:
    x + x
pool.allocate(5000)
driver.memcpy_htod_async(memory, pinned, stream)

with culet.autoinit.context, stream:
    overrun(x, block=1)
    report(stream.synchronize)
report(x.get)
memory.free(), pooled.free(), pinned.base.free(), pool.free_held()
del graph, texture, pinned, stream, x, overrun
culet.autoinit.context.detach()
del kept
"""
    result = run_program(FAULT + code)
    assert (result.returncode, result.stderr) == (0, "")
    first, second = result.stdout.splitlines()
    for words in ("illegal memory access", "context is lost", "restart"):
        assert words in first
    assert leads_to_the_kernel(first)
    assert "reported before" in second


def test_freeing_does_not_swallow_the_report(run_program):
    code = """
gpuarray.empty(5000, "f4")
memory = driver.mem_alloc(8)
overrun(x, block=1)
memory.free()
report(lambda: (driver.mem_get_info(), x.get()))
"""
    result = run_program(FAULT + code)
    assert (result.returncode, result.stderr) == (0, "")
    assert leads_to_the_kernel(result.stdout)


def test_a_fault_is_not_blamed_on_the_call_that_finds_it(run_program):
    code = """
memory = driver.mem_alloc(8)
overrun(x, block=1)
memory.free()  # waits, and says nothing
report(lambda: (driver.pagelocked_empty(8, "f4"), x.get()))
"""
    message = run_program(FAULT + code).stdout
    assert "context is lost" in message
    assert "Asked for" not in message


def test_a_fault_is_not_blamed_on_the_next_kernel(run_program):
    code = """
memory = driver.mem_alloc(8)
advance(x, block=8)
overrun(x, block=1)
memory.free()  # waits, and says nothing
report(lambda: advance(x, block=8))
"""
    message = run_program(FAULT + code).stdout
    assert "context is lost" in message
    assert "advance" not in message


def test_a_fault_that_nothing_waited_for_is_a_warning_at_detach(run_program):
    result = run_program(FAULT + "overrun(x, block=1); culet.autoinit.context.detach()")
    assert result.returncode == 0
    assert result.stderr.count("DeviceWarning") == result.stderr.count("context is lost") == 1


@pytest.mark.parametrize(
    ("guilty", "name"), [("overrun(x, block=1)", "overrun()"), ("graph.launch()", "a graph")]
)
def test_sync_names_the_guilty_launch(run_program, guilty, name):
    code = f"""
with culet.capture() as graph:
    overrun(x, block=1)
report(lambda: (advance(x, block=8), {guilty}, advance(x, block=8)))
"""
    result = run_program(FAULT + code, CULET_SYNC="1")
    assert result.stdout.startswith(f"running {name}: ")
    assert "restart" in result.stdout
    assert "CULET_SYNC" not in result.stdout
