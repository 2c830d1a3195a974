"""The Package resource. Its CRD is derived from these models, descriptions included."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dunnage.crd.names import API_VERSION, KIND
from dunnage.crd.status import Condition, CrdModel, Digest, PendingPlan
from dunnage.crd.windows import MaintenanceWindow
from dunnage.definition.pods import PodTuning

INTERVAL_PATTERN = r"^([0-9]{1,6}[hms]){1,3}$"
NAME_PATTERN = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"
LONGEST_NAME = 63
"""A Package's name is the value of a label."""
SHORTEST_INTERVAL = 10

Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=LONGEST_NAME)]
SecretName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=253)]
Purpose = Literal["deploy", "check", "remove"]
DriftMode = Annotated[
    Literal["off", "detect", "correct"],
    BeforeValidator(lambda mode: "off" if mode is False else mode),  # as YAML 1.1 reads a bare off
]


class SecretRef(CrdModel):
    name: SecretName
    """A Secret in the Package's own namespace."""


class EnvSecretKeyRef(SecretRef):
    key: Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]+$", max_length=253)]
    """One of its keys."""


class Verify(CrdModel):
    key: Annotated[str, Field(min_length=1, max_length=16384)] | None = None
    """The public key, as PEM."""
    secret_ref: SecretRef | None = None
    """A Secret with the public key under a name that ends in `.pub`."""


class PackageSource(CrdModel):
    url: Annotated[str, Field(pattern=r"^oci://[^/@\s]+/\S+$", max_length=1024)]
    """oci://REGISTRY/REPOSITORY:TAG. Without a digest, a tag that moves is followed."""
    digest: Digest | None = None
    """The digest of the package's manifest in the registry."""
    verify: Verify | None = None
    """The key that must have signed the package."""
    skip_verify: bool | None = None
    """Without verify: accept a signed package unchecked, and one that the remembered key did not
    sign."""
    secret_ref: SecretRef | None = None
    """The registry's login, as a dockerconfigjson Secret. The cluster's own registry needs none."""
    plain_http: bool = False
    """Reach the registry without TLS."""


class InputsFrom(CrdModel):
    secret_ref: SecretRef | None = None
    """Each key of this Secret is a variable."""
    name: VariableName | None = None
    """The one variable that secretKeyRef gives."""
    secret_key_ref: EnvSecretKeyRef | None = None
    """Where its value is."""


class ValuesFrom(CrdModel):
    secret_key_ref: EnvSecretKeyRef
    """A values file: YAML, or JSON if the key ends in `.json`."""


class VarFilesFrom(CrdModel):
    secret_key_ref: EnvSecretKeyRef
    """A JSON list. Each entry has a `file` name, `values`, and maybe a component as `scope`."""


class Env(CrdModel):
    name: VariableName
    """The variable's name, in its exact case."""
    value: str | None = None
    """Its text, if it is no secret."""
    secret_key_ref: EnvSecretKeyRef | None = None
    """Where its value is."""


class PackageDependency(CrdModel):
    name: Name
    """A Package of the same namespace."""


class OutputsSecret(CrdModel):
    secret_name: SecretName
    """The Secret that gets the outputs, in the Package's own namespace."""


