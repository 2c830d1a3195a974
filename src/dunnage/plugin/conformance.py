"""The rules that every kind keeps, for a plugin's own tests to call."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dunnage.archive.package import BuiltPackage
from dunnage.definition.schema import adapter
from dunnage.deployment.results import Plan
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.create import create
from dunnage.packager.lint import lint
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import open_package
from dunnage.packager.settings import OpenSettings
from dunnage.protocol.kind import Kind
from dunnage.protocol.registry import kind_named
from dunnage.state.deployments import deployment_names
from dunnage.state.stores.open import open_store
from dunnage.verbs.deploy import deploy
from dunnage.verbs.drift import drift
from dunnage.verbs.drift_fix import fix
from dunnage.verbs.plan import plan
from dunnage.verbs.remove import remove

_NAME = "conformance"


class Nonconforming(AssertionError):
    """Names the rule that a kind broke."""


@dataclass(frozen=True)
class Example:
    """A package that uses the kind, and a view of what it deploys to."""

    folder: Path
    look: Callable[[], object]
    """The target as it is now, found without dunnage, in a form that can be compared."""
    disturb: Callable[[], object] | None = None
    """Changes by hand something that was deployed. A kind that `observes` needs it."""
    variables: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    """Texts that no plan, result or event may show."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """More keywords for `plan` and `deploy`, such as `connected`."""


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise Nonconforming(rule)


def check_declaration(key: str) -> None:
    """Check the rules that need no example: the settings, the references and the state."""
    kind = kind_named(key)
    schema = adapter(kind.settings).json_schema()
    for name, part in {key: schema, **schema.get("$defs", {})}.items():
        strict = "properties" not in part or part.get("additionalProperties") is False
        _require(strict, f"{name} must refuse unknown keys: derive it from Settings")
    for pattern in (*kind.referring, *kind.own_outputs):
        found = _has_path(schema, pattern.split("."), schema.get("$defs", {}))
        _require(found, f"'{pattern}' must be a path in the settings")
    observes = type(kind).observe is not Kind.observe
    _require(observes or not kind.observes, "a kind that observes must have `observe`")
    _require(not vars(kind), "a kind must hold no state: its steps may run in other processes")


def _has_path(schema: Any, path: Sequence[str], named: Mapping[str, Any]) -> bool:
    if not path or schema is True:
        return True
    if not isinstance(schema, dict):
        return False
    if "$ref" in schema:
        return _has_path(named[schema["$ref"].rpartition("/")[2]], path, named)
    below = [each for name, each in schema.get("properties", {}).items() if path[0] in ("*", name)]
    below += (schema.get("additionalProperties"), path[0] == "*" and schema.get("items"))
    return any(_has_path(each, path[1:], named) for each in below if each) or any(
        _has_path(each, path, named) for each in schema.get("anyOf", ())
    )


def check_lifecycle(key: str, example: Example) -> None:
    """Really deploy the example, disturb it, fix it and remove it, with a store of its own."""
    check_declaration(key)
    with tempfile.TemporaryDirectory(prefix="dunnage-") as scratch:
        trial = _Trial(key, example, Path(scratch))
        archive = trial.build()
        try:
            trial.deploy(archive)
            archive.unlink()  # all that follows has only the records
            if kind_named(key).observes:
                trial.drift()
        finally:
            trial.remove()
        shown = "\n".join(_texts([each.model_dump(mode="json") for each in trial.shown]))
        _require(not any(s in shown for s in example.secrets), "a secret must never be shown")


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        yield from (text for each in data for text in _texts(each))
    else:
        yield str(data)


class _Trial:
    def __init__(self, key: str, example: Example, scratch: Path) -> None:
        self._key, self._example, self._scratch = key, example, scratch
        self.shown: list[Any] = []
        self._options: dict[str, Any] = {"store": scratch / "store", "on_event": self.shown.append}

    def build(self) -> Path:
        example = self._example
        raise_errors(lint(example.folder))
        before = example.look()
        with patch.dict(os.environ, SOURCE_DATE_EPOCH="0"):
            first, second = (create(example.folder, output=self._scratch / each) for each in "ab")
        _require(example.look() == before, "packing must not change the target")
        with (
            open_package(first, OpenSettings()) as one,
            open_package(second, OpenSettings()) as other,
        ):
            blocks = one.definition.blocks.values()
            _require(any(self._key in each for each in blocks), "the example must use the kind")
            same = one.manifest == other.manifest and all(
                one.component_tar(name) == other.component_tar(name)
                for name in one.definition.blocks
            )
            _require(same, "packing twice must give the same bytes")
            self._check_parts(one)
        return first

    def _check_parts(self, package: BuiltPackage) -> None:
        member = PackageTree(package)
        for component in member.components.values():
            parts = [part for _, part in member.parts(component)]
            again = [part for _, part in member.parts(component)]
            _require(parts == again, "expanding twice must give the same parts")
            for part in parts:
                copy = json.loads(json.dumps(part.settings, default=repr))
                _require(copy == part.settings, "a part's settings must be plain JSON data")

    def deploy(self, archive: Path) -> None:
        look = self._example.look
        options = {**self._example.options, **self._options}
        options |= {"name": _NAME, "variables": self._example.variables}
        before = look()
        first = plan(archive, **options)
        _require(look() == before, "planning must not change the target")
        _require(first.has_changes, "the first plan must have changes")
        self.shown += (first, deploy(archive, confirm=True, **options))
        deployed = look()
        _require(deployed != before, "applying must change the target")
        second = plan(archive, **options)
        _require(not self._lasting(second), "once it is applied, a plan must be empty")
        self.shown += (second, deploy(archive, confirm=True, **options))
        _require(look() == deployed, "deploying again must change nothing")

    def _lasting(self, planned: Plan) -> bool:
        """Whether the plan changes anything, besides the commands that every deploy runs."""
        changes = (change for node in planned.nodes for change in node.changes)
        return any(change.action not in ("run", "read") for change in changes)

    def drift(self) -> None:
        example = self._example
        _require(example.disturb, "a kind that observes needs an example with `disturb`")
        assert example.disturb is not None
        _require(self._status() == "in-sync", "what was just applied must be in sync")
        example.disturb()
        disturbed = example.look()
        _require(self._status() == "drifted", "a change by hand must be found as drift")
        _require(example.look() == disturbed, "observing must not change the target")
        self.shown.append(fix(_NAME, confirm=True, allow_destroy=True, **self._options))
        _require(example.look() != disturbed, "a fix must change the target")
        _require(self._status() == "in-sync", "a fix must leave it in sync")

    def _status(self) -> str:
        (check,) = drift(_NAME, **self._options)
        self.shown.append(check)
        if problems := [problem for node in check.nodes for problem in node.problems]:
            raise DunnageError.of(problems)
        return check.status

    def remove(self) -> None:
        store = open_store(self._options["store"])
        if deployment_names(store):
            before = self._example.look()

            def show(_: Plan) -> None:
                _require(self._example.look() == before, "planning a removal must change nothing")

            self.shown.append(remove(_NAME, confirm=True, show=show, **self._options))
            _require(not deployment_names(store), "a removal must leave no record")
