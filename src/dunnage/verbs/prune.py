"""`tools registry prune`: delete from the cluster's registry the images that nothing needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Unpack
from urllib.parse import urlsplit

from dunnage.cluster.connect import connect
from dunnage.cluster.zarf.state import CONTENT_REPOSITORY, ZarfState, require_state
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.needed_images import NeededImages, needed_images
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.host import is_loopback
from dunnage.oci import catalog
from dunnage.oci.artifacts import explained
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.manifests import walk
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.protocol.changes import Change
from dunnage.protocol.cluster_registry import open_registry
from dunnage.sources.http import NotFound
from dunnage.verbs.init import approve_setup

_ATTACHED_TO = re.compile(r"sha256-([0-9a-f]{64})")
"""How the tag of a signature, an attestation or a list of referrers starts."""

_Tags = dict[tuple[str, str], list[str]]
"""By repository and digest."""


@explaining_os_errors()
def prune_registry(
    *,
    stores: Sequence[StrPath] = (),
    unshared: bool = False,
    ignore_other_stores: bool = False,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Delete unneeded images. `stores` are read besides the default one and the cluster's."""
    settings = RunSettings.of(options)
    cluster = connect(named_cluster(settings.cluster))
    state = require_state(cluster)
    state.require_whole("prune the registry")
    if not unshared:
        _refuse_shared(state)
    with open_registry(cluster, state, settings.stop, settings.registry()) as connection:

        def survey() -> dict[str, Change]:
            # A deploy records its images before it pushes them, so the registry is read first.
            with explained(f"cannot list the registry {state.registry.address}"):
                held = _held(connection, state.registry.address.rstrip("/").partition("/")[2])
            needed = needed_images(cluster, state, stores, settings)
            if needed.unread and not ignore_other_stores:
                raise _unread(needed.unread)
            kept = _kept(connection, held, needed)
            changes = (_deletion(*key, tags) for key, tags in held.items() if key[1] not in kept)
            return {each.address: each for each in changes}

        planned = survey()
        approval = Approval(confirm, show=show, approve=approve)
        result = approve_setup("registry", cluster, list(planned.values()), approval)
        if planned and not confirm and not planned.keys() <= survey().keys():
            raise DunnageError(
                "the images that are in use changed while the plan waited for approval",
                remedy="Run the command again. Nothing was deleted.",
            )
        for address in planned:
            with explained(f"cannot delete {address}"):
                catalog.delete_manifest(connection, *address.split("@"))
    return result


def _refuse_shared(state: ZarfState) -> None:
    registry = state.registry
    if not (registry.internal or is_loopback(urlsplit(f"//{registry.address}").hostname)):
        raise DunnageError(
            f"cannot tell who else pulls from the external registry {registry.address}",
            detail="All below that address would be deleted, except what this cluster needs.",
            remedy="If this cluster alone uses it, add --unshared.",
        )


def _unread(packages: Sequence[str]) -> DunnageError:
    return DunnageError(
        "cannot tell which images these packages or their rollbacks need",
        detail="\n".join(packages),
        remedy="Name each store with --store, and deploy a whole package over a differential one. "
        "To keep only what they list or run now, add --ignore-other-stores. Nothing was deleted.",
    )


def _held(connection: RegistryConnection, prefix: str) -> _Tags:
    """The tagged images below `prefix`, without the content that runner pods read."""
    paths = [
        path
        for path in catalog.repositories(connection)
        if (not prefix or path.startswith(f"{prefix}/")) and not path.endswith(CONTENT_REPOSITORY)
    ]
    tagged = [(path, tag) for path in paths for tag in catalog.tags(connection, path)]
    digests = together(lambda each: Repository(connection, each[0]).digest_of(each[1]), tagged)
    held: _Tags = {}
    for (path, tag), digest in zip(tagged, digests, strict=True):
        if digest:
            held.setdefault((path, digest), []).append(tag)
    return held


def _kept(connection: RegistryConnection, held: _Tags, needed: NeededImages) -> set[str]:
    """The needed digests, with all that is below them or attached to them."""
    named = {(each.path, each.version) for each in needed.names}
    roots = {
        (path, digest)
        for (path, digest), tags in held.items()
        if digest in needed.digests
        or path in needed.packages
        or any((path, tag) in named for tag in tags)
    }
    roots |= {(each.path, each.digest) for each in needed.names if each.digest}
    kept = set(needed.digests)
    for path, digest in roots:
        with explained(f"cannot read {path}@{digest}"):
            kept.update(_below(Repository(connection, path), digest))
    for path, digest in held.keys() - roots if needed.definitions else ():
        # An index that lacks a manifest must not stop its own deletion.
        with explained(f"cannot read {path}@{digest}"), suppress(NotFound):
            parts = set(_below(Repository(connection, path), digest))
            kept |= parts if parts & needed.definitions else set()
    for (_, digest), tags in held.items():
        if any(found and f"sha256:{found[1]}" in kept for found in map(_ATTACHED_TO.match, tags)):
            kept.add(digest)
    return kept


def _below(repository: Repository, digest: str) -> Iterator[str]:
    """The digests of a manifest and its parts. A package's layers include its images' manifests."""
    if repository.digest_of(digest):
        top = repository.manifest(digest)
        for manifest in walk(top, lambda child: repository.manifest(child.digest)):
            yield from (each.digest for each in (manifest.descriptor, *manifest.blobs()))


def _deletion(path: str, digest: str, tags: list[str]) -> Change:
    reason = f"nothing needs {', '.join(sorted(tags))}"
    return Change(address=f"{path}@{digest}", type="image", action="delete", reason=reason)
