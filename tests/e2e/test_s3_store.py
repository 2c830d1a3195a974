import pytest

from dunnage import disk
from tests.bed.cli import root

pytestmark = pytest.mark.slow
MODULE = """
variable "file" { type = string }
resource "terraform_data" "it" {
  input = var.file
  provisioner "local-exec" { command = "touch ${self.input}" }
  provisioner "local-exec" {
    when    = destroy
    command = "rm ${self.input}"
  }
}
output "id" { value = terraform_data.it.id }
"""


def test_throwaway_runners_share_their_records_through_a_bucket(
    project, ship, offline, moto, tmp_path
):
    made = tmp_path / "made"
    archive = ship(
        project(root("base", inputs={"file": str(made)}), files={"base/main.tf": MODULE})
    )
    moto.add_bucket("records")
    home = offline.cwd / "runner"
    runner = offline.with_env(**moto.env, DUNNAGE_STORE="s3://records/ci", DUNNAGE_HOME=home)

    runner("deploy", archive, "--confirm")
    assert made.exists()
    assert "ci/deployments/demo/nodes/base/state.tfstate" in moto.objects("records")

    disk.remove_tree(home)
    assert "deployed" in runner("status", "demo").out
    assert "dunnage plan PKG" in runner("remove", "demo", "--confirm", code=1).text
    assert "No changes" in runner("plan", archive).text
    runner("remove", "demo", "--confirm")
    assert not made.exists()
    assert moto.objects("records") == {}
    disk.remove_tree(home)
