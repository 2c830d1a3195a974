"""The page says whatever the terminal warns of, and neither shows a caveat as green."""

import re
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from dunnage.cli import main
from dunnage.cli.views.drift import drift_lines
from dunnage.cli.views.history import history_lines
from dunnage.cli.views.markdown import plan_markdown
from dunnage.cli.views.plan import plan_lines
from dunnage.cli.views.status import deployment_lines, overview_lines
from dunnage.deployment.results import Plan
from dunnage.errors import Problem
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.state.drift import DriftCheck, StaleInput
from dunnage.state.ledger import Ledger
from dunnage.state.stores.open import open_store
from dunnage.verbs.report.verdicts import deployment_verdicts, drift_verdict, node_state
from dunnage.verbs.status import DeploymentStatus, status
from dunnage.web.pages import drift_page, plan_page, status_page
from tests.input.test_text_views import Page, filled
from tests.web.samples import WHEN, managed, plan_of, record, story

IN_SYNC = [{"node": name, "kind": "terraform", "status": "in-sync"} for name in "ab"]


class Numbered(str):
    """Stands for a text. `distinct` gives each place where it stands a text of its own."""


def distinct(value, numbers):
    if isinstance(value, Numbered):
        return f"text{next(numbers)}x"
    if isinstance(value, tuple):
        return tuple(distinct(each, numbers) for each in value)
    if hasattr(value, "__dict__"):
        vars(value).update({key: distinct(each, numbers) for key, each in vars(value).items()})
    return value


def words(text):
    return set(re.findall(r"[\w.-]*\w", text.lower()))


def test_the_page_has_every_word_of_every_red_or_yellow_line():
    """Every field is filled in, so a warning about a new one is held to this too."""
    deployment, plan, check = (
        distinct(filled(kind, Numbered("text")), count())
        for kind in (DeploymentStatus, Plan, DriftCheck)
    )
    vars(plan.nodes[0].changes[0]).update(holds_data=True)
    vars(deployment.nodes[0]).update(dropped=True)
    vars(check).update(deployment="shop", access={})
    record("shop", [{"name": check.nodes[0].node}])
    for lines, page in (
        (overview_lines([deployment]), status_page([deployment], listing=True)),
        (deployment_lines(deployment), status_page([deployment])),
        (history_lines(deployment.revisions), status_page([deployment])),
        (plan_lines(plan), plan_page(plan)),
        (drift_lines([check]), drift_page([check], None)),
    ):
        warned = [
            " ".join(each.plain[span.start : span.end] for span in spans)
            if not each.plain.lstrip("│├└─ ").startswith(("✕", "!"))
            else each.plain
            for each in lines
            if (spans := [s for s in each.spans if re.search("red|yellow", str(s.style))])
        ]
        assert warned
        shown = words(Page(re.sub(r"(?s).*<main|</main>.*", "", page).replace("<", " <")).text)
        assert words(" ".join(warned)) - shown == set()


def test_a_plain_change_beside_a_secret_is_shown():
    before, after = (f"sslmode={mode}\npassword=(sensitive)\n" for mode in ("require", "disable"))
    attribute = AttributeChange(path="input", before=before, after=after, sensitive=True)
    plan = plan_of({"a": [Change(address="c", type="t", action="update", attributes=[attribute])]})
    for text in (plan_page(plan), plan_markdown(plan)):
        assert "sslmode=disable" in text


def is_green(deployment):
    return [
        each.tone == "good"
        for each in (*deployment_verdicts(deployment), drift_verdict(deployment))
    ]


def test_only_what_is_wholly_checked_is_green():
    record("shop", [{"name": "a"}, {"name": "b"}], IN_SYNC)
    whole = status("shop")
    assert is_green(whole) == [True, True]

    stale = filled(StaleInput, "x")
    node = whole.nodes[0].model_copy(update={"stale": (stale,)})
    assert node_state(node).word == "stale"
    assert not any(is_green(whole.model_copy(update={"nodes": (node,)}))[:-1])
    assert not any(is_green(whole.model_copy(update={"problems": (Problem("an old copy"),)})))

    later = WHEN + timedelta(hours=5)
    Ledger(open_store(), "shop").save_drift(
        DriftCheck(deployment="shop", checked=later, nodes=IN_SYNC[:1])
    )
    partly = status("shop")
    assert [node.drift.checked for node in partly.nodes] == [later, WHEN]
    assert (partly.drift.checked, partly.drift.oldest) == (later, WHEN)
    verdict = drift_verdict(partly)
    assert (verdict.word, verdict.tone) == ("in sync (1 checked earlier)", "none")


def test_a_node_that_was_deployed_after_the_check_is_not_covered_by_it():
    record("shop", [{"name": "a"}, {"name": "b", "updated": WHEN + timedelta(1)}], IN_SYNC[:1])
    verdict = drift_verdict(status("shop"))
    assert (verdict.word, verdict.tone) == ("in sync (1 deployed since)", "none")


@pytest.mark.parametrize("name", [(), ("shop",)])
def test_what_is_unreadable_says_why_and_is_not_empty(name, tmp_path):
    record("shop", [{"name": "a"}])
    Path(open_store().address, "deployments/shop/nodes/slot0/record.json").write_text("{")
    file = tmp_path / "page.html"
    assert main(["status", *name, "--html", str(file)]) == len(name)
    page = re.sub(r"(?s).*<main|</main>.*", "", file.read_text())
    assert "is damaged" in page
    assert not re.search(r'class="[^"]*(good|empty|figures)', page)


def test_a_managed_deployment_gets_commands_that_the_controller_allows():
    story("shop")
    text = Page(status_page([managed("shop")])).text
    cluster = "--kubeconfig '/etc/k config' --context prod"
    assert f"dunnage approve shop -n team {cluster}" in text
    assert f"""shop -n team --type merge -p '{{"spec":{{"drift":"correct"}}}}' {cluster}""" in text
    assert "dunnage drift" not in text
    assert "dunnage rollback" not in text
