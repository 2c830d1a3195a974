"""The public Python API, and the seam that lets another process carry out a step."""

import json
import os
import subprocess
import sys

import pytest

import dunnage
from dunnage.deployment import runner_choice
from dunnage.protocol.steps import StepResult
from tests.bed import step_worker
from tests.bed.cli import root
from tests.e2e.roots import ECHO


@pytest.fixture
def source(project, cli, monkeypatch):
    for name, value in cli.env.items():
        monkeypatch.setenv(name, str(value))
    second = root("b", inputs={"value": "${{ outputs.a.id }}"})
    return project(root("a"), second, files={"a/main.tf": ECHO, "b/main.tf": ECHO})


def test_every_verb(source, tmp_path, capfd):
    events, questions = [], []
    assert dunnage.lint(source) == []
    archive = dunnage.create(source, output=tmp_path)
    assert dunnage.inspect(archive).package.name == "demo"
    assert dunnage.plan(archive, on_event=events.append).total == {"create": 1, "deferred": 1}
    with pytest.raises(dunnage.DunnageError, match="not approved"):
        dunnage.deploy(archive, approve=lambda question: False)

    def approve(question):
        questions.append(question)
        return True

    result = dunnage.deploy(
        archive, variables={"value": "x"}, approve=approve, on_event=events.append
    )
    assert result.total == {"create": 2}
    assert questions == ["Apply this plan?", "Apply this to b?"]
    assert {"step-started", "resource", "transfer"} <= {event.type for event in events}
    assert dunnage.output("demo", "b")["value"] == dunnage.output("demo", "a")["id"]
    assert dunnage.status("demo").status == "deployed"
    assert dunnage.remove("demo", confirm=True).ok
    assert dunnage.deployments() == []
    assert capfd.readouterr() == ("", "")


def test_steps_run_from_their_serialised_form_in_another_process(source, monkeypatch):
    verbs, events = [], []

    class Elsewhere:
        def run(self, step, emit, stop):
            worker = [sys.executable, "-P", step_worker.__file__]
            done = subprocess.run(
                worker,
                input=step.model_dump_json(),
                env={"PATH": os.defpath},
                capture_output=True,
                text=True,
                check=True,
            )
            *progress, last = map(json.loads, done.stdout.splitlines())
            verbs.append(step.verb)
            events.extend(progress)
            return StepResult.model_validate_json(json.dumps(last["result"]))

    monkeypatch.setattr(runner_choice, "LocalRunner", lambda **_: Elsewhere())
    assert dunnage.deploy(source, confirm=True).total == {"create": 2}
    assert verbs == ["plan", "apply", "plan", "apply"]
    assert sum(event.get("stage") == "finished" for event in events) == 2
    assert dunnage.output("demo", "b")["value"] == dunnage.output("demo", "a")["id"]
