"""Pinning the blobs that a deployment needs in this machine's content store."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress

from dunnage.archive.content_store import Blob, ContentStore, blob_of
from dunnage.archive.manifest import Carried
from dunnage.deployment.revisions import REVISIONS_WITH_CONTENT, prune_sources
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.sources.builtin_tools import adopt_helper
from dunnage.state.ledger import Ledger
from dunnage.state.records import Desired, NodeRecord


class Pins:
    """One deployment's pins. A blob is pinned before it is added, or another run could free it."""

    def __init__(self, content: ContentStore, owner: str, settings: RunSettings) -> None:
        self._content, self._owner, self._settings = content, owner, settings

    def pin(self, digests: Iterable[str]) -> None:
        self._content.pin(self._owner, digests)

    def add(self, data: bytes) -> Blob:
        self.pin([blob_of([data]).digest])
        return self._content.add_bytes(data)

    def add_helper(self, name: str) -> Carried:
        """Add a program of this machine, such as Helm. Its digests are known only afterwards."""
        while True:
            program = adopt_helper(name, self._content)
            self.pin(digests := [blob.digest for blob in program.files.values()])
            if all(map(self._content.has, digests)):
                return program

    def add_recorded_helpers(self, records: Iterable[NodeRecord]) -> None:
        """Add this machine's Helm, for a plain Zarf package, which bundles none."""
        for name, tool in {t.name: t for each in records for t in each.desired.tools}.items():
            if not all(self._content.has(blob.digest) for blob in tool.files.values()):
                with suppress(DunnageError):
                    adopt_helper(name, self._content)

    def unpack(self, top: PackageTree, digests: Collection[str]) -> None:
        """Pin these blobs, and unpack those that the package has and the content store lacks."""
        self.pin(digests)
        content, package = self._content, top.package
        for tree in top.with_inner():
            if tree.definition_blob.digest in digests:
                content.add_bytes(tree.package.contents.definition)
        offered = set(package.contents.checksums.values()).intersection(digests)
        package.unpack([d for d in offered if not content.has(d)], content, self._settings.emit)

    def unneeded(self, nodes: Iterable[Desired]) -> set[str]:
        """The blobs of these nodes that this run will never read."""
        pod, pushed = self._settings.pod, (b.digest for n in nodes for b in n.entries.values())
        return set(pushed) if pod and pod.pull_only else set()

    def unpin_unused(self, ledger: Ledger, keep: int = REVISIONS_WITH_CONTENT) -> None:
        digests = prune_sources(ledger, keep)
        digests.update(digest for node in ledger.nodes.values() for digest in node.digests())
        self._content.pin(self._owner, digests, replace=True)

    def free_unused(self, ledger: Ledger) -> None:
        self.unpin_unused(ledger)
        self._content.collect()
