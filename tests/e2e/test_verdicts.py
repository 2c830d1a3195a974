"""`drift` and `status` call nothing "in sync" that a deploy would change."""

import pytest

import dunnage
from tests.bed.cli import package, root, write
from tests.bed.programs import TERRAGRUNT
from tests.e2e.roots import ECHO, FILE


def note(name, folder, source="note.txt", **keys):
    files = [{"source": source, "target": str(folder / name)}]
    return {"name": name, "required": True, "files": files, **keys}


def acting(name, *actions, **keys):
    return {"name": name, "required": True, "actions": {"onDeploy": {"before": [*actions]}}, **keys}


def verdict(**chosen):
    [check] = dunnage.drift("demo", **chosen)
    return check.status


def stale():
    return {(n.node, each.input) for n in dunnage.status("demo").nodes for each in n.stale}


def test_a_deploy_that_stopped_is_in_sync_only_once_each_layer_is_finished(tmp_path):
    gate = tmp_path / "gate"
    definition = package(
        note("base", tmp_path, layer="infra"),
        acting("gate", {"cmd": f"test -e {gate}"}, layer="infra"),
        note("web", tmp_path, layer="app"),
    )
    source = write(tmp_path / "src", {"dunnage.yaml": definition, "note.txt": "one"})
    with pytest.raises(dunnage.DunnageError):
        dunnage.deploy(source, confirm=True)
    assert (verdict(), verdict(components=["base"])) == ("unknown", "in-sync")
    assert dunnage.fix("demo", confirm=True).remaining.status == "unknown"

    gate.touch()
    dunnage.deploy(source, confirm=True, layers=["infra"])
    [check] = dunnage.drift("demo")
    assert "yet to apply web/files" in check.problems[0].summary
    assert verdict(layers=["infra"]) == "in-sync"
    assert [each.status for each in dunnage.drift(layers=["app"])] == ["unknown"]
    status = dunnage.status("demo")
    assert (status.status, status.drift.status) == ("failed", "unknown")
    dunnage.deploy(source, confirm=True, layers=["app"])
    assert (verdict(), dunnage.status("demo").status) == ("in-sync", "deployed")

    write(source, {"note.txt": "two"})
    dunnage.deploy(source, confirm=True)
    with pytest.raises(dunnage.DunnageError, match="would undo only part of revision 4"):
        dunnage.rollback("demo", confirm=True)
    write(source, {"note.txt": "bad"})
    dunnage.deploy(source, confirm=True)
    gate.unlink()
    with pytest.raises(dunnage.DunnageError):
        dunnage.rollback("demo", confirm=True)
    assert verdict(layers=["app"]) == "unknown"
    gate.touch()
    dunnage.rollback("demo", confirm=True)
    assert ((tmp_path / "web").read_text(), verdict()) == ("two", "in-sync")


def test_a_variable_from_an_action_or_a_file_makes_only_its_readers_stale(tmp_path):
    write(tmp_path, {"token": "first", "cert": "first-secret"})
    sets = {"cmd": f"cat {tmp_path}/token", "setVariables": [{"name": "TOKEN"}]}
    definition = package(
        acting("login", sets, layer="infra"),
        note("by-token", tmp_path, "token.txt", layer="app"),
        note("by-input", tmp_path, layer="app", inputs={"VALUE": "${{ vars.TOKEN }}"}),
        note("by-file", tmp_path, "cert.txt", layer="app"),
        note("apart", tmp_path, layer="app"),
        variables=[{"name": "CERT", "type": "file", "sensitive": True}],
    )
    files = {"note.txt": "text", "token.txt": "###ZARF_VAR_TOKEN###"}
    files |= {"cert.txt": "###ZARF_VAR_CERT###", "dunnage.yaml": definition}
    source = write(tmp_path / "src", files)
    given = {"confirm": True, "variables": {"CERT": str(tmp_path / "cert")}}
    dunnage.deploy(source, **given)
    dunnage.deploy(source, layers=["infra"], **given)
    assert verdict() == "in-sync"

    write(tmp_path, {"token": "second", "cert": "second-secret"})
    dunnage.deploy(source, layers=["infra"], **given)
    readers = {"by-token": "TOKEN", "by-input": "TOKEN", "by-file": "CERT"}
    assert stale() == {(f"{name}/files", variable) for name, variable in readers.items()}
    assert dunnage.status("demo").drift.status == verdict() == "stale"
    (tmp_path / "apart").unlink()
    fixed = dunnage.fix("demo", confirm=True)
    assert (fixed.result.ok, fixed.remaining.status) == (True, "stale")
    assert "-secret" not in fixed.model_dump_json()

    dunnage.deploy(source, **given)
    assert verdict() == "in-sync"
    (tmp_path / "cert").write_bytes(b"\xff\0")
    assert verdict() == "unknown"
    (tmp_path / "cert").unlink()
    assert verdict() == "in-sync"


