"""Steps and their results. A step is one verb on one part, as data that any process can run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from dunnage.archive.component_tar import ComponentTar
from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import Carried, location_key
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.variables import VariableValue
from dunnage.errors import Location, Problem
from dunnage.events import Emit
from dunnage.frozen import Frozen
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop
from dunnage.protocol.aim import ResourceAim
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.explain import Explained
from dunnage.protocol.native import NativeForm
from dunnage.protocol.survey import Survey, SurveyRequest
from dunnage.state.deployments import node_key
from dunnage.state.drift import FailedCheck, Finding, Health, Untracked
from dunnage.state.records import Context, Desired, NodeRecord, Output, Resource
from dunnage.state.stores.base import Store

Verb = Literal[
    "plan", "plan-destroy", "plan-fix", "apply", "destroy",
    "observe", "failed-apply", "failed-destroy", "state-version", "explain", "read-outputs",
    "survey", "native",
]  # fmt: skip


class Planned(Frozen):
    """A part's plan, with what applying it needs. Only `plan` may be shown."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    plan: NodePlan
    outputs: dict[str, Output] = {}
    """The outputs as they will be once it is applied."""
    unknown_outputs: dict[str, Any] = {}
    """For each output, a mask of the parts that only applying will tell."""
    artifact: bytes = b""
    """What the kind applies, such as the engine's own plan file."""
    products: dict[str, tuple[int, bytes]] = {}
    """Files that planning wrote, with their modes. They are put back before it is applied."""
    large_products: dict[str, str] = {}
    """The SHA-256 of those that are too large to hold."""
    effect: str = ""
    """A digest that two plans share if they would do the same."""
    reads_world: bool = False
    """The plan depends on things outside its own state, which earlier parts may change."""
    facts: dict[str, Any] = {}
    """Facts to record before applying."""
    shared: tuple[str, ...] = ()
    """Addresses of changes that other parts may plan too, and that the first of them makes."""
    holds: tuple[str, ...] = ()
    """Addresses of what it will own once applied, or for a removal, of what it uninstalls."""
    creates: tuple[str, ...] = Field((), exclude_if=lambda creates: not creates)
    """Those of them that it is sure to create, and would refuse to find made by another part."""
    takes: dict[str, str] = Field({}, exclude_if=lambda takes: not takes)
    """Addresses of what it will own or needs, and another part owns now, each with that part."""
    passes: dict[str, str] = Field({}, exclude_if=lambda passes: not passes)
    """The step's `passes`, with which it was planned."""
    secrets: tuple[Any, ...] = ()
    """The secrets that planning found, to be masked while applying."""
    obstacles: tuple[Problem, ...] = ()
    """Why planning failed, when its code is sound and an earlier part may yet remove the cause."""
    provides: ClusterTarget | None = None
    """For a part that `provides_cluster`, if that can be reached already."""
    encrypted: bool = False
    """Its state is encrypted, so neither its sensitive outputs nor `artifact` may be stored."""
    ephemeral: tuple[str, ...] = ()
    """The inputs whose values `artifact` does not hold."""
    holds_ephemeral: bool = False
    """`artifact` may hold an ephemeral value that the kind found by itself."""
    left_out: str = Field("", exclude_if=lambda reason: not reason)
    """Why the part's own tool does not run it. It is neither applied nor destroyed."""
    provisional: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Only its turn can show all that it does. If it is to be applied, it is planned again then."""
    native: NativeForm | None = Field(None, exclude_if=lambda form: form is None)
    """Only if the step asks for it."""


class Applied(Frozen):
    """The state of a part after an apply or a destroy, even one that failed."""

    outputs: dict[str, Output] | None = None
    """None when they could not be read, like `resources`."""
    resources: tuple[Resource, ...] | None = None
    facts: dict[str, Any] = {}
    variables: dict[str, VariableValue] = {}
    """Variables set for the parts after it, like `values`, which are merged into the package's."""
    values: dict[str, Any] = {}
    provides: ClusterTarget | None = None
    encrypted: bool = False
    """Its state is encrypted, so its sensitive outputs may not be stored."""
    done: tuple[Change, ...] = ()
    problems: tuple[Problem, ...] = ()


class Observed(Frozen):
    """The result of a check for drift. The kind masks its secrets, as in a plan."""

    findings: tuple[Finding, ...] = ()
    health: dict[str, Health] = {}
    failed_checks: tuple[FailedCheck, ...] = ()
    untracked: tuple[Untracked, ...] = ()
    notes: tuple[str, ...] = ()
    """How the verdict was reached, where that is not the usual way."""


class StepPaths(Frozen):
    """Where a step finds things on the machine that runs it."""

    store: str
    content: Path
    workspace: Path
    tmpdir: Path
    engine_lock: Path | None = None


