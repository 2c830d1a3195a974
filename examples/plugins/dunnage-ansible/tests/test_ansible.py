"""With the plugin installed. The playbooks run on this machine, in a temporary directory."""

import json

import pytest

import dunnage
from dunnage.plugin.conformance import Example, check_lifecycle

SECRET = "{{ 6 * 7 }} is a secret"


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    for name in ("HOME", "DUNNAGE_HOME", "DUNNAGE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


def project(folder, inputs, playbooks, **block):
    (folder / "play").mkdir(parents=True)
    for name, task in playbooks.items():
        play = {"hosts": "localhost", "gather_facts": False, "tasks": [task]}
        play["vars"] = {"ansible_remote_tmp": str(folder.parent / "remote-tmp")}
        (folder / "play" / name).write_text(json.dumps([play]))
    component = {"name": "motd", "required": True, "inputs": inputs}
    definition = {
        "kind": "ZarfPackageConfig",
        "metadata": {"name": "motd"},
        "variables": [{"name": "TEXT", "sensitive": True}],
        "components": [component | {"ansible": {"source": "play", **block}}],
    }
    (folder / "dunnage.yaml").write_text(json.dumps(definition, indent=1))
    return folder


def test_it_conforms_and_inputs_stay_text(tmp_path):
    target, seen = tmp_path / "motd", set()

    def look():
        seen.add(text := target.read_text() if target.exists() else None)
        return text

    content = "{{ text }} {{ number | type_debug }}"
    playbooks = {
        "site.yml": {"name": "{{ text }}", "copy": {"dest": str(target), "content": content}},
        "down.yml": {"file": {"path": str(target), "state": "absent"}},
    }
    inputs = {"text": "${{ vars.TEXT }}", "number": "12"}
    folder = project(tmp_path / "src", inputs, playbooks, removePlaybook="down.yml")
    example = Example(folder, look, lambda: target.write_text("edited"), {"TEXT": SECRET}, [SECRET])

    check_lifecycle("ansible", example)

    assert seen == {None, f"{SECRET} str", "edited"}
    assert not target.exists()


def test_faults_are_named(tmp_path):
    playbooks = {"site.yml": {"name": "give up", "fail": {"msg": "no room"}}}
    hosts = {"web": {"host": "admin@web"}}
    folder = project(tmp_path / "bad", {}, playbooks, playbook="sight.yml", hosts=hosts)
    assert [each.summary for each in dunnage.lint(folder)] == [
        "there is no playbook sight.yml in play",
        "'host' is not valid for ssh",
    ]
    with pytest.raises(dunnage.DunnageError, match="'give up' failed on localhost\nno room"):
        dunnage.plan(project(tmp_path / "failing", {}, playbooks))
