"""Tells muster of the files that torch.save and safetensors write outside what it keeps, or in a thread."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import os
import time
from types import ModuleType
from typing import Any, Callable, Iterator

from . import PROTECTS
from .steps import counter

# A program that writes a dataset file by file must not flood muster.
MAX_PER_DIRECTORY = 200

_written: collections.Counter[str] = collections.Counter()
_muted: list[None] = []


def attach(module: ModuleType) -> None:
    if module.__name__ == "safetensors":  # Its modules for each framework all call this function.
        _watch(module, "serialize_file", "filename")
    else:
        _watch(module, "save", "f")


def _watch(module: ModuleType, function: str, parameter: str) -> None:
    """The function takes the file as its second argument."""
    original: Callable[..., Any] = getattr(module, function)

    @functools.wraps(original)
    def save(*args: Any, **kwargs: Any) -> Any:
        path = _path_of(args[1] if len(args) > 1 else kwargs.get(parameter))
        if path is not None and PROTECTS:  # These functions write from C, which raises no audit event.
            from . import protect

            protect.check(path)
        if path is None or _muted:
            return original(*args, **kwargs)
        again = os.path.exists(path) and path in _written
        began = time.monotonic()
        result = original(*args, **kwargs)
        _note_if_in_background(path, began)
        _report(path, again)
        return result

    setattr(module, function, save)


def _note_if_in_background(path: str, began: float) -> None:
    from . import executor

    with executor.harmless("threads"):
        if counter.is_stepped_elsewhere() and os.path.isfile(path):
            from . import threads

            threads.note_file(path, began)


def _path_of(target: object) -> str | None:
    """A buffer has none."""
    if isinstance(target, (io.BufferedWriter, io.BufferedRandom, io.FileIO)):
        target = getattr(target, "name", None)
    return os.fsdecode(target) if isinstance(target, (str, os.PathLike)) else None


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Trainer and Lightning report a save as a whole, and not file by file."""
    _muted.append(None)
    try:
        yield
    finally:
        _muted.pop()


def _report(path: str, again: bool) -> None:
    from . import executor

    with executor.harmless("strays"):
        absolute = os.path.abspath(path)
        directory = os.path.dirname(absolute) + os.sep
        if _written[directory] >= MAX_PER_DIRECTORY or not os.path.isfile(path) or executor.is_kept(path):
            return
        _written.update([directory, path])
        status = os.stat(path)
        executor.tell(
            "outside",
            {
                "path": executor.encoded(absolute),
                "size": status.st_size,
                "time": status.st_mtime_ns,
                "at": time.time_ns(),
                "again": again,
            },
        )
