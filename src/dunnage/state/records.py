"""The stored records of a deployment. Each node has its own, which is written separately."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, field_serializer, model_validator

from dunnage import formats
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried, Packed, PluginId
from dunnage.archive.manifest import PackageId as PackageId
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.blocks import IgnoredDrift
from dunnage.definition.consumed_outputs import ConsumedOutput
from dunnage.definition.policies import Policy
from dunnage.definition.variables import VariableValue
from dunnage.errors import Location
from dunnage.frozen import Frozen
from dunnage.process.redaction import MASK
from dunnage.state.drift import Health
from dunnage.state.revision_details import RevisionDetails

RevisionVerb = Literal["deploy", "rollback", "fix", "remove", "exec"]
CLAIM = "claim"
"""The fact that names a node's state where it lies outside the store. No two nodes may share it."""
HOST_KEYS = "host keys of "
"""Starts the facts that hold SSH host keys. They last until all of their component is removed."""
LEFT_IN = "left in "
"""Starts a fact that names a holder, such as a bucket, on the node that made it. When another node
is forgotten, that one inherits its facts named `THAT FACT/…`: what is left there to clear away."""
INVENTORY = "inventory"
"""The fact that lists what a node may have made or adopted in a cluster. Its siblings read it."""


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


class Output(Frozen):
    value: Any = None
    sensitive: bool = False


class Context(Frozen):
    """The circumstances of a deploy, for the kinds that follow Zarf's rules."""

    package: str
    """The name of the package that holds the component, which may be a nested one."""
    component: str
    """Its name in that package."""
    definition: Blob
    """That package's `zarf.yaml`, in the content store."""
    folder: str
    """Where the deploy was started. Relative targets and actions start from there."""
    cluster: ClusterTarget | None = None
    """Given to every such node when anything selected needs a cluster."""
    has_own_cluster: bool = False
    """The package provides one, so the shell's is never meant."""
    awaits: str = ""
    """The slot of the node that is to provide its cluster, if it was recorded before that."""
    connected: bool = False
    """Nothing is pushed or rewritten, and the cluster needs no `zarf-state`."""
    namespace: str = ""
    """From `--namespace`. It replaces the package's own."""
    take_ownership: bool = False
    force_conflicts: bool = False
    timeout_seconds: float = 900
    retries: int = 3
    plain_http: bool = False
    insecure_skip_tls_verify: bool = False
    state_access: tuple[str, ...] = ()
    registry_url: str = Field("", exclude_if=lambda address: not address)
    """From `--registry-url`. Tokens and templates get it in place of the cluster's registry."""
    as_zarf: bool = Field(False, exclude_if=lambda on: not on)
    """A plain Zarf package under Zarf's spelling. Its actions get the variables that Zarf gives."""
    typed_paths: dict[str, str] = Field(default={}, exclude_if=lambda paths: not paths)
    """With `as_zarf`, each variable of `type: file` with its path as it was written."""
    string_variables: tuple[str, ...] = ()
    """The variables that hold a Terraform string, which a token always writes as text."""
    passed_variables: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """Those that a nested package's overrides read, and that the outer package gave."""


class SecretPlace(Frozen):
    cluster: ClusterTarget
    namespace: str


class RunsOn(Frozen):
    """Where a node's steps run."""

    in_pod: bool = False
    settings: dict[str, Any] = {}
    """The `runner` blocks, merged."""
    cluster: ClusterTarget | None = None
    """That of its pods, unless the package provides it."""
    asked: bool = False
    """By a flag or the config file, so it stands in a later deploy that says nothing."""


