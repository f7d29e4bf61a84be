import collections
import math
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import cumath, driver, gpuarray

pytestmark = pytest.mark.usefixtures("context")

A, B = np.random.default_rng(0).uniform(-3, 3, (2, 5, 8)).astype(np.float32)
COUNTS = np.arange(40, dtype=np.uint8).reshape(5, 8)
RATE = 2


def upload(values):
    return [gpuarray.to_gpu(each) if isinstance(each, np.ndarray) else each for each in values]


def assert_same(actual, expected, rtol=0):
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol)
    else:
        host = expected.get() if isinstance(expected, gpuarray.GPUArray) else expected
        np.testing.assert_allclose(actual.get(), host, rtol, strict=True)


def check(function, *values, rtol=0):
    """The fused function gives what NumPy does."""
    assert_same(culet.fuse(function)(*upload(values)), function(*values), rtol)


@culet.fuse
def formula(a, b):
    """Twice `a`, and the product."""
    return 2 * a + b * a


def test_it_is_one_launch(run_python):
    code = """
        import sys, numpy as np, culet.autoinit, culet.gpuarray
        a = culet.gpuarray.to_gpu(np.ones(64, "f"))
        for function in (
            lambda a: 2 * a + np.sqrt(a) * a,
            lambda a: (a + 1, a * a - 1),
            lambda a: ((a - 1) ** 2).sum(),
        ):
            fused = culet.fuse(function)
            fused(a)
            print("BEGIN", file=sys.stderr, flush=True)
            fused(a)
            print("END", file=sys.stderr, flush=True)
    """
    result = run_python(code, env={"CULET_TRACE": "1"})
    calls = [part.partition("END")[0] for part in result.stderr.split("BEGIN")[1:]]
    assert [each.count("cuLaunchKernel") for each in calls] == [1, 1, 1], result.stderr


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.where(a > b, a, -1.5) / abs(b),
        lambda a, b: np.clip(a, -1, b) + a.clip(0) + np.round(b, 1),
        lambda a, b: np.maximum(a, 0).astype(np.int16) // 2 + np.float64(2) * b,
        lambda a, b: np.add(a, b, dtype=np.float64),
        lambda a, b: divmod(a, b) + np.frexp(a),
        lambda a, b: ((a + 1j * b).conj().imag, (a * 1j).real, a.imag, a.copy()),
        lambda a, b: [(a < 1) & ~(b >= 0), 1 - a],
    ],
)
def test_it_gives_numpys_dtypes_and_values(function):
    check(function, A, B)


def test_cumath_and_gpuarray_functions_are_traced():
    def function(a, b):
        chosen = gpuarray.where(a > 0, cumath.exp(a), gpuarray.if_positive(b, a, 2))
        return gpuarray.maximum(chosen, cumath.fabs(a * 1j)), gpuarray.max(cumath.sin(b))

    arrays = upload([A, B])
    assert_same(culet.fuse(function)(*arrays), function(*arrays))


@pytest.mark.parametrize(
    "index", [np.s_[::-1, ::2], np.s_[1, 2, ...], np.s_[:0], np.s_[:, None]], ids=str
)
def test_any_strides_and_broadcasting(index):
    a, b = upload([A, B])
    assert_same(formula(a[index], b[index]), formula.__wrapped__(A[index], B[index]))
    assert_same(formula(a[index], b[1, 1]), formula.__wrapped__(A[index], B[1, 1]))


def test_results_keep_their_own_shapes():
    def function(a, b):
        return a + 1, a * b, b - 1, a - b

    check(function, A, B)
    check(function, A[0], B[:, :1])


def test_a_named_tuple_and_an_argument_are_returned_as_such():
    pair = collections.namedtuple("pair", "same number")
    (a,) = upload([A])
    result = culet.fuse(lambda a, n: pair(a, n + 1))(a, 4)
    assert (result.same is a, result.number) == (True, 5)


def test_results_may_be_nested_and_in_a_dict():
    def function(a):
        return {"first": a + 1, "rest": (a * a - 1, [a, None]), "unit": "m"}

    (a,) = upload([A])
    result = culet.fuse(function)(a)
    assert list(result) == ["first", "rest", "unit"]
    assert_same((result["first"], result["rest"][0]), (A + 1, A * A - 1))
    assert (result["rest"][1][0] is a, result["rest"][1][1], result["unit"]) == (True, None, "m")


