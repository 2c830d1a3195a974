"""The real OpenStack provider, across the gap, never acts in another project."""

import pytest

from tests.bed.cli import package, root, write
from tests.bed.openstack import PROJECTS, SOURCE, mirror_with_real_namespace, openstack_beside
from tests.bed.programs import OPENSTACK

pytestmark = pytest.mark.slow

NETWORK = f"""
terraform {{
  required_providers {{
    openstack = {{ source = "{SOURCE}" }}
  }}
}}
resource "openstack_networking_network_v2" "this" {{ name = "shop" }}
"""
PROVIDER = """\
provider "openstack" {
  auth_url         = "%s"
  tenant_id        = "%s"
  user_name        = "demo"
  user_domain_name = "Default"
}
"""
PASSWORD = "shell-password"


@pytest.fixture
def openstack(offline):
    with openstack_beside(offline) as server:
        yield server


@pytest.fixture
def mirror(programs, tmp_path):
    programs.require(OPENSTACK)
    return "--provider-mirror", mirror_with_real_namespace(programs, tmp_path / "mirror")


@pytest.fixture
def shell(offline, openstack):
    """That of someone who has just worked in another project."""
    write(offline.cwd, {"clouds.yaml": openstack.clouds(mine=None)})
    return offline.with_env(
        OS_CLIENT_CONFIG_FILE=offline.cwd / "clouds.yaml",
        OS_CLOUD="mine",
        OS_PROJECT_ID=PROJECTS["beta"],
        OS_PASSWORD=PASSWORD,
    )


def line_of(text, file):
    return next(n for n, line in enumerate(file.read_text().splitlines(), 1) if text in line)


def test_the_block_decides_whatever_the_shell_holds(project, ship, mirror, shell, openstack):
    provider = PROVIDER % (openstack.auth_url, PROJECTS["alpha"])
    source = project(
        root("net", {"passEnv": ["OS_PASSWORD"]}),
        files={"net/main.tf": NETWORK, "net/provider.tf": provider},
    )
    archive = ship(source, *mirror)

    stopped = shell("deploy", archive, "--confirm", "--pass-env", "OS_*", code=1).text
    assert "OS_CLOUD would override the provider block" in stopped
    assert "net/provider.tf:3" in stopped
    assert openstack.requests == 0

    # Passed or not, this variable loses to the block, and so is no reason to stop.
    shown = shell("deploy", archive, "--confirm", "--pass-env", "OS_PROJECT_ID").text
    assert "Target of net: openstack project id-of-alpha, endpoint http://127.0.0.1" in shown
    assert PASSWORD not in shown
    assert openstack.networks == {"shop": "alpha"}

    # This provider reads an edit back, which the local ones never do.
    openstack.rename(shell, "edited")
    refreshed = shell("deploy", archive, "--confirm", "--refresh-only").text
    for said in ('"shop" → "edited"', "1 to refresh", "1 refreshed"):
        assert said in refreshed
    assert "≈ openstack_networking_network_v2.this" in shell("history", "demo").out
    assert openstack.networks == {"edited": "alpha"}
    shell("plan", archive, "--refresh-only", "--detailed-exitcode")

    shell.with_env(OS_PASSWORD="a-rotated-password")("remove", "demo", "--confirm")
    assert openstack.networks == {}


def test_every_verb_keeps_to_the_recorded_project(project, ship, mirror, shell, openstack):
    """Here the shell is meant to choose, so only the record can tell right from wrong."""
    source = project(root("net", {"passEnv": ["OS_*"]}), files={"net/main.tf": NETWORK})
    archive = ship(source, *mirror)
    write(shell.cwd, {"clouds.yaml": openstack.clouds(a="alpha", b="beta")})
    alpha, beta = shell.with_env(OS_CLOUD="a"), shell.with_env(OS_CLOUD="b")

    [target] = alpha.json("plan", archive, "--out", "saved")["nodes"][0]["targets"]
    assert (target["cloud"], target["place"]["project"]) == ("openstack", PROJECTS["alpha"])
    before = openstack.requests
    stale = beta("deploy", archive, "--plan", "saved", "--confirm", "--retarget", code=1).text
    assert "the plan was made for another target" in stale
    assert openstack.requests == before
    alpha("deploy", archive, "--plan", "saved", "--confirm")

    before = openstack.requests
    for command in (
        ("deploy", archive, "--confirm"),
        ("drift", "demo"),
        ("drift", "demo", "--fix", "--confirm"),
        ("rollback", "demo", "1", "--confirm"),
        ("remove", "demo", "--confirm"),
        ("exec", "demo", "net", "--", "plan"),
    ):
        stopped = beta(*command, code=1).text
        assert all(each in stopped for each in ("id-of-alpha", "id-of-beta", "--retarget"))
    assert (openstack.requests, openstack.networks) == (before, {"shop": "alpha"})

    assert "its target changes" in beta("plan", archive, "--retarget", "--out", "move").text
    beta("deploy", archive, "--plan", "move", "--confirm")
    assert openstack.networks == {"shop": "beta"}
    assert "id-of-beta" in alpha("remove", "demo", "--confirm", code=1).text


