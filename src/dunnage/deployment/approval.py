"""Who has to agree to a plan, and when."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dunnage.deployment.results import Plan
from dunnage.errors import DunnageError
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses, describe, needing_permission, some_of

Show = Callable[[Plan], None]
Approve = Callable[[str], bool]
"""Puts a yes-or-no question to a person."""

_UNCHANGED = "Nothing was changed."


class Postponed(DunnageError):
    """A late plan has to wait for a yes. Its node is left as it is, and has not failed."""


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
            self._ask(question, "the plan", flags, outcome=_joined(describe(losses), _UNCHANGED))
        if losses:
            self._ask_to_destroy(losses, "Go on?", _UNCHANGED)

    def of_fix(self, plan: Plan) -> None:
        """Approve a fix. It often runs unattended, so its plan does not count as reviewed."""
        self._present(plan)
        if (destroys := needing_permission(changes_in(plan))) and not self.allow_destroy:
            self._ask_to_destroy(destroys, "Apply this fix?", _UNCHANGED)
        elif not self.confirm:
            self._ask("Apply this fix?", "the fix", "--confirm", outcome=_UNCHANGED)

    def of_late(self, plan: Plan, destroys: Sequence[Change]) -> None:
        """Approve one node's plan, made at its turn. `destroys` is what still needs permission."""
        self._present(plan)
        node = plan.nodes[0].node
        if destroys and not self.allow_destroy:
            question = f"The first plan did not list that. Apply it to {node}?"
            self._ask_to_destroy(destroys, question, "The first plan did not list that.")
        elif not self.confirm:
            self._ask(f"Apply this to {node}?", "its plan", "--confirm", outcome="")

    def _ask_to_destroy(self, changes: Sequence[Change], question: str, outcome: str) -> None:
        names = list(dict.fromkeys(each.address for each in changes))
        loses_data = any(each.holds_data for each in changes)
        self._ask(
            f"This destroys or replaces {some_of(names)}"
            f"{', and data is lost' if loses_data else ''}. {question}",
            "destroying what holds data" if loses_data else "destroying or replacing a resource",
            "--allow-destroy",
            outcome=_joined(describe(changes), outcome),
        )

    def _present(self, plan: Plan) -> None:
        """`confirm` agrees to a plan, and not to making things twice or leaving them behind."""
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
            risk = "leave them behind" if plan.destroy else "create them twice"
            self._ask(
                f"A killed engine may have made {len(real)} that the state lacks. "
                f"Going on may {risk}. Go on?",
                "going on without what a killed engine may have made",
                "--ignore-untracked",
                outcome="\n".join(lines),
                first="Import or delete those that exist. If any are still listed, run",
            )
        self._accepted.update(real)

    def _ask(
        self, question: str, subject: str, flag: str, *, outcome: str, first: str = "Run"
    ) -> None:
        if self.approve is None:
            raise DunnageError(
                f"{subject} needs a yes, and there is no terminal to ask on",
                detail=outcome,
                remedy=f"{first} the command again with {flag}, or on a terminal.",
            )
        if not self.approve(question):
            raise DunnageError(f"{subject} was not approved", detail=outcome)


def changes_in(plan: Plan) -> list[Change]:
    return [change for node in plan.nodes for change in node.changes]


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))
