"""sort and argsort. Rows that fit on chip go to merge_sort.cuh, and the rest to radix_sort.cuh."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from culet import _driver
from culet._array._attributes import context_of
from culet._array._dispatch import implements
from culet._array._indexing import read_along_rows
from culet._array._scratch import as_result, is_plain, result, scratch
from culet._array._shapes import from_pool, require_array
from culet._array._ufuncs import require_numeric
from culet._kernels import _modules

if TYPE_CHECKING:
    from collections.abc import Iterable

    from culet._array._types import GPUArray
    from culet._base._dtypes import DType

_INDEX = np.dtype(np.int64)

_MERGE_ITEMS, _MERGE_BLOCK, _LARGEST_BLOCK = 9, 256, 1024
_ENTRY_BYTES = {1: 4, 2: 4, 4: 8, 8: 12}  # by the size of an element

_RADIX, _RADIX_BLOCK, _MOST_ITEMS = 256, 512, 22
_FEW_ITEMS = 8  # while all tiles run at once, and a pass takes as long as one of them does
_TILE_BYTES, _COUNTER_BYTES = 65536, 19456  # of shared memory: the most for a tile, and the rest
_COUNTING_BLOCKS = 8  # for each multiprocessor

_NARROW_OFFSETS, _NARROW_POSITIONS = 2**30, 2**32
"""In rows shorter than these, 32 bits hold an offset with its status, and a position."""


class _Buffer(NamedTuple):
    """What a pass of the radix sort reads or writes. 0 is a null pointer."""

    elements: GPUArray | int
    positions: GPUArray | int = 0


def _fits_on_chip(length: int, rows: GPUArray) -> bool:
    shared_bytes = _modules.limits(context_of(rows)).shared_bytes
    threads = shared_bytes // (_MERGE_ITEMS * _ENTRY_BYTES[rows.itemsize])
    return length <= min(threads, _LARGEST_BLOCK) * _MERGE_ITEMS


def _merge_sort(rows: GPUArray, out: GPUArray, descending: bool, gives_positions: bool) -> None:
    source = _modules.instantiate("merge_sort.cuh", element=rows.dtype, items=_MERGE_ITEMS)
    length = rows.shape[-1]
    count, team = rows.size // length, -(-length // _MERGE_ITEMS)
    teams = min(max(_MERGE_BLOCK // team, 1), count)
    _modules.load(context_of(rows), source)["merge_sort"](
        *(rows, out, count, length, team, descending, gives_positions),
        block=team * teams,
        grid=-(-count // teams),
        shared=team * teams * _MERGE_ITEMS * _ENTRY_BYTES[rows.itemsize],
    )


@functools.cache
def _radix_source(
    dtype: DType, offset: DType, position: DType | None, shared_bytes: int, most_items: int
) -> tuple[str, int, int]:
    """The source, and the elements and the bytes in a tile."""
    each = dtype.itemsize + (0 if position is None else position.itemsize)
    tile_bytes = min(_TILE_BYTES, shared_bytes - _COUNTER_BYTES)
    items = min(tile_bytes // (_RADIX_BLOCK * each), most_items)
    source = _modules.instantiate(
        "radix_sort.cuh",
        element=dtype,
        offset=offset,
        position="void" if position is None else position,
        threads=_RADIX_BLOCK,
        items=items,
    )
    return source, _RADIX_BLOCK * items, _RADIX_BLOCK * items * each


def _radix_sort(
    rows: GPUArray, targets: list[_Buffer], position: DType | None, descending: bool
) -> None:
    """Make a pass into each of the targets in turn."""
    context, length = context_of(rows), rows.shape[-1]
    offset = np.dtype(np.uint32 if length < _NARROW_OFFSETS else np.uint64)
    limits = _modules.limits(context)
    is_small = rows.size <= 2 * limits.multiprocessors * _RADIX_BLOCK * _FEW_ITEMS
    items = _FEW_ITEMS if is_small else _MOST_ITEMS
    source, tile, shared = _radix_source(rows.dtype, offset, position, limits.shared_bytes, items)
    kernels = _modules.load(context, source)
    count, tiles = rows.size // length, -(-length // tile)
    tallies = scratch(rows, count * (len(targets) + tiles - 1) * _RADIX, offset).fill(0)

    wanted = limits.multiprocessors * _COUNTING_BLOCKS
    share = min(-(-count * tiles // wanted), tiles) * tile
    grid = count * -(-length // share)
    kernels["count_digits"](rows, tallies, length, share, descending, block=_RADIX_BLOCK, grid=grid)
    for number, (before, after) in enumerate(itertools.pairwise([_Buffer(rows), *targets])):
        arguments = *before, *after, tallies, length, tiles, number, descending
        kernels["sweep"](*arguments, block=_RADIX_BLOCK, grid=count * tiles, shared=shared)


def _copied_into(memory: GPUArray, rows: GPUArray) -> GPUArray:
    _driver.array_view(memory, rows.shape, "C").fill(rows)
    return memory


def _sort_rows(rows: GPUArray, out: GPUArray, spare: GPUArray | None, descending: bool) -> None:
    """Sort along the last axis into `out`. It and any `spare` are plain, and of one shape.

    `rows` has that shape too, or is not plain and is read in C order.
    """
    is_merged = _fits_on_chip(out.shape[-1], rows)
    passes = 1 if is_merged else rows.itemsize
    if spare is None and (passes > 1 or not is_plain(rows)):
        spare = scratch(rows, out.shape, rows.dtype)
    turns: list[Any] = [spare, out] * passes
    if not is_plain(rows):
        rows = _copied_into(turns[-passes - 1], rows)
    if is_merged:
        _merge_sort(rows, out, descending, False)
    else:
        _radix_sort(rows, [_Buffer(each) for each in turns[-passes:]], None, descending)


def _argsort_rows(rows: GPUArray, out: GPUArray, spare: GPUArray | None, descending: bool) -> None:
    """As `_sort_rows`, with `out` and `spare` of indices, which also hold what the passes make."""
    dtype, is_merged = rows.dtype, _fits_on_chip(out.shape[-1], rows)
    passes = 1 if is_merged else dtype.itemsize
    position = np.dtype(np.uint32 if out.shape[-1] < _NARROW_POSITIONS else np.uint64)
    is_narrow = position.itemsize < out.itemsize

    def room(dtype: DType, memory: GPUArray | None = None, offset: int = 0) -> GPUArray:
        if memory is None:
            return scratch(out, out.shape, dtype)
        return _driver.array_view(memory, out.shape, "C", dtype, offset)

    if not is_plain(rows):
        rows = _copied_into(room(dtype, spare if passes == 1 else out), rows)
    if is_merged:
        _merge_sort(rows, out, descending, True)
        return
    targets = []
    if passes > 1:
        second_half = spare if is_narrow and dtype.itemsize <= position.itemsize else None
        odd = _Buffer(room(dtype, spare), room(position, second_half, out.size * position.itemsize))
        targets = [odd]
    if passes > 2:
        even = _Buffer(room(dtype, out), room(position)) if is_narrow else _Buffer(room(dtype), out)
        targets += [even, odd] * (passes // 2 - 1)
    _radix_sort(rows, [*targets, _Buffer(0, out)], position, descending)


def _along(a: GPUArray, axis: int | None, descending: bool, gives_positions: bool) -> GPUArray:
    """Sort a real array. Any axis but the last is moved there, and back in the result."""
    out = result(a, a.size if axis is None else a.shape, _INDEX if gives_positions else a.dtype)
    if a.size == 0:
        return out
    sort_rows = _argsort_rows if gives_positions else _sort_rows
    rows, target = a, out
    if axis is None:
        rows = a.reshape(-1) if is_plain(a) else a
    elif axis != a.ndim - 1:
        rows, target = a.swapaxes(axis, -1), out.swapaxes(axis, -1)
    if target._c_contiguous:
        sort_rows(rows, target, None, descending)
    else:
        moved = scratch(a, rows.shape, out.dtype)
        sort_rows(rows, moved, _driver.array_view(out, rows.shape, "C"), descending)
        target.fill(moved)
    return out


def lexsort(keys: Iterable[GPUArray], descending: bool = False) -> GPUArray:
    """The order along the last axis by several keys of one shape, of which the last counts most."""
    order = None
    for key in keys:
        parts: list[Any] = [from_pool(key)]
        if key.dtype.kind == "c":
            real, imag = parts[0]._component(0), parts[0]._component(1)
            parts = [imag, real, np.isnan(real) * np.int8(2) + np.isnan(imag)]
        for n, part in enumerate(parts):
            part = part if order is None else read_along_rows(part, order)
            step = _along(part, part.ndim - 1, descending and n < 2, True)  # NaNs stay last
            order = step if order is None else read_along_rows(order, step)
    assert order is not None
    return order


def _arrange(
    name: str, a: GPUArray, axis: int | None, descending: bool, kind: Any, order: Any, stable: Any
) -> GPUArray:
    require_array(name, a)
    require_numeric(name, (a.dtype,))
    if not (kind is None and order is None and stable is None):
        np.sort(np.empty(0), -1, kind, order, stable=stable)  # raises for those that make no sense
    a = a[None] if a.ndim == 0 and name == "argsort" else a
    axis = None if axis is None else normalize_axis_index(axis, a.ndim)
    if a.dtype.kind != "c":
        return _along(a, axis, bool(descending), name == "argsort")
    rows, axis = (from_pool(a).reshape(-1), 0) if axis is None else (from_pool(a), axis)
    rows = rows.swapaxes(axis, -1)
    indices = lexsort([rows], bool(descending))
    arranged = indices if name == "argsort" else read_along_rows(rows, indices)
    return as_result(a, arranged.swapaxes(axis, -1).astype(arranged.dtype, order="C", copy=False))


@implements(np.sort)
def sort(
    a: GPUArray,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> GPUArray:
    """A sorted copy, in C order. Every `kind` is stable, and NaN comes last in both directions."""
    return _arrange("sort", a, axis, descending, kind, order, stable)


@implements(np.argsort)
def argsort(
    a: GPUArray,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> GPUArray:
    """The indices that sort the array. Equal elements keep their order, in both directions."""
    return _arrange("argsort", a, axis, descending, kind, order, stable)
