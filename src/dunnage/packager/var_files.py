"""Reading the files that `--var-file` names."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from dunnage import host, limits
from dunnage.definition.selection import split_scope
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.frozen import Frozen


class VarFile(Frozen):
    """A variable file as data, so that later commands and pods do not need the file."""

    scope: str = ""
    """The component, part or pattern that it is for. Empty means every root module."""
    file: str
    """As it was named."""
    values: dict[str, Any] = {}
    lines: dict[str, int | None] = {}

    @property
    def flag(self) -> str:
        """The flag's value that gave it."""
        return f"{self.scope}:{self.file}" if self.scope else self.file

    def shown(self, name: str) -> str:
        """What a plan calls one of its variables."""
        return f"{self.scope}:" * bool(self.scope) + f"var.{name}"

    def only(self, names: Collection[str]) -> VarFile:
        values = {name: value for name, value in self.values.items() if name in names}
        return self.model_copy(update={"values": values})

    def locate(self, name: str) -> Location:
        return Location(os.path.normpath(self.file), self.lines.get(name))


def dump_var_files(files: Iterable[VarFile]) -> str:
    """The form in which a Package's Secret holds them. It does not change with their layout."""
    return json.dumps([each.model_dump(mode="json", exclude={"lines"}) for each in files])


def load_var_files(text: str, shown_as: str) -> list[VarFile]:
    try:
        return [VarFile.model_validate(each) for each in limits.load_json(text, shown_as)]
    except (ValueError, TypeError):  # the text may hold secrets, so none of it is shown
        raise DunnageError(
            f"{shown_as} is not a list of variable files",
            remedy='Write JSON such as [{"file": "prod", "values": {"size": 3}}].',
        ) from None


def read_var_file(given: str | os.PathLike[str]) -> VarFile:
    from dunnage.hcl.ast import HclError
    from dunnage.hcl.evaluator import Evaluator
    from dunnage.hcl.module import read_file
    from dunnage.hcl.values import UNKNOWN, is_known

    scope, name = split_scope(given) if isinstance(given, str) else ("", os.fspath(given))
    if not name:
        raise DunnageError("--var-file names no file", remedy="Write FILE or COMPONENT:FILE.")
    path, shown, problems = host.typed_path(name), os.path.normpath(name), list[Problem]()
    file = read_file(path, path.name, shown, problems)
    for block in file.body.blocks:
        place = Location(shown, file.locate(block.start).line)
        remedy = f"For a map, write `{block.type} = {{ … }}`."
        problems.append(Problem("a variable file cannot hold a block", "", remedy, place))
    values, lines, evaluator = {}, {}, Evaluator(shown, {}, {})
    for key, expression in file.body.attributes.items():
        lines[key] = file.locate(expression.start).line
        value = UNKNOWN
        with suppress(HclError):
            if file.is_json:  # its strings are no templates
                value = expression.data()
            elif not any(each.kind == "call" for each in expression.walk()):
                value = evaluator.evaluate(expression)
        if not is_known(value):
            summary = f"the value of '{key}' is not a constant"
            remedy = "The engines allow no references or functions here. Text needs double quotes."
            problems.append(Problem(summary, "", remedy, Location(shown, lines[key])))
        values[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    raise_errors(problems)
    return VarFile(scope=scope, file=name, values=values, lines=lines)
