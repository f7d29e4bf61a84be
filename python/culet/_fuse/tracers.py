"""What a fused function gets in place of its arrays and scalars: objects that record their use."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np

from culet import _driver
from culet._array import GPUArray, _math, _numpy_functions, _shapes, _ufuncs
from culet._base._dtypes import DType
from culet._fuse.graph import Access, Call, Folding, Reduce, Scalar, Use
from culet._fuse.storage import Component, Storage
from culet._fuse.trace import NUMBERS, HostValue, Trace
from culet._fuse.views import Shape, View, affine, dense_strides
from culet._kernels import _reduce_engine
from culet._kernels._engine import Loop, OperandType

Operand: TypeAlias = "TracedArray | HostValue"

# ---- Recording operations ----


def operand_of(trace: Trace, value: Any) -> Operand:
    """A traced array, or else a number."""
    if isinstance(value, Tracer):
        if value._trace is not trace or not trace.is_open:
            value._trace.refuse_escape()
        return value if type(value) is TracedArray else value._host
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, NUMBERS):
        trace.refuse(
            f"computes only with its arguments and with numbers, not with a {type(value).__name__} "
            "from elsewhere; pass each GPUArray as an argument"
        )
    return HostValue(value)


def _type_of(operand: Operand) -> OperandType:
    return operand.type if isinstance(operand, HostValue) else operand.dtype


@functools.lru_cache(maxsize=1024)
def _resolve(operation: _driver.Elementwise, types: Any, given: Any, kinds: Any) -> Loop | None:
    """None for a loop that needs its elements' places. `kinds` tells float from float64."""
    loop = operation.resolve(types, given)
    return None if loop.addressed or re.search(r"\bi\b", loop.body) else loop


def _loop_of(trace: Trace, operation: _driver.Elementwise, types: Any, given: Any) -> Loop:
    loop = _resolve(operation, types, given, tuple(map(type, types)))
    return loop or trace.refuse("cannot use its values like this; do that outside the function")


def _common_shape(operands: Sequence[Operand]) -> Shape:
    shapes = dict.fromkeys([each._shape for each in operands if type(each) is TracedArray])
    if len(shapes) <= 1:
        return next(iter(shapes), ())
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def compute(
    trace: Trace,
    loop: Loop,
    operands: Sequence[Operand],
    shape: Shape | None = None,
    order: tuple[int, ...] | None = None,
) -> list[TracedArray]:
    """The results of a loop, by default in the shape that the operands broadcast to."""
    if loop.check is not None:
        _check(trace, loop.check, operands)
    uses = tuple(
        [
            trace.number(each, dtype) if isinstance(each, HostValue) else each._use()
            for each, dtype in zip(operands, loop.inputs, strict=True)
        ]
    )
    shape = _common_shape(operands) if shape is None else shape
    model = next((each._storage.model for each in operands if type(each) is TracedArray), None)
    return [
        _of_node(trace, Call(loop, which, uses, shape, dtype, order), model)
        for which, dtype in enumerate(loop.outputs)
    ]


def _of_node(trace: Trace, node: Call | Reduce, model: int | None) -> TracedArray:
    return TracedArray(Storage(trace, node.shape, node.dtype, trace.add(node), model))


def _check(trace: Trace, check: Callable[..., object], operands: Sequence[Operand]) -> None:
    """A loop's check reads only the last operand, and sees 0 for one that a kernel computes.

    The least of such exponents is made too, to be checked once the kernels are launched.
    """
    last = operands[-1]
    if not isinstance(last, HostValue):
        array, last = last, HostValue(0)
        if isinstance(array._storage.base.place, Access) and not trace.has_writes:
            slot, make_view = array._in_memory()
            last = HostValue(trace.values[slot], slot)
            last = last if make_view is None else trace.evaluate(make_view, last)
            if check is _ufuncs._refuse_negative_exponent:
                trace.last_uses.clear()  # since it is about to read the argument itself
        elif check is _ufuncs._refuse_negative_exponent:
            trace.uses_shapes = True
            if 0 not in array._shape:
                least = array._trace_reduction("min")._use().node
                trace.afterwards(_check_least, [trace.results.setdefault(least, trace.new_slot())])
    trace.evaluate(functools.partial(check, None, *[0] * (len(operands) - 1)), last)


