"""The `ansible` kind. Check mode gives its plan and its drift."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dunnage.plugin import (
    Applied,
    Change,
    DunnageError,
    ExpandContext,
    Finding,
    Kind,
    LintContext,
    Linted,
    NodePlan,
    Observed,
    PackContext,
    Packed,
    Part,
    Planned,
    Problem,
    Resource,
    Run,
    Settings,
    Ssh,
    Stage,
    Text,
    digest_of,
)
from dunnage_ansible.playbook import FOLDER, play


class Ansible(Settings):
    source: Text
    """The directory with the playbooks, relative to the definition."""
    playbook: Text = "site.yml"
    """The one that a deploy runs."""
    remove_playbook: Text = ""
    """The one that a removal runs, if any."""
    hosts: dict[str, Ssh] = {}
    """The inventory: how to reach each host, by its name."""


class AnsibleKind(Kind):
    """Ansible playbooks, run against hosts over SSH."""

    key = "ansible"
    settings = Ansible
    referring = own_outputs = ("hosts",)
    observes = True

    def lint(self, settings: Ansible, context: LintContext) -> Linted:
        return Linted(tuple(_problems(settings, context)), outputs=())

    def pack(self, settings: Ansible, context: PackContext) -> Packed:
        context.walker(settings.source).copy(context.folder / FOLDER)
        return Packed()

    def expand(self, settings: Ansible, context: ExpandContext) -> Sequence[Part]:
        hosts = {
            name: ssh.model_dump(mode="json", exclude_defaults=True)
            for name, ssh in settings.hosts.items()
        }
        data = settings.model_dump(mode="json") | {"hosts": hosts}
        return [Part(data, Packed(), Stage.CONFIGURATION, name=self.key, variables=frozenset())]

    def plan(self, run: Run) -> Planned:
        step, settings = run.step, run.step.desired.settings
        plan = NodePlan(node=step.node, kind=self.key)
        if step.verb == "plan-destroy":
            if playbook := settings["removePlaybook"]:
                changes = (Change(address=playbook, type="playbook", action="run"),)
                return Planned(plan=plan.model_copy(update={"changes": changes}))
            return Planned(plan=plan.model_copy(update={"notes": ("Its hosts stay as they are.",)}))
        # Before its turn a machine may be yet to be made, so it is not waited for.
        outcome = play(run, settings["playbook"], check=True, wait=step.its_turn)
        if outcome.problems and step.verb == "plan" and step.follows_others and not step.its_turn:
            return Planned(plan=plan, obstacles=tuple(map(run.redactor.problem, outcome.problems)))
        if outcome.problems:
            raise DunnageError.of(outcome.problems)
        # Hosts answer in any order.
        changes = tuple(sorted(outcome.changes, key=lambda each: each.address.partition(":")[0]))
        return Planned(
            plan=plan.model_copy(update={"changes": changes}),
            effect=digest_of([each.address for each in changes]),
            reads_world=True,
            facts=outcome.facts,
        )

    def apply(self, run: Run) -> Applied:
        settings = run.step.desired.settings
        outcome = play(run, settings["playbook"], check=False)
        return Applied(
            outputs={},
            resources=tuple(Resource(address=name, type="host") for name in settings["hosts"]),
            facts=outcome.facts,
            done=tuple(outcome.changes),
            problems=tuple(outcome.problems),
        )

    def observe(self, run: Run) -> Observed:
        outcome = play(run, run.step.desired.settings["playbook"], check=True, wait=False)
        if outcome.problems:
            raise DunnageError.of(outcome.problems)
        return Observed(
            findings=tuple(
                Finding(address=each.address, type=each.type, state="changed")
                for each in outcome.changes
            )
        )

    def destroy(self, run: Run) -> Applied:
        playbook = run.step.desired.settings["removePlaybook"]
        if playbook and (problems := play(run, playbook, check=False).problems):
            raise DunnageError.of(problems)
        return Applied(outputs={}, resources=())


def _problems(settings: Ansible, context: LintContext) -> Iterator[Problem]:
    source = (context.definition.folder / settings.source).resolve()
    if source.is_dir():
        yield from context.walker(source).problems(context.locate("ansible", "source"))
    for key, name in {
        "playbook": settings.playbook,
        "removePlaybook": settings.remove_playbook,
    }.items():
        playbook = (source / name).resolve()
        if name and not (playbook.is_file() and playbook.is_relative_to(source)):
            yield Problem(
                f"there is no playbook {name} in {settings.source}",
                remedy="`source` is relative to the definition, and playbooks to `source`.",
                location=context.locate("ansible", key),
            )
    for name, ssh in settings.hosts.items():
        for path, problem in ssh.faults():
            place = context.locate("ansible", "hosts", name, *path)
            yield Problem(problem.summary, remedy=problem.remedy, location=place)
