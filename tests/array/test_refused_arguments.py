"""Arguments that NumPy refuses: those that culet refuses too, and those that 0.1.0 took."""

import numpy as np
import pytest

import culet
from culet import gpuarray


@pytest.mark.parametrize("width", [0, 1])
@pytest.mark.parametrize(
    ("constant", "error"),
    [
        (np.nan, ValueError),
        ((0, np.nan), ValueError),
        (np.inf, OverflowError),
        (1e30, OverflowError),
    ],
)
def test_integers_are_not_padded_with_what_they_cannot_hold(constant, error, width, pair):
    for array in pair(3, np.int32):
        with pytest.raises(error):
            np.pad(array, width, constant_values=constant)


def test_a_constant_is_converted_as_numpy_does(pair, same):
    host, array = pair((2, 3), np.int32)
    constants = [(1.5, -2.5), (7, 8)]
    expected = np.pad(host, 1, constant_values=constants)
    same(np.pad(array, 1, constant_values=constants), expected)
    same(np.pad(array, 1, constant_values=gpuarray.to_gpu(np.int32(constants))), expected)


def test_running_products_have_one_axis(pair, same):
    for array in pair((2, 3)):
        with pytest.raises(ValueError, match="accumulate does not allow multiple axes"):
            np.multiply.accumulate(array, axis=None)
    host, array = pair(3)
    same(np.multiply.accumulate(array, axis=None), np.multiply.accumulate(host, axis=None))


@pytest.mark.parametrize(
    "make",
    [
        gpuarray.empty_like,
        gpuarray.zeros_like,
        gpuarray.ones_like,
        lambda model: gpuarray.full_like(model, 2),
    ],
)
def test_a_list_is_no_model_for_an_array(make):
    with pytest.raises(TypeError, match="must be a GPUArray or a NumPy array, not list"):
        make([1])


@pytest.mark.parametrize("axis", [np.float64, np.dtype("f4"), 1.5])
def test_an_axis_of_another_type_is_named(axis, pair):
    host, array = pair((2, 3))
    with pytest.raises(TypeError):
        host.sum(axis)
    with pytest.raises(TypeError, match=r"sum\(\) cannot take .* as its axis"):
        array.sum(axis)


def test_a_dtype_in_the_place_of_an_axis_has_a_remedy(pair):
    with pytest.raises(TypeError, match="pass dtype= by keyword"):
        pair(3)[1].sum(np.float64)


def test_what_the_first_release_took_still_works(pair, same):
    host, array = pair((2, 3))
    same(np.clip(array, 2, 5, min=3), np.clip(host, 2, 5))
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # which gave clip this parameter
        same(np.clip(array, 2, max=5), np.clip(host, 2, 5))
    same(np.add.accumulate(array, axis=None), np.cumsum(host))
    same(gpuarray.arange(3, dtype=bool), np.arange(3).astype(bool))


def _set_all(array, value):
    array[:] = value


def _fill(array, value):
    array.fill(value)


def _set_field(array, value):
    array.view([("only", array.dtype)])["only"] = value


@pytest.mark.parametrize("assign", [_set_all, _fill, _set_field])
def test_a_numpy_scalar_that_does_not_fit_is_cast_with_a_warning(assign, pair):
    host, array = pair(3, np.int8)
    with pytest.raises(OverflowError):
        assign(host, np.uint8(200))
    with pytest.raises(OverflowError):
        culet.fuse(_set_all)(array, np.uint8(200))
    for value, stored in [(np.uint8(200), -56), (np.int64(2**40 + 1), 1)]:
        with pytest.warns(RuntimeWarning, match=rf"\({value}\) does not fit in int8"):
            assign(array, value)
        assert array.tolist() == [stored] * 3


@pytest.mark.filterwarnings("error")
def test_a_scalar_that_numpy_assigns_is_not_warned_of(pair, same):
    for dtype, value in [("i1", np.int64(-128)), ("i1", np.float32(127.5)), ("u1", np.int64(-1))]:
        host, array = pair(3, dtype)
        host[:] = array[:] = value
        same(array, host)
    host, array = pair(3, np.int8)
    with pytest.raises(RuntimeWarning, match="does not fit"):
        array[:] = np.float32(128)
    same(array, host)


@pytest.mark.parametrize("assign", [_set_all, _fill])
def test_a_fused_function_warns_of_a_constant_that_does_not_fit(assign, pair):
    array = pair(3, np.int8)[1]
    with pytest.warns(RuntimeWarning, match="does not fit in int8"):
        culet.fuse(lambda a: assign(a, np.uint8(200)))(array)
    assert array.tolist() == [-56] * 3


@pytest.mark.filterwarnings("error")
def test_what_casts_a_scalar_in_numpy_does_so_quietly(pair, same):
    host, array = pair(3, np.int8)
    same(np.full_like(array, np.uint8(200)), np.full_like(host, np.uint8(200)))
    same(culet.fuse(lambda a: np.full_like(a, np.uint8(200)))(array), np.int8([-56] * 3))
    fused = culet.fuse(lambda a, number: np.full_like(a, number))
    for number in np.uint8([200, 7, 255]):
        same(fused(array, number), np.full_like(host, number))
    for each in host, array:
        np.copyto(each[1:], np.uint8(200), casting="unsafe")
    same(array, host)
