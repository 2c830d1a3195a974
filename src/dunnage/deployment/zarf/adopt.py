"""Making node records of the components that Zarf's Secret lists."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import host
from dunnage.archive.assemble import Assembly
from dunnage.archive.content_store import ContentStore, blob_of
from dunnage.archive.manifest import Carried, Packed
from dunnage.cluster.target import ClusterTarget
from dunnage.cluster.zarf.package_secret import PackageSecret
from dunnage.definition.built_definition import built_document, parse_foreign
from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.deployment.zarf_secret import INSTALLED, release_of
from dunnage.protocol.capabilities import AdoptedPart, AdoptsFromZarf, ZarfComponent
from dunnage.protocol.kind import ExpandContext
from dunnage.protocol.registry import block_models, kinds
from dunnage.state.ledger import Ledger
from dunnage.state.records import INVENTORY, Context, Desired, NodeRecord, Revision

if TYPE_CHECKING:
    from dunnage.deployment.pins import Pins

_STATUSES = {"Failed": "failed", "Deploying": "pending", "Removing": "removing"}


class Adoption:
    def __init__(
        self, ledger: Ledger, secret: PackageSecret, cluster: ClusterTarget, pins: Pins | None
    ) -> None:
        self._ledger, self._record, self._cluster, self._pins = ledger, secret.record, cluster, pins
        data, self._package = secret.record["data"], secret.package
        text = dump_yaml(data).encode()
        self._contents = Assembly("", text, {}, ContentStore(host.home_folder() / "content"))
        self._blob = pins.add(text) if pins else blob_of([text])
        self._definition = _for_removal(secret.record["name"], data)
        self._written = {each["name"]: each for each in data["components"]}
        self._tools: dict[str, Carried] = {}

    def records(self, entry: dict[str, Any], revision: Revision) -> Iterator[NodeRecord]:
        """The nodes of one of the Secret's `deployedComponents`, which `revision` deployed."""
        component, package = entry["name"], self._definition.package
        access = (each.state_access for each in package.components if each.name == component)
        context = Context(
            package=self._package,
            component=component,
            definition=self._blob,
            folder=str(Path.cwd()),
            cluster=self._cluster,
            connected=self._record.get("packageConnectivity") == "connected",
            namespace=self._record.get("namespaceOverride", ""),
            as_zarf=True,
            state_access=next(access, ()),
        )
        before = self._ledger.by_name()
        for position, (kind, adopted) in enumerate(self._parts(entry)):
            part, name = adopted.part, f"{component}/{adopted.part.name}"
            tools = tuple(self._tool(each, self._pins) for each in adopted.tools if self._pins)
            yield NodeRecord(
                name=name,
                slot=before[name].slot if name in before else self._ledger.free_slot(name),
                component=component,
                owner=component,
                kind=kind,
                layer=package.layers[0],
                position=position,
                status=_STATUSES.get(entry.get("status", ""), "deployed"),
                updated=revision.started,
                package=revision.package,
                source=revision.source,
                desired=Desired(settings=part.settings, context=context, tools=tools),
                fleeting=part.fleeting,
                handles_failure=part.handles_failure,
                in_cluster=part.needs_cluster,
                facts=self._inventory(adopted) | adopted.facts,
            )

    def _parts(self, entry: dict[str, Any]) -> list[tuple[str, AdoptedPart]]:
        name = entry["name"]
        deployed = ZarfComponent(self._package, self._written.get(name, {}), entry[INSTALLED])
        blocks = self._definition.blocks.get(name, {})
        context = ExpandContext(name, Packed(), self._contents)
        parts = [
            (key, each)
            for key, kind in _adopting_kinds().items()
            for each in kind.adopted_parts(blocks.get(key), deployed, context)
        ]
        return sorted(parts, key=lambda each: each[1].part.stage)

    def _inventory(self, adopted: AdoptedPart) -> dict[str, Any]:
        """What the records knew of the same release, such as the objects never to be deleted."""
        releases = set(map(release_of, adopted.facts.get(INSTALLED, ())))
        for node in self._ledger.nodes.values():
            same = releases.intersection(map(release_of, node.facts.get(INSTALLED, ())))
            if same and INVENTORY in node.facts:
                return {INVENTORY: node.facts[INVENTORY]}
        return {}

    def _tool(self, name: str, pins: Pins) -> Carried:
        if name not in self._tools:
            self._tools[name] = pins.add_helper(name)
        return self._tools[name]


def _for_removal(name: str, data: dict[str, Any]) -> Definition:
    """A definition with only what a removal reads, so that no other key can make it fail."""
    components = [
        {
            "name": each["name"],
            "stateAccess": each.get("stateAccess"),
            **{key: kind.removal_block(each.get(key)) for key, kind in _adopting_kinds().items()},
        }
        for each in data["components"]
    ]
    metadata = {"name": name, "version": data["metadata"].get("version")}
    outline = {"kind": "ZarfPackageConfig", "metadata": metadata, "components": components}
    document = built_document(dump_yaml(outline), f"the Secret zarf-package-{name}")
    return parse_foreign(document, blocks=block_models())


def _adopting_kinds() -> dict[str, AdoptsFromZarf]:
    return {key: kind for key, kind in kinds().items() if isinstance(kind, AdoptsFromZarf)}
