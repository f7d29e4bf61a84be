"""TensorMap: how a kernel copies boxes of an array in bulk."""

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

from culet import _driver
from culet.driver._function import Function

_MAX_RANK = 5
_MAX_SIZE = 2**32
_MAX_SIDE = 256
_MAX_STEP = 8
_PIECE = 16  # The bytes that the hardware moves at a time.

# Each of these is in the order of the driver's enumeration.
_DATA_TYPES: tuple[str, ...] = ("uint8", "uint16", "uint32", "int32", "uint64", "int64")
_DATA_TYPES += ("float16", "float32", "float64", "bfloat16", "float32_ftz", "tf32", "tf32_ftz")
_DATA_TYPES += ("16u4_align8b", "16u4_align16b", "16u6_align16b")
_INTERLEAVES = (0, 16, 32)
_SWIZZLES = (0, 32, 64, 128, "128_atom_32", "128_atom_32_flip_8", "128_atom_64")
_PROMOTIONS = (0, 64, 128, 256)


class _Packing(NamedTuple):
    """The rules for elements of less than a byte."""

    bits: int
    #: The bytes that the address and the strides are multiples of.
    alignment: int
    #: The elements that a row of the box has, and one of the array has a multiple of; or None.
    row: int | None
    swizzles: tuple[int | str, ...]


_PACKINGS = {
    "16u4_align8b": _Packing(4, 16, None, _SWIZZLES),
    "16u4_align16b": _Packing(4, 32, 128, (0, 128, "128_atom_32")),
    "16u6_align16b": _Packing(6, 32, 128, (0, 128, "128_atom_32", "128_atom_64")),
}


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    dtype: str


_stored: weakref.WeakKeyDictionary[Function, set[int] | None] = weakref.WeakKeyDictionary()


def stores_through(kernel: Function, position: int) -> bool:
    """Whether a kernel may store through the map there. Each is `const`, so its PTX must tell."""
    if kernel not in _stored:
        from culet._base import _ptx_uses

        ptx = kernel._module._ptx
        _stored[kernel] = _ptx_uses.stored_maps(ptx, kernel._symbol) if ptx else None
    positions = _stored[kernel]
    return positions is None or position in positions


@functools.singledispatch
def has_memory(array: object) -> bool:
    """False for what a framework traces with, as it registers here. Its map is not encoded."""
    return True


