"""What a deploy or a removal began and did not finish, as far as the records tell."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.definition.selection import matching_parts, may_match_nothing
from dunnage.errors import Problem
from dunnage.state.records import DeploymentRecord


def unfinished_work(
    record: DeploymentRecord | None, components: Sequence[str] = (), layers: Sequence[str] = ()
) -> tuple[Problem, ...]:
    """Report an unfinished deploy or removal of these components and layers."""
    if record is None:
        return ()
    pending = [name for name, layer in record.pending.items() if not layers or layer in layers]
    wanted = matching_parts(may_match_nothing(components), pending)
    pending = [name for name in pending if name in wanted]
    if pending:
        summary = f"a deploy did not finish: it has yet to apply {', '.join(pending)}"
        return (Problem(summary, remedy="Run that deploy again, or roll back."),)
    last = next((each for each in reversed(record.history) if each.verb != "fix"), None)
    if last and last.result != "succeeded" and not (components or layers):
        summary = f"the last {last.verb}, revision {last.number}, did not finish"
        return (Problem(summary, remedy="Run it again, or deploy."),)
    return ()
