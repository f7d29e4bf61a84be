"""The elementwise engine on every kind of layout: broadcast, strided, transposed, overlapping."""

import concurrent.futures
import operator

import numpy as np
import pytest

from culet import driver, gpuarray
from culet.compiler import SourceModule


def test_an_array_plus_its_transposition(pair, same):
    x, a = pair((70, 70))
    same(a + a.T, x + x.T)


def test_c_and_fortran_orders_are_paired_by_index(pair, same):
    (x, a), (y, b) = pair((3, 5)), pair((3, 5), order="F")
    same(a + b, x + y)
    assert (a + b).strides == (x + y).strides
    assert (b + b).strides == (y + y).strides


@pytest.mark.parametrize("size", [1, 3, 4, 15, 16, 17, 1023, 1024, 1025, 4097])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
def test_every_length_is_covered_and_no_more(size, dtype, pair, same):
    x, a = pair(size + 20, dtype)
    np.add(a[:size], a[:size], out=a[:size])
    x[:size] += x[:size]
    same(a, x)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_misaligned_slices(dtype, pair, same):
    x, a = pair(1100, dtype)
    same(a[1:] + a[:-1], x[1:] + x[:-1])
    a[3:] *= 2
    x[3:] *= 2
    same(a, x)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((9, 16), (16,)),
        ((9, 16), (9, 1)),
        ((400, 3), (3,)),
        ((3, 401), (401,)),
        ((5, 1, 8), (7, 1)),
        ((7,), ()),
        ((1, 1), (1,)),
        ((2, 1, 3, 1, 2, 1), (2, 1, 3, 1, 2)),
    ],
)
def test_broadcasting(first, second, pair, same):
    (x, a), (y, b) = pair(first), pair(second, start=100)
    same(a - b, x - y)


def test_one_kernel_serves_every_size(monkeypatch, pair, same):
    np.square(pair(2, np.uint16)[1])
    monkeypatch.delattr("culet._kernels._operation.load_kernel")
    for shape in [(), 1, 5000, (7, 9)]:
        x, a = pair(shape, np.uint16)
        same(np.square(a), np.square(x))


def test_threads_share_operations(pair):
    def work(dtype):
        x, a = pair(300, dtype)
        for _ in range(20):
            x, a = x[::-1] - x[0], a[::-1] - a[0]
        return np.array_equal(a.get(), x)

    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        assert all(threads.map(work, "fdilhH" * 2))


def test_rows_of_a_wider_matrix(pair, same):
    x, a = pair((9, 32))
    a[:, 4:20] -= a[0, 20:24].sum().item()
    x[:, 4:20] -= x[0, 20:24].sum()
    same(a, x)


@pytest.mark.parametrize("shape", [(16, 16), (64, 128), (65, 33), (17, 130)])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_a_transposition_is_copied_in_tiles(shape, dtype, pair, same):
    x, a = pair(shape, dtype)
    copy = a.T.copy()
    assert copy.flags.c_contiguous
    same(copy, x.T)


@pytest.mark.parametrize("shape", [(401, 3), (3, 401), (16, 15)])
def test_a_transposition_too_narrow_for_tiles(shape, pair, same):
    x, a = pair(shape)
    same(a.T.copy(), x.T)
    same(np.multiply(a.T, 2, out=gpuarray.empty(x.T.shape, x.dtype)), x.T * 2)


@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, :, 4:], np.s_[:, :, 1:-3], np.s_[:, 1:]])
def test_narrow_elements_are_transposed_in_words_where_they_are_aligned(index, dtype, same):
    host = np.random.default_rng(0).integers(100, size=(2, 132, 200)).astype(dtype)
    a, host = gpuarray.to_gpu(host)[index].swapaxes(1, 2), host[index].swapaxes(1, 2)
    packed = a.copy("C")
    same(packed, host)
    same(np.add(a, packed[..., :1], out=packed.copy()), host + host[..., :1])


@pytest.mark.parametrize(("dtype", "widths"), [("f4", (1, 1)), ("f4", (2, 1)), ("u1", (1, 0, 4))])
def test_narrow_columns_are_joined_a_row_at_a_time(dtype, widths, pair, same):
    hosts, arrays = zip(*(pair((3, 701, n), dtype, start=7 * n) for n in widths), strict=True)
    same(np.concatenate(arrays, -1), np.concatenate(hosts, -1))
    same(np.concatenate(arrays, -1, dtype="f8"), np.concatenate(hosts, -1, dtype="f8"))


@pytest.mark.parametrize("axis", [0, 1])
def test_arrays_of_one_shape_are_joined_whatever_their_layouts(axis, pair, same):
    (host, a), (other, b) = pair((45, 45)), pair((45, 45), "i2", start=9)
    same(np.concatenate([a, b, a.T], axis), np.concatenate([host, other, host.T], axis))
    same(np.stack([a, b, a.T], axis + 1), np.stack([host, other, host.T], axis + 1))


def test_tiles_serve_batches_reversals_and_several_inputs(pair, same):
    x, a = pair((18, 3, 20))
    same(a.transpose(2, 1, 0)[::-1].copy(), x.transpose(2, 1, 0)[::-1])
    out = gpuarray.empty((20, 3, 18), np.float32)
    same(np.subtract(a.T, a.T[:, ::-1], out=out), x.T - x.T[:, ::-1])


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:], np.s_[5]),
        (np.s_[::2], np.s_[:1500]),
    ],
)
def test_an_output_may_overlap_an_input(target, source, pair, same):
    x, a = pair(3000)
    a[target] += a[source]
    x[target] += x[source]
    same(a, x)
    a[target], x[target] = a[source], x[source].copy()
    same(a, x)


