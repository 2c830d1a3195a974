"""`dunnage init` in its three modes, on a cluster that can pull nothing."""

import base64
import json
import signal

import bcrypt
import httpx
import pytest
from cryptography import x509

import dunnage
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.pods.namespace import registry_secret
from dunnage.cluster.port_forward import git_address
from dunnage.cluster.zarf.rewrites import rewrite_git_url
from dunnage.cluster.zarf.state import ZarfState, load_state, secret
from dunnage.errors import DunnageError
from tests.bed.cli import root, wait_until, write
from tests.bed.cluster_objects import named
from tests.bed.git import commit_all
from tests.bed.images import OciRegistry, layer_of
from tests.bed.init_images import gitea_image, image_archive, registry_image
from tests.bed.kit_image import kit_image
from tests.e2e.gitops import ORIGIN, check_webhook
from tests.e2e.test_repos import USERS, gitea
from tests.kinds.repos.history import git, refs_of
from tests.sources.test_oci import HTPASSWD, PASSWORD

pytestmark = pytest.mark.slow

PULL_PASSWORD = "only-for-pulling"
SERVERS = """
variable "given" {}
resource "terraform_data" "servers" { input = var.given }
output "at" { value = terraform_data.servers.output }
variable "passwords" {}
output "passwords" {
  value     = var.passwords
  sensitive = true
}
"""


@pytest.fixture
def small_kit(tmp_path):
    """Stands for the kit image where no pod runs it."""
    archive = tmp_path / "kit.tar"
    archive.write_bytes(image_archive("example.org/kit:1", [layer_of({"a": b"a"})], {}))
    return archive


@pytest.fixture
def guarded(bare, tmp_path):
    """A registry on the cluster's network, for the user `ali`."""
    reader = f"reader:{bcrypt.hashpw(PULL_PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n"
    (tmp_path / "htpasswd").write_text(HTPASSWD + HTPASSWD.replace("ali", "baba") + reader)
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with bare.inside():
        registry = OciRegistry(tmp_path / "guarded", auth=auth)
    with registry:
        yield registry


def get(cluster, *arguments):
    return json.loads(cluster.kubectl("get", *arguments, "--output=json"))


def state_of(cluster):
    data = get(cluster, "secret", "zarf-state", "-n", "zarf")["data"]
    return json.loads(base64.b64decode(data["state"]))


def versions(cluster):
    """Of all that init writes."""
    kinds = "secrets,configmaps,services,deployments,daemonsets,mutatingwebhookconfigurations"
    items = (
        each
        for name in ("zarf", "dunnage", "dunnage-system")
        for each in get(cluster, kinds, "-n", name)["items"]
    )
    return {
        (each["kind"], meta.get("namespace"), meta["name"]): meta.get("generation")
        or meta["resourceVersion"]
        for each in items
        if (meta := each["metadata"])
    }


def test_it_adopts_what_zarf_initialised(bare, guarded, small_kit, tmp_path):
    login = {"pushUsername": "ali", "pushPassword": PASSWORD}
    login |= {"pullUsername": "reader", "pullPassword": PULL_PASSWORD}
    written = {
        "zarfAppliance": False,
        "distro": "k3s",
        "storageClass": "local-path",
        "agentTLS": {"ca": "Y2E=", "cert": "Y2VydA==", "key": "a2V5IG9mIHRoZSBhZ2VudA=="},
        "gitServer": dict.fromkeys((*login, "address"), ""),
        "registryInfo": login | {"address": guarded.host, "nodePort": 0, "secret": "s" * 48},
        "ofANewerZarf": [1, None],
    }
    stored = named("v1", "Secret", "zarf-state", "zarf")
    stored["stringData"] = {"state": json.dumps(written, separators=(",", ":"))}
    agent = named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "zarf")
    bare.apply(named("v1", "Namespace", "zarf"), stored, agent)
    before = get(bare, "secret", "zarf-state", "-n", "zarf")

    def init(confirm=True, **settings):
        with bare.inside():
            settings["image"] = str(small_kit)
            return dunnage.init(settings, confirm=confirm, kubeconfig=bare.kubeconfig)

    with pytest.raises(DunnageError, match="approval is required"):
        init(confirm=False)
    assert "PUT" not in {method for method, _, _ in guarded.requests()}
    assert init().total["push"] == 1
    assert init(registry={"url": guarded.host, **login}).total == {}
    with pytest.raises(DunnageError, match="zarf tools update-creds registry") as refused:
        init(
            registry={"url": guarded.host} | login | {"pushPassword": "other-one"},
            updateCredentials=True,
        )
    assert "other-one" not in str(refused.value)
    with pytest.raises(DunnageError, match="storageClass differs"):
        init(storageClass="fast")

    assert get(bare, "secret", "zarf-state", "-n", "zarf") == before
    assert [each["metadata"]["name"] for each in get(bare, agent["kind"])["items"]] == ["zarf"]
    assert get(bare, "deployments", "-n", "zarf")["items"] == []
    recorded = get(bare, "configmap", "dunnage-init", "-n", "dunnage")["data"]["kitImage"]
    assert recorded.startswith(f"{guarded.host}/kit@sha256:")

    # A git server that Zarf's state lacks is added, and all else in it stays.
    init(git={"url": "https://git.example/", "pushUsername": "u", "pushPassword": "of-git"})
    added = state_of(bare)
    assert added | {"gitServer": written["gitServer"]} == written
    assert added["gitServer"]["address"] == "https://git.example"


