"""The GPUArray class. Its operators, slicing and attributes are those of its base, in C."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import culet
from culet import _driver, driver
from culet._array import (
    _creation,
    _devices,
    _exchange,
    _indexing,
    _math,
    _numpy_functions,
    _printing,
    _rearranging,
    _reductions,
    _shapes,
    _ufuncs,
)
from culet._array._attributes import Flags, assignable, context_of
from culet._base import _warnings
from culet._base._pickles import check_format
from culet.driver._pickling import ensure_context

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from culet._array._types import Operand, StreamLike

    # `culet.gpuarray` adds these to the class, and type checkers learn of them here.
    from culet._compat.arrays import LegacyMethods as _AddedMethods
else:
    _AddedMethods = object


def _described(
    method: Any, function: Callable[..., GPUArray], positional: Sequence[str]
) -> Callable[..., GPUArray]:
    """Give a method the name, the parameters and the text of the function that it calls."""
    signature = inspect.signature(function)
    array, *rest = signature.parameters.values()
    method.__signature__ = signature.replace(
        parameters=[
            array.replace(name="self", annotation=array.empty),
            *(signature.parameters[name].replace(kind=array.kind) for name in positional),
            *(p.replace(kind=p.KEYWORD_ONLY) for p in rest if p.name not in positional),
        ]
    )
    method.__name__, method.__qualname__ = function.__name__, f"GPUArray.{function.__name__}"
    method.__doc__ = function.__doc__
    return method  # type: ignore[no-any-return]


def _reduction(name: str, *positional: str) -> Callable[..., GPUArray]:
    """A method that takes NumPy's positional arguments, for the function of the same name."""
    reduce: Callable[..., GPUArray] = getattr(_reductions, name)

    def method(self: GPUArray, *args: Any, **options: Any) -> GPUArray:
        if len(args) > len(positional):
            raise TypeError(f"{name}() takes at most {len(positional)} positional arguments")
        named = dict(zip(positional, args, strict=False)) if args else {}
        return reduce(self, **named, **options)

    return _described(method, reduce, positional)


def _truth(name: str) -> Callable[..., GPUArray]:
    """A method whose first argument is NumPy's axis, or else PyCUDA's stream."""
    reduce: Callable[..., GPUArray] = getattr(_reductions, name)

    def method(self: GPUArray, stream: Any = None, allocator: Any = None, **options: Any) -> Any:
        if isinstance(stream, int | np.integer | tuple):
            stream, options = None, {"axis": stream, **options}
        return reduce(self, stream, allocator, **options)

    return _described(method, reduce, ("stream", "allocator"))


class _DefaultOrder(str):
    """An order that the caller did not give."""


_STANDARD_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_C_BY_DEFAULT = _DefaultOrder("C")
_has_warned_of_copy = False


def _warn_if_copy_loses_fortran_order(array: GPUArray) -> None:
    """Once, for a PyCUDA program. One that copies a transposition is taken to want C order."""
    global _has_warned_of_copy
    is_fortran = _shapes.order_of(array) == "F" and not array._from_c_order
    if is_fortran and "pycuda" in sys.modules and not _has_warned_of_copy:
        _warnings.warn(
            "copy() gives C order, as NumPy's does, where PyCUDA kept this array's Fortran order; "
            'pass order="F" to keep it, or order="C"',
            UserWarning,
        )
        _has_warned_of_copy = True


