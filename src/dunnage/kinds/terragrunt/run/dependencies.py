"""Giving Terragrunt the outputs of a unit's dependencies, as the plan or the deploy knows them.

In this unit's copy of the tree, each dependency gets a `terragrunt.hcl.json`, which Terragrunt
prefers to the `terragrunt.hcl` beside it. That leads it to ask the engine, and so us. No dependency
is initialised, and none is ever without outputs, which is when mocks would be used.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from dunnage.hcl.literals import quote
from dunnage.kinds.terragrunt.run.relay import EngineCall, EngineReply
from dunnage.kinds.terragrunt.run.unit import Unit, as_output_json
from dunnage.process.capture import capture

_NO_OUTPUTS = {"dunnage_no_outputs": True}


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
