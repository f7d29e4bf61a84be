"""The Python callbacks that follow a stream's work.

The driver's own callbacks would take the GIL on a driver thread, which deadlocks against a launch
that holds it. These wait for an event instead, and hold back nothing.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from culet import _driver

_T = TypeVar("_T")

#: The future that each thread is waiting for with no timeout.
_awaited: dict[threading.Thread, CallbackFuture[Any]] = {}
_awaited_lock = threading.RLock()  # a finalizer or a signal handler may wait too


class CallbackFuture(Future[_T]):
    """A future that refuses a wait which could never end."""

    def __init__(self, queue: Callbacks) -> None:
        super().__init__()
        self._queue = queue

    def result(self, timeout: float | None = None) -> _T:
        with self._waiting(timeout):
            return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        with self._waiting(timeout):
            return super().exception(timeout)

    def _needs(self, thread: threading.Thread) -> bool:
        """Whether that thread must run it, or must run what its own thread is waiting for."""
        runner = self._queue.thread
        if runner is None or self.done():
            return False
        return runner is thread or (runner in _awaited and _awaited[runner]._needs(thread))

    @contextlib.contextmanager
    def _waiting(self, timeout: float | None) -> Iterator[None]:
        thread = threading.current_thread()
        with _awaited_lock:
            if self._needs(thread):
                raise RuntimeError(
                    "a stream's callbacks run one at a time, so the one that is waited for cannot "
                    "run until this callback has returned; use its add_done_callback() instead"
                )
            if timeout is None:
                _awaited[thread] = self
        try:
            yield
        finally:
            with _awaited_lock:
                _awaited.pop(thread, None)


def _show(error: BaseException) -> None:
    """Report an error as that of a thread would be, even if the hooks are broken."""
    details = (type(error), error, error.__traceback__, threading.current_thread())
    try:
        threading.excepthook(threading.ExceptHookArgs(details))
    except BaseException as failure:
        with contextlib.suppress(BaseException):
            sys.excepthook(type(failure), failure, failure.__traceback__)


class Callbacks:
    """One stream's callbacks, run in order by a thread that lives while there are any."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[_driver.Event, Callable[[], Any], Future[Any]]] = deque()
        self._lock = threading.Lock()
        self.thread: threading.Thread | None = None

    def add(self, event: _driver.Event, call: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = CallbackFuture(self)
        with self._lock:
            runs_here = self.thread is None and not self._start()
            if runs_here:
                self.thread = threading.current_thread()
            self._waiting.append((event, call, future))
        if runs_here:
            self._run()
        return future

    def _start(self) -> bool:
        """False if no thread can start, as once the interpreter has begun to exit."""
        thread = threading.Thread(target=self._run, name="culet-callbacks", daemon=False)
        try:
            thread.start()
        except RuntimeError:
            return False
        self.thread = thread
        return True

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self.thread = None
                    return
                entry = self._waiting.popleft()
            try:
                self._run_one(*entry)
            except BaseException as error:  # from one of the future's own callbacks
                _show(error)

    @staticmethod
    def _run_one(event: _driver.Event, call: Callable[[], Any], future: Future[Any]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            with event.synchronize()._context:
                result = call()
        except BaseException as error:
            _show(error)  # as well, since few callers look at the future
            future.set_exception(error)
        else:
            future.set_result(result)
