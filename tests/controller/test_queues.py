"""Whose turn it is, and who is woken."""

from datetime import UTC, datetime

from dunnage.controller.manager.cache import Cache
from dunnage.controller.manager.workqueue import PodSlots, WorkQueue

A, B = ("team", "a"), ("team", "b")


def test_a_key_is_with_one_worker_and_has_one_timer():
    queue = WorkQueue()
    for key in (A, B, A):
        queue.add(key)
    assert [queue.take(0) for _ in range(3)] == [A, B, None]
    queue.add(A)
    assert queue.take(0) is None
    queue.done(A, 0)
    queue.done(B, 3600)
    assert queue.take(0) == A
    for _ in range(200):
        queue.done(A, 3600)
        queue.add(A)
        assert queue.take(0) == A
    queue.done(A, 0.01)
    assert (queue.take(60), queue.take(0)) == (A, None)


def test_places_go_round_the_namespaces_and_to_deploys_before_checks():
    given = []
    places = PodSlots(1, given.append)
    places.reset([("big", "adopted")])
    for key in (("big", "check"), ("big", "one"), ("big", "two"), ("small", "one")):
        assert not places.ask(key, urgent=key[1] != "check")
    places.leave(("big", "adopted"))
    for _ in range(3):
        assert places.counts()[0] == 1
        places.leave(given[-1])
    assert given == [("big", "one"), ("small", "one"), ("big", "two"), ("big", "check")]


def test_a_change_wakes_those_that_it_concerns_and_a_new_list_forgets_the_missing():
    def package(name, *needs):
        spec = {"source": {"url": "oci://r/p:1"}, "dependsOn": [{"name": each} for each in needs]}
        return {"metadata": {"namespace": "team", "name": name}, "spec": spec}

    woken = set()
    cache = Cache(lambda key: woken.add(key[1]))
    others = [package("net"), package("app", "db"), package("web", "app"), package("apart")]
    cache.list_packages([package("db", "net"), *others])
    woken.clear()
    cache.list_packages(others)
    assert woken == {"db", "net", "app", "web"}
    assert cache.situation(("team", "db"), datetime.now(UTC)).package is None
