"""What Tab offers."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from dunnage.cli import cli as root
from dunnage.cli.commands.completion import VARIABLE
from dunnage.cli.completion import answer
from tests.bed.cli import Cli, package, write


@pytest.fixture
def store(tmp_path, monkeypatch):
    files = {"app/dunnage.yaml": package({"name": "web"}, {"name": "worker"})}
    for name in ("shop", "shelf", "$(reboot)"):
        files[f"store/deployments/{name}/record.json"] = "{}"
    for name, layer in (("net", "infra"), ("site/chart", "app")):
        record = {"name": name, "component": name.partition("/")[0], "layer": layer}
        files[f"store/deployments/shop/nodes/{layer}/record.json"] = json.dumps(record)
    files["store/deployments/shelf/nodes/torn/record.json"] = '{"na'
    monkeypatch.chdir(write(tmp_path, files))
    monkeypatch.setenv("DUNNAGE_STORE", "store")


OFFERS = {
    "st": "status state",
    "ste": "",
    "p de": "deploy",
    "--no-color tools archiver c": "compress",
    "deploy . --allow": "--allow-destroy",
    "deploy . --runner ": "pod local",
    "deploy . --runner = l": "local",
    "create -a ": "amd64 arm64",
    "completion z": "zsh",
    "deploy ": "<file>",
    "deploy --set A = 1 ": "<file>",
    "deploy . --values ": "<file>",
    "deploy . --set ": "",
    "lint ": "<dir>",
    "inspect di": "digest",
    "inspect digest di": "<file>",
    "status ": "shelf shop",
    "state backup sho": "shop",
    "remove sh": "shelf shop",
    "remove ./": "<file>",
    "new --name ": "",
    "output shop ": "net site/chart",
    "drift shop --components net,-s": "net,-site",
    "status shop --layer ": "app infra",
    "deploy app --components w": "web worker",
    "status --store elsewhere ": "",
    "status --store = s3 : //bucket ": "",
    "status --store kubernetes://dunnage ": "",
    "output shelf ": "",
    "destroy ": "",
    "--log-level loud status ": "",
}


def test_offers(store, monkeypatch, capsys):
    connections = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: connections.append(address))
    monkeypatch.setenv(VARIABLE, "bash_complete")

    def offered(line):
        monkeypatch.setenv("COMP_WORDS", f"dunnage {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split(" "))))
        items = (each.split(",", 1) for each in answer(root, VARIABLE).splitlines())
        return " ".join(word if sort == "plain" else f"<{sort}>" for sort, word in items)

    assert {line: offered(line) for line in OFFERS} == OFFERS
    assert (connections, *capsys.readouterr()) == ([], "", "")
    assert not Path("elsewhere").exists()

    monkeypatch.setenv(VARIABLE, "fish_complete")
    for typed, whole in {"--runner=l": "--runner=local", "-v=app/d": "-v=app/dunnage.yaml"}.items():
        monkeypatch.setenv("COMP_WORDS", f"dunnage deploy . {typed}")
        monkeypatch.setenv("COMP_CWORD", typed)
        assert answer(root, VARIABLE) == f"plain,{whole}"


@pytest.mark.slow
def test_bash_completes_with_the_script_and_nothing_heavy_is_imported(store, tmp_path):
    script = """
        source <(dunnage completion bash)
        COMP_WORDS=(dunnage output shop n) COMP_CWORD=3
        PYTHONPROFILEIMPORTTIME=1 _dunnage_completion dunnage
        echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    bash = Cli(tmp_path, {"PATH": path}, command=("bash", "-c"))
    done = bash(script)
    assert done.out == "net\n"
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "dunnage.cli.completion" in loaded
    assert not loaded & {"pydantic", "rich", "ruamel.yaml", "httpx"}
