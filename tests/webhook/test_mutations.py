"""What the webhook makes of each object. The names are those that Zarf's agent gives."""

import base64
import copy
from dataclasses import replace

import pytest

from dunnage.cluster.objects import dig
from dunnage.cluster.zarf.state import GitServer, RegistryInfo
from dunnage.errors import DunnageError
from dunnage.kinds.helm.post_render import Edits
from dunnage.webhook.admission import decide, json_patch
from dunnage.webhook.cluster_settings import Site
from tests.bed.cluster_objects import named

NODE, SERVICE = "127.0.0.1:31999", "zarf-docker-registry.zarf.svc.cluster.local:5000"
SITE = Site(
    RegistryInfo(address=NODE, port=31999, pull_username="puller", pull_password="for-images"),
    GitServer(
        address="https://git.far",
        push_username="pusher",
        pull_username="r",
        pull_password="for-git",
    ),
    SERVICE,
    "10.96.0.9:5000",
)
EXTERNAL = Site(RegistryInfo(address="far.example/mirror"), GitServer())
GIT = "https://github.com/stefanprodan/podinfo.git"
CLONE = "https://git.far/pusher/podinfo-1646971829.git"
OCI = "oci://ghcr.io/stefanprodan/manifests/podinfo"
PULLED, SUFFIX = f"oci://{SERVICE}/stefanprodan/manifests/podinfo", "-zarf-2823281104"
NGINX = f"{NODE}/library/nginx:latest-zarf-3793515731"
BUSYBOX = f"{NODE}/library/busybox:latest-zarf-2140033595"
DIGEST = "sha256:" + "a" * 64
INSIDE = {"secretRef": {"name": "private-registry"}, "insecure": True}


def admit(obj, site=SITE, old=None, **request):
    """Also holds the patch to the result, and a second pass to changing nothing."""
    request["kind"] = {"group": obj["apiVersion"].rpartition("/")[0], "kind": obj["kind"]}
    decision = decide(request | {"object": obj, "oldObject": old}, site)
    patched = copy.deepcopy(obj)
    for step in json_patch(obj, decision.obj):
        holder, keys = patched, [k.replace("~1", "/") for k in step["path"].split("/")[1:]]
        for key in keys[:-1]:
            holder = holder[int(key) if isinstance(holder, list) else key]
        holder[int(keys[-1]) if isinstance(holder, list) else keys[-1]] = step["value"]
    assert patched == decision.obj
    for earlier in (old, patched):
        assert decide(request | {"object": patched, "oldObject": earlier}, site).obj == patched
    return decision


def pod(image="nginx", labels=None, **spec):
    made = named("v1", "Pod", "web", spec={"containers": [{"name": "web", "image": image}], **spec})
    return made | {"metadata": {"name": "web", "labels": labels}} if labels else made


def images(obj, key="containers"):
    return [each["image"] for each in obj["spec"][key]]


def flux(kind, **spec):
    return named("source.toolkit.fluxcd.io/v1", kind, "source", spec=spec)


def test_a_pod():
    long = "a" * 47 + "-b"
    decision = admit(
        pod(
            initContainers=[{"name": long, "image": f"quay.io/a/b:1@{DIGEST}"}],
            volumes=[{"name": "v", "image": {"reference": "busybox"}}, {"name": "w"}],
            imagePullSecrets=[{"name": "upstream"}],
        )
    )
    spec, metadata = decision.obj["spec"], decision.obj["metadata"]
    assert images(decision.obj) == [NGINX]
    assert images(decision.obj, "initContainers") == [f"{NODE}/a/b@{DIGEST}"]
    assert spec["volumes"][0]["image"] == {"reference": BUSYBOX}
    assert spec["imagePullSecrets"] == [{"name": "private-registry"}]
    assert decision.secrets == ("private-registry",)
    assert metadata["labels"] == {"zarf-agent": "patched"}
    assert metadata["annotations"] == {
        "zarf.dev/original-image-web": "nginx",
        f"zarf.dev/original-image-{'a' * 47}": f"quay.io/a/b:1@{DIGEST}",
        "zarf.dev/original-volume-v": "busybox",
    }