class TensorMap(_driver.TensorMap):
    """A `CUtensorMap` of a device array, for a `const __grid_constant__` parameter of a kernel.

    It needs compute capability 9.0. It keeps the array alive, and a launch orders and holds the
    array as if that were the argument. `bytes(map)` gives the map for a struct or a table.

    A store moves 16 bytes at a time, so it overwrites what follows a row of any other length. A
    launch that may do that gives a `KernelArgumentWarning`.

    Args:
        array: A device array of any library, whose rows are packed.
        box: The shape that one copy moves, in the array's order of axes. A kernel gives its
            coordinates the other way round, the last axis first.
        steps: Take every nth element of the box along each axis but the last.
        swizzle: 32, 64 or 128, the bytes of shared memory within which 16-byte pieces are
            permuted. From compute capability 10.0, also "128_atom_32", "128_atom_32_flip_8" and
            "128_atom_64".
        interleave: 16 or 32, for an array such as NC/8HWC8, whose last axis is a group of channels
            of that many bytes. `box`, `steps` and the kernel's coordinates leave that axis out.
        nan_fill: What lies outside the array is read as NaN, not as zero.
        tf32: float32 is rounded to tf32 as it is read.
        ftz: Reductions into float32 flush subnormal numbers to zero.
        l2_promotion: 64, 128 or 256, the bytes that the L2 cache fetches at a time.
        packed: From compute capability 10.0, "16u4_align8b", "16u4_align16b" or "16u6_align16b":
            the array's bytes hold elements of 4 or 6 bits, which `box` counts.

    Raises:
        ValueError: The array or the box breaks a rule of the hardware, which the message gives.
        TypeError: The array is not on the device, or its dtype does not suit an option.
        UnsupportedError: The device has no tensor maps, or lacks an option.

    Example:
        >>> matrix = gpuarray.zeros((100, 64), "float16")
        >>> if driver.Context.get_device().compute_capability() >= (9, 0):
        ...     tiles = driver.TensorMap(matrix, box=(32, 64), swizzle=128)
        ...     assert tiles.array is matrix
    """

    _description = "a traced array"
    #: Of a traced array's map: makes the same map of another array.
    _remake: Callable[[Any], "TensorMap"]
    #: For src/kernel/tensor_map.c.
    _stores_through = staticmethod(stores_through)

    def __new__(
        cls,
        array: Any,
        box: int | Sequence[int],
        *,
        steps: Sequence[int] | None = None,
        swizzle: int | str = 0,
        interleave: int = 0,
        nan_fill: bool = False,
        tf32: bool = False,
        ftz: bool = False,
        l2_promotion: int = 0,
        packed: str | None = None,
    ) -> Self:
        if not has_memory(array):
            self = super().__new__(cls, array, None)
            self._remake = lambda other: cls(
                other,
                box,
                steps=steps,
                swizzle=swizzle,
                interleave=interleave,
                nan_fill=nan_fill,
                tf32=tf32,
                ftz=ftz,
                l2_promotion=l2_promotion,
                packed=packed,
            )
            return self
        data = _layout_of(array)
        modes = (
            _position("interleave", interleave, _INTERLEAVES),
            _position("swizzle", swizzle, _SWIZZLES),
            _position("l2_promotion", l2_promotion, _PROMOTIONS),
            bool(nan_fill),
        )
        data_type = _data_type(data, tf32, ftz, nan_fill, packed)
        packing = _PACKINGS.get(data_type, _Packing(8 * data.itemsize, _PIECE, None, _SWIZZLES))
        sizes, strides = _axes(data, packing, interleave)
        box = _each_axis("box", box, len(sizes), _MAX_SIDE)
        steps = _each_axis("steps", [1] * len(box) if steps is None else steps, len(box), _MAX_STEP)
        _check_box(box, steps, packing, swizzle, interleave)
        _check_device(swizzle, packed)
        encoding = (
            _DATA_TYPES.index(data_type),
            len(sizes),
            _fastest_first(sizes),
            _fastest_first(strides),
            _fastest_first(box),
            _fastest_first(steps),
            *modes,
            max(packing.alignment, interleave),
            data.shape[-1] * data.itemsize % _PIECE != 0,
        )
        self = super().__new__(cls, array, encoding)
        self._description = f"{data.shape}, {data.dtype}"
        return self

    def __repr__(self) -> str:
        return f"<TensorMap of {self._description}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a TensorMap holds an address, so it cannot be copied or pickled")


def _layout_of(array: Any) -> _Layout:
    if isinstance(array, _driver.ArrayBase):
        return _Layout(array.shape, array.strides, array.dtype.itemsize, array.dtype.name)
    layout = None if hasattr(array, "__array_interface__") else _driver.foreign_layout(array)
    if layout is None:
        raise TypeError(f"a tensor map needs a device array, but got {type(array).__name__}")
    return _Layout(*layout)


def _data_type(data: _Layout, tf32: bool, ftz: bool, nan_fill: bool, packed: str | None) -> str:
    """A type that the driver lacks is moved as unsigned integers of its size."""
    dtype = data.dtype
    name = dtype if dtype in _DATA_TYPES else f"uint{8 * data.itemsize}"
    if name not in _DATA_TYPES:
        raise TypeError(f"a tensor map needs elements of 1, 2, 4 or 8 bytes, but got {dtype}")
    if (tf32 or ftz) and name != "float32":
        raise TypeError(f"{'tf32' if tf32 else 'ftz'}=True needs float32, but got {dtype}")
    if nan_fill and "float" not in name:
        raise TypeError(f"nan_fill=True needs floating point of 16 bits or more, but got {dtype}")
    if packed is None:
        return ("tf32" if tf32 else name) + ("_ftz" if ftz else "")
    _position("packed", packed, tuple(_PACKINGS))
    if name != "uint8":
        raise TypeError(f"packed= needs an array of bytes, but got {dtype}")
    return packed


