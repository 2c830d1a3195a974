"""Running the engine as Terragrunt would: in its directory, between its hooks, with its inputs.

Terragrunt is told `apply` or `destroy` even for a plan, so that the plan has the inputs, mocks,
arguments and generated files of the command that will carry it out.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dunnage import disk
from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.terraform.engine_versions import SAVED_PLAN
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK
from dunnage.kinds.terraform.run.engine import Engine
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.provider_check import drop_hashes
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terraform.run.working_dir import EngineFailed
from dunnage.kinds.terragrunt.packed import OVERLAYS
from dunnage.kinds.terragrunt.run.arguments import SUPERSEDED, Arguments
from dunnage.kinds.terragrunt.run.diagnostics import errors_as_text, lacks_a_file, lacks_a_variable
from dunnage.kinds.terragrunt.run.relay import Answer, EngineCall, EngineReply
from dunnage.kinds.terragrunt.run.runner import UnitRunner
from dunnage.kinds.terragrunt.run.staged_config import (
    AFTER,
    ALL_HOOKS,
    BEFORE,
    MUTED,
    ON_ERROR,
    Hook,
    hooks_of,
)
from dunnage.kinds.terragrunt.run.unit import NotRun, Unit
from dunnage.process.environment import credentials_in, in_pod
from dunnage.protocol.steps import Run

NULL_INPUTS = ".terragrunt-null-vars.auto.tfvars.json"
"""Terragrunt writes it for the length of one command."""
_AS_RUN_ALL = ("-auto-approve", "-input=false")
_HAS_CHANGES = 2


@dataclass
class PlannedWith:
    """What a saved plan holds beside the engine's file."""

    environment: dict[str, str] = field(default_factory=dict)
    """The variables that Terragrunt gave the plan, like `flags`."""
    flags: list[str] = field(default_factory=list)
    hooks_ran: bool = False
    """The `before_hook`s of `apply` ran before the plan, and are not to run again."""
    awaits_hooks: bool = False
    """Some of them run for `apply` alone, and the plan was made without them."""

    @classmethod
    def read(cls, saved: bytes) -> PlannedWith:
        return cls(*json.loads(saved.partition(b"\n")[0]))


@dataclass(frozen=True)
class _Prepared:
    """What Terragrunt had set up when it called the engine."""

    env: dict[str, str]
    arguments: Arguments
    generated: dict[Path, bytes]


