"""ReductionKernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from culet import driver, gpuarray
from culet.gpuarray import to_gpu
from culet.reduction import ReductionKernel, get_dot_kernel, get_sum_kernel
from culet.tools import get_or_register_dtype

pytestmark = [pytest.mark.usefixtures("context"), pytest.mark.filterwarnings("error")]

# The parameters have the names that the reduce expression uses too.
dot = ReductionKernel(np.int64, "0", "a + b", "k * a[i] * b[i]", "int k, const int *a, int *b")


def integers(size):
    return np.random.default_rng(0).integers(-99, 99, size, dtype=np.int32)


@pytest.mark.parametrize("size", [0, 1, 33, 2049, 100_001])
def test_maps_and_folds_every_index(size):
    host = integers(size)
    found = dot(3, to_gpu(host), to_gpu(host[::-1]))
    assert_array_equal(found.get(), 3 * np.dot(host.astype(np.int64), host[::-1]), strict=True)


@pytest.mark.parametrize(
    ("dtype", "neutral"),
    [
        ("f4", -np.inf),
        ("f8", -0.1),
        ("i8", -(2**63)),
        ("u8", 2**64 - 1),
        ("c8", 1 - 2j),
        ("?", True),
    ],
)
def test_neutral_may_be_a_number(dtype, neutral):
    found = ReductionKernel(dtype, neutral, "a")(gpuarray.empty(0, dtype))
    assert_array_equal(found.get(), np.array(neutral, dtype), strict=True)


def test_the_expressions_see_i_n_and_the_arguments():
    host = integers(5000)
    last_least = ReductionKernel(
        np.int32, "n - 1", "x[a] < x[b] || (x[a] == x[b] && a > b) ? a : b", "i", "const int x[]"
    )
    assert int(last_least(to_gpu(host))) == np.flatnonzero(host == host.min())[-1]


def test_a_map_with_side_effects_runs_once_for_each_index():
    visits = gpuarray.zeros(5000, np.int32)
    assert int(ReductionKernel(np.int32, 0, "a + b;", "++x[i];", "int *x")(visits)) == 5000
    assert_array_equal(visits.get(), 1)


def test_the_result_may_be_a_class_with_constructors():
    dtype = get_or_register_dtype("extent", np.dtype([("low", "i4"), ("high", "i4"), ("n", "i4")]))
    preamble = """
    struct extent {
        int low, high, n;
        __device__ extent() {}
        __device__ extent(int low, int high, int n) : low(low), high(high), n(n) {}
        __device__ extent(const extent &other) : low(other.low), high(other.high), n(other.n) {}
        __device__ extent(const volatile extent &o) : low(o.low), high(o.high), n(o.n) {}
        __device__ volatile extent &operator=(const extent &other) volatile
        {
            low = other.low; high = other.high; n = other.n;
            return *this;
        }
    };
    __device__ extent join(extent a, extent b)
    {
        return extent(min(a.low, b.low), max(a.high, b.high), a.n + b.n);
    }
    """
    kernel = ReductionKernel(
        dtype,
        "extent(1000, -1000, 0)",
        "join(a, b)",
        "extent(x[i], x[i], 1)",
        "int *x",
        options=["-std=c++11"],
        preamble=preamble,
    )
    host = integers(30_000)
    assert kernel(to_gpu(host)).get().item() == (host.min(), host.max(), host.size)


def test_out_receives_the_result():
    host = integers(100)
    a, results = to_gpu(host), gpuarray.zeros(3, np.int64)
    out = results[1]
    assert dot(1, a, a, out=out) is out
    assert_array_equal(results.get(), [0, np.dot(host, host), 0])
    with pytest.raises(TypeError, match=r"int64.*float32"):
        dot(1, a, a, out=gpuarray.zeros((), np.float32))
    with pytest.raises(ValueError, match="empty"):
        dot(1, a, a, out=results[:0])


def test_the_allocator_is_called_for_the_result_alone():
    sizes = []
    a = to_gpu(integers(100_000))
    dot(1, a, a, allocator=lambda size: sizes.append(size) or driver.mem_alloc(size))
    assert sizes == [8]


def test_a_shorter_array_is_refused():
    with pytest.raises(ValueError, match="room for 9 elements"):
        dot(1, to_gpu(integers(10)), to_gpu(integers(9)))


def test_a_conflicting_dtype_warns_as_in_any_launch():
    with pytest.warns(driver.KernelArgumentWarning, match="float32"):
        dot(1, to_gpu(integers(10)), gpuarray.zeros(10, np.float32))


def test_the_old_sum_and_dot_kernels():
    host = integers(1000)
    a = to_gpu(host)
    assert_array_equal(
        get_sum_kernel(np.float64, np.int32)(a).get(), host.sum(dtype=float), strict=True
    )
    assert int(get_dot_kernel(None, np.int32, np.int32)(a, a)) == np.dot(host, host)


pair = gpuarray.vec.float2
sum_pairs = ReductionKernel(
    pair, "make_float2(0, 0)", "make_float2(a.x + b.x, a.y + b.y)", "x[i]", "const float2 *x"
)


def test_a_misaligned_input_is_refused():
    floats = to_gpu(np.float32([1, 2, 3, 4]))
    with pytest.raises(ValueError, match=r"'float2 \*x'.* multiple of 8"):
        sum_pairs(floats[1:3].view(pair))
    assert sum_pairs(floats.view(pair)).get().item() == (4, 6)


def test_out_may_have_any_alignment():
    pairs, expected = (
        to_gpu(np.float32([1, 2, 3, 4])).view(pair),
        np.zeros(3, [("id", "i4"), ("sum", pair)]),
    )
    table = to_gpu(expected)
    for out in (table["sum"][0], table["sum"][:0:-1]):
        assert sum_pairs(pairs, out=out) is out
    expected["sum"][::2] = (4, 6)
    assert_array_equal(table.get(), expected)
