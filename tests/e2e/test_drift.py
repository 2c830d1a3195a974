"""Drift in a cluster, on disk, in a registry and on a git server, alone and beside Terraform."""

import base64
import json
import os
import stat
from pathlib import Path

import pytest

import dunnage
from dunnage import disk
from dunnage.cluster.zarf.rewrites import rewrite_git_url, rewrite_image
from dunnage.errors import DunnageError
from tests.bed.cli import package, root, wait_until, write
from tests.bed.images import OciRegistry, layer_of
from tests.bed.moto import REGION, moto_beside
from tests.e2e.servers import use_state
from tests.e2e.test_charts import Site, managers
from tests.e2e.test_drift_terraform import RESTLESS
from tests.e2e.test_repos import STATE, gitea
from tests.kinds.helm.charts import chart, config_map, deployment, job
from tests.kinds.repos.history import commit, git, make_history, refs_of

pytestmark = pytest.mark.slow

MASK = "(sensitive)"
LOGIN = """
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  user: admin
  password: {{ randAlphaNum 20 | quote }}
"""
AWS = f"""
terraform {{
  required_providers {{
    aws = {{ source = "hashicorp/aws" }}
  }}
}}
provider "aws" {{ region = "{REGION}" }}
resource "aws_vpc" "main" {{
  cidr_block = "10.7.0.0/16"
  tags       = {{ Team = "platform" }}
}}
resource "aws_s3_bucket" "data" {{ bucket = "drift-data" }}
resource "aws_s3_bucket" "untagged" {{ bucket = "drift-untagged" }}
"""


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    site = Site(cluster, tmp_path, shared_cache)
    yield site
    cluster.kubectl("delete", "namespace", site.name, "--ignore-not-found", "--wait=false")


def findings(report, namespace="?"):
    """By address: the state, or each changed field's wanted value, found value and manager."""
    [deployment] = report["deployments"]
    return {
        each["address"].replace(f"/{namespace}/", "/"): {
            d["path"]: (d["wanted"], d["found"], d["manager"]) for d in each["differences"]
        }
        if each["state"] == "changed"
        else each["state"]
        for node in deployment["nodes"]
        for each in node["findings"]
    }


def drifted(site):
    return findings(site.cli.json("drift", code=2), site.name)


def fix(site, *flags, code=0):
    return site.cli("drift", site.name, "--fix", "--confirm", *flags, code=code)


def patch(site, what, change, *flags):
    site.kubectl("patch", what, "--patch", json.dumps(change), *flags)


def app(site, **keys):
    return {"name": "app", "required": True, "charts": [site.chart()], **keys}


def test_six_changes_in_aws_the_cluster_and_a_file(site, cluster, aws_cache, project, tmp_path):
    placed = tmp_path / "placed.conf"
    templates = {
        "web.yaml": deployment("web", cluster.image),
        "settings.yaml": config_map("settings", word="one"),
        "login.yaml": LOGIN,
    }
    source = project(
        root("cloud", {"passEnv": ["AWS_*"]}),
        app(site, needs=[], files=[{"source": "app.conf", "target": str(placed)}]),
        files={"cloud/main.tf": AWS, "app.conf": "a = 1\nb = 2\n", **chart(templates)},
        name=site.name,
    )
    with moto_beside(site.cli) as moto:
        site.cli = site.cli.with_env(**moto.env, DUNNAGE_CACHE=aws_cache)
        site.deploy()
        disk.remove_tree(source)
        login = site.get("secret/login")["data"]
        [vpc] = [
            v["VpcId"] for v in moto.call("ec2", "describe_vpcs")["Vpcs"] if not v["IsDefault"]
        ]

        moto.call("ec2", "create_tags", Resources=[vpc], Tags=[{"Key": "Team", "Value": "other"}])
        moto.call("s3", "delete_bucket", Bucket="drift-data")
        patch(site, "cm/settings", {"data": {"word": "edited"}})
        patch(site, "secret/login", {"stringData": {"password": "typed-by-hand"}})
        site.kubectl("delete", "deploy/web")
        placed.write_text("a = 1\nb = 3\n")

        checked = site.cli("drift", "--json", code=2)
        found = findings(checked.json, site.name)
        assert found.pop("aws_vpc.main")["tags.Team"] == ("platform", "other", None)
        assert found == {
            "aws_s3_bucket.data": "missing",
            "ConfigMap/settings": {"data.word": ("one", "edited", "kubectl-patch")},
            "Secret/login": {"data.password": (MASK, MASK, "kubectl-patch")},
            "Deployment/web": "missing",
            str(placed): {"content": ("line 2: b = 2", "line 2: b = 3", None)},
        }

        shown = checked.text + fix(site).text
        for secret in (base64.b64decode(login["password"]), b"typed-by-hand"):
            assert secret.decode() not in shown
            assert base64.b64encode(secret).decode() not in shown
        [repaired] = moto.call("ec2", "describe_vpcs", VpcIds=[vpc])["Vpcs"]
        assert repaired["Tags"] == [{"Key": "Team", "Value": "platform"}]
        assert len(moto.call("s3", "list_buckets")["Buckets"]) == 2
        assert site.get("cm/settings")["data"] == {"word": "one"}
        assert site.get("secret/login")["data"] == login
        assert site.get("deploy/web")["status"]["readyReplicas"] == 1
        assert placed.read_text() == "a = 1\nb = 2\n"

        # The provider gives a new bucket's tags as null, and reads them back as {}.
        [state] = Path(os.environ["DUNNAGE_HOME"]).glob("store/**/state.tfstate")
        resources = json.loads(state.read_text())["resources"]
        tags = {each["name"]: each["instances"][0]["attributes"]["tags"] for each in resources}
        assert (tags["data"], tags["untagged"]) == (None, {})
        site.cli("drift")


