import pytest

from dunnage.errors import DunnageError, Interrupted
from dunnage.process.retry import Transient, poll, retry, within
from dunnage.process.stop import Stop


class NoSleep(Stop):
    def __init__(self):
        super().__init__()
        self.pauses = []

    def sleep(self, seconds):
        self.pauses.append(seconds)


def failing(*errors):
    left = list(errors)

    def work():
        if left:
            raise left.pop(0)
        return "done"

    return work


def test_a_retry_pauses_at_least_as_long_as_the_server_asks():
    stop, seen, busy = NoSleep(), [], Transient("busy")
    busy.retry_after = 7
    assert retry(failing(Transient("down"), busy), (1, 2, 3), stop, on_retry=seen.append) == "done"
    assert (stop.pauses, list(map(str, seen))) == ([1, 7], ["down", "busy"])


def test_a_retry_ends_with_the_last_error_or_one_that_is_not_transient():
    with pytest.raises(Transient, match="second"):
        retry(failing(Transient("first"), Transient("second")), (1,), NoSleep())
    with pytest.raises(DunnageError, match="wrong"):
        retry(failing(DunnageError("wrong")), (1,), NoSleep())
    assert retry(failing(DunnageError("wrong")), (1,), NoSleep(), when=lambda _: True) == "done"


def test_a_stop_allows_one_attempt_and_no_pause():
    stop = Stop()
    stop.request()
    assert retry(failing(), (3600,), stop) == "done"
    with pytest.raises(Interrupted):
        retry(failing(Transient("down")), (3600,), stop)


def test_a_poll_looks_once_even_with_no_time_and_ends_at_a_stop():
    stop = Stop()
    assert len(list(poll(0, stop))) == 1
    looks = poll(3600, stop, every=3600)
    next(looks)
    stop.request()
    with pytest.raises(Interrupted):
        next(looks)


def test_pauses_grow_and_never_pass_the_deadline(monkeypatch):
    times = iter([100, 100, 105, 130, 159.5, 160])
    with monkeypatch.context() as patched:
        patched.setattr("time.monotonic", lambda: next(times))
        assert list(within(60)) == [0.1, 0.5, 1, 0.5]
