"""How long Ctrl-C takes to end a wait for a kernel."""

import signal
import threading
import time
from collections.abc import Callable

import numpy as np

from benchmarks.results import OURS, Figures, Target
from benchmarks.workbench import Row, Scale, Workbench
from culet import driver, gpuarray
from culet.compiler import SourceModule

SOURCE = """
__global__ void spin(volatile int *released) {  // for some seconds at most
    for (long long began = clock64(); !*released && clock64() - began < 5000000000LL;);
}
"""
FIRST_PAUSE, PAUSE_STEP = 0.041, 0.0035
"""Seconds before the signal. They vary, so that it comes at each phase of a wait's polling."""

Wait = Callable[[], object]


class Spinner:
    """Keeps the default stream busy for the length of a `with` block."""

    def __init__(self) -> None:
        self._spin = SourceModule(SOURCE, backend="nvrtc").get_function("spin")
        mapped = driver.host_alloc_flags.DEVICEMAP
        self._released = driver.pagelocked_zeros(1, np.int32, mem_flags=mapped)

    def __enter__(self) -> None:
        self._released[0] = 0
        self._spin(self._released.base.get_device_pointer(), block=1)

    def __exit__(self, *exc_info: object) -> None:
        self._released[0] = 1
        driver.Context.synchronize()


def waits(bench: Workbench) -> list[Wait]:
    small, large = bench.small[0], np.zeros(bench.scale.large // 32, np.float32)
    on_small, on_large = gpuarray.to_gpu(small), gpuarray.to_gpu(large)
    return [
        driver.Context.synchronize,
        lambda: driver.Event().record().synchronize(),
        lambda: on_small[:1].item(),
        lambda: on_small.set(small),
        lambda: on_large.set(large),
        lambda: on_small.get(small),
        lambda: on_large.get(large),
    ]


def delay(wait: Wait, pause: float) -> float:
    """The seconds from a signal, sent `pause` seconds into the wait, to its KeyboardInterrupt."""
    sent = []

    def send() -> None:
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(pause, send)
    try:
        timer.start()
        wait()
    except KeyboardInterrupt:
        if not sent:  # the user's own
            raise
        return time.perf_counter() - sent[0]
    finally:
        timer.cancel()
        timer.join()
    raise AssertionError("a wait ended while the kernel before it ran")


def longest_delay(bench: Workbench) -> Figures:
    spinner, delays = Spinner(), []
    former_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job may ignore it
    try:
        for wait in waits(bench):
            for turn in range(2 * bench.scale.repeats):
                wait()  # it may have a buffer to allocate, which Ctrl-C cannot interrupt
                with spinner:
                    delays.append(delay(wait, FIRST_PAUSE + turn * PAUSE_STEP))
    finally:
        signal.signal(signal.SIGINT, former_handler)
    return {OURS: 1e3 * max(delays)}


def rows(scale: Scale) -> list[Row]:
    return [Row("Ctrl-C, longest delay", "ms", [Target(100, rival=None)], longest_delay)]