def test_a_package_initialises_with_servers_that_terraform_names(
    bare, guarded, small_kit, programs, project, cli, tmp_path
):
    far = bare.cli(tmp_path)
    origin = commit_all(write(tmp_path / "app", {"README": "hello\n"}))
    user, password = "zarf-git-user", USERS["zarf-git-user"]
    secrets = {"registry": PASSWORD, "git": password}
    with bare.inside(), gitea(programs, tmp_path / "gitea") as port:
        flags = ["init", "-c", "--no-webhook", "--image", small_kit, "--registry-url", guarded.host]
        wrong = far.with_env(ZARF_INIT_REGISTRY_PUSH_PASSWORD="mistyped-one")
        said = wrong(*flags, "--registry-push-username=ali", code=1).text
        assert ("Check --registry-push-username" in said, "mistyped-one" in said) == (True, False)
        push_only = far.with_env(ZARF_INIT_REGISTRY_PUSH_PASSWORD=PASSWORD)
        said = push_only(*flags, "--registry-push-username=ali", code=1).text
        assert "pods need a pull login" in said
        assert "zarf-state" not in bare.kubectl("get", "secrets", "-n", "zarf")

        def server(role, name):
            return {
                "url": f"${{{{ outputs.servers.at.{role} }}}}",
                "pushUsername": name,
                "pushPassword": f"${{{{ outputs.servers.passwords.{role} }}}}",
            }

        init = {"registry": server("registry", "${{ vars.USER }}"), "git": server("git", user)}
        pull_login = {"pullUsername": "reader", "pullPassword": PULL_PASSWORD}
        init["registry"] |= pull_login
        init |= {"webhook": False, "image": str(small_kit)}
        given = {"registry": guarded.host, "git": f"http://127.0.0.1:{port}"}
        servers = root(
            "servers",
            inputs={
                "given": given,
                "passwords": {role: f"${{{{ vars.{role.upper()} }}}}" for role in secrets},
            },
            providesCluster={"kubeconfig": str(bare.kubeconfig), "init": init},
        )
        source = project(
            servers,
            {"name": "code", "required": True, "repos": [origin]},
            files={"servers/main.tf": SERVERS},
            variables=[
                {"name": "USER", "default": "ali"},
                *({"name": role.upper(), "sensitive": True} for role in secrets),
            ],
        )
        archive = cli.json("create", source, "-o", tmp_path)["path"]
        assert "registry" not in (source / "dunnage.lock").read_text()

        far = far.with_env(KUBECONFIG=None)
        deploy = ["deploy", archive, *(f"--set={k.upper()}={v}" for k, v in secrets.items())]
        said = far(*deploy, "--confirm").text
        assert "Secret zarf/zarf-state" in said
        assert not [each for each in secrets.values() if each in said]
        login = f"http://{user}:{password}@127.0.0.1:{port}"
        assert set(refs_of(tmp_path, rewrite_git_url(login, user, origin))) >= {"v1"}

        state = state_of(bare)
        assert len(state["registryInfo"].pop("secret")) == 48
        of_registry = {"pushUsername": "ali", "pushPassword": PASSWORD}
        of_registry |= pull_login | {"address": guarded.host}
        of_git = {"pushUsername": user, "pushPassword": password, "address": given["git"]}
        assert state == {
            "zarfAppliance": False,
            "distro": "unknown",
            "storageClass": "",
            "ipFamily": "ipv4",
            "agentMutationPolicy": "all",
            "registryInfo": of_registry
            | {"nodePort": 0, "port": 0, "registryMode": "external", "mtlsStrategy": "none"},
            "gitServer": of_git | {"pullUsername": "", "pullPassword": ""},
        }
        assert far.json("plan", *deploy[1:])["total"] == {}
        said = far("plan", *deploy[1:], "--set=USER=baba", code=1).text
        assert "registry.pushUsername differs" in said
        assert "dunnage.yaml:" in said

        bare.kubectl("delete", "configmap", "dunnage-init", "-n", "dunnage")
        assert "ConfigMap dunnage/dunnage-init" in far("drift", "demo", code=2).text
        far("drift", "demo", "--fix", "--confirm")
        assert get(bare, "configmap", "dunnage-init", "-n", "dunnage")

        # An earlier dunnage recorded each push login as the pull login, and namespaces got it.
        state = state_of(bare)
        for each in (state["registryInfo"], state["gitServer"]):
            each |= {"pullUsername": each["pushUsername"], "pullPassword": each["pushPassword"]}
        client = connect(locate([str(bare.kubeconfig)], None))
        patch = {"data": secret("", "", {"state": json.dumps(state)})["data"]}
        client.patch("v1", "Secret", "zarf-state", "zarf", patch)
        for role in ("registryInfo", "gitServer"):
            state[role]["pushPassword"] = "another"
        leaked = ZarfState.model_validate(state)
        for each in (*leaked.pull_secrets("zarf"), registry_secret(leaked, "zarf")):
            client.apply(each)

        def init_with(**registry):
            settings = {"registry": registry, "image": str(small_kit), "webhook": False}
            settings["updateCredentials"] = True
            dunnage.init(settings, confirm=True, kubeconfig=bare.kubeconfig)

        with pytest.raises(DunnageError, match="pods need a pull login"):
            init_with()
        init_with(url=guarded.host, pushUsername="baba", pushPassword=PASSWORD, **pull_login)
    assert state_of(bare)["registryInfo"]["pushUsername"] == "baba"
    for name in ("private-registry", "dunnage-registry"):
        pull = get(bare, "secret", name, "-n", "zarf")["data"][".dockerconfigjson"]
        (login,) = json.loads(base64.b64decode(pull))["auths"].values()
        assert base64.b64decode(login["auth"]).decode() == f"reader:{PULL_PASSWORD}"
    assert not any(get(bare, "secret", "private-git-server", "-n", "zarf")["data"].values())


