"""What Terragrunt and its engine complain of, as problems in the user's own files."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.kinds.terraform.run.diagnostics import INPUTS_FILE, Diagnoser
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terragrunt.run.unit import Unit

_PLACE = re.compile(r"\s*on (.+) line (\d+)")
_CODE = re.compile(r"\s*(\d+): ?(.*)")
_IN_SUMMARY = re.compile(r"(/(?:[^\s:]| (?!/))+):(\d+),[\d,-]+: ([^;]+); (.*)", re.DOTALL)
_MISSING_FILE = re.compile(r"no such file|no file exists|does not exist|missing \w+:|to undeclared")
_HOOK = re.compile(r'Hook "([^"]+)"')
_NO_VALUE = "No value for required variable"
_GIVE_A_VALUE = (
    "Give it in `inputs`, or set TF_VAR_NAME and pass that with --pass-env. If `extra_arguments` "
    "give it, list both `apply` and `destroy` in their `commands`."
)


def log_entry(line: str) -> tuple[str, str]:
    """The level and text of a line of Terragrunt's. What its hooks print has no level."""
    try:
        entry = json.loads(line)
        return (str(entry["level"]), str(entry["msg"])) if "time" in entry else ("", line)
    except (ValueError, TypeError, KeyError):
        return "", line


def as_events(entries: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Terragrunt's errors, in the form of the engine's diagnostics."""
    errors = [text for level, text in entries if level == "error"]
    found: list[dict[str, Any]] = []
    for text in errors:
        if text.startswith("Error: "):
            found.append({"summary": text.removeprefix("Error: "), "detail": ""})
        elif hook := _HOOK.match(text):
            summary = f"the hook '{hook[1]}' failed"
            found.append({"summary": summary, "detail": text, "hook": hook[1]})
        elif not found or "hook" in found[-1] or re.match(r"(\d+ )?errors? occurred", text):
            continue
        elif place := _PLACE.match(text):
            found[-1]["range"] = {"filename": place[1], "start": {"line": int(place[2])}}
        elif code := _CODE.fullmatch(text):
            found[-1].setdefault("snippet", {"code": code[2], "start_line": int(code[1])})
        elif not text.lstrip().startswith("with "):  # those lines show values
            found[-1]["detail"] += f"{text}\n"
    if not found:
        said = "\n".join(errors[-1:] or [text for _, text in entries])
        detail = re.sub(r"^(\d+ )?errors? occurred:\s+\* ", "", said)
        found.append({"summary": "Terragrunt failed", "detail": detail})
        if inner := _IN_SUMMARY.search(detail):
            place_of = {"filename": inner[1], "start": {"line": int(inner[2])}}
            found = [{"summary": inner[3], "detail": inner[4], "range": place_of}]
    return [error_event(**each) for each in found]


def error_event(**diagnostic: Any) -> dict[str, Any]:
    whole = diagnostic | {"severity": "error", "unit": True}
    return {"@message": diagnostic["summary"], "diagnostic": whole}


def errors_as_text(report: EngineReport) -> str:
    """What the engine would have printed without `-json`."""
    errors = report.diagnostics("error")
    text = "".join(f"Error: {each['summary']}\n{each.get('detail', '')}\n" for each in errors)
    return text or report.plain_text()


def lacks_a_variable(report: EngineReport) -> bool:
    return _NO_VALUE in errors_as_text(report)


def lacks_a_file(report: EngineReport) -> bool:
    """Whether a plan failed for want of a file, or of what a file of code would declare."""
    return bool(_MISSING_FILE.search(errors_as_text(report)))


@dataclass(frozen=True)
class UnitDiagnoser(Diagnoser):
    root: Unit

    def _problem(self, diagnostic: dict[str, Any]) -> Problem:
        problem, packed = super()._problem(diagnostic), self.root.packed
        location = problem.location
        if location is None and diagnostic["severity"] == "error":
            location = packed.hooks.get(diagnostic.get("hook", ""), packed.config)
        top = self.root.staged.parents[max(len(packed.root.split("/")) - 1, 0)]
        staged = re.compile(rf"{re.escape(str(top))}/[^\s\"':,]*")
        detail = staged.sub(lambda path: self._as_written(path[0]), problem.detail)
        problem = replace(problem, location=location, detail=detail)
        if diagnostic["summary"] == _NO_VALUE:
            return replace(problem, remedy=_GIVE_A_VALUE)
        return problem

    def _location(self, place: dict[str, Any] | None, snippet: dict[str, Any]) -> Location | None:
        generated: Mapping[str, Any] = self.root.packed.generated
        if not place or place["filename"].endswith(INPUTS_FILE):
            return super()._location(place, snippet)
        if not (file := generated.get(posixpath.normpath(place["filename"]))):
            return super()._location(place, snippet)
        if file.offset is None:
            return Location(file.location.file, file.location.line)
        return Location(file.location.file, file.offset + place["start"]["line"])

    def _as_written(self, file: str) -> str:
        packed = self.root.packed
        if posixpath.isabs(file):
            path = os.path.relpath(file, self.root.staged)
            if path == posixpath.basename(packed.config.file):
                return packed.config.file  # a stack's unit is written elsewhere
            return posixpath.normpath(packed.origin + path)
        if file in packed.own_files:
            return posixpath.join(posixpath.dirname(packed.config.file), file)
        return self._below(packed.module_origin, file)
