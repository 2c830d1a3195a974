import json
import shutil
from pathlib import Path

import pytest

from tests.bed.cli import EXAMPLES, root
from tests.bed.kit_image import CACHE

pytestmark = pytest.mark.slow

BUCKET = "states"
MODULE = """
variable "release" { default = "one" }
resource "terraform_data" "lasting" {}
resource "terraform_data" "release" { input = var.release }
output "id" { value = terraform_data.lasting.id }
output "release" { value = terraform_data.release.output }
output "workspace" { value = terraform.workspace }
"""


@pytest.fixture
def shared_cache():
    """The full stack's, so that the AWS provider is unpacked and compressed once for both."""
    return CACHE


def inventory(moto):
    """What boto3 finds, less what every account starts with."""
    vpcs = moto.call("ec2", "describe_vpcs")["Vpcs"]
    subnets = moto.call("ec2", "describe_subnets")["Subnets"]
    return {
        "vpcs": [each["VpcId"] for each in vpcs if not each["IsDefault"]],
        "subnets": sorted(each["SubnetArn"] for each in subnets if not each["DefaultForAz"]),
        "buckets": [each["Name"] for each in moto.call("s3", "list_buckets")["Buckets"]],
        "roles": [each["Arn"] for each in moto.call("iam", "list_roles")["Roles"]],
    }


def test_the_example_on_the_real_provider(programs, ship, offline, moto, tmp_path):
    programs.require_aws()
    ignore = shutil.ignore_patterns("dunnage.lock")
    archive = ship(shutil.copytree(EXAMPLES / "aws-platform", tmp_path / "src", ignore=ignore))
    aws = offline.with_env(**moto.env)

    deployed = aws("deploy", archive, "--confirm")

    assert "Deployed aws-platform: 8 created." in deployed.out
    assert "withheld" not in deployed.text
    network, bucket, iam = (
        offline.json("output", "aws-platform", name) for name in ("network", "bucket", "iam")
    )
    assert len(network["subnet_arns"]) == 2
    found = inventory(moto)
    assert found == {
        "vpcs": [network["vpc_id"]],
        "subnets": sorted(network["subnet_arns"]),
        "buckets": [bucket["name"]],
        "roles": [iam["role_arn"]],
    }
    assert moto.call("s3", "get_bucket_versioning", Bucket=bucket["name"])["Status"] == "Enabled"
    names = {"RoleName": "aws-platform-worker", "PolicyName": "platform"}
    statements = moto.call("iam", "get_role_policy", **names)["PolicyDocument"]["Statement"]
    assert {each["Sid"]: each["Resource"] for each in statements} == {
        "Objects": f"arn:aws:s3:::{bucket['name']}/*",
        "Subnets": network["subnet_arns"],
    }

    # The second deploy is of a one-line edit that touches no resource, sent as a differential.
    edited = shutil.copytree(EXAMPLES / "aws-platform", tmp_path / "src", ignore=ignore)
    with (edited / "bucket" / "main.tf").open("a") as code:
        code.write('output "added" { value = "later" }\n')
    update = Path(ship(edited, "--differential", archive))
    assert update.stat().st_size < 100_000
    Path(archive).unlink()
    assert aws.json("deploy", update, "--confirm")["total"] == {}
    assert offline.json("output", "aws-platform", "bucket") == bucket | {"added": "later"}
    assert inventory(moto) == found

    secret = moto.env["AWS_SECRET_ACCESS_KEY"].encode()
    kept = [each for each in (offline.cwd / "state").rglob("*.json*") if each.is_file()]
    assert kept
    assert [each for each in kept if secret in each.read_bytes()] == []

    update.unlink()
    assert aws.json("remove", "aws-platform", "--confirm")["total"] == {"delete": 8}
    assert inventory(moto) == {"vpcs": [], "subnets": [], "buckets": [], "roles": []}


@pytest.fixture
def aws(offline, moto):
    moto.add_bucket(BUCKET)
    return offline.with_env(**moto.env)