class GPUArray(_driver.ArrayBase, _AddedMethods):
    """An array in device memory that computes as NumPy does.

    Calling the class gives an array whose elements are not set, or one over existing memory.
    `to_gpu` makes one from host data.

    Args:
        shape: The length of each axis, or one length.
        dtype: The type of the elements; by default float64.
        allocator: A callable from a number of bytes to memory; by default the built-in pool.
        base: An object to keep alive as long as the array, such as the owner of `gpudata`.
        gpudata: An allocation or an address. The array lies there, and allocates nothing.
        strides: The step along each axis, in bytes; by default those of `order`.
        order: "C" or "F".

    Raises:
        ValueError: A length is negative, or the array reaches beyond the allocation in `gpudata`.
        TypeError: The dtype holds Python objects.

    Example:
        >>> a = gpuarray.GPUArray((2, 2), np.float32).fill(1)
        >>> a[0] += 2
        >>> (a * a).tolist()
        [[9.0, 9.0], [1.0, 1.0]]
    """

    __module__ = "culet.gpuarray"

    @property
    def flags(self) -> Flags:
        """`c_contiguous`, `f_contiguous`, `forc` and `writeable`."""
        flags: Flags | None = self._cached_flags
        if flags is None:
            flags = Flags(self._c_contiguous, self._f_contiguous, not self._readonly, self)
            self._cached_flags = flags
        return flags

    @flags.setter
    def flags(self, flags: Any) -> None:
        own = self.flags
        own.c_contiguous, own.f_contiguous = flags.c_contiguous, flags.f_contiguous
        own.forc = own.c_contiguous or own.f_contiguous

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[GPUArray]: ...  # a slot without a method: see array.c

    else:
        context = assignable(context_of)

    device = assignable(_devices.device_of)

    # ---- To and from the host ----

    def get(
        self,
        ary: NDArray[Any] | None = None,
        pagelocked: bool = False,
        async_: bool = False,
        stream: StreamLike = None,
        **kwargs: bool,
    ) -> NDArray[Any]:
        """Copy the elements to a new host array, or into `ary`, and return that.

        Args:
            ary: An ndarray of the same size and dtype. As in PyCUDA, it may also be a GPUArray.
            pagelocked: Whether a new host array is in page-locked memory.
            async_: Whether to return before a copy to page-locked memory has finished.
            stream: Where it is queued; by default the current stream.
            **kwargs: Only `async`, the former name of `async_`.

        Raises:
            ValueError: `ary` has another size or dtype.
            TypeError: `ary` is no array.

        Example:
            >>> gpuarray.arange(3).get()
            array([0, 1, 2])
        """
        blocking = not (_legacy_async(kwargs) if kwargs else async_)
        if ary is None and not pagelocked:
            return _driver.array_download(self, None, stream, blocking)
        if ary is None:
            ary = driver.pagelocked_empty(self.shape, self.dtype, _shapes.order_of(self))
        if isinstance(ary, GPUArray):
            GPUArray.set(ary, self, not blocking, stream)
            return ary
        if not isinstance(ary, np.ndarray):
            raise TypeError(f"get() writes into an ndarray or a GPUArray, not {type(ary).__name__}")
        target = self._match(ary)
        if target is not ary and not np.may_share_memory(target, ary) and ary.size:
            raise ValueError(f"ary has gaps, so it must have the array's shape, {self.shape}")
        _driver.array_download(self, target, stream, blocking)
        return ary

    def get_async(self, stream: StreamLike = None, ary: NDArray[Any] | None = None) -> NDArray[Any]:
        """As `get`. If `ary` is page-locked, it holds the values once the stream has caught up.

        Args:
            stream: Where it is queued; by default the current stream.
            ary: The array to copy into; by default a new one, for which it waits.

        Raises:
            ValueError: `ary` has another size or dtype.
        """
        return self.get(ary, async_=True, stream=stream)

    def set(
        self,
        ary: ArrayLike | GPUArray,
        async_: bool = False,
        stream: StreamLike = None,
        **kwargs: bool,
    ) -> None:
        """Copy in a host array, or a GPUArray of any context, of the same size and dtype.

        Args:
            ary: The values. If its shape differs, the elements are paired in memory order.
            async_: Whether to return without waiting, as `set_async` does.
            stream: Where it is queued; by default the current stream.
            **kwargs: Only `async`, the former name of `async_`.

        Raises:
            ValueError: `ary` has another size or dtype, or this array is read-only.

        Example:
            >>> a = gpuarray.empty(2, np.float64)
            >>> a.set(np.array([1.5, 2.5]))
            >>> a.tolist()
            [1.5, 2.5]
        """
        blocking = not (_legacy_async(kwargs) if kwargs else async_)
        if not isinstance(ary, GPUArray):
            _driver.array_upload(self, self._match(np.asarray(ary)), stream, blocking)
        elif context_of(ary) == context_of(self):
            _driver.array_assign(self, self._match(ary), stream, blocking)
        else:
            self._set_from_peer(self._match(ary), stream)

    def _set_from_peer(self, source: GPUArray, stream: StreamLike) -> None:
        order = _shapes.order_of(self)
        source = _shapes.from_pool(source).astype(self.dtype, order=order, copy=False)
        is_direct = (self._c_contiguous or self._f_contiguous) and not self._readonly
        target = (
            self if is_direct else _driver.array_allocate(self.shape, self.dtype, None, order, self)
        )
        if self.size:
            _driver.memcpy_peer(target, source, self.size * self.itemsize)
        _driver.array_assign(self, target, stream)

    def set_async(self, ary: ArrayLike | GPUArray, stream: StreamLike = None) -> None:
        """As `set`, but without waiting. Leave a page-locked source as it is until it was read.

        Args:
            ary: The values, as for `set`.
            stream: Where it is queued; by default the current stream.

        Raises:
            ValueError: `ary` has another size or dtype, or this array is read-only.
        """
        self.set(ary, async_=True, stream=stream)

    def _match(self, other: Any) -> Any:
        """The other side of a copy in this array's shape, pairing the two in memory order."""
        if other.dtype != self.dtype and not np.can_cast(other.dtype, self.dtype, "equiv"):
            raise ValueError(
                f"the GPUArray holds {self.dtype} and the other array {other.dtype}; "
                "convert one with astype()"
            )
        if other.shape == self.shape:
            return other
        if other.size != self.size:
            raise ValueError(f"cannot copy between the shapes {self.shape} and {other.shape}")
        return other.ravel("A").reshape(self.shape, order=_shapes.order_of(self))

    to_device = _devices.to_device

    def item(self, *index: Any) -> Any:
        """One element as a Python value: the only one, or that at a flat or a full index.

        Args:
            *index: Nothing, a position in C order, or an integer for each axis.

        Raises:
            ValueError: It does not pick exactly one element.
            IndexError: It is out of range.
        """
        if len(index) == 1 and not isinstance(index[0], tuple):
            flat = operator.index(index[0])
            if not -self.size <= flat < self.size:
                raise IndexError(f"index {flat} is out of bounds for size {self.size}")
            index = np.unravel_index(flat % self.size, self.shape)
        element = self[index[0] if len(index) == 1 else index] if index else self
        if element.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return _driver.array_download(element, None, None, True).item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python values."""
        return self.get().tolist()

    def _only_element(self) -> Any:
        if self.size != 1:
            raise TypeError("only an array of size 1 can be converted to a Python scalar")
        return self.get().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"The truth value of an array of {self.size} elements is ambiguous. "
                "Use a.any() or a.all()"
            )
        return bool(self.get())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __complex__(self) -> complex:
        return complex(self._only_element())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._only_element(), ndigits)

    def __index__(self) -> int:
        if self.ndim != 0 or self.dtype.kind not in "iu":
            raise TypeError("only an integer array with no dimensions can serve as an index")
        return int(self)

    def __format__(self, specification: str) -> str:
        if self.ndim == 0 and specification:
            return format(self.get()[()], specification)
        return object.__format__(self, specification)

    __repr__ = _printing.describe
    __str__ = _printing.elements

    def __reversed__(self) -> Iterator[GPUArray]:
        return iter(self[::-1])

    def __contains__(self, value: Operand) -> bool:
        equal = _shapes.from_pool(self) == value
        return bool(equal if isinstance(equal, bool) else equal.any())

    # ---- On the device ----

    def fill(self, value: Any, stream: StreamLike = None) -> GPUArray:
        """Set every element to a value, and return the array.

        Args:
            value: A number, or an array that broadcasts to this one. It is converted to the dtype.
            stream: Where it is queued; by default the current stream.

        Raises:
            ValueError: The array is read-only, or `value` does not broadcast to it.
        """
        if isinstance(value, np.generic):
            _driver.array_check_scalar(value, self.dtype)
        return _driver.array_assign(self, value, stream)

    def copy(self, order: str = _C_BY_DEFAULT, stream: StreamLike = None) -> GPUArray:
        """A copy without gaps.

        Args:
            order: "C" or "F"; "A" for Fortran's only if the array has it; or "K" to keep the axes'
                order in memory.
            stream: Where it is queued; by default the current stream.
        """
        if order is _C_BY_DEFAULT and not self._c_contiguous:
            _warn_if_copy_loses_fortran_order(self)
        return self.astype(self.dtype, stream, order=order)

    def astype(
        self, dtype: DTypeLike, stream: StreamLike = None, *, order: str = "K", copy: bool = True
    ) -> GPUArray:
        """A copy in another dtype.

        Args:
            dtype: The result's. Any numbers convert to any others, as in NumPy.
            stream: Where it is queued; by default the current stream.
            order: As for `copy`.
            copy: If False, the array itself is returned if it has that dtype and order.

        Raises:
            TypeError: The dtypes differ, and one is not of numbers.

        Example:
            >>> gpuarray.to_gpu([1.7, -2.7]).astype(np.int32).tolist()
            [1, -2]
        """
        if not copy and self.dtype == dtype and self._satisfies(order.upper()):
            return self
        result = _driver.array_allocate_like(self, dtype, order, stream)
        return _driver.array_assign(result, self, stream, result.dtype == self.dtype)

    def _satisfies(self, order: str) -> bool:
        c, f = self._c_contiguous, self._f_contiguous
        return {"K": True, "A": c or f, "C": c, "F": f}.get(order, False)

    def __copy__(self) -> GPUArray:
        copy = self.copy("K")
        copy.__dict__.update(vars(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> GPUArray:
        copy = memo[id(self)] = self.copy("K")
        copy.__dict__.update(deepcopy(vars(self), memo))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (_PICKLE_FORMAT, type(self), self.get()), self.__getstate__()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.__reduce__()  # which has its number already

    def _component(self, number: int) -> GPUArray:
        half = self.itemsize // 2
        return _driver.array_view(self, self.shape, self.strides, f"f{half}", number * half)

    @property
    def real(self) -> GPUArray:
        """A contiguous copy of the real parts if the array is complex, or else the array."""
        return self._component(0).copy("K") if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        (self._component(0) if self.dtype.kind == "c" else self).fill(value)

    @property
    def imag(self) -> GPUArray:
        """The imaginary parts, as a contiguous copy."""
        is_complex = self.dtype.kind == "c"
        return self._component(1).copy("K") if is_complex else _creation.zeros_like(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self._component(1).fill(value)

    def conj(self, out: GPUArray | None = None, stream: StreamLike = None) -> GPUArray:
        """The complex conjugates. With no `out`, a real array gives itself.

        Args:
            out: The array for the result; by default a new one.
            stream: Where it is queued; by default the current stream.
        """
        if out is None and self.dtype.kind != "c":
            return self
        return _ufuncs.UFUNCS[np.conjugate](self, out=out, stream=stream)

    conjugate = conj
    clip = _math.clip
    round = _math.round

    # ---- Products ----

    def dot(self, b: GPUArray, out: GPUArray | None = None) -> GPUArray:
        """NumPy's `dot`, which for matrices is `@`.

        Args:
            b: A GPUArray or a number.
            out: The array for the result; by default a new one.

        Raises:
            ValueError: The axes to sum over differ in length.
            TypeError: `b` is a host array.
        """
        return culet._array._products.dot(self, b, out)

    def __matmul__(self, other: GPUArray) -> GPUArray:
        return culet._array._products.apply_operator(self, other, other)  # type: ignore[no-any-return]

    def __rmatmul__(self, other: GPUArray) -> GPUArray:
        return culet._array._products.apply_operator(other, self, other)  # type: ignore[no-any-return]

    def __imatmul__(self, other: GPUArray) -> GPUArray:
        return culet._array._products.apply_operator(self, other, other, out=self)  # type: ignore[no-any-return]

    # ---- Shapes and indexing ----

    reshape = _shapes.reshape
    ravel = _shapes.ravel
    squeeze = _shapes.squeeze
    swapaxes = _shapes.swapaxes
    view = _shapes.view

    def flatten(self, order: str = "C", stream: StreamLike = None) -> GPUArray:
        """A copy in one dimension.

        Args:
            order: The order in which elements are read: "C", "F", "A" or "K".
            stream: Where it is queued; by default the current stream.
        """
        return self.copy(order, stream).ravel(order, stream)

    def transpose(self, axes: Sequence[int] | int | None = None, *more: int) -> GPUArray:
        """A view with the axes in another order; by default, reversed.

        Args:
            axes: For each axis of the result, the axis that it is now.
            *more: The rest of them, if they are given one by one.

        Raises:
            ValueError: They do not name each axis once.
        """
        return _shapes.transpose(self, None if axes is None else _shapes.as_shape(axes) + more)

    @property
    def T(self) -> GPUArray:
        """A view with the axes reversed."""
        return _shapes.transpose(self)

    @assignable
    def mT(self) -> GPUArray:
        """A view with the last two axes exchanged."""
        return _rearranging.matrix_transpose(self)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> GPUArray:
        """A read-only view in which a diagonal of two axes is the last axis.

        Args:
            offset: How far above the main diagonal it is; negative for below.
            axis1: The axis of the rows.
            axis2: The axis of the columns.

        Raises:
            ValueError: The array has fewer than two axes, or the two are the same.
        """
        return culet._array._matrices.diagonal(self, offset, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> GPUArray:
        """Each element so many times along an axis. It waits if the counts are an array.

        Args:
            repeats: One count, or one for each element along the axis.
            axis: One axis; by default the array is flattened in C order.

        Raises:
            ValueError: A count is negative, or their number does not fit the axis.
        """
        return _rearranging.repeat(self, repeats, axis)

    def take(
        self, indices: Any, axis: int | None = None, out: GPUArray | None = None, **options: Any
    ) -> GPUArray:
        """The elements at `indices` along an axis, as `gpuarray.take` gives them. It waits.

        Args:
            indices: Integers, on the device or the host.
            axis: One axis; by default the array is flattened in C order.
            out: The array for the result; by default a new one.
            **options: Only `stream`.

        Raises:
            IndexError: An index is out of range, or is no integer.
        """
        return _indexing.take(self, indices, out, axis=axis, **options)

    def nonzero(self, stream: StreamLike = None) -> tuple[GPUArray, ...]:
        """The indices of the elements that are not zero, as an array for each axis. It waits.

        Args:
            stream: Where it is queued; by default the current stream.

        Raises:
            ValueError: The array has no axes.
        """
        return _indexing.nonzero(self, stream)

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        descending: bool = False,
    ) -> None:
        """Sort the array in place along an axis: stably, and with NaN last.

        Args:
            axis: Each line along it is sorted.
            kind: Any of NumPy's; all are stable here.
            order: Must be None, since records are not sorted.
            stable: Makes no difference.
            descending: Whether the greatest comes first.

        Raises:
            TypeError: The array does not hold numbers.
            ValueError: It is read-only, or `axis` is out of range.

        Example:
            >>> a = gpuarray.to_gpu([3, 1, 2])
            >>> a.sort()
            >>> a.tolist()
            [1, 2, 3]
        """
        axis, lines = normalize_axis_index(axis, self.ndim), _shapes.from_pool(self)
        self.fill(
            culet._array._sorting.sort(
                lines, axis, kind, order, stable=stable, descending=descending
            )
        )

    def argsort(self, axis: int | None = -1, *args: Any, **options: Any) -> GPUArray:
        """The indices that sort the array. Equal elements keep their order.

        Args:
            axis: Each line along it is sorted. With None, the array is flattened.
            *args: `kind` and `order`, as for `sort`.
            **options: Those, `stable` and `descending`.

        Raises:
            TypeError: The array does not hold numbers.
            ValueError: `axis` is out of range.
        """
        return culet._array._sorting.argsort(self, axis, *args, **options)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> GPUArray:
        """Where in this sorted vector each of `v` would go.

        Args:
            v: A number or an array, on the device or the host.
            side: "left" for the place before equal elements, or "right" for that after them.
            sorter: The indices that sort this vector, if it is not sorted. Checking them waits.

        Raises:
            ValueError: The array is no vector, or `side` is neither.
            TypeError: The numbers are not real.
        """
        return culet._array._searching.searchsorted(self, v, side, sorter)

    # ---- Reductions ----

    sum = _reduction("sum", "axis", "dtype", "out", "keepdims")
    prod = _reduction("prod", "axis", "dtype", "out", "keepdims")
    mean = _reduction("mean", "axis", "dtype", "out", "keepdims")
    var = _reduction("var", "axis", "dtype", "out", "ddof", "keepdims")
    std = _reduction("std", "axis", "dtype", "out", "ddof", "keepdims")
    min = _reduction("min", "axis", "out", "keepdims")
    max = _reduction("max", "axis", "out", "keepdims")
    argmin = _reduction("argmin", "axis", "out")
    argmax = _reduction("argmax", "axis", "out")
    cumsum = _reduction("cumsum", "axis", "dtype", "out")
    any = _truth("any")
    all = _truth("all")

    def cumprod(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> GPUArray:
        """The running product along `axis`, or of the flattened array. Narrow integers widen.

        Args:
            axis: One axis; by default the array is flattened in C order.
            dtype: That of the result; by default the one that NumPy gives.
            out: The array for the result; by default a new one.

        Raises:
            ValueError: `axis` is out of range, or `out` has another shape than the result.
        """
        return culet._array._differences.cumprod(self, axis, dtype, out)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> GPUArray:
        """The sum along a diagonal.

        Args:
            offset: How far above the main diagonal it is; negative for below.
            axis1: The axis of the rows.
            axis2: The axis of the columns.
            dtype: That of the sum. By default narrow integers widen.
            out: The array for the result; by default a new one.

        Raises:
            ValueError: The array has fewer than two axes, or the two are the same.
        """
        return culet._array._matrices.trace(self, offset, axis1, axis2, dtype, out)

    # ---- Other libraries ----

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "a GPUArray is never copied to the host in silence; call .get(), or keep it on the "
            "device with gpuarray.asarray or gpuarray.ascontiguousarray"
        )

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """`culet.array`, which also serves the standard's earlier versions."""
        if api_version not in (None, *_STANDARD_VERSIONS):
            raise ValueError(
                f"culet has the array API's versions {_STANDARD_VERSIONS}, not {api_version!r}"
            )
        return culet.array

    __array_ufunc__ = _numpy_functions.call_ufunc
    __array_function__ = _numpy_functions.call_function

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": _driver.exchange_stream(self),
            "data": (self.ptr if self.size else 0, self._readonly),
        }

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _exchange.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> Any:
        return _exchange.dlpack_device(self)


def _legacy_async(keywords: dict[str, bool]) -> bool:
    """Read `async`, which old programs pass as `**{"async": True}`."""
    for name in keywords.keys() - {"async"}:
        raise TypeError(f"got an unexpected keyword argument '{name}'")
    return keywords["async"]


# Pickles outlive releases. They name GPUArray and this function, as attributes of culet.gpuarray,
# and a new format gets a new number while the old ones stay readable.
_PICKLE_FORMAT = 1


def _restore(format: int, *contents: Any) -> GPUArray:
    """Make a pickled array anew: in the current context, or else on the default device."""
    check_format(format, "array", _PICKLE_FORMAT)
    ensure_context()
    cls, host = contents
    array: GPUArray = _driver.ArrayBase.__new__(cls)
    order = "F" if np.isfortran(host) else "C"
    _driver.ArrayBase.__init__(array, host.shape, host.dtype, order=order)
    _driver.array_upload(array, host, None, True)
    return array


_restore.__module__ = "culet.gpuarray"

_driver.array_register(
    GPUArray, _ufuncs.find_operator, _ufuncs.ASSIGN, _indexing.read, _indexing.write
)
