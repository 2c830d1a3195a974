"""The keyword options of a verb on a deployment, parsed once into frozen types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from dunnage import host
from dunnage.archive.manifest import MANIFEST_ENTRY
from dunnage.errors import DunnageError, Problem
from dunnage.events import Emit, Warned
from dunnage.oci.options import RegistryOptions
from dunnage.packager.options import Options, StrPath
from dunnage.packager.settings import OpenSettings
from dunnage.packager.written_inputs import WrittenInputs
from dunnage.process.stop import Stop
from dunnage.state.placement.layer_stores import ClusterAccess

if TYPE_CHECKING:
    from dunnage.archive.package import BuiltPackage
    from dunnage.definition.pods import RunnerChoice
    from dunnage.definition.variables import Ask

Flags = TypeVar(
    "Flags", "ClusterFlags", "StoreFlags", "InputFlags", "StepFlags", "SkippedChecks", "PolicyFlags"
)


@dataclass(frozen=True)
class ClusterFlags:
    kubeconfig: StrPath | None = None
    context: str | None = None
    retarget: bool = False
    cluster_gone: bool = False

    @property
    def is_named(self) -> bool:
        return bool(self.kubeconfig or self.context)

    @property
    def access(self) -> ClusterAccess:
        return {"kubeconfig": self.kubeconfig, "context": self.context}


@dataclass(frozen=True)
class StoreFlags:
    store: StrPath | None = None
    layer_stores: Mapping[str, StrPath] = field(default_factory=dict)
    move_in: bool | None = None


@dataclass(frozen=True)
class InputFlags:
    variables: Mapping[str, str] = field(default_factory=dict)
    optional_variables: Sequence[str] = ()
    ask_variable: Ask | None = None
    values: Sequence[StrPath] = ()
    set_values: Mapping[str, Any] = field(default_factory=dict)
    var_files: Sequence[StrPath] = ()
    written_inputs: WrittenInputs = field(default_factory=WrittenInputs)
    reuse_inputs: bool = False
    reset_inputs: bool = False

    def __post_init__(self) -> None:
        if self.reuse_inputs and self.reset_inputs:
            raise DunnageError(
                "--reuse-inputs and --reset-inputs contradict each other",
                remedy="Give one of them.",
            )


@dataclass(frozen=True)
class StepFlags:
    runner: Literal["pod", "local"] | None = None
    default_runner: RunnerChoice | None = None
    timeout: float | None = None
    retries: int | None = None

    @property
    def timeouts(self) -> dict[str, object]:
        """The fields of a `Context` that --timeout and --retries override."""
        given = {"timeout_seconds": self.timeout, "retries": self.retries}
        return {key: value for key, value in given.items() if value is not None}


@dataclass(frozen=True)
class SkippedChecks:
    ignore_users: bool = False
    ignore_untracked: bool = False
    ignore_local_state: bool = False
    replace_package: bool = False


@dataclass(frozen=True)
class PolicyFlags:
    policies: Sequence[StrPath] = ()
    policy_data: Sequence[StrPath] = ()
    forget_policies: bool = False


@dataclass(frozen=True)
class ControllerPod:
    """What is different in a Package's pod, whose account is limited to its own namespaces."""

    pull_only: bool
    """The pod may push no image, so it needs no image layers."""
    secrets: Sequence[str]
    """The secret values in its environment. Every step masks them, and no record holds them."""


@dataclass(frozen=True)
class RunSettings:
    """All options of one command. `packager/options.py` describes each under the same name."""

    opening: OpenSettings
    cluster: ClusterFlags
    stores: StoreFlags
    inputs: InputFlags
    steps: StepFlags
    skip: SkippedChecks
    layers: Sequence[str] = ()
    package: StrPath | None = None
    stop: Stop = field(default_factory=Stop)
    keep_key: bool = False
    pod: ControllerPod | None = None
    policy: PolicyFlags = PolicyFlags()

    @classmethod
    def of(cls, options: Options, layers: Sequence[str] = ()) -> RunSettings:
        """`layers` is for a verb that takes them as a named argument."""
        given: Mapping[str, Any] = options

        def parse(group: type[Flags]) -> Flags:
            names = (each.name for each in fields(group))
            return group(**{name: given[name] for name in names if given.get(name) is not None})

        return cls(
            OpenSettings.of(options),
            parse(ClusterFlags),
            parse(StoreFlags),
            parse(InputFlags),
            parse(StepFlags),
            parse(SkippedChecks),
            layers=layers or given.get("layers", ()),
            package=options.get("package"),
            stop=options.get("stop") or Stop(),
            keep_key=options.get("keep_key", False),
            policy=parse(PolicyFlags),
        )

    @property
    def emit(self) -> Emit:
        return self.opening.emit

    @property
    def parallel(self) -> int:
        return self.opening.parallel or host.measure_capacity().engines

    def registry(self) -> RegistryOptions:
        """How to reach the cluster's registry."""
        return replace(self.opening.registry, tmpdir=self.opening.temp_root())

    def warn(self, problem: Problem) -> None:
        self.emit(Warned(problem=replace(problem, severity="warning")))

    def acts_as_zarf(self, package: BuiltPackage) -> bool:
        """Whether this is a plain Zarf package under Zarf's spelling of the command."""
        return self.opening.zarf_spelling and MANIFEST_ENTRY not in package.contents.checksums

    def only_access(self) -> RunSettings:
        """These settings without the ones that select, move or retarget a deployment's parts."""
        cluster, stores = ClusterFlags(**self.cluster.access), StoreFlags(self.stores.store)
        return replace(self, cluster=cluster, stores=stores, layers=(), package=None)
