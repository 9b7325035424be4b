"""Tells muster while a thread that makes no steps is at work on a save, since steps then prove nothing.

The save begins with the thread's first file, and ends when the thread or its job does.
The thread may be that of a process which multiprocessing has forked.
"""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import os
import queue
import sys
import threading
from concurrent.futures import Future
from time import monotonic
from typing import Any

from . import executor
from .executor import harmless

# These are in seconds. A thread may pause between its files for so long in all.
PATIENCE = 30.0
# A thread that ends later than this after its last file has had other work, such as an upload.
PROMPT = 2.0
# A smaller file is a note or a sample.
LEAST_BYTES = 4096

_numbers = itertools.count(1)
_thread = threading.local()


class Save:
    """Only its thread holds it, so it is freed when that ends."""

    def __init__(self, began: float) -> None:
        self._pid = os.getpid()
        self._name = f"{self._pid}.{next(_numbers)}"
        self._written = began
        self._patience = PATIENCE

    def note_file(self, began: float, size: int) -> None:
        self._patience -= began - self._written
        self._written = monotonic()
        if self._patience > 0 and size >= LEAST_BYTES:
            executor.tell("thread", {"name": self._name, "size": size, "within": int(self._patience * 1e9)})

    def __del__(self) -> None:
        # Python also frees what a thread holds when that is cut off: at the exit, and in a forked child.
        if not sys.is_finalizing() and os.getpid() == self._pid:
            with harmless("threads"):
                lingered = self._patience <= 0 or monotonic() - self._written > PROMPT
                executor.tell("thread", {"name": self._name, "lingered": lingered})


def note_file(path: str, began: float) -> None:
    """Takes a file that this thread has just written, and the time when it began to."""
    size = os.path.getsize(path)
    if size >= LEAST_BYTES and not hasattr(_thread, "save"):
        _begin(path, began)
    if hasattr(_thread, "save"):
        _thread.save.note_file(began, size)


def _begin(path: str, began: float) -> None:
    is_main = threading.get_ident() == threading.main_thread().ident
    if (is_main and multiprocessing.parent_process() is None) or not executor.is_kept(path):
        return
    _thread.save = Save(began)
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
