"""NumPy's functions that are made of views, copies and reductions, on seeded arrays."""

import io
import math

import numpy as np
import pytest

from culet import cumath, driver, gpuarray

# Each draws the arguments for an array of `n` axes. Some of them are wrong, on purpose.
MOVES = {
    "roll": lambda d, n: d.choice((d.integer(-7, 7),), (d.shape(2), d.shape(2, -n, n))),
    "tile": lambda d, n: (d.shape(d.integer(0, 2), -1, 3),),
    "repeat": lambda d, n: (d.choice(d.integer(-1, 3), d.shape(3, 0, 3)), d.choice(None, -1, 0)),
    "array_split": lambda d, n: (d.choice(d.integer(0, 4), d.shape(2, -3, 6)), d.integer(-1, n)),
    "split": lambda d, n: (d.integer(1, 3), -1),
    "hsplit": lambda d, n: ([1],),
    "vsplit": lambda d, n: ([1],),
    "dsplit": lambda d, n: (1,),
    "atleast_3d": lambda d, n: (),
    "matrix_transpose": lambda d, n: (),
    "fliplr": lambda d, n: (),
    "diag": lambda d, n: (d.integer(-3, 3),),
    "diagonal": lambda d, n: (d.integer(-6, 6), d.integer(-1, 0), 1),
    "trace": lambda d, n: (d.integer(-2, 2),),
    "tril": lambda d, n: (d.integer(-6, 6),),
    "triu": lambda d, n: (d.integer(-6, 6),),
    "diff": lambda d, n: (d.integer(-1, 2), d.integer(-1, 0)),
    "cumprod": lambda d, n: (d.choice(None, 0, -1),),
}


@pytest.mark.parametrize("name", MOVES)
def test_of_one_array(draw, agree, name):
    for _ in range(14):
        ndim = draw.choice(0, 1, 1, 2, 2, 2, 3)
        a, arguments = draw.array(draw.shape(ndim, 0, 4), "i8"), MOVES[name](draw, ndim)
        agree(lambda a, arguments=arguments: getattr(np, name)(a, *arguments), a)


@pytest.mark.parametrize("name", ["hstack", "vstack", "dstack", "column_stack"])
def test_stacking(draw, agree, name):
    for ndim in 0, 1, 2, 3:
        shape = draw.shape(ndim, 1, 3)
        agree(lambda *parts: getattr(np, name)(parts), *(draw.array(shape, "i8") for _ in "abc"))


def test_other_ways_to_join(pair, agree):
    a, b, v = pair((2, 3), "i8"), pair((2, 2)), pair(3, "i8")
    agree(lambda a, b: np.block([[a, b], [b, a]]), a, b)
    agree(lambda a, b: np.block([[a], b]), a, b)
    agree(lambda v: np.hstack([v, 7, [8, 9]]), v)
    agree(lambda a, b: np.hstack([a, b], dtype="i8"), a, b)
    agree(lambda a, b: np.hstack([a, b], dtype="i8", casting="unsafe"), a, b)
    agree(lambda v: np.concatenate([[0], v]), v)
    for casting in "no", "safe", "unsafe":
        agree(lambda a, b, c=casting: np.concatenate([a, b], 1, casting=c), a, b)
        agree(lambda b, c=casting: np.stack([b, b], dtype="i8", casting=c), b)
    agree(lambda a, b: np.concatenate([b, b[:, :1]], 1, a.copy(), casting="unsafe"), a, b)
    agree(lambda b: np.split(b, 2.5), b)
    agree(np.append, a, v)
    agree(np.broadcast_arrays, a, v)
    agree(lambda a, v: np.diff(a, prepend=0, append=v[:2, None]), a, v)
    for options in {}, {"indexing": "ij"}, {"sparse": True}:
        agree(lambda *xs, options=options: np.meshgrid(*xs, **options), v, a, v)


def test_counts_and_indices_on_the_device(pair, agree):
    a, counts = pair((3, 4), "i8"), pair(4, "i8", start=0)
    agree(lambda a, counts: np.repeat(a, counts, 1), a, counts)
    agree(lambda a, counts: np.repeat(a, counts - 1, 1), a, counts)
    agree(lambda a: np.pad(a, 1, constant_values=a[1, 1]), a)
    agree(lambda a: np.take_along_axis(a, a % 3, 0), a)
    agree(lambda a: np.take_along_axis(a, a % 5, 1), a)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("constant", {"constant_values": (7, -8)}),
        *((mode, {}) for mode in ("edge", "reflect", "symmetric", "wrap")),
        *((mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric")),
    ],
)
def test_pad(draw, agree, mode, options):
    for _ in range(12):
        ndim = draw.integer(1, 2)
        widths = draw.choice(draw.integer(-1, 3), [draw.shape(2, 0, 11) for _ in range(ndim)])
        a = draw.array(draw.shape(ndim, 0, 4), "i8")
        agree(lambda a, widths=widths: np.pad(a, widths, mode, **options), a)