def test_what_is_no_drift_stays_quiet_and_hides_nothing(site, cluster, project, tmp_path):
    limits = {"requests": {"cpu": 0.01, "memory": "0.0078125Gi"}}
    env = [{"name": "MODE", "value": "live"}, {"name": "TUNED", "value": "1"}]
    brief = job("brief", cluster.image, "true")
    brief["spec"]["ttlSecondsAfterFinished"] = 0
    hook = {"hook": "post-install,post-upgrade"}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    templates = {
        "web.yaml": deployment("web", cluster.image, resources=limits, env=env),
        "login.yaml": LOGIN,
        "settings.yaml": config_map("settings", word="one", drawn="{{ randAlpha 9 }}"),
        "service.yaml": "apiVersion: v1\nkind: Service\nmetadata: {name: web, annotations: null}\n"
        "spec: {selector: {app: web}, ports: [{name: http, port: 80}]}\n",
        "brief.yaml": brief,
        "hook.yaml": job("hook", cluster.image, "true", **hook),
        "gone.yaml": job(
            "gone", cluster.image, "true", **hook, hook_delete_policy="hook-succeeded"
        ),
        "scaler.yaml": {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3},
        },
    }
    ignored = [
        {"resource": "Deployment/*", "fields": ["spec.template.spec.containers[0].env[*].value"]},
        {"resource": "Secret/*/login", "fields": ["data.user"]},
    ]
    write(tmp_path, {"setting": "as deployed"})
    project(
        root("restless", inputs={"folder": str(tmp_path)}),
        app(site, needs=[], ignoreDrift=ignored),
        files={"restless/main.tf": RESTLESS, **chart(templates)},
        name=site.name,
    )
    site.deploy()
    wait_until(lambda: site.get("job/brief") is None, "the Job has expired")
    wait_until(lambda: site.get("deploy/web")["spec"]["replicas"] == 2, "it is scaled up")

    def change_container(*flags, **keys):
        pod = {"spec": {"containers": [{"name": "main", **keys}]}}
        patch(site, "deploy/web", {"spec": {"template": pod}}, *flags)

    operator = "--field-manager=operator"
    change_container(operator, env=[{"name": "THEIRS", "value": "x"}])
    change_container(env=[{"name": "TUNED", "value": "2"}])
    theirs = {"metadata": {"labels": {"a": "b"}}, "data": {"theirs": "x"}}
    patch(site, "cm/settings", theirs, operator)
    patch(site, "secret/login", {"stringData": {"user": "ignored"}})
    for _ in range(3):
        site.cli("drift")

    settings, login = (site.get(each)["data"] for each in ("cm/settings", "secret/login"))
    hook_run = site.get("job/hook")["metadata"]["uid"]
    (tmp_path / "stamped").unlink()
    change_container(resources={"requests": {"cpu": "20m"}})
    patch(site, "cm/settings", {"data": {"word": None}})
    patch(site, "secret/login", {"stringData": {"password": "other"}})
    patch(
        site, "svc/web", [{"op": "add", "path": "/spec/ports/0/port", "value": 81}], "--type=json"
    )
    cpu = "spec.template.spec.containers[0].resources.requests.cpu"
    assert drifted(site) == {
        "local_file.stamped": "missing",
        "Deployment/web": {cpu: ("10m", "20m", "kubectl-patch")},
        "ConfigMap/settings": {"data.word": ("one", None, None)},
        "Secret/login": {"data.password": (MASK, MASK, "kubectl-patch")},
        "Service/web": {"spec.ports[0].port": (80, 81, "kubectl-patch")},
    }

    fix(site, "--components=app")
    web = site.get("deploy/web")["spec"]
    [container] = web["template"]["spec"]["containers"]
    assert (web["replicas"], container["resources"]["requests"]["cpu"]) == (2, "10m")
    values = {each["name"]: each["value"] for each in container["env"]}
    assert values == {"MODE": "live", "TUNED": "2", "THEIRS": "x"}
    assert (site.get("cm/settings")["data"], site.get("secret/login")["data"]) == (settings, login)
    assert [each["port"] for each in site.get("svc/web")["spec"]["ports"]] == [80]
    assert site.get("job/hook")["metadata"]["uid"] == hook_run
    assert site.get("job/brief") is None
    assert site.revisions() == [("shop", 1, "deployed")]
    site.cli("drift", site.name, "--components=app")


