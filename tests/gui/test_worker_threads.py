"""A worker thread must never touch a Qt object, which may be destroyed at any moment."""

import sys
import threading

import shiboken6
from PySide6.QtCore import QObject

from maxrm.gui.kit.workers import Workers


def test_all_that_a_worker_posts_is_done_in_order_and_the_worker_calls_nothing_of_qt(qtbot):
    workers, done, called = Workers(), [], set()

    def note_call(frame, event, function):
        if event == "c_call":
            called.add(type(getattr(function, "__self__", None)).__module__)

    def work():
        sys.setprofile(note_call)
        for number in range(2000):  # more than the socket that wakes the UI thread can hold
            workers.post(lambda number=number: done.append((number, threading.current_thread())))

    workers.spawn(work)
    workers.threads[0].join()
    qtbot.waitUntil(lambda: len(done) == 2000)
    assert done == [(number, threading.main_thread()) for number in range(2000)]
    assert called
    assert [module for module in called if module.startswith("PySide6")] == []


def test_the_work_stops_when_its_parent_is_deleted(qapp):
    parent = QObject()
    stopped = Workers(parent).stopped
    shiboken6.delete(parent)
    assert stopped.is_set()
