"""A plugin kind whose resources are entries in a dict, for testing deploys with no engine.

Each component has one resource, `thing`. Its input `value` is updated in place, and a change of
its input `trigger` replaces it. Its outputs are `value`, `version` and `secret`, which a plan
knows, and `id`, which is new with each replacement and known only after it.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import ClassVar

from dunnage import plugin

_OUTPUTS = ("id", "secret", "value", "version")


@dataclass
class Cloud:
    things: dict = field(default_factory=dict)
    """By deployment and slot, which is the component's first name."""
    log: list = field(default_factory=list)
    """What was changed, in order, such as `create net`."""
    before: dict = field(default_factory=dict)
    """By component, what to call before it is changed."""
    broken: set = field(default_factory=set)
    """The components whose changes fail."""
    ids: itertools.count = field(default_factory=itertools.count)

    def changes(self):
        """Return the log, and empty it."""
        taken, self.log = self.log, []
        return taken


class Block(plugin.Settings):
    version: plugin.Text = "1"
    disposable: bool = True


class FakeKind(plugin.Kind):
    key, settings, observes = "fake", Block, True
    cloud: ClassVar[Cloud]

    def lint(self, settings, context):
        return plugin.Linted(outputs=_OUTPUTS)

    def pack(self, settings, context):
        return plugin.Packed()

    def expand(self, settings, context):
        stage = plugin.Stage.INFRASTRUCTURE
        return [plugin.Part(settings.model_dump(), plugin.Packed(), stage, outputs=_OUTPUTS)]

    def plan(self, run):
        found, wanted = self.cloud.things.get(_key(run)), _wanted(run)
        if run.step.verb == "plan-destroy":
            action = "delete" if found else None
        elif not found:
            action = "create"
        elif found["trigger"] != wanted["trigger"]:
            action = "replace"
        else:
            action = "update" if found != found | wanted else None
        disposable = run.step.desired.settings["disposable"]
        change = {"address": "thing", "type": "fake", "action": action, "disposable": disposable}
        changes = [plugin.Change(**change)] if action else []
        is_new = action in ("create", "replace")
        changed = [n for n in _OUTPUTS if found and n in wanted and found[n] != wanted[n]]
        outputs = [plugin.AttributeChange(path=name) for name in changed + ["id"] * is_new]
        plan = plugin.NodePlan(node=run.step.node, kind=self.key, changes=changes, outputs=outputs)
        return plugin.Planned(
            plan=plan,
            outputs=_outputs(wanted | {"id": found["id"] if found and not is_new else None}),
            unknown_outputs={"id": True} if is_new else {},
        )

    def apply(self, run):
        for change in self._changing(run):
            thing = self.cloud.things.setdefault(_key(run), {})
            thing |= _wanted(run)
            if change.action != "update":
                thing["id"] = f"id-{next(self.cloud.ids)}"
        return plugin.Applied(
            outputs=_outputs(self.cloud.things[_key(run)]),
            resources=[plugin.Resource(address="thing", type="fake")],
            done=run.step.planned.plan.changes,
        )

    def destroy(self, run):
        for _ in self._changing(run):
            del self.cloud.things[_key(run)]
        return plugin.Applied(outputs={}, resources=(), done=run.step.planned.plan.changes)

    def observe(self, run):
        found = self.cloud.things.get(_key(run))
        if found and found == found | _wanted(run):
            return plugin.Observed()
        state = "changed" if found else "missing"
        return plugin.Observed(findings=[plugin.Finding(address="thing", type="fake", state=state)])

    def _changing(self, run):
        node = run.step.node
        for change in run.step.planned.plan.changes:
            if node in self.cloud.before:
                self.cloud.before[node]()
            if node in self.cloud.broken:
                raise plugin.DunnageError("the cloud refuses")
            self.cloud.log.append(f"{change.action} {node}")
            yield change


def fake(name, block=None, **keys):
    """A required component of this kind."""
    return {"name": name, "required": True, **keys, "fake": block or {}}


def _key(run):
    return run.step.deployment, run.step.slot


def _wanted(run):
    desired = run.step.desired
    inputs = {name: desired.inputs.get(name) for name in ("value", "trigger", "secret")}
    return inputs | {"version": desired.settings["version"]}


def _outputs(thing):
    return {n: plugin.Output(value=thing[n], sensitive=n == "secret") for n in _OUTPUTS}
