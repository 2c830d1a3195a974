"""A deployment's revisions, with what each changed and why it failed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from dunnage.cli.views.notices import STYLES, notice_lines, styled
from dunnage.cli.views.text import columns, headed, line
from dunnage.display import literal, moment, tally
from dunnage.verbs.report.notices import revision_notices
from dunnage.verbs.report.verdicts import state

if TYPE_CHECKING:
    from dunnage.deployment.suggested_commands import Access
    from dunnage.verbs.status import HistoryEntry

_IN_DETAIL, _MOST_RESOURCES, _INDENT = 10, 8, "    "


def history_lines(
    revisions: Sequence[HistoryEntry], access: Access | None = None, *, whole: bool = False
) -> Iterator[Text]:
    """A table, with details under the last rows. Only with `whole` are all resources listed."""
    rows = [
        (
            (f"{each.number}{'*' * each.restorable}", "bold"),
            moment(each.started),
            each.who,
            " ".join((each.verb, *each.arguments)),
            str(each.package),
            each.package.digest[:19],
            styled(state(each.result)),
            tally(each.changes, done=True),
        )
        for each in revisions
    ]
    titles = headed("REVISION", "WHEN", "WHO", "WHAT", "PACKAGE", "DIGEST", "RESULT", "CHANGES")
    head, *table = columns([titles, *rows])
    yield head
    for index, (row, each) in enumerate(zip(table, revisions, strict=True)):
        yield row
        if len(revisions) - index <= _IN_DETAIL:
            yield from _detail_lines(each, None if whole else _MOST_RESOURCES, access or {})
    yield line(("* `dunnage rollback` can go back to it.", "dim"))
    if not whole:
        yield line(("Add a revision's number to see all that it changed.", "dim"))


def _detail_lines(revision: HistoryEntry, most: int | None, access: Access) -> Iterator[Text]:
    if revision.deployment_file:
        yield line(_INDENT, (f"with {revision.deployment_file}", "dim"))
    if details := revision.details:
        for each in details.versions:
            yield line(f"{_INDENT}{each.name}: {each.before or 'none'} → {each.after}")
        for each in details.inputs:
            change = "changed" if each.hidden else f"{literal(each.before)} → {literal(each.after)}"
            yield line(f"{_INDENT}{each.name}: {change}")
        for made in details.resources[:most]:
            action, paths = state(made.action), ", ".join(made.attributes)
            what = f"  {action.word} in {made.node}" + f": {paths}" * bool(paths)
            yield line(
                _INDENT, (f"{action.sign} {made.address}", STYLES[action.tone]), (what, "dim")
            )
        if most and details.resources[most:]:
            yield line(_INDENT, (f"and {len(details.resources) - most} more", "dim"))
    yield from notice_lines(revision_notices(revision, access), _INDENT, named=True)