class PackageSpec(CrdModel):
    source: PackageSource
    """Where the package is."""
    inputs: dict[str, str] = {}
    """The package's variables, as --set gives them."""
    inputs_from: tuple[InputsFrom, ...] = Field((), max_length=64)
    """Variables from Secrets. A later entry wins over an earlier one, and inputs over all."""
    values: dict[str, Any] = {}
    """The package's values, as --values gives them. Whoever may read the Package sees them."""
    values_from: tuple[ValuesFrom, ...] = Field((), max_length=64)
    """Values from Secrets. A later entry wins over an earlier one, and values over all."""
    var_files_from: tuple[VarFilesFrom, ...] = Field((), max_length=64, exclude_if=lambda v: not v)
    """Terraform variable files from Secrets, as --var-file gives them."""
    components: tuple[str, ...] = ()
    """The optional components to deploy, as --components names them."""
    env: tuple[Env, ...] = Field((), max_length=128)
    """Environment variables for the engines and actions of every component."""
    connected: bool = False
    """Push no images or repositories, and let the cluster pull from their origins."""
    target_namespace: Name | None = None
    """Deploy charts and manifests to this namespace instead of their own, as --namespace does."""
    allow_destroy: bool = False
    """Let a run destroy or replace what no approved plan listed."""
    prune: bool = False
    """Destroy the components that a new version no longer has."""
    replace_package: bool | None = None
    """Deploy a package of another name over the deployed one, as --replace-package does."""
    depends_on: tuple[PackageDependency, ...] = Field((), max_length=64)
    """Packages that must be Ready first."""
    interval: str = Field("10m", pattern=INTERVAL_PATTERN, max_length=21)
    """The time between checks, such as 90s, 10m or 1h30m. Less than 10s counts as 10s."""
    drift: DriftMode = "detect"
    """What a check does about drift: off, detect or correct."""
    maintenance_windows: Annotated[tuple[MaintenanceWindow, ...], Field(max_length=32)] | None = (
        None
    )
    """When a deploy, a drift correction or a removal may begin. By default, at any time. Plans
    and drift checks are made at any time, and a run that has begun finishes."""
    suspend: bool = False
    """Start no new run. One that has begun finishes."""
    approval: Literal["automatic", "manual"] = "automatic"
    """With manual, each plan waits until approvedPlan names it."""
    approved_plan: Digest | None = None
    """The digest of the one plan that may be applied. `dunnage approve` sets it."""
    deletion_policy: Literal["orphan", "destroy"] = "orphan"
    """Whether deleting the Package leaves what it deployed, or destroys it."""
    outputs: OutputsSecret | None = None
    """Where to write the outputs."""
    runner: PodTuning = Field(default_factory=PodTuning)
    """The Package's pods. Their namespace is the Package's, and their image the controller's."""

    @property
    def interval_seconds(self) -> int:
        return max(seconds_of(self.interval), SHORTEST_INTERVAL)


class PackageRevision(CrdModel):
    version: str = ""
    """The package's version."""
    digest: str = ""
    """The digest of its manifest in the registry."""


class PodRun(CrdModel):
    pod: str
    """The pod's name."""
    purpose: Purpose
    """What it was started for."""
    generation: int = 0
    """The generation of the spec that it was given."""
    started: datetime | None = None
    """When it was started."""
    number: int = 0
    """Its place among the Package's runs."""
    pod_uid: str = ""
    """No other pod of that name may run."""
    approved: str | None = None
    """The approval that it was given."""
    programs: str | None = None
    """The image that it takes its programs from."""


class PackageStatus(CrdModel):
    conditions: tuple[Condition, ...] = ()
    """Ready, Reconciling, Stalled and Drifted."""
    observed_generation: int = 0
    """The latest generation that the controller has acted on."""
    applied: PackageRevision | None = None
    """What is deployed."""
    pending_plan: PendingPlan | None = None
    """The plan that waits for approval."""
    used_approval: str | None = None
    """The approvedPlan that has been used, and counts no more."""
    last_checked: datetime | None = None
    """When the last run ended."""
    failures: int = 0
    """How many runs in a row have failed."""
    next_attempt: datetime | None = None
    """When the next run is due."""
    next_window: datetime | None = None
    """When the maintenance window opens, while a change waits for one."""
    run: PodRun | None = None
    """The run in progress."""
    runs: int = 0
    """How many runs have been started."""
    owed: Purpose | None = None
    """The run that has to succeed before the Package is settled."""
    dependencies_digest: str | None = None
    """Of the dependencies' outputs, when they were last acted on."""
    outputs_digest: str | None = None
    """Changes when the outputs do."""
    programs: str | None = None
    """The image of the package's code and programs, which nodes keep between runs."""
    unusable_programs: str | None = None
    """Such an image that a node could not use. Pods then pull the package each time."""
    handled_request: str | None = None
    """The last value of the annotation dunnage.dev/requested-at that was acted on."""
    untracked: tuple[str, ...] = ()
    """Resources that a killed run may have created, and that are not in the state."""

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)


class ObjectMeta(CrdModel):
    name: str
    namespace: str
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: datetime | None = None


class PackageResource(CrdModel):
    """Its name is the deployment's, and its store is that of its namespace."""

    api_version: str = API_VERSION
    kind: str = KIND
    metadata: ObjectMeta
    spec: PackageSpec
    status: PackageStatus = Field(default_factory=PackageStatus)


def seconds_of(interval: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)([hms])", interval))
