"""`culet.guard`: launches whose bad accesses are exceptions.

`instrument` rewrites a kernel, with `bounds` to follow its pointers, `checks` to test its accesses,
and `runtime` to report. Here the result is launched.
"""

from __future__ import annotations

import contextlib
import math
import struct
import threading
from collections.abc import Iterator

from culet import _driver, driver
from culet._base import _warnings
from culet._workbench import copies, launches, origins
from culet._workbench.copies import Copy, NotInstrumentable
from culet._workbench.guard import allocations, barriers, messages, runtime
from culet._workbench.guard.instrument import Guarded, Instrument
from culet._workbench.guard.runtime import Report
from culet._workbench.launches import Launch, Pointer
from culet._workbench.origins import WORD

#: The seconds for which a kernel may go on after its first problem.
PATIENCE = 1.0
#: How much larger the frames of guarded functions may be, if the device has room for that.
_STACK_FACTORS = (8, 4, 2)
_stack_lock = threading.Lock()


def guard(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Check every memory access of the kernels that this thread launches in the `with` block.

    Each launch waits. A bad access does not happen, the launch raises `driver.BoundsError`, and the
    context stays usable. What cannot be checked is named in a `driver.GuardWarning`.

    Args:
        enabled: False lets launches through, within another guard or under `CULET_GUARD=1`.

    Returns:
        A context manager, which also decorates a function, as `@culet.guard()`.

    Raises:
        TypeError: It was used as a decorator without its parentheses.

    Example:
        >>> from culet import compiler, driver, gpuarray
        >>> source = "__global__ void fill(int *x) { x[threadIdx.x] = 1; }"
        >>> fill = compiler.SourceModule(source).get_function("fill")
        >>> try:
        ...     with culet.guard():
        ...         fill(gpuarray.zeros(31, "int32"), block=32)
        ... except driver.BoundsError as error:
        ...     print(error.argument, error.thread)
        x (31, 0, 0)
    """
    if callable(enabled):
        raise TypeError("guard() takes True or False; to decorate a function, write @culet.guard()")
    return launches.intercept(_handle if enabled else None, _note_graph)


def _guard_every_thread() -> None:
    """What `CULET_GUARD=1` asks for."""
    launches.intercept_by_default(_handle, _note_graph)


def _warn(message: str) -> None:
    _warnings.warn(message, driver.GuardWarning)


def _note_graph() -> None:
    _warn("the kernels of a graph are not guarded; launch them without the graph to check them")


def _handle(launch: Launch) -> None:
    if launch.is_builtin:
        launch.run()
        return
    try:
        copy = _copy_for(launch)
    except NotInstrumentable as reason:
        _warn(f"{launch.name}() is not guarded, because {reason}")
        launch.run()
        return
    if unchecked := copy.result.unchecked:
        _warn(f"{launch.name}() is guarded except for its instructions {', '.join(unchecked)}")
    _run(launch, copy)


def run_guarded(launch: Launch) -> tuple[str, ...]:
    """Make a launch as `guard` does, but return the names of what was not checked."""
    if launch.is_builtin:
        launch.run()
        return ()
    try:
        copy = _copy_for(launch)
    except NotInstrumentable as reason:
        launch.run()
        return (f"all of it, because {reason}",)
    _run(launch, copy)
    return copy.result.unchecked


def prepare_guard(function: driver.Function) -> None:
    """Compile and load a kernel's guarded copy ahead of its launch, from any thread."""
    with contextlib.suppress(NotInstrumentable):  # The launch will say so.
        copies.prepare_for_its_bounds(
            function, _instrument(function, origins.pointer_offsets(function))
        )


def _instrument(function: driver.Function, roots: frozenset[int]) -> Instrument:
    return Instrument(origins.parameter_offsets(function), roots, function.registers)


def _copy_for(launch: Launch) -> Copy[Guarded]:
    if launch.capturing:
        raise NotInstrumentable("it is launched under capture, where nothing can wait for it")
    roots = (offset for each in launch.pointers if each.low is not None for offset in each.offsets)
    return copies.instrumented(launch, _instrument(launch.function, frozenset(roots)))


def _arrays_by_offset(launch: Launch) -> dict[int, Pointer]:
    """Where an array operation has two operands at one address, the longer stands for both."""
    arrays = (each for each in launch.pointers if each.low is not None)
    ordered = sorted(arrays, key=lambda each: each.extent)
    return {offset: each for each in ordered for offset in each.offsets}


def _run(launch: Launch, copy: Copy[Guarded]) -> None:
    guarded, stream = copy.result, launch.stream
    arrays = _arrays_by_offset(launch)
    size = sum(each.offset + each.size for each in (launch.function._signature or ())[-1:])
    parameters = launch.parameters[:size].ljust(size, b"\0")
    bounds = [word for _, each in sorted(arrays.items()) for word in (each.low, each.extent)]

    given: dict[str, int] = {}
    known, foreseen = None, None
    if guarded.looks_up:
        known = allocations.known_to(launch, parameters, copy)
        table = known.ranges
        for question in guarded.asked:
            if isinstance(question, int):
                (word,) = struct.unpack_from("Q", parameters, question)
                bounds += allocations.range_around(table, word)
            else:
                bounds += allocations.range_of_sum(question, arrays)
        memory = driver.get_default_pool().allocate(len(table) * WORD)
        driver.memcpy_htod_async(memory, table, stream)
        with driver.Work(stream) as work:
            given.update(ranges=work.read(memory), range_count=len(table) // 2)
        given.update(is_confined=known.is_confined)
        foreseen = allocations.foreseen(known) if guarded.reads_pointers else None
    if guarded.has_barriers:
        nbytes = barriers.BYTES_OF_A_BLOCK * math.prod(launch.grid)
        counters = driver.get_default_pool().allocate(nbytes)
        driver.memset_d8_async(counters, 0, nbytes, stream)
        with driver.Work(stream) as work:
            given.update(barriers=work.write(counters))

    if bounds:
        parameters += bytes(-size % WORD) + struct.pack(f"{len(bounds)}Q", *bounds)
    with copy.lock, _deeper_stack() if guarded.recurses else contextlib.nullcontext():
        address = copy.module.get_global(runtime.STATE)[0]
        if not guarded.is_clean:
            driver.memcpy_htod_async(address, runtime.initial_state(PATIENCE, given), stream)
        if foreseen is not None:
            driver.memcpy_htod_async(copy.module.get_global(runtime.FORESEEN)[0], foreseen, stream)
        guarded.is_clean = False
        copy.run(launch, parameters)
        report, finding = _await_report(address, stream)
        guarded.is_clean = report is None and not given
    if report is not None:
        raise messages.error_for(launch, guarded, report, arrays, known) from finding
    if finding is not None:
        raise finding


def _await_report(address: int, stream: _driver.Stream) -> tuple[Report | None, Warning | None]:
    """A filter may raise the simulator's warnings, whose cause may be a skipped access."""
    state = bytearray(runtime.STATE_SIZE)
    try:
        driver.memcpy_dtoh_async(state, address, stream)  # It waits, for memory that is pageable.
    except driver.DeviceWarning as finding:
        driver.memcpy_dtoh_async(state, address, stream)
        return runtime.read_report(state), finding
    return runtime.read_report(state), None


@contextlib.contextmanager
def _deeper_stack() -> Iterator[None]:
    with _stack_lock:
        size = driver.Context.get_limit(driver.limit.STACK_SIZE)
        for factor in _STACK_FACTORS:
            with contextlib.suppress(driver.MemoryError, driver.LogicError):
                driver.Context.set_limit(driver.limit.STACK_SIZE, factor * size)
                break
        try:
            yield
        finally:
            with contextlib.suppress(driver.FaultError):  # The launch has raised it.
                driver.Context.set_limit(driver.limit.STACK_SIZE, size)
