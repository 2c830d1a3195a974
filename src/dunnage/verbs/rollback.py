"""`rollback`: deploying an earlier revision again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Unpack

from dunnage.archive.content_store import ContentStore
from dunnage.deployment.apply import execute_plan
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.open import open_session
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Result
from dunnage.deployment.revisions import are_alike, load_revision, renames_since
from dunnage.deployment.selection_checks import left_by_rollback
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.ledger import Ledger
from dunnage.state.records import Revision

Relation = Callable[[str, str], bool]
"""Between the sources of two revisions."""


@explaining_os_errors()
def rollback(
    name: str,
    revision: int | None = None,
    *,
    prune: bool = False,
    pass_env: Sequence[str] = (),
    confirm: bool = False,
    allow_destroy: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Deploy an earlier revision's package again, with its flags, through a normal plan.

    Without `revision`, it resumes a rollback that did not finish. Otherwise it goes to the last
    successful deploy that differs from the latest, and that no rollback has undone.
    """
    settings = RunSettings.of(options)
    settings = replace(settings, inputs=replace(settings.inputs, reset_inputs=True))
    with open_session(name, "dunnage rollback", settings, existing=True) as session:
        ledger = session.ledger
        target = rollback_target(ledger, session.content, revision)
        package, request = load_revision(ledger, session.content, target.source)
        passed = tuple(dict.fromkeys([*request.pass_env, *pass_env]))
        request = request.model_copy(update={"prune": prune, "pass_env": passed})
        renames = renames_since(ledger, session.content, target.source)
        resolver = Resolver(session, package, request, renames)
        recorded = next(filter(None, map(cluster_of, ledger.in_order())), None)
        cluster = recorded and session.clusters.reach(recorded)
        resolver.ephemeral.check_given(resolver.request)
        raise_errors(left_by_rollback(resolver) if revision is None else ())
        resolver.prepare(cluster)
        session.policies.keep_deployed()
        approval = Approval(confirm, allow_destroy, show, approve, settings.skip.ignore_untracked)
        return execute_plan(resolver, approval, verb="rollback")


def rollback_target(ledger: Ledger, content: ContentStore, number: int | None) -> Revision:
    name, deploys = ledger.name, [each for each in ledger.history if each.source]

    @cache
    def layers(source: str) -> set[str]:
        """Empty for all of them."""
        try:
            return set(load_revision(ledger, content, source)[1].layers)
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
    """Choose among deploys and rollbacks, oldest first. `overlap` tells if two share a layer."""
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
    whole = (each for each in reversed(standing) if not (each.details and each.details.partial))
    earlier = (each for each in whole if each.result == "succeeded")
    different = (each for each in earlier if not alike(each.source, latest.source))
    return next((each for each in different if overlap(each.source, latest.source)), None)
