"""What the `terraform` and `terragrunt` kinds share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.errors import Location, Problem
from dunnage.protocol import capabilities
from dunnage.protocol.kind import Kind, Part

if TYPE_CHECKING:
    from dunnage.definition.located_tree import LocatedTree
    from dunnage.protocol.steps import Applied, Run
    from dunnage.sources.ignore_file import Exclusions


class RootModuleKind(
    Kind,
    capabilities.ChecksPrerequisites,
    capabilities.Discovers,
    capabilities.Explains,
    capabilities.HasState,
    capabilities.PublishesModules,
    capabilities.VersionsState,
):
    """A kind whose parts are root modules."""

    observes = True
    runs_in_pods = True
    keeps_journal = True

    def destroy(self, run: Run) -> Applied:
        return self.apply(run)

    def local_states(self, part: Part, folder: Path, *, alone: bool) -> Sequence[Path]:
        from dunnage.kinds.terraform.local_state import states_near

        return states_near(part.packed.data, part.settings, folder, alone=alone)

    def state_replaced(self, workspace: Path) -> None:
        from dunnage.kinds.terraform.tfstate.managed import forget_workspace_copy

        forget_workspace_copy(workspace)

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
