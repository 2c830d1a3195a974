"""The engine's working directory for a unit, once Terragrunt has assembled its module."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, Literal

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.hcl.module import ModuleOrigin, load_module
from dunnage.kinds.terraform.pack.interface import backend_of
from dunnage.kinds.terraform.pack.module_graph import MODULES
from dunnage.kinds.terraform.run.computed_backend import evaluate_backend, is_computed
from dunnage.kinds.terraform.run.diagnostics import OVERRIDE_FILE
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terragrunt.get_env import redirect_get_env
from dunnage.kinds.terragrunt.packed import DOWNLOADS, OVERLAYS, TREE, source_directory
from dunnage.kinds.terragrunt.run.arguments import SUPERSEDED, Arguments, joined
from dunnage.kinds.terragrunt.run.dependencies import AUTOINCLUDE
from dunnage.kinds.terragrunt.run.diagnostics import UnitDiagnoser
from dunnage.kinds.terragrunt.run.engine import NULL_INPUTS, PlannedWith, UnitEngine
from dunnage.kinds.terragrunt.run.queue import generate_stacks
from dunnage.kinds.terragrunt.run.read_config_hooks import read_config_hooks
from dunnage.kinds.terragrunt.run.relay import EngineCall
from dunnage.kinds.terragrunt.run.staged_config import READ_CONFIG, adapt_tree
from dunnage.kinds.terragrunt.run.unit import BACKEND, KEPT_STATE, Unit, UnitWorkspace
from dunnage.process.environment import backend_credentials
from dunnage.protocol.steps import Run
from dunnage.protocol.survey import STATE_KEY
from dunnage.sources.ignore_file import Exclusions
from dunnage.state.records import digest_of

_CONFIGURATION = ("*.tf", "*.tofu", "*.tf.json", "*.tofu.json", "*.tfvars", "*.tfvars.json")
_REACH_PROVIDERS = ("plan", "apply", "destroy", "refresh", "import", "console", "test")
_BACKEND_FLAG = "-backend-config"
_INIT_REQUIRED = ".terragrunt-init-required"
_WRITTEN_BY_STACKS = (AUTOINCLUDE, "terragrunt.values.hcl")


class UnitWorkingDir(WorkingDir):
    root_type, workspace_type = Unit, UnitWorkspace
    engine_type, diagnoser_type = UnitEngine, UnitDiagnoser
    plan_holds_inputs = True
    root: Unit
    engine: UnitEngine

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.root.staged = self.workspace.root.resolve()
        self.engine.before_each = self._before_each
        self._guard_at: Literal["init", "command"] | None = None
        self._last_run = self.workspace.private / "last-run.json"
        self._init_flags: list[str] = []
        self._is_initialised = False
        self._state_key: str | None = None

    def guard_targets(self) -> None:
        """Do nothing yet: the guard needs the files and inputs that Terragrunt generates.

        `extra_arguments` give variables to some commands only, so `init` may not show them.
        """
        files = (each for each in (self.run.files() / TREE).rglob("*.hcl") if each.is_file())
        varies = any(b"extra_arguments" in each.read_bytes() for each in files)
        varies = varies or any(name in self.engine.env for name in SUPERSEDED)
        self._guard_at = "command" if varies else "init"

    def initialise(self) -> None:
        """Let Terragrunt generate the files, and run `init` between its hooks."""

        def carry_out(arguments: list[str]) -> None:
            self._complete_module()
            if self._guard_at == "init":
                self._guard(self.engine.env, ())
            self._settle_backend(arguments)
            super(UnitWorkingDir, self).initialise()
            self._is_initialised = True

        self._prepare_tree()
        # Only `init` shows the backend, so it is asked for, where the engine last ran. Its hooks
        # are due only if Terragrunt would have run it unasked, or the code is new.
        key, folder = self._read_last_run()
        has_hooks = any(each.may_run_for("init") for each in self.engine.hooks)
        unasked_first = has_hooks and key == self.workspace.key
        for asks in (not unasked_first, True):
            if folder and folder.is_dir():
                (folder / NULL_INPUTS).unlink(missing_ok=True)
                if asks:
                    (folder / _INIT_REQUIRED).touch()
            with_hooks = not (asks and unasked_first)
            self._raise_if_failed(self.engine.prepare(carry_out, with_init_hooks=with_hooks))
            if self._is_initialised:
                break
            folder = self.engine.folder
        else:
            raise DunnageError("Terragrunt did not run `init`", location=self.root.packed.config)
        if report := self.engine.run_hooks_before_plan():
            self._raise_if_failed(report)

    def run_apply(self, attempt: Callable[[bool], EngineReport], replan: bool) -> EngineReport:
        self.restore_plan(self.run.planned.artifact)
        return self.engine.apply(attempt)

    def needs_destroy(self, state: TerraformState) -> bool:
        """Its hooks may depend on whether the engine's destroy succeeds."""
        return not state.empty

    def run_destroy_hooks(self) -> None:
        """For a unit with nothing to destroy, whose hooks Terragrunt would run all the same."""
        self.guard_targets()
        self.initialise()
        self._raise_if_failed(self.engine.apply(lambda _: EngineReport("terragrunt destroy")))

    def wipe_ephemeral_files(self) -> None:
        """Terragrunt writes the files that it generates again at each run."""
        if self.ephemeral.environment:
            for name in self.root.packed.generated:
                (self.engine.folder / name).unlink(missing_ok=True)

    def _needs_init(self) -> bool:
        return True  # only Terragrunt knows what it has generated

    def saved_plan(self) -> bytes:
        header = json.dumps(astuple(self.engine.planned_with)).encode()
        return header + b"\n" + super().saved_plan()

    def restore_plan(self, saved: bytes) -> None:
        self.engine.planned_with = PlannedWith.read(saved)
        super().restore_plan(saved.partition(b"\n")[2])

    def facts(self, state: TerraformState | None) -> dict[str, Any]:
        facts = super().facts(state) | {BACKEND: [self.root.backend_type, self.root.state_home]}
        return facts | ({STATE_KEY: self._state_key} if self._state_key else {})

    def _place_state(self) -> None:
        """Do nothing yet: the state cannot be placed until the backend is known."""

    def _raise_if_failed(self, report: EngineReport) -> None:
        if report.code != 0:
            self.run.stop.check()
            raise self._failure(report)

    def _failure(self, report: EngineReport) -> DunnageError:
        return DunnageError.of(self.problems(report))

    def _prepare_tree(self) -> None:
        packed, workspace = self.root.packed, self.workspace
        key, folder = self._read_last_run()
        if key != workspace.key:
            # Terragrunt leaves behind what it once generated. What the engine wrote may stay.
            for file in (f for each in _CONFIGURATION for f in folder.glob(each)) if folder else ():
                file.unlink()
            for above in (folder, *folder.parents) if folder else ():
                if (version := above / ".terragrunt-source-version").exists():
                    version.unlink()
                    break
        source = workspace.private / "source"
        if packed.download and (key != workspace.key or not source.exists()):
            disk.remove_tree(source)
            shutil.copytree(self._download(packed.download), source, symlinks=True)
        if packed.stack and key != workspace.key:
            for name in _WRITTEN_BY_STACKS:  # the stack may no longer write them
                (workspace.root / name).unlink(missing_ok=True)
        terragrunt, own = self.engine.runner.terragrunt, self.root.staged
        stacks = filter(None, (packed.stack, *packed.other_stacks))
        generate_stacks(terragrunt, map(self.root.at, stacks), self._failure)
        if self.engine.downloads:
            redirect_get_env(self.root.top)
        hooks = adapt_tree(
            self.root.top, relax_constraints=not terragrunt.release.knows_its_version
        )
        self.engine.hooks = [e for e in hooks if e.name in packed.hooks or e.file.parent == own]
        if any(each.may_run_for(READ_CONFIG) for each in self.engine.hooks):
            read_config_hooks(self.run.stop).ran_for(self.run.step)

    def _complete_module(self) -> None:
        packed, folder = self.root.packed, self.engine.folder
        top = folder.parents[len(Path(packed.subfolder).parts) - 1] if packed.subfolder else folder
        key, earlier = self._read_last_run()
        if earlier and earlier != folder and (earlier / "errored.tfstate").exists():
            shutil.move(earlier / "errored.tfstate", folder)
        laid_out = folder / ".terraform" / "dunnage-laid-out"
        if (key, earlier) != (self.workspace.key, folder) or not laid_out.exists():
            disk.remove_tree(folder / MODULES)
            for call, name in packed.downloads.items():
                shutil.copytree(self._download(name), folder / MODULES / call, symlinks=True)
            if packed.download:
                _copy_hidden(self._download(packed.download), top)
            overlay = self.run.files() / OVERLAYS / packed.overlay
            shutil.copytree(overlay, top, dirs_exist_ok=True)
            disk.write_private(laid_out, b"", durable=False)
            disk.write_private(
                self._last_run, json.dumps([self.workspace.key, str(folder)]).encode()
            )

    def _read_last_run(self) -> tuple[str, Path | None]:
        """What was staged when Terragrunt last ran here, and where it ran the engine."""
        if not self._last_run.exists():
            return "", None
        key, folder = json.loads(self._last_run.read_bytes())
        return key, Path(folder)

    def _download(self, name: str) -> Path:
        return self.run.files() / DOWNLOADS / name

    def _settle_backend(self, given: list[str]) -> None:
        folder = self.engine.folder
        module = load_module(
            folder, ModuleOrigin(folder, Exclusions(folder)), self.engine.carried.name
        )
        users = tuple(file for file in module.files if file.name != OVERRIDE_FILE)
        declared = backend_of(replace(module, files=users))
        flags = [flag for flag in joined(given) if not flag.startswith("-get")]
        of_backend = [flag for flag in flags if flag.startswith(_BACKEND_FLAG)]
        supplied = dict(flag.partition("=")[2].partition("=")[::2] for flag in of_backend)
        config = dict(declared.config if declared else {}) | supplied
        self.run.redactor.add(*backend_credentials(config))
        backend = declared.type if declared else "local"
        # A state that dunnage keeps already stays with it, wherever the variables would put it.
        is_worked_out = "path" not in supplied and is_computed(config.get("path"))
        if backend == "local" and is_worked_out and not self.kept.stored:
            config["path"] = self._computed_state_path(flags)
        path = (folder / str(config.get("path") or "")).resolve()
        is_inside = any(map(path.is_relative_to, (folder, self.workspace.folder.resolve())))
        if backend == "local" and is_inside:
            self.root.settle(backend, None)
            if not any(map(path.is_relative_to, (folder, self.root.staged))):
                source = self.root.top / source_directory([self.root.packed])
                self._state_key = os.path.relpath(path, source)  # a rename would not move it
            flags = [flag for flag in flags if flag not in of_backend]
        else:
            self.root.settle(backend, digest_of([backend, config]))
        self._init_flags = flags
        self.kept.lay_out(self.root.kept_path)

    def _computed_state_path(self, flags: list[str]) -> Any:
        values = evaluate_backend(self.root, self.engine.folder, self.engine.env, flags)
        if "path" not in values:
            raise DunnageError(
                "cannot tell where the local backend's `path` puts the state",
                detail="It uses a function that only the engine can work out, or has no value.",
                remedy="Give `path` in the `config` of a `remote_state` block.",
                location=self.root.packed.config,
            )
        return values["path"]

    def _variables_of_init(self) -> list[str]:
        return Arguments(tuple(self._init_flags)).variables

    def _backend_flags(self) -> list[str]:
        override = self.engine.folder / OVERRIDE_FILE
        override.unlink(missing_ok=True)
        if self.root.kept_path:
            local = {"path": str(self.workspace.root / KEPT_STATE)}
            override.write_text(json.dumps({"terraform": {"backend": {"local": local}}}))
        return self._init_flags

    def _before_each(self, call: EngineCall) -> None:
        if not self._is_initialised:  # until then, no command but `init` is carried out
            return
        self._check_workspace(call)
        command = call.arguments[0]
        # What `plan` is given only serves its hooks, except for `exec` and a package of 0.1.0.
        is_for_hooks = command == "plan" and self.engine.prepared_as not in ("init", "plan")
        if self._guard_at == "command" and command in _REACH_PROVIDERS and not is_for_hooks:
            planned = self.engine.planned_with
            flags = Arguments.of_call(call.arguments, call.env).variables
            self._guard(self.engine.env | planned.environment, planned.flags or flags)

    def _check_workspace(self, call: EngineCall) -> None:
        """Refuse another workspace, whose local state dunnage would not keep."""
        if call.arguments[0] == "init" or not self.root.kept_path:
            return
        selected = call.folder / ".terraform" / "environment"
        name = call.env.get("TF_WORKSPACE") or (selected.exists() and selected.read_text().strip())
        if name and name != "default":
            raise DunnageError(
                f"this unit selects the engine workspace '{name}', and has no remote state",
                remedy="Give it a `remote_state`, or tell deployments apart with --name.",
                location=self.root.packed.config,
            )


def _copy_hidden(source: Path, target: Path) -> None:
    """Terragrunt would have downloaded these, but leaves them out when it copies a directory."""
    for path in source.rglob("*"):
        name = path.relative_to(source)
        if path.is_file() and any(part.startswith(".") for part in name.parts):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target / name)
