"""What guards a plain Zarf package when the cluster is another, or the credentials are narrow."""

import json

import pytest

from tests.bed.cli import package, write
from tests.bed.cluster_objects import named
from tests.bed.programs import CONFTEST
from tests.e2e.test_beside_zarf import site  # noqa: F401

pytestmark = pytest.mark.slow

_RULE = """
    package dunnage
    deny contains "not that one" if {
        some node in input.nodes
        some change in node.changes
        contains(change.address, "banned")
    }
"""


def test_no_other_cluster_or_login_sheds_the_key_or_the_policy(site, programs):  # noqa: F811
    programs.require(CONFTEST)
    cli, name, cluster = site.cli.with_env(COSIGN_PASSWORD="x"), site.name, site.cluster

    def build(text, *flags):
        manifest = {"name": "map", "namespace": name, "files": ["map"]}
        definition = package({"name": "app", "required": True, "manifests": [manifest]}, name=name)
        files = {"zarf.yaml": definition, "map": named("v1", "ConfigMap", text)}
        folder = write(cli.cwd / text, files)
        return cli.json("create", folder, "-o", folder, "--skip-sbom", *flags)["path"]

    cli("tools", "gen-key")
    write(cli.cwd, {"rules/a.rego": _RULE})
    signed, banned = (build(each, "--signing-key=cosign.key") for each in ("fine", "banned"))
    deploy = ("deploy", "--connected", "--confirm")
    cli(*deploy, signed, "--key=cosign.pub", "--policy=rules")

    config = json.loads(cluster.kubectl("config", "view", "--raw", "--flatten", "--output=json"))
    config["users"][0]["user"]["as"] = f"nobody-{name}"
    (narrow := cli.cwd / "narrow").write_text(json.dumps(config))
    as_nobody = cli.with_env(KUBECONFIG=narrow)
    assert "could not be read" in as_nobody("status", "unheard-of", code=1).err
    assert "not the cluster that it was deployed to" in as_nobody(*deploy, signed, code=1).err

    uid = cluster.kubectl("get", "namespace", "kube-system", "-ojsonpath={.metadata.uid}").strip()
    for path, data in site.stored().items():  # as if the cluster had been rebuilt
        path.write_bytes(data.replace(uid.encode(), b"an-earlier-one"))
    assert "is not signed" in cli(*deploy, build("unsigned"), code=1).err
    assert "not that one" in cli(*deploy, banned, code=1).err
    cli(*deploy, signed)
    [further] = (cli.cwd / "store/deployments").glob("*-cluster-*/record.json")
    record = json.loads(further.read_text())
    assert "PUBLIC KEY" in record["verifiedBy"]
    assert [each["name"] for each in record["policies"]] == ["rules"]
