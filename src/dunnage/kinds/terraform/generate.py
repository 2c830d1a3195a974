"""The `generate` files of a root module: text from the definition, with its references filled in.

Each reference is first replaced with a mark, in the form of a Zarf token. Text with marks can be
parsed at `create`, and the lexer tells whether a mark stands in a string or by itself.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dunnage.definition.references import Reference, split_text
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError, Location
from dunnage.hcl.lexer import lex
from dunnage.hcl.literals import render
from dunnage.hcl.zarf_tokens import substitute
from dunnage.kinds.terraform.settings import GeneratedFile

_MARK = re.compile(r"###(ZARF_VAR_GENERATED_\d+_\d+)###")
_JSON_STRING = re.compile(r'"(?:[^"\\]+|\\.)*+"')
Position = Literal["expression", "text", "comment", "name"]


class Template:
    def __init__(self, file: GeneratedFile, index: int) -> None:
        self.path = file.path
        self.references: dict[str, Reference] = {}
        """By their marks."""
        pieces = []
        for piece in split_text(file.contents):
            if isinstance(piece, Reference):
                mark = f"ZARF_VAR_GENERATED_{index}_{len(self.references)}"
                self.references[mark] = piece
            pieces.append(piece if isinstance(piece, str) else f"###{mark}###")
        self.marked = "".join(pieces)

    @property
    def is_hcl(self) -> bool:
        return self.path.endswith((".tf", ".tofu", ".tfvars", ".hcl", ".tfbackend"))

    def positions(self) -> Iterator[tuple[str, Position]]:
        if self.is_hcl or self.path.endswith(".tftpl"):
            for lexeme in lex(self.marked, template=not self.is_hcl):
                position: Position = "expression" if _MARK.fullmatch(lexeme.text) else "name"
                if lexeme.kind in ("text", "comment"):
                    position = "text" if lexeme.kind == "text" else "comment"
                yield from ((mark, position) for mark in _MARK.findall(lexeme.text))
            return
        is_json = self.path.endswith(".json")
        bare = _MARK.findall(_JSON_STRING.sub("", self.marked)) if is_json else ()
        yield from ((mark, "expression" if mark in bare else "text") for mark in self.references)

    def line_of(self, mark: str) -> int:
        return self.marked.count("\n", 0, self.marked.index(f"###{mark}###")) + 1

    def unmarked(self, text: str) -> str:
        return _MARK.sub(lambda found: f"${{{{ {self.references.get(found[1])} }}}}", text)

    def fill(self, values: Mapping[str, Any], written_at: Location | None) -> str:
        text, is_json = self.marked, self.path.endswith(".json")
        fillings: dict[str, str] = {}

        def with_marks(value: Any) -> Any:
            """In JSON a string may be a template, so each has to be escaped where it lands."""
            if isinstance(value, dict):
                return {with_marks(key): with_marks(each) for key, each in value.items()}
            if isinstance(value, str):
                fillings[mark := f"ZARF_VAR_GENERATED_TEXT_{len(fillings)}"] = value
                return f"###{mark}###"
            return [*map(with_marks, value)] if isinstance(value, list) else value

        for mark, position in self.positions():
            value, token = values[mark], f"###{mark}###"
            if position == "comment":
                text = text.replace(token, str(self.references[mark]).replace("*/", ""))
            elif position == "expression" and is_json:
                text = text.replace(token, json.dumps(with_marks(value)))
            elif position == "text" and value is None:
                line = Location(self.path, self.line_of(mark))
                raise DunnageError(
                    f"{self.references[mark]} is null, so it cannot be part of a text",
                    remedy="Give it a value, or write the reference with no quotes around it.",
                    location=written_at and line_in_definition(written_at, line),
                )
            else:
                fillings[mark] = as_text(value) if position == "text" else render(value)
        if self.is_hcl or is_json or self.path.endswith(".tftpl"):
            return substitute(text, fillings, json=is_json, template=not self.is_hcl)
        return _MARK.sub(lambda found: fillings[found[1]], text)


@dataclass(frozen=True)
class RenderedFile:
    path: str
    text: str
    """It may hold secrets."""
    written_at: Location | None
    marks: dict[str, str]
    """The text for each mark, which what `create` learned of the file may hold."""


def for_resolving(files: Sequence[GeneratedFile]) -> list[dict[str, Any]]:
    """Each reference becomes a value of its own, so that it comes back with its type."""
    return [
        file.model_dump(mode="json")
        | {
            "contents": file.contents.replace("${{", "$${{"),  # resolving undoes this
            "values": [f"${{{{ {each} }}}}" for each in Template(file, index).references.values()],
        }
        for index, file in enumerate(files)
    ]


def generate(
    resolved: Sequence[Mapping[str, Any]], locations: Mapping[str, Location]
) -> list[RenderedFile]:
    files = []
    for index, entry in enumerate(resolved):
        file = GeneratedFile.model_validate({k: v for k, v in entry.items() if k != "values"})
        template = Template(file, index)
        values = dict(zip(template.references, entry["values"], strict=True))
        written_at = locations.get(f"terraform.generate.{index}.contents")
        marks = {mark: as_text(value) for mark, value in values.items()}
        text = template.fill(values, written_at)
        files.append(RenderedFile(file.path, text, written_at, marks))
    return files


def line_in_definition(contents: Location, within: Location) -> Location:
    """Where a line of a generated file stands. No value adds a line to HCL or JSON."""
    if contents.line and within.line and re.search(r"\|[-+\d]*\s*(#.*)?$", contents.text or ""):
        return Location(contents.file, contents.line + within.line, within.text)
    return Location(contents.file, contents.line, within.text)
