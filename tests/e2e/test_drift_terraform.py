import json
from pathlib import Path

import pytest

from dunnage import disk
from tests.bed.cli import root, write
from tests.e2e.roots import ECHO, FILE, lines, noting

pytestmark = pytest.mark.slow

RESTLESS = """
variable "folder" {}
resource "null_resource" "always" { triggers = { at = timestamp() } }
resource "terraform_data" "follows" { input = null_resource.always.id }
resource "terraform_data" "replaced" {
  lifecycle { replace_triggered_by = [null_resource.always] }
}
resource "terraform_data" "planned_at" { input = plantimestamp() }
resource "terraform_data" "set" { input = toset([timestamp(), "steady"]) }
data "local_file" "setting" { filename = "${var.folder}/setting" }
resource "terraform_data" "reads" { input = data.local_file.setting.content }
resource "local_file" "stamped" {
  filename = "${var.folder}/stamped"
  content  = "made at ${null_resource.always.triggers.at}"
}
output "at" { value = null_resource.always.id }
"""


def findings(report):
    [deployment] = report["deployments"]
    return {
        (node["node"], each["address"], each["state"]): each["differences"]
        for node in deployment["nodes"]
        for each in node["findings"]
    }


def test_what_changes_at_every_run_is_no_drift(engine_name, project, cli, tmp_path):
    write(tmp_path, {"setting": "as deployed"})
    component = root("a", inputs={"folder": str(tmp_path)})
    cli("deploy", project(component, files={"a/main.tf": RESTLESS}, engine=engine_name), "-c")
    disk.remove_tree(tmp_path / "src")
    assert cli.json("drift")["status"] == "in-sync"

    write(tmp_path, {"setting": "edited"})
    (tmp_path / "stamped").unlink()
    found = findings(cli.json("drift", "demo", code=2))
    assert found.pop(("a", "local_file.stamped", "missing")) == []
    [difference] = found.pop(("a", "terraform_data.reads", "changed"))
    assert (difference["wanted"], difference["found"]) == ("edited", "as deployed")
    assert found == {}


def test_a_fix_redeploys_only_what_takes_a_changed_output(project, cli, tmp_path):
    log, made = tmp_path / "log", tmp_path / "made"

    def acting(label):
        return {"onDeploy": {"after": [{"cmd": f"echo action {label} >> {log}"}]}}

    renewing = (
        FILE
        + """
    resource "terraform_data" "token" {
      triggers_replace = local_file.this.id
    }
    output "token" { value = terraform_data.token.id }
    """
    )
    source = project(
        root("a", inputs={"path": str(made), "text": "x"}, actions=acting("a")),
        root("user", inputs={"value": "${{ outputs.a.token }}"}, actions=acting("user")),
        root("same", inputs={"value": "${{ outputs.a.id }}"}, actions=acting("same")),
        root("apart", actions=acting("apart")),
        files={"a/main.tf": renewing} | {f"{n}/main.tf": ECHO for n in ("user", "same", "apart")},
    )
    cli("deploy", source, "-c")
    disk.remove_tree(source)
    made.unlink()
    log.unlink()

    assert "nosuch" in cli("drift", "--layer=nosuch", code=1).err
    cli("drift", "demo", "--components=apart")
    assert "unknown (3 not checked)" in cli("status").out
    assert "local_file.this  missing" in cli("drift", "demo", code=2).out
    status = cli.json("status", "demo", "--troubled")
    assert (status["drift"]["status"], [n["node"] for n in status["nodes"]]) == ("drifted", ["a"])
    assert "--confirm" in cli("drift", "demo", "--fix", code=1).err
    assert not made.exists()

    cli("drift", "demo", "--fix", "--confirm")
    assert made.read_text() == "x"
    assert cli.json("output", "demo", "user")["value"] == cli.json("output", "demo", "a")["token"]
    assert lines(log) == ["action a", "action user"]
    assert "in sync" in cli("drift", "demo").out
    assert [each["verb"] for each in cli.json("history", "demo")["revisions"]] == ["deploy", "fix"]


