"""Importing a state file that was made elsewhere."""

from __future__ import annotations

import time

from dunnage import disk, limits
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.managed import STATE_ITEM, forget_workspace_copy
from dunnage.process.redaction import Redactor
from dunnage.protocol.steps import Applied, StateImport
from dunnage.state.records import secret_texts


def adopt_state(adoption: StateImport, root_type: type[Root] = Root) -> Applied | None:
    # PowerShell's `state pull > FILE` writes UTF-16, which the engine cannot read back.
    state = TerraformState.parse(disk.read_text(adoption.file, most=limits.MAX_STATE).encode())
    if state is None:
        return None
    if not state.encrypted and state.data.get("version") != 4:
        raise DunnageError(
            f"{adoption.file} is in state format {state.data.get('version')}, and 4 is needed",
            remedy="Apply it once with Terraform 0.13 or later, and import the result.",
        )
    root = root_type.recorded(adoption.record) if adoption.record else None
    if root and root.kept_path is None:
        raise DunnageError(
            f"its state lives in {root.state_home_name}, not in dunnage's store",
            remedy=f"Use `dunnage exec NAME COMPONENT -- state push {adoption.file.resolve()}`.",
        )
    outputs = state.outputs()
    redactor = Redactor([*secret_texts(outputs), *(root.desired.secrets if root else ())])
    resources = state.resources(redactor)
    _store(adoption, state)
    return Applied(
        outputs=root.outputs(outputs) if root else outputs,
        resources=resources,
        facts={"state": state.digest},
    )


def _store(adoption: StateImport, state: TerraformState) -> None:
    store, key = adoption.store, adoption.key(STATE_ITEM)
    stored = store.get(key)
    held = TerraformState.parse(stored.data) if stored else None
    if stored and stored.data != state.raw and not (held and held.empty):
        if not adoption.force:
            raise DunnageError(
                "it has a state already",
                detail=f"Stored:    {held.describe() if held else 'a damaged one'}\n"
                f"To import: {state.describe()}",
                remedy="Add --force to replace it. The store keeps the old one beside it.",
            )
        store.put(adoption.key(f"replaced-{time.time_ns()}.tfstate"), stored.data, expected=None)
    forget_workspace_copy(adoption.workspace)
    store.put(key, state.raw, expected=stored.version if stored else None)
