"""A Terragrunt configuration file, evaluated without running Terragrunt."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dunnage.disk import is_file
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.evaluator import Evaluator, Names
from dunnage.hcl.functions import FUNCTIONS, index
from dunnage.hcl.values import (
    UNKNOWN,
    Unknown,
    attempt,
    derived,
    known_string,
    leaves,
    pattern,
    to_bool,
    to_number,
)
from dunnage.kinds.terragrunt.config import functions
from dunnage.kinds.terragrunt.config.references import UnitDependency, UnitReferences

_AUTOINCLUDE_FILE = "terragrunt.autoinclude.hcl"
_LABELLED = (
    *("generate", "dependency", "feature", "unit", "stack"),
    *("before_hook", "after_hook", "error_hook", "extra_arguments"),
)


def _mocks_apply(dependency: Mapping[str, Any]) -> bool:
    commands = dependency.get("mock_outputs_allowed_terraform_commands") or ["apply"]
    return dependency.get("mock_outputs") is not None and "apply" in leaves(commands)


class TerragruntFile(Evaluator):
    def __init__(
        self,
        notes: UnitReferences,
        path: Path,
        *,
        child: TerragruntFile | None = None,
        names: Mapping[str, Any] | None = None,
    ) -> None:
        """`child` is the file that includes this one. `names` are those that it is given."""
        self.notes, self.path, self.child = notes, path, child
        self.folder: Path = child.folder if child else path.parent
        self.file = notes.disk.parse(path, notes.problems)
        notes.evaluated.add(path)
        blocks = self.file.body.nested("locals")
        locals_ = {name: each for block in blocks for name, each in block.attributes.items()}
        super().__init__(self.file.shown, locals_, names or {})
        self._call_site: Expression | None = None
        self.includes: dict[str, TerragruntFile] = {}
        self.autoinclude: TerragruntFile | None = None
        """What is merged over a unit's own file."""
        for block in () if child else self.file.body.nested("include"):
            self._include(block)
        self.cache.clear()  # what was evaluated so far could not see the includes
        beside = path.with_name(_AUTOINCLUDE_FILE)
        if not child and path.name in functions.UNIT_FILES and is_file(notes.disk.actual(beside)):
            self.autoinclude = TerragruntFile(notes, beside, names=names)

    def part(
        self, block: Block, notes: UnitReferences, names: Mapping[str, Any] | None = None
    ) -> TerragruntFile:
        """An `autoinclude` block as a file of its own, which sees what this stack file sees."""
        part = TerragruntFile(notes, self.path, child=self, names={**self.names, **(names or {})})
        part.file, part.locals = replace(self.file, body=block), self.locals
        return part

    def merged(self) -> tuple[TerragruntFile, ...]:
        """The files that make up a unit, the weakest first."""
        unmerged = {
            "".join(block.labels)
            for block in self.file.body.nested("include")
            if self.block(block).get("merge_strategy") == "no_merge"
        }
        included = (each for label, each in self.includes.items() if label not in unmerged)
        return (*included, self, *filter(None, [self.autoinclude]))

    def base_of_source(self, block: Block, usual: Path) -> Path:
        """Where the relative `source` of this block starts."""
        written = block.attributes.get("update_source_with_cas")
        is_in_catalog = written and self.evaluate(written) is True
        return self.notes.disk.actual(usual) if is_in_catalog else usual

    def note_everything(self) -> None:
        """Evaluate each local too, as Terragrunt does even for those that nothing uses."""
        for name in self.locals:
            self.reference("local", name)

    def locate(self, place: Expression | Block) -> Location:
        """The file and line, without the line's text, which may hold a secret."""
        found = self.file.locate((self._call_site or place).start)
        return Location(found.file, found.line)

    @cached_property
    def data(self) -> dict[str, Any]:
        """The whole file, as `read_terragrunt_config` gives it."""
        self.__dict__["data"] = {UNKNOWN: UNKNOWN}  # for a file that comes round to itself
        data = self.block(self.file.body) | dict.fromkeys(("dependency", "include"), UNKNOWN)
        return data | {"locals": {name: self.reference("local", name) for name in self.locals}}

    def block(self, block: Block) -> dict[str, Any]:
        data = {name: self.evaluate(each) for name, each in block.attributes.items()}
        for inner in (each for each in block.blocks if each.type != "locals"):
            if inner.type in _LABELLED and inner.labels:
                if isinstance(group := data.setdefault(inner.type, {}), dict):
                    group[inner.labels[0]] = self.block(inner)
            else:
                data[inner.type] = self.block(inner)
        return data

    def note_dependencies(self) -> None:
        """Record the dependencies of this file and its includes. A later block's settings win."""
        named: dict[tuple[str, ...], tuple[dict[str, Any], Location]] = {}
        for config in (*self._layers(), *filter(None, [self.autoinclude])):
            for block in config.file.body.nested("dependency"):
                earlier = named[block.labels][0] if block.labels in named else {}
                named[block.labels] = earlier | config.block(block), config.locate(block)
            for block in config.file.body.nested("dependencies"):
                paths = config.block(block).get("paths", [])
                self.notes.dependencies += (
                    UnitDependency(self._unit_at(path), config.locate(block), gives_outputs=False)
                    for path in (paths if isinstance(paths, list) else [UNKNOWN])
                )
        self.notes.dependencies += (
            UnitDependency(
                self._unit_at(data.get("config_path")),
                place,
                gives_outputs=data.get("skip_outputs") not in (True, "true"),
                is_certain=not isinstance(data.get("enabled"), Unknown),
                mocks_apply=_mocks_apply(data),
            )
            for data, place in named.values()
            if data.get("enabled") not in (False, "false")
        )

    def read_other(self, path: Path, *, is_certain: bool = True) -> Any:
        """What `read_terragrunt_config` gives. Faults count only in a file that it surely reads."""
        notes = self.notes
        if path in notes.reading:
            return UNKNOWN
        notes.reading.append(path)
        faults, needs = len(notes.problems), len(notes.dependencies)
        other = TerragruntFile(notes, path)
        other.note_dependencies()
        data: dict[str, Any] = {}
        for config in (*other.includes.values(), other):
            inputs = attempt(FUNCTIONS["merge"], data.get("inputs"), config.data.get("inputs"))
            data |= config.data | {"inputs": inputs}
        notes.reading.pop()
        added = notes.dependencies[needs:]
        notes.needs_site |= bool(added)  # it reads their outputs
        if not is_certain:
            del notes.problems[faults:]
            notes.dependencies[needs:] = (replace(each, is_certain=False) for each in added)
        return data

    def fill(self, template: Expression, names: Mapping[str, Any], call: Expression) -> Any:
        """Evaluate a `templatefile` template. What it refers to is located at the call."""
        before, self._call_site = self._call_site, self._call_site or call
        try:
            return self.evaluate(template, names)
        finally:
            self._call_site = before

    def evaluate(self, expression: Expression, names: Names | None = None) -> Any:
        if expression[:2] == ("name", "include") and self.includes:
            return self._exposed()
        result = super().evaluate(expression, names)
        if expression[:2] in (("call", "try"), ("call", "can")) and expression.parts:
            result = self._without_variable(expression, names, result)
        if expression.kind in ("template", "call") and "/" in (text := pattern(result)):
            functions.note_paths(self, text, expression)
        return result

    def reference(self, root: str, name: str) -> Any:
        if root == "feature":
            return {"value": self.once(f"feature.{name}", lambda: self._feature(name))}
        if root == "include" and self.includes:
            return attempt(index, self._exposed(), name)
        return super().reference(root, name)

    def call(self, expression: Expression, arguments: list[Any]) -> Any:
        return functions.call(self, expression, arguments, super().call(expression, arguments))

    def _without_variable(self, call: Expression, names: Names | None, result: Any) -> Any:
        """In `try(get_env("X"), "default")`, a variable with no value is no obstacle."""
        first = call.parts[0]
        if first[:2] != ("call", "get_env") or len(first.parts) != 1:
            return result
        name = known_string(self.evaluate(first.parts[0], names))
        if not name or derived(result).secrets or self.notes.disk.variable(name) is not None:
            return result
        rest = call._replace(parts=call.parts[1:])
        return self.evaluate(rest, names) if call.value == "try" else False

    def _include(self, block: Block) -> None:
        written = block.attributes.get("path")
        text = known_string(value := self.evaluate(written) if written else None)
        path = Path(os.path.normpath(self.folder / (text or "")))
        if text and is_file(self.notes.disk.actual(path)):
            self.notes.take(path, self.locate(block))
            included = TerragruntFile(self.notes, path, child=self, names=self.names)
            self.includes["".join(block.labels)] = included
        elif awaits := derived(value).awaits:
            self.notes.awaited |= dict.fromkeys(awaits, self.locate(block))
        else:
            summary = "the file that this includes cannot be found"
            remedy = "Check its name. The path cannot depend on a command."
            self.notes.problems.append(Problem(summary, "", remedy, self.locate(block)))

    def _unit_at(self, written: Any) -> Path | None:
        text = known_string(written)
        return Path(os.path.normpath(self.folder / text)) if text else None

    def _feature(self, name: str) -> Any:
        """What TG_FEATURE gives a feature flag, or else its default."""
        top, self.notes.reads_features = self.child or self, True
        defaults = [
            (config, block.attributes["default"])
            for config in (*top.includes.values(), self, top)
            for block in config.file.body.nested("feature")
            if block.labels == (name,) and "default" in block.attributes
        ]
        default = defaults[-1][0].evaluate(defaults[-1][1]) if defaults else UNKNOWN
        given = self.notes.disk.variable("TG_FEATURE") or ""
        if isinstance(given, Unknown):
            return UNKNOWN
        flags = dict(each.strip().partition("=")[::2] for each in given.split(","))
        if name not in flags:
            return default
        convert = {bool: to_bool, int: to_number}.get(type(default), str)
        return attempt(convert, flags[name])

    def _layers(self) -> tuple[TerragruntFile, ...]:
        return (*self.includes.values(), self)

    def _exposed(self) -> Any:
        exposed = {label: config.data for label, config in self.includes.items()}
        return exposed.get("", exposed)