def test_real_and_imaginary_parts_can_be_assigned():
    def function(z, a):
        z.imag = z.real
        z.real *= a
        a.real = 0

    hosts = [A + 1j * B, B.copy()]
    on_device = upload(hosts)
    culet.fuse(function)(*on_device)
    function(*hosts)
    assert_same(on_device, hosts)


def test_ldexp_truncates_an_exponent_as_it_does_unfused():
    assert_same(culet.fuse(cumath.ldexp)(*upload([A, B])), np.ldexp(A, B.astype(np.int32)))


def test_scalars_are_arguments_and_the_body_runs_once():
    runs = []

    @culet.fuse
    def step(a, rate, dt):
        runs.append(a.dtype)
        return a * (1 - rate * dt / 2) + np.sqrt(dt)

    (a,) = upload([A])
    for rate, dt in [(0.5, 0.1), (3.0, 0.7), (-1e30, 2.0)]:
        assert_same(step(a, rate, dt), A * (1 - rate * dt / 2) + np.sqrt(dt))
    assert runs == [np.float32]


def test_a_closures_variable_that_changes_is_noticed():
    runs, shift = [], 1.5

    @culet.fuse
    def function(a):
        runs.append(shift)
        return a + shift

    (a,) = upload([A])
    assert_same(function(a), A + 1.5)
    shift = 4
    with pytest.warns(RuntimeWarning, match="'shift' changes; pass that as an argument") as caught:
        assert_same(function(a), A + 4)
    assert_same(function(a), A + 4)
    assert (runs, caught[0].filename) == ([1.5, 4], __file__)


def test_a_global_that_changes_is_noticed_in_a_helper_too(monkeypatch):
    def helper(a):
        return sum(a * RATE for _ in range(2))

    fused, (a,) = culet.fuse(lambda a: -helper(a)), upload([A])
    assert_same(fused(a), -4 * A)
    monkeypatch.setitem(globals(), "RATE", 0.25)
    with pytest.warns(RuntimeWarning, match="'RATE' changes"):
        assert_same(fused(a), -0.5 * A)


def test_an_attribute_or_item_that_changes_is_noticed():
    settings = SimpleNamespace(rate=2.0, shifts={"low": [1, 5]}, weights=np.float32([1, 3]))

    def function(a):
        return (a * settings.rate + settings.shifts["low"][1]) * settings.weights[-1]

    fused, (a,) = culet.fuse(function), upload([A])
    changes = {
        "settings.rate": lambda: setattr(settings, "rate", 0.5),
        "settings.shifts['low'][1]": settings.shifts["low"].reverse,
        "settings.weights[-1]": lambda: settings.weights.fill(7),
    }
    assert_same(fused(a), function(A))
    for name, change in changes.items():
        change()
        with pytest.warns(RuntimeWarning, match=re.escape(f"'{name}' changes")):
            assert_same(fused(a), function(A))


def test_an_equal_value_or_one_that_is_never_reached_compiles_nothing_again():
    runs, weights, settings = [], np.float32([np.nan, 3]), SimpleNamespace()

    @culet.fuse
    def function(a, shifted):
        runs.append(shifted)
        return a + settings.shift if shifted else np.fmax(a * weights[1], weights[0])

    (a,) = upload([A])
    for _ in range(3):  # each reading of `weights` makes a new object
        assert_same(function(a, False), A * 3)
    assert runs == [False]


class Rounded(float):
    def __repr__(self):
        return f"{self:.2f}"


@pytest.mark.parametrize(
    ("first", "second"),
    [(0.0, -0.0), (1, 1.0), (Rounded(0.001), Rounded(0.004)), (np.array(2.0), np.array(4.0))],
)
def test_the_least_change_of_a_constant_is_noticed(first, second):
    factor = first
    fused, (counts,) = culet.fuse(lambda a: a * factor), upload([COUNTS])
    fused(counts)
    factor = second
    with pytest.warns(RuntimeWarning, match="'factor' changes"):
        assert fused(counts).get().tobytes() == (COUNTS * second).tobytes()


def test_a_constant_with_no_axes_may_change_in_place():
    factor = np.array(2, np.float32)
    fused, (a,) = culet.fuse(lambda a: a * factor), upload([A])
    fused(a)
    factor[()] = 3
    with pytest.warns(RuntimeWarning, match="'factor' changes"):
        assert_same(fused(a), A * 3)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda a, n: gpuarray.dot(a, a), "cannot index an array or ask for its shape"),
        (lambda a, n: gpuarray.zeros_like(a), "cannot use its values like this"),
        (lambda a, n: a * round(n), "cannot use its values like this"),
        (lambda a, n: a.fill(0), "cannot use the attribute 'fill'"),
        (lambda a, n: a * n.bit_length(), "cannot use the attribute 'bit_length'"),
    ],
)
def test_what_knows_nothing_of_fusion_is_refused_in_its_terms(use, words):
    with pytest.raises(TypeError, match=f"is fused, so it .*{words}"):
        culet.fuse(use)(*upload([A]), 3)


