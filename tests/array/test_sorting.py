"""sort and argsort. Rows of up to 9,216 are merged on chip, and longer ones sorted by radix."""

import numpy as np
import pytest

import culet
from culet import _driver, driver, gpuarray
from culet._array import _sorting

LONG = 9301  # three small tiles, of which the last is not full


def assert_sorts(host, a=None, axis=-1):
    """Compares bits, since the order of -0 and 0, and of NaNs, shows whether a sort is stable."""
    a = gpuarray.to_gpu(host) if a is None else a
    order = np.argsort(host, axis, stable=True)
    values, indices = np.sort(a, axis), np.argsort(a, axis)
    assert values.flags.c_contiguous
    assert indices.flags.c_contiguous
    assert (values.dtype, indices.dtype) == (host.dtype, np.int64)
    np.testing.assert_array_equal(indices.get(), order)
    assert values.get().tobytes() == np.take_along_axis(host, order, axis).tobytes()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i4", "f4", "u8", "f8"])
def test_short_rows_sort_stably_with_nan_last(awkward, dtype):
    for shape in [(1,), (70, 3), (5, 9), (31, 10), (3, 100), (2, 1153)]:
        assert_sorts(awkward(shape, dtype))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8"])
def test_long_rows_sort_stably_with_nan_last(awkward, dtype):
    assert_sorts(awkward(LONG, dtype))


@pytest.mark.parametrize("length", [9216, 9217])
def test_rows_on_both_sides_of_what_fits_on_chip(awkward, length):
    assert_sorts(awkward((2, length), "f2"))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8"])
def test_long_columns_are_sorted_through_the_results_memory(awkward, dtype):
    assert_sorts(awkward((LONG, 2), dtype), axis=0)


def test_the_large_tiles_of_large_arrays(awkward, monkeypatch):
    monkeypatch.setattr(_sorting, "_FEW_ITEMS", 0)
    host = awkward(23000, "f4")
    np.testing.assert_array_equal(np.sort(gpuarray.to_gpu(host)).get(), np.sort(host, stable=True))


def test_offsets_and_positions_of_64_bits(awkward, monkeypatch):
    monkeypatch.setattr(_sorting, "_NARROW_OFFSETS", 0)
    monkeypatch.setattr(_sorting, "_NARROW_POSITIONS", 0)
    host = awkward(LONG, "f4")
    order = gpuarray.to_gpu(host).argsort()
    np.testing.assert_array_equal(order.get(), np.argsort(host, stable=True))


def test_any_axis_of_any_view(awkward):
    rng = np.random.default_rng(1)
    for _ in range(12):
        host = awkward(rng.integers(1, 9, rng.integers(1, 4)), "f4")
        index = tuple(slice(None, None, rng.choice([1, 1, 2, -1])) for _ in host.shape)
        axes, axis = rng.permutation(host.ndim).tolist(), rng.choice([None, *range(host.ndim)])
        view = gpuarray.to_gpu(host)[index].transpose(axes)
        assert_sorts(host[index].transpose(axes), view, axis)


@pytest.mark.parametrize(("dtype", "length"), [("f8", 50), ("?", 50), ("f4", LONG), ("i1", LONG)])
def test_descending_keeps_ties_in_order_and_nan_last(awkward, dtype, length):
    host = awkward(length, dtype)
    a, order = gpuarray.to_gpu(host), np.argsort(-host.astype("f8"), stable=True)
    np.testing.assert_array_equal(a.argsort(descending=True).get(), order)
    a.sort(descending=True)
    assert a.get().tobytes() == host[order].tobytes()


def test_complex_numbers_go_by_their_real_parts_first(awkward):
    assert_sorts(awkward((60, 3), "c8"), axis=0)


def test_bfloat16(awkward):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    host = awkward(200, "f4").astype(bfloat16)
    expected = np.argsort(host.astype("f4"), stable=True)
    np.testing.assert_array_equal(gpuarray.to_gpu(host).argsort().get(), expected)


def test_empty_arrays_and_misaligned_fields(awkward):
    for shape in [(0,), (3, 0), (0, 3)]:
        assert_sorts(np.empty(shape, "f4"))
    records = np.zeros(20, [("tag", "u1"), ("x", "f4")])
    records["x"] = awkward(20, "f4")
    assert_sorts(records["x"], gpuarray.to_gpu(records)["x"])


