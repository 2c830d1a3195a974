"""A platform team's week: two environments, a policy, a pipeline, a replacement and the page."""

import html
import json

import pytest

from dunnage import disk
from tests.bed.cli import root, write
from tests.bed.kit_image import CACHE
from tests.bed.moto import REGION, moto_beside
from tests.bed.programs import AWS, CONFTEST
from tests.state.keys import new_key

pytestmark = pytest.mark.slow

BUCKET = f"""
variable "bucket" {{}}
variable "acl" {{}}
provider "aws" {{
  region                     = "{REGION}"
  s3_use_path_style          = true
  skip_requesting_account_id = true
}}
resource "aws_s3_bucket" "it" {{ bucket = var.bucket }}
resource "aws_s3_bucket_acl" "it" {{
  bucket = aws_s3_bucket.it.id
  acl    = var.acl
}}
"""
DATABASE = """
variable "password" { sensitive = true }
variable "migration" { default = "true" }
resource "terraform_data" "server" { input = var.password }
resource "terraform_data" "schema" {
  triggers_replace = var.migration
  provisioner "local-exec" { command = var.migration }
}
output "server" { value = terraform_data.server.id }
output "schema" { value = terraform_data.schema.id }
"""
POD = """
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: IMAGE
      command: [sleep, "600"]
      securityContext: {privileged: ###ZARF_VAR_PRIVILEGED###}
"""
RULES = {
    "policy/buckets.rego": """
        package terraform.s3
        deny contains "buckets are private" if {
            some each in input.resource_changes
            each.type == "aws_s3_bucket_acl"
            startswith(each.change.after.acl, "public")
        }
    """,
    "policy/pods.rego": """
        package kubernetes.pods
        deny contains sprintf("%s is privileged", [each.name]) if {
            some each in input.spec.containers
            each.securityContext.privileged
        }
    """,
}
PASSWORD = "the-databases-password"


@pytest.fixture
def shared_cache():
    """The full stack's, so that the AWS provider is unpacked and compressed once for all."""
    return CACHE


def test_a_package_goes_through_dev_and_prod(
    cli, project, cluster, programs, path_without_engines, tmp_path
):
    programs.require(AWS, CONFTEST)
    namespace, key = cluster.namespace(), new_key(tmp_path, "team")
    manifest = {"name": "web", "namespace": namespace, "files": ["pod.yaml"], "noWait": True}
    source = project(
        root("bucket", {"passEnv": ["AWS_*"]}, layer="infra"),
        root("db", layer="platform"),
        {"name": "web", "required": True, "layer": "app", "manifests": [manifest]},
        files={
            "bucket/main.tf": BUCKET,
            "db/main.tf": DATABASE,
            "pod.yaml": POD.replace("IMAGE", cluster.image),
            **RULES,
        },
        policies=["policy"],
        variables=[
            {"name": "ACL", "default": "private"},
            {"name": "PRIVILEGED", "default": "false"},
        ],
    )
    archive = cli.json("create", source, "--skip-sbom", "--skip-validate")["path"]
    disk.remove_tree(source)
    for name in ("dev", "prod"):
        variables = {"BUCKET": f"shop-{name}", "PASSWORD": {"fromEnv": "DB_PASSWORD"}}
        file = {
            "package": archive,
            "name": f"{namespace}-{name}",
            "store": "s3://records/shop",
            "connected": True,
        }
        file |= {"namespace": f"{namespace}-{name}", "variables": variables}
        write(tmp_path, {f"{name}.yaml": file})

    far = cluster.cli(tmp_path, PATH=path_without_engines, DUNNAGE_CACHE=tmp_path / "empty")
    try:
        with moto_beside(far) as moto:
            far = far.with_env(**moto.env, DB_PASSWORD=PASSWORD, DUNNAGE_IDENTITY=key.file)
            alice, bob = (
                far.with_env(DUNNAGE_HOME=tmp_path / name, LOGNAME=name)
                for name in ("alice", "bob")
            )
            moto.add_bucket("records")
            alice("state", "encrypt", "--config=dev.yaml", f"--recipient={key.public}")

            careless = ("--set=ACL=public-read", "--set=PRIVILEGED=true")
            denied = alice.json("deploy", "--config=dev.yaml", "-c", *careless, code=1)
            assert sorted(each["summary"] for each in denied["problems"]) == [
                f"kubernetes.pods.deny denies Pod/{namespace}-dev/web: web is privileged",
                "terraform.s3.deny denies aws_s3_bucket_acl.it: buckets are private",
            ]
            assert _buckets(moto) == ["records"]
            alice("deploy", "--config=dev.yaml", "-c")

            alice("plan", "--config=prod.yaml", "--out=prod.plan")
            disk.remove_tree(tmp_path / "alice")
            bob("deploy", "--config=prod.yaml", "--plan=prod.plan", "-c")
            assert _buckets(moto) == ["records", "shop-dev", "shop-prod"]
            assert cluster.kubectl("get", "pods", f"-n={namespace}-prod", "-o=name") == "pod/web\n"

            only_db = ("deploy", "--config=prod.yaml", "-c", "--layer=platform")
            before = bob.json("output", "--config=prod.yaml", "db")
            replaced = bob.json(*only_db, "--replace=db:terraform_data.server")
            after = bob.json("output", "--config=prod.yaml", "db")
            assert replaced["total"] == {"replace": 1}
            assert [name for name in before if before[name] != after[name]] == ["server"]

            carol = bob.with_env(LOGNAME="carol")
            carol(*only_db, "--set=MIGRATION=echo the table is locked; false", code=1)
            carol("status", "--config=prod.yaml", "--html=page.html", code=None)
            page = html.unescape((tmp_path / "page.html").read_text())
            told = ("bob@", "terraform_data.server", "carol@", "the table is locked", "main.tf:")
            assert [each for each in told if each not in page] == []

            stored = json.dumps(moto.objects("records")) + (tmp_path / "prod.plan").read_text()
            assert PASSWORD not in page + stored
            assert "shop-prod" not in stored
    finally:
        disk.remove_tree(tmp_path / "bob")
        secrets = cluster.kubectl("get", "secrets", "-n=zarf", "-o=name").split()
        going = [each for each in secrets if namespace in each]
        going += (f"namespace/{namespace}-{name}" for name in ("dev", "prod"))
        cluster.kubectl("delete", *going, "-n=zarf", "--ignore-not-found", "--wait=false")


def _buckets(moto):
    return sorted(each["Name"] for each in moto.call("s3", "list_buckets")["Buckets"])