def _check_least(exponent: GPUArray) -> None:
    with _driver.Work() as work:
        is_captured = work.capturing
    if not is_captured:  # a graph has no way to raise
        _ufuncs._refuse_negative_exponent(None, 0, exponent.get())


def convert(
    trace: Trace,
    operand: Operand,
    dtype: DType,
    shape: Shape | None = None,
    order: tuple[int, ...] | None = None,
) -> TracedArray:
    """A new array of an operand's values."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    source = dtype if isinstance(_type_of(operand), type) else _type_of(operand)
    loop = _loop_of(trace, _ufuncs.ASSIGN, (source,), (dtype,))
    return compute(trace, loop, [operand], shape, order)[0]


def _compare_with_integer(
    trace: Trace, loop: Loop, operands: list[Operand], side: int
) -> TracedArray:
    """A Python int may lie beyond the dtype. Then the side that it lies on decides the result."""
    limits, number = np.iinfo(loop.inputs[side]), operands[side]
    low, high = limits.min, limits.max
    assert isinstance(number, HostValue)
    if number.slot is None and low <= number.value <= high:
        return compute(trace, loop, operands)[0]
    within, beyond = list(operands), list[Operand]([HostValue(0)] * 2)
    within[side] = trace.evaluate(lambda n: min(max(n, low), high), number)
    beyond[side] = trace.evaluate(lambda n: (n > high) - (n < low), number)
    of_sides = loop._replace(inputs=(np.dtype(np.int8),) * 2)
    choices = [beyond[side], *compute(trace, of_sides, beyond), *compute(trace, loop, within)]
    dtypes = (np.dtype(np.int8), *loop.outputs * 2)
    return compute(trace, Loop(dtypes, loop.outputs, "out0 = in0 ? in1 : in2;"), choices)[0]


def on_host(function: Callable[..., Any], *values: Any) -> Any:
    """Record a function of numbers, some of which are tracers."""
    trace = next(each._trace for each in values if isinstance(each, Tracer))
    result = trace.evaluate(function, *(_scalar(trace, each) for each in values))
    if type(result.value) is tuple:
        getters = map(operator.itemgetter, range(len(result.value)))
        return tuple(TracedScalar(trace, trace.evaluate(get, result)) for get in getters)
    return TracedScalar(trace, result)


def _scalar(trace: Trace, value: Any) -> HostValue:
    operand = operand_of(trace, value)
    if not isinstance(operand, HostValue):
        raise TypeError(f"{trace.name}() uses an array where it needs a number")
    return operand


def are_scalars(values: Sequence[Any]) -> bool:
    return not any([issubclass(type(each), (TracedArray, GPUArray)) for each in values])


@functools.lru_cache(maxsize=256)
def _folding(name: str, source: DType, requested: DType | None) -> Folding:
    fold = _reduce_engine.FOLDS[name]
    for dtype in (source, source if requested is None else requested):
        _reduce_engine.numeric(name, dtype)
    work, result = fold.dtypes(source, requested, None)
    template = (work.kind == "b" and fold.boolean_template) or fold.template
    return Folding(name, template, fold.header, source, requested, work, result)


# ---- The tracers ----

_EXCHANGE_PROTOCOLS = ("__cuda_array_interface__", "__dlpack__", "__dlpack_device__")
_ELEMENTWISE_FUNCTIONS = {np.where, np.clip, np.round, np.around, np.real, np.imag, np.angle}
_ENGINE_NAMES = "#include <culet/folds.cuh>\nnamespace engine = culet::collective;"
_FIXED_BY_A_SCALARS_TYPE = ("dtype", "ndim", "shape", "size", "itemsize", "nbytes")


class Tracer:
    """An array or a scalar whose value is not known while a function is traced."""

    __hash__ = None  # type: ignore[assignment]
    _what: ClassVar[str]
    _trace: Trace
    _functions: ClassVar[dict[Any, Callable[..., Any]]] = {}
    """NumPy's functions that have a version for tracers. `functions` enters them."""

    def _replaced_type(self) -> type:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on, so that a test of a type goes as it would unfused."""
        return self._replaced_type()

    def __getattr__(self, name: str) -> Any:
        """What the real value has must not be an AttributeError, which `hasattr` would swallow."""
        is_public = not name.startswith("_") or name in _EXCHANGE_PROTOCOLS
        if not is_public or not hasattr(self._replaced_type(), name):
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'", name=name)

        refuse = functools.partial(self._refuse_attribute, name)
        return refuse if callable(getattr(self._replaced_type(), name)) else refuse()

    def _refuse_attribute(self, name: str, /, *args: object, **kwargs: object) -> NoReturn:
        self._trace.refuse(
            f"cannot use the attribute '{name}' of its values; do that outside the function"
        )

    def __bool__(self) -> NoReturn:
        self._trace.refuse(
            f"cannot branch on the value of {self._what}; choose with np.where(), and combine "
            "conditions with & and |"
        )

    def _read(self, *args: object, **kwargs: object) -> NoReturn:
        self._trace.refuse(
            f"cannot read the value of {self._what}; compute with operators and NumPy's ufuncs "
            "(np.sqrt, not math.sqrt), or do this outside the function"
        )

    __int__ = __float__ = __complex__ = __index__ = __array__ = _read

    def _trace_elementwise(
        self,
        operation: _driver.Elementwise,
        inputs: Sequence[Any],
        out: Any,
        stream: object,
    ) -> Any:
        """Record a call of the elementwise engine, which hands it over on seeing a tracer."""
        trace = self._trace
        if stream is not None:
            trace.refuse_stream()
        operands = [operand_of(trace, each) for each in inputs]
        targets = out if isinstance(out, tuple) else (out,) + (None,) * (operation.nout - 1)
        given = [None if each is None else _type_of(operand_of(trace, each)) for each in targets]
        types = tuple(map(_type_of, operands))
        loop = _loop_of(trace, operation, types, tuple(given))
        integers = [n for n, kind in enumerate(types) if kind is int]
        if operation.compares and integers and loop.inputs[integers[0]].kind in "iu":
            results = [_compare_with_integer(trace, loop, operands, integers[0])]
        else:
            results = compute(trace, loop, operands)
        if out is not None:
            results = [
                result if target is None else target._assign(result, is_out=True)
                for result, target in zip(results, targets, strict=True)
            ]
        return results[0] if len(results) == 1 else tuple(results)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and are_scalars([*inputs, *options.get("out", ())]):
            return on_host(functools.partial(ufunc, **options), *inputs)
        if method == "__call__" and ufunc in _ufuncs.UFUNCS:
            return _numpy_functions.call_on_device(ufunc, inputs, **options)
        if (function := self._functions.get((ufunc, method))) is not None:
            return function(*inputs, **options)
        self._trace.refuse(f"cannot use {ufunc.__name__}" + f".{method}" * (method != "__call__"))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Those of arrays serve too, if they are made of what a tracer can do."""
        problem = f"cannot use np.{function.__name__}() like this; do that outside the function"
        version = self._functions.get(function) or _numpy_functions.implemented().get(function)
        if version is None:
            self._trace.refuse(problem)
        try:
            return version(*args, **kwargs)
        except (TypeError, AttributeError) as error:
            is_ours = function in self._functions or function in _ELEMENTWISE_FUNCTIONS
            is_from_within = not is_ours and str(error) == self._trace.refusal
            lacks_parameter = error.__traceback__ is not None and not error.__traceback__.tb_next
            if names_a_tracer(error) or is_from_within or lacks_parameter:
                self._trace.refuse(problem)
            raise


