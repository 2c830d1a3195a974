"""Machines that have a shared store, and little else."""

import pytest

from dunnage import disk
from dunnage.state.stores.open import open_store
from tests.bed.cli import root, wait_until
from tests.e2e.test_layers import APP, INFRA, PASSWORD, SECRET, VARIABLES, contents
from tests.e2e.test_providing import CLUSTER, NOTE, app, maker

pytestmark = pytest.mark.slow
__all__ = ["maker"]


def test_the_app_layer_needs_no_way_to_the_bucket_of_another(project, ship, offline, moto):
    source = project(
        root("base", layer="infra"),
        root("shop", layer="app", inputs={"login": "${{ outputs.base.login }}"}),
        files={"base/main.tf": INFRA, "shop/main.tf": APP},
        variables=VARIABLES,
    )
    archive, main = ship(source), offline.cwd / "main"
    moto.add_bucket("locked")
    team = offline.with_env(DUNNAGE_STORE=main, AWS_EC2_METADATA_DISABLED="true")
    first = ("--store=infra=s3://locked/dunnage", "--layer=infra", "--confirm")
    team.with_env(**moto.env)("deploy", archive, *SECRET, *first)
    before = moto.objects("locked")
    assert PASSWORD in before["dunnage/deployments/demo/nodes/base/state.tfstate"]

    team("deploy", archive, "--layer=app", "--confirm")
    assert [each["status"] for each in team.json("status", "demo")["nodes"]] == ["deployed"] * 2
    assert PASSWORD not in contents(open_store(main))
    assert "kept in the store s3://locked" in team("remove", "demo", "--confirm", code=1).err
    team("remove", "demo", "--layer=app", "--confirm")
    assert moto.objects("locked") == before


def test_a_new_runner_renews_the_token_of_the_cluster_that_has_its_records(
    cluster, maker, project, tmp_path, shared_cache
):
    provides = {key: f"${{{{ outputs.cluster.{key} }}}}" for key in ("endpoint", "ca", "token")}
    inputs = {"namespace": maker, "admin": str(cluster.kubeconfig)}
    source = project(
        root("cluster", layer="infra", inputs=inputs, providesCluster=provides),
        app(maker),
        files={"cluster/main.tf": CLUSTER, "note.yaml": NOTE},
        name=maker,
    )
    home, store = tmp_path / "runner", f"--store={tmp_path / 'shared'}"
    cli = cluster.cli(tmp_path, KUBECONFIG=None, DUNNAGE_CACHE=shared_cache, DUNNAGE_HOME=home)
    archive = cli.json("create", source, "-o", "out")["path"]
    assert "now in its cluster" in cli("deploy", archive, store, "--confirm").err

    cli("kubeconfig", maker, store, "-o", "own")
    cluster.kubectl("-n", maker, "delete", "secret", "session")
    cluster.kubectl("-n", maker, "create", "secret", "generic", "session")

    def refused():
        asked = cli.spawn("kubectl", "--kubeconfig=own", "get", "ns", "default")
        return "Unauthorized" in cli.finish(asked, code=None).err

    wait_until(refused, "the token is refused")
    disk.remove_tree(home)
    assert "renewed the cluster's credentials" in cli("plan", archive, store).err
    disk.remove_tree(home)
    cli("remove", maker, store, "--package", archive, "--confirm", "--ignore-users")
    assert open_store(tmp_path / "shared").keys() == []
