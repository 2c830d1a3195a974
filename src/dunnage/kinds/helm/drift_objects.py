"""One object's drift: what a deploy would change in it, and what was added to it by hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind
from dunnage.kinds.helm.controller_fields import REPLICAS
from dunnage.kinds.helm.diff import Comparer, Comparison, may_vanish
from dunnage.kinds.helm.field_owners import Owners
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.kinds.helm.spellings import as_stored, comparable
from dunnage.process.redaction import MASK
from dunnage.protocol.object_diff import Field, FieldPath, leaves, spelled, value_at, with_value
from dunnage.protocol.steps import Run
from dunnage.secret_names import is_secret_setting
from dunnage.state.drift import Difference, Finding, ignores


@dataclass(frozen=True)
class ObjectDrift:
    address: str
    """With secrets masked."""
    comparison: Comparison
    """It leaves what `ignoreDrift` covers as the cluster has it."""
    finding: Finding | None = None
    resets: tuple[str, ...] = ()
    """The fields under `ignoreDrift` that putting it back would change all the same."""


class Inspector:
    def __init__(
        self, run: Run, live: LiveObjects, *, server_side: bool, in_release: bool = True
    ) -> None:
        self._live, self._redactor, self._rules = live, run.redactor, run.step.desired.ignore_drift
        self._comparer = Comparer(
            live, run.redactor, server_side=server_side, in_release=in_release
        )

    def inspect(self, obj: Object, theirs: Sequence[Object] = ()) -> ObjectDrift:
        """`theirs` is the object in someone else's later revisions, whose additions count too."""
        address = self._redactor.text(self._live.address(obj))
        if ignores(self._rules, address):
            live = unless_forbidden(partial(self._live.get, obj), None)
            return ObjectDrift(address, Comparison(address, obj, live))

        def is_drift(path: FieldPath) -> bool:
            if path == REPLICAS and self._comparer.controllers.autoscalers_of(obj):
                return False
            return not self._is_ignored(address, path)

        found = self._comparer.one(obj, obj, theirs, is_drift)
        if found.live is None:
            missing = Finding(address=address, type=obj["kind"], state="missing")
            return ObjectDrift(address, found, None if may_vanish(obj) else missing)
        if ignored := [each for each in found.fields if self._is_ignored(address, each.path)]:
            leaving = as_stored(obj)
            for each in ignored:
                leaving = with_value(leaving, each.path, each.found)
            found = self._comparer.one(leaving, leaving, theirs, is_drift)
        fields = [each for each in found.fields if not self._is_ignored(address, each.path)]
        if not fields or found.live is None:
            return ObjectDrift(address, found)
        differences = tuple(self._difference(found.live, each) for each in fields)
        finding = Finding(
            address=address, type=obj["kind"], state="changed", differences=differences
        )
        written = found.fields
        if found.immutable:
            anew = comparable(as_stored(self._comparer.as_sent(found.wanted)))
            written = [Field((), anew, comparable(found.live))]
        return ObjectDrift(address, found, finding, self._resets(address, written))

    def _is_ignored(self, address: str, path: FieldPath) -> bool:
        rules = self._rules
        return bool(rules) and ignores(rules, address, self._redactor.text(spelled(path)))

    def _resets(self, address: str, written: Sequence[Field]) -> tuple[str, ...]:
        """Find the ignored values inside what is written whole, such as a list or the object."""
        changed = (
            (*each.path, *below)
            for each in (written if self._rules else ())
            for below in leaves(each.found)
            if value_at(each.wanted, below) != value_at(each.found, below)
        )
        ignored = (path for path in changed if self._is_ignored(address, path))
        return tuple(self._redactor.text(spelled(path)) for path in ignored)

    def _difference(self, live: Object, field: Field) -> Difference:
        secret = group_kind(live) == ("", "Secret") and field.path[0] == "data"
        if field.path[-1] == "value":
            secret = secret or _is_secret_pair(value_at(live, field.path[:-1]))
        wanted, found = (
            MASK if secret and each is not None else self._redactor.data(_masking_pairs(each))
            for each in (field.wanted, field.found)
        )
        return Difference(
            path=self._redactor.text(str(field)),
            wanted=wanted,
            found=found,
            sensitive=secret or (wanted, found) != (field.wanted, field.found),
            manager=None if field.found is None else Owners.of(live, field.path).last_other,
        )


def _is_secret_pair(item: Any) -> bool:
    """Whether it is a pair such as `{name: DB_PASSWORD, value: …}`."""
    name = dig(item, "name")
    return isinstance(name, str) and is_secret_setting(name)


def _masking_pairs(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_masking_pairs, value))
    if not isinstance(value, dict):
        return value
    return {
        key: MASK if key == "value" and _is_secret_pair(value) else _masking_pairs(inner)
        for key, inner in value.items()
    }
