"""What comes before any work: importing, compiling, and a new process's first result."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

from benchmarks import timing
from benchmarks.baseline import SAXPY
from benchmarks.results import OURS, Figures, Target
from benchmarks.workbench import Row, Scale, Workbench
from culet import compiler

SCRIPT = Path(__file__).parents[1] / "first_result.py"
NAMES = {"culet": OURS, "cupy": "CuPy", "torch": "PyTorch"}
CACHE_VARIABLES = ("CULET_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")

COLD = "cold compile"


def cached_compile(bench: Workbench) -> Figures:
    source = f"#include <stdio.h>\n{SAXPY}"
    with tempfile.TemporaryDirectory() as folder:
        hit = partial(compiler.compile, source, cache_dir=folder)
        hit()
        if "saxpy" not in hit().kernels:
            raise AssertionError("the cached binary lacks its kernel")
        calls = {OURS: hit, COLD: partial(compiler.compile, source, cache_dir=False)}
        batches = {name: timing.batch_of("call()", {"call": call}) for name, call in calls.items()}
        return timing.scaled(timing.race(batches, timing.host_clock, bench.scale.repeats, 1), 1e3)


def _start(module: str, caches: str, *options: str) -> tuple[float, float]:
    """The seconds that a new process takes over its import, and from its start to its result."""
    folders = {name: os.path.join(caches, name) for name in CACHE_VARIABLES}
    start = time.time()
    child = subprocess.run(
        [sys.executable, "-P", SCRIPT, module, *options],
        env=os.environ | folders,
        stdout=subprocess.PIPE,
        check=True,
    )
    importing, finished = map(float, child.stdout.split())
    return importing, finished - start


@cache
def _starts(bench: Workbench) -> dict[str, Figures]:
    """Milliseconds for "import", "cold" and "warm". The peers take seconds, so they start once."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for module in ("culet", *bench.peer_modules, *["culet"] * (bench.scale.repeats - 1)):
        with tempfile.TemporaryDirectory() as caches:
            cold = _start(module, caches)
            # PyTorch compiles nothing for this, so its cold start is a warm one too.
            warm = cold if module == "torch" else _start(module, caches)
        for kind, seconds in {"import": warm[0], "cold": cold[1], "warm": warm[1]}.items():
            samples[kind][NAMES[module]].append(seconds * 1e3)
    return {
        kind: {name: statistics.median(times) for name, times in by_name.items()}
        for kind, by_name in samples.items()
    }


def import_times(bench: Workbench) -> Figures:
    """culet and CuPy take turns. PyTorch takes seconds, so its figure is from its one start."""
    modules = [module for module in ("culet", *bench.peer_modules) if module != "torch"]
    samples: dict[str, list[float]] = {NAMES[module]: [] for module in modules}
    with tempfile.TemporaryDirectory() as caches:
        for module in modules * bench.scale.imports:
            samples[NAMES[module]].append(_start(module, caches, "--import-only")[0] * 1e3)
    figures = {name: statistics.median(times) for name, times in samples.items()}
    if "torch" in bench.peer_modules:
        figures["PyTorch"] = _starts(bench)["import"]["PyTorch"]
    return figures


def rows(scale: Scale) -> list[Row]:
    return [
        Row("cached compile with #include", "ms", [Target(0.02, COLD)], cached_compile),
        Row("import", "ms", [Target(0.25, "CuPy")], import_times),
        Row("first result, cold caches", "ms", [Target(1)], lambda bench: _starts(bench)["cold"]),
        Row("first result, warm caches", "ms", [Target(1)], lambda bench: _starts(bench)["warm"]),
    ]
