"""A Package, as the controller has it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from dunnage.cli.views.text import Part, line, moment

if TYPE_CHECKING:
    from dunnage.crd.summary import Managed

_OUTCOMES = {
    "ready": ("is Ready.", "bold green"),
    "awaiting-approval": ("waits for approval.", "bold yellow"),
    "drifted": ("has drifted.", "bold yellow"),
    "suspended": ("is suspended, and takes this up once it is resumed.", "bold yellow"),
}


def outcome_lines(package: Managed) -> Iterator[Text]:
    words, style = _OUTCOMES.get(package.state, ("is with the controller.", "bold"))
    yield line((f"The Package {package.namespace}/{package.name} {words}", style))
    if plan := package.pending_plan:
        yield line(f"Its plan: {plan.summary}. See it with `{package.approve_command}`.")


def managed_facts(package: Managed) -> Iterator[tuple[str, Part]]:
    yield "managed as", f"{package.namespace}/{package.name}; {package.policy}"
    yield "source", package.source
    for each in package.conditions:
        if each.status == "True" or each.type == "Ready":
            first, *rest = f"{each.status}, {each.reason}: {each.message}".strip(": ").splitlines()
            yield each.type, first
            yield from (("", text) for text in rest)
    if plan := package.pending_plan:
        yield "waiting plan", (f"{plan.summary}; see `{package.approve_command}`", "yellow")
        yield "its digest", plan.digest
    yield from (("may exist", (each, "yellow")) for each in package.untracked)
    if package.pod:
        yield "running in", package.pod
    elif package.next_attempt:
        yield "next run", moment(package.next_attempt)
