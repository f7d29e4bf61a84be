"""What the rows share: sizes, libraries, operands, and the check that comes before any timing."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import libraries, timing
from benchmarks.baseline import KERNELS, Baseline
from benchmarks.libraries import Library
from benchmarks.results import Figures, Point, Target
from culet.compiler import SourceModule

HostArray = NDArray[Any]

SMALL = 1024
"""The elements in an operand of a row that measures the host."""

MARGIN = 16
"""Elements beyond the large size, for odd lengths and shifted slices."""

BATCH_SECONDS = 1e-3
"""How long a batch on the device should last."""

SAMPLES = 256
"""About how many elements of a large result are compared with NumPy's."""


@dataclass(frozen=True)
class Scale:
    """How large and how long the measurements are."""

    large: int
    host_rounds: int
    host_calls: int
    device_rounds: int
    device_calls: int
    """The most calls in a batch on the device; slow calls get fewer."""
    repeats: int
    """For what takes long enough to be timed singly: compiles and processes."""
    imports: int
    """The processes that time an import, which is short enough to be noisy."""
    kernel_time: float
    """The share of its stated time that a kernel which only passes time takes."""
    draws: int = 60
    """How many cases are drawn at random."""
    seed: int = 0

    @property
    def is_quick(self) -> bool:
        """Whether the run only tries the benchmarks."""
        return self.large == QUICK.large


FULL = Scale(
    2**28,
    host_rounds=51,
    host_calls=200,
    device_rounds=7,
    device_calls=32,
    repeats=3,
    imports=15,
    kernel_time=1,
)
QUICK = Scale(
    2**12,
    host_rounds=1,
    host_calls=2,
    device_rounds=1,
    device_calls=1,
    repeats=1,
    imports=1,
    kernel_time=0.01,
    draws=3,
)


class UnavailableError(Exception):
    """A row needs something that this machine lacks."""


class Workbench:
    """The state of one run. Whatever is costly is made when a row first asks for it."""

    def __init__(self, scale: Scale, peer_modules: list[str]) -> None:
        self.scale = scale
        self.peer_modules = peer_modules
        self.loaded: dict[str, Library] = {}
        self._large_operands: dict[str, tuple[Any, Any]] = {}
        self._integers: dict[str, Any] = {}

    def library(self, module: str) -> Library:
        """culet or a peer, by the name of its module."""
        if module != "culet" and module not in self.peer_modules:
            raise UnavailableError(f"needs {module}")
        if module not in self.loaded:
            self.loaded[module] = libraries.LOADERS.get(module, libraries.culet)()
        return self.loaded[module]

    @property
    def libraries(self) -> list[Library]:
        return [self.library(module) for module in ("culet", *self.peer_modules)]

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline()

    @cached_property
    def kernels(self) -> SourceModule:
        return SourceModule(KERNELS)

    @cached_property
    def small(self) -> tuple[HostArray, HostArray]:
        return _random(SMALL, seed=1), _random(SMALL, seed=2)

    @cached_property
    def large(self) -> tuple[HostArray, HostArray]:
        size = self.scale.large + MARGIN
        return _random(size, seed=3), _random(size, seed=4)

    @cached_property
    def integers(self) -> HostArray:
        """Uniform from 0 to 2**31, a quarter as many as in a large operand, and some to spare."""
        size = self.scale.large // 4 + 2**14
        return np.random.default_rng(5).integers(2**31, size=size, dtype=np.int32)

    def integers_on(self, library: Library) -> Any:
        """The integers, as the library's array."""
        if library.name not in self._integers:
            self._integers[library.name] = library.upload(self.integers)
        return self._integers[library.name]

    def small_names(self, library: Library) -> dict[str, Any]:
        """The library's names, and the small operands as `a` and `b`, with `a` also as `host`."""
        a, b = self.small
        return {**library.names, "a": library.upload(a), "b": library.upload(b), "host": a}

    def large_on(self, library: Library) -> tuple[Any, Any]:
        """The large operands, as the library's arrays."""
        if library.name not in self._large_operands:
            a, b = self.large
            self._large_operands[library.name] = library.upload(a), library.upload(b)
        return self._large_operands[library.name]

    def host_times(self, batches: Mapping[str, timing.Batch]) -> Figures:
        """The microseconds that a call costs the host."""
        rounds, calls = self.scale.host_rounds, self.scale.host_calls
        return timing.scaled(timing.race(batches, timing.host_clock, rounds, calls), 1e6)

    def calls_for(self, seconds: float) -> int:
        """How many calls that take so long make a batch on the device."""
        return min(self.scale.device_calls, math.ceil(BATCH_SECONDS / max(seconds, 1e-6)))

    def device_rates(self, batches: Mapping[str, timing.Batch], traffic: int) -> Figures:
        """The rate of calls made back to back, each of which moves `traffic` bytes."""
        once = timing.race(batches, timing.device_clock, rounds=1, calls=1)
        calls = {name: self.calls_for(seconds) for name, seconds in once.items()}
        seconds = timing.race(batches, timing.device_clock, self.scale.device_rounds, calls)
        return timing.rates(seconds, traffic)


@dataclass(frozen=True)
class Row:
    """One comparison."""

    name: str
    unit: str
    targets: list[Target]
    measure: Callable[[Workbench], Figures]
    point: Point | None = None


def check(contender: str, actual: Any, expected: Any) -> None:
    """Raise unless a contender's result is NumPy's, to within rounding."""
    tolerance = 2e-3 if np.asarray(actual).dtype == np.float16 else 1e-4
    np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=f"{contender} is wrong")


def sample_of(size: int) -> slice:
    """Flat positions spread over a result: an odd step apart, and ending on the last."""
    step = size // SAMPLES | 1
    return slice((size - 1) % step, size, step)


def _random(size: int, seed: int) -> HostArray:
    """Positive float32s, so that sums do not cancel, with a long tail, so that one is greatest."""
    values = np.empty(size, np.float32)

    def fill(index: int, part: HostArray) -> None:
        np.random.default_rng([seed, index]).standard_exponential(dtype=np.float32, out=part)
        part *= 3

    parts = np.array_split(values, 32)
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(len(parts)), parts))
    return values
