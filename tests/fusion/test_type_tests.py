"""A fused function that asks what its arguments are takes the branch that it would unfused."""

import numbers

import numpy as np
import pytest

import culet
from culet import gpuarray

pytestmark = pytest.mark.usefixtures("context")

QUESTIONS = [
    np.isscalar,
    lambda x: isinstance(x, float),
    lambda x: isinstance(x, int),
    lambda x: isinstance(x, np.floating),
    lambda x: isinstance(x, numbers.Real),
    lambda x: isinstance(x, gpuarray.GPUArray),
    lambda x: isinstance(x, np.ndarray),
    lambda x: hasattr(x, "dtype"),
    lambda x: hasattr(x, "get"),
    lambda x: hasattr(x, "item"),
    lambda x: hasattr(x, "fill"),
    lambda x: hasattr(x, "__dlpack__"),
    lambda x: getattr(x, "dtype", None) == np.float32,
]


def answers(*values):
    return [bool(ask(each)) for each in values for ask in QUESTIONS]


def test_arguments_and_what_comes_of_them_pass_for_their_types():
    def function(a, s):
        return answers(a, s, s * 2.5, s == 1)

    fused, a = culet.fuse(function), gpuarray.empty(2, np.float32)
    for scalar in (2, 2.5, 1j, np.float32(2), np.float64(2), np.int8(2)):
        assert fused(a, scalar) == function(a, scalar)


def test_only_a_numpy_scalar_has_a_shape():
    fused = culet.fuse(lambda s: [getattr(s, "ndim", None), hasattr(s, "shape")])
    assert fused(np.float32(2)) == [0, True]
    assert fused(2.0) == [None, False]


@pytest.mark.parametrize("name", ["gpudata", "strides", "__cuda_array_interface__"])
def test_an_attribute_that_is_not_known_does_not_pass_for_absent(name):
    with pytest.raises(TypeError, match=f"cannot use the attribute '{name}'"):
        culet.fuse(lambda a: hasattr(a, name))(gpuarray.empty(2, np.float32))


def test_culet_itself_is_not_misled():
    inner = culet.fuse(lambda a, flag: gpuarray.mean(a * flag))
    outer = culet.fuse(lambda a, s: inner(a + 1, flag=s > 0))
    host = np.float32([1, 2])
    a = gpuarray.to_gpu(host)
    assert inner(a, flag=True).item() == host.mean()
    assert outer(a, 3).item() == (host + 1).mean()
