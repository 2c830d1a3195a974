import json
from types import SimpleNamespace

import pytest

from dunnage.deployment.approval import Approval
from dunnage.deployment.results import Plan
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.tfstate.in_flight import Creations
from dunnage.kinds.terraform.tfstate.untracked import find_untracked
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import NodePlan
from dunnage.state.drift import Untracked
from dunnage.state.stores.base import Forbidden, StoreUnreachable
from dunnage.state.stores.open import open_store
from dunnage.state.stores.retry import patiently

SECRET = "hunter2-hunter2"


@pytest.fixture
def run(tmp_path):
    step = SimpleNamespace(
        deployment="demo",
        node="a",
        verb="apply",
        key="node/{}".format,
        places=SimpleNamespace(engine_lock=None),
    )
    store = open_store(tmp_path / "store")
    return SimpleNamespace(step=step, store=store, redactor=Redactor([SECRET]))


def opened(run, folder):
    return Creations(run, folder / "journal", folder)


def report(run, folder):
    return find_untracked(run, opened(run, folder), None)


def engine_says(folder, *events):
    with (folder / "journal").open("a") as journal:
        journal.writelines(json.dumps({"@message": ""} | each) + "\n" for each in events)


def made(name, identifier="i-1"):
    hook = {"resource": {"addr": f"box.{name}", "resource_type": "box"}, "action": "create"}
    done = hook | {"id_key": "id", "id_value": identifier}
    return {"type": "apply_start", "hook": hook}, {"type": "apply_complete", "hook": done}


def test_a_long_run_is_stored_in_small_masked_pages_that_no_later_run_inherits(run, tmp_path):
    creations = opened(run, tmp_path)
    creations.begin({})
    for batch in range(10):
        engine_says(tmp_path, *(each for n in range(33) for each in made(f"n{batch}_{n}")))
        creations.follow()
    engine_says(tmp_path, *made("secret", SECRET))
    creations.follow()
    stored = [run.store.get(key).data for key in run.store.keys()]  # noqa: SIM118
    assert max(map(len, stored)) < 10_000
    assert not any(SECRET.encode() in each for each in stored)
    found = report(run, tmp_path)
    assert len(found) == 331
    assert [each.address for each in found if not each.import_command] == ["box.secret"]

    creations.begin({})
    engine_says(tmp_path, *(each for n in range(50) for each in made(f"later{n}")))
    creations.follow()
    assert len(report(run, tmp_path)) == 50


@pytest.mark.parametrize("failed_by_itself", [True, False])
def test_an_engine_that_outlived_dunnage_is_judged_by_its_last_words(
    failed_by_itself, run, tmp_path
):
    opened(run, tmp_path).begin({})
    error = {"type": "diagnostic", "diagnostic": {"severity": "error", "summary": "quota"}}
    engine_says(tmp_path, made("one")[0], *[error] * failed_by_itself)
    opened(run, tmp_path).catch_up()
    assert len(report(run, tmp_path)) == (0 if failed_by_itself else 1)


def test_confirm_does_not_answer_for_the_user_who_is_asked_once():
    lost = Untracked(address="box.one", type="box", stage="started")
    node = NodePlan(node="a", kind="terraform", untracked=(lost,))
    plan, asked = Plan.model_construct(nodes=(node,)), []
    with pytest.raises(DunnageError, match="was not approved"):
        Approval(confirm=True, approve=lambda _: False).of_plan(plan)
    approval = Approval(confirm=True, approve=lambda question: not asked.append(question))
    approval.of_plan(plan)
    approval.of_late(plan, ())
    [question] = asked
    assert "create them twice" in question


def test_a_refusal_is_waited_out_only_from_a_server_that_is_waking():
    def attempt():
        if failures:
            raise failures.pop(0)("no")
        return "saved"

    failures = [StoreUnreachable, Forbidden]
    assert patiently(attempt, lambda: 630) == "saved"
    failures = [Forbidden]
    with pytest.raises(Forbidden):
        patiently(attempt, lambda: 630)
