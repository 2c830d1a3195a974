"""Getting approval for a plan, by a flag or at a prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dunnage.deployment.results import Plan
from dunnage.errors import DunnageError
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses, describe, needing_permission, some_of

Show = Callable[[Plan], None]
Approve = Callable[[str], bool]
"""Asks the user a yes-or-no question."""

_AGAIN = "Run the command again with {}, or on a terminal."
_UNCHANGED = "Nothing was changed."


class Postponed(DunnageError):
    """A late plan has to wait for approval. Its node is left as it is, and has not failed."""


@dataclass(frozen=True)
class Approval:
    confirm: bool = False
    allow_destroy: bool = False
    show: Show | None = None
    approve: Approve | None = None
    ignore_untracked: bool = False
    _accepted: set[tuple[str, str]] = field(default_factory=set, init=False, compare=False)

    def of_plan(self, plan: Plan) -> None:
        """Approve the plan of a deploy, a rollback or a removal, before the first change."""
        self._present(plan)
        losses = [] if plan.destroy or self.allow_destroy else data_losses(changes_in(plan))
        if plan.has_changes and not self.confirm:
            question = "Destroy all this?" if plan.destroy else "Apply this plan?"
            flags = "--confirm and --allow-destroy" if losses else "--confirm"
            detail = f"{describe(losses)}\n{_UNCHANGED}".lstrip("\n")
            ask(self.approve, question, "the plan", _AGAIN.format(flags), detail)
        if losses:
            self._ask_to_destroy(losses, "Go on?", _UNCHANGED)

    def of_fix(self, plan: Plan) -> None:
        """Approve a fix. It often runs unattended, so its plan does not count as reviewed."""
        self._present(plan)
        if (destroys := needing_permission(changes_in(plan))) and not self.allow_destroy:
            self._ask_to_destroy(destroys, "Apply this fix?", _UNCHANGED)
        elif not self.confirm:
            ask(self.approve, "Apply this fix?", "the fix", _AGAIN.format("--confirm"), _UNCHANGED)

    def of_late(self, plan: Plan, destroys: Sequence[Change]) -> None:
        """Approve one node's plan, made at its turn. `destroys` is what still needs permission."""
        self._present(plan)
        node = plan.nodes[0].node
        if destroys and not self.allow_destroy:
            question = f"The first plan did not list that. Apply it to {node}?"
            self._ask_to_destroy(destroys, question, "The first plan did not list that.")
        elif not self.confirm:
            ask(self.approve, f"Apply this to {node}?", "its plan", _AGAIN.format("--confirm"))

    def _ask_to_destroy(self, changes: Sequence[Change], question: str, outcome: str) -> None:
        names = list(dict.fromkeys(each.address for each in changes))
        loses_data = any(each.holds_data for each in changes)
        ask(
            self.approve,
            f"This destroys or replaces {some_of(names)}"
            f"{', and data is lost' if loses_data else ''}. {question}",
            "destroying what holds data" if loses_data else "destroying or replacing a resource",
            _AGAIN.format("--allow-destroy"),
            f"{describe(changes)}\n{outcome}",
        )

    def _present(self, plan: Plan) -> None:
        """Show the plan, and ask about untracked resources, which `confirm` does not cover."""
        if self.show:
            self.show(plan)
        real = {
            (node.node, each.address): each
            for node in plan.nodes
            for each in node.untracked
            if not each.disposable and (node.node, each.address) not in self._accepted
        }
        if real and not self.ignore_untracked:
            lines = (
                f"{node}: {address} {each.describe()}"
                + (f"\n  {each.import_command}" if each.import_command else "")
                for (node, address), each in real.items()
            )
            count = f"{len(real)} resource{'s' * (len(real) > 1)}"
            risk = "leave them behind" if plan.destroy else "create them twice"
            ask(
                self.approve,
                f"{count} may exist outside the state. Going on may {risk}. Go on?",
                "going on without resources that may be missing from the state",
                "Import or delete those that exist. If any are still listed, run the command again "
                "with --ignore-untracked, or on a terminal.",
                "\n".join(lines),
            )
        self._accepted.update(real)


def ask(
    approve: Approve | None, question: str, subject: str, remedy: str, detail: str = ""
) -> None:
    """Raise unless the user answers yes. `remedy` is for when there is no terminal."""
    if approve is None:
        summary = f"approval is required for {subject}, and there is no terminal to ask on"
        raise DunnageError(summary, detail=detail, remedy=remedy)
    if not approve(question):
        raise DunnageError(f"{subject} was not approved", detail=detail)


def changes_in(plan: Plan) -> list[Change]:
    return [change for node in plan.nodes for change in node.changes]
