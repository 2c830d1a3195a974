"""What is odd about a deploy, though not wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dunnage.errors import Problem, suggest
from dunnage.kinds.steps import Planned
from dunnage.lifecycle.rollout import Rollout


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
    if forgotten := sorted(earlier - given.keys() - rollout.scopes.withheld.keys()):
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


def _warning(summary: str, remedy: str) -> Problem:
    return Problem(summary, remedy=remedy, severity="warning")