def test_it_installs_a_registry_a_gitea_and_the_webhook(bare, cli, oci_registry, tmp_path):
    far = bare.cli(tmp_path)
    short = ("init", "--confirm", "--components=git-server", "--image", kit_image())
    whole = (*short, "--registry-image", registry_image(), "--git-image", gitea_image())

    first = far.start(*whole)
    with bare.inside():
        client = connect(locate([str(bare.kubeconfig)], None))
        wait_until(lambda: first.poll() is not None or load_state(client), "the state is written")
    first.send_signal(signal.SIGKILL)
    far.finish(first, code=-signal.SIGKILL)
    state = state_of(bare)
    said = far(*whole).text
    token = state_of(bare)["artifactServer"]["pushPassword"]  # Gitea issues it, once it runs
    assert token
    assert token not in said
    state["artifactServer"]["pushPassword"] = token
    assert state_of(bare) == state
    registry, server = state["registryInfo"], state["gitServer"]
    passwords = [
        each[key] for each in (registry, server) for key in ("pushPassword", "pullPassword")
    ]
    assert len(set(passwords)) == 4
    assert not [each for each in passwords if each in said]
    assert (registry["address"], registry["registryMode"]) == ("127.0.0.1:31999", "nodeport")

    # `zarf init` takes it for its agent's, and so leaves the namespaces' labels as they are.
    agent = x509.load_pem_x509_certificate(base64.b64decode(state["agentTLS"]["cert"]))
    assert agent.subject.rfc4514_string() == "CN=agent-hook.zarf.svc"
    assert state["agentTLS"]["key"][40:80] not in said
    assert not ZarfState.model_validate(state).has_agent

    before = versions(bare)
    assert far.json(*whole)["nodes"][0]["done"] == []
    assert far.json(*short)["nodes"][0]["done"] == []  # running servers keep their images
    said = far(*short, "--git-push-password=another-one", "--nodeport=31000", code=1).text
    assert ("git.pushPassword differs" in said, "registry.port differs" in said) == (True, True)
    assert versions(bare) == before

    def repair():
        """With no image at hand, and after what `zarf tools update-creds registry` does."""
        registry["pushPassword"] = "chosen-by-zarf"
        patch = json.dumps({"data": secret("", "", {"state": json.dumps(state)})["data"]})
        file = write(tmp_path, {"state.json": patch}) / "state.json"
        bare.kubectl("patch", "secret", "zarf-state", "-n", "zarf", "--patch-file", file)
        bare.kubectl("delete", "service", "zarf-gitea-http", "-n", "zarf")
        assert "chosen-by-zarf" not in far(*short).text
        own = "app.kubernetes.io/name=dunnage-gitea"
        bare.kubectl("delete", "pods", "-n", "zarf", "-l", own, "--wait=false")

    check_webhook(bare, cli, oci_registry, repair)

    # The repository that it pushed outlasts the pod, and the pull user can only read.
    bare.kubectl("rollout", "status", "-n", "zarf", "deployment/dunnage-gitea", "--timeout=5m")
    with bare.inside(), git_address(client, load_state(client)) as address:
        reader = address.replace("//", f"//zarf-git-read-user:{server['pullPassword']}@")
        url = rewrite_git_url(reader, "zarf-git-user", ORIGIN)
        git(tmp_path, "clone", url, "again")
        for target in (url, f"{reader}/zarf-git-read-user/own.git"):
            with pytest.raises(AssertionError):
                git(tmp_path / "again", "push", target, "HEAD:refs/heads/new")
        name = url.rpartition("/")[2].removesuffix(".git")
        api = f"{reader}/api/v1/repos/zarf-git-user/{name}"
        assert httpx.get(api).json()["has_pull_requests"] is False
        assert httpx.post(f"{api}/forks", json={}).status_code in (403, 409)
        assert httpx.delete(api).status_code == 403

    far(*short, "--no-webhook")
    assert get(bare, "mutatingwebhookconfigurations")["items"] == []
    assert "agentTLS" not in state_of(bare)
