"""How the API server stores what a manifest says: its spellings, and its common defaults."""

from __future__ import annotations

import base64
import re
from decimal import Decimal
from typing import Any

from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import dig, group_kind, list_at, pod_of, without_source
from dunnage.protocol.object_diff import FieldPath

# In these, the server takes null for an empty text.
_TEXT_MAPS = ("data", "stringData", "labels", "annotations", "matchLabels", "nodeSelector")
_QUANTITY_MAPS = {"limits", "requests", "hard", "capacity", "max", "min", "default"}
_QUANTITY_MAPS |= {"defaultRequest", "overhead", "podFixed", "emptyDir", "target"}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)([numkMGTPE]|[KMGTPE]i)?")
_FACTORS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
# Whoever creates an object without a server-side apply is recorded as the manager of its defaults.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "apiVersion": ("v1",),
    "apiGroup": ("rbac.authorization.k8s.io",),
    "backoffLimit": (6,),
    "completionMode": ("NonIndexed",),
    "completions": (1,),
    "concurrencyPolicy": ("Allow",),
    "defaultMode": (420,),
    "dnsPolicy": ("ClusterFirst",),
    "enableServiceLinks": (True,),
    "externalTrafficPolicy": ("Cluster",),
    "failedJobsHistoryLimit": (1,),
    "failureThreshold": (3,),
    "imagePullPolicy": ("IfNotPresent", "Always"),
    "internalTrafficPolicy": ("Cluster",),
    "kind": ("PersistentVolumeClaim",),
    "manualSelector": (False,),
    "maxSurge": ("25%", 0),
    "maxUnavailable": ("25%", 1),
    "parallelism": (1,),
    "partition": (0,),
    "periodSeconds": (10,),
    "podManagementPolicy": ("OrderedReady",),
    "podReplacementPolicy": ("TerminatingOrFailed",),
    "progressDeadlineSeconds": (600,),
    "protocol": ("TCP",),
    "replicas": (1,),
    "restartPolicy": ("Always",),
    "revisionHistoryLimit": (10,),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "scope": ("*",),
    "sessionAffinity": ("None",),
    "status": ({"phase": "Pending"},),
    "successThreshold": (1,),
    "successfulJobsHistoryLimit": (3,),
    "suspend": (False,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
    "type": ("RollingUpdate", "ClusterIP", "Opaque"),
    "volumeMode": ("Filesystem",),
    "whenDeleted": ("Retain",),
    "whenScaled": ("Retain",),
}
_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
# It repeats the whole object, a Secret's values included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def comparable(obj: Object) -> Object:
    """The object without its identity, its status and the metadata that the server sets."""
    copy = without_source(obj)
    copy["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
    copy["metadata"] = {k: v for k, v in copy["metadata"].items() if v and k in _METADATA}
    return {k: v for k, v in copy.items() if k not in ("apiVersion", "kind", "status")}


def as_stored(obj: Object) -> Object:
    """The object without nulls, and with a Secret's `stringData` in its `data`."""
    stored: Object = _without_nulls(obj)
    texts, data = stored.get("stringData"), stored.get("data", {})
    if group_kind(obj) != ("", "Secret") or not isinstance(texts, dict):
        return stored
    if isinstance(data, dict) and all(isinstance(each, str) for each in texts.values()):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        del stored["stringData"]
        stored["data"] = data | encoded
    return stored


def is_text_map(path: FieldPath) -> bool:
    return bool(path) and path[-1] in _TEXT_MAPS


def _without_nulls(value: Any, path: FieldPath = ()) -> Any:
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: "" if item is None else _without_nulls(item, (key,))
        for key, item in value.items()
        if item is not None or is_text_map(path)
    }


def without_overridden_env(obj: Object) -> Object:
    """The object with only the last of a repeated `env` name, which is what a container gets.

    A server-side apply refuses the repetition. An earlier value stays if `$(NAME)` reads it.
    """
    copy: Object = unshared(obj)
    spec = dig(pod_of(copy), "spec")
    for container in (*list_at(spec, "containers"), *list_at(spec, "initContainers")):
        if env := list_at(container, "env"):
            container["env"] = [each for i, each in enumerate(env) if not _is_overridden(env, i)]
    return copy


def _is_overridden(env: list[Any], index: int) -> bool:
    name = dig(env[index], "name")
    for later in env[index + 1 :]:
        if f"$({name})" in str(dig(later, "value")):
            return False
        if dig(later, "name") == name:
            return True
    return False


def is_empty(value: Any) -> bool:
    """Whether the server may leave the value out, as it does for Go's zero values."""
    return all(map(is_empty, value.values())) if isinstance(value, dict) else not value


def is_default(path: FieldPath, value: Any, holder: Object) -> bool:
    """Whether the server would have filled in this value. `holder` is the mapping that has it."""
    name = path[-1]
    if name in ("targetPort", "serviceAccount"):
        return bool(value == holder.get("port" if name == "targetPort" else "serviceAccountName"))
    known = _DEFAULTS.get(name, ()) if isinstance(name, str) and not is_text_map(path[:-1]) else ()
    return value in ({}, *known)


def says_the_same(path: FieldPath, stated: Any, found: Any) -> bool:
    """Whether `found` is what was stated, in the server's spelling and with its defaults."""
    if isinstance(stated, dict) and isinstance(found, dict):
        return all(
            says_the_same((*path, key), stated.get(key), found.get(key))
            or (key not in stated and is_default((*path, key), found[key], found))
            for key in {*stated, *found}
        )
    if isinstance(stated, list) and isinstance(found, list):
        pairs = zip(stated, found, strict=False)
        return len(stated) == len(found) and all(says_the_same(path, *each) for each in pairs)
    if found is None:
        return is_empty(stated) and not is_text_map(path[:-1])
    if path[1:] and path[-2] in _QUANTITY_MAPS and (amount := _quantity(stated)) is not None:
        return amount == _quantity(found)
    return bool(stated == found)


def with_defaults(path: FieldPath, stated: Any, found: Any) -> Any:
    """The stated value, with the spellings and defaults that the server gave to `found`."""
    if says_the_same(path, stated, found):
        return found
    if not (isinstance(stated, dict) and isinstance(found, dict)):
        return stated
    filled = {key: each for key, each in found.items() if is_default((*path, key), each, found)}
    return filled | {k: with_defaults((*path, k), v, found.get(k)) for k, v in stated.items()}


def _quantity(value: Any) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _FACTORS[match[2] or " "] if match else None
