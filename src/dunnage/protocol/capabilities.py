"""The optional capabilities of a kind. Callers test for one with `isinstance`.

A kind has a capability when it has all of its methods. The built-in kinds also inherit from
those that they have, so that the type checker compares the signatures.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from dunnage.archive.component_tar import ComponentTar
    from dunnage.archive.content_store import Blob, ContentStore
    from dunnage.archive.manifest import Packed
    from dunnage.archive.package import Contents
    from dunnage.definition.located_tree import LocatedTree
    from dunnage.errors import Location, Problem
    from dunnage.protocol.discover import Converted, Discovered
    from dunnage.protocol.explain import Explained
    from dunnage.protocol.kind import ExpandContext, Kind, Part
    from dunnage.protocol.native import NativeForm
    from dunnage.protocol.pack import PackContext
    from dunnage.protocol.steps import Applied, Planned, Run, StateImport, Step
    from dunnage.protocol.survey import Survey, SurveyRequest
    from dunnage.protocol.tokens import TokenUse
    from dunnage.protocol.value_uses import ValueUse
    from dunnage.sources.ignore_file import Exclusions
    from dunnage.state.records import Desired


@runtime_checkable
class Discovers(Protocol):
    def discover(self, folder: Path) -> Discovered:
        """Find the code in `folder` that `dunnage new` can make components of. Run nothing."""


@runtime_checkable
class ExtendsZarf(Protocol):
    def uses_extensions(self, settings: Any) -> bool:
        """Whether the block, whose key Zarf knows, uses settings that only dunnage has."""


def zarf_can_deploy(kind: Kind, settings: Any) -> bool:
    """Whether Zarf would deploy a block of any kind as dunnage does."""
    is_extended = isinstance(kind, ExtendsZarf) and kind.uses_extensions(settings)
    return kind.zarf_knows and not is_extended


@runtime_checkable
class NeedsTools(Protocol):
    def tools(self, settings: Any) -> Collection[str]:
        """The programs that deploying this block needs, such as `helm`."""


def tools_of(kind: Kind, settings: Any) -> list[str]:
    """The programs that deploying a block of any kind needs, sorted."""
    return sorted(kind.tools(settings)) if isinstance(kind, NeedsTools) else []


@runtime_checkable
class RunsActions(Protocol):
    """A kind that runs the user's commands around packing, and after a failure."""

    def prepares(self, settings: Any) -> bool:
        """Whether `before_pack` or `after_pack` may create files that other blocks name."""
        return False

    def before_pack(self, settings: Any, context: PackContext) -> None:
        """Run before any block of the component is packed."""
        return

    def after_pack(self, settings: Any, context: PackContext) -> None:
        """Run after the component's blocks are packed, before its tar is closed."""
        return

    def has_actions(self, step: Step) -> bool:
        """Whether the part has an action for this step's verb. If not, progress leaves it out."""

    def on_failure(self, run: Run) -> None:
        """Run for a part that `handles_failure`. The step's verb tells whether a removal failed."""


def prepares(kind: Kind, settings: Any) -> bool:
    """Whether packing a block of any kind may create files that other blocks name."""
    return isinstance(kind, RunsActions) and kind.prepares(settings)


@runtime_checkable
class SharesEntries(Protocol):
    def add_shared_entries(
        self, packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore
    ) -> None:
        """Add the archive entries that components share, given all that this kind packed."""


@dataclass(frozen=True)
class Nested:
    """A package inside another."""

    contents: Contents
    components: tuple[str, ...] = ()
    """Selects as `--components` does."""
    values: Any = None
    """Merged into its values. It may hold references."""
    values_at: tuple[str, ...] = ()
    """Where `values` is written in the component."""
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By its component and then by kind, what that kind gets as `ExpandContext.overrides`."""
    override_variables: frozenset[str] = frozenset()
    """The variables that `overrides` read."""
    inherits_variables: bool = False
    """It gets the outer package's variables, over the component's inputs."""
    exports: tuple[str, ...] = ()
    """Its variables that are outputs of the component."""
    namespace: str = ""
    """Replaces its own, as `--namespace` does."""
    timeout_seconds: float | None = None


@runtime_checkable
class Converts(Protocol):
    def convert(self, given: Path, name: str | None) -> Converted | None:
        """Translate another tool's file for `new`, if `given` is one or is its directory."""


@runtime_checkable
class NestsPackage(Protocol):
    def inner_package(self, settings: Any, context: ExpandContext) -> Nested:
        """The package whose components are deployed as part of this component."""


@runtime_checkable
class UsesTokens(Protocol):
    """A kind whose files may hold `###ZARF_VAR_…###` and `###ZARF_CONST_…###`."""

    def tokens_in_sources(self, settings: Any, folder: Path) -> Iterable[TokenUse]:
        """Those in the single local files that the block names. `folder` is the definition's."""

    def tokens_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[TokenUse]:
        """Those in all that a part deploys."""


