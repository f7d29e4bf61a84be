"""culet.benchmark: what it calls, when it stops, and what it says of its result."""

import itertools
import time
import warnings

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet._workbench import benchmark as module
from culet._workbench import timer, units
from culet._workbench.launches import current_handler, intercept
from culet._workbench.timer import Sample
from culet.compiler import SourceModule

pytestmark = pytest.mark.usefixtures("context")


@pytest.fixture(scope="module")
def increment(context):
    return SourceModule("__global__ void increment(int *x) { *x += 1; }").get_function("increment")


@pytest.fixture
def scripted(monkeypatch):
    """Benchmark with a timer whose runs take these microseconds. A negative one is late."""

    def run(microseconds, **options):
        script = iter(microseconds)

        class Timer:
            def __init__(self, cold):
                pass

            def run(self, function, hold):
                value = next(script)
                return Sample(abs(value) * 1e-6, late=value < 0, idle=False)

        monkeypatch.setattr(module, "Timer", Timer)
        return culet.benchmark(lambda: None, **options)

    return run


@pytest.mark.parametrize("cold", [True, False])
def test_setup_comes_before_every_call(increment, cold):
    x, calls = gpuarray.zeros(1, np.int32), []

    def setup():
        calls.append("setup")
        x.set(np.array([10], np.int32))

    def function():
        calls.append("function")
        increment(x, block=1)

    timing = culet.benchmark(function, setup=setup, cold=cold, min_runs=3, max_time=0)
    assert len(timing.samples) == 3
    assert calls == ["setup", "function"] * (len(calls) // 2)
    assert len(calls) >= 8
    assert x.get()[0] == 11
    assert timing.median > 0
    assert ("cold cache" if cold else "warm cache") in repr(timing)


def test_a_function_that_waits_is_said_to_include_the_hosts_time(increment):
    x = np.zeros(1, np.int32)
    timing = culet.benchmark(lambda: increment(driver.InOut(x), block=1), min_runs=2, max_time=0)
    assert timing.includes_host
    assert "includes the host's time" in repr(timing)


def test_a_guard_sees_only_the_untimed_call(increment):
    x, seen = gpuarray.zeros(1, np.int32), []
    with intercept(lambda launch: (seen.append(launch.name), launch.run())):
        culet.benchmark(lambda: increment(x, block=1), min_runs=2, max_time=0)
    assert seen == ["increment"]
    assert x.get()[0] >= 3


def test_operators_see_no_tool_at_work(increment):
    x, handlers = gpuarray.zeros(1, np.int32), set()
    culet.benchmark(lambda: (handlers.add(current_handler()), increment(x, block=1)), max_time=0)
    assert handlers == {None}


def test_steady_runs_end_early(scripted):
    timing = scripted(itertools.repeat(100), max_time=60)
    assert (len(timing.samples), timing.stable, timing.spread) == (10, True, 0)


def test_noisy_runs_go_on_until_the_median_is_known(scripted):
    noisy = np.random.default_rng(0).normal(100, 10, 10_000)
    timing = scripted(noisy, max_time=60)
    assert timing.stable
    assert len(timing.samples) > 200
    assert timing.median == pytest.approx(100e-6, rel=0.02)
    assert timing.spread == pytest.approx(np.subtract(*np.percentile(timing.samples, [75, 25])))


def test_runs_that_drift_are_not_stable():
    rising = np.linspace(100, 103, 400)
    assert not module.is_stable(rising, 0.01)
    assert module.is_stable(np.random.default_rng(0).permutation(rising), 0.01)


def test_running_out_of_time_is_said(scripted):
    timing = scripted(itertools.cycle([100, 200]), max_time=0)
    assert (len(timing.samples), timing.stable) == (10, False)
    assert repr(timing) == "<Timing 150 µs, spread 100 µs, 10 runs, cold cache, not stable>"


def test_a_late_run_is_not_counted(scripted):
    timing = scripted(itertools.cycle([-900, -900, 5]), min_runs=3)
    assert timing.samples == pytest.approx([5e-6] * 3)
    assert not timing.includes_host


@pytest.mark.parametrize(
    "options", [{"precision": -1}, {"precision": np.nan}, {"min_runs": 0}, {"max_time": -1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        culet.benchmark(lambda: None, **options)


def test_the_result_of_a_launch_is_not_a_function():
    with pytest.raises(TypeError, match=r"not NoneType; write benchmark\(lambda"):
        culet.benchmark(None)


def test_a_capture_is_refused_and_goes_on(increment):
    x = gpuarray.zeros(1, np.int32)
    with culet.capture() as graph:
        with pytest.raises(driver.Error, match="timing"):
            culet.benchmark(lambda: None)
        increment(x, block=1)
    graph.launch()
    assert x.get()[0] == 1


@pytest.mark.gpu
@pytest.mark.no_memcheck("at times waits for a running kernel")
def test_the_hosts_time_is_left_out(increment):
    x = gpuarray.zeros(1, np.int32)

    def dawdle():
        time.sleep(0.005)
        increment(x, block=1)

    timing = culet.benchmark(dawdle, max_time=0)
    assert not timing.includes_host
    assert min(timing.samples) < 0.0025


def test_a_kernel_on_another_stream_is_named(increment):
    x, y = gpuarray.zeros(1, np.int32), gpuarray.zeros(1, np.int32)
    other = driver.Stream(driver.stream_flags.NON_BLOCKING)
    driver.Context.synchronize()

    def both():
        increment(x, block=1)
        increment(y, block=1, stream=other)

    with pytest.warns(RuntimeWarning, match=r"increment\(\) ran on another stream"):
        culet.benchmark(both, max_time=0)
    with other:
        culet.benchmark(both, max_time=0)
    other.synchronize()


@pytest.mark.parametrize(
    ("microseconds", "launches", "is_idle"),
    [(1.31, False, True), (2.02, False, False), (1.31, True, False)],
)
def test_an_idle_stream_is_told_from_the_least_work(
    monkeypatch, increment, microseconds, launches, is_idle
):
    """The times are those between two events on an H200, with no work and with a small fill.

    They are given, since other processes on the card, as in this suite, blur the two.
    """
    nothing, empty_kernel, graph_of_them = 1.28, 2.72, 10.4
    calibration = np.repeat([nothing, empty_kernel, graph_of_them], timer._CALIBRATION_RUNS)
    times = itertools.chain(calibration, itertools.repeat(microseconds))
    monkeypatch.setattr(timer.Timer, "_between_events", lambda *_: (1e-6 * next(times), False))
    monkeypatch.setattr(timer._driver, "context_cache", dict)
    x = gpuarray.zeros(1, np.int32)
    warns = pytest.warns(RuntimeWarning, match="no work on the current stream")
    with warns if is_idle else warnings.catch_warnings(action="error"):
        culet.benchmark(lambda: launches and increment(x, block=1), cold=False)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(1.234e-6, "1.23 µs"), (9.996e-6, "10.0 µs"), (999.7e-6, "1.00 ms"), (1234.0, "1234 s")],
)
def test_a_duration_has_three_digits(seconds, text):
    assert units.duration(seconds) == text