@pytest.mark.parametrize(
    "obj",
    [
        pod(f"{NODE}/library/registry@{DIGEST}"),
        pod(f"{NODE}/gitea/gitea:1-rootless"),
        pod(NGINX),
        pod("auto"),
        pod(labels={"zarf.dev/agent": "skip"}),
        pod(labels={"zarf-agent": "patched"}),
    ],
)
def test_images_that_stay(obj):
    assert images(admit(obj).obj) == images(obj)


def test_what_the_helm_kind_rewrote_stays_and_an_injected_sidecar_does_not():
    obj = pod()
    Edits({}, registry=NODE).apply(obj, lambda _: None)
    assert admit(obj).obj == obj
    obj["spec"]["containers"].append({"name": "proxy", "image": "busybox"})
    after = admit(obj).obj
    assert images(after) == [NGINX, BUSYBOX]
    assert after["metadata"]["annotations"]["zarf.dev/original-image-web"] == "nginx"


def test_a_running_pod_changes_only_where_the_request_changes_it():
    older = pod()
    assert admit(pod(labels={"a": "b"}), old=older).obj == pod(labels={"a": "b"})

    running = admit(pod()).obj
    changed = copy.deepcopy(running)
    changed["spec"]["containers"][0]["image"] = "busybox"
    assert images(admit(changed, old=running).obj) == [BUSYBOX]

    shells = [{"name": "first", "image": "nginx"}, {"name": "second", "image": "busybox"}]
    before, asked = pod(ephemeralContainers=shells[:1]), pod(ephemeralContainers=shells)
    debugged = admit(asked, old=before, subResource="ephemeralcontainers").obj
    assert images(debugged) + images(debugged, "ephemeralContainers") == ["nginx", "nginx", BUSYBOX]


def test_a_pod_with_no_valid_image_is_refused():
    with pytest.raises(DunnageError, match="not the name of an image"):
        admit(pod("Not An Image"))


@pytest.mark.parametrize(
    ("kind", "spec", "changed"),
    [
        ("Git", {"url": GIT}, {"url": CLONE, "secretRef": {"name": "private-git-server"}}),
        ("Git", {"url": "https://git.far/a/b"}, {"secretRef": {"name": "private-git-server"}}),
        ("Helm", {"url": OCI, "type": "oci"}, {"url": PULLED}),
        ("Helm", {"url": "oci://docker.io/bit/", "type": "oci"}, {"url": f"oci://{SERVICE}/bit"}),
        ("Helm", {"url": "oci://ghcr.io", "type": "oci"}, {"url": f"oci://{SERVICE}"}),
        ("OCI", {"url": OCI, "ref": {"tag": "6"}}, {"url": PULLED, "ref": {"tag": f"6{SUFFIX}"}}),
        ("OCI", {"url": OCI}, {"url": PULLED, "ref": {"tag": f"latest{SUFFIX}"}}),
        ("OCI", {"url": OCI, "ref": {"tag": f"6{SUFFIX}"}}, {"url": PULLED}),
        ("OCI", {"url": OCI, "ref": {"semver": ">1"}}, {"url": PULLED}),
        ("OCI", {"url": OCI, "ref": {"tag": "6", "digest": DIGEST}}, {"url": PULLED}),
        ("OCI", {"url": f"oci://{NODE}/a", "ref": {"tag": "6"}}, {"url": f"oci://{SERVICE}/a"}),
        ("OCI", {"url": "oci://10.96.0.9:5000/a"}, {"url": f"oci://{SERVICE}/a"}),
    ],
)
def test_flux(kind, spec, changed):
    decision = admit(flux(f"{kind}Repository", **spec))
    assert decision.obj["spec"] == spec | changed | ({} if kind == "Git" else INSIDE)
    assert decision.obj["metadata"]["labels"] == {"zarf-agent": "patched"}
    assert decision.secrets == (decision.obj["spec"]["secretRef"]["name"],)


