"""One of Terragrunt's files, evaluated as far as its text allows."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.disk import is_file
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.kinds.terraform.pack.scope import UNKNOWN
from dunnage.kinds.terragrunt.config import functions, values
from dunnage.kinds.terragrunt.config.references import UnitDependency, UnitReferences
from dunnage.kinds.terragrunt.config.values import MISSING
from dunnage.secret_names import is_secret_setting

_LABELLED = ("generate", "dependency", "before_hook", "after_hook", "error_hook", "extra_arguments")


class TerragruntFile:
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
        self.names = dict(names or {})
        self.is_conditional = False
        """Whether a failure of what is being evaluated might not matter."""
        self._call_site: Expression | None = None
        self._locals = {
            name: expression
            for block in self.file.body.nested("locals")
            for name, expression in block.attributes.items()
        }
        self._known: dict[str, Any] = {}
        self.includes: dict[str, TerragruntFile] = {}
        for block in () if child else self.file.body.nested("include"):
            self._include(block)
        self._known.clear()  # what was evaluated so far could not see the includes

    def locate(self, place: Expression | Block) -> Location:
        """Without the line's text, which would be shown where secrets are not known."""
        found = self.file.locate((self._call_site or place).start)
        return Location(found.file, found.line)

    @cached_property
    def data(self) -> dict[str, Any]:
        """The whole file, as `read_terragrunt_config` gives it."""
        self.__dict__["data"] = {UNKNOWN: UNKNOWN}  # for a file that comes round to itself
        data = self.block(self.file.body) | {"locals": {n: self._local(n) for n in self._locals}}
        for name in ("dependency", "include"):
            data[name] = UNKNOWN
        return data

    def block(self, block: Block) -> dict[str, Any]:
        data = {name: self.value(each) for name, each in block.attributes.items()}
        for inner in (each for each in block.blocks if each.type != "locals"):
            if inner.type in _LABELLED and inner.labels:
                if isinstance(group := data.setdefault(inner.type, {}), dict):
                    group[inner.labels[0]] = self.block(inner)
            else:
                data[inner.type] = self.block(inner)
        return data

    def note_dependencies(self) -> None:
        """Its own and its includes'. Of two with one name, the later one's settings win."""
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
            inputs = values.call("merge", [data.get("inputs"), config.data.get("inputs")])
            data |= config.data | {"inputs": inputs}
        self.notes.reading.pop()
        return data

    def fill(self, template: Expression, names: Mapping[str, Any], call: Expression) -> Any:
        """For `templatefile`. What the template comes upon is put down to the call."""
        before = self.names, self._call_site
        self.names, self._call_site = dict(names), self._call_site or call
        try:
            return self.value(template)
        finally:
            self.names, self._call_site = before

    def value(self, expression: Expression) -> Any:
        kind, parts = expression.kind, expression.parts
        if kind == "literal":
            return expression.value
        if kind == "tuple":
            return [self.value(part) for part in parts]
        if kind == "object":
            return {values.as_text(self.value(k)): self.value(v) for k, v in expression.items()}
        if kind == "name":
            return self._named(expression.value)
        if kind == "attribute":
            if parts[0].traversal() == ("local",):
                return self._local(expression.value)
            if parts[0].traversal() == ("feature",):
                return {"value": self._feature(expression.value)}
            return _part_of(self.value(parts[0]), expression.value)
        if kind == "operation":
            return self._operation(expression.value, parts)
        result = self._template(parts) if kind == "template" else self._call(expression)
        if isinstance(result, str) and "/" in result:
            functions.note_paths(self, result, expression)
        return result

    def _include(self, block: Block) -> None:
        written = block.attributes.get("path")
        text = values.known_text(self.value(written)) if written else None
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
        text = values.known_text(written)
        return Path(os.path.normpath(self.folder / text)) if text else None

    def _local(self, name: str) -> Any:
        if name not in self._known:
            self._known[name] = UNKNOWN  # what a local that refers to itself gets
            if name in self._locals:
                called = f"local.{name} in {self.file.shown}"
                try:
                    with self._conditional(is_so=False):
                        self._known[name] = self.value(self._locals[name])
                except RecursionError:
                    raise limits.over_limit(called, "ends too long a chain of locals") from None
                limits.check_expansion(self._known[name], called)
        return self._known[name]

    def _feature(self, name: str) -> Any:
        """Its default, unless TG_FEATURE or the file that includes this one may set it."""

        def defaults(config: TerragruntFile) -> list[Expression | None]:
            blocks = config.file.body.nested("feature")
            return [each.attributes.get("default") for each in blocks if each.labels == (name,)]

        if any(fnmatchcase("TG_FEATURE", each) for each in self.notes.disk.environment):
            return UNKNOWN
        if (key := f"feature.{name}") not in self._known:
            self._known[key] = UNKNOWN
            for config in () if self.child and defaults(self.child) else self._layers():
                for default in filter(None, defaults(config)):
                    self._known[key] = config.value(default)
        return self._known[key]

    def _layers(self) -> tuple[TerragruntFile, ...]:
        return (*self.includes.values(), self)

    def _named(self, name: str) -> Any:
        if name == "include" and self.includes:
            exposed = {label: config.data for label, config in self.includes.items()}
            return exposed.get("", exposed)
        return self.names.get(name, UNKNOWN)

    @contextmanager
    def _conditional(self, *, is_so: bool = True) -> Iterator[None]:
        before, self.is_conditional = self.is_conditional, is_so
        try:
            yield
        finally:
            self.is_conditional = before

    def _call(self, expression: Expression) -> Any:
        if expression.value not in ("try", "can"):
            return functions.call(self, expression, [self.value(p) for p in expression.parts])
        with self._conditional():
            tried = [self.value(part) for part in expression.parts]
        if expression.value == "can":
            return tried != [MISSING] if tried == [MISSING] or values.is_known(tried) else UNKNOWN
        return next((each for each in tried if each != MISSING), MISSING)

    def _operation(self, operator: str, parts: tuple[Expression, ...]) -> Any:
        first = self.value(parts[0]) if parts else UNKNOWN
        with self._conditional(is_so=self.is_conditional or operator in ("?", "for")):
            rest = [self.value(part) for part in parts[1:]]
        if operator == "?" and isinstance(first, bool):
            return rest[0 if first else 1]
        if operator == "[" and rest:
            return _part_of(first, rest[0])
        if operator == "~":
            return first
        if operator == "!" and isinstance(first, bool):
            return not first
        # The parser keeps only the first operator of a longer chain.
        if len(rest) == 1 and values.is_known([first, rest]):
            other = rest[0]
            results: dict[str, Any] = {"==": first == other, "!=": first != other}
            if type(first) is type(other) is int:
                results |= {"+": first + other, "-": first - other}
                results |= {"<": first < other, "<=": first <= other}
                results |= {">": first > other, ">=": first >= other}
            return (results | {"&&": first and other, "||": first or other}).get(operator, UNKNOWN)
        return values.made_of(rest if operator == "?" else [first, rest])

    def _template(self, parts: tuple[Expression, ...]) -> Any:
        if len(parts) == 1 and parts[0].kind != "literal":
            return self.value(parts[0])
        pieces: list[str] = []
        conditions: list[bool | None] = []
        for part in parts:
            directive = part.value if part.kind == "operation" else None
            if directive == "if" or (directive == "for" and len(part.parts) == 1):
                found = self.value(part.parts[0])
                conditions.append(found if isinstance(found, bool) else None)
                pieces.append("" if isinstance(found, bool) else UNKNOWN)
            elif directive == "else":
                conditions[-1] = None if conditions[-1] is None else not conditions[-1]
            elif directive in ("endif", "endfor"):
                conditions.pop()
            elif False not in conditions:
                with self._conditional(is_so=self.is_conditional or bool(conditions)):
                    pieces.append(values.as_text(self.value(part)))
        return "".join(pieces)


def _part_of(whole: Any, key: Any) -> Any:
    if whole == MISSING:
        return MISSING
    if isinstance(whole, list) and re.fullmatch(r"\d+", str(key)):
        return whole[int(key)] if int(key) < len(whole) else MISSING
    if isinstance(whole, dict) and isinstance(key, str) and values.is_known(key):
        if key in whole or values.is_known(list(whole)):
            return whole.get(key, MISSING)
        whole = [value for name, value in whole.items() if not values.is_known(name)]
    if isinstance(key, str) and is_secret_setting(key) and not values.secrets_in(whole):
        return values.secret(f"the value of '{key}'")
    return values.made_of(whole)
