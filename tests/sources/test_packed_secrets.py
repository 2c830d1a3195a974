"""Secrets in dunnage's own files, in charts and in skeletons stay out of packages."""

import pytest

import dunnage
from dunnage.archive.content_store import ContentStore
from dunnage.errors import DunnageError
from dunnage.packager.settings import BuildSettings
from dunnage.packager.skeleton import build_skeleton
from tests.bed.cli import write
from tests.kinds.helm.charts import chart
from tests.sources.test_walker import KEY, define, errors, names, packed

WHOLE_FOLDER = [{"source": ".", "target": "out"}]
MODULE = 'module "a" {{ source = "git::https://ci:{}@git.example/a.git" }}'


def refused(folder):
    return {each.split()[0] for each in errors(folder)}


def test_configs_with_secrets_and_addresses_with_logins_stop_create(tmp_path):
    secret = {
        "zarf-config.toml": "[package.create]\nsigning_key_password = 'hunter2'",
        ".env-prod": "A=b",
        ".env~": "A=b",
        "a/main.tf": MODULE.format("hunter2"),
        "a/zarf.yaml": "repos:\n  - https://ci:hunter2@git.example/a.git",
    }
    harmless = {
        "a/zarf-config.toml": "[package]\npublic_key = 'a.pub'\n[package.deploy.set]\nzone = 'a'",
        ".env-example": "A=b",
        "b/main.tf": MODULE.format("${var.token}"),
    }
    assert refused(define(tmp_path, secret | harmless, files=WHOLE_FOLDER)) == set(secret)


def test_a_store_stays_out_and_a_backup_stops_create(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = define(tmp_path / "src", {"deployments/web.yaml": "a"}, files=WHOLE_FOLDER)
    dunnage.deploy(folder, confirm=True, components=["app"], store=str(folder / "store"))
    assert names(packed(folder)) == {"zarf.yaml", "web.yaml"}
    dunnage.backup_state("demo", folder / "copy", store=str(folder / "store"))
    assert errors(folder) == ["copy would be packed, and it is state"]


def test_lint_finds_a_charts_secrets_that_helm_would_pack(tmp_path):
    files = chart({}) | {"chart/files/tls": KEY, "chart/ci/tls": KEY, "chart/.helmignore": "ci/"}
    charts = [{"name": "shop", "namespace": "a", "localPath": "chart"}]
    folder = define(tmp_path, files, charts=charts)
    assert refused(folder) == {"chart/files/tls"}
    assert refused(write(folder, {".dunnageignore": "!chart/files/tls"})) == set()


def test_a_skeleton_takes_no_sensitive_default(tmp_path):
    def skeleton(default):
        variables = [{"name": "PIN", "sensitive": True, "default": default}]
        folder = define(tmp_path / "src", {}, {"variables": variables})
        return build_skeleton(folder, ContentStore(tmp_path / "content"), BuildSettings())

    assert b"PIN" in skeleton("###ZARF_PKG_TMPL_PIN###").definition
    with pytest.raises(DunnageError, match="PIN would be packed in clear") as refusal:
        skeleton("hunter2")
    assert "hunter2" not in repr(refusal.value.problems)


def test_an_ssh_key_in_the_definition_stops_create(tmp_path):
    actions = {"onDeploy": {"after": [{"cmd": "true", "ssh": {"host": "a", "key": KEY}}]}}
    assert errors(define(tmp_path, {}, actions=actions)) == [
        "a private key would travel in the package"
    ]