def test_bad_input_raises_what_numpy_raises():
    a = gpuarray.zeros((2, 3), "f4")
    with pytest.raises(np.exceptions.AxisError):
        np.sort(a, 2)
    with pytest.raises(np.exceptions.AxisError):
        np.sort(a[0, 0])
    with pytest.raises(ValueError, match="sort kind"):
        np.argsort(a, kind="bogo")
    with pytest.raises(ValueError, match="no fields"):
        np.sort(a, order="x")
    with pytest.raises(TypeError, match="only stores"):
        np.sort(a.view("V4"))


def test_only_results_come_from_a_users_allocator(awkward):
    sizes = []
    a = gpuarray.to_gpu(awkward((6, 5), "f4"), lambda n: sizes.append(n) or driver.mem_alloc(n))
    for call in (
        lambda: [np.sort(a, 0), np.argsort(a.T, None), np.median(a, 0), np.isin(a, a[0])],
        lambda: np.unique(a, True, True, True),
        lambda: np.histogram(a, 4, (0, 1)),
    ):
        sizes.clear()
        assert sorted(each.nbytes for each in call()) == sorted(sizes)


@pytest.mark.parametrize("length", [LONG, pytest.param(2**21 + 1, marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("columns", "axis"), [(1, 0), (2, 0), (1, None)])
@pytest.mark.parametrize("function", [np.sort, np.argsort])
def test_scratch_is_one_copy_and_a_tenth(awkward, monkeypatch, function, length, columns, axis):
    """Of an array that is not contiguous, and counting all that is live when scratch is taken."""
    peaks, scratch = [], _sorting.scratch

    def live():
        return sum(size for _, size in _driver.live_allocations())

    def watched(*args):
        taken = scratch(*args)
        peaks.append(live())
        return taken

    monkeypatch.setattr(_sorting, "scratch", watched)
    host = awkward((length // 3 + 1, 3) if axis is None else (length, columns), "f4")
    a = gpuarray.to_gpu(host)[::-1]
    before = live()
    result = function(a, axis)
    assert 0 < max(peaks) - before - result.nbytes <= 1.1 * (a.nbytes + result.nbytes)
    np.testing.assert_array_equal(result.get(), function(host[::-1], axis, stable=True))


def test_a_captured_sort_sorts_what_is_there_at_each_launch(awkward):
    a, stream = gpuarray.zeros(LONG, "f2"), driver.Stream()
    with culet.capture(stream) as graph:
        values, order = np.sort(a), np.argsort(a[:50])
    for _ in range(2):
        host = awkward(a.size, "f2")
        a.set(host, stream=stream)
        graph.launch(stream)
        np.testing.assert_array_equal(values.get(stream=stream), np.sort(host, stable=True))
        np.testing.assert_array_equal(order.get(stream=stream), np.argsort(host[:50], stable=True))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "u4", "i4", "f4", "i8", "u8", "f8"])
def test_millions_of_elements(awkward, dtype):
    assert_sorts(awkward(1_200_003, dtype))
    assert_sorts(awkward((30011, 7), dtype), axis=0)
    assert_sorts(awkward((30, 8192), dtype))


@pytest.mark.gpu
@pytest.mark.no_memcheck("takes minutes over so many elements")
@pytest.mark.usefixtures("much_memory")
def test_more_than_two_to_the_31_elements():
    size, period = 2**31 + 2**20, 2**16
    if driver.mem_get_info()[0] < 20 * size:
        pytest.skip("needs 40 GiB of device memory")
    pattern = np.random.default_rng(2).permutation(period).astype("u2")
    a = np.broadcast_to(gpuarray.to_gpu(pattern), (size // period, period)).copy().ravel()
    assert (np.sort(a).reshape(period, -1) == gpuarray.arange(period, dtype="u2")[:, None]).all()
    order = np.argsort(a).reshape(period, -1)
    order -= gpuarray.to_gpu(np.argsort(pattern))[:, None]
    assert (order == gpuarray.arange(0, size, period)).all()
