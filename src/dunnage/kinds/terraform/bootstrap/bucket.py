"""What this deployment's states leave in a bucket, and would block its deletion with."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned
from dunnage.frozen import Frozen
from dunnage.kinds.steps import Run
from dunnage.kinds.terraform.bootstrap.whereabouts import (
    ITEM,
    THE_STORE,
    Place,
    read_whereabouts,
    run_at,
    whereabouts_of,
)
from dunnage.kinds.terraform.run.opening import OpenRoot, open_root
from dunnage.process.capture import capture
from dunnage.state.ledger import node_key
from dunnage.state.records import digest_of
from dunnage.state.store import overwrite

_EMPTIED = "emptied-"
_CREDENTIAL = re.compile(r"secret(?!_suffix)|token|password|access_key|customer_key|conn_str|cred")


class Leftover(Frozen):
    """A state object that is ours for as long as it is empty, or bears a mark."""

    bucket: str
    key: str
    marks: tuple[str, ...] = ()
    lock_table: str | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any], workspace: str, marks: Sequence[str]) -> Leftover:
        key, prefix = config["key"], config.get("workspace_key_prefix", "env:")
        return cls(
            bucket=config["bucket"],
            key=key if workspace == "default" else f"{prefix}/{workspace}/{key}".lstrip("/"),
            marks=tuple(marks),
            lock_table=config.get("dynamodb_table"),
        )


def effective_config(opened: OpenRoot) -> dict[str, Any]:
    """The backend's settings as `init` worked them out, less what may be a passed credential."""
    config = _initialised(opened).get("config") or {}
    return dict(_without_gaps(config))


def note_emptied(run: Run, opener: type[OpenRoot]) -> None:
    """After any root's destroy: tell the root that made its bucket, while its record is there."""
    step, makers = run.step, {}
    for slot in run.store.children(f"deployments/{step.deployment}/nodes"):
        where = slot != step.slot and read_whereabouts(
            run.store, node_key(step.deployment, slot, ITEM)
        )
        for place in filter(None, (where.current, *where.copies) if where else ()):
            if place.backend["type"] == "s3":
                makers[place.backend["config"]["bucket"]] = slot
    if not makers:
        return
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        config = effective_config(opened)
        if opened.root.backend_type != "s3" or config.get("bucket") not in makers:
            return
        state = opened.read_state()
    if not (state and state.resources(run.redactor)):
        left = Leftover.of(config, opened.root.workspace_name, state.marks if state else ())
        item = f"{_EMPTIED}{digest_of([left.bucket, left.key])[:16]}.json"
        key = node_key(step.deployment, makers[left.bucket], item)
        overwrite(run.store, key, left.model_dump_json().encode())


def is_gone(opened: OpenRoot, place: Place) -> bool:
    """Only a plain "no such bucket" counts. A refusal or a timeout proves nothing."""
    return place.backend["type"] == "s3" and bool(_ask(opened, place, ()).get("gone"))


def clear_copies(run: Run, *, removing: bool) -> None:
    """Delete the copies that are not in charge. What stays is reported, and stops nothing."""
    where = whereabouts_of(run)
    if not where.copies:
        return
    with open_root(run_at(run, THE_STORE)) as opened:
        staying = [each for each in where.copies if not _clear(opened, each, removing=removing)]
    if not removing:  # a removal may have to be repeated, after other components have gone
        where.model_copy(update={"copies": tuple(staying)}).save(run)


def _clear(opened: OpenRoot, place: Place, *, removing: bool) -> bool:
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
    others = [each for each in _emptied(run) if each.bucket == own.bucket and removing]
    reply = _ask(opened, place, [own, *others])
    if "error" in reply:
        keys = ", ".join(each.key for each in (own, *others))
        remedy = f"Delete {keys} by hand, with their versions and lock files, or mend that and "
        summary = f"old copies of state could not be deleted from {place.name}"
        _warn(run, summary, reply["error"], f"{remedy}run the same command again.")
        return False
    if reply["deleted"]:
        text = f"deleted {', '.join(reply['deleted'])} from {place.name}"
        run.emit(Note(text=text, node=run.step.node))
    if removing and reply["staying"]:
        _warn(
            run,
            f"{place.name} holds objects that dunnage does not delete",
            "\n".join(reply["staying"]),
            "If they make the destroy fail, move or delete them and run the same command again.",
        )
    return True


def _emptied(run: Run) -> list[Leftover]:
    items = run.store.children(run.step.key("").rstrip("/"))
    found = (run.store.get(run.step.key(item)) for item in items if item.startswith(_EMPTIED))
    return [Leftover.model_validate_json(each.data) for each in found if each]


def _ask(opened: OpenRoot, place: Place, leftovers: Sequence[Leftover]) -> dict[str, Any]:
    """In a process of its own, since botocore reads the environment, and must see the engine's."""
    request = {
        "config": place.backend["config"],
        "delete": [e.model_dump(by_alias=False) for e in leftovers],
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


def _initialised(opened: OpenRoot) -> dict[str, Any]:
    file = opened.engine.folder / ".terraform" / "terraform.tfstate"
    try:
        return dict(json.loads(file.read_bytes()).get("backend") or {}) if file.exists() else {}
    except ValueError as error:
        raise DunnageError(f"{file} is damaged", remedy=f"Delete {file.parent}.") from error


def _without_gaps(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        name: _without_gaps(each)
        for name, each in value.items()
        if each not in (None, [], {})
        and not (isinstance(each, str) and _CREDENTIAL.search(name) and "file" not in name)
    }


def _warn(run: Run, summary: str, detail: str, remedy: str) -> None:
    run.emit(Warned(problem=Problem(summary, detail, remedy, severity="warning")))
