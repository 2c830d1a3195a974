"""What is remembered of a deployment. Each node has its own record, written by itself."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from dunnage.archive.content import Blob
from dunnage.archive.manifest import Carried, Packed
from dunnage.definition.variables import VariableValue
from dunnage.errors import Location
from dunnage.frozen import Frozen

FORMAT = 1
CLAIM = "claim"
"""The fact that names a node's state where it lies outside the store. No two nodes may share it."""


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


class PackageId(Frozen):
    name: str
    version: str = ""
    digest: str
    """The SHA-256 of `zarf.yaml`, which holds the checksum of everything else."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class Desired(Frozen):
    """All that a node is applied with. It is enough to remove the node, with no package."""

    settings: Any
    """The kind's settings, with references resolved."""
    inputs: dict[str, Any] = {}
    variables: dict[str, VariableValue] = {}
    constants: dict[str, VariableValue] = {}
    secrets: tuple[Any, ...] = ()
    """The sensitive values among the above."""
    pass_env: tuple[str, ...] = ()
    """Names from `--pass-env`. Their values are never recorded."""
    content: Blob | None = None
    """The component's tar."""
    packed: Packed = Packed()
    tools: tuple[Carried, ...] = ()
    locations: dict[str, Location] = {}
    """Where the component's keys stand in the definition, by paths such as `inputs.region`."""

    def fingerprint(self) -> str:
        return digest_of(self.model_dump(mode="json", exclude={"locations", "pass_env"}))

    def digests(self) -> set[str]:
        programs = (*self.packed.carried, *self.tools)
        blobs = [self.content, *(blob for each in programs for blob in each.files.values())]
        return {blob.digest for blob in blobs if blob}


class Output(Frozen):
    value: Any = None
    sensitive: bool = False


def secret_texts(outputs: Mapping[str, Output]) -> list[str]:
    """Structures are left out: beside a password they hold hosts and ports that are no secret."""
    return [o.value for o in outputs.values() if o.sensitive and isinstance(o.value, str)]


class Resource(Frozen):
    address: str
    type: str
    id: str | None = None


class NodeRecord(Frozen):
    format: int = FORMAT
    name: str
    slot: str
    """Names the node's place in the store and its workspace. A rename does not change it."""
    component: str
    kind: str
    layer: str
    position: int
    needs: tuple[str, ...] = ()
    """The slots of the nodes that it came after, and has to be removed before."""
    uses: tuple[str, ...] = ()
    """Those of them that it names or refers to."""
    status: Literal["applying", "deployed", "failed", "interrupted", "removing"]
    updated: datetime
    package: PackageId
    desired: Desired
    inherited: tuple[Carried, ...] = ()
    """Programs of earlier versions, kept until what they made is known to be gone."""
    outputs: dict[str, Output] = {}
    resources: tuple[Resource, ...] = ()
    facts: dict[str, Any] = {}
    """For the kind alone to read, except `CLAIM`."""

    def digests(self) -> set[str]:
        inherited = {blob.digest for each in self.inherited for blob in each.files.values()}
        return self.desired.digests() | inherited


class Revision(Frozen):
    number: int
    verb: Literal["deploy", "remove"]
    package: PackageId
    who: str
    started: datetime
    finished: datetime | None = None
    result: Literal["running", "succeeded", "failed", "interrupted"] = "running"
    changes: dict[str, int] = {}
    """How many were made, by action."""


class DeploymentRecord(Frozen):
    format: int = FORMAT
    name: str
    package: PackageId
    """That of the latest deploy. A node's own record says which one made the node."""
    components: tuple[str, ...] = ()
    """All in that package, deployed or not."""
    set_variables: tuple[str, ...] = ()
    """The names that the latest deploy was given with `--set`."""
    history: tuple[Revision, ...] = ()
