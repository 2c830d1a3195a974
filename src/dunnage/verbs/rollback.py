"""`rollback` and `clean`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import Unpack, cast

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.open import open_session
from dunnage.deployment.orphaned_pods import CLEANING
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Result
from dunnage.deployment.revisions import REVISIONS_WITH_CONTENT, recall
from dunnage.deployment.session import Session
from dunnage.deployment.stores.locate import named_store, owner_name
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import Warned, ignore
from dunnage.packager.nested import PackageTree
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.deployments import deployment_names
from dunnage.state.stores.base import Locked
from dunnage.verbs.deploy import execute_plan
from dunnage.verbs.rollback_target import rollback_target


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
    as_it_was = cast("Options", {**options, "reset_inputs": True})
    with open_session(name, "dunnage rollback", as_it_was, existing=True) as session:
        ledger = session.ledger
        target = rollback_target(ledger, session.content, revision)
        package, request = recall(ledger, session.content, target.source)
        passed = tuple(dict.fromkeys([*request.pass_env, *pass_env]))
        request = request.model_copy(update={"prune": prune, "pass_env": passed})
        resolver = Resolver(session, package, request, renames_since(session, target.source))
        recorded = next(filter(None, map(cluster_of, ledger.in_order())), None)
        resolver.prepare(recorded and session.reach(recorded))
        go_on = options.get("ignore_untracked", False)
        approval = Approval(confirm, allow_destroy, show, approve, go_on)
        return execute_plan(resolver, approval, verb="rollback")


@explaining_os_errors()
def clean(*, keep: int = REVISIONS_WITH_CONTENT, **options: Unpack[Options]) -> int:
    """Free what only older revisions and abandoned plans use. Return the bytes freed."""
    store, home = named_store(options), host.home_folder()
    content = ContentStore(home / "content")
    owners = {path.name for path in (content.root / "pins").glob("[!.]*")}
    names = {owner.partition(".")[0] for owner in owners}
    ours = {name for name in names if owner_name(name, store) in owners}
    for name in sorted(ours | set(deployment_names(store))):
        try:
            with open_session(name, CLEANING, options) as session:
                session.unpin_unused(keep)
        except Interrupted:
            raise
        except Locked:
            continue  # its run sees to that
        except DunnageError as error:
            summary = f"all that {name} has used is kept"
            warning = Problem(summary, error.problems[0].summary, severity="warning")
            options.get("on_event", ignore)(Warned(problem=warning))
    return content.collect()


def renames_since(session: Session, since: str) -> list[tuple[str, str]]:
    """An old package cannot say what its components became, and must not make them again."""
    ledger, renames = session.ledger, list[tuple[str, str]]()
    assert ledger.record is not None
    later = dropwhile(lambda key: key != since, (each.source for each in ledger.record.history))
    for source in dict.fromkeys(key for key in later if key and key != since):
        with suppress(DunnageError):  # its content has been freed
            renames += _renames_in(PackageTree(recall(ledger, session.content, source)[0]))
    return renames


def _renames_in(member: PackageTree) -> Iterator[tuple[str, str]]:
    for component in member.components.values():
        if component.moved_from:
            yield member.prefix + component.moved_from, component.name
        if inner := member.inner(component):
            yield from _renames_in(inner)
