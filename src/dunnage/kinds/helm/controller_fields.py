"""The fields that a manifest states and that are someone else's to set, such as `replicas`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, label, list_at, name_of
from dunnage.kinds.helm.field_owners import Owners
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.kinds.helm.spellings import is_text_map
from dunnage.protocol.object_diff import FieldPath, Item, value_at, with_value

_SCALED_OBJECT, _KEDA_LABEL = "ScaledObject", "scaledobject.keda.sh/name"
_AUTOSCALERS = (("autoscaling/v1", "HorizontalPodAutoscaler"), ("keda.sh/v1alpha1", _SCALED_OBJECT))
REPLICAS = ("spec", "replicas")
_CA_PLACEHOLDERS = ("", "Cg==", "XG4=")  # nothing, and a newline in two spellings
# A claim that no longer asks for these keeps them. Applying would remove them, which is refused.
_BINDING = (("spec", "storageClassName"), ("spec", "volumeName"))
_ISTIOD = "pilot-discovery"  # it makes its webhooks fail closed once it is ready


class ControllerFields:
    def __init__(self, live: LiveObjects, *, server_side: bool) -> None:
        self._live, self._server_side = live, server_side
        self._autoscalers: dict[str, list[Object] | None] = {}
        self._leaving: set[str] = set()

    def disregard(self, leaving: Sequence[Object]) -> None:
        """Take note of the objects that the deploy deletes, since an autoscaler may be one."""
        self._leaving = set(map(self._live.address, leaving))

    def left_to_them(self, obj: Object, live: Object, recorded: Object | None = None) -> Object:
        """The manifest, changed so that applying it leaves those fields as they are."""
        if obj.get("aggregationRule") and "rules" in obj:
            obj = obj | {"rules": live.get("rules")}
        if self._is_autoscaled(obj, live, recorded):
            obj = with_value(obj, REPLICAS, dig(live, *REPLICAS))
        for path in _BINDING if group_kind(obj) == ("", "PersistentVolumeClaim") else ():
            was_stated = dig(recorded, *path) is not None or Owners.of(live, path).applied_by_us
            if dig(obj, *path) is None and (was_stated or path[-1] in (obj.get("spec") or ())):
                obj = with_value(obj, path, dig(live, *path))
        for blank in filled_in(obj, live):
            if self._server_side or blank.stated is None or blank.path != blank.stored_at:
                obj = _without(obj, blank.path)
            else:  # a client-side apply would delete what its last manifest had
                obj = with_value(obj, blank.path, blank.found)
        return obj

    def _is_autoscaled(self, obj: Object, live: Object, recorded: Object | None) -> bool:
        stated, replicas = dig(obj, *REPLICAS), dig(live, *REPLICAS)
        if stated == replicas or replicas is None:
            return False
        if stated is None:  # dropping it from the manifest would reset it to 1
            return dig(recorded, *REPLICAS) is not None and bool(self.autoscalers_of(obj))
        owners = Owners.of(live, REPLICAS)
        scalers = {
            str(each["manager"])
            for each in owners.controllers
            if each.get("subresource") == "scale" or "scaler" in each["manager"]
        }
        if (autoscalers := self.autoscalers_of(obj)) is None:
            return bool(scalers)
        if autoscalers and replicas:
            return True
        if autoscalers:
            # The scale subresource records no manager for 0, so it matters who could have done it.
            could = any(map(_scales_to_zero, autoscalers))
            return bool(owners.controllers) or (could and not owners.by_hand)
        # Some have no object that says so. They may be gone by now, so a new number is applied.
        is_new = recorded is not None and dig(recorded, *REPLICAS) not in (stated, replicas)
        return bool(scalers - {"kube-controller-manager"}) and not is_new

    def autoscalers_of(self, obj: Object) -> list[Object] | None:
        """The autoscalers that target a workload. None for a user who may not list them."""
        namespace = self._live.namespace(obj)
        if namespace not in self._autoscalers:
            plain, keda = (partial(self._live.cluster.list, *k, namespace) for k in _AUTOSCALERS)
            found = unless_forbidden(plain, None)
            self._autoscalers[namespace] = (
                None if found is None else found + unless_forbidden(keda, [])
            )
        if (autoscalers := self._autoscalers[namespace]) is None:
            return None
        staying = (each for each in autoscalers if self._live.address(each) not in self._leaving)
        return [each for each in staying if _target(each) == (obj["kind"], name_of(obj))]


def _target(autoscaler: Object) -> tuple[str, str]:
    target = dig(autoscaler, "spec", "scaleTargetRef")
    return dig(target, "kind") or "Deployment", dig(target, "name")


def _scales_to_zero(autoscaler: Object) -> bool:
    """KEDA does that itself, and gives its HorizontalPodAutoscalers a minimum of 1."""
    makers = (each["kind"] for each in list_at(autoscaler, "metadata", "ownerReferences"))
    is_kedas = _SCALED_OBJECT in (autoscaler["kind"], *makers) or label(autoscaler, _KEDA_LABEL)
    return bool(is_kedas) or dig(autoscaler, "spec", "minReplicas") == 0


class Blank(NamedTuple):
    """A field that a manifest leaves empty, or gives a value only until a controller sets it."""

    path: FieldPath
    stated: Any
    stored_at: FieldPath
    """Its path in the live object, which differs for a Secret's `stringData`."""
    found: Any


def filled_in(obj: Object, live: Object) -> Iterator[Blank]:
    """Yield the blanks that someone else has filled."""
    is_secret = group_kind(obj) == ("", "Secret")
    for path, stated in _stated_values(obj, ()):
        stored = ("data", *path[1:]) if is_secret and path[0] == "stringData" else path
        if path[0] == "status" or path == ("metadata", "creationTimestamp"):
            continue
        if (found := value_at(live, stored)) in (None, stated):
            continue
        controllers = [each["manager"] for each in Owners.of(live, stored).controllers]
        if path[-1] == "caBundle":
            theirs = stated is None or stated in _CA_PLACEHOLDERS or bool(controllers)
        elif path[-1] == "failurePolicy":
            theirs = _ISTIOD in controllers
        else:
            theirs = bool(controllers) or (stated is None and not is_text_map(path[:-1]))
        if theirs:
            yield Blank(path, stated, stored, found)


def _stated_values(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the values that may be blanks."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != "openAPIV3Schema":
                yield from _stated_values(inner, (*path, key))
    elif isinstance(value, list) and value:
        names = [dig(each, "name") for each in value]
        for index, (name, inner) in enumerate(zip(names, value, strict=True)):
            key = {"name": name} if name and names.count(name) == 1 else None
            if isinstance(inner, dict):
                yield from _stated_values(inner, (*path, Item(index, key)))
    elif value in (None, "", []) or path[-1] in ("caBundle", "failurePolicy"):
        yield path, value


def _without(obj: Object, path: FieldPath) -> Object:
    holder = {key: value for key, value in value_at(obj, path[:-1]).items() if key != path[-1]}
    result: Object = with_value(obj, path[:-1], holder)
    return result
