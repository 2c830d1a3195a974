"""Which engines and providers a deploy would run in another version than the last one did."""

from __future__ import annotations

from collections.abc import Iterable

from dunnage.archive.manifest import Carried
from dunnage.deployment.graph import Node
from dunnage.deployment.results import ProgramChange


def changed_programs(nodes: Iterable[Node]) -> tuple[ProgramChange, ...]:
    """A newer one may rewrite the state for good, even where no resource changes."""
    users: dict[tuple[str, str, str], list[str]] = {}
    for node in nodes:
        before = _versions(node.previous.desired.packed.carried if node.previous else ())
        for name, version in _versions(node.part.packed.carried).items():
            if before.get(name, version) != version:
                users.setdefault((name, before[name], version), []).append(node.name)
    return tuple(
        ProgramChange(name=name, before=before, after=after, nodes=tuple(names))
        for (name, before, after), names in sorted(users.items())
    )


def _versions(programs: Iterable[Carried]) -> dict[str, str]:
    versions = {}
    for each in programs:
        if each.role == "engine":
            versions["engine"] = f"{each.name} {each.version}"
        else:  # with no host in its name, a provider stays the same one under the other engine
            versions[f"{each.role} {each.name.split('/', 1)[-1]}"] = each.version
    return versions
