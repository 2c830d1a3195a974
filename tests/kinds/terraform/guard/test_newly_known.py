"""A part of a target that an earlier version could not evaluate, and this one can."""

from types import SimpleNamespace

import pytest

from dunnage.errors import DunnageError
from dunnage.state.records import Target
from tests.kinds.terraform.guard.bench import ACCOUNT_A, ACCOUNT_B, block
from tests.kinds.terraform.guard.test_guard import Deployments

FILES = {".aws/config": "[profile a]\nregion = r\nendpoint_url = https://aws.internal\n"}
CHOSEN = '1 == 1 && 2 == 2 ? "{}" : "other"'


def recorded(folder, provider, cloud, computed):
    """As the first release recorded it."""
    deploy = Deployments(folder)
    sources = dict.fromkeys(computed, "main.tf:2")
    target = Target(provider=provider, cloud=cloud, computed=computed, sources=sources)
    deploy.record = SimpleNamespace(targets=[target], resources=[])
    return deploy


@pytest.mark.parametrize(
    ("provider", "cloud", "setting", "computed"),
    [
        ("google", "google", "project", ("project",)),
        ("google", "google", "universe_domain", ("endpoint",)),
        ("azurerm", "azure", "environment", ("endpoint",)),
        ("kubernetes", "kubernetes", "host", ("endpoint",)),
        ("openstack", "openstack", "tenant_id", ("project",)),
        ("aws", "aws", "profile", ("profile", "region")),
    ],
)
def test_it_is_no_change_and_is_guarded_from_then_on(tmp_path, provider, cloud, setting, computed):
    deploy = recorded(tmp_path, provider, cloud, computed)
    [target] = deploy(block(provider, f"{setting} = {CHOSEN.format('a')}"), files=FILES)
    assert (target.computed, deploy.warnings) == ((), [])
    with pytest.raises(DunnageError, match="not the target that it was deployed to"):
        deploy(block(provider, f"{setting} = {CHOSEN.format('b')}"))


def test_an_endpoint_from_the_environment_is_still_a_change(tmp_path):
    deploy = recorded(tmp_path, "aws", "aws", ("profile", "region"))
    with pytest.raises(DunnageError, match="not the target that it was deployed to"):
        deploy(block("aws", f"profile = {CHOSEN.format('a')}"), AWS_ENDPOINT_URL="http://localhost")


def test_a_for_each_that_becomes_known(tmp_path):
    deploy = recorded(tmp_path, "aws.each", "aws", ("account",))
    code = block(
        "aws",
        'alias = "each"',
        f'for_each = {{for id in ["{ACCOUNT_A}", "{ACCOUNT_B}"] : id => id}}',
        'assume_role { role_arn = "arn:aws:iam::${each.value}:role/x" }',
    )
    assert [each.place["account"] for each in deploy(code)] == [ACCOUNT_A, ACCOUNT_B]
    assert deploy.warnings == []
