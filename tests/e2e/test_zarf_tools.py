"""Zarf's tools on a cluster that `init` prepared: crane, `prune`, credentials and `destroy`."""

import base64
import io
import json
import signal
import tarfile
import time

import httpx
import pytest
from cryptography import x509

from dunnage.cluster.connect import connect, locate
from dunnage.cluster.zarf.rewrites import rewrite_git_url
from dunnage.cluster.zarf.state import load_state
from tests.bed.cli import Cli, package, write
from tests.bed.cluster_objects import deployment, named
from tests.bed.git import commit_all
from tests.bed.images import layer_of
from tests.bed.init_images import gitea_image, image_archive, registry_image
from tests.bed.programs import CRANE

REGISTRY = "127.0.0.1:31999"


@pytest.mark.slow
def test_the_life_of_a_cluster(bare, cli, programs, oci_registry, tmp_path):
    programs.require(CRANE)
    far, name = bare.cli(tmp_path), bare.namespace()
    (kit := tmp_path / "kit.tar").write_bytes(
        image_archive("example.org/kit:1", [layer_of({"a": b"a"})], {})
    )
    init = ["init", "--confirm", "--no-webhook", "--components=git-server", "--image", kit]
    far(*init, "--registry-image", registry_image(), "--git-image", gitea_image())
    origin = commit_all(write(tmp_path / "code", {"README": "hello\n"}))

    def build(version, **more):
        oci_registry.put_image("app", version, layer_of({"version": version.encode()}))
        settings = named("v1", "ConfigMap", "settings", data={"version": version})
        component = {
            "name": "app",
            "required": True,
            "images": [f"images.example/app:{version}"],
            "repos": [origin],
            "manifests": [{"name": "app", "namespace": name, "files": ["app.yaml"]}],
            "actions": {"onDeploy": {"after": [{"cmd": "./zarf tools registry catalog > listed"}]}},
        }
        files = {"zarf.yaml": package(component | more, name=name, version=version)}
        source = write(tmp_path / version, files | {"app.yaml": settings})
        override = f"--registry-override=images.example={oci_registry.host}"
        return cli.json("create", source, "-o", tmp_path, "--skip-sbom", override)["path"]

    store, first = f"--store={tmp_path / 'team'}", build("1")
    assert len(far.json("package", "mirror-resources", first)["pushed"]) == 3
    assert "push" not in far.json("deploy", first, "--confirm", store)["total"]
    # A key of dunnage's makes the package carry crane, so none is needed on PATH.
    bare_path = far.with_env(PATH="/usr/bin:/bin")
    bare_path("deploy", build("2", inputs={"A": "b"}), "--confirm", store)
    assert "app" in (tmp_path / "listed").read_text().split()
    assert far("package", "inspect", "images", name).out == "- images.example/app:2\n"

    for each in ("idle", "stray"):
        far("tools", "registry", "copy", f"{REGISTRY}/app:1", f"{REGISTRY}/{each}:copy")
        other = image_archive(f"example.org/{each}:1", [layer_of({"a": each.encode()})], {})
        with tarfile.open(fileobj=io.BytesIO(other)) as archive:
            archive.extractall(tmp_path / each, filter="data")
        far("tools", "registry", "push", each, f"{REGISTRY}/{each}:1")
    bare.apply(deployment("idle", name, f"{REGISTRY}/idle:1", "", replicas=0))
    prune = ["tools", "registry", "prune", "--confirm"]
    assert f"rollbacks need\n  {name}: its store " in far(*prune, code=1).err
    [deleted] = far.json(*prune, store)["nodes"][0]["done"]
    assert deleted["address"].startswith("stray@")
    assert far("tools", "registry", "ls", f"{REGISTRY}/stray").out.split() == ["copy"]

    with bare.inside():
        check_rotation(far, connect(locate([str(bare.kubeconfig)], None)), name, origin)
    assert far.json(*init)["nodes"][0]["done"] == []

    assert "dunnage remove" in far("destroy", name, "--confirm", code=1).err
    far("destroy", "--confirm", "--remove-components")
    assert "namespace/zarf" not in bare.kubectl("get", "namespaces", "--output=name").split()
    assert bare.kubectl("get", "secrets,persistentvolumes", "-n", name, "--output=name") == ""
    bare.kubectl("delete", "namespace", name, "--wait=false")


