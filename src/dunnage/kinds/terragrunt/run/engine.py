"""Running the engine as Terragrunt would: in its directory, between its hooks, with its inputs."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.events import ChildOutput
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK
from dunnage.kinds.terraform.run.engine import Engine
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terragrunt.packed import DOWNLOADS, DOWNLOADS_VARIABLE, OVERLAYS
from dunnage.kinds.terragrunt.paths import PathAliases
from dunnage.kinds.terragrunt.run.diagnostics import as_events, log_entry
from dunnage.kinds.terragrunt.run.relay import EngineCall, EngineReply, Relay, write_script
from dunnage.kinds.terragrunt.run.unit import Unit, answer_for_dependency
from dunnage.process.child import Child
from dunnage.process.environment import credentials_in
from dunnage.protocol.steps import Run

_OURS = "-dunnage-call"
"""Among the arguments, it tells our own command from those of hooks and for dependencies."""
SET_FOR_TERRAGRUNT = {
    **dict.fromkeys(("TG_NON_INTERACTIVE", "TG_NO_COLOR", "TG_LOG_SHOW_ABS_PATHS"), "true"),
    **dict.fromkeys(("TG_NO_AUTO_INIT", "TG_NO_AUTO_PROVIDER_CACHE_DIR"), "true"),
    **dict.fromkeys(("TG_TF_FORWARD_STDOUT", "TG_NO_TIPS"), "true"),
    "TG_LOG_FORMAT": "json",
    "TG_LOG_LEVEL": "info",
}
# These would run other units, other code or another engine, or change what we read.
_WITHHELD = (
    *("ALL", "GRAPH", "FILTER", "SOURCE", "SOURCE_MAP", "SOURCE_UPDATE", "CONFIG", "WORKING_DIR"),
    *("DOWNLOAD_DIR", "DOWNLOAD", "PROVIDER_CACHE", "TFPATH", "LOG_DISABLE", "LOG_CUSTOM_FORMAT"),
    "DEPENDENCY_FETCH_OUTPUT_FROM_STATE",
)
WITHHELD_FROM_TERRAGRUNT = {f"{old}_{name}" for old in ("TG", "TERRAGRUNT") for name in _WITHHELD}
_TITLES = {"opentofu": "OpenTofu", "terraform": "Terraform"}
_HAS_CHANGES = 2


class UnitEngine(Engine):
    def __init__(self, run: Run, root: Unit, workspace: Workspace) -> None:
        super().__init__(run, root, workspace)
        self._unit, private = root, workspace.private
        self._detours = PathAliases()
        [self._terragrunt] = map(self.path_of, root.carried("tool"))
        version = f"{_TITLES[self.carried.name]} v{self.carried.version}"
        self._relay = Relay(
            private / "relay" / self.program.name, version, Path(self.env["TMPDIR"])
        )
        self._given = {n: v for n, v in self.env.items() if n not in WITHHELD_FROM_TERRAGRUNT}
        self._given |= SET_FOR_TERRAGRUNT | {"TG_TF_PATH": str(self._relay.stand_in)}
        self._given["PATH"] = os.pathsep.join([*self._stand_in_for_git(), self.env["PATH"]])
        if root.packed.stack:
            self._given[DOWNLOADS_VARIABLE] = self._detours.to(run.files() / DOWNLOADS)
        if source := self._source():
            whole = f"{self._detours.to(source)}//{root.packed.subfolder}"
            self._given["TG_SOURCE"] = whole.removesuffix("//")
        self.planned_with: tuple[dict[str, str], list[str]] = ({}, [])
        """The variables that Terragrunt gave the last plan, in the environment and as flags."""
        self.before_each: Callable[[EngineCall], None] = lambda _: None

    def stream(
        self,
        *arguments: str,
        journal: Path | None = None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> EngineReport:
        directly = super().stream
        command = arguments[0]
        if command not in ("plan", "apply"):
            return directly(*arguments, journal=journal, on_tick=on_tick)
        reports: list[EngineReport] = []

        def carry_out(given: list[str]) -> EngineReply:
            if command == "plan":
                self.planned_with = self._variables(), list(_variable_flags(given[1:], arguments))
            if command == "plan" or not reports:  # a saved plan cannot be applied twice
                flags = given[1:] if command == "plan" else self._as_planned(given[1:])
                reports.append(directly(command, *flags, journal=journal, on_tick=on_tick))
            return _answer_from(reports[-1], command)

        # Hooks and extra arguments for `destroy` are meant for this, though it applies a plan.
        told = "destroy" if (command, self._run.step.verb) == ("apply", "destroy") else command
        outer = self.through([told, *arguments[1:]], carry_out)
        if not reports:
            return outer
        if outer.code and _answer_from(reports[-1], command).code == 0:
            reports[-1].code = 1
            reports[-1].events += (event for event in outer.events if "diagnostic" in event)
        return reports[-1]

    def attach(self, arguments: Sequence[str], on_tick: Callable[[], None]) -> int:
        directly, codes = super().attach, list[int]()

        def carry_out(given: list[str]) -> EngineReply:
            if not codes:
                codes.append(directly(given, on_tick))
            return EngineReply(min(abs(codes[0]), 255))

        outer = self.through(arguments, carry_out)
        if outer.code and not any(codes):
            errors = outer.diagnostics("error")
            raise DunnageError(errors[0]["summary"], detail=errors[0]["detail"])
        return codes[0]

    def through(
        self, arguments: Sequence[str], carry_out: Callable[[list[str]], EngineReply]
    ) -> EngineReport:
        """Have Terragrunt run a command. `carry_out` gets the engine's, once all is set for it."""
        reached = []

        def answer(call: EngineCall) -> EngineReply:
            if _OURS not in call.arguments:
                return answer_for_dependency(call, self._unit, self.program)
            reached.append(call)
            self._adopt(call)
            return carry_out([each for each in call.arguments if each != _OURS])

        # Terragrunt knows a saved plan by its being the last argument, and a subcommand as second.
        at = 1 if arguments[0] in ("apply", "destroy") else len(arguments)
        command = ["run", "--", *arguments[:at], _OURS, *arguments[at:]]
        report = self.terragrunt(command, self._workspace.root, answer)
        if not reached and report.code == 0:
            raise DunnageError(
                f"Terragrunt did not run `{arguments[0]}` for this unit",
                detail=report.plain_text(),
                remedy="If it is to be left out, list its directory in .dunnageignore.",
                location=self._unit.packed.config,
            )
        return report

    def terragrunt(
        self, arguments: Sequence[str], folder: Path, answer: Callable[[EngineCall], EngineReply]
    ) -> EngineReport:
        run, entries = self._run, list[tuple[str, str]]()
        report = EngineReport(
            " ".join(["terragrunt", *(each for each in arguments if each != _OURS)])
        )
        self.reports.append(report)

        def on_line(line: str) -> None:
            level, text = log_entry(line)
            text = self._detours.undone(text)
            entries.append((level, text))
            report.events.append({"type": "text", "@message": text})
            if not level and run.step.verb in ("apply", "destroy"):
                run.emit(ChildOutput(node=run.step.node, text=text))

        command = [str(self._terragrunt), *arguments]
        env = self._given | {"PWD": self._detours.to(folder)}  # Go takes its word for the directory
        child = Child(command, env, folder, run.stop, run.step.places.engine_lock)
        report.code = self._relay.run(child, on_line, answer)
        if report.code != 0:
            report.events += as_events(entries)
        return report

    def _adopt(self, call: EngineCall) -> None:
        packed, redactor = self._unit.packed, self._run.redactor
        ours = {name: self._given[name] for name in ("TF_CLI_CONFIG_FILE", "CHECKPOINT_DISABLE")}
        # Terraform parses a variable's text even where the component's input replaces it.
        replaced = (
            f"TF_VAR_{name}" for name in self._unit.desired.inputs if name in packed.variables
        )
        dropped = ("TF_DATA_DIR", "TF_PLUGIN_CACHE_DIR", *replaced)
        self.folder = call.folder
        self.env = {name: value for name, value in call.env.items() if name not in dropped} | ours
        redactor.add(*credentials_in({n: v for n, v in call.env.items() if "TF_VAR_" not in n}))
        secret = (name for name, variable in packed.variables.items() if variable.sensitive)
        redactor.add(*(call.env.get(f"TF_VAR_{name}") for name in secret))
        # At each start Terragrunt copies the user's own lock over it.
        lock = self._run.files() / OVERLAYS / packed.overlay / packed.subfolder / PROVIDER_LOCK
        (call.folder / PROVIDER_LOCK).unlink(missing_ok=True)
        shutil.copyfile(lock, call.folder / PROVIDER_LOCK)
        self.before_each(call)

    def _variables(self) -> dict[str, str]:
        added = (name for name in self.env if self.env[name] != self._given.get(name))
        return {name: self.env[name] for name in added if name.startswith("TF_VAR_")}

    def _as_planned(self, flags: list[str]) -> list[str]:
        """OpenTofu refuses a saved plan if a variable differs now, as `timestamp()` would."""
        environment, variable_flags = self.planned_with
        self.env |= environment
        return [*variable_flags, *flags] if self.carried.name == "opentofu" else flags

    def _source(self) -> Path | None:
        """It has one path for life, since Terragrunt names its working directory after it."""
        packed = self._unit.packed
        if packed.download:
            return self._workspace.private / "source"
        if packed.listed_source:
            return Path(os.path.normpath(self._workspace.root / packed.listed_source))
        return None

    def _stand_in_for_git(self) -> Iterator[str]:
        """`get_repo_root` asks git. The staged tree is no repository, and there may be no git."""
        if (repository := self._unit.packed.repository) is None:
            return
        top = shlex.quote(
            os.path.normpath(f"{self._detours.to(self._workspace.root)}/{repository}")
        )
        script = self._workspace.private / "bin" / "git"
        write_script(
            script,
            f'[ "$*" = "rev-parse --show-toplevel" ] && printf "%s\\n" {top} && exit\n'
            f'PATH={shlex.quote(self.env["PATH"])} exec git "$@"',
        )
        yield str(script.parent)


def _variable_flags(given: Sequence[str], ours: Sequence[str]) -> Iterator[str]:
    flags = iter(given)
    for flag in flags:
        if flag in ("-var", "-var-file"):
            yield f"{flag}={next(flags, '')}"
        elif flag.startswith(("-var=", "-var-file=")) and flag not in ours:
            yield flag


def _answer_from(report: EngineReport, command: str) -> EngineReply:
    """Error hooks and `errors` blocks match on the text."""
    if report.code == 0 or (command, report.code) == ("plan", _HAS_CHANGES):
        return EngineReply()
    errors = report.diagnostics("error")
    return EngineReply(
        1, "".join(f"Error: {e['summary']}\n{e.get('detail', '')}\n" for e in errors)
    )
