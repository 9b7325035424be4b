"""Tells muster while a thread that makes no steps is at work on a save. Steps then prove nothing of that save.

The save begins with the thread's first file, and ends when the thread does, or has run out of work.
The thread may be that of a process which multiprocessing has forked.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import multiprocessing
import os
import queue
import sys
import threading
import traceback
from time import monotonic
from typing import Any, Iterator

from . import executor
from .executor import harmless

# In seconds: how long a thread may pause between its files in all. That bounds the cost of a thread
# which waits for its next save in a way that the hook does not know.
PATIENCE = 30.0
# A save may be thousands of calls. muster hears of the time that they take in amounts of so many seconds.
WORTH_TELLING = 1.0

_numbers = itertools.count(1)
_thread = threading.local()


class Save:
    """Only its thread holds it, so it is freed when that ends."""

    def __init__(self) -> None:
        self.job: object = None  # The future of a pool's thread.
        self._pid = os.getpid()
        self._name = f"{self._pid}.{next(_numbers)}"
        self._due = monotonic() + PATIENCE
        self._tell_due()

    def extend(self, seconds: float) -> None:
        self._due += seconds
        if self._due >= max(self._told + WORTH_TELLING, monotonic()):
            self._tell_due()

    def _tell_due(self) -> None:
        self._told = self._due
        executor.tell("thread", {"name": self._name, "within": int((self._due - monotonic()) * 1e9)})

    def __del__(self) -> None:
        # Python also frees what a thread holds when that is cut off: at the exit, and in a forked child.
        if not sys.is_finalizing() and os.getpid() == self._pid:
            with harmless("threads"):
                executor.tell("thread", {"name": self._name})


@contextlib.contextmanager
def saving(path: str) -> Iterator[None]:
    """Surrounds the writing of one file."""
    with harmless("threads"):
        _begin(path)
    began = monotonic()
    yield
    with harmless("threads"):
        if hasattr(_thread, "save"):
            _thread.save.extend(monotonic() - began)


def _begin(path: str) -> None:
    if not hasattr(_thread, "save"):
        is_main = threading.get_ident() == threading.main_thread().ident
        if (is_main and multiprocessing.parent_process() is None) or not executor.is_kept(path):
            return
        _thread.save = Save()
        _watch_queues()
        if is_main:
            _watch_process()
    _watch_pool()


def _end() -> None:
    vars(_thread).pop("save", None)


def _end_if_idle(work: Any) -> None:
    if hasattr(_thread, "save") and work.empty():
        _end()


@functools.lru_cache(maxsize=None)
def _watch_queues() -> None:
    """Wrapping get itself would miss a loop over `iter(work.get, None)`."""
    original = queue.Queue._qsize

    def _qsize(self: Any) -> int:
        size = original(self)
        if size == 0 and hasattr(_thread, "save") and sys._getframe(1).f_code.co_name in ("get", "empty"):
            _end()
        return size

    queue.Queue._qsize = _qsize  # type: ignore[method-assign]


@functools.lru_cache(maxsize=None)
def _watch_process() -> None:
    """A forked process ends without freeing anything, and its work comes by multiprocessing's queue."""
    from multiprocessing import queues, util

    util.Finalize(None, _end, exitpriority=0)
    original = queues.Queue.get

    @functools.wraps(original)
    def get(self: Any, *args: Any, **kwargs: Any) -> Any:
        _end_if_idle(self)
        return original(self, *args, **kwargs)

    queues.Queue.get = get  # type: ignore[method-assign]


def _watch_pool() -> None:
    """A ThreadPoolExecutor's queue cannot be wrapped. But its thread runs a future's callbacks."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "_worker" and frame.f_globals["__name__"] == "concurrent.futures.thread":
            job = frame.f_locals["work_item"].future
            work = frame.f_locals["work_queue"]
            if job is not _thread.save.job:
                _thread.save.job = job
                job.add_done_callback(lambda _, work=work: _end_if_idle(work))
            return