def check_rotation(far, client, namespace, origin):
    """Pull with the namespace's own Secrets throughout, and kill the command at each stage."""
    address = client.get("v1", "Service", "zarf-gitea-http", "zarf")["spec"]["clusterIP"]
    repository = rewrite_git_url(f"http://{address}:3000", "zarf-git-user", origin)
    urls = {
        "registry": f"http://{REGISTRY}/v2/app/tags/list",
        "git": f"{repository}/info/refs?service=git-upload-pack",
    }

    def decoded(name, key, where=namespace):
        data = client.get("v1", "Secret", name, where)["data"]
        return base64.b64decode(data.get(key, "")).decode()

    def logins():
        entry = json.loads(decoded("private-registry", ".dockerconfigjson"))["auths"][REGISTRY]
        data = client.get("v1", "Secret", "private-git-server", namespace)["data"]
        return {
            "registry": tuple(base64.b64decode(entry["auth"]).decode().split(":")),
            "git": tuple(base64.b64decode(data[key]).decode() for key in ("username", "password")),
        }

    def pull(role, login):
        return httpx.get(urls[role], auth=login, timeout=60).status_code

    def pods():
        return {each["metadata"]["uid"] for each in client.list("v1", "Pod", "zarf")}

    before, running, used, seen = load_state(client), pods(), set(), {""}
    command = ["tools", "update-creds", "--confirm"]
    process = far.start(*command)
    while process.poll() is None:
        for role, login in logins().items():
            used.add((role, login))
            assert pull(role, login) == 200, role
        progress = decoded("zarf-state", "rotations", "zarf")
        if progress not in seen and '"stage": 1' in progress:
            seen.add(progress)
            process.send_signal(signal.SIGKILL)
            far.finish(process, code=-signal.SIGKILL)
            [role] = json.loads(progress)
            process = far.start(*command, *[role] * (role == "git"))
        time.sleep(0.3)
    said = far.finish(process).text

    files = f"http://{address}:3000{httpx.URL(before.artifact.address).path}/generic/tool/1"
    old_token = ("zarf-git-user", before.artifact.push_password)
    assert httpx.put(f"{files}/a", content=b"a", auth=old_token, timeout=60).status_code == 201
    said += far(*command, "artifact").text
    new_token = ("zarf-git-user", far("tools", "get-creds", "artifact").out.strip())
    assert httpx.get(f"{files}/a", auth=new_token, timeout=60).content == b"a"
    assert httpx.get(f"{files}/a", auth=old_token, timeout=60).status_code == 401
    assert httpx.get(f"{files}/a", timeout=60).status_code == 401
    assert httpx.get(f"{files}/a", auth=logins()["git"], timeout=60).content == b"a"

    after, now = load_state(client), logins()
    assert (len(seen), len(used), pods()) == (3, 6, running)
    assert {pull(role, login) for role, login in used - set(now.items())} == {401}
    assert now["registry"] == ("zarf-pull", after.registry.pull_password)
    assert set(before.secrets()) & set(after.secrets()) == {after.registry.secret}
    assert not [each for each in after.secrets() if each in said]
    assert far("tools", "get-creds", "git-readonly").out == f"{now['git'][1]}\n"
    assert len(json.loads(far("tools", "get-creds", "-o", "json").out)) == 5


def test_gen_pki_makes_a_chain_for_the_hosts(tmp_path):
    Cli(tmp_path)("tools", "gen-pki", "a.example", "--sub-alt-name", "10.0.0.1", "--duration=48h")
    authority, server = (
        x509.load_pem_x509_certificate((tmp_path / name).read_bytes())
        for name in ("tls.ca", "tls.crt")
    )
    server.verify_directly_issued_by(authority)
    names = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(each.value) for each in names] == ["a.example", "10.0.0.1", "127.0.0.1", "::1"]
    assert round((server.not_valid_after_utc.timestamp() - time.time()) / 3600) == 48
    assert (tmp_path / "tls.key").stat().st_mode & 0o777 == 0o600