def _axes(data: _Layout, packing: _Packing, interleave: int) -> tuple[list[int], list[int]]:
    """The sizes and the strides that the driver is given, in NumPy's order."""
    least, most = (4, _MAX_RANK + 1) if interleave else (1, _MAX_RANK)
    if not least <= len(data.shape) <= most or 0 in data.shape:
        raise ValueError(
            f"{'an interleaved' if interleave else 'a'} tensor map needs {least} to {most} axes, "
            f"none empty, but the shape is {data.shape}"
        )
    # The stride of an axis of one element is arbitrary, and is never used.
    sizes = list(data.shape)
    strides = [stride * (size > 1) for size, stride in zip(sizes, data.strides, strict=True)]
    alignment = max(packing.alignment, interleave)
    if strides[-1] != data.itemsize * (sizes[-1] > 1) or min(strides) < 0:
        raise ValueError(
            f"a tensor map needs packed rows and no negative stride, but the strides are "
            f"{data.strides}; copy the array into C order"
        )
    if any(stride % alignment for stride in strides[:-1]):
        raise ValueError(
            f"a tensor map needs rows that are a multiple of {alignment} bytes apart, but the "
            f"strides are {data.strides}; allocate wider rows, and pass a slice of them"
        )
    row = sizes[-1] * data.itemsize
    if interleave:
        if row != interleave or strides[-2] not in (0, interleave):
            raise ValueError(
                f"interleave={interleave} needs a last axis of {interleave} bytes and no gaps in "
                f"the one before, but the shape is {data.shape} and the strides are {data.strides}"
            )
        del sizes[-1], strides[-1]
    else:
        sizes[-1], spare_bits = divmod(8 * row, packing.bits)
        if packing.row and (spare_bits or sizes[-1] % packing.row):
            raise ValueError(
                f"this packing needs rows of a multiple of {packing.row} elements, but they have "
                f"{row} bytes"
            )
    if max(sizes) > _MAX_SIZE:
        raise ValueError(f"a tensor map needs axes of 2**32 or less, but the shape is {data.shape}")
    return sizes, strides


def _check_box(
    box: Sequence[int], steps: Sequence[int], packing: _Packing, swizzle: int | str, interleave: int
) -> None:
    if swizzle not in packing.swizzles:
        raise ValueError(f"this packing needs a swizzle of {packing.swizzles}, but got {swizzle!r}")
    if packing.row not in (None, box[-1]):
        raise ValueError(f"this packing needs a box with rows of {packing.row}, but got {box[-1]}")
    if interleave == 32 and swizzle != 32:
        raise ValueError(f"interleave=32 needs swizzle=32, but got {swizzle!r}")
    counts = [-(-side // step) for side, step in zip(box, steps, strict=True)]
    row = counts[-1] * (interleave or packing.bits / 8)
    if interleave:
        if box[1] != 1 or box[-1] * packing.bits % (8 * _PIECE):
            raise ValueError(
                "an interleaved box takes 1 along its second axis, the groups of channels, and a "
                f"multiple of {8 * _PIECE // packing.bits} along its last, but got {box}"
            )
    else:
        span = 128 if isinstance(swizzle, str) else swizzle
        if steps[-1] != 1:
            raise ValueError(f"the last axis can have no step, but steps is {steps}")
        if row % _PIECE:
            raise ValueError(
                f"a row of the box has {row:g} bytes, which is no multiple of {_PIECE}"
            )
        if span and row > span:
            raise ValueError(f"a row of the box has {row:g} bytes, more than the swizzle's {span}")
    size = int(row * math.prod(counts[:-1]))
    if size > (limit := _driver.current_device().max_shared_memory_per_multiprocessor):
        raise ValueError(
            f"the box has {size} bytes, more than the {limit} of a multiprocessor's shared memory"
        )


def _check_device(swizzle: int | str, packed: str | None) -> None:
    what, needed = "a tensor map", (9, 0)
    if packed is not None or isinstance(swizzle, str):
        what, needed = f"packed={packed!r}" if packed else f"swizzle={swizzle!r}", (10, 0)
    capability = _driver.current_device().compute_capability()
    if capability < needed:
        raise _driver.UnsupportedCallError(
            f"{what} needs compute capability {needed[0]}.0, and this device has "
            f"{capability[0]}.{capability[1]}"
        )


def _each_axis(name: str, values: Any, rank: int, most: int) -> Sequence[int]:
    try:
        numbers = tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise TypeError(f"{name} needs an integer for each axis, but got {values!r}") from None
    if len(numbers) != rank or not all(1 <= number <= most for number in numbers):
        raise ValueError(f"{name} needs {rank} numbers from 1 to {most}, but got {numbers}")
    return numbers


def _position(name: str, value: object, choices: tuple[object, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{name} is one of {choices}, but got {value!r}")
    return choices.index(value)


def _fastest_first(values: Sequence[int]) -> Sequence[int]:
    return [*reversed(values), *[1] * (_MAX_RANK - len(values))]
