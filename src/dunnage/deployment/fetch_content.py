"""`--package`: giving a machine the code and programs that another deployed with."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from dunnage.archive.package import BuiltPackage
from dunnage.deployment.revisions import kept_digests
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath
from dunnage.sources.builtin_tools import adopt_helper
from dunnage.state.records import NodeRecord

if TYPE_CHECKING:
    from dunnage.deployment.session import Session


def bring(session: Session, source: StrPath) -> None:
    """Only what the records name by digest is taken, so the package needs no other proof."""
    content, records = session.content, session.ledger.in_order()
    wanted = kept_digests(session.ledger).union(*(each.digests() for each in records))
    session.keep(wanted)
    if all(map(content.has, wanted)):
        return
    with open_package(source, cast("PackageOptions", session.options)) as package:
        take(session, package, wanted)
    adopt_helpers(session, records)


def adopt_helpers(session: Session, records: Iterable[NodeRecord]) -> None:
    """A plain Zarf package carries no Helm, so the deploy took that of its machine."""
    content = session.content
    tools = {tool.name: tool for record in records for tool in record.desired.tools}
    for name, tool in tools.items():
        if not all(content.has(blob.digest) for blob in tool.files.values()):
            with suppress(DunnageError):
                adopt_helper(name, content)


def bring_the_way_in(session: Session, package: BuiltPackage | None) -> None:
    """Entering its cluster may take a carried program, or a plan that renews a token."""
    ledger, layers = session.ledger, cast("PackageOptions", session.options).get("layers")
    if source := session.options.get("package"):
        bring(session, source)
    elif package:
        below = (ledger.nodes[slot] for slot in ledger.foundation())
        used = (each for each in below if each.provides or not layers or each.layer in layers)
        session.keep(wanted := {digest for each in used for digest in each.digests()})
        take(session, package, wanted)


def take(session: Session, package: BuiltPackage, wanted: set[str]) -> None:
    content = session.content
    lacking = {digest for digest in wanted if not content.has(digest)}
    for member in PackageTree(package).with_inner():
        if member.definition_blob.digest in lacking:
            content.add_bytes(member.package.contents.definition)
    offered = lacking.intersection(package.contents.checksums.values())
    package.unpack([each for each in offered if not content.has(each)], content, session.emit)
