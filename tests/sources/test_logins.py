"""Logins and signatures for providers. Where it can, each test asks the real engine too."""

import json
import os
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.sources import hcl1
from dunnage.sources.cli_config import read_cli_config
from dunnage.sources.netrc import netrc_authorization
from dunnage.sources.providers import Requirement, fetch_provider
from tests.bed.registry import Reply

HELPER = """#!/bin/sh
[ "$2 $3" = "get HOST" ] && echo "{\\"token\\": \\"$1-NAME\\"}"
"""


def block(token):
    return f'# ours\ncredentials "HOST" {{ "token" = "{token}", /* }} */ other = 1 }}\n'


def saved(token):
    return json.dumps({"credentials": {"HOST": {"token": token}}})


LOGIN = {".terraform.d/credentials.tfrc.json": saved("login")}
HELPERS = {
    ".terraformrc": 'credentials_helper "vault" {\n  args = [\n    "from",\n  ]\n}\n',
    **{
        f".terraform.d/plugins/terraform-credentials-vault_v{each}": HELPER.replace("NAME", each)
        for each in ("1.9.0", "1.10.0")
    },
}
XDG = {"XDG_CONFIG_HOME": "~/xdg"}
# The files in HOME, the variables, and the token that OpenTofu and that Terraform then send.
SETUPS = {
    "rc files": ({".terraformrc": block("rc"), ".tofurc": block("tofurc")}, {}, "tofurc", "rc"),
    "login beats rc": ({".terraformrc": block("rc"), **LOGIN}, {}, "login", "login"),
    "variable beats all": (LOGIN | HELPERS, {"TF_TOKEN_HOST": "set"}, "set", "set"),
    "named file": ({"a": saved("a"), **LOGIN}, {"TF_CLI_CONFIG_FILE": "~/a"}, "a", "a"),
    "xdg": ({"xdg/opentofu/credentials.tfrc.json": saved("xdg")}, XDG, "xdg", None),
    "helper": (HELPERS, {}, "from-1.10.0", "from-1.10.0"),
}


def set_up(registry, monkeypatch, files, variables=()):
    for name, text in files.items():
        disk.write_private(Path.home() / name, text.replace("HOST", registry.host).encode())
        (Path.home() / name).chmod(0o700)
    for name, value in dict(variables).items():
        name = name.replace("HOST", registry.host.replace(".", "_"))
        monkeypatch.setenv(name, value.replace("~", str(Path.home())))


def fetch(build, address, engine="opentofu", mirrors=()):
    wanted, here = Requirement(address, engine=engine), host.this_platform()
    return fetch_provider(wanted, platform=here, mirrors=mirrors, fetcher=build.fetcher)


def init(program, folder, address):
    code = f'terraform {{\n required_providers {{\n toy = {{ source = "{address}" }}\n}}\n}}\n'
    disk.write_private(folder / "main.tf", code.encode())
    return subprocess.run(
        [program, "init", "-no-color"], cwd=folder, capture_output=True, text=True
    )


@pytest.fixture
def toy(registry):
    return registry.add_provider("acme/toy", "1.0.0", {"terraform-provider-toy_v1.0.0": "toy"})


def sent_to(registry, suffix):
    found = {login for path, login in registry.requests if path.endswith(suffix)}
    registry.requests.clear()
    return found


@pytest.mark.parametrize("setup", SETUPS)
def test_the_token_is_the_engines(build, registry, toy, programs, engine_name, setup, monkeypatch):
    files, variables, *tokens = SETUPS[setup]
    set_up(registry, monkeypatch, files, variables)
    token = tokens[engine_name == "terraform"]

    assert init(programs.engine(engine_name), build.folder / "root", toy.address).returncode == 0
    assert sent_to(registry, "/versions") == {token and f"Bearer {token}"}
    assert fetch(build, toy.address, engine_name).h1 == toy.h1
    assert sent_to(registry, "/versions") == {token and f"Bearer {token}"}


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_archive_gets_the_login_in_netrc(build, registry, toy, monkeypatch, mirrored):
    mirrors = [registry.mirror_url] * mirrored
    registry.next_replies[toy.path].append(Reply(status=401))
    with pytest.raises(DunnageError, match=f"for the machine {registry.host} in ~/.netrc"):
        fetch(build, toy.address, mirrors=mirrors)
    registry.requests.clear()

    netrc = 'machine 127.0.0.1 login no password no\nmachine HOST\n login me # x\n password "p\\w#'
    set_up(registry, monkeypatch, {".netrc": netrc})
    assert fetch(build, toy.address, mirrors=mirrors).h1 == toy.h1
    assert sent_to(registry, ".zip") == {"Basic " + b64encode(b'me:"p\\w#').decode()}


def test_the_rest_of_netrc(tmp_path, monkeypatch):
    text = "macdef init\nmachine a.test login macro\n\ndefault login all password p\n"
    (tmp_path / "logins").write_text(text)
    assert netrc_authorization("https://a.test/x") == {}
    monkeypatch.setenv("NETRC", str(tmp_path / "logins"))
    assert netrc_authorization("https://a.test/x") == {"Authorization": "Basic YWxsOnA="}
    assert netrc_authorization("https://me:own@a.test/x") == {}


def test_a_host_block_replaces_discovery(build, registry, toy, monkeypatch):
    rc = 'host "Tools.Test:443" {\n services = { "providers.v1" = "https://HOST/v1/providers/" }\n}'
    set_up(registry, monkeypatch, {".terraformrc": rc + 'credentials "tools.test" { token = "t" }'})
    registry.token = "t"
    assert fetch(build, "tools.test/acme/toy").h1 == toy.h1


def test_a_failing_helper_is_named(build, registry, toy, monkeypatch):
    program = ".terraform.d/plugins/terraform-credentials-vault_v2.0.0"
    set_up(registry, monkeypatch, HELPERS | {program: "#!/bin/sh\necho sealed >&2; exit 1"})
    with pytest.raises(DunnageError, match=r"(?s)helper vault failed for 127.*sealed"):
        fetch(build, toy.address)


@pytest.mark.parametrize(
    "text",
    [
        'credentials "a" { token = "hunter2 }',
        'credentials "a" { token = "hunter2" }}',
        'credentials "a" { token = "hunter2\\q" }',
        '{"credentials": hunter2}',
        "a = " + "[" * 5000,
    ],
)
def test_a_broken_file_warns_and_shows_no_secret(registry, monkeypatch, text):
    set_up(registry, monkeypatch, {".terraformrc": text, **LOGIN})
    config = read_cli_config("terraform", os.environ)
    assert config.tokens == {registry.host: "login"}
    assert [each.location.file for each in config.warnings] == [str(Path.home() / ".terraformrc")]
    assert "hunter2" not in repr(config)


def test_hcl1_merges_blocks_and_reads_heredocs():
    text = 'a "b" { c = <<EOT\nx\nEOT\n}\n// no\na { b { d = [1, { e = "\\u0024" }] } }\na "f" {}'
    assert hcl1.parse(text) == {"a": {"b": {"c": "x\n", "d": ["1", {"e": "$"}]}, "f": {}}}
