"""NumPy's own functions, called on GPUArrays. What `_dispatch` does not list is a TypeError."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import culet
from culet import _driver
from culet._array import (
    _creation,
    _exchange,
    _indexing,
    _math,
    _reductions,
    _shapes,
)
from culet._array._attributes import context_of
from culet._array._devices import context_for, to_device
from culet._array._dispatch import FUNCTIONS, in_steps, lacking
from culet._array._ufuncs import UFUNCS, operation
from culet._driver import ArrayBase

if TYPE_CHECKING:
    from culet._array._gpuarray import GPUArray

_PLAIN = frozenset({float, int, type(None)})

_REDUCERS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _reductions.sum,
    np.multiply: _reductions.prod,
    np.maximum: _reductions.max,
    np.minimum: _reductions.min,
    np.logical_or: _reductions.any,
    np.logical_and: _reductions.all,
}


@functools.cache
def implemented() -> dict[Any, Callable[..., Any]]:
    """The whole table. These modules enter themselves, and importing culet leaves them out."""
    from culet._array import (  # noqa: F401
        _differences,
        _fft,
        _histograms,
        _matrices,
        _nans,
        _padding,
        _products,
        _quantiles,
        _scatter,
        _searching,
        _sets,
        _sorting,
    )

    return FUNCTIONS


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether the type implements one of NumPy's protocols in its own way, and so gets a turn."""
    if kind in _PLAIN or issubclass(kind, ArrayBase):
        return False
    default = getattr(np.ndarray, protocol)
    return getattr(kind, protocol, default) is not default


