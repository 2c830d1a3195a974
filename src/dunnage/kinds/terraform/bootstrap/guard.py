"""Refusing a plan that would destroy the bucket which holds its state."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.bootstrap.location import HOLDER_KEYS, BackendLocation
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Run

# A bucket's policy or versioning has the bucket's name for its id too, and may come and go.
_HOLDER = re.compile(r"_(bucket|container|storage_account|namespace)(_v\d+)?$")
_CODE = re.compile(r"\.(tf|tofu)(\.json)?$")
_DESTROY_PROVISIONER = re.compile(rb'\bwhen"?\s*[=:]\s*"?destroy\b')


def check_bucket_stays(
    run: Run, plan: NodePlan, place: BackendLocation, state: TerraformState
) -> None:
    names = {place.backend["config"].get(key) for key in HOLDER_KEYS} - {None}
    attributes = state.attributes(run.redactor)
    threats = [
        change
        for change in plan.changes
        if change.action in ("delete", "replace")
        and not names.isdisjoint(_names_held(run, change, attributes.get(change.address, {})))
    ]
    if threats:
        raise DunnageError(
            f"this would destroy or replace {place.name}, which holds its state",
            detail="\n".join(f"{each.action} {each.address}" for each in threats),
            remedy="To change buckets, take two versions: one that adds the new bucket and points "
            "the backend to it, and one that drops the old. To destroy it, use `dunnage remove`.",
            location=run.locate("terraform", "backend"),
        )


def _names_held(run: Run, change: Change, attributes: dict[str, Any]) -> Iterator[str]:
    if _HOLDER.search(change.type):
        yield from _texts([attributes.get(key) for key in ("id", "bucket", "name")])
    elif change.disposable and _has_destroy_provisioner(run.step.places.workspace):
        yield from _texts(attributes)  # a script may have made the bucket, and may delete it


def _has_destroy_provisioner(workspace: Path) -> bool:
    files = (each for each in workspace.rglob("*") if _CODE.search(each.name) and each.is_file())
    return any(_DESTROY_PROVISIONER.search(each.read_bytes()) for each in files)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
