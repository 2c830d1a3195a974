"""Pushing a managed package, its images and its repositories, with the user's credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from dunnage.archive.checksums import checksums_text
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.names import CHECKSUMS, DEFINITION
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.image_names import ImageName
from dunnage.deployment.plan import plan_node, run_for_each
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.settings import RunSettings
from dunnage.errors import raise_errors
from dunnage.host import is_loopback
from dunnage.oci.packages import RemotePackage, package_reference
from dunnage.oci.publish import push_package
from dunnage.packager.input_mistakes import sensitive_defaults
from dunnage.packager.locate import definition_path
from dunnage.packager.open import open_package, package_in
from dunnage.packager.options import StrPath
from dunnage.packager.publish import blobs_for_pods, unlisted_entries
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import open_verified
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import open_registry, require_pull_access
from dunnage.protocol.steps import Planned


@dataclass(frozen=True)
class PackageToPush:
    package: BuiltPackage
    contents: Contents
    unlisted: dict[str, bytes]
    published: ImageName | None = None
    """With its digest, if it is in a registry that pods can reach."""

    def place(self, state: ZarfState, namespace: str) -> ImageName:
        """Its name in the registry. Each build has its own tag, since old records may need it."""
        host, _, prefix = state.registry.address.rstrip("/").partition("/")
        metadata = self.package.definition.package.metadata
        path = "/".join(filter(None, (prefix, "packages", namespace, metadata.name.rstrip("-"))))
        version = re.sub(r"[^\w.-]|^[.-]", "_", metadata.version, flags=re.ASCII)[:100]
        return ImageName(host, path, f"{version or 'build'}-{self.package.digest[7:19]}")


@contextmanager
def opened(source: StrPath, opening: OpenSettings) -> Iterator[PackageToPush]:
    with ExitStack() as stack:
        if definition_path(source, opening.shasum):
            package = stack.enter_context(open_package(source, opening, to_deploy=True))
            raise_errors(sensitive_defaults(package.definition))  # it goes to a registry
            built = package.contents
            blobs = {k: Blob(digest=v, size=built.size(k)) for k, v in built.checksums.items()}
            unlisted = {DEFINITION: built.definition, CHECKSUMS: checksums_text(blobs)}
            yield PackageToPush(package, built, unlisted)
            return
        stored, verification = stack.enter_context(open_verified(source, opening))
        published = None
        if isinstance(stored, RemotePackage):
            name = package_reference(str(source))
            published = None if is_loopback(name.host) else replace(name, digest=stored.digest)
        package = package_in(source, stored, opening)
        package.verification = verification
        yield PackageToPush(package, stored, unlisted_entries(stored), published)


def publish(
    upload: PackageToPush,
    name: ImageName,
    cluster: Cluster,
    state: ZarfState,
    settings: RunSettings,
) -> ImageName:
    reach = settings.registry()
    require_pull_access(cluster, state, name.path, Stop(), reach)
    with (
        settings.opening.scratch() as scratch,
        open_registry(cluster, state, Stop(), reach) as connection,
    ):
        return push_package(
            upload.contents,
            upload.unlisted,
            name,
            connection=connection,
            scratch=ContentStore(scratch),
            emit=settings.emit,
            for_pods=blobs_for_pods(upload.contents),
        )


def plan_pushes(resolver: Resolver) -> dict[str, Planned]:
    """Plan the nodes that need a push login, which a Package's pod does not have."""
    session = resolver.session
    resolved = {
        name: resolver.resolve(n) for name, n in resolver.nodes.items() if n.part.needs_init
    }
    digests = {digest for each in resolved.values() for digest in each.desired.digests()}
    session.pins.unpack(resolver.graph.top, digests)
    plans = run_for_each(
        session,
        dict.fromkeys(resolved, ()),
        lambda name: plan_node(resolver, resolver.nodes[name], resolved[name]),
    )
    return {name: each for name, each in plans.items() if each.plan.changes}


def push(resolver: Resolver, plans: dict[str, Planned]) -> None:
    """Apply those plans, and write no record. The pod finds the content pushed, and records it."""

    def apply(name: str) -> None:
        node = resolver.nodes[name]
        step = resolver.step("apply", node, resolver.resolve(node), planned=plans[name])
        resolver.session.steps.run_or_raise(step)

    run_for_each(resolver.session, dict.fromkeys(plans, ()), apply)