def call_ufunc(_: GPUArray, /, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Serve `__array_ufunc__`."""
    operands = (*inputs, *options.get("out", ()), options.get("where")) if options else inputs
    for operand in operands:
        if _is_foreign(type(operand), "__array_ufunc__"):
            return NotImplemented
    if method == "__call__" and ufunc in UFUNCS:
        return call_on_device(ufunc, inputs, **options) if options else UFUNCS[ufunc](*inputs)
    if method == "outer" and ufunc in UFUNCS and all(isinstance(x, ArrayBase) for x in inputs):
        first, second = inputs
        return call_on_device(ufunc, (first[(..., *[None] * second.ndim)], second), **options)

    if "out" in options:
        (options["out"],) = options["out"]
    if (ufunc, method) in implemented():
        return _serve((ufunc, method), f"{ufunc.__name__}.{method}", inputs, options)
    _refuse_lacking_options(f"{ufunc.__name__}.{method}", options)
    if options.get("dtype") is None:
        options.pop("dtype", None)
    if method == "reduce" and ufunc in _REDUCERS:
        return _REDUCERS[ufunc](*inputs, **{"axis": 0, **options})
    if method == "accumulate" and ufunc is np.add:
        # NumPy refuses axis=None, but culet 0.1.0 flattened the array, and so this does.
        return _reductions.cumsum(*inputs, **{"axis": 0, **options})
    raise lacking(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")


def call_on_device(
    ufunc: np.ufunc,
    inputs: Any,
    out: Any = None,
    dtype: Any = None,
    casting: str = "same_kind",
    **others: Any,
) -> Any:
    """Call a ufunc that the device has, with NumPy's keywords."""
    defaults = {"where": True, "order": "K", "subok": True}
    for name, value in others.items():
        if isinstance(value, ArrayBase | np.ndarray) or value != defaults.get(name):
            raise lacking(f"{ufunc.__name__}({name}=...)")
    dtype = None if dtype is None else np.dtype(dtype)
    return operation(ufunc, dtype, casting)(*inputs, out=out)


def call_function(
    array: GPUArray, function: Any, types: Iterable[type], args: Any, kwargs: Any
) -> Any:
    """Serve `__array_function__`."""
    if any(_is_foreign(kind, "__array_function__") for kind in types):
        return NotImplemented
    if function in _CREATORS:
        with context_for(kwargs.pop("device", None), array):
            return _serve(function, function.__name__, args, kwargs)
    if function not in implemented():
        raise lacking(f"{function.__module__}.{function.__name__}")
    return _serve(function, function.__name__, args, kwargs)


def _serve(key: Any, name: str, args: Any, kwargs: Any) -> Any:
    """Call our function. If it does not take these arguments, raise in the name of NumPy's."""
    try:
        return FUNCTIONS[key](*args, **kwargs)
    except TypeError:
        import inspect

        try:
            inspect.signature(FUNCTIONS[key]).bind(*args, **kwargs)
        except TypeError as error:
            name = name.removesuffix(".__call__")
            raise lacking(f"numpy.{name} with these arguments ({error})") from None
        raise


# ---- Adapters, for where NumPy's signature is not ours ----


def _refuse_lacking_options(name: str, options: dict[str, Any]) -> None:
    """Those of NumPy's reductions that only their `nan*` forms have on the device."""
    for option in options.keys() & {"initial", "mean", "where"}:
        raise lacking(f"numpy.{name}({option}=...)")


def _method(name: str) -> Callable[..., Any]:
    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        _shapes.require_array(name, a)
        if kwargs:
            _refuse_lacking_options(name, kwargs)
        return getattr(a, name)(*args, **kwargs)

    return call


def _spread(name: str) -> Callable[..., Any]:
    """For var and std, whose `correction` is another name for `ddof`."""
    method = _method(name)

    def call(*args: Any, **kwargs: Any) -> Any:
        if "correction" in kwargs:
            if kwargs.get("ddof", 0) != 0:
                raise ValueError("ddof and correction can't be provided simultaneously")
            kwargs["ddof"] = kwargs.pop("correction")
        return method(*args, **kwargs)

    return call


def _truth(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, out=None, keepdims=False: reduce(
        a, axis=axis, out=out, keepdims=keepdims
    )


def _of_dtypes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that looks only at its arguments' dtypes."""
    return lambda *args, **kwargs: function(
        *(np.empty(0, x.dtype) if isinstance(x, ArrayBase) else x for x in args), **kwargs
    )


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("either both or neither of x and y should be given")
    return _math.where(condition, *choices) if choices else _indexing.nonzero(condition)


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    """NumPy refuses a mixture of the two spellings, which culet 0.1.0 took."""
    return _math.clip(a, min if a_min is None else a_min, max if a_max is None else a_max, out)


def _angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


def _reshape(a: GPUArray, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    if copy:
        return a.copy(_shapes.order_of(a) if order == "A" else order).reshape(shape, order=order)
    if copy is None or a.size <= 1:
        return a.reshape(shape, order=order)
    shape = _shapes._complete(_shapes.as_shape(shape), a.size)
    strides = _shapes._strides_without_copy(a, shape, _shapes._reading_order(a, order))
    if strides is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return _driver.array_view(a, shape, strides)


def _astype(x: GPUArray, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    moved = x if device is None else to_device(x, device)
    return moved.astype(dtype, copy=copy and moved is x)


def _like(make: Callable[..., Any]) -> Callable[..., Any]:
    """For `zeros_like` and its kin, which may be given another shape or device."""

    def call(
        a: GPUArray,
        dtype: Any = None,
        order: str = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Any:
        if shape is None and (device is None or context_for(device, a) == context_of(a)):
            return make(a, dtype=dtype, order=order)
        model = np.broadcast_to(np.empty((), a.dtype), a.shape if shape is None else shape)
        if order in (None, "K", "k", "A", "a"):
            order = _shapes.order_of(a) if order in ("A", "a") or model.ndim == a.ndim else "C"
        with context_for(device, a):
            return make(model, dtype=dtype, order=order)

    return call


def _full_like(a: GPUArray, fill_value: Any, *args: Any, **options: Any) -> Any:
    return _like(functools.partial(_creation.full_like, fill_value=fill_value))(a, *args, **options)


def _copyto(dst: Any, src: Any, casting: Any = "same_kind") -> None:
    _shapes.require_array("copyto", dst)
    if type(src) in (int, float, complex):
        source = np.result_type(dst.dtype, src)
    else:
        source = (src if isinstance(src, ArrayBase) else np.asarray(src)).dtype
    if not np.can_cast(source, dst.dtype, casting):
        raise TypeError(f"cannot cast {source} to {dst.dtype} with the rule '{casting}'")
    _driver.array_assign(dst, src)


def _isclose(
    a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Any:
    for operand in (a, b):
        if isinstance(operand, Sequence):
            _shapes.require_array("isclose", operand)
    b = b * 1.0 if np.result_type(b).kind in "iub" else b
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if np.shape(a1) != np.shape(a2):
        return False
    equal = a1 == a2
    if isinstance(equal, bool):  # one is no value, as None is not
        return equal
    return bool((equal | (a1 != a1) & (a2 != a2) if equal_nan else equal).all())


_METHODS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax", "cumsum")

FUNCTIONS |= {
    **{getattr(np, name): _method(name) for name in (*_METHODS, "take", "nonzero")},
    np.var: _spread("var"),
    np.std: _spread("std"),
    np.amin: _method("min"),
    np.amax: _method("max"),
    np.any: _truth(_reductions.any),
    np.all: _truth(_reductions.all),
    np.count_nonzero: in_steps(
        lambda a, axis=None, *, keepdims=False: (a != 0).sum(axis, keepdims=keepdims)
    ),
    # Questions
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(np.broadcast_to(0, a.shape), axis),
    np.result_type: _of_dtypes(np.result_type),
    np.can_cast: _of_dtypes(np.can_cast),
    np.iscomplexobj: _of_dtypes(np.iscomplexobj),
    np.isrealobj: _of_dtypes(np.isrealobj),
    np.may_share_memory: lambda a, b: (
        isinstance(a, ArrayBase) and isinstance(b, ArrayBase) and _driver.array_overlap(a, b)
    ),
    # Shapes
    np.reshape: _reshape,
    np.ravel: _shapes.ravel,
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.swapaxes: _shapes.swapaxes,
    np.squeeze: _shapes.squeeze,
    np.expand_dims: _shapes.expand_dims,
    np.broadcast_to: _shapes.broadcast_to,
    # New arrays
    np.copy: lambda a, order="K": a.copy(order),
    np.copyto: _copyto,
    np.save: lambda file, arr, *args, **kwargs: np.save(file, arr.get(), *args, **kwargs),
    np.astype: _astype,
    np.empty_like: lambda prototype, *args, **options: _like(_creation.empty_like)(
        prototype, *args, **options
    ),
    np.zeros_like: _like(_creation.zeros_like),
    np.ones_like: _like(_creation.ones_like),
    np.full_like: _full_like,
    # Elements
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.angle: in_steps(_angle),
    np.where: _where,
    np.clip: _clip,
    np.round: _math.round,
    np.around: _math.round,
    np.flatnonzero: in_steps(lambda a: _indexing.nonzero(a.ravel())[0]),
    np.isclose: in_steps(_isclose),
    np.allclose: in_steps(lambda *args, **kwargs: bool(_isclose(*args, **kwargs).all())),
    np.array_equal: in_steps(_array_equal),
}

#: Those that come here because they were given `like=`. They work in that array's context.
_CREATORS: dict[Any, Callable[..., Any]] = {
    np.empty: lambda shape, dtype=float, order="C": _driver.array_allocate(
        shape, np.dtype(dtype), order=order
    ),
    np.zeros: lambda shape, dtype=float, order="C": _creation.zeros(
        shape, np.dtype(dtype), order=order
    ),
    np.ones: lambda shape, dtype=None, order="C": _creation.ones(shape, dtype, order=order),
    np.full: lambda shape, fill_value, dtype=None, order="C": _creation.full(
        shape, fill_value, dtype, order=order
    ),
    np.eye: lambda N, M=None, k=0, dtype=float, order="C": culet._array._matrices.eye(
        N, M, k, np.dtype(dtype), order
    ),
    np.arange: lambda start=None, stop=None, step=None, dtype=None: _creation.arange(
        start, stop, step, dtype
    ),
    np.asarray: lambda a, dtype=None, *, copy=None: _exchange.asarray(a, dtype, copy=copy),
}
FUNCTIONS |= _CREATORS
