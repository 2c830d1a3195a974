"""Which of the bundled programs a node runs with."""

from __future__ import annotations

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import Carried
from dunnage.archive.package import BuiltPackage
from dunnage.deployment.graph import Node
from dunnage.deployment.pins import Pins
from dunnage.errors import DunnageError
from dunnage.protocol.capabilities import tools_of
from dunnage.protocol.registry import kind_named
from dunnage.state.records import Desired


class NodeTools:
    def __init__(self, package: BuiltPackage, content: ContentStore, pins: Pins) -> None:
        self._package, self._content, self._pins = package, content, pins
        self._helpers: dict[str, Carried] = {}

    def inherited(self, node: Node, desired: Desired) -> tuple[Carried, ...]:
        """The providers that this version drops, which are still needed to destroy resources."""
        if node.previous is None:
            return ()
        now = {each.name for each in desired.packed.carried}
        before = (*node.previous.inherited, *node.previous.desired.packed.carried)
        return tuple(
            each
            for each in before
            if each.name not in now
            and all(self._content.has(blob.digest) for blob in each.files.values())
        )

    def pods_platform(self, node: Node) -> str:
        package = node.tree.package
        platform = f"linux/{package.definition.package.build.architecture or host.architecture()}"
        if node.part.packed.carried and not for_platform(platform, node.part.packed.carried):
            raise DunnageError(
                f"the package has no programs for {platform}, which its pods need",
                remedy=f"Add {platform} to 'platforms' in its definition, and create it again.",
            )
        return platform

    def tools(self, node: Node, platform: str) -> tuple[Carried, ...]:
        """Its package's tools, and missing helpers from an outer package or this machine."""
        tree = node.tree
        tools = {tool.name: tool for tool in for_platform(platform, tree.package.manifest.tools)}
        block = tree.package.definition.blocks[node.component.name][node.kind]
        for name in sorted(set(tools_of(kind_named(node.kind), block)) - tools.keys()):
            if name not in self._helpers:
                carried = for_platform(platform, tuple(self._package.manifest.carried()))
                found = next((t for t in carried if (t.role, t.name) == ("tool", name)), None)
                self._helpers[name] = found or self._pins.add_helper(name)
            tools[name] = self._helpers[name]
        return tuple(tools.values())


def for_platform(platform: str, programs: tuple[Carried, ...]) -> tuple[Carried, ...]:
    return tuple(each for each in programs if each.platform == platform)


def check_platform(package: BuiltPackage) -> None:
    manifest, here = package.manifest, host.this_platform()
    if here not in manifest.platforms and manifest.carried():
        raise DunnageError(
            f"the package has programs for {', '.join(manifest.platforms)}, and this is {here}",
            remedy=f"Add {here} to 'platforms' in its definition, and create it again.",
        )