@pytest.fixture
def release(project, ship):
    """Ship a version of one small root, with these keys in its terraform block."""

    def create(name="one", *, engine="opentofu", module=MODULE, **block):
        app = root("app", {"passEnv": ["AWS_*"], **block}, inputs={"release": name})
        return ship(project(app, files={"app/main.tf": module}, engine=engine))

    return create


def s3(moto, key="app.tfstate"):
    return {"type": "s3", "config": moto.backend_config(BUCKET, key)}


def outputs_in_s3(moto):
    """By key, the outputs of each state that has resources."""
    states = {key: json.loads(text) for key, text in moto.objects(BUCKET).items()}
    return {
        key: {name: each["value"] for name, each in state["outputs"].items()}
        for key, state in states.items()
        if state["resources"]
    }


def test_a_plan_names_the_variables_that_it_withholds(release, aws, moto):
    names = "AWS_ACCESS_KEY_ID, AWS_ENDPOINT_URL, AWS_SECRET_ACCESS_KEY"
    archive = release(passEnv=[])
    planned = aws("plan", archive)
    assert f"withheld from app: {names}" in " ".join(planned.out.split())
    assert moto.env["AWS_SECRET_ACCESS_KEY"] not in planned.text

    archive = release(passEnv=[], backend=s3(moto))
    failed = aws("plan", archive, code=1)
    assert f"withheld from the engine: {names}" in " ".join(failed.err.split())
    assert "withheld" not in aws("plan", archive, "--pass-env", "AWS_*").text


def test_the_definition_supplies_a_backend_and_a_workspace(engine_name, release, aws, moto):
    backend = s3(moto, "${{ deployment.name }}/app.tfstate")
    archive = release(engine=engine_name, backend=backend, workspace="blue")

    aws("deploy", archive, "--confirm")

    outputs = aws.json("output", "demo", "app")
    assert outputs["workspace"] == "blue"
    assert outputs_in_s3(moto) == {"env:/blue/demo/app.tfstate": outputs}
    assert "No changes." in aws("plan", archive, "--detailed-exitcode").out
    assert aws.json("remove", "demo", "--confirm")["total"] == {"delete": 2}
    assert outputs_in_s3(moto) == {}


def test_the_definition_configures_a_declared_backend(engine_name, release, aws, moto):
    config = moto.backend_config(BUCKET, "declared.tfstate")
    declared = f'terraform {{\n  backend "s3" {{ key = "{config.pop("key")}" }}\n}}\n'
    archive = release(engine=engine_name, module=declared + MODULE, backend={"config": config})

    aws("deploy", archive, "--confirm")

    assert outputs_in_s3(moto) == {"declared.tfstate": aws.json("output", "demo", "app")}
    assert aws.json("remove", "demo", "--confirm")["total"] == {"delete": 2}
    assert outputs_in_s3(moto) == {}


def test_upgrades_move_state_to_s3_and_back(engine_name, release, aws, moto):
    aws("deploy", release("one", engine=engine_name), "--confirm")
    first = aws.json("output", "demo", "app")

    archive = release("two", engine=engine_name, backend=s3(moto))
    assert "its state moves to the s3 backend first" in aws("plan", archive).out
    assert moto.objects(BUCKET) == {}
    assert aws.json("deploy", archive, "--confirm")["total"] == {"update": 1}
    assert outputs_in_s3(moto) == {"app.tfstate": first | {"release": "two"}}

    # This version has no use for AWS, yet its deploy has to read the bucket once.
    archive = release("three", engine=engine_name, passEnv=[])
    assert aws.json("deploy", archive, "--confirm")["total"] == {"update": 1}
    assert aws.json("output", "demo", "app") == first | {"release": "three"}

    moto.call("s3", "delete_object", Bucket=BUCKET, Key="app.tfstate")
    moto.call("s3", "delete_bucket", Bucket=BUCKET)
    assert aws.json("remove", "demo", "--confirm")["total"] == {"delete": 2}