@pytest.mark.parametrize("server_side", ["true", "false"])
def test_a_release_that_others_upgrade_replace_and_uninstall(site, cluster, tmp_path, server_side):
    frozen = config_map("frozen", word="one") + "immutable: true\n"
    service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [%s]}\n"
    templates = {"login.yaml": LOGIN, "frozen.yaml": frozen}
    templates["service.yaml"] = service % "{name: http, port: 80, targetPort: 8080}"
    charts = {"charts": [site.chart(serverSideApply=server_side)]}
    site.define(chart(templates | {"a.yaml": config_map("settings", word="one")}), charts)
    site.deploy()
    login = site.get("secret/login")["data"]
    [node] = site.cli.json("status", site.name, "--no-cluster")["nodes"]
    assert [each["health"]["state"] for each in node["resources"]] == ["ready"] * 4

    theirs = {"a.yaml": config_map("settings", word="two", more="x"), "b.yaml": config_map("added")}
    write(tmp_path / "theirs", chart(templates | theirs, version="2.0.0"))
    force = ["--force-conflicts"] * (server_side == "true")
    cluster.helm("upgrade", "shop", tmp_path / "theirs/chart", "-n", site.name, *force)
    site.kubectl("delete", "cm/frozen")
    site.kubectl("create", "configmap", "frozen", "--from-literal=word=two")
    patch(site, "cm/frozen", {"immutable": True})
    found = drifted(site)
    assert found["HelmRelease/shop"]["revision"] == (1, 2, None)
    assert found["ConfigMap/added"] == "extra"
    assert found["ConfigMap/settings"]["data.more"] == (None, "x", "helm")
    assert found["ConfigMap/frozen"]["data.word"] == ("one", "two", "kubectl-create")
    assert "--allow-destroy" in fix(site, code=1).err
    assert site.get("cm/frozen")["data"] == {"word": "two"}

    fix(site, "--allow-destroy")
    assert site.get("cm/settings")["data"] == site.get("cm/frozen")["data"] == {"word": "one"}
    assert site.get("cm/added") is None
    assert [status for _, _, status in site.revisions()] == ["superseded"] * 2 + ["deployed"]
    site.cli("drift")

    cluster.helm("uninstall", "shop", "-n", site.name)
    cluster.kubectl("delete", "namespace", site.name)
    assert list(drifted(site).values()) == ["missing"] * 5
    fix(site)
    assert site.get("secret/login")["data"] == login
    assert site.changes() == {}

    patch(site, "cm/settings", {"data": {"word": "edited"}})
    patch(site, "svc/web", {"spec": {"ports": [{"name": "http", "port": 81}]}}, "--type=merge")
    fix(site)
    templates["service.yaml"] = service % "{name: http, port: 80, targetPort: 9090}"
    assert managers(site.get("cm/settings")) == {"zarf"}
    site.define(chart(templates | {"a.yaml": config_map("settings", next="x")}), charts)
    site.deploy()
    assert site.get("cm/settings")["data"] == {"next": "x"}
    assert [each["targetPort"] for each in site.get("svc/web")["spec"]["ports"]] == [9090]


