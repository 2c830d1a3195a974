"""At a deploy, the engine logs in to its backend's host as it would by itself."""

import pytest

from dunnage import host
from tests.bed.cli import root
from tests.sources.test_logins import SETUPS, sent_to, set_up

pytestmark = pytest.mark.slow

MAIN = """
    data "terraform_remote_state" "network" {
      backend = "remote"
      config  = { hostname = "HOST", organization = "acme", workspaces = { name = "network" } }
    }
"""
HOST_BLOCK = 'host "HOST" { services = { "tfe.v2.1" = "https://HOST/api/", "tfe.v2" = "x" } }'


def test_each_kind_of_login_reaches_the_engine(cli, project, registry, engine_name, monkeypatch):
    files = {"app/main.tf": MAIN.replace("HOST", registry.host)}
    folder = project(root("app"), files=files, engine=engine_name)
    set_up(registry, monkeypatch, {".terraform.d/hosts.tfrc": HOST_BLOCK})
    for name in ("helper", "login beats rc", "variable beats all"):
        files, variables, token, _ = SETUPS[name]
        set_up(registry, monkeypatch, files, variables)
        cli("plan", folder, code=1)  # the host has no such organization
        assert sent_to(registry, "/api/ping") == {f"Bearer {token}"}
    stored = [path.read_text() for path in host.home_folder().rglob("*.tfrc")]
    assert stored
    assert not any("token" in text for text in stored)
