"""How kinds work together in one package: nesting, and what flows between them."""

import pytest

from tests.bed.cli import package, root, write
from tests.e2e.roots import ECHO, lines, noting

pytestmark = pytest.mark.slow


def run(*commands, **keys):
    return [{"cmd": command, **keys} for command in commands]


def test_a_nested_package_takes_inputs_and_gives_outputs(project, cli, tmp_path):
    log = tmp_path / "log"
    inner = package(
        root("first", inputs={"value": "${{ vars.GIVEN }}/${{ vars.SHARED }}"}),
        root("second", inputs={"value": "${{ outputs.first.value }}"}),
        {"name": "optional", "terraform": {"source": "first"}},
        name="inner",
        variables=[{"name": "GIVEN"}, {"name": "SHARED", "default": "inner"}],
    )
    write(tmp_path / "inner", {"zarf.yaml": inner, "first/main.tf": ECHO, "second/main.tf": ECHO})
    archive = tmp_path / cli.json("create", "inner")["path"]

    def outer(name, **keys):
        holder = {"name": name, "required": True, "package": {"source": str(archive)}, **keys}
        return project(
            root("a"),
            holder | {"inputs": {"given": "${{ outputs.a.id }}"}},
            root("z", inputs={"value": f"${{{{ outputs.{name}.second.value }}}}"}),
            files={"a/main.tf": ECHO, "z/main.tf": noting(log, "z")},
            variables=[{"name": "SHARED", "default": "outer"}],
        )

    built = cli.json("create", outer("mid"))
    assert built["size"] < 1.1 * archive.stat().st_size  # one engine serves both
    result = cli.json("deploy", built["path"], "-c")
    assert [node["node"] for node in result["nodes"]] == ["a", "mid/first", "mid/second", "z"]
    assert result["plan"]["leftOut"] == {"mid/optional": "optional"}
    made = cli.json("output", "demo", "a")["id"]
    assert lines(log) == [f"create z {made}/inner"]

    assert cli.json("deploy", outer("renamed", movedFrom="mid"), "-c")["total"] == {}
    assert "while z uses it" in cli("remove", "demo", "-c", "--components=renamed", code=1).err
    removed = [node["node"] for node in cli.json("remove", "demo", "-c")["nodes"]]
    assert removed == ["z", "renamed/second", "renamed/first", "a"]


def test_actions_around_terraform(project, cli, tmp_path):
    log = tmp_path / "log"
    actions = {
        "onDeploy": {
            "before": run("echo made-early", setVariables=[{"name": "EARLY"}]),
            "after": run(f"echo after $ZARF_VAR_VALUE >> {log}"),
            "onFailure": run(f"echo failed >> {log}"),
        },
        "onRemove": {
            "before": run(f"echo leaving $ZARF_VAR_EARLY >> {log}"),
            "after": run(f"echo left $ZARF_VAR_VALUE >> {log}"),
        },
    }
    later = root("b", preflight=run(f"echo preflight >> {log}; test -e {tmp_path}/allowed"))
    first = root("a", inputs={"value": "${{ vars.EARLY }}!"}, actions=actions)
    files = {"a/main.tf": ECHO, "b/main.tf": noting(log, "b", variable="early")}
    source = project(first, later, files=files)

    plan = cli.json("plan", source)
    deferred = {node["node"]: node["deferred"] for node in plan["nodes"] if node["deferred"]}
    assert deferred == dict.fromkeys("ab", "EARLY is not known until a/actions:before has run")
    assert not log.exists()

    cli("deploy", source, "-c", code=1)
    assert lines(log) == ["preflight"]
    (tmp_path / "allowed").touch()
    log.unlink()
    cli("deploy", source, "-c")
    cli("remove", "demo", "-c")
    assert lines(log) == [
        "preflight",
        "after made-early!",
        "create b made-early",
        "destroy b made-early",
        "leaving made-early",
        "left made-early!",
    ]
