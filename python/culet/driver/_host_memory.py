"""NumPy arrays over page-locked, aligned, registered and managed memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal, SupportsIndex

import numpy as np

from culet import _driver
from culet.driver._device import Device

Shape = SupportsIndex | Iterable[SupportsIndex]
Order = Literal["C", "F"]
HostArray = np.ndarray[Any, np.dtype[Any]]

_HOST_ORDINAL = -1


def array_over(
    allocate: Callable[[int], Any], shape: Shape, dtype: np.typing.DTypeLike, order: Order
) -> HostArray:
    """Return an array whose `base` is what `allocate` gives for its size in bytes."""
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        raise TypeError("memory that a device uses cannot hold Python objects")
    sizes: Any = shape if np.iterable(shape) else (shape,)
    dimensions = tuple(map(operator.index, sizes))
    if min(dimensions, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed: {dimensions}")
    memory = allocate(math.prod(dimensions) * dtype.itemsize)
    return np.ndarray(dimensions, dtype, buffer=memory, order=order)


def order_of(array: Any) -> Order:
    """The order of a packed copy of `array`."""
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _zeroed(array: HostArray) -> HostArray:
    np.frombuffer(array.base, np.uint8).fill(0)  # type: ignore[arg-type]
    return array


def pagelocked_empty(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", mem_flags: int = 0
) -> HostArray:
    """Return an uninitialised NumPy array in page-locked memory.

    The device copies such memory faster, and while the host goes on. It is slow to allocate, so
    keep it, or take it from a `PageLockedMemoryPool`.

    Args:
        shape: An integer or a tuple.
        dtype: The elements' type.
        order: "C" or "F".
        mem_flags: A combination of `host_alloc_flags`.

    Raises:
        TypeError: The dtype holds Python objects.
        ValueError: A length is negative.
        MemoryError: The system cannot lock so much.

    Example:
        >>> host, stream = driver.pagelocked_empty(3, np.int32), driver.Stream()
        >>> driver.memcpy_dtoh_async(host, driver.to_device(np.int32([1, 2, 3])), stream)
        >>> stream.synchronize()
        >>> host.tolist()
        [1, 2, 3]
    """
    return array_over(
        lambda size: _driver.PagelockedHostAllocation(size, mem_flags), shape, dtype, order
    )


def pagelocked_zeros(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", mem_flags: int = 0
) -> HostArray:
    """As `pagelocked_empty`, filled with zeros."""
    return _zeroed(pagelocked_empty(shape, dtype, order, mem_flags))


def pagelocked_empty_like(array: Any, mem_flags: int = 0) -> HostArray:
    """As `pagelocked_empty`, with the shape, dtype and order of `array`."""
    return pagelocked_empty(array.shape, array.dtype, order_of(array), mem_flags)


def pagelocked_zeros_like(array: Any, mem_flags: int = 0) -> HostArray:
    """As `pagelocked_empty_like`, filled with zeros."""
    return _zeroed(pagelocked_empty_like(array, mem_flags))


def aligned_empty(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", alignment: int = 4096
) -> HostArray:
    """As `pagelocked_empty`, in ordinary memory at an aligned address. It needs no device.

    Args:
        alignment: A power of two, of which the address is a multiple.

    Raises:
        ValueError: `alignment` is no power of two.
    """
    return array_over(
        lambda size: _driver.AlignedHostAllocation(size, alignment), shape, dtype, order
    )


def aligned_zeros(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", alignment: int = 4096
) -> HostArray:
    """As `aligned_empty`, filled with zeros."""
    return _zeroed(aligned_empty(shape, dtype, order, alignment))


def aligned_empty_like(array: Any, alignment: int = 4096) -> HostArray:
    """As `aligned_empty`, with the shape, dtype and order of `array`."""
    return aligned_empty(array.shape, array.dtype, order_of(array), alignment)


def aligned_zeros_like(array: Any, alignment: int = 4096) -> HostArray:
    """As `aligned_empty_like`, filled with zeros."""
    return _zeroed(aligned_empty_like(array, alignment))


def managed_empty(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", mem_flags: int = 0
) -> HostArray:
    """As `pagelocked_empty`, in managed memory, which both the host and kernels can use.

    A kernel takes the array as it is. Wait for the kernel before the host touches it again.

    Args:
        mem_flags: A `mem_attach_flags`. 0 means `GLOBAL`.

    Example:
        >>> counts = driver.managed_empty(3, np.int32)
        >>> driver.memset_d32_async(counts, 5, 3)
        >>> driver.Context.synchronize()
        >>> counts.tolist()
        [5, 5, 5]
    """
    return array_over(lambda size: _driver.ManagedAllocation(size, mem_flags), shape, dtype, order)


def managed_zeros(
    shape: Shape, dtype: np.typing.DTypeLike, order: Order = "C", mem_flags: int = 0
) -> HostArray:
    """As `managed_empty`, filled with zeros."""
    return _zeroed(managed_empty(shape, dtype, order, mem_flags))


def managed_empty_like(array: Any, mem_flags: int = 0) -> HostArray:
    """As `managed_empty`, with the shape, dtype and order of `array`."""
    return managed_empty(array.shape, array.dtype, order_of(array), mem_flags)


def managed_zeros_like(array: Any, mem_flags: int = 0) -> HostArray:
    """As `managed_empty_like`, filled with zeros."""
    return _zeroed(managed_empty_like(array, mem_flags))


def register_host_memory(ary: HostArray, flags: int = 0) -> HostArray:
    """Page-lock an array in place, and return a view of it.

    The memory stays locked until the view dies, or until `view.base.unregister()`.

    Args:
        ary: A NumPy array.
        flags: A combination of `mem_host_register_flags`.

    Raises:
        ValueError: The array is not contiguous, or is read-only.
        LogicError: Some of its memory is page-locked already.
    """
    memory: Any = _driver.RegisteredHostMemory(ary, flags)
    return np.ndarray(ary.shape, ary.dtype, buffer=memory, order=order_of(ary))


def _ordinal(device: Device | Literal["host"] | None, operation: str) -> int:
    if device == "host":
        return _HOST_ORDINAL
    device = _driver.current_device() if device is None else device
    if not isinstance(device, Device):
        raise TypeError(f'{operation}: device must be a Device, "host" or None, not {device!r}')
    if not device.concurrent_managed_access:
        raise _driver.LogicError(
            f"{operation} needs concurrent managed access (Linux, and compute capability 6.0 or "
            f"later), which {device.name()} lacks here"
        )
    return device.ordinal


def mem_prefetch(
    array: HostArray, device: Device | Literal["host"] | None = None, stream: Any = None
) -> None:
    """Queue the move of managed memory to where it will be used.

    Args:
        array: An array from `managed_empty`, or a view of one.
        device: A `Device`, "host", or None for the current context's device.
        stream: Where it is queued.

    Raises:
        TypeError: The array is not in managed memory.
        LogicError: The device lacks concurrent managed access, as on Windows.
    """
    _driver.prefetch(array, _ordinal(device, "mem_prefetch"), stream)


def mem_advise(
    array: HostArray, advice: int, device: Device | Literal["host"] | None = None
) -> None:
    """Tell the driver how managed memory will be used: `advice` is a `mem_advice`.

    `array`, `device` and the errors are as for `mem_prefetch`.
    """
    _driver.advise(array, advice, _ordinal(device, "mem_advise"))
