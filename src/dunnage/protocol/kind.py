"""The core interface of a kind, which built-in kinds and plugins implement alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

from dunnage.archive.manifest import PackageManifest, Packed
from dunnage.archive.package import Contents
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.document import KeyPath
from dunnage.definition.references import places_at
from dunnage.errors import DunnageError, Location

if TYPE_CHECKING:
    from dunnage.archive.component_tar import ComponentTar
    from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext
    from dunnage.protocol.steps import Applied, Observed, Planned, PodInputs, Run, StepResult
    from dunnage.state.records import Desired, NodeRecord


class Stage(IntEnum):
    """A component's parts are applied in this order, and removed in reverse."""

    PREFLIGHT = 0
    """Applied before the first change anywhere, unless deferred."""
    BEFORE = 10
    FILES = 20
    IMAGES = 30
    REPOS = 35
    INFRASTRUCTURE = 40
    CLUSTER = 42
    PACKAGE = 45
    CONFIGURATION = 50
    """For plugins that set up the machines which Terraform made."""
    CHARTS = 60
    MANIFESTS = 70
    AFTER = 80
    HEALTH = 90
    SUCCESS = 95


@dataclass(frozen=True)
class Part:
    """A unit of a component that is planned and applied by itself. Once deployed, it is a node."""

    settings: Any
    """Plain data. References at the kind's `referring` paths are resolved for each step."""
    packed: Packed
    stage: int
    name: str = ""
    """Its name below the component's. A part with none has the component's own name."""
    needs: tuple[str, ...] = ()
    """Other parts of the same block and stage. It gets their outputs, and waits while unknown."""
    entries: tuple[str, ...] = ()
    """What it reads from the package, besides the component's tar."""
    variables: frozenset[str] | None = None
    """The Zarf variables that it may read, if not all."""
    overridden: frozenset[str] = frozenset()
    """Those of `variables` to which its own files give a value that `--set` cannot change."""
    secret_variables: frozenset[str] = frozenset()
    """Inputs and variables that it takes for secrets, in capitals. Other parts then do too."""
    ephemeral: frozenset[str] = frozenset()
    """The inputs, or else variables, whose values must never be stored."""
    ephemeral_settings: tuple[KeyPath, ...] = ()
    """Likewise, places in `settings` that take references."""
    outputs: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()
    """The variables that applying it sets."""
    sets_values: bool = False
    needs_cluster: bool = False
    namespace: str = ""
    """The one that it deploys to, if `--namespace` replaces that."""
    needs_init: bool = False
    """It pushes to the registry or git server of the cluster's `zarf-state`."""
    provides_cluster: bool = False
    """The parts after it use its cluster. Parts of its block that need it prepare that cluster.

    Its settings hold `credentials`, and as `written` the same with their references.
    """
    background: bool = False
    """It runs beside the parts from `stage` to `Stage.AFTER`, and is stopped if they fail."""
    fleeting: bool = False
    """Removing it leaves nothing to destroy, so a version without it need not be pruned."""
    handles_failure: bool = False
    """It gets a `failed-…` step when any part of its component fails."""
    anchored: bool = False
    """It is recorded as soon as its component begins, so that removal always reaches it."""
    input_types: Mapping[str, str] = field(default_factory=dict)
    """The type constraint that its own code declares for each input, such as `map(string)`."""
    tokens: Mapping[str, Location] = field(default_factory=dict)
    """The Zarf tokens that `create` found in its code, by names such as `ZARF_VAR_REGION`."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The images that `create` found it to run, each with what in the part runs it."""