class Step(Frozen):
    verb: Verb
    deployment: str
    node: str
    slot: str
    kind: str
    desired: Desired
    places: StepPaths
    previous: NodeRecord | None = None
    inherited: tuple[Carried, ...] = ()
    planned: Planned | None = None
    """What `apply` or `destroy` carries out, or the saved plan that `state-version` checks."""
    siblings: dict[str, dict[str, Any]] = {}
    """By name, the facts that say what each other part of the deployment has in the cluster."""
    passes: dict[str, str] = {}
    """Addresses of what it owns and must not delete, each with the part that takes it, if any."""
    survey: SurveyRequest | None = None
    aim: ResourceAim | None = None
    """Limits its plan. Only a kind that `takes_aim` gets one."""
    follows_others: bool = False
    """Other parts are applied before it, so a plan that fails now may succeed at its turn."""
    its_turn: bool = False
    """The deploy is approved and has reached this part, so planning may wait or prepare."""
    fixing: bool = False
    """It is planned for `drift --fix`, which must leave alone what `ignoreDrift` covers."""
    reset_inputs: bool = False
    """It may do without an input from the environment that the last deploy had."""
    native: bool = False
    """A policy or the user needs the native form of each plan that it makes."""
    allow_destroy: bool = False
    retarget: bool = False
    """It may go to other targets than those of `previous`."""
    unknown: dict[str, str] = {}
    """Variables that have no value until an earlier part is applied, each with that reason."""
    unknown_values: str | None = None
    """Likewise, when an earlier part is yet to set values."""
    unknown_keys: dict[str, str] = {}
    """For `explain`, likewise: keys of the component, such as `inputs.region`, and `needs.PART`."""

    def key(self, item: str) -> str:
        """Where the store keeps `item` for this part."""
        return node_key(self.deployment, self.slot, item)


class StepResult(Frozen):
    planned: Planned | None = None
    applied: Applied | None = None
    observed: Observed | None = None
    explained: Explained | None = None
    survey: Survey | None = None
    state_version: str | None = None
    native: NativeForm | None = None
    problems: tuple[Problem, ...] = ()
    interrupted: bool = False


@dataclass(frozen=True)
class Run:
    """A step, and the live things that a runner gives a kind to bundle it out."""

    step: Step
    store: Store
    content: ContentStore
    ambient: Mapping[str, str]
    emit: Emit
    stop: Stop
    redactor: Redactor
    """The runner passes events and problems through it. A kind adds the secrets it learns."""
    records: dict[str, NodeRecord] | None = None
    """The deployment's records by slot, if this process has read them. They may change."""
    named_secrets: Redactor = field(default_factory=Redactor)
    """Values that stand under secret-like keys. The runner masks them in what is shown."""
    check_replan: Callable[[Planned], None] = lambda _: None
    """Call it with a plan that an apply has made anew. It raises if a policy refuses that."""

    @property
    def context(self) -> Context:
        """The deployment's settings. Only a `templated` kind has them."""
        assert self.step.desired.context is not None
        return self.step.desired.context

    @property
    def planned(self) -> Planned:
        """The plan that `apply` or `destroy` carries out."""
        assert self.step.planned is not None
        return self.step.planned

    @property
    def facts(self) -> Mapping[str, Any]:
        """The facts in the part's record, if it has one."""
        return self.step.previous.facts if self.step.previous else {}

    def node_plan(self, changes: Iterable[Change] = (), **fields: Any) -> NodePlan:
        """A plan for this step's part. `fields` are other fields of `NodePlan`."""
        step, destroy = self.step, self.step.verb == "plan-destroy"
        return NodePlan(
            node=step.node, kind=step.kind, destroy=destroy, changes=tuple(changes), **fields
        )

    def definition_text(self) -> str:
        """The package's built `zarf.yaml`, for a templated kind."""
        return self.content.path(self.context.definition.digest).read_text("utf-8", "replace")

    def files(self) -> Path:
        """The component's tar, unpacked. Its parts share the directory, so never write in it."""
        return ComponentTar(self.content, self.step.desired.content).folder()

    def tools(self) -> dict[str, Path]:
        """The package's tools, and those that the kind asked for, by name."""
        return {
            tool.name: self.content.folder(tool.files, tool.links) / tool.executable
            for tool in self.step.desired.tools
        }

    def locate(self, *path: str | int) -> Location | None:
        """Where a key of the component stands in the definition, or the nearest key above it."""
        keys = (location_key(path[:length]) for length in range(len(path), 0, -1))
        return next(filter(None, map(self.step.desired.locations.get, keys)), None)


@dataclass(frozen=True)
class PodInputs:
    """What a step needs in a pod, beyond its content and what the store keeps for its part."""

    pass_env: tuple[str, ...] = ()
    """The `passEnv` patterns of its settings. What they match on this machine stays here."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Files to write in the pod, by their paths below DUNNAGE_HOME."""


@dataclass(frozen=True)
class StateImport:
    """A request to make a file the state of a part, which may have no record yet."""

    file: Path
    force: bool
    record: NodeRecord | None
    store: Store
    key: Callable[[str], str]
    workspace: Path
