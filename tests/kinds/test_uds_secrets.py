"""Secrets in `uds-config.yaml` that the usual rule for names would miss."""

from dunnage.definition.document import read_document
from tests.bed.cli import package, write
from tests.kinds.test_uds_conversion import converted, remote


def test_a_short_name_or_a_charts_path_shows_a_secret(tmp_path):
    variables = [
        {"name": "LOGIN", "path": "auth.adminPassword"},
        {"name": "COLOR", "path": "tokens.color"},
    ]
    given = {"login": "hunter-1", "db_pass": "hunter-2", "color": "blue"}
    only = remote("a", overrides={"c": {"d": {"variables": variables}}})
    converted(tmp_path, only, files={"uds-config.yaml": {"variables": {"a": given}}})
    written = read_document(tmp_path / "deployment.yaml").data["variables"]
    assert written["a.LOGIN"] == {"fromEnv": "UDS_LOGIN"}
    assert written["a.DB_PASS"] == {"fromEnv": "UDS_DB_PASS"}
    assert written["a.COLOR"] == "blue"


def test_what_reaches_a_package_that_cannot_be_read_is_not_copied(tmp_path):
    def unbuilt(name, **keys):
        definition = package({"name": "c"} | keys, name=name, variables=[{"name": "BYPASS"}])
        write(tmp_path, {f"{name}/zarf.yaml": definition})
        return {"name": name, "path": name, "ref": "1"}

    packages = (remote("far"), unbuilt("near"), unbuilt("mixed", **{"import": {"path": "../x"}}))
    given = {"licence": "hunter-1", "bypass": "all", "debug": True}
    config = {
        "shared": {"seed": "hunter-2"},
        "variables": {"far": given, "mixed": given, "near": {"licence": "open", "bypass": "few"}},
    }
    started, _ = converted(tmp_path, *packages, files={"uds-config.yaml": config})
    text = (tmp_path / "deployment.yaml").read_text()
    assert "hunter" not in text + started.path.read_text() + str(started)
    written = read_document(tmp_path / "deployment.yaml").data["variables"]
    assert written["SEED"] == {"fromEnv": "UDS_SEED"}
    assert written["far.LICENCE"] == {"fromEnv": "UDS_FAR_LICENCE"}
    assert [written[key] for key in ("near.LICENCE", "near.BYPASS", "far.DEBUG")] == [
        "open",
        "few",
        "true",
    ]
