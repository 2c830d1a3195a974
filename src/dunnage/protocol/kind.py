"""What a kind of content has to do. The built-in ones have no other door."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.package import Contents
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.document import KeyPath
from dunnage.definition.references import places_at
from dunnage.errors import DunnageError, Location, Problem
from dunnage.protocol.capabilities import (
    Discovers,
    ExtendsZarf,
    FindsImages,
    NestsPackage,
    SharesEntries,
)
from dunnage.protocol.capabilities import Nested as Nested

if TYPE_CHECKING:
    from dunnage.protocol.discover import Discovered
    from dunnage.protocol.pack import LintContext, Linted, PackContext
    from dunnage.protocol.sbom import Inventory
    from dunnage.protocol.steps import (
        Applied,
        Observed,
        Planned,
        PodInputs,
        Run,
        StateImport,
        StepResult,
    )
    from dunnage.state.records import Desired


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
    """One part that a component's block expands to."""

    settings: Any
    """Plain data. References at the kind's `referring` paths are resolved for each step."""
    packed: Packed
    stage: int
    name: str = ""
    """Below the component's name. The part with none goes by the component's own."""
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


@dataclass(frozen=True)
class ExpandContext:
    component: str
    packed: Packed
    """Empty in a package that uses no extension, so Zarf's own kinds go by `contents`."""
    contents: Contents
    connected: bool = False


class Kind(ABC):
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
    """Zarf would skip a block that it does not know, so it is made to refuse the package."""
    templated: ClassVar[bool] = False
    """It takes inputs as Zarf variables, and gets `values` and a `context`.

    It is planned even while some variables are unknown, and raises `NotKnownYet` if it needs one.
    """
    uses_images: ClassVar[bool] = False
    observes: ClassVar[bool] = False
    """What it applies can drift."""
    keeps_journal: ClassVar[bool] = False
    """After an unfinished run it is still asked to `observe`, and then tells only `untracked`."""
    runs_in_pods: ClassVar[bool] = False
    """Nothing that it does is about this machine, and it keeps all that lasts under `step.key`."""
    packs_last: ClassVar[bool] = False
    """It packs once every component's tar is closed, and writes nothing in `context.folder`."""

    def tools(self, settings: Any) -> Collection[str]:
        """The helper programs that deploying this block needs, such as `helm`."""
        return ()

    def is_zarfs(self, settings: Any) -> bool:
        """Whether Zarf would deploy this block as dunnage does."""
        return self.zarf_knows and not (
            isinstance(self, ExtendsZarf) and self.uses_extensions(settings)
        )

    def references(self, part_settings: Any) -> Iterator[tuple[KeyPath, KeyPath]]:
        """Each place to resolve in a part's settings, and where it is written in the component."""
        for pattern in self.referring:
            yield from ((path, (self.key, *path)) for path, _ in places_at(part_settings, pattern))

    def prepares(self, settings: Any) -> bool:
        """Whether `before_pack` or `after_pack` may make files that other blocks name."""
        return False

    def survey(self, folder: Path) -> Discovered:
        """For `new`: the components that this directory has the makings of. Run nothing."""
        from dunnage.protocol.discover import Discovered

        return self.discover(folder) if isinstance(self, Discovers) else Discovered()

    @abstractmethod
    def lint(self, settings: Any, context: LintContext) -> Linted:
        """Find every problem that takes no network to find."""

    def before_pack(self, settings: Any, context: PackContext) -> None:
        """Before any block of the component is packed."""
        return

    @abstractmethod
    def pack(self, settings: Any, context: PackContext) -> Packed: ...

    def after_pack(self, settings: Any, context: PackContext) -> None:
        return

    def finish(
        self, packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore
    ) -> None:
        """Given all that it packed, add the entries that components share."""
        if isinstance(self, SharesEntries):
            self.add_shared_entries(packed, entries, content)

    def ingredients(self, settings: Any, inventory: Inventory) -> Sequence[Ingredient]:
        """What the packed block adds to the SBOM. Bundled programs are listed already."""
        return ()

    def nested(self, settings: Any, context: ExpandContext) -> Nested | None:
        """A whole package, whose components become parts below this one."""
        return self.inner_package(settings, context) if isinstance(self, NestsPackage) else None

    @abstractmethod
    def expand(self, settings: Any, context: ExpandContext) -> Sequence[Part]: ...

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        """Find what is missing before anything runs. A value that is not known yet is None."""
        return ()

    @abstractmethod
    def plan(self, run: Run) -> Planned:
        """Plan to apply, or under the verb `plan-destroy` to remove. Change no target.

        `apply` is skipped when the plan has no changes and the part is as recorded.
        """

    @abstractmethod
    def apply(self, run: Run) -> Applied:
        """Carry out `run.step.planned`, and nothing else."""

    @abstractmethod
    def destroy(self, run: Run) -> Applied:
        """The record stays if the result has problems, or still lists resources."""

    def observe(self, run: Run) -> Observed:
        """Compare what is there with the record, and change nothing. For a kind that `observes`."""
        raise DunnageError(f"{self.key} cannot be checked for drift")

    def find_images(self, settings: Any, run: Run, kube_version: str | None) -> Collection[str]:
        """For a kind that `uses_images`. The run has the packed block's files, and no cluster."""
        return (
            self.images_used(settings, run, kube_version) if isinstance(self, FindsImages) else ()
        )

    def for_pod(self, run: Run) -> PodInputs | StepResult:
        """On this machine, before a pod is made. A step that needs none gives its result here."""
        from dunnage.protocol.steps import PodInputs

        return PodInputs()

    def execute(self, run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
        """Run the part's engine on the user's terminal. Return its exit code."""
        raise DunnageError(f"{run.step.node} has no engine to run")

    def local_states(self, part: Part, folder: Path, *, alone: bool) -> Sequence[Path]:
        """Its state files in `folder`, where a first deploy starts. `alone`: no other has state."""
        return ()

    def state_replaced(self, workspace: Path) -> None:
        """The store now has another state of the part, which its next run must take."""
        return

    def adopt_state(self, adoption: StateImport) -> Applied | None:
        """Take the file as the part's state. None if it is not this kind's."""
        return None
