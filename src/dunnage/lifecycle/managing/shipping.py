"""What a hand-over sends with the user's rights: the package, its images and its repositories."""

from __future__ import annotations

import ipaddress
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from dunnage.archive.checksums import checksums_text
from dunnage.archive.content import Blob, ContentStore
from dunnage.archive.names import CHECKSUMS, DEFINITION
from dunnage.archive.package import BuiltPackage, Contents
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf_state import ZarfState
from dunnage.definition.image_names import ImageName
from dunnage.errors import raise_errors
from dunnage.events import ignore
from dunnage.kinds.images.reaching import open_registry, require_pull_access
from dunnage.kinds.steps import Planned
from dunnage.lifecycle.authoring.mistakes import sensitive_defaults
from dunnage.lifecycle.handling.locating import definition_path
from dunnage.lifecycle.handling.packages import open_package, package_in
from dunnage.lifecycle.handling.publishing import unlisted_entries
from dunnage.lifecycle.handling.trusting import verified
from dunnage.lifecycle.managing.installing import reach_of
from dunnage.lifecycle.options import PackageOptions, StrPath
from dunnage.lifecycle.planning import gather, plan_node
from dunnage.lifecycle.rollout import Rollout
from dunnage.process.stop import Stop
from dunnage.sources.oci.packages import RemotePackage, package_reference
from dunnage.sources.oci.publishing import push_package


@dataclass(frozen=True)
class Parcel:
    package: BuiltPackage
    contents: Contents
    unlisted: dict[str, bytes]
    published: ImageName | None = None
    """With its digest, if it is in a registry that pods can reach."""

    def place(self, state: ZarfState, namespace: str) -> ImageName:
        """Each build has a tag of its own, since records may need it after an upgrade."""
        host, _, prefix = state.registry.address.rstrip("/").partition("/")
        metadata = self.package.definition.package.metadata
        path = "/".join(filter(None, (prefix, "packages", namespace, metadata.name.rstrip("-"))))
        version = re.sub(r"[^\w.-]|^[.-]", "_", metadata.version, flags=re.ASCII)[:100]
        return ImageName(host, path, f"{version or 'build'}-{self.package.digest[7:19]}")


@contextmanager
def opened(source: StrPath, options: PackageOptions) -> Iterator[Parcel]:
    with ExitStack() as stack:
        if definition_path(source, options.get("shasum")):
            package = stack.enter_context(open_package(source, options))
            raise_errors(sensitive_defaults(package.definition))  # it goes to a registry
            built = package.contents
            blobs = {k: Blob(digest=v, size=built.size(k)) for k, v in built.checksums.items()}
            unlisted = {DEFINITION: built.definition, CHECKSUMS: checksums_text(blobs)}
            yield Parcel(package, built, unlisted)
            return
        stored, verification = stack.enter_context(verified(source, options))
        published = None
        if isinstance(stored, RemotePackage):
            name = package_reference(str(source))
            published = None if _is_here(name.host) else replace(name, digest=stored.digest)
        package = package_in(source, stored, options)
        package.verification = verification
        yield Parcel(package, stored, unlisted_entries(stored), published)


def publish(
    parcel: Parcel, name: ImageName, cluster: Cluster, state: ZarfState, options: PackageOptions
) -> ImageName:
    reach = reach_of(options)
    require_pull_access(cluster, state, name.path, Stop(), reach)
    with (
        tempfile.TemporaryDirectory(dir=reach.tmpdir, prefix="dunnage-") as folder,
        open_registry(cluster, state, Stop(), reach) as connection,
    ):
        return push_package(
            parcel.contents,
            parcel.unlisted,
            name,
            connection=connection,
            scratch=ContentStore(Path(folder)),
            emit=options.get("on_event", ignore),
        )


def plan_pushes(rollout: Rollout) -> dict[str, Planned]:
    """Of the nodes that need a push login, which a Package's pod does not have."""
    session = rollout.session
    resolved = {name: rollout.resolve(n) for name, n in rollout.nodes.items() if n.part.needs_init}
    digests = {digest for each in resolved.values() for digest in each.desired.digests()}
    session.keep(digests)
    for member in rollout.layout.members:
        if member.definition_blob.digest in digests:
            session.content.add_bytes(member.package.contents.definition)
    lacking = [digest for digest in digests if not session.content.has(digest)]
    rollout.package.unpack(lacking, session.content, session.emit)
    plans = gather(
        session,
        dict.fromkeys(resolved, ()),
        lambda name: plan_node(rollout, rollout.nodes[name], resolved[name]),
    )
    return {name: each for name, each in plans.items() if each.plan.changes}


def push(rollout: Rollout, plans: dict[str, Planned]) -> None:
    """No record is written. The pod finds them there, and writes its own."""

    def apply(name: str) -> None:
        node = rollout.nodes[name]
        step = rollout.step("apply", node, rollout.resolve(node), planned=plans[name])
        rollout.session.run_or_raise(step)

    gather(rollout.session, dict.fromkeys(plans, ()), apply)


def _is_here(host: str) -> bool:
    name = urlsplit(f"//{host}").hostname or ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
