"""A packed unit with the settings of one step, and the workspace with its copy of the tree."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from dunnage.archive.tarball import unpack_folder
from dunnage.errors import Problem
from dunnage.hcl.literals import quote
from dunnage.kinds.terraform.run.inputs import input_values
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.stage import Levels, Workspace
from dunnage.kinds.terragrunt.packed import TREE, PackedUnit
from dunnage.kinds.terragrunt.run.relay import EngineCall, EngineReply
from dunnage.process.capture import capture
from dunnage.state.records import Desired, NodeRecord

KEPT_STATE = ".dunnage-state/terraform.tfstate"
"""In the unit's directory, outside Terragrunt's cache, which copies no hidden directories."""
BACKEND = "backend"
"""The fact that says where its state was."""
_NO_OUTPUTS = {"dunnage_no_outputs": True}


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


def as_output_json(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """What the engine's `output -json` would print for these values. It omits the null ones."""
    return {
        name: {"sensitive": False, "type": _type_of(value), "value": value}
        for name, value in outputs.items()
        if value is not None
    }


def _type_of(value: Any) -> Any:
    if isinstance(value, dict):
        return ["object", {key: _type_of(item) for key, item in value.items()}]
    if isinstance(value, list):
        return ["tuple", [_type_of(item) for item in value]]
    if isinstance(value, bool):
        return "bool"
    return "number" if isinstance(value, int | float) else "string"


class UnitWorkspace(Workspace):
    def stage(self, root: Root, recorded: Levels) -> None:
        """Directories keep their real names, from which Terragrunt makes state keys."""
        super().stage(root, ())

    def _unpack(self, root: Root, scratch: Path) -> Path:
        tar = root.desired.content
        assert tar is not None
        files = self._content.derived(tar, partial(unpack_folder, self._content.path(tar.digest)))
        return Path(shutil.copytree(files / TREE, scratch / "tree", symlinks=True))


# In this unit's copy of the tree, each dependency gets a `terragrunt.hcl.json`, which Terragrunt
# prefers to the `terragrunt.hcl` beside it. That leads it to ask the engine, and so us. No
# dependency is initialised, and none is ever without outputs, which is when mocks would be used.
def _marker(index: int) -> str:
    return f"dunnage-dependency-{index}.tf"


def stand_in_for_dependencies(unit: Unit) -> None:
    for index, name in enumerate(unit.packed.dependencies):
        generate = {"path": _marker(index), "if_exists": "overwrite"}
        state: dict[str, Any] = {"backend": "local", "generate": generate, "config": {"path": "-"}}
        text = json.dumps({"remote_state": state})
        if not name.endswith(".json"):  # `config_path` names the very file
            text = f"remote_state = jsondecode({quote(json.dumps(state))})\n"
        file = unit.staged / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


def answer_for_dependency(call: EngineCall, unit: Unit, engine: Path) -> EngineReply:
    """Answer an engine call that is not the unit's own. A hook's call is passed through."""
    wants_outputs = call.arguments[:1] == ["output"] and "TG_CTX_HOOK_NAME" not in call.env
    for index, name in enumerate(unit.packed.dependencies.values()):
        if (call.folder / _marker(index)).exists():
            outputs = {key: each.value for key, each in unit.desired.upstream.get(name, {}).items()}
            printed = as_output_json(outputs) or as_output_json(_NO_OUTPUTS)
            return EngineReply(text=json.dumps(printed) if wants_outputs else "")
    if not wants_outputs or "-json" not in call.arguments:
        return EngineReply(program=str(engine))
    done = capture([engine, *call.arguments], env=call.env, cwd=call.folder)
    if done.code != 0:
        return EngineReply(1, done.stderr)
    if done.stdout.strip() == b"{}":
        return EngineReply(
            1, "A dependency outside this component has no outputs. Apply it first.\n"
        )
    return EngineReply(text=done.stdout.decode())
