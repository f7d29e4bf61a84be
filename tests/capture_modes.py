"""The strictest mode in which a test can have another library capture a graph.

Once JAX has run, a thread of its own queries its streams every few seconds. That spoils any capture
in the global mode, which is PyTorch's default, so then the rules bind only the capturing thread.
"""

import sys

MODES = {"global": 0, "thread_local": 1}  # CUstreamCaptureMode, by PyTorch's names


def strictest_mode():
    jax = sys.modules.get("jax._src.xla_bridge")
    return "thread_local" if jax and jax.backends_are_initialized() else "global"


def pytorch_capture(graph):
    return sys.modules["torch"].cuda.graph(graph, capture_error_mode=strictest_mode())
