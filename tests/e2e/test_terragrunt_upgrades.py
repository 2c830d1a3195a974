"""What a later version of a tree, or another environment, does to deployed units."""

import pytest

from tests.bed.cli import root
from tests.bed.programs import TERRAGRUNT
from tests.bed.terragrunt import MODULE

pytestmark = pytest.mark.slow


@pytest.fixture
def version(project, ship, programs):
    programs.require(TERRAGRUNT)

    def create(units, **files):
        block = {"source": "live", "passEnv": ["EVENTS", "SIZE", "TG_FILTER"]}
        configs = {f"live/{name}/terragrunt.hcl": text for name, text in units.items()}
        files |= {"module/main.tf": MODULE, **configs}
        return ship(project({"name": "tree", "required": True, "terragrunt": block}, files=files))

    return create


def unit(name, states, more="", value='"default"', source="../../module"):
    return f"""
        terraform {{
          source = "{source}"
        }}
        remote_state {{
          backend  = "local"
          generate = {{ path = "backend.tf", if_exists = "overwrite" }}
          config   = {{ path = "{states}/{name}.tfstate" }}
        }}
        inputs = {{ name = "{name}", value = {value} }}
        {more}
    """


def test_renamed_units_are_followed_and_a_newly_excluded_one_survives(version, offline, tmp_path):
    log, saved = tmp_path / "events", tmp_path / "saved.plan"
    far = offline.with_env(EVENTS=log)
    # dunnage keeps a state that lies in the tree, so only its path shows whose it is.
    db, app = unit("db", "${get_terragrunt_dir()}/../states"), unit("app", tmp_path)
    far("deploy", version({"db": db, "app": app, "old": unit("old", tmp_path)}), "--confirm")
    log.unlink()

    # `web` waits for an output of the new unit, so only its turn shows that it was `app`.
    needs = 'dependency "new" { config_path = "../new" }'
    units = {
        "database": db,
        "new": "",
        "web": unit("app", tmp_path, needs, 'dependency.new.outputs.id == "" ? "" : "default"'),
        "old": unit("old", tmp_path, 'exclude {\nif = true\nactions = ["all"]\n}', value=2),
    }
    new = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }\n'
    archive = version(units, **{"live/new/main.tf": new})
    filtered = far.with_env(TG_FILTER="!web").json("plan", archive, "--prune")
    assert filtered["leftOut"]["tree/app"] == "tree/web is new and left out, and may be it renamed"
    plan = far.json("plan", archive, "--prune", "--out", saved)
    moved = {node["node"]: node["movedFrom"] for node in plan["nodes"] if node["movedFrom"]}
    assert (moved, list(plan["leftOut"])) == ({"tree/database": "tree/db"}, ["tree/old"])
    far("deploy", archive, "--plan", saved, "--confirm")
    assert not log.exists()
    assert sorted(far.json("output", "demo", "tree")) == ["database", "new", "old", "web"]
    assert "not checked: Terragrunt excludes it" in far("drift", "demo").text

    far("remove", "demo", "--confirm")
    assert sorted(log.read_text().splitlines()) == ["app destroy", "db destroy"]


def test_what_cannot_be_deployed_here_stops_before_any_change(version, offline, tmp_path):
    log = tmp_path / "events"
    far = offline.with_env(EVENTS=log)
    source = '../../${get_env("SIZE", "module")}'
    units = {
        "first": unit("first", tmp_path),
        "sized": unit(
            "sized",
            tmp_path,
            'dependency "it" { config_path = "../first" }',
            "dependency.it.outputs.value",
            source,
        ),
        "large": unit("large", tmp_path, value='file("large.txt")'),
    }
    archive = version(units, **{"live/large/large.txt": "x" * 200_000})
    for size, summary in {
        "other": "the source of sized is ../../other here, which was not packed",
        None: "the input 'value' is too large for Terragrunt to pass on",
    }.items():
        refused = far.with_env(SIZE=size).json("deploy", archive, "--confirm", code=1)
        assert [each["summary"] for each in refused["problems"]] == [summary]
    assert not log.exists()


def test_an_environment_that_an_earlier_component_gives_chooses_the_units(
    project, ship, offline, programs, tmp_path
):
    programs.require(TERRAGRUNT)
    log = tmp_path / "events"
    env = {"STAGE": "${{ outputs.base.stage }}", "EVENTS": str(log)}
    tree = {"name": "tree", "required": True, "terragrunt": {"source": "live", "env": env}}
    only_in_test = 'exclude {\nif = get_env("STAGE", "") == "prod"\nactions = ["all"]\n}'
    files = {
        "base/main.tf": 'resource "terraform_data" "it" { input = "prod" }\n'
        'output "stage" { value = terraform_data.it.output }\n',
        "module/main.tf": MODULE,
        "live/db/terragrunt.hcl": unit("db", tmp_path, "prevent_destroy = true"),
        "live/seed/terragrunt.hcl": unit("seed", tmp_path, only_in_test),
    }
    deployed = offline("deploy", ship(project(root("base"), tree, files=files)), "--confirm")
    assert "tree/seed: left out: Terragrunt excludes it from apply" in deployed.text

    kept = offline.json("remove", "demo", "--confirm")["plan"]["leftOut"]
    assert kept == {
        "tree/db": "Terragrunt excludes it from destroy",
        "base": "tree/db stays, and comes after it",
    }
    assert log.read_text() == "db create default\n"
