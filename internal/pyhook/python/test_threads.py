"""Tests of what the hook says of saves in threads. python_test.go runs them under the hook."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import unittest
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

from _muster_hook import executor, steps, threads

FORK = multiprocessing.get_context("fork")
KEPT = sys.executable


def save(files=2):
    for _ in range(files):
        threads.note_file(KEPT, threads.monotonic())


def run_thread(target):
    thread = threading.Thread(target=target)
    thread.start()
    thread.join()


class Telling(unittest.TestCase):
    def setUp(self):
        self.told = FORK.SimpleQueue()
        patch = mock.patch.multiple(executor, tell=lambda *news: self.told.put(news), is_kept=KEPT.__eq__)
        patch.start()
        self.addCleanup(patch.stop)

    def expect(self, story):
        """Waits for each word, and crashes if one never comes."""
        faulthandler.dump_traceback_later(120, exit=True)
        self.addCleanup(faulthandler.cancel_dump_traceback_later)
        heard = []
        for _ in story.split():
            heard.append("file" if "within" in self.told.get()[1] else "ended")
        self.assertEqual(" ".join(heard), story)
        self.assertTrue(self.told.empty())

    def test_a_save_ends_with_its_thread(self):
        run_thread(save)
        self.expect("file file ended")

    def test_a_save_ends_with_its_job_in_a_pool(self):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(save)
            self.expect("file file ended")
            pool.submit(lambda: (save(), 1 / 0))
            self.expect("file file ended")

    def test_a_pool_keeps_nothing_of_a_job(self):
        freed = threading.Event()
        state = threading.Event()
        weakref.finalize(state, freed.set)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda _: save(), state)
            del state
            self.assertTrue(freed.wait(60))

    def test_a_save_ends_when_its_queue_is_empty(self):
        work = queue.Queue()
        work.put(save)
        work.put(save)
        threading.Thread(target=lambda: [job() for job in iter(work.get, None)], daemon=True).start()
        self.expect("file file file file ended")
        work.put(save)
        self.expect("file file ended")

    def test_a_save_ends_with_its_process(self):
        child = FORK.Process(target=save)
        child.start()
        child.join()
        self.expect("file file ended")

    def test_a_save_ends_with_its_job_in_another_process(self):
        with ProcessPoolExecutor(1, FORK) as pool:
            for _ in range(2):
                pool.submit(save)
                self.expect("file file ended")

    def test_a_fork_ends_no_save(self):
        written = threading.Event()
        forked = threading.Event()
        thread = threading.Thread(target=lambda: (save(), written.set(), forked.wait()))
        thread.start()
        written.wait()
        child = os.fork()
        if child == 0:
            os._exit(0)
        os.waitpid(child, 0)
        self.expect("file file")
        forked.set()
        thread.join()
        self.expect("ended")

    def test_the_exit_ends_no_save(self):
        program = """
import os, sys, threading, time
from _muster_hook import executor, threads
executor.is_kept = bool
executor.tell = lambda kind, news, write=os.write: write(1, b"file " if "within" in news else b"ended ")
written = threading.Event()
def save():
    threads.note_file(sys.executable, time.monotonic())
    written.set()
    time.sleep(600)
threading.Thread(target=save, daemon=True).start()
written.wait()
"""
        self.assertEqual(subprocess.check_output([sys.executable, "-c", program]), b"file ")

    def test_only_pauses_use_up_the_patience(self):
        clock = [0.0]

        def save_slowly():
            for pause in (0, 20, 20):
                clock[0] += pause
                clock[0] += 100
                threads.note_file(KEPT, clock[0] - 100)

        with mock.patch.object(threads, "monotonic", lambda: clock[0]):
            run_thread(save_slowly)
        told = [self.told.get()[1].get("within", 0) / 1e9 for _ in range(3)]
        self.assertEqual(told, [30, 10, 0])

    def test_a_thread_lingers_if_it_ends_long_after_its_last_file(self):
        clock = [0.0]
        for tail, lingered in ((1, False), (3, True)):
            with mock.patch.object(threads, "monotonic", lambda: clock[0]):
                run_thread(lambda tail=tail: (save(1), clock.append(clock.pop() + tail)))
            last = [self.told.get() for _ in range(2)][-1]
            self.assertEqual(last[1]["lingered"], lingered)

    def test_other_files_tiny_ones_and_the_main_thread_make_no_save(self):
        run_thread(lambda: threads.note_file(os.__file__, 0))
        with mock.patch.object(threads, "LEAST_BYTES", 1 << 40):
            run_thread(save)
        save()
        self.expect("")

    def test_a_thread_that_makes_steps_is_not_in_the_background(self):
        counter = steps.Counter(steps.MEMORY)
        answers = []

        def ask():
            answers.append(counter.is_stepped_elsewhere())

        run_thread(ask)
        run_thread(lambda: (counter.stepped(self), ask()))
        run_thread(ask)
        self.assertEqual(answers, [False, False, True])
