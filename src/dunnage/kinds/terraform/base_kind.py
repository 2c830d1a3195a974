"""What the `terraform` and `terragrunt` kinds share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.errors import Location, Problem
from dunnage.protocol import capabilities
from dunnage.protocol.kind import Kind, Part

if TYPE_CHECKING:
    from dunnage.definition.located_tree import LocatedTree
    from dunnage.kinds.terraform.run.working_dir import WorkingDir
    from dunnage.protocol import steps
    from dunnage.protocol.native import NativeForm
    from dunnage.protocol.working_copies import WorkingCopies
    from dunnage.sources.ignore_file import Exclusions
    from dunnage.state.records import NodeRecord

_LEAVING_RESOURCES = {
    "console", "fmt", "force-unlock", "get", "graph", "import", "init", "metadata", "modules",
    "output", "plan", "providers", "query", "refresh", "show", "state", "taint", "untaint",
    "validate", "version", "workspace",
}  # fmt: skip


class RootModuleKind(
    Kind,
    capabilities.ChecksPrerequisites,
    capabilities.Discovers,
    capabilities.Explains,
    capabilities.FindsImagesInCode,
    capabilities.HasNativeForm,
    capabilities.HasState,
    capabilities.PublishesModules,
    capabilities.VersionsState,
):
    """A kind whose parts are root modules."""

    observes = True
    runs_in_pods = True
    takes_aim = True

    @abstractmethod
    def working_dir(self) -> type[WorkingDir]:
        """The class that prepares the engine's working directory, imported on demand."""

    def plan(self, run: steps.Run) -> steps.Planned:
        from dunnage.kinds.terraform import verbs

        return verbs.plan(run, self.working_dir())

    def apply(self, run: steps.Run) -> steps.Applied:
        from dunnage.kinds.terraform import verbs

        return verbs.apply(run, self.working_dir())

    def observe(self, run: steps.Run) -> steps.Observed:
        from dunnage.kinds.terraform import verbs

        return verbs.observe(run, self.working_dir())

    def for_pod(self, run: steps.Run) -> steps.PodInputs | steps.StepResult:
        from dunnage.kinds.terraform import verbs

        return verbs.for_pod(run, self.working_dir())

    def state_version(self, run: steps.Run) -> str:
        from dunnage.kinds.terraform import verbs

        return verbs.version_of_state(run, self.working_dir())

    def native_form(self, run: steps.Run) -> NativeForm:
        from dunnage.kinds.terraform import verbs

        return verbs.native_form(run, self.working_dir())

    def read_outputs(self, run: steps.Run) -> steps.Applied:
        from dunnage.kinds.terraform import verbs

        return verbs.read_outputs(run, self.working_dir())

    def execute(self, run: steps.Run, arguments: Sequence[str]) -> tuple[int, steps.Applied]:
        from dunnage.kinds.terraform import verbs

        return verbs.execute(run, arguments, self.working_dir())

    def changes_only_state(self, arguments: Sequence[str]) -> bool:
        command = next((each for each in arguments if not each.startswith("-")), "version")
        return command in _LEAVING_RESOURCES

    def adopt_state(self, adoption: steps.StateImport) -> steps.Applied | None:
        from dunnage.kinds.terraform import verbs

        return verbs.adopt(adoption, self.working_dir())

    def has_unrecorded_inputs(self, record: NodeRecord, ambient: Mapping[str, str]) -> bool:
        from dunnage.kinds.terraform.run.ambient_inputs import takes_ambient_inputs

        return takes_ambient_inputs(self.working_dir().root_type.recorded(record), record, ambient)

    def destroy(self, run: steps.Run) -> steps.Applied:
        return self.apply(run)

    def local_states(self, part: Part, folder: Path, *, alone: bool) -> Sequence[Path]:
        from dunnage.kinds.terraform.local_state import states_near

        return states_near(part.packed.data, part.settings, folder, alone=alone)

    def state_replaced(self, workspace: Path) -> None:
        from dunnage.kinds.terraform.tfstate.managed import forget_workspace_copy

        forget_workspace_copy(workspace)

    def wipe_working_copies(self, copies: WorkingCopies) -> None:
        from dunnage.kinds.terraform.tfstate.working_copies import wipe_working_copies

        wipe_working_copies(copies)

    def listed_files(self, block: LocatedTree, folder: Path) -> Iterable[Path]:
        yield from (folder / each.text() for each in block.find("include.*"))
        yield from (folder / block.text("source") / e.text() for e in block.find("varFiles.*"))

    def check_ignored(
        self,
        exclusions: Exclusions,
        ignored: Sequence[Path],
        code: Mapping[Location, str],
        named: Mapping[Path, Location],
        location: Location,
    ) -> Iterable[Problem]:
        from dunnage.kinds.terraform.pack.omissions import Omissions

        omissions = Omissions(exclusions, ignored)
        omissions.check_engine([path.parent for path in ignored], [exclusions.root], location)
        omissions.check_texts(code)
        omissions.check_paths({p: at for p, at in named.items() if exclusions.git_ignored(p)})
        return omissions.problems()

    def remove_logins(self, staged: Path) -> None:
        from dunnage.kinds.terraform.pack.logins import remove_logins_from_skeleton

        remove_logins_from_skeleton(staged)
