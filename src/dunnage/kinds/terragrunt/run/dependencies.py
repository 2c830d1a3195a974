"""Giving Terragrunt the outputs of a unit's dependencies, from dunnage's records.

In the unit's copy of the tree, each dependency gets a `terragrunt.hcl.json`, which Terragrunt
prefers to the `terragrunt.hcl` beside it. That leads it to ask the engine, and so us, without
downloading or initialising the dependency. Terragrunt itself decides about mocks.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.hcl.literals import quote
from dunnage.kinds.terragrunt.run.relay import EngineCall, EngineReply
from dunnage.kinds.terragrunt.run.unit import Unit

AUTOINCLUDE = "terragrunt.autoinclude.hcl"
"""Terragrunt merges it into whichever configuration lies beside it."""
_MARKER = "dunnage-dependency-"


def _marker(index: int) -> str:
    return f"{_MARKER}{index}.tf"


def files_to_replace(unit: Unit) -> Iterator[Path | None]:
    """Each dependency's file, or None if it was left out and may be someone else's to apply."""
    for file, name in unit.packed.dependencies.items():
        is_read = name in unit.packed.readable and name not in unit.desired.upstream
        yield None if is_read else unit.at(file)


@contextmanager
def standing_in(files: Iterable[Path | None], *, with_inputs: bool) -> Iterator[None]:
    """Put the stand-ins in place of these configuration files, and then take them away."""
    originals: dict[Path, bytes | None] = {}
    try:
        for index, file in enumerate(files):
            if file is None:
                continue
            generate = {"path": _marker(index), "if_exists": "overwrite"}
            state = {"backend": "local", "generate": generate, "config": {"path": "-"}}
            config: dict[str, Any] = {"remote_state": state}
            if with_inputs and (own := file.with_suffix("")).is_file():
                config["inputs"] = (
                    f"${{try(read_terragrunt_config({quote(str(own))}).inputs, {{}})}}"
                )
            text = json.dumps(config)
            if file.suffix != ".json":  # `config_path` names the very file
                text = f"remote_state = jsondecode({quote(json.dumps(state))})\n"
            original = file.read_bytes() if file.exists() else None
            # One that a killed run has left is no original.
            originals[file] = None if original and _MARKER.encode() in original else original
            disk.write_private(file, text.encode(), durable=False)
            if (merged := file.with_name(AUTOINCLUDE)).exists():  # each step generates it anew
                originals[merged] = merged.read_bytes()
                merged.unlink()
        yield
    finally:
        for file, original in originals.items():
            if original is None:
                file.unlink(missing_ok=True)
            else:
                disk.write_private(file, original, durable=False)


def answer_for_dependency(call: EngineCall, unit: Unit) -> EngineReply | None:
    """Answer an engine call for a dependency that has a stand-in."""
    for index, name in enumerate(unit.packed.dependencies.values()):
        if (call.folder / _marker(index)).exists():
            outputs = {key: each.value for key, each in unit.desired.upstream.get(name, {}).items()}
            wants_outputs = call.arguments[:1] == ["output"]
            return EngineReply(text=json.dumps(as_output_json(outputs)) if wants_outputs else "")
    return None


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