def test_a_chart_keeps_its_tag_even_while_the_registry_is_down():
    asked, source = [], flux("OCIRepository", url=OCI, ref={"tag": "6"})
    stored = admit(source, replace(SITE, is_chart=lambda name: not asked.append(str(name)))).obj
    assert asked == [f"{PULLED.removeprefix('oci://')}:6{SUFFIX}"]
    assert stored["spec"]["ref"] == {"tag": "6"}
    assert admit(source, old=stored).obj == stored


def test_other_registries():
    source = flux("HelmRepository", url="oci://ghcr.io/a", type="oci")
    spec = admit(source, EXTERNAL).obj["spec"]
    assert (spec["url"], "insecure" in spec) == ("oci://far.example/mirror/a", False)
    mutual = replace(SITE, registry=SITE.registry.model_copy(update={"mtls_strategy": "zarf"}))
    decision = admit(source, mutual)
    assert "insecure" not in decision.obj["spec"]
    assert decision.secrets == ("private-registry", "zarf-registry-client-tls")


def argo_secret(**texts):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return named("v1", "Secret", "repository", data=data)


@pytest.mark.parametrize(
    ("obj", "site", "warned"),
    [
        (flux("GitRepository", url=GIT), EXTERNAL, False),
        (argo_secret(url=GIT, password="mine"), EXTERNAL, False),
        (argo_secret(password="mine"), SITE, False),
        (argo_secret(url="https://github.com", password="mine"), SITE, True),
        (flux("GitRepository", url="git@github.com:a/b.git"), SITE, True),
        (flux("GitRepository", url="https://user:hunter2@[/a"), SITE, True),
        (flux("GitRepository"), SITE, True),
        (flux("HelmRepository", url="https://charts.example"), SITE, True),
        (flux("OCIRepository", url="oci://ghcr.io/UPPER"), SITE, True),
    ],
)
def test_sources_that_stay(obj, site, warned):
    decision = admit(obj, site)
    assert (decision.obj, bool(decision.warnings), decision.secrets) == (obj, warned, ())
    assert "hunter2" not in str(decision.warnings)


def test_argo():
    def specs(git, oci):
        generator = {"git": {"repoURL": git}}
        others = [{"list": {}}, {"git": {"repoURL": "https://{{host}}/a.git"}}]
        return {
            "Application": {
                "source": {"repoURL": git},
                "sources": [{"repoURL": "git@host:a/b"}, {"repoURL": oci}, {"repoURL": git}],
            },
            "ApplicationSet": {"generators": [generator, {"matrix": {"generators": [*others]}}]},
            "AppProject": {"sourceRepos": ["*", git, "oci://ghcr.io/*", oci, "!https://a.b/c"]},
        }

    for kind, spec in specs(GIT, OCI).items():
        obj = admit(named("argoproj.io/v1alpha1", kind, "app", spec=spec)).obj
        assert obj["spec"] == specs(CLONE, PULLED)[kind]
        assert obj["metadata"]["labels"] == {"zarf-agent": "patched"}

    nested = {"generators": [{"merge": {"generators": [{"git": {"repoURL": GIT}}]}}]}
    obj = admit(named("argoproj.io/v1alpha1", "ApplicationSet", "app", spec=nested)).obj
    assert dig(obj["spec"]["generators"][0], "merge", "generators") == [{"git": {"repoURL": CLONE}}]

    for_git = argo_secret(url=CLONE, username="r", password="for-git")
    assert admit(argo_secret(url=GIT, password="mine")).obj["data"] == for_git["data"]
    login = {"username": "puller", "password": "for-images", "insecureOCIForceHttp": "true"}
    assert admit(argo_secret(url=OCI)).obj["data"] == argo_secret(url=PULLED, **login)["data"]