def names_a_tracer(error: Exception) -> bool:
    """Whether it is the error of code that met a tracer, and knows nothing of fusion."""
    return any(kind.__name__ in str(error) for kind in (Tracer, TracedArray, TracedScalar))


class TracedScalar(Tracer):
    """A number. Arithmetic among these is left to Python and NumPy, on the host, at each call."""

    _what = "a scalar"

    def __init__(self, trace: Trace, host: HostValue) -> None:
        self._trace, self._host = trace, host

    def _replaced_type(self) -> type:
        return type(self._host.value)

    def __getattr__(self, name: str) -> Any:
        if name in _FIXED_BY_A_SCALARS_TYPE and isinstance(self._host.value, np.generic):
            return getattr(self._host.value, name)
        return super().__getattr__(name)

    __str__ = __format__ = Tracer._read

    def __repr__(self) -> str:
        return self._read() if self._trace.is_open else f"<a scalar in fused {self._trace.name}()>"

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's own answer is due if there is no array."""
        if TracedArray in types:
            return super().__array_function__(function, types, args, kwargs)
        if function not in _ELEMENTWISE_FUNCTIONS or kwargs or len(args) == 1:
            self._read()
        return on_host(function, *args)

    @property
    def real(self) -> Any:
        return on_host(operator.attrgetter("real"), self)

    @property
    def imag(self) -> Any:
        return on_host(operator.attrgetter("imag"), self)

    def conjugate(self) -> Any:
        return on_host(operator.methodcaller("conjugate"), self)


