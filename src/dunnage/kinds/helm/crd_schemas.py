"""What a CustomResourceDefinition allows: its versions, its fields, and the objects that fit."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, list_at, name_of
from dunnage.definition.document import KeyPath
from dunnage.errors import Problem
from dunnage.protocol.changes import spell

_TYPES: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": (int, float),
    "number": (int, float),
}
_PRESERVING, _EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
_ENVELOPE = ("apiVersion", "kind", "metadata")


def stranded_versions(wanted: Object, live: Object | None) -> Problem | None:
    """Refuse a definition that drops a version in which the cluster may have stored objects."""
    names = [dig(each, "name") for each in list_at(wanted, "spec", "versions")]
    lost = [each for each in list_at(live, "status", "storedVersions") if each not in names]
    if not (lost and names):
        return None
    name = name_of(wanted)
    return Problem(
        f"the CRD {name} would drop {', '.join(lost)}, a version in which objects may be stored",
        "The cluster could no longer read them. Its status.storedVersions lists that version.",
        f"Keep {', '.join(lost)} in the CRD. Or make another version the storage version, rewrite "
        f"the objects with `kubectl get {name} -A -o json | kubectl replace -f -`, and take it out "
        f"of the list with `kubectl edit crd {name} --subresource=status`.",
    )


def features(crd: Object) -> set[str]:
    """Name each served version, field and enum value, to tell which of two definitions has more."""

    def below(schema: Any, path: str) -> Iterator[str]:
        yield path
        yield from (f"{path}={json.dumps(each)}" for each in list_at(schema, "enum"))
        for key, each in _properties(schema).items():
            yield from below(each, f"{path}.{key}")
        for key in ("items", "additionalProperties"):
            if isinstance(each := dig(schema, key), dict):
                yield from below(each, f"{path}[]")

    return {each for name, schema in _served(crd).items() for each in below(schema, name)}


def misfits(obj: Object, crd: Object, *, strict: bool, defaulted: bool) -> list[str]:
    """Say why the API server would refuse a custom resource, once it has this definition.

    This is for a definition that the cluster does not have yet, so that no dry run can tell. It
    names only what is certain: unknown fields if the apply is `strict`, and missing or wrong
    values unless a webhook may have `defaulted` them.
    """

    def faults(value: Any, schema: Any, path: KeyPath) -> Iterator[str]:
        if value is None or not isinstance(schema, dict):
            return
        kind = str(schema.get("type"))
        is_stray_boolean = isinstance(value, bool) and kind != "boolean"
        if kind in _TYPES and (is_stray_boolean or not isinstance(value, _TYPES[kind])):
            yield f"{spell(path)} must be of type {kind}"
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from faults(item, schema.get("items"), (*path, index))
        elif isinstance(value, dict):
            yield from field_faults(value, schema, path)
        elif not defaulted and (rule := _broken_rule(value, schema)):
            yield f"{spell(path)} must be {rule}"

    def field_faults(value: Object, schema: Object, path: KeyPath) -> Iterator[str]:
        known = _properties(schema)
        is_closed = strict and known and not schema.get(_PRESERVING)
        is_resource = not path or schema.get(_EMBEDDED)
        skipped = (*_ENVELOPE, "status") if is_resource else ()
        for key, item in value.items():
            if key in skipped:
                continue
            if is_closed and key not in known and item is not None:
                yield f"{spell((*path, key))} is not in the schema"
            yield from faults(
                item, known.get(key, schema.get("additionalProperties")), (*path, key)
            )
        for key in () if defaulted else list_at(schema, "required"):
            if key not in (*value, *skipped) and dig(known, key, "default") is None:
                yield f"{spell((*path, key))} is required"

    version, served = str(obj["apiVersion"]).rpartition("/")[2], _served(crd)
    if version not in served:
        return [f"its CRD does not serve {version}, but only {', '.join(served) or 'none'}"]
    return list(faults(obj, served[version], ()))


def pruned_fields(obj: Object, live: Object, wanted: Object) -> list[str]:
    """Name the values that a stored object loses when its definition becomes `wanted`.

    Its status and the values that are only defaults do not count.
    """

    def lost(value: Any, old: Any, new: Any, path: KeyPath) -> Iterator[str]:
        if isinstance(value, list):
            for index, item in enumerate(value if dig(new, "items") else ()):
                yield from lost(item, dig(old, "items"), new["items"], (*path, index))
        for key, item in value.items() if isinstance(value, dict) else ():
            before, after = (
                _properties(s).get(key, dig(s, "additionalProperties")) for s in (old, new)
            )
            if key in (*_ENVELOPE, "status") and (not path or dig(new, _EMBEDDED)):
                continue
            if isinstance(after, dict):
                yield from lost(item, before, after, (*path, key))
            elif not (after or dig(new, _PRESERVING) or item == dig(before, "default")):
                yield spell((*path, key))

    version = str(obj["apiVersion"]).rpartition("/")[2]
    schema = _served(wanted).get(version)
    return list(lost(obj, _served(live).get(version), schema, ())) if schema else []


def _broken_rule(value: Any, schema: Object) -> str:
    if (allowed := list_at(schema, "enum")) and value not in allowed:
        return f"one of {', '.join(map(str, allowed))}"
    if isinstance(value, int | float):
        if isinstance(least := schema.get("minimum"), int | float) and value < least:
            return f"at least {least}"
        if isinstance(most := schema.get("maximum"), int | float) and value > most:
            return f"at most {most}"
    return ""


def _served(crd: Object) -> dict[str, Any]:
    """The schema of each served version."""
    versions = (each for each in list_at(crd, "spec", "versions") if dig(each, "served"))
    return {str(dig(each, "name")): dig(each, "schema", "openAPIV3Schema") for each in versions}


def _properties(schema: Any) -> Object:
    found = dig(schema, "properties")
    return found if isinstance(found, dict) else {}
