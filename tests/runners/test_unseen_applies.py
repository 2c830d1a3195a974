from types import SimpleNamespace

from dunnage.runners.pod.exchange import copy_back
from dunnage.state.stores.base import node_folder
from tests.kinds.terraform.test_creations import engine_says, made, opened, report, run

__all__ = ["run"]


def test_all_of_a_plan_may_exist_until_someone_has_read_the_engines_last_words(run, tmp_path):
    creations = opened(run, tmp_path)
    creations.begin({}, {"box.one": "box", "box.two": "box"})
    engine_says(tmp_path, made("one")[0])
    creations.follow()
    elsewhere = tmp_path / "elsewhere"
    assert [each.address for each in report(run, elsewhere)] == ["box.one", "box.two"]
    opened(run, tmp_path).catch_up()
    assert [each.address for each in report(run, elsewhere)] == ["box.one"]


def test_a_pod_whose_namespace_was_deleted_may_have_made_all_of_its_plan(run, tmp_path):
    run.step.key = f"{node_folder('demo', 'a')}/{{}}".format
    away = SimpleNamespace(deployment="demo", slot="a", lent={}, creates={"box.one": "box"})
    copy_back(away, SimpleNamespace(response=lambda: None, was_sent=lambda: False), run.store)
    assert [each.address for each in report(run, tmp_path)] == ["box.one"]
    opened(run, tmp_path).begin({})
    assert report(run, tmp_path) == ()
