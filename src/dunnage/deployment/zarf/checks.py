"""What Zarf decides about a deploy before it begins."""

from __future__ import annotations

from dunnage.archive.package import BuiltPackage
from dunnage.definition.selection import NothingSelected, left_out
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan, Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.open import identify
from dunnage.packager.request import DeployRequest
from dunnage.state.foreign import is_foreign


def nothing_to_deploy(
    package: BuiltPackage, request: DeployRequest, settings: RunSettings
) -> Result | None:
    """The result, if no component is selected. For Zarf that is only a warning."""
    try:
        if settings.acts_as_zarf(package) and not any("/" in each for each in request.components):
            left_out(package.definition.package, request.components, request.layers)
    except NothingSelected as error:
        settings.warn(error.problems[0])
        plan = Plan(deployment=request.name_for(package), package=identify(package), nodes=())
        return Result(plan=plan, nodes=())
    return None


def check_one_namespace(resolver: Resolver) -> None:
    """Refuse a --namespace that would merge several, unless they are deployed so already."""
    for tree in resolver.graph.trees if resolver.request.namespace else ():
        nodes = [n for n in resolver.nodes.values() if n.tree is tree and n.part.namespace]
        namespaces = sorted({node.part.namespace for node in nodes})
        is_merged = all(n.previous and not is_foreign(n.previous.source) for n in nodes)
        if len(namespaces) > 1 and not is_merged:
            raise DunnageError(
                f"--namespace cannot override the {len(namespaces)} namespaces of the package "
                f"{tree.package.definition.package.metadata.name}",
                detail=f"It would merge {', '.join(namespaces)}.",
                remedy="Leave it out, or select only the components of one namespace.",
            )
