"""`--package`: giving a machine the code and programs that another deployed with."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from dunnage.archive.content_store import ContentStore
from dunnage.archive.package import BuiltPackage
from dunnage.deployment.revisions import kept_digests
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import open_package
from dunnage.packager.options import StrPath
from dunnage.sources.builtin_tools import adopt_helper
from dunnage.state.records import NodeRecord


def fetch_recorded(session: Session, source: StrPath) -> None:
    """Only what the records name by digest is taken, so the package needs no other proof."""
    content, records = session.content, session.ledger.in_order()
    wanted = kept_digests(session.ledger).union(*(each.digests() for each in records))
    session.pins.pin(wanted)
    if all(map(content.has, wanted)):
        return
    with open_package(source, session.settings.opening) as package:
        session.pins.unpack(PackageTree(package), wanted)
    adopt_helpers(content, records)


def adopt_helpers(content: ContentStore, records: Iterable[NodeRecord]) -> None:
    """A plain Zarf package carries no Helm, so the deploy took that of its machine."""
    tools = {tool.name: tool for record in records for tool in record.desired.tools}
    for name, tool in tools.items():
        if not all(content.has(blob.digest) for blob in tool.files.values()):
            with suppress(DunnageError):
                adopt_helper(name, content)


def fetch_for_cluster_access(session: Session, package: BuiltPackage | None) -> None:
    """Entering its cluster may take a carried program, or a plan that renews a token."""
    ledger, layers = session.ledger, session.settings.layers
    if source := session.settings.package:
        fetch_recorded(session, source)
    elif package:
        below = (ledger.nodes[slot] for slot in ledger.foundation())
        used = (each for each in below if each.provides or not layers or each.layer in layers)
        session.pins.unpack(PackageTree(package), {d for each in used for d in each.digests()})
