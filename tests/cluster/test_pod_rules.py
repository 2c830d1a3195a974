"""What can be told about pods with no cluster."""

import re

import pytest
from pydantic import ValidationError

from dunnage.cluster import pods
from dunnage.cluster.pods.diagnose import how_it_ended
from dunnage.cluster.pods.logs import LogPosition
from dunnage.cluster.pods.spec import label_value, pod_manifest
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.pods import PodSettings, PodTuning

SETTINGS = PodSettings(image="kit@sha256:0")
ODD = ["", "a", "A", "a-", "a.", "a/b", "a-b", "a b", "ü", "ö", "x" * 300, "x" * 301, "a\n"]


def order(**keys):
    return pods.PodOrder(**{"package": "shop", "component": "net", "purpose": "apply"} | keys)


def pod(state=None, **status):
    made = pod_manifest(order(), SETTINGS)
    statuses = [{"name": "dunnage", "state": state}] if state else []
    return made | {"status": {"phase": "Pending", "containerStatuses": statuses} | status}


def ended(code, reason="Error", **status):
    return pod({"terminated": {"exitCode": code, "reason": reason, "message": "said"}}, **status)


def test_any_names_give_valid_and_distinct_ones():
    orders = [order(package=a, component=b, purpose=c) for a in ODD for b in ODD for c in ODD]
    names = {each.name for each in [*orders, order(), order(suffix="2")]}
    assert len(names) == len(orders) + 2
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,61}[a-z0-9]", each) for each in names)
    assert order().name.startswith("dunnage-shop-net-apply-")

    texts = [*ODD, label_value("a/b")]
    values = set(map(label_value, texts))
    assert len(values) == len(texts)
    assert all(re.fullmatch(r"([a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?)?", each) for each in values)


def test_the_defaults_and_what_users_cannot_replace():
    given = {"labels": {"dunnage.dev/package": "other", "team": "a"}, "resources": {}}
    made = pod_manifest(
        order(env={"DUNNAGE_POD_UID": "other"}),
        PodTuning.model_validate(given).placed("team", "kit"),
    )
    metadata, spec = made["metadata"], made["spec"]
    assert (metadata["labels"]["dunnage.dev/package"], metadata["labels"]["team"]) == ("shop", "a")
    assert "ownerReferences" not in metadata
    assert (spec["terminationGracePeriodSeconds"], spec["activeDeadlineSeconds"]) == (630, 900)
    assert "other" not in str(spec["containers"][0]["env"])


@pytest.mark.parametrize(
    "given",
    [{"namespace": "A"}, {"deadlineSeconds": 0}, {"resources": {"limits": {"memory": "2 GB"}}}],
)
def test_bad_settings(given):
    with pytest.raises(ValidationError):
        PodSettings.model_validate(given)


def test_how_a_pod_ended():
    def told(found, **keys):
        ending = how_it_ended(found, **keys)
        return ending and (ending.cause, ending.orderly)

    preempted = [{"type": "DisruptionTarget", "status": "True", "message": "preempted"}]
    assert told(pod({"running": {}})) is None
    assert told(pod({"running": {}}), gone=True) == ("deleted", False)
    assert told(ended(0, phase="Failed")) == ("succeeded", True)
    assert told(ended(1)) == ("failed", True)
    assert told(ended(137)) == ("killed", False)
    assert told(ended(137, "OOMKilled")) == ("out-of-memory", False)
    assert told(ended(1, conditions=preempted)) == ("evicted", True)
    assert told(ended(128, "StartError")) == ("failed", False)
    assert told(pod(phase="Failed", reason="Evicted")) == ("evicted", False)
    assert how_it_ended(ended(1)).message == "said"
    assert how_it_ended(ended(137, "ContainerStatusUnknown")).exit_code is None


def test_a_log_is_resumed_wherever_it_was_cut():
    """With lines that are alike, that are out of order, and that are older than the overlap."""
    stamped = [(6, "old"), (20, "same"), (20, "same"), (21, "ü"), (19, "late"), (22, ""), (40, "z")]

    def served(query):
        since = int(query.get("sinceTime", "00Z")[-3:-1])
        lines = (f"2030-01-01T00:00:{s:02}.000000001Z {t}\n" for s, t in stamped if s >= since)
        return "".join(lines).encode()[:-1]

    for cut in range(len(served({}))):
        place = LogPosition()
        got = list(place.new_lines(iter([served({})[:cut]])))
        got += place.new_lines(iter([served(place.query())]))
        got += place.last_line()
        assert got == [text for _, text in stamped]


def test_a_pods_copy_of_the_state_has_only_the_pull_logins():
    server = {"address": "r.example", "pushPassword": "hidden", "pullPassword": "for-pulling"}
    state = ZarfState.model_validate(
        {"registryInfo": server | {"secret": "hidden"}, "gitServer": server}
        | {"agentTLS": {"cert": "c", "key": "hidden"}}
    )
    text = state.for_pods().model_dump_json()
    copy = ZarfState.model_validate_json(text)
    assert "hidden" not in text
    assert (copy.pull_secrets("a"), copy.has_agent) == (state.pull_secrets("a"), True)