def test_files_get_back_only_what_drifted(cli, tmp_path):
    out = tmp_path / "out"
    texts = dict.fromkeys(("gone", "mode", "same", "theirs"), "text\n")
    texts |= {"secret": "pin=###ZARF_VAR_PIN###\n", "drawn": "{{ randAlphaNum 20 }}\n"}
    files = {name: {"source": name, "target": str(out / name)} for name in texts}
    files["drawn"]["template"] = True
    files["same"]["symlinks"] = [str(out / "link"), str(out / "displaced")]
    ignored = [{"resource": "*/theirs", "fields": ["content"]}]
    component = {
        "name": "app",
        "required": True,
        "files": [*files.values()],
        "ignoreDrift": ignored,
    }
    pin = {"name": "PIN", "default": "first-secret", "sensitive": True}
    source = write(tmp_path / "src", {"dunnage.yaml": package(component, variables=[pin]), **texts})
    cli("deploy", source, "--confirm")
    disk.remove_tree(source)
    drawn, untouched = (out / "drawn").read_text(), (out / "same").stat().st_ino

    for name in ("gone", "drawn", "link", "displaced"):
        (out / name).unlink()
    write(out, {"secret": "pin=second-secret\n", "theirs": "edited\n", "displaced": "a file"})
    (out / "link").symlink_to("mode")
    for name in ("mode", "theirs"):
        (out / name).chmod(0o644)
    found = findings(cli.json("drift", code=2))
    assert {address.rpartition("/")[2]: each for address, each in found.items()} == {
        "gone": "missing",
        "drawn": "missing",
        "mode": {"mode": ("0600", "0644", None)},
        "theirs": {"mode": ("0600", "0644", None)},
        "secret": {"content": (MASK, MASK, None)},
        "link": {"link": (str(out / "same"), "mode", None)},
        "displaced": {"type": ("symlink", "file", None)},
    }

    assert "--allow-destroy" in cli("drift", "demo", "--fix", "--confirm", code=1).err
    assert "-secret" not in cli("drift", "demo", "--fix", "--confirm", "--allow-destroy").text
    contents = [(out / name).read_text() for name in ("drawn", "secret", "theirs")]
    assert contents == [drawn, "pin=first-secret\n", "edited\n"]
    assert stat.S_IMODE((out / "theirs").stat().st_mode) == 0o600
    assert (out / "same").stat().st_ino == untouched
    cli("drift")


def test_images_and_repositories(cluster, programs, oci_registry, tmp_path, monkeypatch):
    cluster.initialise()
    name, images = cluster.namespace(), [f"x.example/{each}:1" for each in "ab"]
    pushed = {each: oci_registry.put_image(each, "1", command=[each])["digest"] for each in "ab"}
    make_history(origin := tmp_path / "app")
    url = origin.as_uri()
    component = {"name": "app", "required": True, "images": images, "repos": [url]}
    source = write(tmp_path / "src", {"zarf.yaml": package(component, name=name)})
    overrides = {"x.example": oci_registry.host}
    archive = dunnage.create(source, output=tmp_path, registry_overrides=overrides)
    options = {"kubeconfig": cluster.kubeconfig}

    def found():
        [check] = dunnage.drift(name, **options)
        assert check.status != "unknown", check
        return findings({"deployments": [check.model_dump()]})

    with (
        cluster.inside(),
        OciRegistry(tmp_path / "far") as far,
        OciRegistry(tmp_path / "empty") as empty,
        gitea(programs, tmp_path / "gitea") as port,
    ):
        server = STATE | {"address": f"http://127.0.0.1:{port}"}
        use_state(monkeypatch, registryInfo={"address": far.host}, gitServer=server)
        options["plain_http"] = True
        dunnage.deploy(archive, confirm=True, **options)
        archive.unlink()
        copy = rewrite_git_url(server["address"], "zarf-git-user", url)
        copy = copy.replace("//", f"//zarf-git-user:{STATE['pushPassword']}@")
        released, ahead = refs_of(origin), commit(origin, "ahead")
        git(origin, "push", copy, "trunk")
        assert found() == {}

        tag = rewrite_image(far.host, images[0]).rpartition(":")[2]
        other = far.put_image("a", tag, layer_of({"other": b"1"}))["digest"]
        git(origin, "push", "--force", copy, ":release/1", "trunk:refs/tags/v1")
        assert found() == {
            images[0]: {"digest": (pushed["a"], other, None)},
            url: {
                "refs/heads/release/1": (released["release/1"][:12], None, None),
                "refs/tags/v1": (released["v1"][:12], ahead[:12], None),
            },
        }
        with pytest.raises(DunnageError, match="destroy"):
            dunnage.fix(name, confirm=True, **options)
        fixed = dunnage.fix(name, confirm=True, allow_destroy=True, **options)
        assert fixed.result.total == {"push": 1, "replace": 1}
        assert far.digest("a", tag) == pushed["a"]
        assert refs_of(origin, copy) == released | {"trunk": ahead}

        use_state(monkeypatch, registryInfo={"address": empty.host}, gitServer=server)
        assert found() == dict.fromkeys(images, "missing")
