"""What `drift --fix` and `rollback` deploy again."""

from contextlib import chdir

from tests.deployment.fake_kind import fake
from tests.e2e.test_drift_terraform import findings


def test_a_fix_that_stopped_midway_is_reported_and_resumed(define, cloud, run):
    # The user stays at the version that knows its source by an earlier name.
    for name, keys, flags in (("old", {}, []), ("a", {"movedFrom": "old"}, ["--layer=infra"])):
        taken = {"trigger": f"${{{{ outputs.{name}.id }}}}"}
        user = fake("user", {"disposable": False}, layer="app", inputs=taken)
        run("deploy", define(fake(name, layer="infra", **keys), user), "-c", *flags)
    del cloud.things["demo", "old"]
    cloud.broken.add("a")
    fix = ("drift", "demo", "--fix", "--confirm")
    run(*fix, code=1)
    cloud.broken.clear()
    assert "--allow-destroy" in run(*fix, code=1).err
    assert list(findings(run.json("drift", code=2))) == [("user", "inputs", "changed")]
    run(*fix, "--allow-destroy")
    assert cloud.things["demo", "user"]["trigger"] == run.json("output", "demo", "a")["id"]
    run("drift")


def test_rollback_passes_over_a_repeated_deploy_and_undoes_a_rename(define, run, tmp_path):
    for version, name, keys in (("1", "a", {}), ("2", "b", {"movedFrom": "a"})):
        source = define(fake(name, {"version": version}, **keys), version=version)
        archive = tmp_path / run.json("create", source)["path"]
        run("deploy", archive, "-c")
    with chdir(source):
        run("deploy", archive, "-c", "--prune")
    run("rollback", "demo", "-c")
    assert run.json("output", "demo", "a")["version"] == "1"
    assert [each["node"] for each in run.json("status", "demo")["nodes"]] == ["a"]
