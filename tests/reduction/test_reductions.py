"""The corners of the reductions: dtypes, NaN, no elements, out=, accuracy and misuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from culet import driver, gpuarray
from culet._kernels._reduce_engine import Map, reduce_map
from culet.gpuarray import to_gpu

pytestmark = [pytest.mark.usefixtures("context"), pytest.mark.filterwarnings("error")]


def floats(*shape):
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def assert_same(found, expected):
    assert_array_equal(found.get(), expected, strict=True)


def test_sum_of_a_thousand_int8_hundreds_widens():
    host = np.full(1000, 100, np.int8)
    assert_same(to_gpu(host).sum(), host.sum())


def test_pycuda_positional_dtype_wraps_as_numpy_does():
    host = np.full(1000, 100, np.int8)
    assert_same(gpuarray.sum(to_gpu(host), np.int16), host.sum(dtype=np.int16))


def test_float16_is_summed_in_more_than_its_own_precision():
    host = np.ones(5000, np.float16)
    assert_same(to_gpu(host).sum(), host.sum())


def test_bfloat16_keeps_its_dtype():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    host = floats(3000).astype(bfloat16)
    found = to_gpu(host).sum().get()
    assert found.dtype == bfloat16
    assert_allclose(float(found), host.astype(float).sum(), rtol=2**-8)


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_first_nan_wins(name):
    host = floats(70_000)
    host[[5, 60_000]] = np.inf, -np.inf
    host[[41_234, 69_000]] = np.nan
    assert_same(getattr(gpuarray, name)(to_gpu(host)), getattr(np, name)(host))


@pytest.mark.parametrize("name", ["max", "argmax"])
def test_all_elements_may_be_the_least_possible(name):
    host = np.full(300, -np.inf, np.float32)
    assert_same(getattr(gpuarray, name)(to_gpu(host)), getattr(np, name)(host))


def test_argmax_breaks_ties_by_index_not_by_address():
    host = np.zeros((40, 50), np.float32)
    host[3, 40] = host[30, 2] = 1
    assert_same(to_gpu(host).T.argmax(), host.T.argmax())


def test_complex_maximum_compares_real_parts_first():
    host = np.array([1 + 9j, 2 - 5j, 2 - 3j, -7 + 0j], np.complex64)
    assert_same(to_gpu(host).max(), host.max())


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("name", ["sum", "prod", "all", "cumsum"])
def test_no_elements_give_the_identity(name, axis):
    host = np.zeros((0, 3), np.float32)
    assert_same(getattr(gpuarray, name)(to_gpu(host), axis=axis), getattr(np, name)(host, axis))


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_no_elements_have_no_extreme(name):
    empty = gpuarray.empty((0, 3), np.float32)
    assert getattr(gpuarray, name)(empty, axis=1).shape == (0,)
    with pytest.raises(ValueError, match=r"zero-size|empty sequence"):
        getattr(gpuarray, name)(empty, axis=0)


def test_too_few_elements_warn_and_give_nan():
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        assert np.isnan(gpuarray.empty(0, np.float32).mean().get())
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        assert np.isnan(to_gpu(floats(1)).var(ddof=1).get())


def test_variance_survives_a_large_offset():
    host = floats(50_000) + np.float32(1e5)
    assert_allclose(to_gpu(host).var(ddof=1).get(), host.astype(float).var(ddof=1), rtol=1e-6)


def test_variance_of_an_infinity_is_nan():
    assert np.isnan(to_gpu(np.array([np.inf, 1, 2], np.float32)).var().get())


def test_a_0d_array_reduces_to_itself():
    assert_same(to_gpu(np.array(2.5, np.float32)).sum(), np.float32(2.5))


def test_numpy_functions_stay_on_the_device():
    host = floats(20, 300)
    found = np.sum(to_gpu(host), 1)
    assert isinstance(found, gpuarray.GPUArray)
    assert_allclose(found.get(), host.sum(1), rtol=1e-6)


def test_the_result_of_a_fortran_array_is_in_fortran_order():
    host = np.asfortranarray(floats(4, 5, 6))
    assert to_gpu(host).sum(axis=1).strides == host.sum(axis=1).strides


def test_fields_of_a_packed_struct_can_be_read_and_written():
    host = np.zeros(100, [("tag", "u1"), ("x", "i4"), ("y", "i4")])
    host["x"] = np.arange(100)
    a = to_gpu(host)
    gpuarray.cumsum(a["x"], out=a["y"])
    assert_same(a["y"], host["x"].cumsum(dtype=np.int32))
    assert_same(gpuarray.sum(a["x"], out=a["y"][0]), np.int32(4950))
    assert_same(gpuarray.subset_max(to_gpu(np.array([3, 7], np.int32)), a["x"]), np.int32(7))


@pytest.mark.usefixtures("own_context")
@pytest.mark.parametrize("name", ["std", "cumsum"])
@pytest.mark.parametrize("shape", [(300, 250), pytest.param((4000, 800), marks=pytest.mark.gpu)])
def test_scratch_is_at_most_a_hundredth_or_a_mebibyte(name, shape):
    a = gpuarray.zeros(shape, np.complex128)
    pool = driver.get_default_pool()
    for axis in (None, 0, 1):
        pool.free_held()
        result = getattr(gpuarray, name)(a.T, axis=axis)
        assert pool.held_bytes <= max(2**20, a.nbytes / 100)
        del result


class TestOut:
    def test_may_be_a_view_with_gaps(self):
        host = floats(20, 300)
        whole = gpuarray.zeros(40, np.float32)
        out = whole[::2]
        assert gpuarray.max(to_gpu(host), axis=1, out=out) is out
        assert_same(whole, np.stack([host.max(1), np.zeros(20, np.float32)], 1).ravel())

    def test_may_have_another_dtype(self):
        host = np.full(7, 0.5, np.float32)
        out = gpuarray.sum(to_gpu(host), out=gpuarray.empty((), np.int64))
        assert_same(out, host.sum(out=np.empty((), np.int64)))

    def test_may_overlap_the_input(self):
        host = np.arange(300 * 300, dtype=np.int32).reshape(300, 300)
        a = to_gpu(host)
        found = gpuarray.sum(a, np.int32, axis=1, out=a[-1])
        assert_same(found, host.sum(1, np.int32))

    def test_of_the_wrong_shape_is_refused(self):
        with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
            gpuarray.sum(to_gpu(floats(2, 3)), axis=1, out=gpuarray.empty(3, np.float32))

    def test_of_cumsum_may_be_the_input_or_overlap_it(self):
        host = np.arange(20_000, dtype=np.int32)
        a, b = to_gpu(host), to_gpu(host)
        assert_same(gpuarray.cumsum(a, out=a), host.cumsum(dtype=np.int32))
        assert_same(gpuarray.cumsum(b[:-1], out=b[1:]), host[:-1].cumsum(dtype=np.int32))


def test_the_allocator_is_called_once_and_inherited():
    sizes = []

    def allocator(size):
        sizes.append(size)
        return driver.mem_alloc(size)

    a = to_gpu(floats(100_000), allocator)
    sizes.clear()
    assert gpuarray.sum(a).allocator is allocator
    assert sizes == [4]


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"axis": 2}, np.exceptions.AxisError),
        ({"axis": (0, -2)}, ValueError),
        ({"axis": 1.0}, TypeError),
        ({"dtype": object}, TypeError),
        ({"out": np.empty(())}, TypeError),
    ],
)
def test_bad_keywords_are_refused(keywords, error):
    with pytest.raises(error):
        gpuarray.sum(to_gpu(floats(2, 3)), **keywords)


@pytest.mark.parametrize("name", ["sum", "max"])
def test_a_positional_axis_is_explained(name):
    with pytest.raises(TypeError, match="axis= by keyword"):
        getattr(gpuarray, name)(to_gpu(floats(2, 3)), 0)


def test_host_arrays_and_structs_are_refused():
    with pytest.raises(TypeError, match="to_gpu"):
        gpuarray.sum(floats(3))
    with pytest.raises(TypeError, match="cannot work on the dtype"):
        gpuarray.sum(gpuarray.empty(3, gpuarray.vec.float2))


def test_freed_memory_is_refused():
    a = to_gpu(floats(10))
    a.gpudata.free()
    with pytest.raises(driver.LogicError, match="freed"):
        a.sum()


class TestDot:
    @pytest.mark.parametrize(("first", "second"), [("f4", "f4"), ("i2", "c8"), ("i1", "i1")])
    def test_has_numpys_value_and_dtype(self, first, second):
        rng = np.random.default_rng(2)
        a, b = rng.integers(-9, 9, 40_000).astype(first), rng.integers(-9, 9, 40_000).astype(second)
        assert_same(gpuarray.dot(to_gpu(a), to_gpu(b)), np.dot(a, b))

    def test_does_not_conjugate(self):
        a = np.array([1j, 2 + 1j], np.complex64)
        assert_same(gpuarray.dot(to_gpu(a), to_gpu(a)), np.dot(a, a))

    def test_of_booleans_is_whether_any_pair_is_true(self):
        a = np.arange(512) >= 256
        assert_same(gpuarray.dot(to_gpu(a), to_gpu(a)), np.dot(a, a))

    def test_pairs_slices_of_different_alignment(self):
        host = np.round(floats(5000) * 10)
        a = to_gpu(host)
        assert_same(gpuarray.dot(a[1:], a[:-1]), np.dot(host[1:], host[:-1]))

    def test_of_matrices_pairs_elements_by_index(self):
        host = np.round(floats(30, 30) * 10)
        a = to_gpu(host)
        assert_same(gpuarray.dot(a, a.T), (host * host.T).sum())
        assert_same(np.dot(a, a), host @ host)

    def test_refuses_different_sizes(self):
        with pytest.raises(ValueError, match="one size"):
            gpuarray.dot(to_gpu(floats(3)), to_gpu(floats(1)))


class TestSubset:
    host = np.round(floats(500) * 100)
    indices = np.random.default_rng(3).integers(-250, 250, 90, dtype=np.int32)

    @pytest.mark.parametrize("name", ["sum", "min", "max"])
    def test_reduces_the_picked_elements_of_a_view(self, name):
        found = getattr(gpuarray, f"subset_{name}")(to_gpu(self.indices), to_gpu(self.host)[::-2])
        assert_same(found, getattr(np, name)(self.host[::-2][self.indices]))

    @pytest.mark.parametrize("name", ["sum", "min", "max"])
    def test_out_may_be_one_of_the_elements(self, name):
        a = to_gpu(self.host)
        getattr(gpuarray, f"subset_{name}")(to_gpu(self.indices), a, out=a[self.indices[0]])
        assert_same(a[self.indices[0]], getattr(np, name)(self.host[self.indices]))

    def test_dot(self):
        a, b = self.host, self.host[::-1].copy()
        found = gpuarray.subset_dot(to_gpu(self.indices), to_gpu(a), to_gpu(b))
        assert_same(found, np.dot(a[self.indices], b[self.indices]))

    @pytest.mark.parametrize("index", [500, -501])
    def test_refuses_an_index_out_of_range(self, index):
        with pytest.raises(IndexError, match=str(index)):
            gpuarray.subset_sum(to_gpu(np.array([0, index], np.int32)), to_gpu(self.host))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_map_of_broadcast_arrays_and_scalars_is_reduced(axis):
    matrix, row, column = floats(200, 64), floats(64), floats(200, 1).astype(np.float16)
    dtypes = (matrix.dtype, row.dtype, column.dtype)
    values = Map(dtypes, matrix.dtype, "out0 = in3 * in0 * in1 + in2;", (matrix.dtype,))
    arrays = tuple(map(to_gpu, (matrix, row, column)))
    found = reduce_map("std", values, arrays, (2.5,), axis=axis, ddof=1)
    assert_allclose(found.get(), (2.5 * matrix * row + column).std(axis, ddof=1), rtol=1e-5)


@pytest.mark.gpu
@pytest.mark.usefixtures("much_memory")
class TestLarge:
    @pytest.mark.parametrize("kind", ["random", "constant"])
    def test_float32_sum_is_as_accurate_as_numpys(self, kind):
        host = floats(2**28) if kind == "random" else np.full(2**28, 0.1, np.float32)
        exact = host.sum(dtype=np.float64)
        allowed = max(abs(float(host.sum()) - exact), np.spacing(np.float32(exact)))
        assert abs(float(to_gpu(host).sum()) - exact) <= allowed

    @pytest.mark.parametrize("axis", [None, 0, 1])
    def test_bits_are_the_same_on_every_run(self, axis):
        a = to_gpu(np.random.default_rng(4).standard_normal((40_000, 600)))
        assert len({a.sum(axis=axis).get().tobytes() for _ in range(50)}) == 1

    def test_more_than_2_to_the_32_elements(self):
        size = 2**32 + 1001
        a = gpuarray.ones(size, np.uint8)
        a[-1] = 7
        assert int(a.sum()) == size + 6
        assert int(a.argmax()) == size - 1
        assert int(gpuarray.cumsum(a, out=a)[-1]) == (size + 6) % 256

    @pytest.mark.parametrize("shape", [(2**26 + 3,), (5, 2**23 + 1), (3000, 9001)])
    def test_a_long_scan_is_exact(self, shape):
        host = np.random.default_rng(5).integers(0, 1000, shape, dtype=np.int32)
        assert_same(to_gpu(host).cumsum(axis=-1), host.cumsum(axis=-1))


@pytest.mark.parametrize(
    ("host", "wider"),
    [(np.float16([2048, 2050, 2050]), np.float32), (np.float32([1, 0, 0]), np.float64)],
)
def test_a_mean_is_rounded_only_to_the_dtype_of_out(host, wider):
    found = np.mean(to_gpu(host), out=gpuarray.empty((), wider))
    assert_same(found, np.mean(host, out=np.empty((), wider)))


@pytest.mark.parametrize("spread", [np.var, np.std])
def test_an_array_is_refused_as_ddof(spread):
    with pytest.raises(TypeError, match=r"takes a number .* item\(\)"):
        spread(to_gpu(np.float64([1, 2, 4])), ddof=to_gpu(np.array(1)))


@pytest.mark.parametrize(
    ("reduce", "values"),
    [
        (np.mean, [1e8, 1, 1, -1e8]),
        (np.mean, [3e38] * 4),
        (np.var, [2.0**63, -(2.0**63)] * 4),
        (np.std, [2.0**63, -(2.0**63)] * 4),
    ],
)
def test_a_wider_out_widens_the_sum(reduce, values):
    host = np.float32(values)
    found = reduce(to_gpu(host), out=gpuarray.empty((), np.float64))
    assert_same(found, reduce(host, out=np.empty((), np.float64)))


@pytest.mark.parametrize("position", [np.argmin, np.argmax])
def test_a_position_is_not_stored_in_a_float(position):
    with pytest.raises(TypeError, match="integer"):
        position(to_gpu(floats(3)), out=gpuarray.empty((), np.float32))
