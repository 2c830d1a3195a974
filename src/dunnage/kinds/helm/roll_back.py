"""Rolling a failed upgrade back. It deletes only what that upgrade created."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.cli import Helm
from dunnage.kinds.helm.converge import Convergence
from dunnage.kinds.helm.deletions import deletions
from dunnage.kinds.helm.inventory import Inventory
from dunnage.kinds.helm.live import LiveObjects, owner_of
from dunnage.kinds.helm.planned_release import PlannedRelease
from dunnage.kinds.helm.releases import HelmRevision, History
from dunnage.kinds.helm.sweep import showing_helm
from dunnage.protocol.steps import Run


class Rollback:
    def __init__(self, run: Run, live: LiveObjects, intent: PlannedRelease, history: History):
        self._run, self._live, self._intent, self._history = run, live, intent, history

    def to(self, number: int, helm: Helm, flags: Sequence[str]) -> str | None:
        """Roll back to the revision of that number. Return why that failed, if it did."""
        live, revisions = self._live, self._history.revisions
        failed, good = revisions[-1], next((r for r in revisions if r.number == number), None)
        if good is None:
            return "Helm no longer has that revision."
        self._note(f"Rolling {live.release} back to revision {number}")
        restored = self._still_ours(good)
        staying = set(map(live.address, restored))
        attempted = served(live.cluster, failed.objects)
        listed = set(map(live.address, attempted))
        # Helm works out what to change in an object from the failed revision's version of it.
        dropped = [o for o in restored if live.address(o) not in listed and live.is_served(o)]
        command = ["rollback", live.release.name, str(number), "--cleanup-on-fail", *flags]
        command += [f"--server-side={str(good.server_side).lower()}"]
        command += ["--force-conflicts"] * good.server_side
        going = self._going(restored)
        convergence = Convergence(self._run, live, server_side=good.server_side)
        convergence.prepare_rollback(restored, attempted, self._run.planned.plan.changes)
        as_stored = staying - set(map(live.address, convergence.scaled))
        with (
            showing_helm(live, good, as_stored, convergence.scaled),
            showing_helm(live, failed, staying | going, dropped),
        ):
            failure = helm.change(command)
        if not failure:
            convergence.finish()
        self._give_back(attempted)
        return failure

    def _still_ours(self, good: HelmRevision) -> list[Object]:
        """The revision's objects, without those that another release has taken over."""
        live = self._live
        objects = served(live.cluster, good.objects)
        owners = (each and owner_of(each) for each in live.for_each(live.get, objects))
        return [
            o for o, owner in zip(objects, owners, strict=True) if owner in (None, live.release)
        ]

    def _going(self, restored: Sequence[Object]) -> set[str]:
        """The addresses to delete. What stays is in the inventory, for a later plan to list."""
        run, live = self._run, self._live
        created = {each.address for each in run.planned.plan.changes if each.action == "create"}
        inventory = Inventory.read(run, live, self._history)
        added = inventory.unwanted(restored)
        added = [each for each in added if run.redactor.text(each.address) in created]
        going = set()
        for each, change in zip(added, deletions(inventory, added), strict=True):
            # An unused claim has to go, since a wrong storage class cannot be changed in place.
            is_unused = dig(each.live, "status", "phase") in ("Pending", "Available")
            if change.destroys and (is_unused or not change.holds_data):
                going.add(each.address)
            else:
                why = "it may hold data" if change.destroys else change.reason
                self._note(f"The rollback keeps {each.address}: {why}")
        return going

    def _give_back(self, attempted: Sequence[Object]) -> None:
        """Return to other releases what the upgrade took over, as they last applied it."""
        run, live = self._run, self._live
        ours = {live.address(each): live.placed(each) for each in attempted}
        for address, each in self._intent.handovers.items():
            found = each.last_applied and live.get(each.last_applied)
            if not (each.last_applied and found and owner_of(found) == live.release):
                continue
            theirs = Convergence(run, LiveObjects(live.cluster, each.release), server_side=True)
            try:
                theirs.apply(each.last_applied, ours.get(address), run.planned.plan.changes)
            except DunnageError as error:
                run.stop.check()
                self._note(f"{address} stays in {live.release}: {error.problems[0].summary}")

    def _note(self, text: str) -> None:
        self._run.emit(Note(text=text, node=self._run.step.node))
