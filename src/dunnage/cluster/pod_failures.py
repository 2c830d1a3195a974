"""Explaining why pods are not running, from their Events and logs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dunnage.cluster.client import ApiError, Cluster, Object, describe
from dunnage.cluster.kstatus import condition, health_of

_MOST_PODS, _MOST_EVENTS, _MOST_LINES = 3, 6, 15
_MAKE_PODS = {"DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet"}


def explain_pods(cluster: Cluster, namespace: str, objects: Sequence[Object]) -> str:
    """Describe the failing pods of these objects. It never raises, and may be empty."""
    lines: list[str] = []
    for obj in objects:
        with suppress(ApiError):
            lines += _explain(cluster, obj, obj.get("metadata", {}).get("namespace") or namespace)
    return "\n".join(lines)


def _explain(cluster: Cluster, obj: Object, namespace: str) -> Iterator[str]:
    kind, name = obj.get("kind"), obj.get("metadata", {}).get("name", "")
    if kind not in {*_MAKE_PODS, "Pod", "PersistentVolumeClaim"}:
        return
    if not (found := cluster.get(obj["apiVersion"], obj["kind"], name, namespace)):
        return
    pods = [found] if kind == "Pod" else []
    if kind in _MAKE_PODS and (selector := _selector(found)):
        pods = cluster.list("v1", "Pod", namespace, selector)
    troubled = sorted(
        filter(_is_troubled, pods), key=lambda pod: pod["metadata"]["creationTimestamp"]
    )
    if not troubled and not (health := health_of(found)).ready:
        # A quota or an admission policy may have kept its pods from being made.
        yield f"{describe(found)}: {health.reason}"
        if refusal := condition(found.get("status", {}), "ReplicaFailure", "True"):
            yield f"  {refusal.get('message')}"
        yield from _events(cluster, found)
    told: set[str] = set()
    for pod in reversed(troubled):
        state = _state(pod)
        if state not in told and len(told) < _MOST_PODS:  # replicas mostly fail alike
            told.add(state)
            yield f"{describe(pod)}: {state}"
            yield from _events(cluster, pod)
            yield from _logs(cluster, pod)


def _selector(workload: Object) -> str:
    selector = workload.get("spec", {}).get("selector") or {}
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for each in selector.get("matchExpressions", ()):
        key, values = each["key"], ",".join(each.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(each["operator"], f"!{key}"))
    return ",".join(terms)


def _is_troubled(pod: Object) -> bool:
    fine = pod["status"].get("phase") == "Succeeded" or condition(pod["status"], "Ready", "True")
    return not fine and "deletionTimestamp" not in pod["metadata"]


def _unready_containers(pod: Object) -> list[Object]:
    for key in ("initContainerStatuses", "containerStatuses"):
        if found := [each for each in pod["status"].get(key, ()) if not each["ready"]]:
            return found
    return []


def _state(pod: Object) -> str:
    parts = []
    for each in _unready_containers(pod):
        waiting = each["state"].get("waiting", {}).get("reason")
        ended = each["state"].get("terminated") or each.get("lastState", {}).get("terminated")
        words = [waiting, ended and f"exit code {ended['exitCode']} ({ended.get('reason')})"]
        parts.append(f"container {each['name']}: {', '.join(filter(None, words)) or 'not ready'}")
    return "; ".join(parts) or str(pod["status"].get("phase", "Pending"))


def events_of(cluster: Cluster, obj: Object) -> list[Object]:
    """Return an object's Events, or none if they cannot be read."""
    metadata = obj["metadata"]
    with suppress(ApiError):
        about = f"involvedObject.uid={metadata['uid']}"
        return cluster.list("v1", "Event", metadata["namespace"], fields=about)
    return []


def _events(cluster: Cluster, obj: Object) -> Iterator[str]:
    events = events_of(cluster, obj)
    events.sort(key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or "")
    if events:
        yield "  Events:"
    for each in events[-_MOST_EVENTS:]:
        yield f"    {each.get('type')} {each.get('reason')}: {each.get('message', '').strip()}"


def _logs(cluster: Cluster, pod: Object) -> Iterator[str]:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    for each in _unready_containers(pod):
        for previous in (False, True):  # one that has just restarted has said nothing yet
            text = ""
            with suppress(ApiError):
                text = cluster.logs(
                    namespace, name, each["name"], tail=_MOST_LINES, previous=previous
                )
            if text.strip() and not text.startswith("unable to retrieve container logs"):
                yield f"  Last log lines of {each['name']}:"
                yield from (f"    {line}" for line in text.splitlines())
                break