def test_gradient(draw, agree):
    for _ in range(14):
        shape = draw.shape(2, 2, 5)
        uneven = np.cumsum(draw.random.random(shape[1]) + 0.5)
        spacings = draw.choice((), (0.5,), (2, uneven), (np.arange(shape[0]), 3), (1, 2, 3))
        order = draw.integer(1, 2)
        a = draw.array(shape, draw.choice("i8", "f8"))
        agree(lambda a, s=spacings, n=order: np.gradient(a, *s, edge_order=n), a, tolerance=1e-13)
    x = np.array([0, 1, 3, 7], "f4")
    agree(lambda x: np.gradient(x * x, x), (x, gpuarray.to_gpu(x)), tolerance=1e-6)


NAN_REDUCTIONS = [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "min",
    "max",
    "argmin",
    "argmax",
    "cumsum",
    "cumprod",
]


@pytest.mark.parametrize("name", NAN_REDUCTIONS)
def test_nan_reductions(draw, agree, name):
    function = getattr(np, f"nan{name}")
    for shape, axis, share in (
        ((9, 12), 1, 0.3),
        ((9, 12), 1, 0.9),
        ((3, 0), 1, 0),
        ((12, 9), 0, 0.4),
    ):
        host = draw.values(shape, "f4", nans=share)
        options = {"ddof": 1} if name == "var" else {}
        pair = host, gpuarray.to_gpu(host)
        agree(lambda a, k=axis, o=options: function(a, k, **o), pair, tolerance=1e-6)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "min", "max"])
def test_nan_reductions_take_where_and_initial_or_mean(draw, agree, name):
    function = getattr(np, f"nan{name}")
    host, chosen = draw.values((9, 12), "f4", nans=0.3), draw.random.random((9, 12)) < 0.6
    chosen[0] = False
    pairs = [(each, gpuarray.to_gpu(each)) for each in (host, chosen)]
    calls = [lambda a, mask: function(a, 1, where=mask)]
    if name in ("var", "std"):
        calls.append(lambda a, mask: function(a, 1, ddof=2, where=mask, mean=np.ones((9, 1))))
    elif name != "mean":
        calls.append(lambda a, mask: function(a, 1, initial=2, where=chosen[1]))
        calls.append(lambda a, mask: function(a[:, :0], 1, initial=2))
    for call in calls:
        agree(call, *pairs, tolerance=1e-6)


@pytest.mark.parametrize("initial", [300, np.int64(300), np.uint8(200), np.float64(300.5)])
@pytest.mark.parametrize("size", [0, 3])
def test_an_initial_value_must_fit(initial, size, pair):
    for array in pair(size, np.int8):
        for function in np.nanmin, np.nanmax:
            with pytest.raises(OverflowError):
                function(array, initial=initial)
        for function in np.nansum, np.nanprod:
            with pytest.raises(OverflowError):
                function(array, dtype=np.int8, initial=initial)


@pytest.mark.parametrize(
    ("function", "values", "initial", "expected"),
    [
        (np.nansum, [60000, 60000, np.nan], -60000, 60000),
        (np.nansum, [2048, 1], -2048, 1),
        (np.nanprod, [1024, 1024], 2**-10, 1024),
        (np.nanprod, [1000, 1000], 0, 0),
    ],
)
def test_halves_are_rounded_after_the_initial_value(function, values, initial, expected, same):
    halves, expected = gpuarray.to_gpu(np.float16(values)), np.float16(expected)
    assert function(halves.get(), initial=initial) == expected
    same(function(halves, initial=initial), expected)
    singles, out = halves.astype(np.float32), gpuarray.zeros((), np.float16)
    same(function(singles, dtype=np.float16, initial=initial), expected)
    assert function(singles, out=out, initial=initial) is out
    same(out, expected)


@pytest.mark.parametrize(
    ("values", "out", "initial", "expected"),
    [
        (np.float64([1e8, 1]), "f4", -1e8, 1),
        (np.int32([2048, 1]), "f2", -2048, 1),
        (np.int32([1, 2]), "i1", 300, 47),
        (np.float32([0.5, np.nan]), "i4", 0.5, 0),
        (np.float64([1]), "f2", -0.9999, 0),
    ],
)
def test_a_total_is_narrowed_to_out_after_the_initial_value(values, out, initial, expected):
    for array in values, gpuarray.to_gpu(values):
        assert np.nansum(array, out=np.zeros((), out, like=array), initial=initial) == expected


