"""The object that a state leaves in an S3 bucket, which whoever made the bucket has to delete."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.secret_names import is_secret_setting
from dunnage.state.records import LEFT_IN, digest_of


class Leftover(Frozen):
    """A state object in a bucket. It is ours while it is empty, or matches one of the marks."""

    key: str
    marks: tuple[str, ...] = ()
    table: str | None = None
    """In DynamoDB, where the engine keeps the object's digest."""

    @classmethod
    def of(cls, config: Mapping[str, Any], workspace: str, marks: Sequence[str]) -> Leftover:
        key, prefix = config["key"], config.get("workspace_key_prefix", "env:")
        return cls(
            key=key if workspace == "default" else f"{prefix}/{workspace}/{key}".lstrip("/"),
            marks=tuple(marks),
            table=config.get("dynamodb_table"),
        )


def holder_fact(bucket: str) -> str:
    return LEFT_IN + digest_of(bucket)[:16]


def leftover_facts(opened: WorkingDir, state: TerraformState | None) -> dict[str, Any]:
    """The facts that name the state object of a removed root module, once that is empty."""
    run, root = opened.run, opened.root
    if root.backend_type != "s3" or run.step.verb not in ("plan-destroy", "destroy"):
        return {}
    config = effective_config(opened)
    if "bucket" not in config or (state and state.resources(run.redactor)):
        return {}
    left = Leftover.of(config, root.workspace_name, state.marks if state else ())
    return {f"{holder_fact(config['bucket'])}/{left.key}": left.model_dump(mode="json")}


def effective_config(opened: WorkingDir) -> dict[str, Any]:
    """The backend's settings as `init` worked them out, less what may be a passed credential."""
    file = opened.engine.folder / ".terraform" / "terraform.tfstate"
    try:
        backend = json.loads(file.read_bytes()).get("backend") if file.exists() else None
    except ValueError as error:
        raise DunnageError(f"{file} is damaged", remedy=f"Delete {file.parent}.") from error
    return _set_in((backend or {}).get("config") or {}, opened.root.backend_config)


def _set_in(config: Mapping[str, Any], written: Container[str]) -> dict[str, Any]:
    return {
        name: _set_in(each, each) if isinstance(each, dict) else each
        for name, each in config.items()
        if each not in (None, [], {}) and (name in written or not is_secret_setting(name))
    }
