"""`culet.benchmark`: repeating a measurement until its median is known."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Sequence

from culet import driver
from culet._base._warnings import warn
from culet._workbench.launches import intercept, observe
from culet._workbench.timer import Sample, Timer
from culet._workbench.units import duration

#: Events tick in steps of 32 ns at best, so no number of runs settles a median more finely.
_RESOLUTION = 64e-9
#: After this many late runs in a row, the function is taken to wait for the device.
_MOST_LATE_RUNS = 4


@dataclasses.dataclass(frozen=True, repr=False)
class Timing:
    """What `culet.benchmark` measured. Times are in seconds."""

    #: The time of each run, in order.
    samples: tuple[float, ...]
    #: Whether each run began with an empty L2 cache.
    cold: bool
    #: Whether the median reached the precision asked for before the time ran out.
    stable: bool
    #: Whether the function waited for the device, so that the times include some of the host's.
    includes_host: bool

    @property
    def median(self) -> float:
        """The median time of a run."""
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range: the width of the middle half of the runs."""
        if len(self.samples) == 1:
            return 0.0
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return high - low

    def __repr__(self) -> str:
        parts = [
            duration(self.median),
            f"spread {duration(self.spread)}",
            f"{len(self.samples)} run{'s' * (len(self.samples) > 1)}",
            "cold cache" if self.cold else "warm cache",
            *["not stable"] * (not self.stable),
            *["includes the host's time"] * self.includes_host,
        ]
        return f"<Timing {', '.join(parts)}>"


def benchmark(
    function: Callable[[], object],
    *,
    cold: bool = True,
    setup: Callable[[], object] | None = None,
    precision: float = 0.01,
    min_runs: int = 10,
    max_time: float = 1.0,
) -> Timing:
    """Measure the device's time for the work that `function()` queues on the current stream.

    The first call, which may compile, is not timed. Nor is what the host spends on a launch.

    Args:
        function: Takes no arguments, as `lambda: kernel(...)`, and is called many times.
        cold: Empty the L2 cache before each run.
        setup: Called, untimed, before every call of `function`.
        precision: Stop once the median is known to within this fraction of itself.
        min_runs: The fewest timed runs.
        max_time: The seconds after which to stop even so, once `min_runs` are done.

    Returns:
        A record with the `median` and the interquartile `spread` in seconds, and the `samples`.

    Raises:
        TypeError: `function` cannot be called.
        ValueError: An option is out of range.
        driver.Error: The current stream is being captured.

    Example:
        >>> x = gpuarray.zeros(1000, "float32")
        >>> culet.benchmark(lambda: x + 1, max_time=0.01).median > 0
        True
    """
    if not callable(function):
        raise TypeError(
            f"benchmark() takes a function, not {type(function).__name__}; "
            "write benchmark(lambda: kernel(...))"
        )
    if not precision >= 0:
        raise ValueError(f"precision must not be negative, but is {precision}")
    if not max_time >= 0:
        raise ValueError(f"max_time must not be negative, but is {max_time}")
    if min_runs < 1:
        raise ValueError(f"min_runs must be at least 1, not {min_runs}")

    with intercept(None):
        timer = Timer(cold)
    prepare = setup or (lambda: None)
    prepare()
    here, elsewhere = _kernels_launched(function)  # A guard sees this call, and no timed one.
    with intercept(None):
        runs, stable, waits = _repeat(timer, function, prepare, precision, min_runs, max_time)

    if elsewhere and not waits:
        warn(
            f"benchmark(): {elsewhere[0]}() ran on another stream, and counts only if the current "
            "one waits for it; to time that stream, call benchmark() inside `with stream:`",
            RuntimeWarning,
        )
    elif not here and 2 * sum(each.idle for each in runs) > len(runs):
        warn(
            "benchmark(): the function queued no work on the current stream; if it uses another, "
            "call benchmark() inside `with stream:`",
            RuntimeWarning,
        )
    samples = tuple(each.seconds for each in runs)
    return Timing(samples, bool(cold), stable, includes_host=waits)


def _kernels_launched(function: Callable[[], object]) -> tuple[list[str], list[str]]:
    """Call a function, and name those that it launches on the current stream, and on others."""
    with driver.Work() as work:
        current = work.stream
    launched: list[tuple[str, int]] = []
    with observe(lambda launch: launched.append((launch.name, launch.stream.handle))):
        function()
    here = [name for name, stream in launched if stream == current]
    return here, [name for name, stream in launched if stream != current]


def _repeat(
    timer: Timer,
    function: Callable[[], object],
    prepare: Callable[[], object],
    precision: float,
    min_runs: int,
    max_time: float,
) -> tuple[list[Sample], bool, bool]:
    """The runs that count, whether they are stable, and whether the function waits."""
    deadline = time.perf_counter() + max_time
    runs: list[Sample] = []
    late_runs, next_check, stable = 0, min_runs, False
    while not stable and (len(runs) < min_runs or time.perf_counter() < deadline):
        waits = late_runs == _MOST_LATE_RUNS
        prepare()
        run = timer.run(function, hold=not waits)
        if not waits:
            late_runs = late_runs + 1 if run.late else 0
        if waits or not run.late:
            runs.append(run)
        if len(runs) == next_check:
            stable = is_stable([each.seconds for each in runs], precision)
            next_check += 1 + next_check // 8
    return runs, stable, late_runs == _MOST_LATE_RUNS


def is_stable(samples: Sequence[float], precision: float) -> bool:
    """Whether the median's 95% confidence interval is narrow, and the runs do not drift.

    The interval is that of order statistics, which assumes nothing about the distribution.
    """
    count = len(samples)
    if count < 2:
        return False
    ordered = sorted(samples)
    outside = max(math.floor(count / 2 - 0.98 * math.sqrt(count)), 0)
    half_width = (ordered[-1 - outside] - ordered[outside]) / 2
    drift = statistics.median(samples[: count // 2]) - statistics.median(samples[count // 2 :])
    return max(half_width, abs(drift)) <= max(precision * statistics.median(ordered), _RESOLUTION)