class Desired(Frozen):
    """All that a node is applied with. It is enough to remove the node, with no package."""

    settings: Any
    """The kind's settings, with references resolved."""
    inputs: dict[str, Any] = {}
    upstream: dict[str, dict[str, Output]] = {}
    """The outputs of the parts that it `needs`, by their names within the component."""
    variables: dict[str, VariableValue] = {}
    """For a templated kind, these include the inputs, and the outputs of earlier siblings."""
    constants: dict[str, VariableValue] = {}
    values: dict[str, Any] = {}
    """Only for a templated kind, like `context`."""
    context: Context | None = None
    cluster: ClusterTarget | None = None
    """For any other kind: the one that an earlier component provides."""
    secrets: tuple[Any, ...] = ()
    """The sensitive values among the above."""
    named_secrets: tuple[str, ...] = ()
    """Those that a reference took from under a secret-like name. They only steer masking."""
    taken: tuple[ConsumedOutput, ...] = ()
    """The outputs of other components and deployments that went into them."""
    pass_env: tuple[str, ...] = ()
    """Names from `--pass-env`. Their values are never recorded."""
    secret_place: SecretPlace | None = None
    """Where its `secretKeyRef`s are read. Their values are never recorded."""
    content: Blob | None = None
    """The component's tar."""
    entries: dict[str, Blob] = {}
    """Other entries of the package that the node asked for, by name."""
    packed: Packed = Field(default_factory=Packed)
    tools: tuple[Carried, ...] = ()
    ignore_drift: tuple[IgnoredDrift, ...] = ()
    runner: RunsOn | None = None
    locations: dict[str, Location] = {}
    """Where the component's keys stand in the definition, by paths such as `inputs.region`."""

    def fingerprint(self) -> str:
        """A digest of what decides the outcome, so without kubeconfig paths or timeouts."""
        aside = {"locations", "pass_env", "context", "cluster", "ignore_drift", "taken", "runner"}
        data = self.model_dump(mode="json", exclude=aside | {"secret_place", "named_secrets"})
        if place := self.secret_place:
            data["secretPlace"] = [place.cluster.identity, place.namespace]
        if self.cluster:
            data["cluster"] = self.cluster.identity
        if context := self.context:
            cluster = context.cluster and context.cluster.identity
            data["context"] = [context.folder, cluster, context.connected, context.namespace]
            data["context"] += filter(None, [context.registry_url, context.passed_variables])
        return digest_of(data)

    def digests(self) -> set[str]:
        programs = (*self.packed.carried, *self.tools)
        blobs = [self.content, *(blob for each in programs for blob in each.files.values())]
        blobs += [*self.entries.values(), self.context.definition if self.context else None]
        return {blob.digest for blob in (*blobs, *self.packed.blobs) if blob}


def masked(outputs: dict[str, Output]) -> dict[str, Any]:
    return {name: MASK if each.sensitive else each.value for name, each in outputs.items()}


def secret_texts(outputs: Mapping[str, Output]) -> list[str]:
    """The sensitive string outputs. Structures are left out, as they hold public parts too."""
    return [o.value for o in outputs.values() if o.sensitive and isinstance(o.value, str)]


class Resource(Frozen):
    address: str
    type: str
    id: str | None = None
    health: Health | None = None
    """As it was when the node was applied."""


class Target(Frozen):
    """Where one provider configuration acts, as far as can be told with no call to its cloud."""

    provider: str
    """Such as `aws`, `aws.west` or `module.db.aws`."""
    cloud: str
    place: dict[str, str] = {}
    """Such as its account and region. It holds no secret."""
    sources: dict[str, str] = {}
    """The line, variable or file that told each."""
    computed: tuple[str, ...] = ()
    """The parts that the block sets with something that only the engine can work out."""
    earlier: dict[str, str] = {}
    """The parts that an earlier run could tell, and this one could not."""

    def describe(self, *, sources: bool = False) -> str:
        parts = [
            f"{name} {value}"
            + (f" ({self.sources[name]})" if sources and name in self.sources else "")
            for name, value in self.place.items()
        ]
        parts += (f"{name} known only to the engine" for name in self.computed)
        return ", ".join(parts) or "whatever its credentials select"