@pytest.mark.parametrize("project_from", ["inputs", "extra_arguments"])
def test_a_unit_with_a_generated_provider(project, ship, mirror, shell, openstack, project_from):
    given = {
        "inputs": "inputs = { project = local.project }",
        "extra_arguments": """terraform {
  extra_arguments "project" {
    commands  = ["apply", "destroy"]
    arguments = ["-var", "project=${local.project}"]
  }
}""",
    }
    root_file = f"""\
locals {{
  configured = read_terragrunt_config(find_in_parent_folders("project.hcl")).locals.id
  project    = get_env("PROJECT", local.configured)
}}
generate "provider" {{
  path      = "provider.tf"
  if_exists = "overwrite"
  contents  = <<EOF
{PROVIDER % (openstack.auth_url, "$${var.project}")}variable "project" {{ default = "none" }}
EOF
}}
{given[project_from]}
"""
    block = {"source": "live", "passEnv": ["OS_PASSWORD", "PROJECT"]}
    source = project(
        {"name": "live", "required": True, "terragrunt": block},
        files={
            "live/root.hcl": root_file,
            "live/project.hcl": f'locals {{ id = "{PROJECTS["alpha"]}" }}\n',
            "live/net/terragrunt.hcl": 'include { path = find_in_parent_folders("root.hcl") }\n',
            "live/net/main.tf": NETWORK,
        },
    )
    line = line_of("tenant_id", source / "live/root.hcl")
    archive = ship(source, *mirror)

    stopped = shell("deploy", archive, "--confirm", "--pass-env", "OS_CLOUD", code=1).text
    assert "OS_CLOUD would override the provider block" in stopped
    assert f"live/root.hcl:{line}" in stopped
    assert openstack.requests == 0

    shown = shell("deploy", archive, "--confirm").text
    assert "Target of live/net: openstack project id-of-alpha" in shown
    assert openstack.networks == {"shop": "alpha"}

    before = openstack.requests
    moved = shell.with_env(PROJECT=PROJECTS["beta"])("remove", "demo", "--confirm", code=1).text
    assert "id-of-alpha" in moved
    assert "id-of-beta" in moved
    assert openstack.requests == before
    shell("remove", "demo", "--confirm")
    assert openstack.networks == {}


def test_retarget_accepts_another_cluster(cluster, tmp_path, shared_cache):
    name = cluster.namespace()
    manifest = {"name": "settings", "namespace": name, "files": ["map.yaml"]}
    # `layer` is no key of Zarf's. A plain Zarf package may go to any cluster.
    component = {"name": "app", "required": True, "layer": "platform", "manifests": [manifest]}
    definition = package(component, name=name)
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    write(tmp_path / "src", {"zarf.yaml": definition, "map.yaml": config_map})
    cli = cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache, DUNNAGE_STORE=tmp_path / "store")
    deploy = ("deploy", "src", "--confirm", "--connected")

    def as_if_the_cluster_were_rebuilt():
        uid = cluster.kubectl("get", "namespace", "kube-system", "-ojsonpath={.metadata.uid}")
        for record in (tmp_path / "store").rglob("*.json"):
            record.write_bytes(record.read_bytes().replace(uid.strip().encode(), b"an-earlier-one"))

    cli(*deploy)
    as_if_the_cluster_were_rebuilt()
    assert "--retarget" in cli(*deploy, code=1).text
    cli(*deploy, "--retarget")
    cli("drift", name)

    as_if_the_cluster_were_rebuilt()
    assert "an-earlier-one" in cli("remove", name, "--confirm", code=1).text
    cli("remove", name, "--confirm", "--retarget")
    assert not cluster.kubectl("-n", name, "get", "configmap", "settings", "--ignore-not-found")
