"""A Terragrunt configuration file, evaluated without running Terragrunt."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from dunnage.disk import is_file
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.evaluator import Evaluator, Names
from dunnage.hcl.functions import FUNCTIONS, index
from dunnage.hcl.values import UNKNOWN, attempt, known_string, pattern
from dunnage.kinds.terragrunt.config import functions
from dunnage.kinds.terragrunt.config.references import UnitDependency, UnitReferences

_LABELLED = ("generate", "dependency", "before_hook", "after_hook", "error_hook", "extra_arguments")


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
        self.file = notes.disk.parse(path)
        blocks = self.file.body.nested("locals")
        locals_ = {name: each for block in blocks for name, each in block.attributes.items()}
        super().__init__(self.file.shown, locals_, names or {})
        self._call_site: Expression | None = None
        self.includes: dict[str, TerragruntFile] = {}
        for block in () if child else self.file.body.nested("include"):
            self._include(block)
        self.cache.clear()  # what was evaluated so far could not see the includes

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
        for config in self._layers():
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
                self._unit_at(data.get("config_path")), place, data.get("skip_outputs") is not True
            )
            for data, place in named.values()
            if data.get("enabled") is not False
        )

    def read_other(self, path: Path) -> Any:
        if path in self.notes.reading:
            return UNKNOWN
        self.notes.reading.append(path)
        other = TerragruntFile(self.notes, path)
        other.note_dependencies()
        data: dict[str, Any] = {}
        for config in (*other.includes.values(), other):
            inputs = attempt(FUNCTIONS["merge"], data.get("inputs"), config.data.get("inputs"))
            data |= config.data | {"inputs": inputs}
        self.notes.reading.pop()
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

    def _include(self, block: Block) -> None:
        written = block.attributes.get("path")
        text = known_string(self.evaluate(written)) if written else None
        path = Path(os.path.normpath(self.folder / (text or "")))
        if text and is_file(self.notes.disk.actual(path)):
            self.notes.take(path, self.locate(block))
            included = TerragruntFile(self.notes, path, child=self, names=self.names)
            self.includes["".join(block.labels)] = included
        else:
            summary = "the file that this includes cannot be found"
            remedy = "Check its name. The path cannot rest on a command or a passed variable."
            self.notes.disk.problems.append(Problem(summary, "", remedy, self.locate(block)))

    def _unit_at(self, written: Any) -> Path | None:
        text = known_string(written)
        return Path(os.path.normpath(self.folder / text)) if text else None

    def _feature(self, name: str) -> Any:
        """A feature flag's default, unless TG_FEATURE or the including file may set it."""

        def defaults(config: TerragruntFile) -> list[Expression | None]:
            blocks = config.file.body.nested("feature")
            return [each.attributes.get("default") for each in blocks if each.labels == (name,)]

        if any(fnmatchcase("TG_FEATURE", each) for each in self.notes.disk.environment):
            return UNKNOWN
        layers = () if self.child and defaults(self.child) else self._layers()
        found = [config.evaluate(each) for config in layers for each in defaults(config) if each]
        return found[-1] if found else UNKNOWN

    def _layers(self) -> tuple[TerragruntFile, ...]:
        return (*self.includes.values(), self)

    def _exposed(self) -> Any:
        exposed = {label: config.data for label, config in self.includes.items()}
        return exposed.get("", exposed)
