"""`--package`: giving a machine the code and programs that another deployed with."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from dunnage.errors import DunnageError
from dunnage.lifecycle.members import Member
from dunnage.lifecycle.options import PackageOptions, StrPath
from dunnage.lifecycle.packages import open_package
from dunnage.lifecycle.recall import kept_digests
from dunnage.sources.helpers import adopt_helper

if TYPE_CHECKING:
    from dunnage.lifecycle.session import Session


def bring(session: Session, source: StrPath) -> None:
    """Only what the records name by digest is taken, so the package needs no other proof."""
    content, records = session.content, session.ledger.in_order()
    wanted = kept_digests(session.ledger).union(*(each.digests() for each in records))
    session.keep(wanted)
    if all(map(content.has, wanted)):
        return
    with open_package(source, cast("PackageOptions", session.options)) as package:
        members = Member(package).with_inner()
        for member in (each for each in members if each.definition_blob.digest in wanted):
            content.add_bytes(member.package.contents.definition)
        offered = wanted.intersection(package.contents.checksums.values())
        package.unpack([each for each in offered if not content.has(each)], content, session.emit)
    # A plain Zarf package carries no Helm, so the deploy took that of its machine.
    tools = {tool.name: tool for record in records for tool in record.desired.tools}
    for name, tool in tools.items():
        if not all(content.has(blob.digest) for blob in tool.files.values()):
            with suppress(DunnageError):
                adopt_helper(name, content)
