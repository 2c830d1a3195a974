"""Who has to agree to a plan, and when."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dunnage.errors import DunnageError
from dunnage.kinds.changes import Change, unshown_destroys
from dunnage.lifecycle.plans import Plan

Show = Callable[[Plan], None]
Approve = Callable[[str], bool]
"""Puts a yes-or-no question to a person."""


class Postponed(DunnageError):
    """A late plan has to wait for a yes. Its node is left as it is, and has not failed."""


@dataclass(frozen=True)
class Approval:
    confirm: bool = False
    allow_destroy: bool = False
    show: Show | None = None
    approve: Approve | None = None
    ignore_untracked: bool = False
    _gone_on: set[tuple[str, str]] = field(default_factory=set, init=False, compare=False)

    def of_whole(self, plan: Plan) -> None:
        self._present(plan)
        if plan.has_changes and not self.confirm:
            question = "Destroy all this?" if plan.destroy else "Apply this plan?"
            self._ask(question, "the plan", "--confirm", outcome="Nothing was changed.")

    def of_correction(self, plan: Plan) -> None:
        """Nobody reads the plan of an unattended fix, so to that one every destroy is unshown."""
        self._present(plan)
        changes = [change for node in plan.nodes for change in node.changes]
        if (destroys := unshown_destroys(changes, ())) and not self.allow_destroy:
            self._ask(
                f"This destroys or replaces {len(destroys)} that exist now. Apply it?",
                "a fix that destroys or replaces",
                "--allow-destroy",
                outcome="\n".join(f"{each.action} {each.address}" for each in destroys),
            )
        elif not self.confirm:
            self._ask("Apply this fix?", "the fix", "--confirm", outcome="Nothing was changed.")

    def of_late(self, plan: Plan, unshown: Sequence[Change]) -> None:
        """For one node's plan, made at its turn. `unshown` is what it newly destroys."""
        self._present(plan)
        node = plan.nodes[0].node
        if unshown and not self.allow_destroy:
            listed = "\n".join(f"{each.action} {each.address}" for each in unshown)
            self._ask(
                f"This destroys or replaces {len(unshown)} that the first plan did not list. "
                f"Apply it to {node}?",
                "destroying what the shown plan did not list",
                "--allow-destroy",
                outcome=listed,
            )
        elif not self.confirm:
            self._ask(f"Apply this to {node}?", "its plan", "--confirm", outcome="")

    def _present(self, plan: Plan) -> None:
        """`confirm` agrees to a plan, and not to making things twice or leaving them behind."""
        if self.show:
            self.show(plan)
        real = {
            (node.node, each.address): each
            for node in plan.nodes
            for each in node.untracked
            if not each.disposable and (node.node, each.address) not in self._gone_on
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
        self._gone_on.update(real)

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
