"""Terragrunt's command line and environment, in each version's own spelling."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from dunnage.archive.manifest import Carried
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terragrunt.paths import PathAliases
from dunnage.kinds.terragrunt.run.diagnostics import as_events, log_entry
from dunnage.kinds.terragrunt.run.relay import Answer, Relay, write_script
from dunnage.kinds.terragrunt.versions import Release
from dunnage.process.child import Child
from dunnage.process.stop import Stop

T = TypeVar("T")

SET_FOR_TERRAGRUNT = {
    **dict.fromkeys(("TG_NON_INTERACTIVE", "TG_LOG_SHOW_ABS_PATHS"), "true"),
    **dict.fromkeys(("TG_NO_AUTO_INIT", "TG_NO_AUTO_PROVIDER_CACHE_DIR"), "true"),
    **dict.fromkeys(("TG_TF_FORWARD_STDOUT", "TG_NO_TIPS"), "true"),
    "TG_NO_ENGINE": "true",  # an `engine` plugin would really run what Terragrunt is only told
    "TG_LOG_FORMAT": "json",
    "TG_LOG_LEVEL": "info",
}
_OLD_NAMES = {
    "TG_TF_PATH": "TERRAGRUNT_TFPATH",
    "TG_TF_FORWARD_STDOUT": "TERRAGRUNT_FORWARD_TF_STDOUT",
    "TG_QUEUE_EXCLUDE_EXTERNAL": "TERRAGRUNT_IGNORE_EXTERNAL_DEPENDENCIES",
}
# These would run other code or another engine, or change what we read.
_WITHHELD = (
    *("ALL", "GRAPH", "SOURCE", "SOURCE_MAP", "SOURCE_UPDATE", "CONFIG", "WORKING_DIR"),
    *("DOWNLOAD_DIR", "DOWNLOAD", "PROVIDER_CACHE", "TFPATH", "LOG_DISABLE", "LOG_CUSTOM_FORMAT"),
    *("DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "FETCH_DEPENDENCY_OUTPUT_FROM_STATE"),
    *("NON_INTERACTIVE", "NO_AUTO_INIT", "DISABLE_LOG_FORMATTING", "TF_JSON_LOG"),
    *("EXPERIMENTAL_ENGINE", "NO_ENGINE"),
)
WITHHELD_FROM_TERRAGRUNT = {f"{old}_{name}" for old in ("TG", "TERRAGRUNT") for name in _WITHHELD}
ONE_UNIT: dict[str, str | None] = {"TG_FILTER": None, "TG_NO_FILTERS_FILE": "true"}
"""The settings for a command in one directory. A filter would turn it into `run --all`."""
_TITLES = {"opentofu": "OpenTofu", "terraform": "Terraform"}


@dataclass
class Terragrunt:
    """The Terragrunt program, with a shim as its engine."""

    program: Path
    release: Release
    engine: Carried
    env: Mapping[str, str]
    """The component's environment. It has PATH and TMPDIR."""
    scratch: Path
    """A private directory."""
    stop: Stop
    lock_file: Path | None = None
    repository: Path | None = None
    """What `get_repo_root()` is to give."""
    aliases: PathAliases = field(default_factory=PathAliases)
    with_downloads: Callable[[Child], Child] = lambda child: child
    """Gives its hooks the bundled downloads."""

    def __post_init__(self) -> None:
        self._relay = Relay(
            self.scratch / "relay" / Path(self.engine.executable).name,
            f"{_TITLES[self.engine.name]} v{self.engine.version}",
            Path(self.env["TMPDIR"]),
        )
        ours = SET_FOR_TERRAGRUNT | {"TG_TF_PATH": str(self._relay.stand_in)}
        if self.release.asks_about_other_units:
            ours["TG_NO_DESTROY_DEPENDENCIES_CHECK"] = "true"
        self.given = {n: v for n, v in self.env.items() if n not in WITHHELD_FROM_TERRAGRUNT}
        self.given |= self._spelled(ours)
        if self.release.has_old_commands:
            self.given["TERRAGRUNT_JSON_LOG"] = "true"
        if self.repository:
            self.given["PATH"] = os.pathsep.join([self._git_for(self.repository), self.env["PATH"]])

    def for_unit(self, arguments: Sequence[str]) -> list[str]:
        """The command line that has the engine run with these arguments, for one unit."""
        return [*(() if self.release.has_old_commands else ("run", "--")), *arguments]

    def for_all(self, command: str, flags: Sequence[str]) -> list[str]:
        if self.release.has_old_commands:
            return ["run-all", command, *flags]
        return ["run", "--all", "--no-stack-generate", *flags, "--", command]

    def for_graph(self, flags: Sequence[str]) -> list[str]:
        old = self.release.has_old_commands
        return [*(("graph-dependencies",) if old else ("dag", "graph")), *flags]

    def excluding(self, folders: Iterable[str]) -> list[str]:
        """The flags that leave out these directories, and those that the environment names."""
        names = ("TG_QUEUE_EXCLUDE_DIR", "TERRAGRUNT_EXCLUDE_DIR")  # a flag would replace them
        named = filter(None, (each for n in names for each in self.given.get(n, "").split(",")))
        flag = "terragrunt-exclude-dir" if self.release.has_old_commands else "queue-exclude-dir"
        return [f"--{flag}={each}" for each in (*named, *folders)]

    def render(self, folder: Path, answer: Answer) -> tuple[EngineReport, dict[str, Any]]:
        """A unit's configuration with its includes merged. It is empty if the report has failed."""
        file = self.scratch / "rendered.json"
        arguments = ["render", "--json", "--write", f"--out={file}"]
        if self.release.has_old_commands:
            arguments = ["render-json", f"--terragrunt-json-out={file}"]
        try:
            report = self.run(arguments, folder, answer, settings=ONE_UNIT)
            return report, json.loads(file.read_bytes()) if file.exists() else {}
        finally:
            file.unlink(missing_ok=True)

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        answer: Answer,
        *,
        settings: Mapping[str, str | None] = {},
        on_output: Callable[[str], None] = lambda _: None,
    ) -> EngineReport:
        """`settings` are variables by their current names, and None unsets one.

        `on_output` gets the lines that are not Terragrunt's log, such as what hooks print.
        """
        report, entries = EngineReport(shlex.join(["terragrunt", *arguments])), []

        def on_line(line: str) -> None:
            level, text = log_entry(line)
            text = self.aliases.undone(text)
            entries.append((level, text))
            report.events.append({"type": "text", "@message": text})
            if not level:
                on_output(text)

        # Go takes PWD's word for the directory.
        wanted = self.given | self._spelled(settings) | {"PWD": self.aliases.to(folder)}
        env = {name: value for name, value in wanted.items() if value is not None}
        child = Child([str(self.program), *arguments], env, folder, self.stop, self.lock_file)
        report.code = self._relay.run(self.with_downloads(child), on_line, answer)
        if report.code != 0:
            report.events += as_events(entries)
        return report

    def _spelled(self, settings: Mapping[str, T]) -> dict[str, T]:
        """Old versions get both names, since the last of them prefer the new ones."""
        old = settings.items() if self.release.has_old_commands else ()
        return {**settings, **{_old_name(name): value for name, value in old}}

    def _git_for(self, repository: Path) -> str:
        """`get_repo_root` asks git. The staged tree is no repository, and there may be no git."""
        top = shlex.quote(os.path.dirname(self.aliases.to(repository / "_")))  # noqa: PTH120
        script = self.scratch / "bin" / "git"
        write_script(
            script,
            f'[ "$*" = "rev-parse --show-toplevel" ] && printf "%s\\n" {top} && exit\n'
            f'PATH={shlex.quote(self.env["PATH"])} exec git "$@"',
        )
        return str(script.parent)


def _old_name(name: str) -> str:
    renamed = f"TERRAGRUNT_{name.removeprefix('TG_')}" if name.startswith("TG_") else name
    return _OLD_NAMES.get(name, renamed)
