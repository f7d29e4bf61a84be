"""What the extension asks PyTorch and CuPy about their streams, if a program has imported them."""

import sys

from culet import _driver


def _another_library_is_capturing() -> bool:
    """Ask those that are in use, and that capture on a current stream which culet may not know."""
    torch, cupy = sys.modules.get("torch.cuda"), sys.modules.get("cupy.cuda")
    if torch and torch.is_initialized() and torch.is_current_stream_capturing():
        return True
    stream = cupy and cupy.get_current_stream()
    return bool(stream and stream.ptr and stream.is_capturing())


_pytorchs_pool: set[int] = set()


def _is_permanent(handle: int, device: int) -> bool:
    """PyTorch never destroys the streams of its pool. An external one has its handle for an id."""
    if handle not in _pytorchs_pool and (torch := sys.modules.get("torch.cuda")):
        stream = torch.current_stream(device) if torch.is_initialized() else None
        if stream is not None and stream.cuda_stream == handle != stream.stream_id:
            _pytorchs_pool.add(handle)
    return handle in _pytorchs_pool


_driver.set_capture_probe(_another_library_is_capturing)
_driver.set_permanence_probe(_is_permanent)
