"""A secret stays masked when a reference gives it an ordinary name."""

import pytest

from tests.bed.cli import package, root, write

pytestmark = pytest.mark.slow

MODULE = """
variable "dsn" {}
variable "login" {}
variable "more" {}
resource "terraform_data" "it" { input = [var.dsn, var.login, var.more, "aws-small"] }
"""


def test_no_plan_or_explanation_shows_it(cli, tmp_path):
    inputs = {"dsn": "${{ vars.DSN }}", "login": "${{ vars.LOGIN }}", "more": "${{ values.more }}"}
    inner = package(root("db", inputs=inputs), variables=[{"name": "DSN"}, {"name": "LOGIN"}])
    holder = {
        "name": "inner",
        "required": True,
        "inputs": {"dsn": "db/${{ values.db.password }}", "login": "${{ vars.API_TOKEN }}"},
        "package": {"source": "inner", "values": {"more": "${{ values.more }}"}},
    }
    outer = package(holder, variables=[{"name": "API_TOKEN"}])
    files = {"dunnage.yaml": outer, "inner/dunnage.yaml": inner, "inner/db/main.tf": MODULE}
    source = write(tmp_path / "src", files)

    def given(word):
        values = f"db.password=planted-a-{word},more.secrets.smtp=planted-b-{word}"
        values += ",more.credentials.provider=aws"
        return source, "--set", f"API_TOKEN=planted-c-{word}", "--set-values", values

    first = cli("deploy", *given("old"), "--confirm").text
    assert "aws-small" in first
    later = cli("plan", *given("new"), "--json").text + cli("explain", *given("new")).text
    assert "planted" not in first + later
