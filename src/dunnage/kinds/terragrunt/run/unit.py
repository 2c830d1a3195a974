"""A packed unit with the settings of one step, and the workspace with its copy of the tree."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from dunnage import disk
from dunnage.archive.component_tar import ComponentTar
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.terraform.run.inputs import input_values
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.stage import Levels, Workspace
from dunnage.kinds.terragrunt.packed import TREE, PackedUnit
from dunnage.state.records import Desired, NodeRecord

KEPT_STATE = ".dunnage-state/terraform.tfstate"
"""Its directory is a link out of the tree. Terragrunt would take a new state for new code."""
BACKEND = "backend"
"""The fact that says where its state was."""


class Unit(Root):
    """A packed unit. Only Terragrunt knows its backend, so it has none until `settle`."""

    key = "terragrunt"
    packed: PackedUnit

    def __init__(self, desired: Desired) -> None:
        super().__init__(desired)
        self.packed = PackedUnit.model_validate(desired.packed.data)
        self.staged = Path()
        """Its directory in the workspace, once there is one."""
        self.settle("local", None)

    @classmethod
    def recorded(cls, record: NodeRecord) -> Self:
        unit = cls(record.desired)
        unit.settle(*record.facts.get(BACKEND, ("local", None)))
        return unit

    def at(self, relative: str) -> Path:
        """A path in its copy of the tree, from its own directory."""
        return Path(os.path.normpath(self.staged / relative))

    @property
    def top(self) -> Path:
        """The top of its copy of the tree."""
        return self.at(os.path.relpath(".", self.packed.root))

    def settle(self, backend: str, home: str | None) -> None:
        """`home` is a digest of the backend's settings, or None if dunnage keeps the state."""
        self._backend, self._home = backend, home
        self.kept_path = None if home else KEPT_STATE
        self.backend_config = {"home": home}

    @property
    def backend_type(self) -> str:
        return self._backend

    @property
    def state_home(self) -> str | None:
        return self._home


class NotRun(DunnageError):
    """Terragrunt ended well without running the engine: it skips or excludes the unit."""

    def __init__(self, unit: Unit, command: str, report: EngineReport) -> None:
        super().__init__(
            f"Terragrunt does not run `{command}` for this unit",
            detail=report.plain_text(),
            remedy="Check its `skip`, `exclude` and `errors`.",
            location=unit.packed.config,
        )


def check_unit(unit: Unit, ambient: Mapping[str, str]) -> list[Problem]:
    environment = unit.environment(ambient)
    input_values(unit, environment)  # it raises for text that does not fit its variable
    problems = []
    for name, location in unit.packed.required_environment.items():
        if name in environment:
            continue
        detail = "It is set in this shell, and withheld from Terragrunt." * (name in ambient)
        passed = not unit.environment({name: ""}).keys().isdisjoint([name])
        remedy = f"Pass it with `--pass-env {name}`, or name it in `env` or `passEnv`."
        remedy = "Set it in this shell." if passed else remedy
        summary = f"the required environment variable {name} has no value"
        problems.append(Problem(summary, detail, remedy, location))
    return problems


class UnitWorkspace(Workspace):
    def stage(self, root: Root, recorded: Levels) -> None:
        """Directories keep their real names, from which Terragrunt makes state keys."""
        super().stage(root, ())
        if not (link := (self.root / KEPT_STATE).parent).is_dir():
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(disk.private_folder(self.private / "state"), self.root))

    def _unpack(self, root: Root, scratch: Path) -> Path:
        files = ComponentTar(self._content, root.desired.content).folder()
        return Path(shutil.copytree(files / TREE, scratch / "tree", symlinks=True))
