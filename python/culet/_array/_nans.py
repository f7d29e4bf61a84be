"""NumPy's reductions that pass over NaNs, and `nan_to_num`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from culet import _driver
from culet._array import _math
from culet._array._creation import delivered
from culet._array._dispatch import implements, in_steps
from culet._array._mapped_reductions import reduce_mapped
from culet._array._reductions import accumulate
from culet._array._scratch import on_device
from culet._array._shapes import broadcast_to, from_pool, is_gpuarray, require_array
from culet._array._ufuncs import PREAMBLE, UFUNCS
from culet._base._dtypes import kind_of, limits_of
from culet._kernels._engine import Loop, elementwise
from culet._kernels._reduce_engine import FOLDS, Map, accumulation_dtype, reduce_map

if TYPE_CHECKING:
    from culet._array._types import GPUArray
    from culet._base._dtypes import DType

_IDENTITIES = {"sum": 0, "prod": 1}
_OF_TWO: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "min": np.fmin, "max": np.fmax}

for _name in ("mean", "var", "std", "min", "max", "argmin", "argmax"):
    _fold = FOLDS[_name]
    FOLDS[f"nan{_name}"] = _fold._replace(
        template=f"Nan{_fold.template}", words=_fold.words + 1, header="culet/nan_folds.cuh"
    )


def _may_be_nan(a: GPUArray) -> bool:
    return kind_of(a.dtype) in "fc"


@functools.cache
def _or_else(dtype: DType, value: int) -> Map:
    return Map((dtype,), dtype, f"out0 = in0 != in0 ? decltype(out0)({value}) : in0;")


def _reduce(name: str, a: GPUArray, **options: Any) -> GPUArray:
    require_array(f"nan{name}", a, a if options["out"] is None else options["out"])
    if not _may_be_nan(a):
        return getattr(a, name)(**options)  # type: ignore[no-any-return]
    if name in _IDENTITIES:
        return reduce_mapped(name, _or_else(a.dtype, _IDENTITIES[name]), a, **options)
    if name in ("mean", "var", "std"):
        for dtype in options["dtype"], getattr(options["out"], "dtype", None):
            if dtype is not None and kind_of(np.dtype(dtype)) not in "fc":
                raise TypeError("If a is inexact, then dtype and out must be inexact")
    return reduce_map(f"nan{name}", Map((a.dtype,), a.dtype), (a,), **options)


def _beside(a: GPUArray, operand: Any) -> GPUArray:
    """A `where` or a `mean`, on the device and in the shape of `a`."""
    return broadcast_to(operand if is_gpuarray(operand) else on_device(operand, a), a.shape)


def _selected(a: GPUArray, where: Any, otherwise: Any) -> GPUArray:
    """`a` with a value that changes no result in the places that `where` leaves out."""
    if where is True:
        return a
    mask = _beside(a, where)
    if mask.dtype != bool:
        raise TypeError(f"where must hold booleans, not {mask.dtype}")
    return _math.where(mask, a, otherwise)


def _resolve_replacement(types: tuple[Any, ...]) -> Loop:
    return Loop(types[:1] * 2, types[:1], "out0 = in0 != in0 ? in1 : in0;")


_replace_nans = elementwise("replace_nans", 2, 1, _resolve_replacement)


def _without_nans(name: str, a: GPUArray) -> GPUArray:
    return _replace_nans(a, _IDENTITIES[name]) if _may_be_nan(a) else a


def _starting_value(initial: Any, a: GPUArray, dtype: DType, out: GPUArray | None) -> GPUArray:
    """`initial` on the device. Raises what NumPy does for a number that does not fit."""
    if not is_gpuarray(initial):
        number, initial = initial, np.empty((), dtype)
        initial[()] = number
    start = on_device(initial, a, dtype)
    if out is None:
        return start
    return start.astype(out.dtype, copy=False).astype(dtype, copy=False)  # NumPy begins in `out`


def _total_from(
    name: str, a: GPUArray, initial: Any, dtype: Any, out: Any, **axes: Any
) -> GPUArray:
    """A sum or a product, which is rounded to 16 bits or to `out` only when `initial` is in it."""
    dtype = None if dtype is None else np.dtype(dtype)
    own = wide = accumulation_dtype(a.dtype, dtype, None if out is None else out.dtype)
    if kind_of(own) == "f" and own.itemsize == 2:
        a = a if a.dtype == own else _without_nans(name, a).astype(own)
        wide = np.dtype(np.float32)
    total = _reduce(name, a, dtype=wide, out=None, **axes)
    start = _starting_value(initial, a, own, out).astype(wide, copy=False)
    UFUNCS[_OF_TWO[name]](total, start, out=total)
    return delivered(total.astype(own, copy=False), out, "unsafe")


def _extreme_from(
    name: str, a: GPUArray, initial: Any, where: Any, out: Any, **axes: Any
) -> GPUArray:
    """A least or a greatest value, which is narrowed to `out` only when `initial` is in it."""
    if initial is None:
        raise ValueError(f"nan{name} has no identity, so with where it needs initial")
    dtype = a.dtype if out is None else np.promote_types(a.dtype, out.dtype)
    start = _starting_value(initial, a, dtype, out)
    if a.size == 0:
        return delivered(a.sum(dtype=dtype, **axes).fill(start), out, "unsafe")
    extreme = _reduce(name, _selected(a, where, start), out=None, **axes).astype(dtype, copy=False)
    UFUNCS[_OF_TWO[name]](extreme, start, out=extreme)
    return delivered(extreme, out, "unsafe")


@in_steps
def _reduce_from(name: str, a: GPUArray, initial: Any, where: Any, **options: Any) -> GPUArray:
    """A sum, a product or an extreme, with NumPy's `initial` and `where`."""
    require_array(f"nan{name}", a, a if options["out"] is None else options["out"])
    if np.ndim(initial) > 0:
        raise ValueError(f"initial must be a scalar, but has the shape {np.shape(initial)}")
    if name not in _IDENTITIES:
        return _extreme_from(name, a, initial, where, **options)
    a = _selected(a, where, a.dtype.type(_IDENTITIES[name]))
    if initial is None:
        return _reduce(name, a, **options)
    return _total_from(name, a, initial, **options)


