"""`package mirror-resources`: push a package's images and repositories, and deploy nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Unpack
from urllib.parse import urlsplit

from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.port_forward import SERVICE_HOST
from dunnage.cluster.zarf.state import DEFAULT_USERS, ZarfState, require_state
from dunnage.definition.models import Component
from dunnage.definition.selection import runs_here
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.packager.nested import PackageTree
from dunnage.packager.offline import OfflinePackage, chosen
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import OpenSettings
from dunnage.protocol.kind import Stage
from dunnage.protocol.offline import Mirrors, Servers

_ROLES = {Stage.IMAGES: "registry", Stage.REPOS: "git"}


@explaining_os_errors()
def mirror(
    source: StrPath,
    servers: Mapping[str, Mapping[str, str]],
    *,
    checksum_tags: bool = True,
    **options: Unpack[PackageOptions],
) -> list[str]:
    """Push to the `registry`, to `git` or to both, and return the names that were pushed.

    Each of `servers` has the fields of its section in `zarf-state`. One with no `address` is the
    cluster's.
    """
    settings = OpenSettings.of(options)

    @cache
    def cluster() -> Cluster:
        return connect(locate([str(options.get("kubeconfig") or "")], options.get("context")))

    @cache
    def destination(role: str) -> Servers:
        if not (address := servers[role].get("address")):
            state = require_state(cluster())
            return Servers(state, cluster(), checksum_tags)
        host = urlsplit(address if role == "git" else f"//{address}").hostname or ""
        in_cluster = cluster() if SERVICE_HOST.fullmatch(host) else None
        return Servers(_state_of(role, servers[role]), in_cluster, checksum_tags)

    pushed: list[str] = []
    with open_package(source, settings, to_read=True) as package, settings.scratch() as scratch:
        top, fetcher = PackageTree(package), settings.fetcher(scratch)
        selected = chosen(package.definition, options.get("components", ()))
        work = [
            (tree, component, kind, part, destination(_ROLES[Stage(part.stage)]))
            for tree, component in _with_nested(top, selected)
            for kind, part in tree.parts(component)
            if isinstance(kind, Mirrors) and _ROLES[Stage(part.stage)] in servers
        ]
        for tree, component, kind, part, target in work:
            built = tree.package
            built.contents.unpack(part.entries, fetcher.content, settings.emit)
            block = built.definition.blocks[component.name][kind.key]
            offline = OfflinePackage(built.definition, built, options, fetcher)
            with offline.run(component, kind, block, part.settings) as run:
                run.redactor.add(target.state.secrets())
                pushed += kind.mirror(run, target)
    if not pushed:
        settings.emit(Warned(problem=Problem("there is nothing to mirror", severity="warning")))
    return list(dict.fromkeys(pushed))


def _with_nested(
    tree: PackageTree, components: list[Component]
) -> Iterator[tuple[PackageTree, Component]]:
    for component in filter(runs_here, components):
        yield tree, component
        if inner := tree.inner(component):
            yield from _with_nested(inner, list(inner.components.values()))


def _state_of(role: str, given: Mapping[str, str]) -> ZarfState:
    address = given["address"].rstrip("/")
    if "@" in address or ("://" in address) != (role == "git"):
        form = "http[s]://HOST[:PORT][/PATH]" if role == "git" else "HOST[:PORT][/PATH]"
        raise DunnageError(
            f"--{role}-url is not valid", remedy=f"Write {form}, and give the login by itself."
        )
    # With no password, a registry gets the login that `docker login` has stored.
    user = DEFAULT_USERS[role][0] if role == "git" or given.get("pushPassword") else ""
    section = {"pushUsername": user, **given, "address": address}
    return ZarfState.model_validate({"gitServer" if role == "git" else "registryInfo": section})
