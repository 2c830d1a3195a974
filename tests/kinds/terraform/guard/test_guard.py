"""What counts as another target."""

from types import SimpleNamespace

import pytest

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.guard.check import guard
from dunnage.process.redaction import Redactor
from dunnage.state.records import Resource
from tests.kinds.terraform.guard.bench import (
    ACCOUNT_A,
    ACCOUNT_B,
    KEY_A,
    KEY_B,
    TEMPORARY_KEY_A,
    block,
    read,
)

AWS = block("aws", 'region = "r"')
URL = 'auth_url = "https://k"'


class Deployments:
    """Each call is a deploy after the one before."""

    def __init__(self, folder):
        self.folder, self.record, self.warnings = folder, None, []

    def __call__(self, code, *, files=None, retarget=False, resources=(), **env):
        step = SimpleNamespace(previous=self.record, planned=None, retarget=retarget)
        run = SimpleNamespace(step=step, redactor=Redactor(), emit=self.warnings.append)
        targets = guard(run, read(self.folder, code, env, files))
        made = [Resource(address=each, type=each.split(".")[-2]) for each in resources]
        self.record = SimpleNamespace(targets=targets, resources=made)
        return targets


@pytest.fixture
def deploy(tmp_path):
    return Deployments(tmp_path)


def test_credentials_may_change_but_not_their_account(deploy):
    deploy(AWS, AWS_ACCESS_KEY_ID=KEY_A)
    deploy(AWS, AWS_ACCESS_KEY_ID=TEMPORARY_KEY_A, AWS_SESSION_TOKEN="t")
    files = {".aws/config": f"[profile sso]\nsso_account_id = {ACCOUNT_A}\n"}
    deploy(AWS, files=files, AWS_PROFILE="sso")
    assert deploy.warnings == []

    with pytest.raises(DunnageError, match=f"(?s)nothing here tells.*{ACCOUNT_A}.*--retarget"):
        deploy(AWS)  # as with an instance's role
    deploy(block("aws", 'region = "r"', f'allowed_account_ids = ["{ACCOUNT_A}"]'))
    with pytest.raises(DunnageError, match=f"(?s){ACCOUNT_A}.*{ACCOUNT_B} .AWS_ACCESS_KEY_ID"):
        deploy(AWS, AWS_ACCESS_KEY_ID=KEY_B)
    deploy(AWS, AWS_ACCESS_KEY_ID=KEY_B, retarget=True)
    deploy(AWS, AWS_ACCESS_KEY_ID=KEY_B)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (AWS, block("aws", 'region = "other"')),
        (block("aws", 'profile = "a"'), block("aws", 'profile = "b"')),
        (block("aws", 'endpoints { sts = "http://emulator" }'), block("aws")),
        (block("aws", 'alias = "a"', 'region = "r"'), block("aws", 'alias = "b"', 'region = "s"')),
        (block("azurerm", 'subscription_id = "a"'), block("azurerm", 'subscription_id = "b"')),
        (block("google", 'project = "a"'), block("google", 'project = "b"')),
        (block("openstack", URL, 'tenant_id = "a"'), block("openstack", URL)),
        (block("kubernetes", 'host = "a"'), block("kubernetes", 'host = "b"')),
    ],
)
def test_another_target(deploy, before, after):
    deploy(before)
    with pytest.raises(DunnageError, match="not the target that it was deployed to"):
        deploy(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (AWS, AWS + block("aws", 'alias = "new"', 'region = "s"')),
        (AWS, block("aws", 'alias = "renamed"', 'region = "r"')),
        (block("azurerm", 'subscription_id = "AB"'), block("azurerm", 'subscription_id = "ab"')),
        (block("kubernetes", 'host = "a"'), block("kubernetes", 'host = "https://a:443/"')),
    ],
)
def test_the_same_target(deploy, before, after):
    deploy(before)
    assert deploy(after)
    assert deploy.warnings == []


def test_a_dropped_provider_destroys_where_it_created(deploy):
    deploy(AWS, resources=["aws_vpc.this"], AWS_ACCESS_KEY_ID=KEY_A)
    with pytest.raises(DunnageError, match=ACCOUNT_B):
        deploy("# nothing is left", AWS_ACCESS_KEY_ID=KEY_B)


def test_a_child_that_gains_a_block_may_not_take_its_resources_elsewhere(deploy):
    code = block("openstack", URL, 'tenant_id = "a"') + 'module "net" { source = "./net" }\n'
    deploy(code, resources=["module.net.openstack_networking_network_v2.this"])
    with pytest.raises(DunnageError, match=r"module\.net\.openstack: .*the user's default"):
        deploy(code, files={"root/net/main.tf": block("openstack", URL)})


def test_a_sensitive_target_is_guarded_and_never_shown(deploy):
    code = 'variable "p" { sensitive = true }\n' + block("google", "project = var.p")
    assert "hush" not in deploy(code, TF_VAR_p="hush-one")[0].model_dump_json()
    deploy(code.replace("true", "false"), TF_VAR_p="hush-one")
    deploy(code, TF_VAR_p="hush-one")
    with pytest.raises(DunnageError) as stopped:
        deploy(code, TF_VAR_p="hush-two")
    assert "hush" not in str(stopped.value)