class NodeRecord(Frozen):
    format: int = formats.RECORD
    name: str
    slot: str = Field(pattern=r"^\w[^/\\:]*$")
    """Names the node's place in the store and its workspace. A rename does not change it."""
    component: str
    """In the top package."""
    owner: str = ""
    """The path of the component that it belongs to, which may be in a nested package."""
    kind: str
    plugin: PluginId | None = None
    """The one that its package was made with, if the kind is not built in."""
    layer: str
    position: int
    needs: tuple[str, ...] = ()
    """The slots of the nodes that it came after, and has to be removed before."""
    uses: tuple[str, ...] = ()
    """Those of them that it names or refers to."""
    status: Literal["pending", "applying", "deployed", "failed", "interrupted", "removing"]
    updated: datetime
    package: PackageId
    source: str = ""
    """Names the package and flags that made it, as the store keeps them."""
    desired: Desired
    code_digest: str = Field("", exclude_if=lambda digest: not digest)
    """Of its own share of the component's tar, if its kind can tell that. For `--changed`."""
    inherited: tuple[Carried, ...] = ()
    """Programs of earlier versions, kept until what they made is known to be gone."""
    outputs: dict[str, Output] = {}
    resources: tuple[Resource, ...] = ()
    targets: tuple[Target, ...] = ()
    variables: dict[str, VariableValue] = {}
    """Those that it set for later nodes, like `values`."""
    values: dict[str, Any] = {}
    fleeting: bool = False
    handles_failure: bool = False
    in_cluster: bool = False
    """All that it made goes when its cluster does."""
    provides: ClusterTarget | None = None
    """The cluster that it gives to the nodes after it."""
    fix_owes: Literal["correction", "redeploy"] | None = None
    """What a fix began or made necessary here, and has not finished."""
    partial: tuple[str, ...] = Field((), exclude_if=lambda targets: not targets)
    """Why its code is only partly applied: `--target ADDRESS`, `--refresh-only`, `exec`."""
    facts: dict[str, Any] = {}
    """For the kind alone to read, except those that this module names."""
    shared: tuple[str, ...] = ()
    """The outputs that higher layers use, and likewise `vars.NAME` and `values.PATH`."""
    kept_in: str = ""
    """Set only in a summary: the store that has the whole record, and the state."""
    kept_as: str = ""
    """In a summary, the SHA-256 of the whole record."""
    withheld: tuple[str, ...] = ()
    """In a summary, those of them all that have no value here."""

    def with_desired(self, **fields: Any) -> NodeRecord:
        """A copy with these fields of `desired` changed."""
        return self.model_copy(update={"desired": self.desired.model_copy(update=fields)})

    def digests(self) -> set[str]:
        inherited = {blob.digest for each in self.inherited for blob in each.files.values()}
        return self.desired.digests() | inherited


class Revision(Frozen):
    number: int
    verb: RevisionVerb
    package: PackageId
    source: str = ""
    who: str
    started: datetime
    finished: datetime | None = None
    result: Literal["running", "succeeded", "failed", "interrupted", "waiting", "refused"] = (
        "running"
    )
    changes: dict[str, int] = {}
    """How many were made, by action."""
    origin: str = ""
    """The path or URL that the package was opened from."""
    deployment_file: str = ""
    """The absolute path that `--config` named."""
    arguments: tuple[str, ...] = ()
    """What it was aimed at, as typed, such as `--layer app`. Inputs are never among them."""
    details: RevisionDetails | None = None
    """None while it runs, if it is too old, or if the dunnage that wrote it kept only counts."""


_FORMAT_WITH_POLICIES = 2


class DeploymentRecord(Frozen):
    format: int = formats.RECORD
    name: str
    package: PackageId
    """That of the latest deploy. A node's own record says which one made the node."""
    components: tuple[str, ...] = ()
    """All in that package, deployed or not."""
    set_by_layer: dict[str, tuple[str, ...]] = {}
    """The names that the latest deploy of each layer was given with `--set`."""
    verified_by: str | None = None
    """The public key, as PEM, that must have signed later packages. Empty if none has verified
    one, and None if the record does not say."""
    history: tuple[Revision, ...] = ()
    other_runs: tuple[Revision, ...] = ()
    """Each `exec` that changed something, and each run that was refused or failed while planning.

    They are numbered with `history`, and kept apart since they do not decide what is deployed.
    """
    policies: tuple[Policy, ...] = Field((), exclude_if=lambda policies: not policies)
    """The operator's and the latest package's, which later commands have to pass too."""
    pending: dict[str, str] = {}
    """The nodes that a deploy set out to apply and has not finished, each with its layer."""

    @field_serializer("format")
    def _raised_by_policies(self, version: int) -> int:
        """0.1.0 would deploy past the policies and then drop them, so it has to refuse these."""
        return _FORMAT_WITH_POLICIES if self.policies else version

    @model_validator(mode="before")
    @classmethod
    def _known_with_policies(cls, data: Any) -> Any:
        has_policies = isinstance(data, dict) and data.get("policies")
        is_known = has_policies and data.get("format") == _FORMAT_WITH_POLICIES
        return data | {"format": formats.RECORD} if is_known else data

    @property
    def all_runs(self) -> list[Revision]:
        """`history` and `other_runs` together, oldest first."""
        return sorted((*self.history, *self.other_runs), key=lambda each: each.number)

    def was_stopped(self, run: Revision) -> bool:
        """Whether it ended before any change, because it was refused or could not be planned."""
        return run.result == "refused" or (run.verb != "exec" and run in self.other_runs)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
