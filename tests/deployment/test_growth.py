"""What a command asks of its store grows in step with the number of nodes."""

from collections import Counter

import pytest

import dunnage
from dunnage.errors import DunnageError
from dunnage.kinds.files.kind import FilesKind
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.ssh import remembered_keys
from dunnage.protocol.steps import Planned
from dunnage.state.records import CLAIM
from dunnage.state.stores.local import FolderStore
from tests.bed.cli import package, write

FEW, MANY = 3, 12


@pytest.fixture
def traffic(monkeypatch):
    counts = Counter()

    def count(name, method):
        real = getattr(FolderStore, method)

        def counted(store, *arguments, **keywords):
            counts[name] += 1
            counts["bytes"] += len(arguments[1]) if name == "put" else 0
            return real(store, *arguments, **keywords)

        monkeypatch.setattr(FolderStore, method, counted)

    for name in ("get", "put", "delete"):
        count(name, f"{name}_raw")
    count("put", "put_clear")
    count("children", "children")
    return counts


@pytest.fixture(autouse=True)
def inquisitive_files(monkeypatch):
    """Like a root with a backend and an action over SSH, which are checked against all records."""
    plan_files = FilesKind.plan

    def plan(kind, run):
        remembered_keys(run)
        planned = plan_files(kind, run)
        claim = run.step.desired.inputs["claim"]
        return planned.model_copy(update={"facts": planned.facts | {CLAIM: claim}})

    monkeypatch.setattr(FilesKind, "plan", plan)


def create(folder, claims, **keys):
    components = [
        {
            "name": f"c{number:02}",
            "required": True,
            "inputs": {"claim": claim},
            "files": [{"source": "text", "target": str(folder / "out" / f"{number:02}")}],
            **keys,
        }
        for number, claim in enumerate(claims)
    ]
    source = write(folder / "src", {"dunnage.yaml": package(*components), "text": "text"})
    return dunnage.create(source, output=folder)


def life(folder, size, traffic, keys):
    store, costs = {"store": str(folder / "store")}, {}
    other = create(folder / "other", [f"theirs {n:02}" for n in range(size)])
    dunnage.deploy(other, name="other", confirm=True, **store)
    archive = create(folder / "own", [f"ours {n:02}" for n in range(size)], **keys)
    verbs = {
        "first deploy": lambda: dunnage.deploy(archive, confirm=True, **store),
        "no change": lambda: dunnage.deploy(archive, confirm=True, **store),
        "drift": lambda: dunnage.drift("demo", **store),
        "status": lambda: dunnage.status("demo", **store),
        "remove": lambda: dunnage.remove("demo", confirm=True, **store),
    }
    for name, verb in verbs.items():
        traffic.clear()
        verb()
        costs[name] = traffic.copy()
        assert len(list(folder.glob("own/out/*"))) == size
    return costs


@pytest.mark.parametrize("keys", [{}, {"needs": []}], ids=["in order", "independent"])
def test_requests_and_bytes_grow_in_step_with_the_nodes(tmp_path, traffic, keys):
    few, many = (life(tmp_path / f"{size:02}", size, traffic, keys) for size in (FEW, MANY))
    for verb, costs in many.items():
        assert costs["get"] >= MANY
        for what, cost in costs.items():
            assert cost <= few[verb][what] * MANY / FEW * 1.02, (verb, what)
    assert many["first deploy"]["put"] - few["first deploy"]["put"] == 2 * (MANY - FEW)
    assert many["no change"]["put"] == few["no change"]["put"]


def test_a_claim_is_checked_against_what_came_while_the_plan_waited(tmp_path, monkeypatch):
    plan_files = FilesKind.plan

    def plan_second_late(kind, run):
        step = run.step
        if (step.deployment, step.node) == ("demo", "c01/files") and not step.its_turn:
            return Planned(plan=NodePlan(node=step.node, kind="files", deferred="not yet"))
        return plan_files(kind, run)

    def deploy_rival(*claims):
        dunnage.deploy(create(tmp_path / "rival", claims), name="rival", confirm=True)

    deploy_rival("its own")
    monkeypatch.setattr(FilesKind, "plan", plan_second_late)
    archive = create(tmp_path / "own", ["first", "contested"])
    with pytest.raises(DunnageError, match="the state of c01/files in the deployment rival"):
        dunnage.deploy(archive, confirm=True, show=lambda _: deploy_rival("its own", "contested"))
