"""Counts this process's steps, in memory that it shares with muster. table.go describes the layout."""

from __future__ import annotations

import atexit
import fcntl
import mmap
import os
import sys
from _thread import _local, get_native_id
from time import clock_gettime_ns, monotonic, sleep, time_ns
from typing import Any
from weakref import WeakValueDictionary

from . import MEMORY, imports, note_failure
from .rank import facts
from .weights import NOTE_WORDS, FindsNaN, Sampler

SLOTS = 256
RING = 4096
WORD = 8
# Where each part of the table begins, in words.
TIMES = SLOTS
EXACT_TIMES = TIMES + SLOTS * RING
NOTES = EXACT_TIMES + SLOTS * RING
QUESTION = NOTES + SLOTS * NOTE_WORDS
# The kernel stamps files by this clock, for which Python has no name.
CLOCK_REALTIME_COARSE = 5
# In seconds: how long that clock may take to tick, and how far apart waits for it are at least.
LONGEST_TICK = 0.02
TICK_WAITS_APART = 0.5


class Slot:
    """The first slot of the rank's table that no live process holds. Its count goes on."""

    def __init__(self, path: str) -> None:
        # In another PID namespace the path could lead to any file.
        if not os.readlink(path).startswith("/memfd:muster-steps"):
            raise OSError(f"{path} is not muster's memory")
        descriptor = os.open(path, os.O_RDWR)
        self._words = memoryview(mmap.mmap(descriptor, (QUESTION + 1) * WORD)).cast("q")
        self._index = _lock_free_slot(descriptor)
        self._ring = self._index * RING
        self.note = self._words[NOTES + self._index * NOTE_WORDS :][:NOTE_WORDS]
        facts.add(table=path, slot=self._index, thread=get_native_id())

    def count(self) -> int:
        return self._words[self._index]

    def add_step(self, sampler: Sampler, finds_nan: FindsNaN | None) -> None:
        words = self._words
        count = words[self._index] + 1
        place = self._ring + count % RING
        words[TIMES + place] = clock_gettime_ns(CLOCK_REALTIME_COARSE)
        words[EXACT_TIMES + place] = time_ns()
        if words[QUESTION] != sampler.answered:  # First, so that whoever sees the step has its sample.
            sampler.answer(words[QUESTION], count, finds_nan)
        words[self._index] = count


def _lock_free_slot(descriptor: int) -> int:
    """The lock lasts until the process ends, since the descriptor stays open. No child inherits it."""
    for index in range(SLOTS):
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, index)
        except (BlockingIOError, PermissionError):
            continue
        return index
    raise OSError(f"more than {SLOTS} processes of one rank make steps")


def _await_tick() -> None:
    """Returns once a step would get a later time than any file that has been written."""
    written = time_ns()
    deadline = monotonic() + LONGEST_TICK
    while clock_gettime_ns(CLOCK_REALTIME_COARSE) <= written and monotonic() < deadline:
        sleep(0.0005)


class Turns:
    """Optimizers that take turns make one step of training."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._taken: set[int] = set()  # The optimizers that have had their turn in the current step.
        self._all_new = False  # None of those had stepped before.
        self._taken_before: set[int] = set()  # In the step before.

    def begins_step(self, optimizer: object) -> bool:
        """A step begins when an optimizer comes again, or a new one follows those that have been training."""
        key = id(optimizer)
        is_new = key not in self._known
        if is_new:
            self._known[key] = optimizer
        if key in self._taken or (is_new and (not self._all_new or self._replaces_another(optimizer))):
            self._taken_before = self._taken
            self._taken = {key}
            self._all_new = is_new
            return True
        self._taken.add(key)
        return False

    def _replaces_another(self, optimizer: object) -> bool:
        """A trainer may make a new optimizer for each step. The last has then gone, or has the same work."""
        others = [self._known.get(key) for key in self._taken]
        return any(other is None or _work_of(other) == _work_of(optimizer) for other in others)

    def optimizers(self) -> list[Any]:
        """Gives PyTorch's that are in training, and not those that the program has done with."""
        keys = self._taken | self._taken_before if self._taken & self._taken_before else self._taken
        live = (self._known.get(key) for key in keys)
        return [optimizer for optimizer in live if hasattr(optimizer, "param_groups")]


def _work_of(optimizer: object) -> object:
    """Gives an optimizer's class and its parameters, or else what no other optimizer gives."""
    try:
        groups = vars(optimizer)["param_groups"]
        return type(optimizer), [id(parameter) for group in groups for parameter in group["params"]]
    except (KeyError, TypeError):
        return id(optimizer)


class Counter:
    """Writes this process's steps of training to its slot."""

    def __init__(self, path: str) -> None:
        self.paused = False
        self._path = path
        self._off = False
        self._slot: Slot | None = None  # Only a process that makes steps takes one.
        self._turns = Turns()
        self._has_saved = False  # Since the last step.
        self._next_wait = 0.0
        self._thread = _local()
        self._parent_steps = False

    def stepped(self, optimizer: object, finds_nan: FindsNaN | None = None) -> None:
        """finds_nan is for a trainer whose optimizer is not PyTorch's."""
        self._thread.steps = True
        if self.paused or not self._turns.begins_step(optimizer):
            return
        if self._slot is None and not self._off:
            imports.report()
            self._take_slot()
        if self._has_saved:
            self._leave_save_behind()
        if self._slot is not None:
            self._slot.add_step(self._sampler, finds_nan)

    def _leave_save_behind(self) -> None:
        """A step with the same time as a save's file counts as made before it. This one was not."""
        self._has_saved = False
        if monotonic() >= self._next_wait:
            _await_tick()
            self._next_wait = monotonic() + TICK_WAITS_APART

    def is_stepped_elsewhere(self) -> bool:
        """Says whether this thread makes no steps, and one of this process or of its parent does."""
        return (self._slot is not None or self._parent_steps) and not hasattr(self._thread, "steps")

    def saving(self, saved: object) -> None:
        if self._slot is not None:
            self._has_saved = True
            self._sampler.at_save(saved)

    def sample(self, finds_nan: FindsNaN) -> None:
        if self._slot is not None:
            self._sampler.sample_model(finds_nan)

    def saving_model(self, finds_nan: FindsNaN) -> None:
        if self._slot is not None:
            self._has_saved = True
            self._sampler.at_save_of_model(finds_nan)

    def _take_slot(self) -> None:
        try:
            self._slot = Slot(self._path)
            self._sampler = Sampler(self._slot.note, self._slot.count, self._turns.optimizers)
            atexit.register(self._tell_if_save_failed)
        except Exception as error:
            self._off = True
            note_failure("steps", error)

    def _tell_if_save_failed(self) -> None:
        """A wrapper script may hide the exit code of a process that an exception has ended."""
        if self._slot is not None and self._has_saved and hasattr(sys, "last_traceback"):
            from . import executor

            with executor.harmless("steps"):
                executor.tell("raised", True)

    def leave_slot_to_parent(self) -> None:
        self._parent_steps = self._slot is not None
        self._thread = _local()
        self._slot = None
        self._turns = Turns()


counter = Counter(MEMORY)
os.register_at_fork(after_in_child=counter.leave_slot_to_parent)
