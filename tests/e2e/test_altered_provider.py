import pytest

import dunnage
from dunnage import host
from tests.bed.cli import root

CODE = """
terraform {
  required_providers { null = { source = "hashicorp/null", version = "3.2.4" } }
}
resource "null_resource" "this" {}
"""


@pytest.mark.slow
def test_a_provider_altered_after_a_plan_is_never_run(project, cli, tmp_path):
    source = project(root("net"), files={"net/main.tf": CODE})
    archive = cli.json("create", source, "--skip-sbom", "--skip-validate")["path"]
    cli("plan", archive, "--out", saved := tmp_path / "saved.plan")
    [program] = host.home_folder().glob("content/folders/**/terraform-provider-null*")
    script = tmp_path / "script"  # a new file, since the old one may be shared with a cache
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o700)
    script.replace(program)

    assert "was altered after" in cli("deploy", archive, "--plan", saved, "-c", code=1).text
    assert not (tmp_path / "ran").exists()
    cli("deploy", archive, "-c")
    assert [each.status for each in dunnage.deployments()] == ["deployed"]
