"""Every driver call, and every allocation on the host, fails in turn."""

import contextlib
import ctypes
import functools
import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import numpy as np
import pytest

from culet import _driver, curandom, driver
from culet._base import _toolkit

from ..sim_hooks import Failure
from . import scenario

pytestmark = [pytest.mark.sim, pytest.mark.usefixtures("context")]

OUT_OF_MEMORY, OPERATING_SYSTEM = 2, 304
# With no answer to these the pool only takes another block, and a wait only spins.
QUESTIONS = ("cuCtxGetFlags", "cuCtxRecordEvent", "cuStreamIsCapturing")


@pytest.fixture
def borrowed_context(simulator, monkeypatch):
    """Each `with borrowed_context():` is culet's first use of a context that it did not make.

    Destroying a context would hide what was leaked in it, and detaching one would hide leaked
    references. This one is only dropped, and lives on in the driver.
    """

    @contextlib.contextmanager
    def borrow():
        simulator.call("cuCtxSetCurrent", 4000, handle)
        attached = driver.Context.attach()
        try:
            yield
            attached.synchronize()
            assert driver.Context.get_current() is attached
            assert driver.get_current_stream() is None
        finally:
            attached.pop()

    monkeypatch.setattr(threading, "excepthook", lambda _: None)  # a callback's future raises too
    handle, pooling = ctypes.c_void_p(), _driver.set_pooling(True)
    simulator.call("cuCtxCreate", 3020, ctypes.byref(handle), 0, 0)
    simulator.call("cuCtxPopCurrent", 4000, None)
    yield borrow
    _driver.set_pooling(pooling)
    simulator.call("cuCtxDestroy", 4000, handle)


def fail_in_turn(borrowed_context, step, failing, expected=driver.Error):
    """Return what failed in each run, and how many runs raised. The others gave right results."""
    failed, raised = [], 0
    for nth in itertools.count(1):
        with borrowed_context():
            with failing(nth) as failure:
                try:
                    step()
                except expected:
                    raised += 1
            step()
        if failure.call is None:
            return failed, raised
        failed.append(failure.call)


@pytest.mark.parametrize("name", scenario.STEPS)
@pytest.mark.parametrize("code", [OUT_OF_MEMORY, OPERATING_SYSTEM])
def test_a_failed_driver_call_leaks_nothing(simulator, live_handles, borrowed_context, name, code):
    before = live_handles()
    failing = functools.partial(simulator.failing, code=code)
    failed, raised = fail_in_turn(borrowed_context, scenario.STEPS[name], failing)
    answered = [call for call in failed if call not in QUESTIONS]
    assert raised > 0
    assert code == OUT_OF_MEMORY or raised >= len(answered) / 2  # the first is tried again
    assert live_handles() <= before


@pytest.mark.parametrize("name", ["contexts", "launches", "streams", "pools", "textures", "graphs"])
def test_a_failed_release_at_most_warns(simulator, borrowed_context, name):
    """What the driver would not release is lost, so handles are not counted here."""
    failing = functools.partial(simulator.failing, code=OPERATING_SYSTEM, exempt=())
    with pytest.warns(driver.DeviceWarning, match="releasing the .* failed"):
        failed, _ = fail_in_turn(borrowed_context, scenario.STEPS[name], failing)
    assert "cuCtxGetCurrent" in failed


def test_attaching_to_another_librarys_context_may_fail(simulator, live_handles):
    def attach():
        simulator.call("cuCtxSetCurrent", 4000, handle)
        driver.Context.attach().detach()

    handle, before = ctypes.c_void_p(), live_handles()
    simulator.call("cuCtxCreate", 3020, ctypes.byref(handle), 0, 0)
    simulator.call("cuCtxPopCurrent", 4000, None)
    failed, raised = fail_in_turn(contextlib.nullcontext, attach, simulator.failing)
    simulator.call("cuCtxDestroy", 4000, handle)
    assert "cuDevicePrimaryCtxGetState" in failed
    assert raised >= len(failed) / 2
    assert live_handles() <= before


def test_a_failed_call_between_two_devices_leaks_nothing(run_program):
    code = f"""
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from contextlib import nullcontext
        from tests.reliability.test_failing_calls import fail_in_turn
        from tests.sim_hooks import Simulator

        simulator = Simulator()
        scenario.peers()
        before = simulator.live_handles()
        failed, _ = fail_in_turn(nullcontext, scenario.peers, simulator.failing)
        assert "cuCtxEnablePeerAccess" in failed and "cuMemcpy3DPeerAsync" in failed
        assert simulator.live_handles() <= before
    """
    result = run_program(code, CULET_SIM_DEVICES="2")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture(scope="module")
def failing_allocation(tmp_path_factory):
    """As `simulator.failing`, for the nth allocation that the extension makes on the host."""
    if sys.platform != "linux" or shutil.which("cc") is None:
        pytest.skip("needs Linux and a C compiler")
    path = tmp_path_factory.mktemp("allocator") / "failing_allocator.so"
    source, headers = Path(__file__).with_name("failing_allocator.c"), sysconfig.get_path("include")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", path], check=True)
    hooks = ctypes.PyDLL(path)
    mappings = Path("/proc/self/maps").read_text().splitlines()
    extension = os.path.realpath(_driver.__file__)
    ranges = [line.split()[0].split("-") for line in mappings if line.endswith(extension)]
    bounds = [ctypes.c_void_p(int(address, 16)) for address in (ranges[0][0], ranges[-1][1])]

    @contextlib.contextmanager
    def failing(nth):
        failure = Failure()
        hooks.start_failing(ctypes.c_long(nth), *bounds)
        try:
            yield failure
        finally:
            failure.call = "malloc" if hooks.stop_failing() else None

    return failing


@pytest.mark.parametrize("name", scenario.STEPS)
def test_a_failed_host_allocation_leaks_nothing(
    live_handles, borrowed_context, failing_allocation, name
):
    before = live_handles()
    step = scenario.STEPS[name]
    failed, raised = fail_in_turn(borrowed_context, step, failing_allocation, MemoryError)
    assert raised >= len(failed) / 2 > 0
    assert live_handles() <= before


@pytest.mark.skipif(not _toolkit.find_header("curand_kernel.h"), reason="needs cuRAND")
def test_a_generator_survives_both_kinds_of_failure(simulator, live_handles, failing_allocation):
    """Its module is slow to load, so these runs share a context."""

    def draw():
        points = curandom.Sobol32RandomNumberGenerator().gen_uniform(8, np.float32).get()
        assert 0 < points.min() <= points.max() <= 1

    draw()
    # The context keeps an event that only a failure makes it need.
    fail_in_turn(contextlib.nullcontext, draw, simulator.failing)
    before = live_handles()
    for failing, error in (simulator.failing, driver.Error), (failing_allocation, MemoryError):
        failed, raised = fail_in_turn(contextlib.nullcontext, draw, failing, error)
        assert raised >= len(failed) / 2 > 0
    assert live_handles() <= before