@in_steps
def _reduce_among(name: str, a: GPUArray, where: Any, mean: Any, **options: Any) -> GPUArray:
    """A mean or a spread, with NumPy's `where` and `mean`."""
    require_array(f"nan{name}", a)
    a = a if _may_be_nan(a) else a.astype(np.float64)
    a = _selected(a, where, a.dtype.type(np.nan))
    if mean is None:
        return _reduce(name, a, **options)
    dtype, ddof, out = map(options.pop, ("dtype", "ddof", "out"))
    is_number = a == a
    squares = abs((a - _beside(a, mean)).astype(a.dtype, copy=False)) ** 2
    total = _math.where(is_number, squares, 0).sum(dtype=dtype, **options)
    freedom = is_number.sum(**options) - ddof
    variance = _math.where(freedom > 0, total / freedom, np.nan)
    result = (variance if name == "var" else variance**0.5).astype(total.dtype, copy=False)
    return delivered(result, out)


def _enter_total(name: str) -> None:
    @implements(getattr(np, f"nan{name}"))
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        options = {"axis": axis, "dtype": dtype, "out": out, "keepdims": keepdims}
        if initial is None and where is True:
            return _reduce(name, a, **options)
        return _reduce_from(name, a, initial, where, **options)


@implements(np.nanmean)
def _nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    options = {"axis": axis, "dtype": dtype, "out": out, "keepdims": keepdims}
    if where is True:
        return _reduce("mean", a, **options)
    return _reduce_among("mean", a, where, None, **options)


def _enter_spread(name: str) -> None:
    @implements(getattr(np, f"nan{name}"))
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = ddof if correction is None else correction
        options = {"axis": axis, "dtype": dtype, "out": out, "ddof": ddof, "keepdims": keepdims}
        if mean is None and where is True:
            return _reduce(name, a, **options)
        return _reduce_among(name, a, where, mean, **options)


def _enter_extreme(name: str) -> None:
    @implements(getattr(np, f"nan{name}"))
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if initial is None and where is True:
            return _reduce(name, a, axis=axis, out=out, keepdims=keepdims)
        return _reduce_from(name, a, initial, where, axis=axis, out=out, keepdims=keepdims)

    @implements(getattr(np, f"nanarg{name}"))
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        if not _may_be_nan(a):
            return _reduce(f"arg{name}", a, axis=axis, out=out, keepdims=keepdims)
        _driver.refuse_in_capture("checking for a slice of nothing but NaNs")
        source = a if out is None else from_pool(a)
        result = _reduce(f"arg{name}", source, axis=axis, out=None, keepdims=keepdims)
        if result.size and int(from_pool(result).min()) < 0:
            raise ValueError("All-NaN slice encountered")
        return delivered(result, out, "unsafe")


def _enter_running(name: str) -> None:
    @implements(getattr(np, f"nancum{name}"))
    @in_steps
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return accumulate(f"cum{name}", _without_nans(name, a), axis, dtype, out)


for _name in "sum", "prod":
    _enter_total(_name)
    _enter_running(_name)
_enter_spread("var")
_enter_spread("std")
_enter_extreme("min")
_enter_extreme("max")


def _resolve_nan_to_num(types: tuple[Any, ...]) -> Loop:
    part = np.empty(0, types[0]).real.dtype
    value = "{finite(in0.real()), finite(in0.imag())}" if types[0].kind == "c" else "finite(in0)"
    body = (
        "auto finite = [=](auto x) {"
        "return ufunc::is_inf(x) ? x > 0 ? in2 : in3 : x != x ? in1 : x; };"
        f"out0 = {value};"
    )
    return Loop((types[0], part, part, part), types[:1], body, PREAMBLE)


_nan_to_num = elementwise("nan_to_num", 4, 1, _resolve_nan_to_num)


@implements(np.nan_to_num)
def nan_to_num(
    x: GPUArray, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> GPUArray:
    """Replace NaNs, by default with 0, and infinities, by default with the largest numbers."""
    if not _may_be_nan(x):
        return x.copy("K") if copy else x
    largest = float(limits_of(x.dtype).max)
    ends = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _nan_to_num(x, nan, *ends, out=None if copy else x)
