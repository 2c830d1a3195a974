import base64
import json
import shutil
from pathlib import Path

import pytest

from dunnage import disk
from tests.bed.cli import EXAMPLES, wait_until
from tests.bed.images import push_busybox

pytestmark = pytest.mark.slow

NAME = "terraform-to-helm"


def test_plan_deploy_upgrade_and_remove(cli, cluster, oci_registry, path_without_engines, tmp_path):
    source = Path(shutil.copytree(EXAMPLES / NAME, tmp_path / NAME))
    (source / "dunnage.lock").unlink(missing_ok=True)
    push_busybox(oci_registry, "library/busybox", "1.36")
    override = f"--registry-override=docker.io={oci_registry.host}"
    archive = cli.json("create", source, override)["path"]
    disk.remove_tree(source)

    # The cluster's network has no route to that registry, and PATH has no helm or engine.
    cluster.initialise()
    far = cluster.cli(tmp_path, PATH=path_without_engines, DUNNAGE_CACHE=tmp_path / "empty")
    plan = far.json("plan", archive)
    deferred = [node["node"] for node in plan["nodes"] if node["deferred"]]
    assert deferred == ["shop/chart:shop", "audit/settings/manifest:settings"]
    assert plan["total"]["create"] == 1
    assert cluster.kubectl("get", "configmap/shop", "-n=shop", "--ignore-not-found") == ""

    shown = far("deploy", archive, "--confirm").text
    password = far("output", NAME, "network", "password", "--show-sensitive").out.strip()

    def served():
        address = cluster.kubectl("get", "service/shop", "-n=shop", "-o=jsonpath={.spec.clusterIP}")
        curl = ("curl", "-fsS", "-m2", "--retry", "20", "--retry-delay", "1", "--retry-all-errors")
        return far.finish(far.spawn(*curl, "-u", f"shop:{password}", f"{address}:8080")).out

    def audited():
        data = json.loads(cluster.kubectl("get", "secret/audit", "-n=audit", "-o=json"))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    assert served() == "10.20.0.0/24 10.20.1.0/24"
    assert audited() == {"networks": '["10.20.0.0/24", "10.20.1.0/24"]', "token": password}
    image = cluster.kubectl("get", "pods", "-n=shop", "-o=jsonpath={..spec.containers[0].image}")
    assert image.startswith(f"{cluster.registry}/library/busybox:1.36-zarf-")

    assert not far.json("deploy", archive, "--confirm")["plan"]["hasChanges"]
    assert len(json.loads(cluster.helm("history", "shop", "-n=shop", "-o=json"))) == 1

    upgrade = far("plan", archive, "--set", "ZONES=3").out
    assert '"10.20.0.0/24 10.20.1.0/24" → "10.20.0.0/24 10.20.1.0/24 10.20.2.0/24"' in upgrade
    assert "deferred" not in upgrade
    shown += upgrade + far("deploy", archive, "--confirm", "--set", "ZONES=3").text
    wait_until(lambda: served().endswith("10.20.2.0/24"), "the Service has left the old pod")
    assert "10.20.2.0/24" in audited()["networks"]
    assert password not in shown
    assert base64.b64encode(password.encode()).decode() not in shown

    (tmp_path / archive).unlink()
    far.with_env(KUBECONFIG=None)("remove", NAME, "--confirm")
    for namespace in ("shop", "audit"):
        assert json.loads(cluster.helm("list", f"-n={namespace}", "-o=json")) == []
    assert "zarf-package-audit" not in cluster.kubectl("get", "secrets", "-n=zarf", "-o=name")
    # The shared cluster holds other tests' packages too, and status lists those.
    assert not {NAME, "audit"} & {each["name"] for each in far.json("status")["deployments"]}