@pytest.mark.slow
def test_outputs_and_environment_that_change_around_a_deploy(project, cli, tmp_path):
    code = """
    variable "size" { default = "small" }
    resource "terraform_data" "id" {}
    resource "terraform_data" "stamped" { input = "${var.size} ${timestamp()}" }
    output "id" { value = terraform_data.id.id }
    """
    after = {"onDeploy": {"after": [{"cmd": f"echo $ZARF_VAR_ID > {tmp_path}/id"}]}}
    component = root("a", {"passEnv": ["TF_VAR_size"]}, actions=after)
    source = project(component, files={"a/main.tf": code})
    large, huge = (cli.with_env(TF_VAR_size=each) for each in ("large", "huge"))
    assert "--set SIZE would have no effect" in large("plan", source, "--set=SIZE=x", code=1).err
    large("deploy", source, "-c")
    large("drift")
    assert "TF_VAR_size in the environment" in cli("drift", "demo", "--fix", "-c", code=1).text
    assert "--reset-inputs" in cli("deploy", source, "-c", code=1).err
    assert "(its variables)" in huge("drift", code=2).out
    huge("drift", "demo", "--fix", "-c")

    huge("exec", "demo", "a", "--", "apply", "-auto-approve", "-replace=terraform_data.id")
    assert stale() == {("a/actions:after", "id")}
    assert "the output id, from a in demo, has" in huge("drift", "demo", "--fix", "-c", code=2).out
    cli("deploy", source, "-c", "--reset-inputs")
    cli("drift")


@pytest.mark.slow
def test_an_output_that_changed_in_the_backend_is_drift(project, cli, tmp_path):
    state = tmp_path / "own.tfstate"
    code = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }'
    source = project(
        root("a", {"backend": {"type": "local", "config": {"path": str(state)}}}),
        note("user", tmp_path, inputs={"ID": "${{ outputs.a.id }}"}),
        files={"a/main.tf": code, "note.txt": "###ZARF_VAR_ID###"},
    )
    cli("deploy", source, "-c")
    state.write_text(state.read_text().replace(dunnage.output("demo", "a")["id"], "another"))
    assert "output.id  changed" in cli("drift", code=2).out
    cli("drift", "demo", "--fix", "-c")
    assert (tmp_path / "user").read_text().strip() == "another"


@pytest.mark.slow
def test_a_fix_stops_before_it_resets_what_is_ignored(project, cli, tmp_path):
    made, tuned = tmp_path / "made", tmp_path / "tuned"
    code = FILE + f'resource "local_file" "tuned" {{\n filename = "{tuned}"\n content = "x"\n}}'
    ignored = [{"resource": "local_file.tuned"}]
    component = root("a", inputs={"path": str(made), "text": "x"}, ignoreDrift=ignored)
    cli("deploy", project(component, files={"a/main.tf": code}), "-c")
    tuned.write_text("by hand")
    made.unlink()
    fix = ("drift", "demo", "--fix", "-c", "--allow-destroy")
    assert "local_file.tuned" in cli(*fix, code=1).err
    assert (tuned.read_text(), made.exists()) == ("by hand", False)
    tuned.write_text("x")
    cli(*fix)
    assert made.exists()


@pytest.mark.slow
def test_a_terragrunt_unit_follows_its_environment_and_its_dependency(project, cli, programs):
    programs.require(TERRAGRUNT)
    user = """
    dependency "net" { config_path = "../net" }
    inputs = { value = "${dependency.net.outputs.id} ${get_env("SIZE", "small")}" }
    """
    stamped = (
        'variable "value" {}\nresource "terraform_data" "it" { input = "${var.value}${uuid()}" }'
    )
    files = {"live/net/terragrunt.hcl": "", "live/net/main.tf": ECHO}
    files |= {"live/app/terragrunt.hcl": user, "live/app/main.tf": stamped}
    tree = {"name": "tree", "required": True, "terragrunt": {"source": "live", "passEnv": ["SIZE"]}}
    large = cli.with_env(SIZE="large")
    large("deploy", project(tree, files=files), "-c")
    large("drift")
    assert "(its variables)" in cli.with_env(SIZE="huge")("drift", code=2).out
    renew = ("apply", "-auto-approve", "-replace=terraform_data.this")
    large("exec", "demo", "tree/net", "--", *renew)
    assert stale() == {("tree/app", "id")}


def test_a_nested_package_is_stale_once_its_holders_variable_has_changed(tmp_path):
    inner = package(note("web", tmp_path), name="inner", variables=[{"name": "VALUE"}])
    write(tmp_path / "inner", {"dunnage.yaml": inner, "note.txt": "###ZARF_VAR_VALUE###"})
    archive = dunnage.create(tmp_path / "inner", output=tmp_path / "src")
    holder = {"name": "app", "required": True, "package": {"source": archive.name}}
    holder["inputs"] = {"VALUE": "${{ vars.TEXT }}"}
    definition = package(holder, variables=[{"name": "TEXT", "type": "file"}])
    source = write(tmp_path / "src", {"dunnage.yaml": definition, "text": "one"})
    dunnage.deploy(source, confirm=True, variables={"TEXT": str(source / "text")})
    assert verdict() == "in-sync"
    write(source, {"text": "two"})
    assert stale() == {("app/web/files", "TEXT")}


def test_a_value_that_an_action_sets_is_followed_across_stores(tmp_path):
    sets = [
        {"cmd": f"cat {tmp_path}/{key}", "setValues": [{"key": f".{key}", "type": "string"}]}
        for key in ("zone", "own")
    ]
    definition = package(
        acting("find", *sets, layer="infra"),
        note("web", tmp_path, layer="app", inputs={"ZONE": "${{ values.zone }}"}),
    )
    source = write(tmp_path / "src", {"dunnage.yaml": definition, "note.txt": "text"})
    write(tmp_path, {"zone": "north", "own": "first"})
    dunnage.deploy(source, confirm=True, layer_stores={"infra": tmp_path / "infra"})
    assert (stale(), verdict()) == (set(), "in-sync")
    write(tmp_path, {"zone": "south", "own": "second"})
    dunnage.deploy(source, confirm=True, layers=["infra"])
    assert stale() == {("web/files", "values.zone")}
