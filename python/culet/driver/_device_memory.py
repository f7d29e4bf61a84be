"""Conveniences over device allocations and copies."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from culet import _driver
from culet._driver import DeviceAllocation
from culet.driver._host_memory import HostArray, Order, order_of


class PointerHolderBase(_driver.PointerHolder):
    """Subclass this, with `get_pointer()` or a `gpudata` attribute, to stand for device memory."""

    def get_pointer(self) -> Any:
        """Return the device address."""
        raise NotImplementedError(f"{type(self).__name__} must define get_pointer()")

    def __index__(self) -> int:
        gpudata = getattr(self, "gpudata", None)
        return operator.index(self.get_pointer() if gpudata is None else gpudata)

    __int__ = __index__


def mem_alloc_like(ary: Any) -> DeviceAllocation:
    """As `mem_alloc`, for as many bytes as the array `ary` has."""
    return _driver.mem_alloc(ary.nbytes)


def to_device(bf_obj: Any) -> DeviceAllocation:
    """Return a new `DeviceAllocation` that holds a copy of a host buffer's bytes.

    Args:
        bf_obj: A NumPy array or another buffer.

    Raises:
        ValueError: It is not contiguous.

    Example:
        >>> memory = driver.to_device(np.int32([1, 2, 3, 4]))
        >>> driver.from_device(memory, (2, 2), np.int32).tolist()
        [[1, 2], [3, 4]]
    """
    size = bf_obj.nbytes if isinstance(bf_obj, np.ndarray) else memoryview(bf_obj).nbytes
    allocation = _driver.mem_alloc(size)
    _driver.memcpy_htod(allocation, bf_obj)
    return allocation


def from_device(
    devptr: Any, shape: Any, dtype: np.typing.DTypeLike, order: Order = "C"
) -> HostArray:
    """Return a new NumPy array that holds a copy of device memory.

    Args:
        devptr: A device pointer.
        shape: The array's shape.
        dtype: What the bytes are taken for. They are not converted.
        order: "C" or "F", the order in which the elements lie.

    Raises:
        LogicError: The memory is smaller than that.
    """
    array = np.empty(shape, dtype, order)
    _driver.memcpy_dtoh(array, devptr)
    return array


def from_device_like(devptr: Any, other_ary: Any) -> HostArray:
    """As `from_device` of `devptr`, with the shape, dtype and order of `other_ary`."""
    return from_device(devptr, other_ary.shape, other_ary.dtype, order_of(other_ary))
