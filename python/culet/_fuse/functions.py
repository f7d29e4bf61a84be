"""NumPy's functions whose versions for arrays need memory, written again for tracers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from culet._array import GPUArray
from culet._array._shapes import as_shape
from culet._array._ufuncs import UFUNCS
from culet._fuse.operators import REDUCTIONS
from culet._fuse.trace import HostValue
from culet._fuse.tracers import TracedArray, Tracer, convert, operand_of

_VIEWS = (np.transpose, np.matrix_transpose, np.swapaxes, np.squeeze, np.expand_dims)
_READ_ONLY_VIEWS = (np.broadcast_to, np.diagonal)
_REDUCERS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "any",
    np.logical_and: "all",
}


def _view(function: Callable[..., Any], a: TracedArray, *args: Any, **kwargs: Any) -> TracedArray:
    readonly = function in _READ_ONLY_VIEWS
    return a._by_numpy(lambda outline: function(outline, *args, **kwargs), readonly=readonly)


def _method(name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    if "correction" in kwargs:
        if kwargs.get("ddof", 0) != 0:
            raise ValueError("ddof and correction can't be provided simultaneously")
        kwargs["ddof"] = kwargs.pop("correction")
    return getattr(a, name)(*args, **kwargs)


def _reduce(name: str, a: TracedArray, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return a._trace_reduction(name, axis, dtype, **options)


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    return ufunc(a[(..., *[None] * b.ndim)], b, **options)


def _reshape(a: TracedArray, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    if copy is not False or order != "C":
        return (a.copy() if copy else a).reshape(shape, order=order)
    if (view := a._reshaped(shape)) is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return view


def _full_like(
    a: TracedArray, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> TracedArray:
    trace, dtype = a._trace, a.dtype if dtype is None else np.dtype(dtype)
    shape = a.shape if shape is None else as_shape(shape)
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    value = operand_of(trace, fill_value)
    if isinstance(fill_value, TracedArray):
        value = _view(np.broadcast_to, fill_value, shape)
    elif isinstance(value, HostValue) and isinstance(value.type, np.dtype):
        value = trace.evaluate(lambda number: np.asarray(number).astype(dtype)[()], value)
    result = convert(trace, value, dtype, shape, a._order(order) if len(shape) == a.ndim else None)
    result._storage.model = a._storage.model
    return result


def _filled_with(value: int, a: TracedArray, *args: Any, **kwargs: Any) -> TracedArray:
    return _full_like(a, value, *args, **kwargs)


def _along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def _concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> TracedArray:
    for each in arrays:
        if not isinstance(each, GPUArray):
            raise TypeError(f"concatenate takes GPUArrays, not {each.__class__.__name__}")
    if axis is None:
        arrays, axis = [each.reshape(-1) for each in arrays], 0
    first = next(each for each in arrays if isinstance(each, TracedArray))
    axis = normalize_axis_index(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for each in arrays:
        if (each.ndim, each.shape[:axis], each.shape[axis + 1 :]) != (first.ndim, before, after):
            raise ValueError(
                f"the shapes {first.shape} and {each.shape} differ in more than the axis {axis}"
            )
    dtype = np.result_type(*(each.dtype for each in arrays)) if dtype is None else dtype
    if not all(np.can_cast(each.dtype, dtype, "same_kind") for each in arrays):
        raise TypeError(f"cannot cast the arrays to {np.dtype(dtype)} with the rule 'same_kind'")
    shape = (*before, sum(each.shape[axis] for each in arrays), *after)
    result, start = _full_like(first, 0, dtype, shape=shape), 0
    for each in arrays:
        result[_along(axis, start, start + each.shape[axis])] = each
        start += each.shape[axis]
    return result


def _stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> TracedArray:
    return _concatenate([np.expand_dims(each, axis) for each in arrays], axis, dtype=dtype)


def _roll(a: TracedArray, shift: Any, axis: Any = None) -> TracedArray:
    if axis is None:
        return _roll(a.reshape(-1), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    result = a.copy("K")
    for steps, along in np.broadcast(shift, axes):
        if cut := -int(steps) % max(a.shape[along], 1):
            former, result = result, _full_like(a, 0)
            result[_along(along, None, -cut)] = former[_along(along, cut, None)]
            result[_along(along, -cut, None)] = former[_along(along, None, cut)]
    return result


def enter_functions() -> None:
    """Tell the tracers of them."""
    table, bind = Tracer._functions, functools.partial
    table.update({each: bind(_view, each) for each in (*_VIEWS, *_READ_ONLY_VIEWS)})
    table.update({getattr(np, name): bind(_method, name) for name in REDUCTIONS})
    table.update({(ufunc, "reduce"): bind(_reduce, name) for ufunc, name in _REDUCERS.items()})
    table.update({(each, "outer"): bind(_outer, each) for each in UFUNCS if each.nin == 2})
    table.update(
        {
            np.linalg.matrix_transpose: table[np.matrix_transpose],
            np.amin: table[np.min],
            np.amax: table[np.max],
            np.ravel: TracedArray.ravel,
            np.reshape: _reshape,
            np.full_like: _full_like,
            np.empty_like: bind(_filled_with, 0),
            np.zeros_like: bind(_filled_with, 0),
            np.ones_like: bind(_filled_with, 1),
            np.concatenate: _concatenate,
            np.stack: _stack,
            np.roll: _roll,
        }
    )
