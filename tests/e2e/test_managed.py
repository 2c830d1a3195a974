"""The controller as `controller install` runs it, and a deployment that is handed over to it."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from dunnage.crd import names, schema
from tests.bed.cli import EXAMPLES, root
from tests.bed.images import push_busybox
from tests.bed.init_images import registry_image
from tests.bed.kit_image import kit_image

pytestmark = pytest.mark.slow

SECRET = "key-$(of)-the-api"


@pytest.fixture
def far(bare, tmp_path, path_without_engines):
    """The cluster is this test's alone, since installing and uninstalling touch every Package."""
    far = bare.cli(tmp_path, PATH=path_without_engines, DUNNAGE_CACHE=tmp_path / "far-cache")
    yield far
    far("controller", "uninstall", "--confirm")


def example_for(namespace, folder):
    source = Path(shutil.copytree(EXAMPLES / "managed", folder / "src"))
    (source / "dunnage.lock").unlink(missing_ok=True)
    for each in (source / "dunnage.yaml", source / "package.yaml"):
        each.write_text(each.read_text().replace("namespace: greeting", f"namespace: {namespace}"))
    return source


def test_hand_over_approve_and_take_back(cli, far, bare, oci_registry, tmp_path):
    namespace = bare.namespace()
    name = f"greeter-{namespace}"

    def get(kind, which):
        return json.loads(bare.kubectl("get", kind, which, "-n", namespace, "-ojson"))

    def page():
        return get("configmap", "greeter")["data"]["index.html"]

    source = example_for(namespace, tmp_path)
    push_busybox(oci_registry, "library/busybox", "1.36")
    signing = cli.with_env(COSIGN_PASSWORD="test")
    signing("tools", "gen-key")
    override = f"--registry-override=docker.io={oci_registry.host}"
    archive = signing.json("create", source, override, "--signing-key=cosign.key")["path"]

    install = ("controller", "install")
    assert "init --controller" in far(*install, code=1).err
    far("init", "-c", "--controller", "--image", kit_image(), "--registry-image", registry_image())
    assert far.json(*install)["total"] == {}
    assert "--concurrency=2" in far(*install, "--concurrency=2", code=1).out
    far("controller", "prepare", namespace, "--charts", "--confirm")

    deploy = ("deploy", archive, "--name", name, "--set", f"API_KEY={SECRET}", "--confirm")
    far(*deploy, "--components=-web", "--key=cosign.pub")
    site = far("output", name, "identity", "site").out.strip()

    managed = ("--managed", f"--package-namespace={namespace}", "--key=cosign.pub")
    policy = ("--approval=manual", "--drift=correct", "--deletion-policy=destroy")
    handed = far(*deploy, "--set", "GREETING=welcome", *managed, *policy)
    assert "waits for approval" in handed.out
    package = get("package", name)
    assert package["spec"]["inputs"] == {"GREETING": "welcome"}
    assert package["spec"]["source"]["verify"]["key"] == (tmp_path / "cosign.pub").read_text()
    assert base64.b64decode(get("secret", f"{name}-inputs")["data"]["API_KEY"]).decode() == SECRET

    status = far.json("status", name)
    digest = status["managed"]["pendingPlan"]["digest"]
    assert (status["store"], status["managed"]["state"]) == (
        f"kubernetes://{namespace}",
        "awaiting-approval",
    )
    shown = far("approve", name, code=1)
    assert f"+ Deployment/{namespace}/greeter" in shown.out
    assert "Unchanged: identity, web/images" in shown.out
    assert f"--confirm --digest {digest}" in shown.err
    assert "not the plan" in far("approve", name, "-c", f"--digest={'0' * 64}", code=1).err
    assert SECRET not in handed.text + shown.text + json.dumps([package, status])

    approved = far.json("approve", name, "-c", "--digest", digest, "--wait")
    assert approved["package"]["state"] == "ready"
    assert page() == f"welcome from {site}"
    assert base64.b64decode(get("secret", "greeter")["data"]["api-key"]).decode() == SECRET

    # A colleague's machine knows nothing of it, and has only the cluster to go by.
    colleague = far.with_env(DUNNAGE_HOME=tmp_path / "colleague")
    assert "managed by the controller" in colleague(*deploy, code=1).err
    assert "managed by the controller" in far("remove", name, "--confirm", code=1).err
    by_hand = (source / "package.yaml").read_text() + "  suspend: true\n"
    bare.kubectl("apply", "-f-", stdin=by_hand)
    listing = colleague("status", "--html=page.html").out
    assert f"deployed, managed in {namespace}: ready" in listing
    assert f"not deployed, managed in {namespace}: suspended" in listing
    assert "approval manual, on deletion destroy" in (tmp_path / "page.html").read_text()

    # Though its policy is destroy, this orphans it, and the command line can go on from there.
    far("controller", "uninstall", "--confirm")
    assert names.DEFINITION not in bare.kubectl("get", "crds")
    assert page() == f"welcome from {site}"
    assert "random_id.site" in far("remove", name, "--confirm", "--package", archive).out
    assert bare.kubectl("get", "deployments", "-n", namespace) == ""
    bare.kubectl("delete", "namespace", namespace, "--wait=false")