@dataclass(frozen=True)
class ExpandContext:
    component: str
    packed: Packed
    """Empty in a package that uses no extension, so Zarf's own kinds go by `contents`."""
    contents: Contents
    connected: bool = False
    manifest: PackageManifest = field(default_factory=PackageManifest)
    """What every component of the package has packed."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """What the package that nests this one changes in the block, by the name of the entry."""


class Kind(ABC):
    """One key of a component, such as `terraform`, and how to pack and deploy its block.

    A kind sets `key` and `settings`, and implements the six abstract methods. It gains any of the
    optional abilities in `capabilities.py` by having their methods.
    """

    key: ClassVar[str]
    """The component's key that holds its block."""
    settings: ClassVar[Any]
    """The block's model."""
    referring: ClassVar[tuple[str, ...]] = ()
    """The paths in the block that may hold references, such as `env` or `hosts.*.address`."""
    own_outputs: ClassVar[tuple[str, ...]] = ()
    """Those of them that may use the outputs of the component's earlier stages."""
    text_elsewhere: ClassVar[bool] = False
    """Outside `referring`, `${{` is the user's own text, and no mistake."""
    zarf_knows: ClassVar[bool] = False
    """Zarf has this key too. A package with any other key is marked, so that Zarf refuses it."""
    templated: ClassVar[bool] = False
    """It takes inputs as Zarf variables, and gets `values` and a `context`.

    It is planned even while some variables are unknown, and raises `NotKnownYet` if it needs one.
    """
    observes: ClassVar[bool] = False
    """What it applies can drift, and it implements `observe`."""
    runs_in_pods: ClassVar[bool] = False
    """Its steps may run in a pod: they keep nothing on this machine, only under `step.key`."""
    takes_aim: ClassVar[bool] = False
    """It keeps to `step.aim`, which `--target`, `--replace` and `--refresh-only` set."""
    packs_last: ClassVar[bool] = False
    """It packs once every component's tar is closed, and writes nothing in `context.folder`."""

    @abstractmethod
    def lint(self, settings: Any, context: LintContext) -> Linted:
        """Find every problem that takes no network to find."""

    @abstractmethod
    def pack(self, settings: Any, context: PackContext) -> Packed:
        """Copy all that a deploy needs into `context.folder`."""

    @abstractmethod
    def expand(self, settings: Any, context: ExpandContext) -> Sequence[Part]:
        """Divide the block into the parts that are planned and applied separately."""

    @abstractmethod
    def plan(self, run: Run) -> Planned:
        """Plan to apply, or under the verb `plan-destroy` to remove. Change no target.

        `apply` is skipped when the plan has no changes and the part is as recorded.
        """

    @abstractmethod
    def apply(self, run: Run) -> Applied:
        """Make the changes of `run.planned`, and no others."""

    @abstractmethod
    def destroy(self, run: Run) -> Applied:
        """Remove the part. Its record stays if the result has problems, or lists resources."""

    def references(self, part_settings: Any) -> Iterator[tuple[KeyPath, KeyPath]]:
        """Each place to resolve in a part's settings, and where it is written in the component."""
        for pattern in self.referring:
            yield from ((path, (self.key, *path)) for path, _ in places_at(part_settings, pattern))

    def ingredients(self, settings: Any, inventory: Inventory) -> Sequence[Ingredient]:
        """What the packed block adds to the SBOM. Bundled programs are listed already."""
        return ()

    def observe(self, run: Run) -> Observed:
        """Compare what exists with the record, and change nothing. For a kind that `observes`."""
        raise DunnageError(f"{self.key} cannot be checked for drift")

    def has_unrecorded_inputs(self, record: NodeRecord, ambient: Mapping[str, str]) -> bool:
        """Whether it takes inputs that no record holds, so that `--changed` must plan it."""
        return False

    def code_digest(self, part: Part, tar: ComponentTar) -> str:
        """A digest of `part.packed.data` and of all that the part reads from its component's tar.

        With one, `--changed` skips the part though other files in that tar have changed.
        """
        return ""

    def overridden_with(self, desired: Desired) -> frozenset[str]:
        """What joins `Part.overridden` with its references resolved, and with `--pass-env`."""
        return frozenset()

    def changes_only_state(self, arguments: Sequence[str]) -> bool:
        """Whether this `exec` command leaves all resources alone. Policies refuse any other."""
        return False

    def for_pod(self, run: Run) -> PodInputs | StepResult:
        """Gather on this machine what the step's pod needs, or return the result without a pod."""
        from dunnage.protocol.steps import PodInputs

        return PodInputs()
