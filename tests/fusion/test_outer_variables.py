"""What a fused function takes from outside is not kept once it has changed.

Most of these functions give numbers, which need no kernel.
"""

import enum
import functools
import warnings

import numpy as np
import pytest

import culet
from culet import gpuarray

pytestmark = pytest.mark.usefixtures("context")

Mode = enum.Enum("Mode", "FAST EXACT")
RATE = 2


def scaled(x, shift):
    return x * RATE + shift


class Model:
    def __init__(self, gain=1):
        self.gain = gain

    def apply(self, x):
        return self.amplify(x) * RATE

    def amplify(self, x):
        return sum(x * self.gain for _ in range(2))

    def __call__(self, x):
        return x * RATE * self.gain

    @property
    def fresh(self):
        return lambda x: x + 1


def assert_noticed(function, change, name):
    fused = culet.fuse(function)
    before = function(3)
    assert fused(3) == before
    change()
    assert function(3) != before
    with pytest.warns(RuntimeWarning, match=f"'{name}' changes"):
        assert fused(3) == function(3)
    with warnings.catch_warnings(action="error"):
        assert fused(3) == function(3)


def test_a_dtype_a_ufunc_and_an_axis_that_change():
    dtype, activation, axis = np.float32, np.negative, (0,)

    def function(a):
        return activation(a).astype(dtype).max(axis=axis)

    host = np.float32([[1, -2], [3, 4]])
    fused, a = culet.fuse(function), gpuarray.to_gpu(host)

    def check(name):
        with pytest.warns(RuntimeWarning, match=f"'{name}' changes"):
            np.testing.assert_array_equal(fused(a).get(), function(host), strict=True)

    fused(a)
    axis = (1,)
    check("axis")
    dtype = np.float64
    check("dtype")
    activation = np.abs
    check("activation")


@pytest.mark.parametrize(
    ("use", "first", "second"),
    [
        (lambda x, outer: outer(x), lambda x: x * 2, lambda x: x * 3),
        (lambda x, outer: outer(x), Model(1).apply, Model(2).apply),
        (lambda x, outer: x + (outer is Mode.FAST), Mode.FAST, Mode.EXACT),
        (lambda x, outer: x + (outer is None), None, Mode.EXACT),
        (lambda x, outer: x + sum(outer), range(3), range(4)),
        (lambda x, outer: x + sum(outer), (1,) * 1000, (2,) * 1000),
    ],
)
def test_any_other_object_in_its_place(use, first, second):
    outer = first

    def change():
        nonlocal outer
        outer = second

    assert_noticed(lambda x: use(x, outer), change, "outer")


@pytest.mark.parametrize(
    ("use", "outer", "change"),
    [
        (bool, {}, lambda outer: outer.update(z=1)),
        (sum, [1, 2], lambda outer: outer.__setitem__(0, 5)),
        (len, [0] * 1000, lambda outer: outer.pop()),
        (min, {1}, lambda outer: outer.symmetric_difference_update({1, 2})),
        (lambda outer: sum(outer["k"]), {"k": [1]}, lambda outer: outer["k"].append(1)),
        (sum, np.ones(3), lambda outer: outer.fill(2)),
    ],
)
def test_a_container_that_changes_in_place(use, outer, change):
    assert_noticed(lambda x: x + use(outer), lambda: change(outer), "outer")


def test_a_container_behind_its_method():
    options = {}
    assert_noticed(lambda x: x * options.get("k", 1), lambda: options.update(k=2), "options.get")


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(scaled, shift=1),
        functools.partial(culet.fuse(scaled), shift=1),
        Model().apply,
        Model(),
        lambda x: functools.partial(scaled, shift=1)(x),
    ],
)
def test_a_global_behind_any_callable(function, monkeypatch):
    fused = culet.fuse(function)
    before = fused(3)
    monkeypatch.setitem(globals(), "RATE", 5)
    with pytest.warns(RuntimeWarning, match="'RATE' changes; pass that as an argument"):
        assert fused(3) == function(3) != before


def test_an_attribute_of_self():
    first, second = Model(), Model()
    assert_noticed(first.apply, lambda: setattr(first, "gain", 4), "self.gain")
    assert_noticed(lambda x: first(x) + second(x), lambda: setattr(second, "gain", 4), "self.gain")


def test_what_is_equal_new_at_each_reading_or_changed_by_the_body_compiles_nothing_again():
    runs, model, weights, cycle = [], Model(), [1.5, 2.5], []
    cycle.append(cycle)

    @culet.fuse
    def function(x):
        runs.append(len(cycle))
        return model.fresh(model.apply(x)) * sum(weights)

    for _ in range(3):
        assert function(1) == function(1.0) == 20
        weights = [each + 0 for each in weights]
    assert runs == [1, 1]


def test_containers_are_not_opened_without_end():
    table = [0]
    table += [table] * 60
    assert_noticed(lambda x: x + len(table), table.pop, "table")
