"""Deploying, checking and removing a Package, while its lock is held."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial

from dunnage.archive.package import BuiltPackage
from dunnage.controller.job.approval import Gate
from dunnage.controller.job.last_run import LastRun, PullSource, read_memory, write_memory
from dunnage.controller.job.pull import Puller
from dunnage.deployment.fetch_content import adopt_helpers, take
from dunnage.deployment.plan import gather, make_plan
from dunnage.deployment.plan_files import state_versions
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan, Result
from dunnage.deployment.revisions import kept_digests
from dunnage.deployment.session import Session
from dunnage.deployment.staleness import Producers
from dunnage.deployment.token_checks import check_tokens
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import Warned
from dunnage.protocol.registry import kind_named
from dunnage.sources.builtin_tools import HELPERS, adopt_helper
from dunnage.state.drift import DriftCheck
from dunnage.state.records import NodeRecord
from dunnage.verbs.deploy import execute_plan
from dunnage.verbs.drift import check
from dunnage.verbs.drift_fix import Fixer
from dunnage.verbs.remove import also_pass, propose_removal, take_away


class Verbs:
    def __init__(self, session: Session, gate: Gate, puller: Puller) -> None:
        self._session, self._ledger = session, session.ledger
        self._gate, self._puller = gate, puller
        self.memory = read_memory(self._ledger.store, session.name)
        self.admitted: Plan | None = None

    def note_origin(self, package: BuiltPackage, origin: PullSource) -> None:
        """Before anything is deployed from it, since only that package can remove it again."""
        records = self._ledger.in_order()
        used = {each.package.digest for each in records}
        if any(each.inherited for each in records):  # no record says which package had those
            used.update(self.memory.origins)
        kept = {digest: each for digest, each in self.memory.origins.items() if digest in used}
        self._remember(self.memory.model_copy(update={"origins": kept | {package.digest: origin}}))

    def is_deployed(self, source: str, wish: str) -> bool:
        """Just this, and to its end. Someone may have run the command line on it since."""
        ledger = self._ledger
        history = ledger.record.history if ledger.record else ()
        last = next((each for each in reversed(history) if each.verb != "fix"), None)
        if self.memory.done != wish or not last or last.result != "succeeded":
            return False
        producers = Producers(ledger, self._session.other)
        own = [each for each in ledger.in_order() if each.source == last.source]
        stale = (s for each in own if not each.fix_owes for s in producers.stale_inputs(each))
        return last.source == source and not any(
            each.deployment != ledger.name and each.state == "changed" for each in stale
        )

    def deploy(self, resolver: Resolver, wish: str) -> Result:
        session = self._session
        with session.stop.raising():
            resolver.prepare()
            check_tokens(resolver, {})
        self._bring_what_it_replaces(resolver)
        fresh = make_plan(resolver)

        def made_from() -> object:
            taken = (t for n in resolver.nodes.values() for t in resolver.resolve(n).desired.taken)
            of_others = sorted(each.digest for each in taken if each.deployment)
            return [wish, of_others, state_versions(resolver, fresh)]

        proposal = self._gate.admit(fresh, made_from)
        self.admitted = proposal.plan
        result = execute_plan(resolver, self._gate.approval(proposal.plan), made=proposal)
        self._remember(self.memory.model_copy(update={"done": wish}))
        return result

    def check(self, pass_env: Iterable[str]) -> DriftCheck:
        also_pass(self._session, tuple(pass_env))
        records = self._ledger.in_order()
        seen = [each for each in records if kind_named(each.kind).observes]
        self._bring(seen, _digests(seen))
        return check(self._session, records)

    def fix(self, found: DriftCheck, wish: str) -> Result:
        session, records = self._session, self._ledger.in_order()
        self._bring(records, _digests(records), also=kept_digests(self._ledger))
        fixer = Fixer(session, found)
        fresh = fixer.proposal()

        def version(slot: str) -> str | None:
            record, planned = self._ledger.nodes[slot], fresh.nodes[slot]
            step = session.recorded_step("state-version", record, planned=planned)
            return session.run_or_raise(step).state_version

        planned = [slot for slot, each in fresh.nodes.items() if not each.plan.deferred]
        versions = partial(gather, session, dict.fromkeys(planned, ()), version)
        proposal = self._gate.admit(fresh, lambda: [wish, versions()])
        self.admitted = proposal.plan
        return fixer.carry_out(self._gate.approval(proposal.plan), proposal)

    def remove(self, pass_env: Iterable[str]) -> Result | None:
        """None if nothing was there."""
        result, records = None, self._ledger.in_order()
        if self._ledger.record:
            self._bring(records, _digests(records))
            fresh = propose_removal(self._session, (), (), tuple(pass_env))
            self.admitted = self._gate.admit(fresh, lambda: None).plan
            result = take_away(self._session, fresh)
        self._gate.withdraw()
        write_memory(self._ledger.store, self._session.name, None)
        return result

    def _bring_what_it_replaces(self, resolver: Resolver) -> None:
        if resolver.request.prune:
            self._bring(resolver.dropped, _digests(resolver.dropped))
        for node in resolver.nodes.values():
            if not (previous := node.previous):
                continue
            # A provider that this version drops still has to destroy what it made.
            staying = {each.name for each in node.part.packed.carried}
            before = (*previous.inherited, *previous.desired.packed.carried)
            wanted = {b.digest for e in before if e.name not in staying for b in e.files.values()}
            try:
                self._bring([previous], wanted)
            except Interrupted:
                raise
            except DunnageError as error:  # if the plan needs it after all, it says so
                summary = f"the earlier programs of {node.name} cannot be pulled"
                self._session.emit(Warned(problem=Problem(summary, str(error), severity="warning")))

    def _bring(
        self, records: Collection[NodeRecord], wanted: set[str], also: Collection[str] = ()
    ) -> None:
        """From the packages that made `records`. `also` is taken from those that have it."""
        session, content = self._session, self._session.content
        unneeded = session.unneeded(each.desired for each in records)
        wanted, also = wanted - unneeded, set(also) - unneeded
        session.keep({*wanted, *also})
        named = dict.fromkeys(each.package.digest for each in records)
        for digest in (*named, *(each for each in self.memory.origins if each not in named)):
            if all(map(content.has, (*wanted, *also) if digest in named else wanted)):
                continue
            with session.stop.raising():
                session.stop.check()
                # One that was handed over has no origin until a pod has deployed it.
                origin = self.memory.origins.get(digest) or self._puller.resolve()
                with self._puller.open(origin, recorded=True) as package:
                    take(session, package, {*wanted, *also})
            adopt_helpers(session, records)
        for each in (self._with_own_helpers(each.slot, wanted) for each in records):
            if not all(map(content.has, wanted & each.digests())):
                raise DunnageError(
                    f"{each.name} was deployed from {each.package} ({each.package.digest[:19]}), "
                    "whose code or programs cannot be found",
                    remedy="Publish that package, and name it in spec.source.",
                )

    def _with_own_helpers(self, slot: str, wanted: set[str]) -> NodeRecord:
        """A plain Zarf package was deployed with the Helm of an earlier image, or of a machine."""
        record, content = self._ledger.nodes[slot], self._session.content
        tools = tuple(
            adopt_helper(tool.name, content)
            if tool.name in HELPERS
            and any(b.digest in wanted and not content.has(b.digest) for b in tool.files.values())
            else tool
            for tool in record.desired.tools
        )
        desired = record.desired.model_copy(update={"tools": tools})
        self._ledger.nodes[slot] = record.model_copy(update={"desired": desired})
        return self._ledger.nodes[slot]

    def _remember(self, memory: LastRun) -> None:
        write_memory(self._ledger.store, self._session.name, memory)
        self.memory = memory


def _digests(records: Iterable[NodeRecord]) -> set[str]:
    return {digest for each in records for digest in each.digests()}
