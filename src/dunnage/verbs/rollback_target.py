"""Choosing the revision that a rollback deploys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from dunnage.archive.content_store import ContentStore
from dunnage.deployment.revisions import are_alike, recall
from dunnage.errors import DunnageError
from dunnage.state.ledger import Ledger
from dunnage.state.records import Revision

Relation = Callable[[str, str], bool]
"""Between the sources of two revisions."""


def rollback_target(ledger: Ledger, content: ContentStore, number: int | None) -> Revision:
    assert ledger.record is not None
    name, deploys = ledger.name, [each for each in ledger.record.history if each.source]

    @cache
    def layers(source: str) -> set[str]:
        """Empty for all of them."""
        try:
            return set(recall(ledger, content, source)[1].layers)
        except DunnageError:
            return set()  # if it is chosen, the rollback says that its content is gone

    def overlap(one: str, other: str) -> bool:
        return not (layers(one) and layers(other) and layers(one).isdisjoint(layers(other)))

    remedy = f"`dunnage history {name}` lists the revisions."
    if number is None:
        found = default_target(deploys, cache(partial(are_alike, ledger)), overlap)
        summary = f"{name} has no earlier successful deploy that differs from the latest"
        if any(each.verb == "rollback" for each in deploys):
            summary += ", and that no rollback has undone"
            remedy += f" Name one with `dunnage rollback {name} REVISION`."
        latest = deploys[-1] if found else None
        if found and latest and latest.verb == "deploy" and layers(found.source):
            touched = {each.layer for each in ledger.in_order() if each.source == latest.source}
            if left := sorted(touched - layers(found.source)):
                raise DunnageError(
                    f"revision {found.number} did not deploy the layer {', '.join(left)}, so "
                    f"going back to it would undo only part of revision {latest.number}",
                    remedy=f"{remedy} Run `dunnage rollback {name} REVISION` for each layer.",
                )
    else:
        found = next((each for each in deploys if each.number == number), None)
        summary = f"{name} has no deploy with the revision number {number}"
    if found is None:
        raise DunnageError(summary, remedy=remedy)
    return found


def default_target(
    deploys: Sequence[Revision], alike: Relation, overlap: Relation
) -> Revision | None:
    """`deploys` has the rollbacks too, oldest first. `overlap` tells if two share a layer."""
    standing: list[Revision] = []
    for each in deploys:
        if each.verb == "rollback":
            # It undoes what was deployed to its layers since the revision that it goes back to.
            same = [i for i, other in enumerate(standing) if alike(other.source, each.source)]
            if same:
                later = standing[same[-1] + 1 :]
                standing[same[-1] + 1 :] = (r for r in later if not overlap(r.source, each.source))
        standing.append(each)
    if not standing:
        return None
    latest = standing[-1]
    if latest.verb == "rollback" and latest.result != "succeeded":
        # The deploy that it repeats, since components may have been renamed after that one.
        repeated = (r for r in reversed(deploys) if r.verb == "deploy")
        return next((r for r in repeated if alike(r.source, latest.source)), latest)
    earlier = (each for each in reversed(standing) if each.result == "succeeded")
    different = (each for each in earlier if not alike(each.source, latest.source))
    return next((each for each in different if overlap(each.source, latest.source)), None)
