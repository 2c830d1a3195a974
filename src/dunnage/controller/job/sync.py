"""Deploying, checking and removing a Package, while its lock is held."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial

from dunnage.archive.package import BuiltPackage
from dunnage.controller.job.approval import Gate
from dunnage.controller.job.pull import LastRun, Puller, PullSource, read_last_run, write_last_run
from dunnage.crd.policies import PolicySet, handed_over_key
from dunnage.deployment.apply import execute_plan
from dunnage.deployment.checked_plans import checked, plan_to_apply
from dunnage.deployment.destroy import execute_removal, plan_removal
from dunnage.deployment.plan import run_for_each
from dunnage.deployment.plan_files import state_versions
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan, Result
from dunnage.deployment.revisions import kept_digests
from dunnage.deployment.session import Session
from dunnage.deployment.staleness import Producers
from dunnage.deployment.template_checks import check_templates
from dunnage.deployment.token_checks import check_tokens
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.packager.nested import PackageTree
from dunnage.protocol.registry import kind_named
from dunnage.sources.builtin_tools import HELPERS, adopt_helper
from dunnage.state.drift import DriftCheck
from dunnage.state.records import NodeRecord
from dunnage.state.stores.base import damaged_record, overwrite, read_stored
from dunnage.verbs.drift import check
from dunnage.verbs.drift_fix import Fixer, plan_fix


class PackageSync:
    def __init__(self, session: Session, gate: Gate, puller: Puller) -> None:
        self._session, self._ledger = session, session.ledger
        self._gate, self._puller = gate, puller
        self.last_run = read_last_run(self._ledger.store, session.name)
        self.admitted: Plan | None = None
        self._handed_over = handed_over_key(session.name)
        try:
            handed = read_stored(self._ledger.store, self._handed_over, PolicySet)
        except ValueError:
            raise damaged_record(self._ledger.store, self._handed_over) from None
        if handed:
            session.policies.given = handed.policies

    def note_origin(self, package: BuiltPackage, origin: PullSource) -> None:
        """Save where the package came from before deploying it, since a removal needs it."""
        records = self._ledger.in_order()
        used = {each.package.digest for each in records}
        if any(each.inherited for each in records):  # no record says which package had those
            used.update(self.last_run.origins)
        kept = {digest: each for digest, each in self.last_run.origins.items() if digest in used}
        self._remember(
            self.last_run.model_copy(update={"origins": kept | {package.digest: origin}})
        )

    def is_deployed(self, source: str, wanted_digest: str) -> bool:
        """Whether the last deploy, also from the command line, was this one and succeeded."""
        ledger = self._ledger
        last = next((each for each in reversed(ledger.history) if each.verb != "fix"), None)
        if self.last_run.done != wanted_digest or not last or last.result != "succeeded":
            return False
        producers = Producers(ledger, self._session.other_deployment)
        own = [each for each in ledger.in_order() if each.source == last.source]
        stale = (s for each in own if not each.fix_owes for s in producers.stale_inputs(each))
        return last.source == source and not any(
            each.deployment != ledger.name and each.state == "changed" for each in stale
        )

    def deploy(self, resolver: Resolver, wanted_digest: str) -> Result:
        session = self._session
        with session.stop.raising():
            resolver.prepare()
            check_tokens(resolver)
            check_templates(resolver)
        self._fetch_for_replaced(resolver)
        fresh = plan_to_apply(resolver, "deploy")

        def made_from() -> object:
            taken = (t for n in resolver.nodes.values() for t in resolver.resolve(n).desired.taken)
            of_others = sorted(each.digest for each in taken if each.deployment)
            return [wanted_digest, of_others, state_versions(resolver, fresh)]

        executable = self._gate.admit(fresh, made_from)
        self.admitted = executable.plan
        result = execute_plan(resolver, self._gate.approval(executable.plan), made=executable)
        self._remember(self.last_run.model_copy(update={"done": wanted_digest}))
        overwrite(self._ledger.store, self._handed_over, None)  # the record has them now
        return result

    def check(self, pass_env: Iterable[str]) -> DriftCheck:
        self._session.steps.also_pass(tuple(pass_env))
        records = self._ledger.in_order()
        seen = [each for each in records if kind_named(each.kind).observes]
        self._fetch(seen, _digests(seen))
        return check(self._session, records)

    def fix(self, found: DriftCheck, wanted_digest: str) -> Result:
        session, records = self._session, self._ledger.in_order()
        self._fetch(records, _digests(records), also=kept_digests(self._ledger))
        fresh = plan_fix(session, found)

        def version(slot: str) -> str | None:
            record, planned = self._ledger.nodes[slot], fresh.nodes[slot]
            step = session.steps.recorded("state-version", record, planned=planned)
            return session.steps.run_or_raise(step).state_version

        planned = [slot for slot, each in fresh.nodes.items() if not each.plan.deferred]
        versions = partial(run_for_each, session, dict.fromkeys(planned, ()), version)
        executable = self._gate.admit(fresh, lambda: [wanted_digest, versions()])
        if executable is not fresh:  # it is the approved one, which an earlier pod made
            executable = checked(session, executable)
        self.admitted = executable.plan
        return Fixer(session, found, executable, self._gate.approval(executable.plan)).fix_all()

    def remove(self, pass_env: Iterable[str]) -> Result | None:
        """Remove the deployment. Return None if nothing was deployed."""
        result, records = None, self._ledger.in_order()
        if self._ledger.record:
            self._fetch(records, _digests(records))
            fresh = plan_removal(self._session, (), (), tuple(pass_env))
            self.admitted = self._gate.admit(fresh, lambda: None).plan
            result = execute_removal(self._session, fresh)
        self._gate.withdraw()
        overwrite(self._ledger.store, self._handed_over, None)
        write_last_run(self._ledger.store, self._session.name, None)
        return result

    def _fetch_for_replaced(self, resolver: Resolver) -> None:
        if resolver.request.prune:
            self._fetch(resolver.dropped, _digests(resolver.dropped))
        for node in resolver.nodes.values():
            if not (previous := node.previous):
                continue
            # A provider that this version drops still has to destroy what it made.
            staying = {each.name for each in node.part.packed.carried}
            before = (*previous.inherited, *previous.desired.packed.carried)
            wanted = {b.digest for e in before if e.name not in staying for b in e.files.values()}
            try:
                self._fetch([previous], wanted)
            except Interrupted:
                raise
            except DunnageError as error:  # if the plan needs it after all, it says so
                summary = f"the earlier programs of {node.name} cannot be pulled"
                self._session.settings.warn(Problem(summary, str(error)))

    def _fetch(
        self, records: Collection[NodeRecord], wanted: set[str], also: Collection[str] = ()
    ) -> None:
        """Pull the `wanted` blobs from the packages of `records`, and `also` where present."""
        session, content = self._session, self._session.content
        unneeded = session.pins.unneeded(each.desired for each in records)
        wanted, also = wanted - unneeded, set(also) - unneeded
        session.pins.pin({*wanted, *also})
        named = dict.fromkeys(each.package.digest for each in records)
        for digest in (*named, *(each for each in self.last_run.origins if each not in named)):
            if all(map(content.has, (*wanted, *also) if digest in named else wanted)):
                continue
            with session.stop.raising():
                session.stop.check()
                # One that was handed over has no origin until a pod has deployed it.
                origin = self.last_run.origins.get(digest) or self._puller.resolve()
                with self._puller.open(origin, recorded=True) as package:
                    session.pins.unpack(PackageTree(package), {*wanted, *also})
            session.pins.add_recorded_helpers(records)
        for each in (self._with_own_helpers(each.slot, wanted) for each in records):
            if not all(map(content.has, wanted & each.digests())):
                raise DunnageError(
                    f"{each.name} was deployed from {each.package} ({each.package.digest[:19]}), "
                    "whose code or programs cannot be found",
                    remedy="Publish that package, and name it in spec.source.",
                )

    def _with_own_helpers(self, slot: str, wanted: set[str]) -> NodeRecord:
        """Substitute this pod's Helm, if a plain Zarf package was deployed with another one."""
        record, content = self._ledger.nodes[slot], self._session.content
        tools = tuple(
            adopt_helper(tool.name, content)
            if tool.name in HELPERS
            and any(b.digest in wanted and not content.has(b.digest) for b in tool.files.values())
            else tool
            for tool in record.desired.tools
        )
        self._ledger.nodes[slot] = record.with_desired(tools=tools)
        return self._ledger.nodes[slot]

    def _remember(self, last_run: LastRun) -> None:
        write_last_run(self._ledger.store, self._session.name, last_run)
        self.last_run = last_run


def _digests(records: Iterable[NodeRecord]) -> set[str]:
    return {digest for each in records for digest in each.digests()}