def test_what_cannot_work_in_a_pod_is_refused_before_any_change(cli, cluster, project, tmp_path):
    namespace = cluster.namespace()  # also its name, since other tests deploy a `demo` here
    cluster.initialise()
    cluster.apply(schema.definition())
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{names.DEFINITION}")
    files = {"name": "files", "default": True, "files": [{"source": "a", "target": "/etc/a"}]}
    code = {"net/main.tf": 'variable "undeclared" { default = "" }', "a": "text"}
    source = project(root("net", {"passEnv": ["ACME_*"]}), files, files=code)
    archive = cli.json("create", source)["path"]
    far = cluster.cli(tmp_path, ACME_TOKEN="very-secret")
    deploy = ("deploy", archive, f"--name={namespace}", "--confirm")
    managed = (*deploy, "--managed", f"--package-namespace={namespace}")

    assert f"controller prepare {namespace}" in far(*managed, code=1).err
    far("controller", "prepare", namespace, "--confirm")
    said = far(*managed, code=1).err
    assert "passEnv takes ACME_TOKEN" in said
    assert "it writes /etc/a" in said
    assert "very-secret" not in said
    managed += ("--components=-files", "--env-from=ACME_TOKEN=cloud/token")
    assert f"Secret {namespace}/cloud, which is not there" in far(*managed, code=1).err
    assert cluster.kubectl("get", "packages,secrets", "-n", namespace) == ""

    # With no controller to act on it, a second hand-over shows what it keeps and replaces.
    cluster.kubectl(
        "create", "secret", "generic", "cloud", "-n", namespace, "--from-literal=token=t"
    )
    assert "nothing in the package reads" in far(*managed, "--set=MISSPELT=text", code=1).err
    far(*managed, "--no-wait", "--set=UNDECLARED=text", "--interval=1h")
    again = (*deploy, "--managed", "--components=-files", "--no-wait")
    assert "--set UNDECLARED" in far(*again, code=1).err
    again += ("--reset-inputs",)
    assert far.json(*again, "--drift=off")["namespace"] == namespace
    spec = json.loads(cluster.kubectl("get", "package", namespace, "-n", namespace, "-ojson"))[
        "spec"
    ]
    assert (spec["interval"], spec["drift"], spec["inputsFrom"]) == ("1h", "off", [])
    assert [each["name"] for each in spec["env"]] == ["ACME_TOKEN"]
    assert "-inputs" not in cluster.kubectl("get", "secrets", "-n", namespace)
    assert "managed by the controller" in far(*deploy, code=1).err
    cluster.kubectl("delete", "namespace", namespace, "--wait=false")