class UnitEngine(Engine):
    def __init__(self, run: Run, root: Unit, workspace: Workspace) -> None:
        super().__init__(run, root, workspace)
        self._unit, self.runner = root, UnitRunner(run, root, self, workspace)
        self.command = _command_for(run)
        is_of_plan = self.command != "init" and not root.packed.plans_as_applied
        self.prepared_as = "plan" if is_of_plan else self.command
        """The command whose inputs and arguments a plan gets."""
        self.hooks: Sequence[Hook] = ()
        self.planned_with = PlannedWith()
        self.before_each: Callable[[EngineCall], None] = lambda _: None
        self._plan_copies: list[Path] = []
        self._prepared: _Prepared | None = None
        self._is_applying = False

    def prepare(
        self, initialise: Callable[[list[str]], None], *, with_init_hooks: bool
    ) -> EngineReport:
        """Have Terragrunt assemble the module and run `init`, and note what it gives the command.

        `initialise` gets the arguments of `init`, if Terragrunt finds that it is needed.
        """
        calls, failures = list[str](), list[EngineFailed]()

        def note(call: EngineCall) -> EngineReply:
            calls.append(call.arguments[0])
            if call.arguments[0] != "init":
                return self._note(call)
            failures.clear()
            try:
                initialise(call.arguments[1:])
            except EngineFailed as failure:  # an `errors` block may have it tried again
                failures.append(failure)
                return _reply(failure.report)
            return EngineReply()

        muted = {self.prepared_as, "init"} - ({"init"} if with_init_hooks else set())
        told = self._told
        if self.prepared_as == "plan":
            told = ["plan", *["-destroy"] * (self.command == "destroy")]
        report = self.runner.run(
            told,
            self._adopting(note),
            muted=hooks_of(sorted(muted), ALL_HOOKS),
            settings={"TG_NO_AUTO_INIT": None},
        )
        if failures:
            raise failures[0]
        if report.code == 0 and self.prepared_as not in calls:
            raise NotRun(self._unit, self.command, report)
        return report

    def run_hooks_before_plan(self) -> EngineReport | None:
        """At its turn, run the `before_hook`s of `apply`, if the first plan was without some."""
        step = self._run.step
        if not (step.verb == "plan" and step.its_turn and self._has_hooks_for_apply_alone()):
            return None
        self._prepared, self.planned_with.hooks_ran = None, True
        report = self._through(self._told, self._note, muted=(AFTER,))
        if report.code != 0:  # the `after_hook`s that have `run_on_error` are still due
            settings: dict[str, str | None] = {"TG_NO_AUTO_RETRY": "true"}
            muted = (BEFORE, ON_ERROR)
            self._through(self._told, lambda _: EngineReply(1), muted=muted, settings=settings)
        elif self._prepared is None:  # a hook failed, and an `errors` block ignores that
            raise NotRun(self._unit, self.command, report)
        return report

    def stream(
        self,
        *arguments: str,
        journal: Path | None = None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> EngineReport:
        command, *ours = arguments
        if command == "plan":
            return self._plan_again(ours) if self._is_applying else self._plan(ours)
        if command == "apply":
            # The engine refuses a saved plan if a variable differs now, as `timestamp()` would.
            self.env |= self.planned_with.environment
            variables = self.planned_with.flags if self.takes(SAVED_PLAN) else ()
            ours = [*self._given.arguments.for_saved_plan, *variables, *ours]
        return super().stream(command, *ours, journal=journal, on_tick=on_tick)

    def apply(self, attempt: Callable[[bool], EngineReport]) -> EngineReport:
        """Make each `attempt` between the hooks, as often as an `errors` block asks for.

        It is told whether to plan again first: hooks, or an earlier attempt, may have changed what
        the plan rests on.
        """
        ran = self.planned_with.hooks_ran and not in_pod()  # the plan's pod is gone
        has_hooks = not ran and any(self._hooks_for(self.command, BEFORE))
        reports: list[EngineReport] = []

        def carry_out(call: EngineCall) -> EngineReply:
            if not (reports and (reports[-1].cut_short or self._run.stop.requested)):
                self._note(call)
                reports.append(attempt(has_hooks or bool(reports)))
            return _reply(reports[-1])

        self._is_applying = True
        outer = self._through(self._told, carry_out, muted=(BEFORE,) if ran else ())
        if not reports:
            if outer.code == 0:
                raise NotRun(self._unit, self.command, outer)
            return outer
        last = reports[-1]
        if last.code and not outer.code and not (last.cut_short or self._run.stop.requested):
            summary = f"`{self.command}` failed, and the unit's `errors` block ignores that"
            problem = Problem(summary, errors_as_text(last), severity="warning")
            self._run.emit(Warned(problem=problem))
            last.code = 0
        return _with_failure_of(outer, last)

    def attach(self, arguments: Sequence[str], on_tick: Callable[[], None]) -> int:
        directly, codes = super().attach, list[int]()

        def carry_out(call: EngineCall) -> EngineReply:
            if not codes:
                codes.append(directly(call.arguments, on_tick))
            return EngineReply(min(abs(codes[0]), 255))

        outer = self._through(arguments, carry_out)
        if outer.code and not any(codes):
            errors = outer.diagnostics("error")
            raise DunnageError(errors[0]["summary"], detail=errors[0]["detail"])
        if not codes:
            raise NotRun(self._unit, arguments[0], outer)
        return codes[0]

    def _plan(self, ours: list[str]) -> EngineReport:
        """Plan between the hooks for `plan`, and let an `errors` block judge a failure."""
        reports: list[EngineReport] = []

        def attempt(call: EngineCall | None = None) -> EngineReply:
            reports.append(self._plan_as_prepared(ours))
            if call and call.arguments[0] == "plan":
                self._copy_plan_for_hooks(call, ours)
            return _reply(reports[-1])

        outer = None
        if any(self._hooks_for("plan", *ALL_HOOKS)):
            outer = self._through(["plan", *ours], attempt)
            while self._plan_copies:
                self._plan_copies.pop().unlink(missing_ok=True)
            if outer.code and not reports:
                return outer
        if not reports and (failure := attempt()).code:
            self._defer_if_hooks_may_help(reports[-1])
            first = [failure]
            outer = self._through(
                self._told, lambda _: first.pop() if first else attempt(), muted=ALL_HOOKS
            )
        if outer and _reply(reports[-1]).code:
            self._defer_if_hooks_may_help(reports[-1])
            if outer.code == 0 and self._run.step.verb == "plan":
                self._ignore(reports[-1])
        return _with_failure_of(outer, reports[-1]) if outer else reports[-1]

    def _plan_as_prepared(self, ours: list[str]) -> EngineReport:
        prepared, given = self._given, self.runner.terragrunt.given
        for file in self._generated().keys() - prepared.generated.keys():
            file.unlink()
        for file, data in prepared.generated.items():
            if not (file.exists() and file.read_bytes() == data):
                disk.write_private(file, data, durable=False)
        self.env = dict(prepared.env)
        planned_with = self.planned_with
        planned_with.flags = prepared.arguments.variables
        planned_with.environment = {
            name: value
            for name, value in self.env.items()
            if name.startswith("TF_VAR_") and value != given.get(name)
        }
        planned_with.awaits_hooks = self._has_hooks_for_apply_alone() and not planned_with.hooks_ran
        return self._plan_again(ours)

    def _plan_again(self, ours: list[str]) -> EngineReport:
        """Plan with the variables of the last plan, which a function such as `uuid()` changes."""
        self.env |= self.planned_with.environment
        flags = [*self._given.arguments.for_plan, *self.planned_with.flags]
        return super().stream("plan", *flags, *ours)

    def _copy_plan_for_hooks(self, call: EngineCall, ours: list[str]) -> None:
        """An `after_hook` may read the plan from where `extra_arguments` have it written."""
        *others, own = Arguments.of_call([*call.arguments, *ours], call.env).values_of("out")
        for name in set(others) - {own}:
            disk.write_private(self.folder / name, Path(own).read_bytes(), durable=False)
            self._plan_copies.append(self.folder / name)

    def _defer_if_hooks_may_help(self, failed: EngineReport) -> None:
        may_help = lacks_a_file(failed) or lacks_a_variable(failed)
        if may_help and self.planned_with.awaits_hooks and self._run.step.verb == "plan":
            raise NotKnownYet("it cannot be planned until its before_hook for apply has run")

    def _ignore(self, failed: EngineReport) -> None:
        if not self._run.step.its_turn:
            raise NotKnownYet("it cannot be planned now, and its `errors` block ignores that")
        summary = "the plan failed, and the unit's `errors` block ignores that"
        self._run.emit(Warned(problem=Problem(summary, errors_as_text(failed), severity="warning")))
        raise NotRun(self._unit, self.command, failed)

    @property
    def _told(self) -> list[str]:
        return [self.command, *(() if self.command == "init" else _AS_RUN_ALL)]

    @property
    def _given(self) -> _Prepared:
        assert self._prepared is not None
        return self._prepared

    def _hooks_for(self, command: str, *types: str) -> list[Hook]:
        return [each for each in self.hooks if each.type in types and each.may_run_for(command)]

    def _has_hooks_for_apply_alone(self) -> bool:
        hooks = self._hooks_for("apply", BEFORE) if self.prepared_as == "apply" else ()
        return any(not each.runs_for("plan") for each in hooks)

    def _note(self, call: EngineCall) -> EngineReply:
        arguments = Arguments.of_call(call.arguments, self.env)
        self.env = {name: value for name, value in self.env.items() if name not in SUPERSEDED}
        self._prepared = _Prepared(dict(self.env), arguments, self._generated())
        return EngineReply()

    def _generated(self) -> dict[Path, bytes]:
        files = (self.folder / name for name in (*self._unit.packed.generated, NULL_INPUTS))
        return {file: file.read_bytes() for file in files if file.is_file()}

    def _through(
        self,
        arguments: Sequence[str],
        carry_out: Answer,
        *,
        muted: Sequence[str] = (),
        settings: dict[str, str | None] | None = None,
    ) -> EngineReport:
        """Run a command through Terragrunt, without its hooks of the `muted` types."""
        hooks, answer = hooks_of(arguments[:1], muted), self._adopting(carry_out)
        return self.runner.run(arguments, answer, muted=hooks, settings=settings or {})

    def _adopting(self, carry_out: Answer) -> Answer:
        def adopting(call: EngineCall) -> EngineReply:
            self._adopt(call)
            return carry_out(call)

        return adopting

    def _adopt(self, call: EngineCall) -> None:
        """Take the directory and the environment in which Terragrunt called the engine."""
        packed, redactor, given = (
            self._unit.packed,
            self._run.redactor,
            self.runner.terragrunt.given,
        )
        ours = {name: given[name] for name in ("TF_CLI_CONFIG_FILE", "CHECKPOINT_DISABLE")}
        # Terraform parses a variable's text even where the component's input replaces it.
        replaced = (
            f"TF_VAR_{name}" for name in self._unit.desired.inputs if name in packed.variables
        )
        dropped = ("TF_DATA_DIR", "TF_PLUGIN_CACHE_DIR", MUTED, *replaced)
        self.folder = call.folder
        self.env = {name: value for name, value in call.env.items() if name not in dropped} | ours
        redactor.add(*credentials_in({n: v for n, v in call.env.items() if "TF_VAR_" not in n}))
        secret = (name for name, variable in packed.variables.items() if variable.sensitive)
        redactor.add(*(call.env.get(f"TF_VAR_{name}") for name in secret))
        # At each start Terragrunt copies the user's own lock over it.
        lock = self._run.files() / OVERLAYS / packed.overlay / packed.subfolder / PROVIDER_LOCK
        (call.folder / PROVIDER_LOCK).unlink(missing_ok=True)
        shutil.copyfile(lock, call.folder / PROVIDER_LOCK)
        if packed.drops_hashes and call.arguments[0] != "init":
            drop_hashes(call.folder / PROVIDER_LOCK)
        self.before_each(call)


def _command_for(run: Run) -> str:
    """What Terragrunt is told. `exec` and the reading of outputs need the backend alone."""
    step = run.step
    if step.verb in ("plan-destroy", "destroy") or (step.planned and step.planned.plan.destroy):
        return "destroy"
    return "apply" if step.planned or step.verb in ("plan", "plan-fix", "observe") else "init"


def _reply(report: EngineReport) -> EngineReply:
    """Error hooks and `errors` blocks match on the text."""
    has_changes = report.code == _HAS_CHANGES and report.command.split()[1] == "plan"
    return (
        EngineReply() if report.code == 0 or has_changes else EngineReply(1, errors_as_text(report))
    )


def _with_failure_of(outer: EngineReport, report: EngineReport) -> EngineReport:
    """The engine's report, as a failure if Terragrunt failed after it, as in an `after_hook`."""
    if outer.code and not _reply(report).code:
        report.code = 1
        report.events += (event for event in outer.events if "diagnostic" in event)
    return report
