"""The name of the file that tells a pod that its data has arrived."""

from __future__ import annotations

from dunnage.definition.built_definition import built_document
from dunnage.definition.resolve import NotKnownYet
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of


def injection_marker(run: Run) -> str:
    """Zarf puts the time here, which replaces the pods at every deploy.

    This changes only with what the component's charts are made from, so the pods that name it
    are still exactly those of this version.
    """
    step, desired, context = run.step, run.step.desired, run.context
    if reason := next(iter(step.unknown.values()), step.unknown_values):
        raise NotKnownYet(reason)
    text = run.content.path(context.definition.digest).read_text("utf-8", "replace")
    components = built_document(text, "zarf.yaml").data["components"]
    made_from = [
        desired.content and desired.content.digest,
        [each for each in components if each["name"] == context.component],
        {name: each.value for name, each in desired.variables.items()},
        {name: each.value for name, each in desired.constants.items()},
        desired.values,
    ]
    return f".zarf-injection-{int(digest_of(made_from), 16) % 10**10:010}"
