"""The `repos` kind: git repositories for the cluster's git server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.cluster.zarf.rewrites import parse_git_url
from dunnage.definition.models import Text
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.repos.git import find_git
from dunnage.kinds.shared.base import KeptOnRemoval
from dunnage.process.redaction import without_url_credentials
from dunnage.protocol.capabilities import ChecksPrerequisites, PlansFix
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.offline import Mirrors, Servers
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Observed, Planned, Run
from dunnage.state.records import Desired


class ReposKind(KeptOnRemoval, ChecksPrerequisites, Mirrors, PlansFix):
    """Git repositories to bundle, and to push to the cluster's git server."""

    key = "repos"
    settings = tuple[Text, ...]
    observes = True

    def lint(self, settings: tuple[str, ...], context: LintContext) -> Linted:
        problems: list[Problem] = []
        for index, url in enumerate(settings):
            try:
                parse_git_url(url)
            except DunnageError as error:
                problems += error.about(location=context.locate(self.key, index)).problems
        return Linted(tuple(problems))

    def pack(self, settings: tuple[str, ...], context: PackContext) -> Packed:
        from dunnage.kinds.repos.pack import pack_repos

        pack_repos(settings, context)
        return Packed()

    def ingredients(self, settings: tuple[str, ...], inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.repos.pack import repo_ingredient

        return [repo_ingredient(parse_git_url(url), inventory) for url in settings]

    def expand(self, settings: tuple[str, ...], context: ExpandContext) -> Sequence[Part]:
        if context.connected or not settings:
            return []
        # Zarf leaves a password in the URL, and in the checksums that it makes of the URL.
        repos = {
            without_url_credentials(str(url)): {
                "folder": url.folder,
                "name": url.name_on_server,
                "suffix": url.suffix,
            }
            for url in map(parse_git_url, settings)
        }
        part = Part(
            {"repos": repos},
            Packed(),
            Stage.REPOS,
            name="repos",
            variables=frozenset(),
            needs_cluster=True,
            needs_init=True,
            fleeting=True,
        )
        return [part]

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:

        try:
            find_git(ambient)
        except DunnageError as error:
            return error.problems
        return ()

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.repos.plan import plan_repos

        return plan_repos(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.repos.apply import push_repos

        return push_repos(run)

    def mirror(self, run: Run, servers: Servers) -> Sequence[str]:
        from dunnage.kinds.repos.apply import mirror_repos

        return mirror_repos(run, servers)

    def observe(self, run: Run) -> Observed:
        from dunnage.kinds.repos.drift import observe_repos

        return observe_repos(run)

    def plan_fix(self, run: Run) -> Planned:
        from dunnage.kinds.repos.drift import plan_fix

        return plan_fix(run)
