"""What has to hold after a step. Each check compares listings of the cluster."""

import base64
from collections import defaultdict

from tests.chaos.kubernetes.charts import manifest
from tests.chaos.kubernetes.hand_edits import MARK
from tests.chaos.kubernetes.namespace import content, is_of_a_chart, uid

# These change which release an object belongs to, if they change it at all.
_OF_OWNERSHIP = {"import", "move", "forget"}
_OWNERSHIP_MARKS = ("meta.helm.sh/", "helm.sh/resource-policy", "app.kubernetes.io/managed-by")


def planned_actions(plans):
    """The actions that the plans list, by kind and name."""
    actions = defaultdict(set)
    for change in (c for plan in plans for node in plan["nodes"] for c in node["changes"]):
        kind, *place = change["address"].split("/")
        actions[kind.partition(".")[0], "".join(place[-1:])].add(change["action"])
    return dict(actions)


def _unowned(obj):
    found = content(obj)
    for part in ("annotations", "labels"):
        marks = [key for key in found[part] if key.startswith((*_OWNERSHIP_MARKS, "zarf.dev/"))]
        found[part] = {key: value for key, value in found[part].items() if key not in marks}
    return found


def _happened(before, after):
    if before is None or after is None:
        return "create" if after else "delete" if before else None
    if uid(before) != uid(after):
        return "replace"
    return "update" if content(before) != content(after) else None


def changed_as_planned(before, after, plans, *, finished):
    """A finished run did exactly what it listed. Any other did nothing that it did not list."""
    planned = planned_actions(plans)
    for key in sorted({*before, *after, *planned}):
        old, new, listed = before.get(key), after.get(key), planned.get(key, set())
        if key[0] == "Pod" or not is_of_a_chart(*key):
            continue  # hooks have a check of their own
        happened, expected = _happened(old, new), listed - _OF_OWNERSHIP
        changes_owner = happened == "update" and listed and not expected
        # An adopted object also gets the chart's labels and fields.
        if changes_owner and ("import" in listed or _unowned(old) == _unowned(new)):
            continue
        if finished:
            right = expected == {happened} - {None}
        else:  # a replacement may have got halfway, and a rollback makes again what was deleted
            halfway = "replace" in expected or (happened == "replace" and "delete" in expected)
            right = happened in (None, *expected) or halfway
        assert right, (
            f"{' '.join(key)}: the plan lists {sorted(listed) or 'nothing'}, and what happened is "
            f"{happened or 'nothing'}\nbefore: {old and content(old)}\n"
            f"after: {new and content(new)}"
        )


def protected_survive(before, after, plans, protected):
    """An adopted or kept object is still there, unless the plan said that it has to be replaced."""
    planned, left = planned_actions(plans), {uid(each) for each in after.values()}
    for key, obj in before.items():
        if uid(obj) in protected and "replace" not in planned.get(key, ()):
            assert uid(obj) in left, f"{' '.join(key)} was adopted or marked to keep, and is gone"


def declared_are_there(version, objects):
    for key, declared in version.objects.items():
        assert key in objects, f"{' '.join(key)} is declared, and missing"
        wanted, live = manifest(key, declared), objects[key]
        if secrets := wanted.pop("stringData", None):
            wanted["data"] = {k: base64.b64encode(v.encode()).decode() for k, v in secrets.items()}
        del wanted["apiVersion"], wanted["kind"]
        stale = live.get("data", {}).keys() - wanted.get("data", {}).keys() - {MARK}
        assert not stale, f"{' '.join(key)} still has the keys {sorted(stale)}"
        assert _holds(live, wanted), f"{' '.join(key)} is {content(live)}, and not {wanted}"
        owner = live["metadata"]["annotations"]["meta.helm.sh/release-name"]
        assert owner == declared.chart, f"{' '.join(key)} belongs to the release {owner}"


def _holds(live, wanted):
    if isinstance(wanted, dict):
        return all(key in live and _holds(live[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        own = [each for each in live if not (isinstance(each, dict) and each.get("name") == MARK)]
        return len(own) == len(wanted) and all(any(_holds(o, w) for o in own) for w in wanted)
    return live == wanted


def only_these_are_left(objects, keys, ids):
    left = [key for key, obj in objects.items() if key not in keys and uid(obj) not in ids]
    assert not left, f"no plan said that these would stay: {left}"
