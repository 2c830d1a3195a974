"""One module's files, chosen and merged as the engine does it, and where they come from."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dunnage import limits
from dunnage.definition.yaml_reader import slip_near
from dunnage.disk import is_file, real
from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression, HclError, HclOverLimit
from dunnage.hcl.json_syntax import Schema, parse_json
from dunnage.hcl.lexer import lex
from dunnage.hcl.module_address import redact
from dunnage.hcl.parser import parse_file
from dunnage.sources.ignore_file import Exclusions

RESOURCE_BLOCKS = ("resource", "data", "ephemeral", "action")
MODULE_SCHEMA: Schema = {
    "": {
        **dict.fromkeys(("terraform", "locals", "import", "removed"), 0),
        **dict.fromkeys(("variable", "output", "module", "provider", "check"), 1),
        **dict.fromkeys(RESOURCE_BLOCKS, 2),
    },
    "terraform": {"required_providers": 0, "backend": 1, "cloud": 0},
    "resource": {"provisioner": 1},
    "removed": {"provisioner": 1},
    "check": {"data": 2},
}
_CONFIGURATION = re.compile(r"(?P<stem>[^.].*)\.(?P<dialect>tf|tofu)(?P<json>\.json)?")
_LONGEST_SHOWN_LINE = 200


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    """Its name in its directory."""
    shown: str
    text: str
    body: Block = field(default_factory=Block)

    @property
    def is_json(self) -> bool:
        return self.name.endswith(".json")

    @property
    def overrides(self) -> bool:
        return bool(re.search(r"(^|_)override\.(tf|tofu)(\.json)?$", self.name))

    def locate(self, offset: int) -> Location:
        start = self.text.rfind("\n", 0, offset) + 1
        line = (
            self.text[start : start + 2 * _LONGEST_SHOWN_LINE].partition("\n")[0].strip("\r\ufeff")
        )
        text = redact(line) if len(line) <= _LONGEST_SHOWN_LINE else None
        return Location(self.shown, self.text.count("\n", 0, offset) + 1, text or None)


class Argument(NamedTuple):
    file: SourceFile
    expression: Expression

    @property
    def location(self) -> Location:
        return self.file.locate(self.expression.start)

    @property
    def source_text(self) -> str:
        return self.file.text[self.expression.start : self.expression.end]

    def data(self, otherwise: Any = None) -> Any:
        try:
            return self.expression.data()
        except HclError:
            return otherwise


@dataclass(frozen=True)
class Declaration:
    """A named block, with what override files change in it."""

    file: SourceFile
    start: int
    settings: dict[str, Argument] = field(default_factory=dict)

    @property
    def location(self) -> Location:
        return self.file.locate(self.start)


@dataclass(frozen=True, eq=False)
class Module:
    folder: Path
    origin: ModuleOrigin
    files: tuple[SourceFile, ...]
    """Override files come last."""
    problems: tuple[Problem, ...]

    def blocks(self, *path: str) -> Iterator[tuple[SourceFile, Block]]:
        """Such as `blocks("terraform", "backend")`, from every file in turn."""
        for file in self.files:
            found = [file.body]
            for block_type in path:
                found = [inner for outer in found for inner in outer.nested(block_type)]
            yield from ((file, block) for block in found)

    def declared(self, *path: str) -> dict[str, Declaration]:
        """By their labels, joined with dots. Blocks that have none become one."""
        merged: dict[str, Declaration] = {}
        for file, block in self.blocks(*path):
            declaration = merged.setdefault(".".join(block.labels), Declaration(file, block.start))
            for name, expression in block.attributes.items():
                declaration.settings[name] = Argument(file, expression)
        return merged

    def settings(self, *path: str) -> dict[str, Argument]:
        """All that the blocks at `path` set, where those take no labels."""
        merged = self.declared(*path).get("")
        return merged.settings if merged else {}

    @cached_property
    def locals(self) -> dict[str, Argument]:
        return self.settings("locals")

    @cached_property
    def variables(self) -> dict[str, Declaration]:
        return self.declared("variable")


def load_module(folder: Path, origin: ModuleOrigin, engine: str) -> Module:
    problems: list[Problem] = []
    try:
        names = {path.name for path in folder.iterdir()}
    except OSError as error:
        return Module(folder, origin, (), (unreadable(origin.show(folder), error),))
    names.update(target.name for target in origin.stand_ins if target.parent == folder)
    found = {
        name: (parts, content)
        for name in sorted(names)
        if (parts := _CONFIGURATION.fullmatch(name))
        and (content := origin.content_of(folder / name))
    }
    files = []
    for name, (parts, content) in found.items():
        if engine == "opentofu":
            twin = f"{parts['stem']}.tofu{parts['json'] or ''}"
            used = parts["dialect"] == "tofu" or twin not in found
        else:
            used = parts["dialect"] == "tf"
        if used:
            files.append(read_file(content, name, origin.show(content), problems, MODULE_SCHEMA))
    for path, file in origin.generated.items():
        parts = _CONFIGURATION.fullmatch(path.name)
        if path.parent == folder and parts and (engine == "opentofu" or parts["dialect"] == "tf"):
            files.append(file)
    files.sort(key=lambda file: (file.overrides, file.name))
    return Module(folder, origin, tuple(files), (*problems, *_duplicates(files)))


def read_file(
    path: Path, name: str, shown: str, problems: list[Problem], schema: Schema | None = None
) -> SourceFile:
    """A file that cannot be read adds to `problems`, and counts as empty."""
    try:
        data = limits.read_file(path, limits.MAX_SOURCE, shown)
    except limits.OverLimit as error:
        problems += error.about(location=Location(shown)).problems
        return SourceFile(name, shown, "")
    except OSError as error:
        problems.append(unreadable(shown, error))
        return SourceFile(name, shown, "")
    file = SourceFile(name, shown, data.decode("utf-8-sig", errors="replace"))
    if line := _first_line_not_in_utf8(file, data):
        place = Location(shown, line)
        problems.append(Problem("the file is not UTF-8 text", "", "Save it as UTF-8.", place))
        return file
    if file.is_json and data.startswith(codecs.BOM_UTF8):
        summary = "the engines refuse a byte-order mark in a JSON file"
        problems.append(Problem(summary, "", "Save it as UTF-8 without one.", Location(shown, 1)))
    try:
        body = parse_json(file.text, schema or {}) if file.is_json else parse_file(file.text)
    except HclOverLimit as error:
        problems += limits.over_limit(shown, str(error), file.locate(error.start).line).problems
        return file
    except HclError as error:
        location = file.locate(error.start)
        slip = slip_near(file.text, location.line or 0)
        remedy = slip or "Correct it here, or on the line before."
        if schema is None:  # a line of a variables file may be a secret
            location = Location(location.file, location.line)
        syntax = "JSON" if file.is_json else "HCL"
        problems.append(Problem(f"this is not valid {syntax}: {error}", "", remedy, location))
        return file
    return SourceFile(name, shown, file.text, body)


def _first_line_not_in_utf8(file: SourceFile, data: bytes) -> int | None:
    """The engines let any byte pass in a comment."""
    if b"\0" in data[:2]:  # UTF-16 without its mark
        return 1
    if file.text.count("\ufffd") > data.count("\ufffd".encode()):
        for lexeme in lex(file.text, template=file.is_json):
            if "\ufffd" in lexeme.text and lexeme.kind != "comment":
                return file.locate(lexeme.start).line
    return None


def unreadable(shown: str, error: OSError) -> Problem:
    remedy = "Check its permissions, or list it in .dunnageignore."
    return Problem(f"cannot read {shown}: {error.strerror}", "", remedy, Location(shown))


def _duplicates(files: list[SourceFile]) -> Iterator[Problem]:
    first: dict[tuple[str, ...], tuple[SourceFile, int]] = {}
    for file in (file for file in files if not file.overrides):
        for block in file.body.blocks:
            if block.type not in ("variable", "output", "module", *RESOURCE_BLOCKS):
                continue
            here = (file, block.start)
            earlier, start = first.setdefault((block.type, *block.labels), here)
            if (earlier, start) != here:
                yield Problem(
                    f"{block.type} '{'.'.join(block.labels)}' is declared twice",
                    f"The first is at {earlier.locate(start)}.",
                    "Rename or remove one of them.",
                    file.locate(block.start),
                )


@dataclass(frozen=True, eq=False)
class ModuleOrigin:
    base: Path
    """What shown paths start from."""
    exclusions: Exclusions
    prefix: str = ""
    package: Path | None = None
    """The directory of a download. Nothing in it may reach the builder's other files."""
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    """The files that `workspaceFiles` places, by their target."""
    generated: Mapping[Path, SourceFile] = field(default_factory=dict)
    """Those that `generate` will write. They are read as code, and are not packed."""

    def show(self, path: Path) -> str:
        """The path as its author knows it, which is the same on any machine."""
        return self.prefix + os.path.relpath(path, self.base) if self.holds(path) else path.name

    def holds(self, path: Path) -> bool:
        return self.package is None or real(path).is_relative_to(self.package)

    def content_of(self, path: Path) -> Path | None:
        """The file whose bytes will stand at `path` in the package, if any."""
        if path in self.stand_ins:
            return self.stand_ins[path]
        if path in self.generated:
            return None
        packed = is_file(path) and self.holds(path) and not self.exclusions.reason(path)
        return path if packed else None