def test_unknown_hides_nothing_and_a_fix_asks_before_it_destroys(project, cli, tmp_path):
    copying = """
    variable "path" {}
    data "local_file" "from" { filename = var.path }
    resource "local_file" "copy" {
      filename = "${var.path}.copy"
      content  = data.local_file.from.content
    }
    """
    names = ("broken", "drifted", "ignored")
    write(tmp_path, dict.fromkeys(names, "first"))
    ignore = {"ignored": [{"resource": "local_file.*", "fields": ["content"]}]}
    components = (
        root(name, inputs={"path": str(tmp_path / name)}, ignoreDrift=ignore.get(name, []))
        for name in names
    )
    cli("deploy", project(*components, files={f"{n}/main.tf": copying for n in names}), "-c")
    write(tmp_path, dict.fromkeys(names, "second"))
    (tmp_path / "broken").unlink()

    [report] = cli.json("drift", code=1)["deployments"]
    assert [node["status"] for node in report["nodes"]] == ["unknown", "drifted", "in-sync"]
    fix = ("drift", "demo", "--fix", "--confirm", "--components=drifted")
    assert "--allow-destroy" in cli(*fix, code=1).err
    assert (tmp_path / "drifted.copy").read_text() == "first"
    cli(*fix, "--allow-destroy")
    assert (tmp_path / "drifted.copy").read_text() == "second"


def test_rollback_needs_no_archive_and_clean_frees_its_content(project, cli, tmp_path):
    write(tmp_path, {"secret": "first"})
    variables = [{"name": "VALUE", "type": "file"}]

    def deploy(version):
        code = noting(tmp_path / "log", f"v{version}") + f'output "v" {{ value = {version} }}'
        code += '\noutput "value" { value = var.value }'
        source = project(root("a"), files={"a/main.tf": code}, version=version, variables=variables)
        archive = tmp_path / cli.json("create", source)["path"]
        cli("deploy", archive, "-c", "--set", "VALUE=secret")
        Path(archive).unlink()

    deploy("1")
    assert "no earlier" in cli("rollback", "demo", "-c", code=1).err
    write(tmp_path, {"secret": "second"})
    deploy("2")
    shown = cli("rollback", "demo", "-c").out
    assert '"second" → "first"' in shown
    assert cli.json("output", "demo", "a").items() >= {"v": 1, "value": "first"}.items()

    history = cli.json("history", "demo")["revisions"]
    summary = [(each["verb"], each["package"]["version"], each["changes"]) for each in history]
    assert summary == [
        ("deploy", "1", {"create": 1}),
        ("deploy", "2", {"update": 1}),
        ("rollback", "1", {"update": 1}),
    ]
    assert "second" not in json.dumps(history)
    assert cli.json("clean", "--keep=1")["freed"] > 0
    assert [e["restorable"] for e in cli.json("history", "demo")["revisions"]] == [
        True,
        False,
        True,
    ]
    assert "from its archive" in cli("rollback", "demo", "2", "-c", code=1).err
    cli("remove", "demo", "-c")


def test_a_fix_does_not_hand_on_the_drift_that_it_corrects(project, cli, tmp_path):
    made = tmp_path / "made"
    reading = f"""
    data "local_file" "made" {{ filename = "{made}" }}
    resource "terraform_data" "reads" {{ input = data.local_file.made.content }}
    output "read" {{ value = terraform_data.reads.output }}
    """
    maker = f'resource "local_file" "this" {{\n filename = "{made}"\n content = "x"\n}}'
    files = {"a/main.tf": maker, "reader/main.tf": reading}
    cli("deploy", project(root("a"), root("reader", needs=["a"]), files=files), "-c")
    made.write_text("tampered")
    cli("drift", "demo", "--fix", "--confirm")
    assert cli.json("output", "demo", "reader") == {"read": "x"}


def test_restless_values_neither_hide_drift_nor_pass_for_it_when_masked(project, cli, tmp_path):
    code = f"""
    resource "terraform_data" "token" {{ input = sensitive(plantimestamp()) }}
    resource "terraform_data" "planned_at" {{ input = plantimestamp() }}
    data "local_file" "setting" {{ filename = "{tmp_path}/setting" }}
    output "setting" {{
      value     = data.local_file.setting.content
      sensitive = true
    }}
    """
    write(tmp_path, {"setting": "as deployed"})
    cli("deploy", project(root("a"), files={"a/main.tf": code}), "-c")
    write(tmp_path, {"setting": "hunter2-edited"})
    report = cli.json("drift", code=2)
    assert list(findings(report)) == [("a", "output.setting", "changed")]
    assert "hunter2" not in json.dumps(report)
