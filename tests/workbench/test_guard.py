"""Under `culet.guard`, a bad access is an exception, and a good kernel is as it was."""

import itertools
import os
import pickle
import re
import subprocess
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet._base import _toolkit
from culet._workbench import guard, origins
from culet._workbench.guard import runtime
from culet.compiler import DynamicModule, SourceModule
from culet.elementwise import ElementwiseKernel
from culet.reduction import ReductionKernel
from culet.scan import InclusiveScanKernel

from ..capability import require_capability
from ..exchange.wrappers import Interface

SOURCE = Path(__file__).with_name("guard.cu")
LIBRARIES = SOURCE.with_name("guard_libraries.cu")
PAST_A, PAST_B = (rf"{name}\[64\], but {name} has 64 elements" for name in "ab")

#: For each kernel: a good `i`, a bad one, and what is then said.
CASES = {
    "store": (63, 64, f"wrote {PAST_A}"),
    "load": (0, -1, r"read b\[-1\], but b has 64 elements"),
    "vector": (15, 16, r"read b\[64\]"),
    "misaligned": (8, 6, "wrote at byte 6 of a, which is misaligned"),
    "atomic": (63, 2**30, r"updated b\[1073741824\]"),
    "unrolled": (61, 62, f"wrote {PAST_A}"),
    "increments": (32, 33, f"read {PAST_B}"),
    "chosen": (63, 64, f"wrote {PAST_B}"),
    "greater": (0, -1, r"wrote b\[-1\], but b has 64 elements"),
    "buffered": (63, 64, f"wrote {PAST_B}"),
    "swapped": (63, 64, f"wrote {PAST_A}"),
    "difference": (54, 55, f"wrote {PAST_B}"),
    "byte_difference": (219, 220, f"wrote {PAST_B}"),
    "backwards": (9, 10, r"read a\[-1\], but a has 64 elements"),
    "rounded": (59, 60, f"wrote {PAST_A}"),
    "gather": (63, 64, f"read {PAST_B}"),
    "called": (63, 64, f"read {PAST_B}"),
    "returned": (63, 64, f"wrote {PAST_B}"),
    "recursive": (8, 9, f"read {PAST_B}"),
    "indirect": (63, 64, f"read {PAST_B}"),
    "in_shared": (7, 8, "read byte 32 of the shared array tile, which has 32 bytes"),
    "in_dynamic_shared": (15, 16, "wrote byte 64 of the shared array room, but .* shared=64"),
    "generic": (3, -1, "wrote byte -4 of the shared array few"),
    "in_local": (15, 1000, r"read byte 40\d\d of its local arrays"),
    "in_variable": (4, 5, "wrote byte 20 of the variable counts, which has 20 bytes"),
    "in_constant": (2, 3, "read byte 12 of the constant weights"),
    "allocated": (2, 3, "wrote byte 12 of the allocation at .*, which has 12 bytes"),
    "asynchronous": (60, 64, f"read {PAST_A}"),
    "predicated": (0, 1, f"read {PAST_B}"),
    "barriers": (9, 16, f"read {PAST_A}"),
    "search": (63, 64, f"read {PAST_A}"),
    "zero_step": (30, 64, f"read {PAST_A}"),
    "awaited": (63, 64, f"read {PAST_A}"),
    "bottomless": (50, 64, f"read {PAST_A}"),
    "handed_over": (63, 64, f"read {PAST_A}"),
    "asserts_after": (63, 64, f"read {PAST_A}"),
}
THREADS = {"in_shared": 8, "barriers": 8, "awaited": 64, "handed_over": 64}


def marked_line(source, name):
    lines = source.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {name}"))