@pytest.mark.parametrize(
    ("function", "values", "out", "initial", "expected"),
    [
        (np.nanmin, np.int32([-5, 3]), "u1", 7, 251),
        (np.nanmax, np.int32([5, 200]), "i1", 100, -56),
        (np.nanmax, np.int32([5, 50]), "i1", 300, 50),
    ],
)
def test_an_extreme_is_narrowed_to_out_after_the_initial_value(
    function, values, out, initial, expected
):
    for array in values, gpuarray.to_gpu(values):
        assert function(array, out=np.zeros((), out, like=array), initial=initial) == expected


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_a_nan_in_the_part_that_a_dtype_drops_still_counts():
    values = np.complex64([complex(1, np.nan), 2])
    for array in values, gpuarray.to_gpu(values):
        assert np.nansum(array, dtype=np.float16, initial=1) == 3


def test_an_initial_value_may_need_the_dtype_of_out(pair):
    for array in pair(3, np.int8):
        out = np.zeros((), like=array)
        assert np.nanmax(array, out=out, initial=300.5) == 300.5
        assert np.nanmin(array, out=out, initial=2.5, where=[False, False, True]) == 2.5


def test_initial_may_be_out(pair, same):
    total = gpuarray.full((), 5, "f4")
    assert np.nansum(pair(4)[1], out=total, initial=total) is total
    same(total, np.float32(15))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "min", "argmax"])
def test_nan_reductions_of_other_dtypes_and_many_blocks(draw, agree, name, dtype):
    a = draw.array((300, 500 if dtype != "f2" else 3), dtype, nans=0.05)
    agree(getattr(np, f"nan{name}"), a, tolerance=1e-2 if dtype == "f2" else 1e-5)


@pytest.mark.parametrize("dtype", ["f2", "c8"])
def test_nan_to_num(agree, dtype):
    host = np.array([np.nan, np.inf, -np.inf, 1.5], "f4")
    host = host.view(dtype) if dtype == "c8" else host.astype(dtype)
    a = host, gpuarray.to_gpu(host)
    agree(np.nan_to_num, a)
    agree(lambda a: (np.nan_to_num(a, False, 1, 2, 3), a), a)


def test_nan_to_num_keeps_the_order_of_integers(pair):
    assert np.nan_to_num(pair((2, 3), "i8", "F")[1]).flags.f_contiguous


@pytest.mark.parametrize("order", [None, 0, 1, -1, 3, np.inf, -np.inf, "fro", "bad"])
def test_norm(pair, agree, order):
    for a in pair(9, start=-3), pair((3, 9), start=-7), pair((2, 2, 2)):
        agree(lambda a: np.linalg.norm(a, order), a, tolerance=1e-6)
    agree(lambda a: np.linalg.norm(a, order, 1, True), pair((3, 9), start=-7), tolerance=1e-6)


def test_norms_of_other_dtypes(draw, agree):
    for dtype in "i1", "f2", "c8":
        agree(np.linalg.norm, draw.array((9,), dtype), tolerance=1e-3)


def test_what_is_missing_shows_the_hand_over(pair):
    a = pair((3, 3))[1]
    for call in (
        np.linalg.inv,
        np.spacing,
        (lambda a: np.linalg.norm(a, 2)),
        (lambda a: np.pad(a, 1, "mean")),
        (lambda a: np.sum(a, where=True)),
        (lambda a: np.maximum.reduce(a, initial=0)),
    ):
        with pytest.raises(TypeError, match=r"without a copy, by cupy\.from_dlpack"):
            call(a)


def test_ascontiguousarray_and_save(pair, same):
    host, a = pair((3, 4))
    assert gpuarray.ascontiguousarray(a) is a
    packed = np.ascontiguousarray(a.T, like=a)
    assert packed.flags.c_contiguous
    same(packed, host.T)
    np.save(file := io.BytesIO(), a[::-1])
    np.testing.assert_array_equal(np.load(io.BytesIO(file.getvalue())), host[::-1])


def test_erf_and_erfc(pair, same):
    host, a = pair(9, start=-4)
    same(cumath.erf(a), np.array([math.erf(x) for x in host], "f4"), ulps=4)
    same(cumath.erfc(a), np.array([math.erfc(x) for x in host], "f4"), ulps=8)
    with pytest.raises(TypeError, match="erf takes real numbers"):
        cumath.erf(pair(1, "c8")[1])


@pytest.mark.parametrize(
    "function",
    [
        np.tril,
        np.nancumsum,
        np.linalg.norm,
        np.meshgrid,
        lambda a: np.diff(a, 2),
        lambda a: np.roll(a, 1),
        lambda a: np.nansum(a, 0, initial=1, where=[True, False] * 2),
        lambda a: np.pad(a, 1, "reflect", reflect_type="odd"),
        lambda a: np.stack([a, a], dtype="i8", casting="unsafe"),
    ],
)
def test_only_the_result_uses_the_allocator(pair, function):
    sizes = []
    a = gpuarray.to_gpu(pair((4, 6))[0], lambda n: sizes.append(n) or driver.mem_alloc(n))
    result = function(a.T)
    assert sizes[1:] == [(result[0] if isinstance(result, tuple) else result).nbytes]
