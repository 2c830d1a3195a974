"""Six root modules on the real AWS provider and moto, beside Terragrunt.

Loading that provider is most of what users wait for. Terragrunt's engine links to it in a mirror,
so neither tool downloads or copies it.
"""

import itertools
from collections.abc import Iterator

from benchmarks.measuring import Bench, Row, faster, in_turn
from benchmarks.roots import APPLY, Estate
from tests.bed.cli import Cli
from tests.bed.moto import REGION, moto_beside
from tests.bed.offline import network_namespace
from tests.bed.programs import AWS, TERRAGRUNT, USUAL, Programs

_ROOT = """\
variable "given" { type = string }
provider "aws" {}
resource "aws_iam_role" "this" {
  name_prefix = "NAME"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { AWS = "*" } }]
  })
}
resource "aws_ssm_parameter" "this" {
  name           = "/${aws_iam_role.this.name}/edit"
  type           = "String"
  insecure_value = "${var.given}-${local.edit}"
}
resource "aws_cloudwatch_log_group" "this" { name_prefix = "NAME" }
output "id" { value = aws_iam_role.this.arn }
locals { edit = 0 }
"""


class CloudEstate(Estate):
    code, resources = _ROOT, 3
    _edits = itertools.count(1)

    def deploy_edited(self):
        self._edit(self.folder / "source")
        self.package = self.create()
        return self._deploy("applied", "--changed", count=1)

    def terragrunt_edited(self):
        self._edit(self.live)
        return self._terragrunt("Resources: 0 added, 1 changed", "apply", count=1)

    def _edit(self, parent):
        code = self.code.replace("edit = 0", f"edit = {next(self._edits)}")
        (parent / self.names[0] / "main.tf").write_text(code.replace("NAME", self.names[0]))


def measure(bench: Bench) -> Iterator[Row]:
    Programs().require(*USUAL, TERRAGRUNT, AWS)
    mirror = f'filesystem_mirror {{ path = "{Programs.provider_mirror}" }}'
    (bench.folder / "tofurc").write_text(f"provider_installation {{\n{mirror}\n}}\n")
    with network_namespace() as prefix, moto_beside(Cli(bench.folder, {}, prefix)) as moto:
        estate = CloudEstate(bench, 2 if bench.trial else 6, AWS_REGION=REGION, **moto.env)
        estate.prefix = prefix
        estate.env["TF_CLI_CONFIG_FILE"] = str(bench.folder / "tofurc")
        for work, ours, peer, target in (
            ("first deploy", estate.first_deploy, estate.terragrunt_first, 1.2),
            ("no change", estate.deploy_again, estate.terragrunt_again, 1.5),
            ("one edited, with `--changed`", estate.deploy_edited, estate.terragrunt_edited, 3),
        ):
            found = in_turn(bench.rounds, {"ours": ours, "peer": peer})
            shape = f"{len(estate.names)} roots on AWS: {work}"
            yield faster(shape, found["ours"], APPLY, found["peer"], target)
