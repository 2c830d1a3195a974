"""Secrets in `uds-config.yaml` that the usual rule for names would miss."""

from dunnage.definition.document import read_document
from tests.kinds.test_uds_conversion import converted, remote


def test_a_short_name_or_a_charts_path_shows_a_secret(tmp_path):
    variables = [
        {"name": "LOGIN", "path": "auth.adminPassword"},
        {"name": "COLOR", "path": "tokens.color"},
    ]
    given = {"login": "hunter-1", "db_pass": "hunter-2", "color": "blue", "bypass": "all"}
    only = remote("a", overrides={"c": {"d": {"variables": variables}}})
    converted(tmp_path, only, files={"uds-config.yaml": {"variables": {"a": given}}})
    written = read_document(tmp_path / "deployment.yaml").data["variables"]
    assert written["a.LOGIN"] == {"fromEnv": "UDS_LOGIN"}
    assert written["a.DB_PASS"] == {"fromEnv": "UDS_DB_PASS"}
    assert (written["a.COLOR"], written["a.BYPASS"]) == ("blue", "all")
