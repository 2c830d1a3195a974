"""Each provider's order of block, variables and files."""

import json

import pytest

from tests.kinds.terraform.guard.bench import ACCOUNT_A, ACCOUNT_B, KEY_A, KEY_B, block, read


def kubeconfig(current):
    return {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name}} for name in "ab"],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}"}} for name in "ab"],
    }


HOME = {
    ".aws/config": f"""
        [default]
        region = eu-west-1
        [profile sso]
        sso_account_id = {ACCOUNT_A}
        region = eu-north-1
        s3 =
          max_concurrent_requests = 2
        [profile role]
        role_arn = arn:aws-us-gov:iam::111111111111:role/admin
        """,
    ".aws/credentials": f"[default]\naws_access_key_id = {KEY_B}\n",
    ".azure/azureProfile.json": "\ufeff"
    + json.dumps(
        {
            "subscriptions": [
                {"id": "s1", "tenantId": "t1", "isDefault": False},
                {"id": "s2", "tenantId": "t2", "isDefault": True},
            ]
        }
    ),
    ".config/gcloud/active_config": "work",
    ".config/gcloud/configurations/config_work": "[core]\nproject = active\n",
    ".kube/config": kubeconfig("a"),
    "other": kubeconfig("b"),
    "root/clouds.yaml": """
        clouds:
          a: &a
            region_name: north
            auth: {auth_url: "https://a/v3/", project_id: 0123}
          b: {<<: *a, region_name: south}
          named: {auth: {auth_url: "https://a", project_name: alpha}}
        """,
}
URL, KUBE = 'auth_url = "https://k/v3"', 'config_path = "~/.kube/config"'
ROLE = 'assume_role { role_arn = "arn:aws:iam::222222222222:role/x" }'
PLACES = [
    ("aws", [], {}, f"account {ACCOUNT_B}, profile default, region eu-west-1"),
    ("aws", [], {"AWS_PROFILE": "sso"}, f"account {ACCOUNT_A}, profile sso, region eu-north-1"),
    (
        "aws",
        [],
        {"AWS_PROFILE": "role", "AWS_ACCESS_KEY_ID": KEY_A, "AWS_ENDPOINT_URL": "http://u:pw@e"},
        f"account {ACCOUNT_A}, endpoint http://e",
    ),
    (
        "aws",
        ['profile = "role"', 'region = "r1"'],
        {"AWS_PROFILE": "sso", "AWS_ACCESS_KEY_ID": KEY_A, "AWS_REGION": "r2"},
        "account 111111111111, profile role, region r1",
    ),
    ("aws", [ROLE], {"AWS_DEFAULT_REGION": "r"}, "account 222222222222, region r"),
    (
        "aws",
        ['allowed_account_ids = ["333333333333"]'],
        {"AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE"},
        "account 333333333333, region eu-west-1",
    ),
    ("azurerm", [], {}, "subscription s2, tenant t2"),
    (
        "azurerm",
        ['subscription_id = "s1"'],
        {"ARM_SUBSCRIPTION_ID": "s2"},
        "subscription s1, tenant t1",
    ),
    ("azurerm", [], {"ARM_CLIENT_SECRET": "x", "ARM_TENANT_ID": "t"}, "tenant t"),
    ("azuread", ['environment = "china"'], {}, "tenant t2, endpoint china"),
    ("google", [], {}, "gcloud project active"),
    ("google", [], {"GOOGLE_PROJECT": "a", "GCLOUD_PROJECT": "b"}, "project a"),
    (
        "google-beta",
        ['project = "p"', 'zone = "eu-w1-b"'],
        {"GOOGLE_PROJECT": "a"},
        "project p, region eu-w1",
    ),
    (
        "openstack",
        [URL, 'tenant_id = "p"'],
        {"OS_PROJECT_ID": "q", "OS_PROJECT_NAME": "q", "OS_AUTH_URL": "https://q"},
        "project p, endpoint https://k",
    ),
    (
        "openstack",
        [URL, 'tenant_name = "alpha"'],
        {"OS_PROJECT_ID": "p", "OS_PROJECT_NAME": "alpha"},
        "project p, endpoint https://k",
    ),
    ("openstack", [URL], {}, "project name (the user's default), endpoint https://k"),
    ("openstack", [], {"OS_CLOUD": "b"}, "project 0123, cloud b, region south, endpoint https://a"),
    (
        "openstack",
        ['cloud = "a"', 'region = "r"'],
        {"OS_CLOUD": "a", "OS_PROJECT_ID": "q"},
        "project 0123, cloud a, region r, endpoint https://a",
    ),
    ("kubernetes", [], {"KUBECONFIG": "~/other"}, "whatever its credentials select"),
    ("kubernetes", [KUBE], {"KUBE_CONFIG_PATH": "~/other"}, "context a, endpoint https://a"),
    ("kubernetes", [KUBE], {"KUBE_CTX": "b"}, "context b, endpoint https://b"),
    (
        "kubernetes",
        [],
        {"KUBE_CONFIG_PATHS": "~/other:~/.kube/config"},
        "context b, endpoint https://b",
    ),
    (
        "kubernetes",
        ["host = module.eks.url"],
        {"KUBE_HOST": "h"},
        "endpoint known only to the engine",
    ),
    ("helm", [f"kubernetes {{ {KUBE} }}"], {}, "context a, endpoint https://a"),
    ("helm", ['kubernetes = { host = "h", token = data.x.y.token }'], {}, "endpoint h"),
]
OVERRIDES = [
    ("aws", [f'allowed_account_ids = ["{ACCOUNT_A}"]'], {"AWS_ACCESS_KEY_ID": KEY_B}),
    ("azurerm", ['environment = "public"'], {"ARM_METADATA_HOSTNAME": "stack"}),
    ("openstack", ['tenant_id = "p"'], {"OS_CLOUD": "a"}),
    ("openstack", ['cloud = "b"'], {"OS_CLOUD": "a"}),
    ("openstack", ['tenant_name = "alpha"'], {"OS_PROJECT_ID": "q"}),
    ("openstack", ['cloud = "named"'], {"OS_TENANT_ID": "q"}),
    ("openstack", ['tenant_id = "p"'], {"OS_APPLICATION_CREDENTIAL_ID": "c"}),
    ("kubernetes", [KUBE], {"KUBE_HOST": "https://b"}),
    ("kubernetes", ['config_context = "a"', KUBE], {"KUBE_CTX_CLUSTER": "b"}),
    ("kubernetes", ['config_paths = ["~/.kube/config"]'], {"KUBE_CONFIG_PATH": "~/other"}),
    ("helm", [f"kubernetes = {{ {KUBE} }}"], {"KUBE_CONFIG_PATHS": "~/other"}),
]


