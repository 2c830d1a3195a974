"""The `dependsOn` relations between the Packages of one namespace."""

from __future__ import annotations

import hashlib
import json
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.crd import names
from dunnage.crd.package import PackageResource


@dataclass(frozen=True, slots=True)
class Peer:
    """A Package, as the others see it."""

    needs: tuple[str, ...] = ()
    ready: bool = False
    """It is Ready at its current generation."""
    deleted: bool = False
    outputs: str | None = None
    given: str | None = None
    """The digest of its own dependencies' outputs that it has acted on."""


Peers = Mapping[str, Peer]


def peer_of(package: PackageResource) -> Peer:
    metadata, status = package.metadata, package.status
    ready = status.condition(names.READY)
    return Peer(
        needs=tuple(each.name for each in package.spec.depends_on),
        ready=ready is not None
        and (ready.status, ready.observed_generation) == ("True", metadata.generation),
        deleted=metadata.deletion_timestamp is not None,
        outputs=status.outputs_digest,
        given=status.dependencies_digest,
    )


def outputs_digest(needs: tuple[str, ...], peers: Peers) -> str | None:
    outputs = {name: peers.get(name, Peer()).outputs for name in needs}
    text = json.dumps(outputs, sort_keys=True)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" if needs else None


def not_ready(needs: tuple[str, ...], peers: Peers) -> list[str]:
    """Describe each dependency that has to be waited for."""
    found = []
    for name in needs:
        if (peer := peers.get(name)) is None:
            found.append(f"{name}, which does not exist")
        elif peer.deleted:
            found.append(f"{name}, which is being deleted")
        elif not peer.ready or _about_to_run(peer, peers):
            found.append(f"{name}, which is not Ready")
    return found


def _about_to_run(peer: Peer, peers: Peers) -> bool:
    known = all(name in peers for name in peer.needs)
    return known and peer.given != outputs_digest(peer.needs, peers)


def chain(start: str, end: str, peers: Peers) -> list[str]:
    """Return the shortest dependency path from `start` to `end`. If they are equal, a cycle."""
    ways, seen = deque([[start]]), set()
    while ways:
        way = ways.popleft()
        for name in peers.get(way[-1], Peer()).needs:
            if name == end:
                return [*way, name]
            if name not in seen:
                seen.add(name)
                ways.append([*way, name])
    return []


def dependants(name: str, peers: Peers) -> list[str]:
    """List the Packages to destroy first, except those in a cycle, which would deadlock."""
    return sorted(
        other
        for other, peer in peers.items()
        if name in peer.needs and not (peer.deleted and chain(name, other, peers))
    )
