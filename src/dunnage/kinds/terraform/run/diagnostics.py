"""The engine's diagnostics, as problems in the user's own files."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.kinds.terraform.generate import line_in_definition
from dunnage.kinds.terraform.packed import PackedRoot
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.tfstate.force_unlock import lock_in

INPUTS_FILE = "inputs.tfvars.json"
BACKEND_FILE = "backend.tfbackend"
OVERRIDE_FILE = "zzz_dunnage_override.tf.json"

_IN_INPUTS = re.compile(rf"\S*/{re.escape(INPUTS_FILE)}:(\d+)[\d,-]*")
_MOST_LINES = 24
_TRANSIENT = (
    r"connection (reset|refused|timed out)|TLS handshake timeout|i/o timeout|unexpected EOF",
    r"temporary failure in name resolution|Client\.Timeout exceeded|server misbehaving",
    r"too many requests|throttling|rate exceeded|RequestLimitExceeded|SlowDown",
    r"service unavailable|bad gateway|gateway time-?out|status ?code[:= ]+(429|50[234])",
)
_REMEDIES = {
    "Error acquiring the state lock": "If no other run is alive, free the lock with "
    "`dunnage exec {deployment} {node} -- force-unlock {lock}`.",
    "Saved plan is stale": "The state changed after the plan was made. Plan again.",
    "Saving a generated plan": "Its workspace runs remotely. Set its execution mode to local.",
    "Instance cannot be destroyed": "Deploy a version without prevent_destroy first.",
    "Resource instance cannot be destroyed": "Deploy a version without prevent_destroy first.",
    "Invalid value for": "Correct the value, and run the command again.",
}
_USUAL_REMEDY = "Fix the cause, then run the same command again. It resumes where this one ended."


@dataclass(frozen=True)
class Diagnoser:
    root: Root
    deployment: str
    node: str
    input_names: Sequence[str]
    """In the order of the inputs file's lines."""

    def errors(self, report: EngineReport) -> list[Problem]:
        problems = list(dict.fromkeys(map(self._problem, report.diagnostics("error"))))
        if problems:
            return problems
        ending = f"exit code {report.code}" if report.code > 0 else f"signal {-report.code}"
        command = " ".join(report.command.split()[:2])
        detail = _shorten(report.plain_text())
        return [Problem(f"`{command}` ended with {ending}", detail, _USUAL_REMEDY)]

    def warnings(self, report: EngineReport) -> list[Problem]:
        first_of_each: dict[str, dict[str, Any]] = {}
        for diagnostic in report.diagnostics("warning"):
            first_of_each.setdefault(diagnostic["summary"], diagnostic)
        return [self._problem(each) for each in first_of_each.values()]

    def locate(self, file: str, line: int) -> Location | None:
        """A line of a staged file, in the user's own files."""
        return self._location({"filename": file, "start": {"line": line}}, {})

    def _problem(self, diagnostic: dict[str, Any]) -> Problem:
        summary, snippet = diagnostic["summary"], diagnostic.get("snippet") or {}
        remedy = next((v for k, v in _REMEDIES.items() if summary.startswith(k)), _USUAL_REMEDY)
        if address := diagnostic.get("address"):
            summary = f"{address}: {summary}"
        values = [
            f"{each['traversal']} {each['statement']}" for each in snippet.get("values") or ()
        ]
        detail = _IN_INPUTS.sub(
            lambda place: str(self._input_location(int(place[1])) or "the inputs"),
            diagnostic.get("detail", ""),
        )
        location = self._location(diagnostic.get("range"), snippet)
        if diagnostic["summary"].startswith("Invalid value for"):
            location = self._input_declared_at(location) or location
        is_error = diagnostic["severity"] == "error"
        lock = shlex.quote(lock_in(detail).get("ID", "ID"))
        return Problem(
            summary,
            _shorten("\n".join([detail.strip(), *values])),
            remedy.format(deployment=self.deployment, node=self.node, lock=lock)
            if is_error
            else "",
            location,
            "error" if is_error else "warning",
        )

    def _location(self, place: dict[str, Any] | None, snippet: dict[str, Any]) -> Location | None:
        if not (found := place_of({"range": place, "snippet": snippet})):
            return None
        file, line, text = found
        if file.endswith(f"/{INPUTS_FILE}"):
            return self._input_location(line)
        if posixpath.basename(file) in (BACKEND_FILE, OVERRIDE_FILE):
            return self.root.locate("terraform.backend")
        for generated in self.root.generated:
            if generated.path == posixpath.normpath(file) and generated.written_at:
                return line_in_definition(generated.written_at, Location(file, line, text))
        return Location(self._as_written(posixpath.normpath(file)), line, text)

    def _input_location(self, line: int) -> Location | None:
        if not 0 <= line - 2 < len(self.input_names):
            return None
        name = self.input_names[line - 2]
        return self.root.locate(f"inputs.{name}") or self.root.packed.variables[name].location

    def _input_declared_at(self, location: Location | None) -> Location | None:
        """OpenTofu points at a variable's declaration, when it is the value that is wrong."""
        names = [
            n for n, v in self.root.packed.variables.items() if str(v.location) == str(location)
        ]
        return self.root.locate(f"inputs.{names[0]}") if names else None

    def _as_written(self, file: str) -> str:
        return self._below(self.root.packed.origin, file)

    def _below(self, origin: str, file: str) -> str:
        return as_written(self.root.packed, origin, file)


def place_of(diagnostic: dict[str, Any]) -> tuple[str, int, str | None] | None:
    """The file that a diagnostic points at, its line, and that line's text if it may be shown."""
    if not (place := diagnostic.get("range")):
        return None
    file, line, snippet = place["filename"], place["start"]["line"], diagnostic.get("snippet") or {}
    code = dict(enumerate(snippet.get("code", "").splitlines(), snippet.get("start_line", 0)))
    # A variable file's line is a value, and may be a secret that dunnage never saw.
    return file, line, None if ".tfvars" in file else code.get(line, "").strip() or None


def as_written(packed: PackedRoot, origin: str, file: str) -> str:
    """A staged file, from the root module, as its author knows it."""
    for folder in sorted(packed.modules, key=len, reverse=True):
        if file.startswith(f"{folder}/"):
            return f"{file.removeprefix(f'{folder}/')} in {packed.modules[folder]}"
    if re.search(r"[:?@]", origin):
        return origin + file
    return posixpath.normpath(posixpath.join(origin, file))


def is_transient(problems: Sequence[Problem], also: Sequence[str]) -> bool:
    """Whether every error is transient. Any other would only come again."""
    patterns = [*(f"(?i){pattern}" for pattern in _TRANSIENT), *also]
    return all(
        any(re.search(pattern, f"{each.summary}\n{each.detail}") for pattern in patterns)
        for each in problems
    )


def concerns_a_variable(report: EngineReport) -> bool:
    return any("variable" in each["summary"].lower() for each in report.diagnostics("error"))


def _shorten(text: str) -> str:
    """Cut out the middle of a long text: its start names the command, and its end the cause."""
    lines = text.strip().splitlines()
    if len(lines) > _MOST_LINES:
        lines[6 : 6 - _MOST_LINES] = [f"… {len(lines) - _MOST_LINES} more lines in the log …"]
    return "\n".join(line if len(line) <= 2000 else f"{line[:2000]}…" for line in lines)
