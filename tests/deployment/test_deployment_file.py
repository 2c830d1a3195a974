"""`--config`: one file for every command on a deployment."""

import pytest

from tests.bed.cli import write
from tests.deployment.fake_kind import fake

_PROD = """
    package: ../src
    name: prod
    store: store
    variables:
      size: 1.10
      PHRASE: {fromEnv: PROD_PHRASE}
      NOTES: notes.txt
    valuesFiles: [values.yaml]
    values:
      db: {port: 5432, password: {fromFile: password.txt}}
    components: [extra, -spare]
"""


@pytest.fixture
def prod(define, tmp_path, monkeypatch):
    inputs = {
        "value": ["${{ vars.SIZE }}", "${{ vars.NOTES }}", "${{ values.db.port }}"],
        "trigger": ["${{ values.zone }}", "${{ values.db.password }}"],
        "secret": "${{ vars.PHRASE }}",
    }
    define(
        fake("app", inputs=inputs),
        fake("extra", required=False),
        fake("spare", required=False, default=True),
        variables=[
            {"name": "SIZE", "default": "0"},
            {"name": "PHRASE", "sensitive": True},
            {"name": "NOTES", "type": "file"},
        ],
    )
    monkeypatch.setenv("PROD_PHRASE", "open-sesame")
    files = {"notes.txt": "hello", "values.yaml": "zone: a", "password.txt": "hunter-two\n"}
    return write(tmp_path / "envs", {"prod.yaml": _PROD, **files}) / "prod.yaml"


def test_one_file_serves_every_command(prod, run, cloud, monkeypatch):
    config = ("--config", "envs/prod.yaml")
    assert "open-sesame" not in run("deploy", *config, "--confirm").text
    assert sorted(cloud.changes()) == ["create app", "create extra"]
    thing = cloud.things["prod", "app"]
    assert thing["value"] == ["1.10", "hello", 5432]
    assert (thing["trigger"], thing["secret"]) == (["a", "hunter-two"], "open-sesame")
    assert (prod.parent / "store").is_dir()

    run("deploy", "src", *config, "--set", "SIZE=2", "--confirm")
    assert thing["value"][0] == "2"
    monkeypatch.setenv("PROD_PHRASE", "rotated-since")
    run("rollback", "1", *config, "--confirm")
    assert (thing["value"][0], thing["secret"]) == ("1.10", "open-sesame")

    monkeypatch.delenv("PROD_PHRASE")  # only a plan or a deploy needs it
    assert "envs/prod.yaml:6" in run("plan", *config, code=1).text
    assert [each["node"] for each in run.json("status", *config)["nodes"]] == ["app", "extra"]
    assert len(run.json("history", "prod", *config)["revisions"]) == 3
    assert run("output", *config, "app", "version").out.strip() == "1"
    run("drift", *config)
    run("state", "backup", *config, "-o", "backup")
    assert "is for prod" in run("remove", "dev", *config, "--confirm", code=1).text
    run("remove", *config, "--confirm")
    assert not cloud.things


def test_an_input_that_is_deleted_from_the_file_is_not_forgotten_by_mistake(prod, run, cloud):
    run("deploy", "--config", prod, "--set-values", "zone=b", "--confirm")
    prod.write_text(prod.read_text().replace("  size: 1.10\n", ""))
    run("deploy", "--config", prod, "--confirm")
    assert cloud.things["prod", "app"]["value"][0] == "0"

    run("deploy", "--config", prod, "--set", "SIZE=3", "--confirm")
    assert "--set SIZE" in run("deploy", "--config", prod, "--confirm", code=1).text


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("{fromEnv: PROD_PHRASE}", "in-the-clear", 6, "PHRASE is a secret"),
        ("{fromFile: password.txt}", "in-the-clear", 10, "db.password is a secret"),
        ("{fromEnv: PROD_PHRASE}", "[in-the-clear", 7, "YAML"),
        ("fromEnv:", "from_env:", 6, "Did you mean 'fromEnv'?"),
        ("fromFile:", "fromfile:", 10, "Did you mean 'fromFile'?"),
        ("store:", "stor:", 3, "Did you mean 'store'?"),
        ("store: store", "store: ''", 3, "it is empty"),
        ("name: prod", "name:", 2, "'name' has no value"),
        ("NOTES:", "SIZE:", 7, "SIZE is given twice"),
        ("store: store", "timeout: 5", 3, "with its units"),
    ],
)
def test_a_mistake_is_named_with_its_line(prod, run, old, new, line, said):
    prod.write_text(prod.read_text().replace(old, new))
    text = run("plan", "--config", "envs/prod.yaml", code=1).text
    assert f"envs/prod.yaml:{line}" in text
    assert said in text
    assert "in-the-clear" not in text
