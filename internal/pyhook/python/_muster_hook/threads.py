"""Tells muster while a thread that makes no steps is at work on a save, since steps then prove nothing.

The save begins with the thread's first file, and ends when the thread or its job does.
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
from concurrent.futures import Future
from time import monotonic
from typing import Any, Iterator

from . import executor
from .executor import harmless

# These are in seconds. A thread may pause between its files for so long in all.
PATIENCE = 30.0
# A thread that ends later than this after its last file has had other work, such as an upload.
PROMPT = 2.0
# A save may be thousands of calls. muster hears of the time that they take in such amounts.
WORTH_TELLING = 1.0

_numbers = itertools.count(1)
_thread = threading.local()


class Save:
    """Only its thread holds it, so it is freed when that ends."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._name = f"{self._pid}.{next(_numbers)}"
        self._written = monotonic()
        self._due = self._written + PATIENCE
        self._tell_due()

    def note_file(self, began: float) -> None:
        self._written = monotonic()
        self._due += self._written - began
        if self._due > self._written and self._due >= self._told + WORTH_TELLING:
            self._tell_due()

    def _tell_due(self) -> None:
        self._told = self._due
        executor.tell("thread", {"name": self._name, "within": int((self._due - self._written) * 1e9)})

    def __del__(self) -> None:
        # Python also frees what a thread holds when that is cut off: at the exit, and in a forked child.
        if not sys.is_finalizing() and os.getpid() == self._pid:
            with harmless("threads"):
                lingered = monotonic() > min(self._written + PROMPT, self._due)
                executor.tell("thread", {"name": self._name, "lingered": lingered})


@contextlib.contextmanager
def saving(path: str) -> Iterator[None]:
    """Surrounds the writing of one file."""
    with harmless("threads"):
        if not hasattr(_thread, "save"):
            _begin(path)
    began = monotonic()
    yield
    with harmless("threads"):
        if hasattr(_thread, "save"):
            _thread.save.note_file(began)


def _begin(path: str) -> None:
    is_main = threading.get_ident() == threading.main_thread().ident
    if (is_main and multiprocessing.parent_process() is None) or not executor.is_kept(path):
        return
    _thread.save = Save()
    _watch_jobs()
    if is_main:
        _watch_process()


def _end() -> None:
    vars(_thread).pop("save", None)


def _end_before(kind: type, method: str) -> None:
    original = getattr(kind, method)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        _end()
        return original(*args, **kwargs)

    setattr(kind, method, call)


@functools.lru_cache(maxsize=None)
def _watch_jobs() -> None:
    """A pool's thread settles its job's future, and the thread of a queue finds that empty."""
    _end_before(Future, "set_result")
    _end_before(Future, "set_exception")
    original = queue.Queue._qsize  # Wrapping get itself would miss a loop over `iter(work.get, None)`.

    def _qsize(self: Any) -> int:
        size = original(self)
        if size == 0 and hasattr(_thread, "save") and sys._getframe(1).f_code.co_name in ("get", "empty"):
            _end()
        return size

    queue.Queue._qsize = _qsize  # type: ignore[method-assign]


@functools.lru_cache(maxsize=None)
def _watch_process() -> None:
    """A forked process ends without freeing anything, and its jobs come by multiprocessing's queue."""
    from multiprocessing import queues, util

    util.Finalize(None, _end, exitpriority=0)
    _end_before(queues.Queue, "get")
