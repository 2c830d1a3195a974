"""The engine's working directory: a staged root module with its state, inputs and backend."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

from dunnage import disk
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Note
from dunnage.hcl.literals import render
from dunnage.kinds.terraform.engine_versions import SAVED_PLAN
from dunnage.kinds.terraform.ephemeral import ENCRYPTION_VARIABLE, EphemeralInputs
from dunnage.kinds.terraform.guard.check import guard
from dunnage.kinds.terraform.run.computed_backend import computed_settings
from dunnage.kinds.terraform.run.diagnostics import (
    BACKEND_FILE,
    INPUTS_FILE,
    OVERRIDE_FILE,
    Diagnoser,
    is_transient,
)
from dunnage.kinds.terraform.run.engine import Engine
from dunnage.kinds.terraform.run.inputs import input_lines, input_values
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.provider_check import drop_hashes
from dunnage.kinds.terraform.run.root import COMPUTED_BACKEND, Root
from dunnage.kinds.terraform.run.stage import PLAN_FILE, STEP_FILES, Workspace
from dunnage.kinds.terraform.run.variable_files import loaded_automatically, remove_automatic_files
from dunnage.kinds.terraform.tfstate.errored import (
    ERRORED,
    PRINTED,
    drop_errored_state,
    fetch_errored_state,
    mend_errored_state,
)
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.force_unlock import Engagement, lock_left_by
from dunnage.kinds.terraform.tfstate.in_flight import Creations
from dunnage.kinds.terraform.tfstate.journal import (
    JOURNAL,
    rescue_printed_state,
    store_journal,
    write_log,
)
from dunnage.kinds.terraform.tfstate.managed import KeptState, restore_kept_files
from dunnage.process.environment import in_pod
from dunnage.protocol.secret_env import read_secrets
from dunnage.protocol.steps import Run
from dunnage.sources.ignore_file import PROVIDER_LOCK
from dunnage.state.drift import Untracked
from dunnage.state.records import CLAIM, Output, Target, digest_of, secret_texts

_INITIALISED = "dunnage-initialised"


class EngineFailed(DunnageError):
    report: EngineReport


class WorkingDir:
    root_type: ClassVar[type[Root]] = Root
    workspace_type: ClassVar[type[Workspace]] = Workspace
    engine_type: ClassVar[type[Engine]] = Engine
    diagnoser_type: ClassVar[type[Diagnoser]] = Diagnoser
    plan_flags: ClassVar[tuple[str, ...]] = ()
    plan_holds_inputs: ClassVar[bool] = False

    def __init__(self, run: Run) -> None:
        step = run.step
        self.run, self.root = run, self.root_type(step.desired)
        self.ephemeral = self.root.packed.ephemeral or EphemeralInputs()
        self.root.learn(read_secrets(run, self.root.key))
        self.workspace = self.workspace_type(step.places.workspace, run.content)
        self.journal = self.workspace.folder / JOURNAL
        self.plan_file = self.workspace.private / PLAN_FILE
        self.kept = KeptState(run, self.workspace)
        self.rescue_state()
        self.kept.recover()
        self.workspace.stage(self.root, tuple(step.previous.facts["path"]) if step.previous else ())
        self._place_state()
        restore_kept_files(run, self.workspace)
        self.engine = self.engine_type(run, self.root, self.workspace)
        self._inputs = input_values(self.root, self.engine.env)
        run.redactor.add(*self.root.secrets, *(step.planned.secrets if step.planned else ()))
        for name, variable in self.root.packed.variables.items():
            if variable.sensitive:
                run.redactor.add(self._inputs.get(name, self.engine.env.get(f"TF_VAR_{name}")))
        names = list(self._inputs)
        self.diagnoser = self.diagnoser_type(self.root, step.deployment, step.node, names)
        self._unlocked = False
        self.targets: tuple[Target, ...] = ()
        self.untracked: tuple[Untracked, ...] = ()
        self.creations = Creations(run, self.journal, self.workspace.private)
        self.creations.catch_up()
        store_journal(run, self.journal)  # one is there if dunnage died before its engine

    def rescue_state(self) -> None:
        rescue_printed_state(self.journal, printed := self.workspace.private / PRINTED)
        self.kept.take_over(printed)

    def guard_targets(self) -> None:
        """Run the wrong-account guard. Call it before `initialise`, which reaches the backend."""
        workspace = {"TF_WORKSPACE": self.root.workspace_name}
        flags = [f"-var-file={file}" for file in self.root.packed.var_files]
        self._guard(self.engine.env | workspace, flags)

    def _guard(self, environment: Mapping[str, str], flags: Sequence[str]) -> None:
        from dunnage.kinds.terraform.guard.providers import read_targets

        if (planned := self.run.step.planned) and not planned.plan.targets:
            return
        found = read_targets(
            self.engine.folder,
            self._inputs,
            environment,
            locate=self.diagnoser.locate,
            engine=self.engine.carried.name,
            flags=flags,
        )
        self.targets = guard(self.run, found)

    def run_apply(self, attempt: Callable[[bool], EngineReport], replan: bool) -> EngineReport:
        """Call `attempt`, which applies the plan, after making it again if it is told to."""
        return attempt(replan)

    def saved_plan(self) -> bytes:
        return self.plan_file.read_bytes()

    def restore_plan(self, saved: bytes) -> None:
        disk.write_private(self.plan_file, saved, durable=False)

    def variable_flags(self, command: str) -> list[str]:
        """The flags that give the variables to `command`, if this version of it takes any."""
        files = self._variable_files(self._inputs) if self.engine.takes(command) else ()
        return [f"-var-file={file}" for file in files]

    @contextmanager
    def variables_for_saved_plan(self) -> Iterator[list[str]]:
        """Yield the flags for applying a plan file, which lacks ephemeral variables and its key."""
        engine, ephemeral, inputs = self.engine, self.ephemeral, self._inputs
        if engine.carried.name == "terraform":
            # To Terraform a null one was not set for the plan, and so may not be set now.
            unset = {name for name in ephemeral.variables if inputs.get(name) is None}
            inputs = {name: value for name, value in inputs.items() if name not in unset}
            needed = bool(ephemeral.variables)
        else:
            encrypts = ephemeral.encryption or "var." in engine.env.get(ENCRYPTION_VARIABLE, "")
            needed = engine.takes(SAVED_PLAN) or bool(encrypts)
        flags = [f"-var-file={file}" for file in self._variable_files(inputs)] if needed else []
        if engine.takes(SAVED_PLAN) or not needed:
            yield flags
        else:
            with loaded_automatically([*self._variables_of_init(), *flags], engine.folder):
                yield []

    def _variables_of_init(self) -> list[str]:
        """The `-var` and `-var-file` flags that a wrapper gave `init`. They may open the state."""
        return []

    def _variable_files(self, inputs: Mapping[str, Any]) -> list[str]:
        path = self.workspace.private / INPUTS_FILE
        disk.write_private(path, input_lines(inputs), durable=False)
        return [*self.root.packed.var_files, str(path)]

    def initialise(self) -> None:
        root, engine, data = self.root, self.engine, self.engine.folder / ".terraform"
        if in_pod() and root.backend_type == "local" and root.kept_path is None:
            raise DunnageError(
                "its state is a file outside the workspace, which would go with this pod",
                remedy="Give the local backend a relative path, so that dunnage keeps the state, "
                "or run it with --runner local.",
            )
        remove_automatic_files(engine.folder)  # a killed run may have left them
        marker = data / _INITIALISED
        key = digest_of([self.workspace.key, str(engine.mirror), engine.carried.model_dump()])
        key = digest_of([key, root.backend_type, root.backend_config, root.workspace_name])
        if not marker.exists() or marker.read_text() != key or engine.has_unchecked_providers():
            # With no memory of an earlier backend, the engine never offers to move state.
            for name in (marker.name, "terraform.tfstate", "environment", "providers"):
                disk.remove_tree(data / name)
            flags = self._backend_flags()
            if self._needs_init() or not engine.link_providers():
                self.run_with_retry(lambda: self.init(*flags))
            if root.workspace_name != "default" and root.backend_type not in ("local", "cloud"):
                select = [*self.command("workspace select"), "-or-create", root.workspace_name]
                self.run_with_retry(lambda: engine.stream(*select))
            disk.write_private(marker, key.encode(), durable=False)
        if root.packed.drops_hashes:
            drop_hashes(engine.folder / PROVIDER_LOCK)
        if root.workspace_name != "default":
            engine.env["TF_WORKSPACE"] = root.workspace_name
        elif root.backend_type != "cloud":  # `exec … workspace select` must not outlast itself
            (data / "environment").unlink(missing_ok=True)
        self._push_errored_state()

    def _needs_init(self) -> bool:
        """With no backend to set up, and no state to name more providers, it only makes links."""
        root = self.root
        if root.packed.backend or root.settings.backend or root.generated or self.kept.stored:
            return True
        told = any(name.startswith("TF_CLI_ARGS") for name in self.engine.env)
        return told or bool(self.run.step.inherited)

    def init(self, *flags: str) -> EngineReport:
        if self.root.backend_type == "cloud" and self.root.workspace_name != "default":
            self.engine.env["TF_WORKSPACE"] = self.root.workspace_name
        form = "-json" if self.engine.takes("init", "-json") else "-no-color"
        return self.engine.stream(
            "init", "-input=false", "-get=false", form, *flags, *self.variable_flags("init")
        )

    def command(self, name: str) -> list[str]:
        """The first arguments of a command such as `state pull`, with the variables it takes."""
        early = self._variables_of_init() if self.engine.takes(name) else ()
        return [*name.split(), "-no-color", *early, *self.variable_flags(name)]

    def wipe_ephemeral_files(self) -> None:
        """Delete the staged code into which ephemeral values were filled. Each step stages it."""
        if self.ephemeral.tokens:
            packed = self.root.packed
            names = [os.path.relpath(name, packed.root) for name in packed.templated]
            self.workspace.wipe([*names, *(each.path for each in self.root.generated)])
            (self.engine.folder / ".terraform" / _INITIALISED).unlink(missing_ok=True)

    def read_state(self) -> TerraformState | None:
        state = self.kept.stored if self.root.kept_path else None
        if self.root.kept_path is None or (state and state.encrypted):
            state = TerraformState.parse(self.engine.read(*self.command("state pull")))
            # Some backends make up an empty state where they hold none.
            return None if state and state.empty and state.serial == 0 else state
        return state

    def needs_destroy(self, state: TerraformState) -> bool:
        """Outputs count in a backend, where others would go on reading them."""
        in_backend = self.root.kept_path is None
        return bool(state.resources(self.run.redactor) or (in_backend and state.outputs()))

    def outputs(self, found: dict[str, Output]) -> dict[str, Output]:
        self.run.redactor.add(*secret_texts(found))
        return self.root.outputs(found)

    def facts(self, state: TerraformState | None) -> dict[str, Any]:
        home, computed = self.root.state_home, self.root.computed_backend
        was_computed = COMPUTED_BACKEND in self.run.facts
        return ({COMPUTED_BACKEND: computed} if computed or was_computed else {}) | {
            "path": list(self.workspace.levels),
            "state": state.digest if state else None,
            CLAIM: home and state and digest_of([home, self.root.workspace_name, state.lineage]),
        }

    def run_with_retry(
        self, command: Callable[[], EngineReport], *, also_fine: int = 0
    ) -> EngineReport:
        """Run a command that is safe to repeat until it succeeds, or may not be retried."""
        attempt = 1
        while (report := command()).code not in (0, also_fine):
            if self._free_lock(report):
                continue
            if not self.wait_to_retry(report, attempt):
                self.run.stop.check()
                error = EngineFailed.of(self.problems(report))
                error.report = report
                raise error
            attempt += 1
        raise_errors(self.engine.downloads.problems())  # a script may have ignored one
        return report

    def wait_to_retry(self, report: EngineReport, attempt: int) -> bool:
        retry, run = self.root.settings.retry, self.run
        problems = self.diagnoser.errors(report)
        if not retry or attempt >= retry.attempts or not is_transient(problems, retry.errors):
            return False
        if self.engine.downloads.problems():
            return False
        if not run.stop.requested:
            text = f"{problems[0].summary}; attempt {attempt + 1} of {retry.attempts} follows"
            run.emit(Note(text=f"{text} in {retry.delay_seconds:g} s", node=run.step.node))
        run.stop.sleep(retry.delay_seconds)
        return not run.stop.requested

    def problems(self, report: EngineReport) -> list[Problem]:
        *others, last = self.diagnoser.errors(report)
        remedy = last.remedy
        if names := self.engine.withheld:
            remedy += (
                f"\nSet in this shell but withheld from the engine: {', '.join(names)}. "
                "If it needs them, name them in passEnv or with --pass-env."
            )
        log = str(write_log(self.run, self.engine.reports))
        others = [
            replace(each, remedy="") if each.remedy == last.remedy else each for each in others
        ]
        return [*others, replace(last, remedy=remedy, log=log)]

    def may_have_left_a_lock(self) -> list[Engagement]:
        head = self.creations.head
        return [*([head.engine] if head else []), *self.engine.suspects.all()]

    def _free_lock(self, failed: EngineReport) -> bool:
        """Force-unlock the state, if the command failed on a lock that an earlier engine left."""
        locks = (lock_left_by(each, failed, self.run) for each in self.may_have_left_a_lock())
        lock = None if self._unlocked else next(filter(None, locks), None)
        if not lock:
            return False
        self._unlocked = True
        if self.engine.stream(*self.command("force-unlock"), "-force", lock).code:
            return False
        text = f"freed the lock {lock}, which a dead engine left in {self.root.state_home_name}"
        self.run.emit(Note(text=text, node=self.run.step.node))
        return True

    def _place_state(self) -> None:
        root, run = self.root, self.run
        root.computed_backend = computed_settings(root, self.workspace.root, run.ambient)
        if root.computed_backend and root.kept_path and run.step.previous:
            self.kept.adopt_unstored(root.kept_path)
        self.kept.lay_out(root.kept_path)

    def _backend_flags(self) -> list[str]:
        root, override = self.root, self.engine.folder / OVERRIDE_FILE
        config = root.settings.backend.config if root.settings.backend else {}
        override.unlink(missing_ok=True)
        if root.overrides_backend or (config and not root.packed.backend):
            override.write_text(json.dumps({"terraform": {"backend": {root.backend_type: {}}}}))
        if not config:
            return []
        path = self.workspace.private / BACKEND_FILE
        text = "".join(f"{key} = {render(value)}\n" for key, value in config.items())
        disk.write_private(path, text.encode(), durable=False)
        return [f"-backend-config={path}"]

    def _push_errored_state(self) -> None:
        """Push the errored.tfstate that a backend failure left. The engine refuses a stale one."""
        errored = self.engine.folder / ERRORED
        mend_errored_state(errored, self.workspace.private)
        fetch_errored_state(self.run, errored, self.workspace.private)
        if not errored.exists():
            return
        errored.chmod(0o600)
        push = (*self.command("state push"), errored.name)
        report = self.engine.stream(*push)
        if report.code != 0 and self._free_lock(report):
            report = self.engine.stream(*push)
        if report.code != 0:
            self.run.stop.check()
            raise DunnageError(
                "an earlier run could not save its state, and saving it now has failed too",
                detail=f"{report.plain_text()}\nThat state is complete, at {errored}.",
                remedy="Fix the backend and run the command again. If the backend's state is "
                "the right one, move that file away"
                + (", after a run outside a pod has fetched it." if in_pod() else "."),
            )
        self.kept.save()
        drop_errored_state(self.run, errored)
        text = "saved the state that an earlier run could not"
        self.run.emit(Note(text=text, node=self.run.step.node))


@contextmanager
def open_root(run: Run, opener: type[WorkingDir] = WorkingDir) -> Iterator[WorkingDir]:
    opened = opener(run)
    try:
        with opened.engine.downloads:
            yield opened
    finally:
        if not run.stop.abandoned:  # or else an engine may still be reading them
            for name in STEP_FILES:
                (opened.workspace.private / name).unlink(missing_ok=True)
            opened.wipe_ephemeral_files()
