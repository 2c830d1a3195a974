"""The bucket that holds a root module's own state: guarding it, and emptying it for removal."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned
from dunnage.kinds.terraform.bootstrap.location import (
    HOLDER_KEYS,
    THE_STORE,
    BackendLocation,
    location_of,
    run_at,
)
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.bucket_objects import Leftover, holder_fact
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.process.capture import capture
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Run

# A bucket's policy or versioning has the bucket's name for its id too, and may come and go.
_HOLDER = re.compile(r"_(bucket|container|storage_account|namespace)(_v\d+)?$")
_CODE = re.compile(r"\.(tf|tofu)(\.json)?$")
_DESTROY_PROVISIONER = re.compile(rb'\bwhen"?\s*[=:]\s*"?destroy\b')


def is_gone(opened: WorkingDir, place: BackendLocation) -> bool:
    """Whether S3 answers "no such bucket". A refusal or a timeout proves nothing."""
    return place.backend["type"] == "s3" and bool(_ask(opened, place, ()).get("gone"))


def clear_copies(run: Run, *, removing: bool) -> None:
    """Delete the copies of the state that are not the active one, and report any that stay."""
    where = location_of(run)
    if not where.copies:
        return
    copies = [each for each in where.copies if not _same_object(each, where.current)]
    with open_root(run_at(run, THE_STORE)) as opened:
        staying = [each for each in copies if not _clear(opened, each, removing=removing)]
    if not removing:  # a removal may have to be repeated, after other components have gone
        where.model_copy(update={"copies": tuple(staying)}).save(run)


def _same_object(copy: BackendLocation, current: BackendLocation | None) -> bool:
    """Two addresses can name one object: the default workspace ignores `workspace_key_prefix`."""
    if current is None or {copy.backend["type"], current.backend["type"]} != {"s3"}:
        return False
    old, new = (
        (each.backend["config"]["bucket"], Leftover.of(each.backend["config"], each.workspace, ()))
        for each in (copy, current)
    )
    return (old[0], old[1].key) == (new[0], new[1].key)


def _clear(opened: WorkingDir, place: BackendLocation, *, removing: bool) -> bool:
    run = opened.run
    if place.backend["type"] != "s3":
        config = place.backend["config"]
        names = ("bucket", "container_name", "prefix", "key", "path", "secret_suffix")
        at = ", ".join(f"{name} {config[name]}" for name in names if name in config)
        _warn(
            run,
            f"an old copy of its state stays in {place.name}" + f" ({at})" * bool(at),
            "dunnage deletes state objects only in S3.",
            "Delete it by hand, with its versions and the empty states of removed components. "
            "If they make a destroy fail, run the same command again after that.",
        )
        return True
    own = Leftover.of(place.backend["config"], place.workspace, place.marks)
    others = _emptied(run, place.backend["config"]["bucket"]) if removing else []
    reply = _ask(opened, place, [own, *others])
    if "error" in reply:
        keys = ", ".join(each.key for each in (own, *others))
        remedy = f"Delete {keys} by hand, with their versions and lock files, or fix that and "
        summary = f"old copies of state could not be deleted from {place.name}"
        _warn(run, summary, reply["error"], f"{remedy}run the same command again.")
        return False
    if reply["deleted"]:
        text = f"deleted {', '.join(reply['deleted'])} from {place.name}"
        run.emit(Note(text=text, node=run.step.node))
    if removing and reply["staying"]:
        _check_not_forced(opened, place, reply["staying"])
        _warn(
            run,
            f"{place.name} holds objects that dunnage does not delete",
            "\n".join(reply["staying"]),
            "If they make the destroy fail, move or delete them and run the same command again.",
        )
    return True


def _check_not_forced(opened: WorkingDir, place: BackendLocation, staying: Sequence[str]) -> None:
    """Refuse a `force_destroy` that would delete other deployments' states with the bucket."""
    state, bucket = opened.kept.stored, place.backend["config"]["bucket"]
    if state and state.encrypted:
        opened.initialise()
        state = opened.read_state()
    resources = state.attributes(opened.run.redactor).values() if state else ()
    of_bucket = [each for each in resources if each.get("bucket") == bucket]
    own = {each["key"] for each in of_bucket if "key" in each}
    others = [key for key in staying if key not in own]
    if others and any(each.get("force_destroy") for each in of_bucket if "key" not in each):
        raise DunnageError(
            f"{place.name} holds objects of others, which force_destroy would delete with it",
            detail="\n".join(others),
            remedy="Move or delete them, with their versions, and run the same command again.",
        )


def _emptied(run: Run, bucket: str) -> list[Leftover]:
    facts, prefix = run.step.previous.facts if run.step.previous else {}, f"{holder_fact(bucket)}/"
    return [Leftover.model_validate(e) for name, e in facts.items() if name.startswith(prefix)]


def _ask(
    opened: WorkingDir, place: BackendLocation, leftovers: Sequence[Leftover]
) -> dict[str, Any]:
    """Call S3 from a child process, since botocore must see the engine's environment."""
    request = {
        "config": place.backend["config"],
        "delete": [e.model_dump() for e in leftovers],
    }
    done = capture(
        [sys.executable, "-P", "-m", f"{__package__}.s3"],
        env=opened.engine.env | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        cwd=opened.engine.folder,
        stdin=json.dumps(request).encode(),
    )
    opened.run.stop.check()
    if done.code != 0:
        return {"error": done.stderr.strip().rpartition("\n")[2]}
    return dict(json.loads(done.stdout))


def _warn(run: Run, summary: str, detail: str, remedy: str) -> None:
    run.emit(Warned(problem=Problem(summary, detail, remedy, severity="warning")))


def check_bucket_stays(
    run: Run, plan: NodePlan, place: BackendLocation, state: TerraformState
) -> None:
    names = {place.backend["config"].get(key) for key in HOLDER_KEYS} - {None}
    attributes = state.attributes(run.redactor)
    threats = [
        change
        for change in plan.changes
        if change.action in ("delete", "replace", "unknown")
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
