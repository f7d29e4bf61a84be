"""Arrays in device memory, which compute as NumPy does. `culet.gpuarray` is their public face."""

import importlib
from types import ModuleType

import culet.driver  # noqa: F401 (it tells the extension where the driver is)
from culet._array._gpuarray import GPUArray

__all__ = ["GPUArray"]

#: Methods need these, and many programs call none of those methods.
_IMPORTED_AT_FIRST_USE = ("_differences", "_matrices", "_products", "_searching", "_sorting")


def __getattr__(name: str) -> ModuleType:
    if name not in _IMPORTED_AT_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