@pytest.mark.parametrize(("provider", "lines", "env", "expected"), PLACES)
def test_the_place(tmp_path, provider, lines, env, expected):
    found = read(tmp_path, block(provider, *lines), env, HOME)
    assert [each.describe() for each in found.targets] == [expected]
    assert found.problems == ()


@pytest.mark.parametrize(("provider", "lines", "env"), OVERRIDES)
def test_a_variable_that_would_override_the_block(tmp_path, provider, lines, env):
    [problem] = read(tmp_path, block(provider, *lines), env, HOME).problems
    assert problem.summary.startswith(f"{next(iter(env))} would override")
    assert (problem.severity, str(problem.location)) == ("error", "main.tf:2")


def test_keys_beat_the_profile_in_old_aws_providers(tmp_path):
    lock = 'provider "example.org/hashicorp/aws" {\n  version = "3.76.1"\n}\n'
    files = {"root/.terraform.lock.hcl": lock}
    found = read(tmp_path, block("aws", 'profile = "p"'), {"AWS_ACCESS_KEY_ID": KEY_A}, files)
    assert "Before version 4" in found.problems[0].detail


def test_the_account_is_read_from_a_key_as_moto_writes_it(tmp_path):
    from moto.iam.utils import generate_access_key_id_from_account_id

    for account in ("000000000001", "123456789012", "999999999999"):
        key = generate_access_key_id_from_account_id(account, "ASIA", 20)
        [target] = read(tmp_path, block("aws"), {"AWS_ACCESS_KEY_ID": key}).targets
        assert target.place == {"account": account}


def test_broken_files_select_nothing(tmp_path):
    code = block("aws") + block("azurerm") + block("google") + block("kubernetes", KUBE)
    found = read(tmp_path, code, files=dict.fromkeys(HOME, "[{: not\n  - anything"))
    assert [each.place for each in found.targets] == [{}] * 4
