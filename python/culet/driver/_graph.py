"""Capturing work into a graph."""

from culet import _driver
from culet._driver import Graph
from culet.driver._enums import stream_flags
from culet.driver._stream import Stream


def capture(stream: Stream | None = None) -> Graph:
    """Return a graph that records, instead of running, the work in its `with` block.

    `graph.launch()` then replays that work on the same memory, which stays the graph's while it
    lives. Give `stream` if the block names one in its calls.
    """
    if stream is not None and not isinstance(stream, _driver.Stream):
        raise TypeError(
            f"capture() takes a culet.driver.Stream, not {type(stream).__name__}; capture another "
            "library's stream with that library, and pass it to launches as stream="
        )
    return Graph(Stream(stream_flags.NON_BLOCKING) if stream is None else stream)
