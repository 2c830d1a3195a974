import threading

import pytest

from dunnage.deployment.scheduler import Scheduler
from dunnage.events import ignore
from dunnage.process.stop import Stop

GRAPH = {"a": [], "b": ["a"], "c": ["b"], "d": []}


def test_a_failure_holds_back_only_what_needs_it():
    ran = []
    Scheduler(1, Stop(), ignore).run(GRAPH, lambda name: ran.append(name) or name != "b")
    assert ran == ["a", "b", "d"]


def test_nothing_starts_after_a_stop():
    ran, stop = [], Stop()
    Scheduler(1, stop, ignore).run(GRAPH, lambda name: ran.append(name) or not stop.request())
    assert ran == ["a"]


def test_a_crash_is_raised_once_running_work_has_ended():
    crashed, ended = threading.Event(), []

    def work(name):
        if name == "a":
            crashed.set()
            raise RuntimeError("a bug")
        crashed.wait()
        return not ended.append(name)

    with pytest.raises(RuntimeError, match="a bug"):
        Scheduler(2, Stop(), ignore).run(GRAPH, work)
    assert ended == ["d"]


def test_questions_are_asked_on_the_scheduling_thread():
    scheduler, threads = Scheduler(2, Stop(), ignore), []
    scheduler.run(GRAPH, lambda _: not threads.append(scheduler.in_turn(threading.current_thread)))
    assert threads == [threading.current_thread()] * 4