def assert_assembles(module, folder):
    """The simulator forgives some PTX that a GPU's assembler refuses."""
    nvcc = _toolkit.find_nvcc("nvcc")
    for copy in module.module._copies.values() if nvcc else ():
        (folder / "copy.ptx").write_bytes(copy.module._ptx)
        (target,) = re.findall(rb"\.target (\w+)", copy.module._ptx)
        command = [Path(nvcc.path).with_name("ptxas"), "-O0", b"-arch=" + target, "copy.ptx"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        said = [line for line in result.stderr.splitlines() if "Stack size" not in line]
        assert (result.returncode, said) == (0, []), copy.function


@pytest.fixture(scope="module", params=[[], ["-G", "-w"]], ids=["optimized", "debug"])
def module(context, request, tmp_path_factory):
    module = SourceModule.from_file(SOURCE, options=request.param)
    yield module
    if os.environ.get("CULET_DRIVER") == "sim" and hasattr(module.module, "_copies"):
        assert_assembles(module, tmp_path_factory.mktemp("copies"))


@pytest.fixture(scope="module")
def plain(context):
    return SourceModule.from_file(SOURCE, options=[])


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(guard, "PATIENCE", 0.05)


def run(module, name, i):
    """Launch on two neighbouring rows of a matrix, and return the whole of it."""
    matrix = gpuarray.to_gpu(np.int32([[-1] * 64, range(64), [0] * 64, [-1] * 64]))
    try:
        module.get_function(name)(matrix[1], matrix[2], i, block=THREADS.get(name, 1), shared=64)
    finally:
        run.matrix = matrix.get()
    return run.matrix


@pytest.mark.parametrize("name", CASES)
def test_a_good_launch_gives_what_the_plain_kernel_gives(module, name):
    expected = run(module, name, CASES[name][0])
    with culet.guard():
        np.testing.assert_array_equal(run(module, name, CASES[name][0]), expected)


@pytest.mark.parametrize("name", CASES)
def test_a_bad_access_is_reported_at_its_line_and_the_next_launch_is_clean(module, name):
    good, bad, message = CASES[name]
    with culet.guard():
        with pytest.raises(driver.BoundsError, match=rf"^{name}\(\) {message}") as caught:
            run(module, name, bad)
        assert caught.value.line == marked_line(SOURCE, name)
        assert (run.matrix[[0, 3]] == -1).all()
        run(module, name, good)


def test_the_good_accesses_beside_a_bad_one_happen(module):
    with culet.guard(), pytest.raises(driver.BoundsError):
        run(module, "unrolled", 62)
    assert run.matrix[1, 61:].tolist() == [4, 1, 2]
    assert not run.matrix[2].any()


def test_random_runs_of_accesses_fail_exactly_where_one_is_outside_or_misaligned(context):
    random, types = np.random.default_rng(7), {1: "char", 2: "short", 4: "int", 8: "long long"}
    runs = [
        [(int(size), int(size * random.integers(-2, 3))) for size in random.choice([*types], 3)]
        for _ in range(4)
    ]
    runs.append([(4, 0), (4, 6)])  # No place suits both.
    source = ""
    for n, accesses in enumerate(runs):
        stores = "".join(f"*(volatile {types[size]} *)(p + {at}) = 1;" for size, at in accesses)
        source += f"""
            __global__ void global{n}(char *x, int i) {{ char *p = x + i; {stores} }}
            __global__ void shared{n}(char *x, int i) {{
                __shared__ __align__(8) char room[44]; char *p = room + i; {stores}
            }}"""
    module, x = SourceModule(source), gpuarray.zeros(60, np.int8)[8:52]
    for (n, accesses), space, i in itertools.product(
        enumerate(runs), ("global", "shared"), range(-17, 62)
    ):
        is_good = all(0 <= i + at <= 44 - size and (i + at) % size == 0 for size, at in accesses)
        with culet.guard(), nullcontext() if is_good else pytest.raises(driver.BoundsError):
            module.get_function(f"{space}{n}")(x, i, block=1)


def test_the_error_names_the_lowest_thread_and_quotes_its_line(context):
    saxpy = SourceModule("""
        __global__ void saxpy(float a, float *x) {
            int i = (blockIdx.y * gridDim.x + blockIdx.x) * 64 + threadIdx.y * 16 + threadIdx.x;
            x[i] = a;
        }""").get_function("saxpy")
    x = gpuarray.zeros(1000, np.float32)
    with culet.guard(), pytest.raises(driver.BoundsError) as caught:
        saxpy(2, x, block=(16, 4), grid=(4, 40))
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == (
        "saxpy() wrote x[1000], but x has 1000 elements\n"
        "  kernel.cu:4: x[i] = a;\n"
        "  in block (3, 3, 0), thread (8, 2, 0)"
    )
    assert (error.kernel, error.line, error.argument) == ("saxpy", 4, "x")
    assert (error.block, error.thread) == ((3, 3, 0), (8, 2, 0))
    assert (x.get() == 2).all()


def test_the_line_is_the_users_within_a_library_that_was_inlined_for_debugging(context):
    source = """
        #line 1 "/usr/include/library.h"
        __device__ __forceinline__ void set_next(int *p) { p[1] = 2; }
        #line 3 "kernel.cu"
        __global__ void first(int *x) {
            x[0] = 1;
            set_next(x);
        }"""
    first = SourceModule(source, options=["-G"]).get_function("first")
    with culet.guard(), pytest.raises(driver.BoundsError) as caught:
        first(gpuarray.zeros(1, np.int32), block=1)
    assert caught.value.line == 5


def test_a_failed_assertion_leaves_the_context(module):
    with culet.guard():
        with pytest.raises(driver.LaunchError, match=r"failed an assertion\n.*assert\(i < 64\)"):
            run(module, "asserts", 64)
        run(module, "asserts", 63)


def test_a_call_through_a_null_pointer_leaves_the_context(module):
    with culet.guard():
        with pytest.raises(driver.LaunchError, match=r"called a null pointer.*\n.*reader\(b, i\)"):
            run(module, "calls_null", 1)
        run(module, "calls_null", 0)


def test_barriers_that_count_their_threads_work_as_they_did(module):
    plain, guarded = (gpuarray.arange(3 * 120, dtype=np.int32) for _ in range(2))
    module.get_function("in_pairs")(plain, block=120, grid=3)
    with culet.guard():
        module.get_function("in_pairs")(guarded, block=120, grid=3)
    assert guarded.tolist() == plain.tolist()


# ---- Kinds of argument ----


@pytest.mark.filterwarnings("ignore::culet.driver.KernelArgumentWarning")
@pytest.mark.parametrize(
    ("make", "good", "bad", "message"),
    [
        (lambda x: x[:5], 4, 5, r"a\[5\], but a has 5 elements"),
        (lambda x: x[:0], None, 0, r"a\[0\], but a has 0 elements"),
        (lambda x: x[:6].reshape(2, 3), 5, 6, r"a has 6 elements, in the shape \(2, 3\)"),
        (lambda x: x[5:1:-1], -3, 1, r"a\[1\], but a reaches from a\[-3\] to a\[0\]"),
        (lambda x: Interface(x[5:1:-1]), -3, -4, r"a\[-4\], but a reaches from a\[-3\]"),
        (lambda x: Interface(x[2:5]), 2, 3, r"a\[3\], but a has 3 elements"),
        (lambda x: x.gpudata, 9, 10, r"a\[10\], but a has 10 elements"),
        (lambda x: driver.InOut(np.zeros(3, np.int32)), 2, 3, "a has 3 elements"),
        (lambda x: x.ptr + 8, -2, 2**30, "of the allocation at 0x.*, which has 40 bytes"),
        (lambda x: 0, None, 2, "at 0x8, .* may be null"),
    ],
)
def test_each_kind_of_argument_is_held_to_its_extent(plain, make, good, bad, message):
    x, store = gpuarray.zeros(10, np.int32), plain.get_function("store")
    with culet.guard():
        if good is not None:
            store(make(x), x, good, block=1)
        with pytest.raises(driver.BoundsError, match=message):
            store(make(x), x, bad, block=1)


def test_one_element_past_a_pooled_array_in_a_prepared_call_on_a_stream(own_context):
    store = SourceModule.from_file(SOURCE, options=[]).get_function("store")
    x = gpuarray.zeros(1000, np.int32)
    with culet.guard(), pytest.raises(driver.BoundsError, match=r"a\[1000\]"):
        store.prepare("PPi").prepared_async_call(1, 1, driver.Stream(), x.gpudata, None, 1000)


@pytest.mark.parametrize("name", ["in_parameter", "in_passed_parameter"])
def test_a_struct_that_is_indexed_in_place_is_held_to_its_size(module, name):
    x, kernel = gpuarray.zeros(1, np.int32), module.get_function(name)
    with culet.guard():
        kernel(x, np.int32([4, 5, 6, 7]), 3, block=1)
        assert x.tolist() == [7]
        with pytest.raises(driver.BoundsError, match="byte 16 of the parameter taps, which has 16"):
            kernel(x, np.int32([4, 5, 6, 7]), 4, block=1)


def test_an_index_may_be_the_difference_of_two_arguments(module):
    x, out = gpuarray.zeros(9, np.int32), gpuarray.zeros(9, np.int32)
    at_distance = module.get_function("at_distance")
    with culet.guard():
        at_distance(x, x[3:], out[:4], block=1)
        at_distance(x[:1], x[2:3], x[5:], block=1)
        for view in (out[:4], out[5:]):  # With -G, the difference is scaled and cannot be followed.
            with pytest.raises(driver.BoundsError, match=r"out\[4\]|in none of its arguments"):
                at_distance(x, x[4:], view, block=1)
    assert (out.get().nonzero()[0].tolist(), x.get().nonzero()[0].tolist()) == ([3], [7])


def test_the_argument_that_a_difference_indexes_is_named(plain):
    x, out = gpuarray.zeros(9, np.int32), gpuarray.zeros(4, np.int32)
    with culet.guard(), pytest.raises(driver.BoundsError, match=r"out\[4\], but out has 4 el"):
        plain.get_function("at_distance")(x, x[4:], out, block=1)


def test_a_pointer_that_cannot_be_followed_is_held_to_the_arguments(module):
    x, shuffled = gpuarray.zeros(8, np.int32), module.get_function("shuffled")
    with culet.guard():
        shuffled(x[2:6], 2, block=2)
        with pytest.raises(driver.BoundsError, match="in none of its arguments"):
            shuffled(x[2:6], 3, block=2)
        module.get_function("buffered")(x[1:4], x[2:7], 2, block=1)  # Views may overlap.
    assert x.tolist() == [0, 0, 0, 1, 1, 1, 0, 0]


def test_shuffles_in_different_branches_still_meet(plain):
    x = gpuarray.zeros(4, np.int32)
    with culet.guard():
        plain.get_function("meeting")(x, 3, block=2)
    assert x.tolist() == [3, 0, 0, 5]


@pytest.mark.parametrize("is_pooled", [True, False])
def test_what_is_spare_after_an_allocation_is_refused_to_any_pointer(module, is_pooled):
    memory = driver.DeviceMemoryPool().allocate(40) if is_pooled else driver.mem_alloc(40)
    halves = driver.to_device(np.uint64([int(memory)]))
    end = gpuarray.to_gpu(np.uint64([int(memory) + 40]))
    for name, arguments, last in (("in_halves", [halves], 9), ("in_table", [end, 0], -1)):
        with culet.guard():
            module.get_function(name)(*arguments, last, block=1)
            with pytest.raises(driver.BoundsError, match=r"byte 40 of .* which has 40 bytes"):
                module.get_function(name)(*arguments, last + 1, block=1)


@pytest.mark.parametrize("row", [0, 2000])
def test_a_block_that_has_gone_back_to_its_pool_is_refused(module, row):
    pool, table = driver.DeviceMemoryPool(), gpuarray.zeros(row + 1, np.uint64)
    _neighbour, memory = pool.allocate(512), pool.allocate(512)
    table[row] = int(memory)
    memory.free()
    with culet.guard(), pytest.raises(driver.BoundsError, match="memory that was freed"):
        module.get_function("in_table")(table, row, 3, block=1)
    memory = pool.allocate(512)
    assert table[row].item() == int(memory)
    with culet.guard():
        module.get_function("in_table")(table, row, 3, block=1)


def test_a_freed_block_is_not_taken_for_the_guards_own_memory(own_context):
    kernel = SourceModule.from_file(SOURCE, options=[]).get_function("in_table")
    table = gpuarray.zeros(1, np.uint64)
    table[0] = gpuarray.empty(128, np.int32).ptr
    with culet.guard(), pytest.raises(driver.BoundsError, match="memory that was freed"):
        kernel(table, 0, 127, block=1)


def test_a_table_may_point_beyond_a_view_that_is_an_argument(module):
    x = gpuarray.zeros(8, np.int64)
    x[0] = x[4:].ptr
    with culet.guard():
        module.get_function("in_table")(x[:1], 0, 2, block=1)
        module.get_function("store")(x[6:].ptr, x[:1].view(np.int32), 0, block=1)
    assert x.tolist()[4:] == [0, 1, 1, 0]


def test_a_pointer_in_a_struct_is_held_to_the_known_allocations(module):
    x, y = gpuarray.zeros(10, np.int32), gpuarray.to_gpu(np.int32([1, 2, 3]))
    rows, kernel = np.uint64([x.ptr, y.ptr + y.nbytes]), module.get_function("in_struct")
    with culet.guard():
        kernel(rows, 9, block=1)
        with pytest.raises(driver.BoundsError) as caught:
            kernel(rows, 10, block=1)
    assert (x.get()[9], caught.value.argument) == (3, None)


def test_rows_that_share_a_slot_keep_their_own_bounds(module):
    rows = [gpuarray.empty(1 + n % 7, np.int32) for n in range(runtime.SLOTS + 1)]
    slots = [runtime.slot_of(each.ptr) for each in rows]
    shared = max(slots, key=slots.count)
    table = gpuarray.to_gpu(np.uint64([each.ptr for each in rows]))
    kernel = module.get_function("in_table")
    for n in np.flatnonzero(np.equal(slots, shared)):
        with culet.guard():
            kernel(table, n, rows[n].size - 1, block=1)
            with pytest.raises(driver.BoundsError, match=f"which has {rows[n].nbytes} bytes"):
                kernel(table, n, rows[n].size, block=1)


def test_a_pointer_that_the_host_foresaw_needs_no_search(module, monkeypatch):
    """The search is given nothing to find, so only the hash table can tell the bounds."""
    memory = driver.DeviceMemoryPool().allocate(40)  # A store that is let through does no harm.
    table = gpuarray.to_gpu(np.uint64([int(memory) + 4]))
    state = runtime.initial_state
    monkeypatch.setattr(runtime, "initial_state", lambda patience, given: state(patience, {}))
    with culet.guard():
        module.get_function("in_table")(table, 0, 8, block=1)
        with pytest.raises(driver.BoundsError, match=r"byte 40 of .* which has 40 bytes"):
            module.get_function("in_table")(table, 0, 9, block=1)


def test_a_pointer_in_a_table_is_held_to_the_known_allocations(module):
    x, managed = gpuarray.zeros(10, np.int32), driver.managed_zeros(4, np.int32, mem_flags=1)
    table = gpuarray.to_gpu(np.uint64([x.ptr, managed.ctypes.data, 0, 0xCDCD << 48]))
    kernel = module.get_function("in_table")
    with culet.guard():
        kernel(table, 0, 9, block=1)
        kernel(table, 1, 3, block=1)
        for row, i in ((0, 10), (0, 2**30), (2, 0), (3, 0)):
            with pytest.raises(
                driver.BoundsError, match="of the allocation" if row == 0 else "no memory"
            ):
                kernel(table, row, i, block=1)
    assert (x.get()[9], managed[3]) == (1, 1)


@pytest.mark.parametrize("kind", ["freed", "host"])
def test_a_pointer_to_no_memory_of_the_device_is_refused(plain, context, kind):
    x, table, host = gpuarray.zeros(1, np.int32), gpuarray.zeros(1, np.uint64), np.zeros(9)
    if kind == "host" and context.get_device().pageable_memory_access:
        pytest.skip("this device reaches the host's memory")
    with culet.guard():
        for name, arguments in (
            ("store", lambda address: (address, x, 2)),
            ("in_struct", lambda address: (np.uint64([address, x.ptr + 4]), 2)),
            ("in_table", lambda address: (table.fill(address), 0, 2)),
        ):
            kernel = plain.get_function(name)
            memory = driver.mem_alloc(1 << 25)
            kernel(*arguments(int(memory)), block=1)  # Nothing that this allocates takes its place.
            given = arguments(int(memory) if kind == "freed" else host.ctypes.data)
            memory.free()
            with pytest.raises(driver.BoundsError, match="was freed or is the host's"):
                kernel(*given, block=1)
    assert not host.any()


def test_a_pointer_into_the_heap_is_let_through_from_an_earlier_kernel(module):
    table, x = gpuarray.zeros(1, np.uint64), gpuarray.zeros(1, np.int32)
    module.get_function("allocate_row")(table, block=1)
    with culet.guard():
        module.get_function("in_table")(table, 0, 3, block=1)
        module.get_function("load")(x, table.tolist()[0], 3, block=1)
    module.get_function("drop_shape")(table, block=1)
    assert x.tolist() == [1]


def test_other_uses_of_unknown_pointers_raise_no_alarm(module):
    a, b, out = gpuarray.zeros(8, np.int8), gpuarray.zeros(8, np.int8), gpuarray.zeros(1, np.int32)
    table = gpuarray.empty(2, np.uint64)
    with culet.guard():
        table[:1] = a.ptr + 5
        module.get_function("relocated")(table, a, b, block=1)
        table[:1] = out.ptr
        module.get_function("partly_written")(table, 0, block=1)
        module.get_function("on_heap")(out, 9, block=1)
    assert (b.get()[5], out.get()[0]) == (1, 2)


@pytest.mark.parametrize("made_under_guard", [False, True])
def test_a_virtual_call_is_followed_wherever_its_object_was_made(module, made_under_guard):
    shape, a = gpuarray.zeros(1, np.uint64), gpuarray.to_gpu(np.int32([0, 7]))
    with culet.guard(made_under_guard):
        module.get_function("make_shape")(shape, block=1)
    with culet.guard(), pytest.raises(driver.BoundsError, match=r"a\[2\]"):
        module.get_function("use_shape")(shape, a, 2, block=1)
    module.get_function("use_shape")(shape, a, 1, block=1)
    module.get_function("drop_shape")(shape, block=1)
    assert a.tolist() == [7, 7]


def test_generated_kernels_are_guarded(context):
    x = gpuarray.to_gpu(np.arange(8, dtype=np.float32))
    shift = ElementwiseKernel("float *z, float *x, int k", "z[i] = x[i + k]", "shift")
    total = ReductionKernel(np.float32, "0", "a+b", "x[i + k]", "float *x, int k")
    scan = InclusiveScanKernel(np.int32, "max(a, b + none[b])", preamble="__device__ int none[4];")
    with culet.guard():
        assert scan(gpuarray.to_gpu(np.int32([1, 3, 2]))).tolist() == [1, 3, 3]
        with pytest.raises(driver.BoundsError, match="of the variable none"):
            scan(gpuarray.to_gpu(np.int32([1, 4, 2])))
        assert total(x, 0).get() == 28
        with pytest.raises(driver.BoundsError, match=r"read x\[8\]"):
            total(x, 1)
        with pytest.raises(driver.BoundsError, match=r"shift\(\) read x\[8\].*\n.*x\[i \+ k\]"):
            shift(gpuarray.empty_like(x), x, 1)


# ---- NVIDIA's headers ----


@pytest.fixture(scope="module")
def libraries(context, tmp_path_factory):
    module = SourceModule.from_file(LIBRARIES, options=[], no_extern_c=True)
    yield module
    if os.environ.get("CULET_DRIVER") == "sim" and hasattr(module.module, "_copies"):
        assert_assembles(module, tmp_path_factory.mktemp("copies"))


def assert_fails_at_its_line(module, name, *args, **shape):
    with pytest.raises(driver.BoundsError) as caught:
        module.get_function(name)(*args, **shape)
    assert caught.value.line == marked_line(LIBRARIES, name)


def test_a_block_sort_of_cubs_is_guarded(libraries):
    keys = np.random.default_rng(1).integers(-999, 999, 256, np.int32)
    given, result = gpuarray.to_gpu(keys), gpuarray.zeros(256, np.int32)
    with culet.guard():
        libraries.get_function("sort_block")(given, result, block=64)
        assert result.tolist() == sorted(keys)
        assert_fails_at_its_line(libraries, "sort_block", given[:255], result, block=64)


def test_fragments_of_matrices_are_guarded(libraries):
    a, out = gpuarray.to_gpu(np.ones(256, np.float16)), gpuarray.zeros(256, np.float32)
    words = gpuarray.zeros(32, np.uint32)
    with culet.guard():
        libraries.get_function("square")(a, out, 16, block=32)
        libraries.get_function("one_matrix")(words, 0, block=32)
        assert (out.tolist(), words.tolist()) == ([16] * 256, list(range(32)))
        assert_fails_at_its_line(libraries, "square", a, out[:255], 16, block=32)
        with pytest.raises(driver.BoundsError, match=r"stride of 15 elements.* of 8") as caught:
            libraries.get_function("square")(a, out, 15, block=32)
        assert caught.value.line == marked_line(LIBRARIES, "strided")
        assert_fails_at_its_line(libraries, "one_matrix", words, 1, block=32)


def test_a_cooperative_launch_is_guarded(libraries):
    x, shape = gpuarray.to_gpu(np.int32([1, 2])), {"block": 1, "grid": 2, "cooperative": True}
    with culet.guard():
        libraries.get_function("reverse_blocks")(x, 1, **shape)
        assert x.tolist() == [2, 1]
        assert_fails_at_its_line(libraries, "reverse_blocks", x, 2, **shape)


def test_an_atomic_byte_may_share_its_word_with_what_is_beyond_the_array(libraries):
    x = gpuarray.zeros(12, np.int8)
    with culet.guard():
        libraries.get_function("set_byte")(x[1:6], 0, block=1)
        libraries.get_function("set_byte")(x[1:6], 4, block=1)
        assert_fails_at_its_line(libraries, "set_byte", x[1:6], 7, block=1)
    assert x.get().nonzero()[0].tolist() == [1, 5]


# ---- What is not guarded ----


def test_a_capture_and_a_graph_say_that_they_are_not_guarded(plain):
    x, store = gpuarray.zeros(4, np.int32), plain.get_function("store")
    with culet.guard():
        with culet.capture() as graph, pytest.warns(driver.GuardWarning, match=r"store.*capture"):
            store(x, x, 2, block=1)
        with pytest.warns(driver.GuardWarning, match="graph"):
            graph.launch()
    assert x.tolist() == [0, 0, 1, 0]


@pytest.mark.gpu
def test_a_cubin_says_that_it_is_not_guarded(plain):
    x = gpuarray.zeros(4, np.int32)
    store = driver.module_from_buffer(bytes(plain._binary)).get_function("store")
    with culet.guard(), pytest.warns(driver.GuardWarning, match="store.*without its PTX"):
        store(x, x, np.int32(2), block=1)
    assert x.tolist() == [0, 0, 1, 0]


def test_a_linked_module_says_that_it_is_not_guarded(context):
    module = DynamicModule().add_source("__global__ void put(int *x) { *x = 3; }").link()
    x = gpuarray.zeros(1, np.int32)
    with culet.guard(), pytest.warns(driver.GuardWarning, match="put.*linked"):
        module.get_function("put")(x, block=1)
    assert x.tolist() == [3]


HANDWRITTEN = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry reuses(.param .u64 a, .param .u64 b, .param .u32 i)
{
    .reg .b64 p, step;
    .reg .b32 n;
    .reg .pred never;
    ld.param.u64 p, [a];
    st.u32 [p+4], 1;
    ld.param.u32 n, [i];
    ld.param.u64 p, [b];
    mad.wide.s32 p, n, 4, p;
    st.u32 [p], 2;
    setp.lt.s32 never, n, 0;
    @never cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [p, {n}], [n];
    ret;
}
"""


def test_handwritten_ptx_is_guarded_but_for_what_is_named(context):
    require_capability(9)
    kernel = driver.module_from_buffer(HANDWRITTEN).get_function("reuses")
    x = gpuarray.zeros(4, np.int32)
    with culet.guard(), pytest.warns(driver.GuardWarning, match=r"reuses.*cp\.async\.bulk\.tensor"):
        kernel(x[:2], x[2:], 1, block=1)
        with pytest.raises(
            driver.BoundsError, match=r"wrote element 2 of argument 2, which has 2 el"
        ) as caught:
            kernel(x[:2], x[2:], 2, block=1)
    assert (x.tolist(), caught.value.line) == ([0, 1, 0, 2], None)


BULK = """
__global__ void bulk(int *x, int bytes, int which) {
    __shared__ __align__(16) int room[16];
    __shared__ unsigned long long barriers[1];
    unsigned barrier = __cvta_generic_to_shared(barriers);
    unsigned target = __cvta_generic_to_shared(room);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(barrier), "r"(bytes));
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :: "r"(target), "l"(x), "r"(bytes), "r"(barrier + 8 * which) : "memory");
    asm volatile("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"
                 "@!p bra WAIT; }" :: "r"(barrier) : "memory");
    x[15] = room[5];
}"""


def test_a_bulk_copy_is_held_to_its_size_and_its_barrier(context):
    require_capability(9)
    bulk, x = SourceModule(BULK).get_function("bulk"), gpuarray.arange(16, dtype=np.int32)
    with culet.guard():
        with pytest.raises(driver.BoundsError, match="of 24 bytes, which is not a multiple of 16"):
            bulk(x, 24, 0, block=1)
        with pytest.raises(driver.BoundsError, match="of the shared array barriers"):
            bulk(x, 32, 1 << 20, block=1)
        bulk(x, 32, 0, block=1)
    assert x.get()[15] == 5


def test_a_decorator_needs_its_parentheses(plain):
    x, store = gpuarray.zeros(4, np.int32), culet.guard()(plain.get_function("store"))
    store(x, x, 3, block=1)
    with pytest.raises(driver.BoundsError):
        store(x, x, 4, block=1)
    with pytest.raises(TypeError, match=r"@culet.guard\(\)"):
        culet.guard(lambda: None)


def test_a_guard_is_for_its_own_thread_and_can_be_lifted(plain):
    x, store = gpuarray.zeros(4, np.int32), plain.get_function("store")
    with culet.guard():
        thread = threading.Thread(target=lambda: store(x[:1], x, 1, block=1))
        thread.start()
        thread.join()
        with culet.guard(False):
            store(x[:1], x, 2, block=1)
    store(x[:1], x, 3, block=1)
    assert x.tolist() == [0, 1, 1, 1]


def test_the_environment_variable_guards_every_thread(run_python):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        import culet.autoinit
        from culet import compiler, driver
        module = compiler.SourceModule.from_file({str(SOURCE)!r}, options=[])
        x = driver.mem_alloc(8)
        launch = ThreadPoolExecutor().submit(module.get_function("store"), x, x, 2, block=1)
        print(launch.exception())
    """
    result = run_python(code, env={"CULET_GUARD": "1"})
    assert result.stdout.startswith("store() wrote a[2], but a has 2 elements"), result.stderr


def test_a_footprint_tells_inputs_from_outputs(plain):
    assert origins.footprint(plain.get_function("load")) == ({8}, {0}, False, False, set())
    assert origins.footprint(plain.get_function("in_table")) == ({0}, set(), False, True, set())
    assert origins.footprint(plain.get_function("in_variable")).variables_written == {"counts"}