class TracedArray(Tracer):
    """An array, of which all but the values and the strides is known."""

    _what = "an array"
    FIELDS = frozenset(["_trace", "_storage", "_view", "_shape", "_is_readonly"])
    """Any other attribute is one that the function gave it."""
    get = item = tolist = Tracer._read

    def __init__(
        self, storage: Storage, view: View | None = None, *, readonly: bool = False
    ) -> None:
        self._trace, self._storage, self._view = storage.trace, storage, view
        self._shape = storage.shape if view is None else view.shape
        self._is_readonly = readonly

    def _model(self) -> Any:
        return None if self._storage.model is None else self._trace.values[self._storage.model]

    def _replaced_type(self) -> type:
        return GPUArray if self._storage.model is None else type(self._model())

    def __getattr__(self, name: str) -> Any:
        if name not in self.FIELDS and name in getattr(self._model(), "__dict__", ()):
            self._refuse_attribute(name)
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<an array of {self.dtype} in fused {self._trace.name}()>"

    def _convert_to_number(self, *args: object, **kwargs: object) -> NoReturn:
        """Unfused it is an error too, so the function may catch it, unless there is one element."""
        earlier = self._trace.refusal
        try:
            self._read()
        finally:
            self._trace.refusal = self._trace.refusal if self.size == 1 else earlier

    __int__ = __float__ = __complex__ = __index__ = __array__ = _convert_to_number

    def _use(self) -> Use:
        return self._storage.read(self._view)

    def _is_a_node(self) -> bool:
        """Whether it is all of an intermediate value that has not been stored."""
        storage = self._storage
        return self._view is None and storage is storage.base and isinstance(storage.place, Use)

    def _in_memory(self) -> tuple[int, Callable[[Any], Any] | None]:
        """The slot of the array that it lies in, and what makes it from that unless it is that."""
        storage, shape, readonly = self._storage, self._shape, self._is_readonly
        buffer, (offset, steps) = access = storage.access(self._view)
        is_whole = self._view is None and storage is storage.base
        if is_whole and (shape, access.position) == (buffer.shape, buffer.position):
            return buffer.slot, None

        def make_view(array: Any) -> Any:
            view = _driver.array_view(array, shape, steps, buffer.dtype, offset)
            view._readonly |= readonly
            return view

        return buffer.slot, make_view

    # ---- What is known ----

    @property
    def dtype(self) -> DType:
        return self._storage.dtype

    @property
    def shape(self) -> Shape:
        """The constants from here on may be made of it, and other lengths must not compile."""
        self._trace.uses_shapes, self._trace.has_literals = True, False
        return self._shape

    @property
    def ndim(self) -> int:
        self._trace.uses_shapes = True
        return len(self._shape)

    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)

    def __matmul__(self, other: object) -> NoReturn:
        self._trace.refuse("cannot use @; take the matrix product outside the function")

    __rmatmul__ = __matmul__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def _is_dense(self, order: str) -> bool:
        """Whether it would be contiguous unfused."""
        dense = dense_strides(self._shape, self.itemsize, self._order(order))
        strides = self._trace.orders.strides(self._use())
        has_gaps = self._storage is not self._storage.base and math.prod(self._shape) > 1
        return 0 in self._shape or (not has_gaps and strides == affine(0, dense, self._shape).steps)

    _c_contiguous = property(lambda self: self._is_dense("C"))
    _f_contiguous = property(lambda self: self._is_dense("F"))

    def _an_argument(self) -> Any:
        if not self._trace.buffers:
            self._trace.refuse("has no device, since it was given no array")
        return self._trace.values[self._trace.buffers[0].slot]

    @property
    def device(self) -> Any:
        return self._an_argument().device

    def __array_namespace__(self, **options: Any) -> Any:
        return self._an_argument().__array_namespace__(**options)

    # ---- Views ----

    def _current_view(self) -> View:
        return self._view or View.whole(self._shape)

    def _viewed(self, view: View, *, readonly: bool = False) -> TracedArray:
        self._trace.uses_shapes = True
        return TracedArray(self._storage, view, readonly=readonly or self._is_readonly)

    def _by_numpy(self, function: Callable[[Any], Any], *, readonly: bool = False) -> TracedArray:
        return self._viewed(self._current_view().by_numpy(function), readonly=readonly)

    def __getitem__(self, index: Any) -> TracedArray:
        self._trace.uses_shapes = True  # even by an IndexError, which may end a loop
        items = index if isinstance(index, tuple) else (index,)
        for item in items:
            if isinstance(item, bool | np.bool_ | list | tuple | np.ndarray | GPUArray):
                self._trace.refuse(
                    "cannot index with an array or a mask; choose with np.where(), or index "
                    "outside the function"
                )
            if isinstance(item, str):
                self._trace.refuse("cannot take a field of a record; pass it as an argument")
        if not self._shape and type(index) is int:  # an IndexError would end a loop in silence
            raise TypeError("an array with no axes has no items")
        return self._viewed(self._current_view().subscript(items))

    def transpose(self, *axes: Any) -> TracedArray:
        return self._by_numpy(lambda outline: outline.transpose(*axes))

    def _with_axes(self, axes: Sequence[int | None]) -> TracedArray:
        """As the function of that name in `_shapes`."""
        listed = [axis for axis in axes if axis is not None]
        dropped = [axis for axis in range(self.ndim) if axis not in listed]
        index = [None if axis is None else slice(None) for axis in axes] + [0] * len(dropped)
        return self.transpose(listed + dropped)[tuple(index)]

    def swapaxes(self, axis1: int, axis2: int) -> TracedArray:
        return self._by_numpy(lambda outline: outline.swapaxes(axis1, axis2))

    def squeeze(self, axis: Any = None) -> TracedArray:
        return self._by_numpy(lambda outline: outline.squeeze(axis))

    T = property(transpose)
    mT = property(lambda self: self._by_numpy(np.matrix_transpose))

    def reshape(self, *lengths: Any, order: str = "C") -> TracedArray:
        """As unfused, an array in Fortran order is copied even where a view would do."""
        if order != "C":
            self._trace.refuse("reshapes in C order only; transpose before and after")
        shape = lengths[0] if len(lengths) == 1 else lengths
        view = None if self._f_contiguous and not self._c_contiguous else self._reshaped(shape)
        return self.copy().reshape(shape) if view is None else view

    def _reshaped(self, lengths: Any) -> TracedArray | None:
        """A view in another shape, if there is one."""
        shape = _shapes._complete(_shapes.as_shape(lengths), self.size)
        if (view := self._current_view().reshaped(shape)) is not None:
            return self._viewed(view)
        storage = self._storage.reshaped(self._view, shape)
        if storage is None:
            return None
        return TracedArray(storage, View.whole(shape), readonly=self._is_readonly)

    def ravel(self, order: str = "C") -> TracedArray:
        return (self if self._c_contiguous else self.copy()).reshape(-1, order=order)

    def flatten(self, order: str = "C") -> TracedArray:
        return self.copy().reshape(-1, order=order)

    # ---- Writing ----

    def _assign(self, value: Operand, *, is_out: bool = False) -> TracedArray:
        """A value may have more axes, of length 1, but not the result of a ufunc."""
        if self._is_readonly:
            raise ValueError("the array is read-only; write to a copy of it")
        operand_of(self._trace, self)
        shape, self._trace.uses_shapes = self._shape, True
        if not isinstance(value, HostValue) and value._shape != shape:
            whole = _common_shape([self, value])
            extra = len(whole) - len(shape)
            if whole == (1,) * extra + shape and not (extra and is_out):
                value = value[(0,) * extra + (...,)] if extra else value
            elif self._is_a_node():  # it may grow
                self._storage = convert(self._trace, value, self.dtype, whole)._storage
                self._shape = whole
                return self
            else:
                raise ValueError(f"could not broadcast the shape {value._shape} into {shape}")
        self._storage.write(self._view, convert(self._trace, value, self.dtype, shape)._use())
        return self

    def __setitem__(self, index: Any, value: Any) -> None:
        is_whole = index is ... or (isinstance(index, slice) and index == slice(None))
        target = self if is_whole else self[index]
        operand = self._assigned(value)
        is_itself = (  # as it is at the end of `a[1:] += b`
            not isinstance(operand, HostValue)
            and operand._storage is self._storage
            and operand._current_view() == target._current_view()
        )
        self._trace.uses_shapes = True
        if not is_itself or self._is_readonly:
            target._assign(operand)

    def fill(self, value: Any) -> TracedArray:
        return self._assign(self._assigned(value))

    def _assigned(self, value: Any) -> Operand:
        _driver.array_check_scalar(value, self.dtype)  # a constant; the launch checks any other
        return operand_of(self._trace, value)

    # ---- Computing ----

    def _order(self, order: str) -> tuple[int, ...]:
        """The axes of a new array like this, from the slowest to the fastest."""
        axes = tuple(range(len(self._shape)))
        if order not in ("C", "F", "K"):
            self._trace.refuse(f'makes arrays in the orders "C", "F" and "K", not {order!r}')
        self._trace.uses_shapes = True
        return (
            self._trace.orders.of(self._use()) if order == "K" else axes[:: 1 - 2 * (order == "F")]
        )

    def astype(self, dtype: Any, *, order: str = "K", copy: bool = True) -> TracedArray:
        if not copy and self.dtype == dtype and (order == "K" or self._is_dense(order)):
            return self
        axes = None if order == "K" else self._order(order)
        return convert(self._trace, operand_of(self._trace, self), np.dtype(dtype), None, axes)

    def copy(self, order: str = "C") -> TracedArray:
        return self.astype(self.dtype, order=order)

    def __copy__(self) -> TracedArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> TracedArray:
        return self.copy("K")

    def _component(self, number: int) -> TracedArray:
        """A view of the real or the imaginary parts, as `GPUArray`'s method gives."""
        storage = Component(self._storage, number)
        return TracedArray(storage, self._view, readonly=self._is_readonly)

    def _copy_of_component(self, number: int) -> TracedArray:
        part = self._component(number)
        storage = Storage(self._trace, self._shape, part.dtype, part._use(), self._storage.model)
        return TracedArray(storage)

    @property
    def real(self) -> TracedArray:
        return self._copy_of_component(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        (self._component(0) if self.dtype.kind == "c" else self)[...] = value

    @property
    def imag(self) -> TracedArray:
        if self.dtype.kind == "c":
            return self._copy_of_component(1)
        loop = Loop((self.dtype,), (self.dtype,), "out0 = ((void)in0, 0);")
        return compute(self._trace, loop, [self])[0]

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self._component(1)[...] = value

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj
    clip = _math.clip
    round = _math.round

    def _trace_map(self, values: _reduce_engine.Map, operands: Sequence[Any]) -> TracedArray:
        """What `reduce_map` is to reduce, of these arrays and scalars."""
        if values.body is None:
            return self
        preamble = f"{values.preamble}\n{_ENGINE_NAMES}"
        loop = Loop(values.arrays + values.scalars, (values.value,), values.body, preamble)
        return compute(self._trace, loop, [operand_of(self._trace, each) for each in operands])[0]

    def _trace_reduction(
        self,
        name: str,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        ddof: Any = 0,
    ) -> TracedArray:
        """Record a reduction. `gpuarray`'s functions hand it over on seeing a tracer."""
        trace, fold, whole = self._trace, _reduce_engine.FOLDS[name], self._shape
        operand_of(trace, self)
        if out is not None:
            trace.refuse(f"cannot give {name}() an out=; assign with out[...] = instead")
        trace.uses_shapes |= axis is not None or bool(keepdims)
        bits = _reduce_engine.axis_bits(name, axis, len(whole))
        axes = tuple([n for n in range(len(whole)) if bits >> n & 1])
        if fold.empty_error and any(whole[n] == 0 for n in axes):
            raise ValueError(fold.empty_error)
        shape = tuple(
            [1 if n in axes else each for n, each in enumerate(whole) if keepdims or n not in axes]
        )
        folding = _folding(name, self.dtype, None if dtype is None else np.dtype(dtype))
        freedom = None
        if fold.has_ddof:
            freedom = Scalar(trace.slot_of(_scalar(trace, ddof)), np.dtype(np.float64))
        node = Reduce(folding, self._use(), whole, axes, freedom, shape, folding.result)
        return _of_node(trace, node, self._storage.model)