@pytest.mark.parametrize("scalar", [3, 2.5, 1j, True, np.float64(2.5), np.int8(3)], ids=repr)
def test_python_scalars_are_weak_and_numpys_are_not(scalar):
    check(lambda a, n, s: (a * s, n + s), A, COUNTS, scalar)


def test_a_scalar_whose_type_depends_on_its_value():
    fused, (counts,) = culet.fuse(lambda a, n: a * 2**n), upload([COUNTS])
    for n in (2, -1, 1, -2):
        assert_same(fused(counts, n), COUNTS * 2**n)


def test_an_integer_beyond_the_dtype_compares_but_does_not_add():
    def function(a, n):
        return a < n, n == a, a > -1

    fused, (counts,) = culet.fuse(function), upload([COUNTS])
    for n in (7, 255, 263, -249, 2**70):
        assert_same(fused(counts, n), function(COUNTS, n))
    with pytest.raises(OverflowError):
        culet.fuse(lambda a, n: a + n)(counts, 256)


def test_booleans_square_as_they_do_unfused():
    (a,) = upload([A])
    assert_same(culet.fuse(lambda a: (a > 0) ** 2)(a), (a > 0) ** 2)


def test_a_negative_integer_exponent_is_refused():
    fused, (a,) = culet.fuse(lambda a, n: a**n), upload([COUNTS.astype(np.int32)])
    assert_same(fused(a, 2), COUNTS.astype(np.int32) ** 2)
    for exponent in (-1, a - 1):
        with pytest.raises(ValueError, match="negative integer powers"):
            fused(a, exponent)


def test_keywords_defaults_and_switches():
    @culet.fuse
    def function(a, scale=2, shift=None, *, square=False, dtype="f"):
        a = (a * a if square else a) * scale
        return (a if shift is None else a - shift).astype(dtype)

    (a,) = upload([A])
    for options in [
        {},
        {"scale": 3},
        {"shift": 3},
        {"square": True, "dtype": np.float64},
        {"square": False, "dtype": np.float64},
    ]:
        assert_same(function(a, **options), function.__wrapped__(A, **options))


def test_arguments_are_updated_in_place():
    def leapfrog(x, v, dt):
        v -= dt * x
        alias = x
        alias += dt * v
        return x

    for x, v in [(A.copy(), B.copy()), (A.copy(), B.astype(np.float64))]:
        on_device = upload([x, v])
        assert culet.fuse(leapfrog)(*on_device, 0.1) is on_device[0]
        leapfrog(x, v, 0.1)
        assert_same(on_device, [x, v])


@pytest.mark.parametrize("pattern", [(0, 0, 0), (0, 1, 0), (1, 0, 0)])
def test_one_array_as_several_arguments_sees_its_updates(pattern):
    def function(a, scale, b, c):
        a += 1
        c *= scale
        return a + b

    fused, hosts = culet.fuse(function), [A.copy(), B.copy(), A * B]
    on_device = upload(hosts)
    for chosen in (pattern, (0, 1, 2), pattern):
        a, b, c = (on_device[n] for n in chosen)
        x, y, z = (hosts[n] for n in chosen)
        assert_same(fused(a, 3, b, c=c), function(x, 3, y, z))
        assert_same(on_device, hosts)


def test_updates_of_different_shapes_read_the_former_values():
    def function(row, whole, flags):
        whole[...] = row * 2
        np.add(row, 1, out=row)
        flags[:] = 1

    hosts = [A[0].copy(), B.copy(), COUNTS[:2].copy()]
    on_device = upload(hosts)
    assert culet.fuse(function)(*on_device) is None
    function(*hosts)
    assert_same(on_device, hosts)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, s: ((a - b) ** 2 * s).sum(),
        lambda a, b, s: np.mean(a * b, axis=0, dtype=np.float64),
        lambda a, b, s: (abs(a) + s).std(1, ddof=1, keepdims=True),
        lambda a, b, s: ((a * b).argmax(), np.any(a > s), (a > b).sum(axis=-1)),
        lambda a, b, s: np.sqrt((a * a).sum()) / s,
        lambda a, b, s: (e := np.exp(a - a.max(1, keepdims=True))) / e.sum(1, keepdims=True),
    ],
)
def test_reductions(function):
    check(function, A, B[0], 2.0, rtol=1e-5)