@runtime_checkable
class UsesValues(Protocol):
    """A kind whose templates read the package's values."""

    def values_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[ValueUse]:
        """What its deploy reads and sets, in order."""

    def values_to_remove(self, part_settings: Any) -> Iterable[ValueUse]:
        return ()


@runtime_checkable
class HasTemplates(Protocol):
    """A kind that renders Go templates with the tool `helm`."""

    def templates_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterable[tuple[str, str]]:
        """The name and the text of each template that its deploy may render."""

    def templates_to_remove(self, part_settings: Any) -> Iterable[tuple[str, str]]:
        return ()


@runtime_checkable
class FindsImages(Protocol):
    def images_used(self, settings: Any, run: Run, kube_version: str | None) -> Collection[str]:
        """The images that the block would run. `run` has the packed files, and no cluster."""


@runtime_checkable
class FindsImagesInCode(Protocol):
    def images_in_code(
        self, settings: Any, context: PackContext, kube_version: str | None
    ) -> Collection[str]:
        """Like `images_used`, for a kind that can tell from its sources, with nothing packed."""


@runtime_checkable
class PublishesModules(Protocol):
    """A kind whose block names a directory of modules, which needs care in a skeleton package."""

    def listed_files(self, block: LocatedTree, folder: Path) -> Iterable[Path]:
        """The paths that the block lists by name, which are published even if git ignores them."""

    def check_ignored(
        self,
        exclusions: Exclusions,
        ignored: Sequence[Path],
        code: Mapping[Location, str],
        named: Mapping[Path, Location],
        location: Location,
    ) -> Iterable[Problem]:
        """Refuse the git-ignored files that `code` seems to need. `named` are the paths in it."""

    def remove_logins(self, staged: Path) -> None:
        """Remove passwords and tokens from the module addresses in the staged copy."""


@runtime_checkable
class ChecksPrerequisites(Protocol):
    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        """Find what is missing before anything runs. A value that is not known yet is None."""


def missing_prerequisites(
    kind: Kind, desired: Desired, ambient: Mapping[str, str]
) -> Sequence[Problem]:
    """What a part of any kind lacks. `ambient` is the environment that it would run in."""
    return kind.check(desired, ambient) if isinstance(kind, ChecksPrerequisites) else ()


@runtime_checkable
class Surveys(Protocol):
    def survey(self, run: Run, request: SurveyRequest) -> Survey:
        """Ask the block's own tool which parts run, and in what order. Change no target.

        The step is that of any one part, without its inputs.
        """


@runtime_checkable
class VersionsState(Protocol):
    def state_version(self, run: Run) -> str:
        """Text that changes whenever the state that a plan is based on does."""


@runtime_checkable
class HasNativeForm(Protocol):
    def native_form(self, run: Run) -> NativeForm:
        """What `run.planned` will apply, as Terraform's plan JSON or as Kubernetes objects."""


@runtime_checkable
class PlansFix(Protocol):
    def plan_fix(self, run: Run) -> Planned:
        """Plan to undo the drift that `observe` finds. Without this, `drift --fix` calls `plan`."""


@runtime_checkable
class Explains(Protocol):
    def explain(self, run: Run) -> Explained:
        """Say where the part's settings come from. The step has its tar, and no program to run."""


@runtime_checkable
class HasState(Protocol):
    """A kind whose engine keeps a state file for each part.

    After an unfinished run it is still asked to `observe`, and then reports only `untracked`.
    """

    def read_outputs(self, run: Run) -> Applied:
        """Read the outputs from the state, for those that the part's record may not hold."""

    def execute(self, run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
        """Run the part's engine on the user's terminal. Return its exit code too."""

    def local_states(self, part: Part, folder: Path, *, alone: bool) -> Sequence[Path]:
        """Find the part's state files in `folder`. It is `alone` if no other part has state."""

    def state_replaced(self, workspace: Path) -> None:
        """Make the part's next run take the state that is now in the store."""

    def adopt_state(self, adoption: StateImport) -> Applied | None:
        """Import a file as the part's state. Return None if it is not this kind's."""


@dataclass(frozen=True)
class ZarfComponent:
    """A component as Zarf's Secret in the cluster has it."""

    package: str
    written: Mapping[str, Any]
    """Its definition, which nothing has validated."""
    releases: Sequence[Mapping[str, Any]]
    """Its `installedCharts`."""


@dataclass(frozen=True)
class AdoptedPart:
    """A part that Zarf deployed, with what its record needs for a check or a removal."""

    part: Part
    tools: Sequence[str] = ()
    facts: dict[str, Any] = field(default_factory=dict)


@runtime_checkable
class AdoptsFromZarf(Protocol):
    """A kind that makes records of what only Zarf's Secret in the cluster tells."""

    def removal_block(self, written: Any) -> Any:
        """The piece of the written block that a removal reads, if any. Only that is validated."""
        return None

    def adopted_parts(
        self, settings: Any, deployed: ZarfComponent, context: ExpandContext
    ) -> Iterable[AdoptedPart]:
        """The parts that it has, named as a deploy of the same definition would name them."""