def test_adding_its_own_transposition_in_place(pair, same):
    x, a = pair((40, 40))
    a += a.T
    same(a, x + x.T)


def test_elements_that_are_not_aligned(same):
    x = np.zeros(9, "u1,f8")
    x["f1"] = np.arange(9)
    a = gpuarray.to_gpu(x)
    a["f1"] *= 3
    a["f1"][[1, 2]] = a["f1"][[8, 7]]
    x["f1"] *= 3
    x["f1"][[1, 2]] = x["f1"][[8, 7]]
    same(a, x)


@pytest.mark.parametrize("dtype", [gpuarray.vec.float3, gpuarray.vec.uchar4, "u1,u2", "10i2,f8"])
def test_structs_are_copied_filled_and_gathered(dtype, same):
    dtype = np.dtype(dtype)
    x = (np.arange(20 * dtype.itemsize) % 50).astype("u1").view(dtype)
    a = gpuarray.to_gpu(x)
    same(a[::-3].copy(), x[::-3])
    same(a[[4, 1]], x[[4, 1]])
    a[::2], x[::2] = x[1], x[1]
    same(a, x)


@pytest.mark.parametrize(
    "apply",
    [
        lambda a: a + a,
        lambda a: a < a[:, :1],
        lambda a: operator.imul(a, 2),
        np.sin,
        lambda a: a.astype("i2"),
        lambda a: a.T.copy(),
        lambda a: a.reshape(3, 0, 7),
        lambda a: a[:, [2, 0]],
        lambda a: a[a > 0],
        lambda a: a[::-1, 1],
        lambda a: np.concatenate([a, a], 1),
        lambda a: np.where(a, a, 1),
        np.ones_like,
    ],
)
def test_operations_on_an_empty_array(apply, pair, same):
    x, a = pair((0, 3))
    same(apply(a), apply(x))


def test_shapes_that_do_not_broadcast_are_named(pair):
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(2, 3\) \(4,\)"):
        pair((2, 3))[1] + pair(4)[1]


def test_a_broadcast_view_is_read_only(pair, same):
    x, a = pair(4)
    wide = gpuarray.broadcast_to(a, (3, 4))
    same(wide - 1, np.broadcast_to(x, (3, 4)) - 1)
    assert not wide.flags.writeable
    for write in (lambda: wide.fill(0), lambda: np.sin(wide, out=wide), lambda: wide[0].set(x)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        wide[[0]] = 1


def test_results_lie_in_the_operands_context_and_two_contexts_are_refused(pair, same):
    x, a = pair(4)
    other = driver.Device(0).make_context()
    try:
        b = gpuarray.to_gpu(a)
        assert (b.context, (a + a).context, a[[1]].context) == (other, a.context, a.context)
        same(b, x)
        b[::2].set(a[::-2])
        assert b.tolist() == [4, 2, 2, 4]
        with pytest.raises(driver.LogicError, match="different contexts"):
            a + b
        with pytest.raises(driver.LogicError, match="different contexts"):
            a[:] = b
    finally:
        other.detach()
    with pytest.raises(driver.LogicError):
        b + b
    same(a + a, x + x)


SLOW_INCREMENT = """
__global__ void increment(unsigned *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    __nanosleep(2000);
    if (i < n) x[i] += 1;
}"""


@pytest.mark.gpu
@pytest.mark.parametrize(("side", "rounds"), [(2, 400), (32, 400), (300, 100), (2048, 8)])
def test_each_launch_of_a_long_chain_sees_all_of_the_one_before(side, rounds, pair, same):
    """Launches may begin before the last has ended. Each step reads what other blocks wrote."""
    increment = SourceModule(SLOW_INCREMENT).get_function("increment")

    def step(a, add_one):
        a = a[::-1, ::-1] * 3 + a
        a = a.T.copy()
        a[1:] ^= a[:-1]
        add_one(a)
        a = a.copy() + a[-1]
        return a - a.max(axis=0) * a.sum(dtype=np.uint32)

    x, a = pair((side, side), np.uint32)
    for _ in range(rounds):
        a = step(a, lambda a: increment(a, a.size, threads=a.size))
    for _ in range(rounds):
        x = step(x, lambda x: np.add(x, 1, out=x))
    same(a, x)


@pytest.mark.gpu
@pytest.mark.usefixtures("much_memory")
def test_an_array_of_more_than_2_to_the_32_elements():
    size = 2**32 + 37
    a = gpuarray.arange(size, dtype=np.uint8)
    a += 1
    for position in (0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, size - 1):
        assert a[position].item() == (position + 1) % 256
    assert a[[size - 1]].item() == size % 256
    assert a[::-1].copy()[0].item() == size % 256

    halves = a[: 2 * (2**31 + 8)].reshape(2, -1)
    halves -= halves[:, :1].copy()
    assert halves[:, -1].tolist() == [7, 7]
    square = a[: 2**32].reshape(2**16, 2**16)
    assert square.T.copy()[-1, -5:].tolist() == square[-5:, -1].tolist()
