"""What a deploy is given arrives, and what an upgrade omits or misspells stops it."""

import json
import shutil

import pytest

import dunnage
from dunnage.cli.views.markdown import plan_markdown
from dunnage.cli.views.plan import plan_lines
from dunnage.deployment.variable_mentions import mentions_in_settings
from dunnage.web.pages import plan_page
from tests.bed.cli import Cli, package, write

TEMPLATE = "size=###ZARF_VAR_SIZE### host=###ZARF_VAR_HOST### tier=###ZARF_VAR_TIER###\n"
VARIABLES = [{"name": "SIZE", "default": "1"}, {"name": "HOST", "default": "none"}]


def placing(name, **keys):
    files = [{"source": f"{name}.txt", "target": f"{name}.out"}]
    return {"name": name, "required": True, "files": files, **keys}


APP = placing("app", inputs={"TIER": "${{ values.tier }}"})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Writes the package `src`, whose component `app` places its inputs in `app.out`."""
    monkeypatch.chdir(tmp_path)

    def write_site(*components, variables=VARIABLES, files=(), **keys):
        values = {"files": ["base.yaml"]}
        definition = package(*components or [APP], variables=variables, values=values, **keys)
        own = {"dunnage.yaml": definition, "app.txt": TEMPLATE, "base.yaml": "tier: dev\n"}
        return write(tmp_path / "src", own | dict(files))

    return write_site


def deploy(source, **options):
    result = dunnage.deploy(source, confirm=True, **options)
    return result.plan, (source.parent / "app.out").read_text().split()


def refusal(source, **options):
    with pytest.raises(dunnage.DunnageError) as raised:
        dunnage.deploy(source, confirm=True, **options)
    return raised.value.problems[0]


def test_an_omitted_input_stops_the_upgrade_until_it_is_reused_or_reset(site, tmp_path):
    source = site()
    write(tmp_path, {"prod.yaml": "tier: prod\n"})
    given = {"variables": {"size": "3", "HOST": "none"}, "values": ["prod.yaml"]}
    assert deploy(source, **given, set_values={"zone": {"name": "a"}})[0].inputs == ()

    # HOST was given its default, so omitting it changes nothing.
    assert refusal(source).detail.splitlines() == [
        "--set SIZE",
        "--values prod.yaml",
        "--set-values zone.name",
    ]
    assert "contradict" in refusal(source, reuse_inputs=True, reset_inputs=True).summary

    plan, placed = deploy(source, variables={"HOST": "db"}, reuse_inputs=True)
    assert placed == ["size=3", "host=db", "tier=prod"]
    assert [(each.path, each.before, each.after) for each in plan.inputs] == [
        ("vars.HOST", "none", "db")
    ]
    assert "--values prod.yaml" in refusal(source, variables={"HOST": "db", "SIZE": "3"}).detail

    plan, placed = deploy(source, reset_inputs=True)
    assert placed == ["size=1", "host=none", "tier=dev"]
    for shown in ("\n".join(map(str, plan_lines(plan))), plan_markdown(plan), plan_page(plan)):
        assert all(name in shown for name in ("vars.SIZE", "values.tier", "values.zone.name"))
    assert deploy(source)[0].inputs == ()


def test_a_key_deleted_from_a_values_file_is_meant_and_an_emptied_file_is_not(site, tmp_path):
    source, given = site(), {"values": ["prod.yaml"]}
    write(tmp_path, {"prod.yaml": "tier: prod\nzone: a\n"})
    deploy(source, **given)
    write(tmp_path, {"prod.yaml": ""})
    assert refusal(source, **given).detail == "--values prod.yaml"
    write(tmp_path, {"prod.yaml": "zone: a\n"})
    assert deploy(source, **given)[1][2] == "tier=dev"


def test_each_component_is_held_to_the_inputs_that_it_was_deployed_with(site):
    components = (APP | {"required": False}, placing("db", required=False))
    variables = [*VARIABLES, {"name": "DISK", "default": "5"}]
    source = site(*components, variables=variables, files={"db.txt": "###ZARF_VAR_DISK###"})
    deploy(source, components=["app", "db"], variables={"SIZE": "3", "DISK": "50"})

    deploy(source, components=["app"], variables={"SIZE": "4"})
    problem = refusal(source, components=["app", "db"], variables={"SIZE": "4"})
    assert problem.detail == "--set DISK"
    assert deploy(source, components=["app", "db"], reuse_inputs=True)[1][0] == "size=4"
    assert (source.parent / "db.out").read_text().strip() == "50"


def test_a_name_that_nothing_reads_is_refused_unless_zarf_or_a_config_file_gave_it(site, tmp_path):
    script = {"onDeploy": {"after": [{"cmd": 'test "$ZARF_VAR_REPLICAS" != 0'}]}}
    source = site(placing("app", actions=script), files={"app.txt": "###ZARF_VAR_SIZE###"})
    problem = refusal(source, variables={"REPLICA": "2"})
    assert "reads the variable REPLICA" in problem.summary
    assert "Did you mean 'REPLICAS'?" in problem.remedy
    assert not (tmp_path / "app.out").exists()
    assert deploy(source, variables={"replicas": "2", "SIZE": "3"})[1] == ["3"]

    cli = Cli(tmp_path)
    assert "reads the variable SIZ" in cli("package", "deploy", source, "--set=SIZ=2", "-c").err
    assert (tmp_path / "app.out").read_text().strip() == "1"
    write(tmp_path, {"zarf-config.toml": "[package.deploy.set]\nother = 'x'\n"})
    assert "reads the variable OTHER" in cli("deploy", source, "-c").err
    cli("deploy", source, "--set=OTHER=x", "-c", code=1)


def test_a_chart_reads_the_variables_that_it_maps_into_its_values():
    chart = {"name": "shop", "variables": [{"name": "TAG", "path": "image.tag"}]}
    assert mentions_in_settings(chart).variables == {"TAG"}
    assert mentions_in_settings({"name": "app", "charts": [chart]}).variables == {"TAG"}


def test_a_secret_comes_from_a_file_or_the_environment_and_is_never_listed(site, tmp_path):
    variables = [VARIABLES[0], {"name": "HOST", "sensitive": True}]
    source, cli = site(variables=variables), Cli(tmp_path, {"SIZE": "7", "EMPTY": ""})
    (tmp_path / "host").write_bytes(b"\xef\xbb\xbffirst-4711\r\n")
    cli("deploy", source, "--set-file=HOST=host", "--set-env=SIZE", "-c")
    assert (tmp_path / "app.out").read_text() == "size=7 host=first-4711 tier=dev\n"

    plan = cli.with_env(H="second-4711").json("plan", source, "--set-env=host=H", "--reuse-inputs")
    assert [(each["path"], each["sensitive"]) for each in plan["inputs"]] == [("vars.HOST", True)]
    assert "4711" not in json.dumps(plan)
    for flags in (["--set-env=HOST=EMPTY"], ["--set-file=HOST=typed-4711"]):
        assert "4711" not in cli("plan", source, *flags, code=1).text
    assert "just one of" in cli("plan", source, "--set-env=SIZE", "--set=size=1", code=1).err


def test_values_under_secret_like_keys_are_masked_in_the_plan(site, tmp_path):
    inputs = {"TIER": "${{ values.db.password }}"}
    source = site(placing("app", inputs=inputs))
    deploy(source, set_values={"db": {"password": "old-4711"}})
    plan = dunnage.plan(source, set_values={"db": {"password": "new-4711"}})
    assert [each.path for each in plan.inputs] == ["values.db.password"]
    assert plan.total == {"update": 1}
    assert "4711" not in plan.model_dump_json()


def test_what_an_earlier_deploy_set_does_not_beat_this_ones_inputs(site):
    action = {"cmd": "echo dev-db", "setVariables": [{"name": "HOST"}]}
    source = site({"name": "dev-db", "actions": {"onDeploy": {"after": [action]}}}, APP)
    assert deploy(source, components=["dev-db"])[1][1] == "host=dev-db"
    assert deploy(source)[1][1] == "host=dev-db"
    assert deploy(source, variables={"HOST": "prod-db"})[1][1] == "host=prod-db"


def test_another_package_is_refused_under_a_used_name(site):
    deploy(site(name="billing"), name="prod")
    source = site(name="website")
    assert "holds the package billing, and this is website" in refusal(source, name="prod").summary
    assert deploy(source, name="prod", replace_package=True)[0].package.name == "website"


@pytest.mark.parametrize("keyword", ["component", "prune", "namespace"])
def test_a_keyword_that_the_verb_does_not_take_is_a_type_error(site, keyword):
    deploy(source := site())
    shutil.rmtree(source)
    with pytest.raises(TypeError, match=rf"remove\(\) got an unexpected keyword '{keyword}'"):
        dunnage.remove("demo", confirm=True, **{keyword: ["app"]})
    assert dunnage.status("demo").status == "deployed"