def test_a_reduction_sees_values_rounded_as_unfused():
    check(lambda a, b, c: (a * b + a == c).all(), A, B, A * B + A)


def test_an_axis_may_be_an_argument():
    fused, (a,) = culet.fuse(lambda a, axis: (-a).max(axis)), upload([A])
    for axis in (0, 1, None):
        assert_same(fused(a, axis), (-A).max(axis))


def test_fused_functions_call_one_another():
    outer = culet.fuse(lambda a, b: formula(a + 1, b) - a)
    assert_same(outer(*upload([A, B])), formula.__wrapped__(A + 1, B) - A)


def test_a_long_loop_is_unrolled():
    def function(a):
        for _ in range(400):
            a = a + 1
        return a

    check(function, COUNTS)


def test_it_is_still_the_function():
    assert (formula.__name__, formula.__doc__) == ("formula", "Twice `a`, and the product.")
    assert pickle.loads(pickle.dumps(formula)) is formula


def test_in_a_stream_block_and_in_a_capture():
    fused, (a, b) = culet.fuse(lambda a, b: (a * b, (a - b).max())), upload([A, B])
    with driver.Stream():
        assert_same(fused(a, b), (A * B, (A - B).max()))
    with culet.capture() as graph:
        results = fused(a, b)
    a.set(A + 1)
    graph.launch()
    assert_same(results, ((A + 1) * B, (A + 1 - B).max()))


def test_in_a_second_context(own_context):
    assert_same(formula(*upload([A, B])), formula.__wrapped__(A, B))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, s: a if a > 0 else -a, r"cannot branch on the value of an array.*np\.where"),
        (lambda a, s: max(a, 0), "cannot branch on the value of an array"),
        (lambda a, s: a if s > 0 else -a, "cannot branch on the value of a scalar"),
        (lambda a, s: a * math.sqrt(s), "np.sqrt, not math.sqrt"),
        (lambda a, s: a.get(), "cannot read the value of an array"),
        (lambda a, s: a[0], "cannot index"),
        (lambda a, s: a / a.size, "ask for its shape"),
        (lambda a, s: np.cumsum(a), r"cannot use np\.cumsum"),
        (lambda a, s: np.add.accumulate(a), r"cannot use add\.accumulate"),
        (lambda a, s: a + A, "ndarray from elsewhere"),
        (lambda a, s: gpuarray.to_gpu(A) + a, "pass each GPUArray as an argument"),
        (lambda a, s: cumath.sin(a, stream=driver.Stream()), "runs on one stream"),
        (lambda a, s: a << 1, "left_shift"),
        (lambda a, s: a.sum(initial=5), r"sum\(\) takes axis, dtype, out, keepdims, not initial"),
        (lambda a, s: a.max(0, None, True, 5), r"max\(\) takes axis, out, keepdims, not 4 arg"),
        (lambda a, s: setattr(a, "imag", 0), "does not have imaginary part"),
        (lambda a, s: SimpleNamespace(a=a), "cannot return a SimpleNamespace; return arrays"),
        (lambda a, s: type(s)(3), "cannot use its values like this"),
    ],
)
def test_what_cannot_be_fused_is_a_clear_error(function, message):
    with pytest.raises(TypeError, match=message):
        culet.fuse(function)(*upload([A, 2.0]))


def test_bad_arguments_are_clear_errors():
    with pytest.raises(TypeError, match=r"formula.*not ndarray.*asarray"):
        formula(A, B)
    with pytest.raises(TypeError, match="missing 1 required"):
        formula(*upload([A]))
    with pytest.raises(ValueError, match="broadcast"):
        formula(*upload([A, B.T]))


def test_a_value_cannot_leave_its_function():
    kept = []
    culet.fuse(kept.append)(*upload([A]))
    with pytest.raises(TypeError, match="used outside that call"):
        kept[0] + 1


def test_a_numpy_function_made_of_ufuncs_is_fused():
    host = np.array([1 + 1j, -2j, -3], np.complex64)
    result = culet.fuse(lambda z: np.angle(z, deg=True))(gpuarray.to_gpu(host))
    np.testing.assert_allclose(result.get(), np.angle(host, deg=True), rtol=1e-6)
