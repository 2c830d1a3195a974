"""What is odd about a deploy, though not wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dunnage.errors import Problem, suggest
from dunnage.kinds.steps import Planned
from dunnage.lifecycle.nodes import Node
from dunnage.lifecycle.rollout import Rollout
from dunnage.sources.binaries import Bytes, mapped

_MENTIONS = (b"ZARF_VAR_", b"TF_VAR_", b"Variables.")


def cautions(rollout: Rollout) -> Iterator[Problem]:
    ledger, layout, given = rollout.session.ledger, rollout.layout, rollout.request.variables
    reads = [node.part.variables for node in layout.nodes.values() if node.member is layout.top]
    if None not in reads:
        known = {each.name for each in rollout.package.definition.package.variables}
        known.update(name for names in reads for name in names or ())
        for name in sorted(given.keys() - known):
            yield _warning(f"nothing uses --set {name}", suggest(name, known, noun="variables"))
    record = ledger.record
    if record and record.package.name != rollout.id.name:
        yield _warning(
            f"{record.name} holds the package {record.package.name}, not {rollout.id.name}",
            "If this is meant to be a separate deployment, choose another --name.",
        )
    by_layer = record.set_by_layer if record else {}
    earlier = {name for node in rollout.nodes.values() for name in by_layer.get(node.layer, ())}
    earlier -= {*given, *rollout.scopes.withheld}
    elsewhere = _read_only_elsewhere(rollout, earlier) if earlier and rollout.left_out else set()
    if forgotten := sorted(earlier - elsewhere):
        yield _warning(
            f"the last deploy was given {', '.join(forgotten)} with --set, and this one is not",
            "Defaults apply again. Repeat --set to keep the earlier values.",
        )
    for slot in sorted(set(ledger.unclaimed) - {node.slot for node in layout.nodes.values()}):
        yield _warning(
            f"state was imported for '{slot}', and the package has no such component",
            f"{suggest(slot, layout.nodes, noun='components')} Import it under that name.",
        )


def left_behind(rollout: Rollout, plans: Mapping[str, Planned]) -> Iterator[Problem]:
    """Deployed components that are not selected, and that use outputs which are to change."""
    changing = {rollout.nodes[n].slot: n for n, each in plans.items() if each.plan.outputs}
    for node in rollout.layout.nodes.values():
        uses = node.previous.uses if node.previous and node.name not in plans else ()
        for used in (changing[slot] for slot in uses if slot in changing):
            yield _warning(
                f"{node.owner} uses {used}, whose outputs change, and is not selected",
                f"It keeps the old values until {node.owner} is deployed again.",
            )


def _read_only_elsewhere(rollout: Rollout, names: set[str]) -> set[str]:
    """Those that a component outside this deploy reads, and that none within it mentions."""
    top, inside, outside = rollout.layout.top, set[str](), set[str]()
    for node in rollout.layout.nodes.values():
        read = inside if node.name in rollout.nodes else outside
        read.update(top.links.variables.get(node.name.partition("/")[0], ()))
        if node.member is not top:
            continue
        if node.part.variables is not None:
            read.update(node.part.variables)
        else:
            read.update(_in_templates(rollout, node, names))
    return outside - inside


def _in_templates(rollout: Rollout, node: Node, names: set[str]) -> set[str]:
    """A template may read any variable, so its settings and its files are searched."""

    def named_in(data: Bytes) -> set[str]:
        forms = ((name, form + name.encode()) for name in names for form in _MENTIONS)
        return {name for name, text in forms if data.find(text) >= 0}

    found, content = named_in(repr(node.part.settings).encode()), rollout.session.content
    tar = rollout.package.component_tar(node.component.name)
    if tar and node.name in rollout.nodes and content.has(tar.digest):
        with mapped(content.path(tar.digest)) as data:
            found |= named_in(data)
    return found


def _warning(summary: str, remedy: str) -> Problem:
    return Problem(summary, remedy=remedy, severity="warning")
