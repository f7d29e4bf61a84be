"""Arrays in device memory, which compute as NumPy does. `culet.gpuarray` is their public face."""

import culet.driver  # noqa: F401 (it tells the extension where the driver is)
from culet._array._gpuarray import GPUArray

__all__ = ["GPUArray"]
