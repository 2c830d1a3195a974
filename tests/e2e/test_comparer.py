"""A plan, a deploy, drift and its fix agree on what differs, with both kinds of apply."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager

import pytest
import trustme

from dunnage.cluster.http_server import Handler, Listener
from tests.bed.cli import wait_until
from tests.e2e.test_charts import Site, actions
from tests.e2e.test_drift import drifted, findings, fix, patch
from tests.kinds.helm.charts import chart, deployment, job

pytestmark = pytest.mark.slow

RBAC, ADMISSION = "rbac.authorization.k8s.io/v1", "admissionregistration.k8s.io/v1"
POD = "spec.template.spec"
AUTHORITY = base64.b64encode(b"an injected authority").decode()
both_applies = pytest.mark.parametrize("server_side", ["true", "false"])


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def define(site, objects, **keys):
    templates = {f"{index}.yaml": each for index, each in enumerate(objects)}
    site.define(chart(templates), {"charts": [site.chart(noWait=True, **keys)]})


def idle(workload, **spec):
    return workload | {"spec": workload["spec"] | {"replicas": 0} | spec}


def stateful_set(name, image, size="1Mi", **spec):
    workload = deployment(name, image) | {"kind": "StatefulSet"}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    workload["spec"] |= {
        "serviceName": name,
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        **spec,
    }
    return workload


def webhooks(site):
    hook = {"name": "check.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    hook["clientConfig"] = {"caBundle": "Cg==", "service": {"name": "a", "namespace": site.name}}
    return named(ADMISSION, "ValidatingWebhookConfiguration", site.name, webhooks=[hook])


def inject(site, authority):
    change = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": authority}]
    what = f"validatingwebhookconfiguration/{site.name}"
    patch(site, what, change, "--type=json", "--field-manager=cainjector")
    return lambda: site.get(what)["webhooks"][0]["clientConfig"]["caBundle"]


def edit(site, what, **values):
    """Set fields by their JSON pointers, in which `_` stands for the slash."""
    steps = [
        {"op": "remove" if value is None else "add", "path": "/" + path.replace("_", "/")}
        | {"value": value}
        for path, value in values.items()
    ]
    patch(site, what, steps, "--type=json")


def as_reader(site, tmp_path, resources):
    """The command, with credentials that may only get and list these."""
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": site.name}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": site.name}]
    site.cluster.apply(
        named(RBAC, "ClusterRole", site.name, rules=[rule]),
        named(RBAC, "ClusterRoleBinding", site.name, roleRef=role, subjects=subjects),
    )
    config = json.loads(site.kubectl("config", "view", "--raw", "--flatten", "-ojson"))
    token = site.kubectl("create", "token", "default").strip()
    for each in config["users"]:
        each["user"] = {"token": token}
    (tmp_path / "reader").write_text(json.dumps(config))
    return lambda *flags, code: site.cli(
        "drift", site.name, "--kubeconfig", tmp_path / "reader", *flags, code=code
    )


class Stamper(Handler):
    """A mutating webhook that notes the time of each write."""

    def do_POST(self):  # noqa: N802
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        notes = request["object"]["metadata"].get("annotations", {}) | {"written": str(time.time())}
        change = json.dumps([{"op": "add", "path": "/metadata/annotations", "value": notes}])
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(change.encode()).decode()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        self.reply(200, "application/json", json.dumps(review | {"response": response}).encode())


@contextmanager
def stamping(site):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with site.cluster.inside():
        server = Listener("127.0.0.1", 0, Stamper)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    hook = webhooks(site)["webhooks"][0] | {
        "timeoutSeconds": 30,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_address[1]}/",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        },
    }
    site.cluster.apply(named(ADMISSION, "MutatingWebhookConfiguration", site.name, webhooks=[hook]))
    with server:
        try:
            yield
        finally:
            server.shutdown()


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    site = Site(cluster, tmp_path, shared_cache)
    yield site
    cluster.kubectl("delete", "namespace", site.name, "--ignore-not-found", "--wait=false")
    kinds = "validatingwebhookconfiguration,mutatingwebhookconfiguration"
    kinds += ",clusterrole,clusterrolebinding"
    site.cluster.kubectl("delete", kinds, site.name, "--ignore-not-found")


@both_applies
def test_edits_are_put_back_and_additions_are_drift(site, tmp_path, server_side):
    def version(logins, mode, recreate):
        env = [{"name": "MODE", "value": "default"}, {"name": "MODE", "value": mode}]
        env.append({"name": "LEVEL", "value": "1"})
        keys = {"env": env, "ports": [{"containerPort": 80}]}
        keys |= {"resources": {"limits": {"cpu": 0.5}}, "livenessProbe": {"httpGet": {"port": 80}}}
        strategy = {"strategy": {"type": "Recreate"}} if recreate else {}
        on_delete = {"updateStrategy": {"type": "OnDelete"}} if recreate else {}
        ports = [{"name": "http", "port": 80}]
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
        objects = [
            named("v1", "Secret", "logins", stringData=dict.fromkeys(logins, "Pw-1-aaaaaaa")),
            idle(deployment("web", "example.test/web:1", **keys), **strategy),
            idle(stateful_set("db", "example.test/db:1"), **on_delete),
            named("v1", "Service", "web", spec={"clusterIP": "", "ports": ports}),
            named(RBAC, "Role", "reader", rules=rules),
            named("v1", "ConfigMap", "twice", data={"first": "1"}),
            named("v1", "ConfigMap", "twice", data={"second": "2"}),
            webhooks(site),
        ]
        define(site, objects, serverSideApply=server_side)

    version(["anna", "leaver"], "one", recreate=False)
    site.deploy()
    authority, reader = inject(site, AUTHORITY), as_reader(site, tmp_path, ["*"])
    site.kubectl("rollout", "restart", "deploy/web")
    sidecar = {"spec": {"template": {"spec": {"containers": [{"name": "mesh", "image": "m"}]}}}}
    patch(site, "sts/db", sidecar, "--field-manager=mesh-operator")
    assert site.changes() == {}
    assert "read-only" in reader(code=0).text

    main = "spec_template_spec_containers_0"
    level = f"{main}_env_{1 if server_side == 'true' else 2}"
    from_field = {"fieldRef": {"fieldPath": "metadata.name"}}
    edit(site, "svc/web", spec_ports_0_port=81)
    edit(
        site,
        "deploy/web",
        **{f"{main}_ports_0_containerPort": 81, f"{main}_securityContext": {"privileged": True}},
        **{f"{level}_value": None, f"{level}_valueFrom": from_field},
        **{f"{main}_livenessProbe_httpGet": None, f"{main}_livenessProbe_tcpSocket": {"port": 1}},
        spec_template_spec_hostPID=True,
        spec_template_spec_containers_1={
            "name": "shell",
            "image": "s",
            "env": [{"name": "DB_PASSWORD", "value": "typed-by-hand"}],
        },
    )
    edit(site, "secret/logins", data_intruder="eA==")
    edit(site, "role/reader", rules_1={"apiGroups": [""], "resources": ["*"], "verbs": ["*"]})
    checked = site.cli("drift", "--json", code=2)
    found = findings(checked.json, site.name)
    assert found["Service/web"] == {"spec.ports[0].port": (80, 81, "kubectl-patch")}
    assert found.keys() == {"Service/web", "Deployment/web", "Secret/logins", "Role/reader"}
    assert "typed-by-hand" not in checked.text
    estimated = findings(reader("--json", code=2).json, site.name)
    assert estimated.keys() == found.keys()

    version(["anna"], "two", recreate=True)
    changes = site.changes()
    assert set(actions(changes).values()) == {"update"}
    assert [each["path"] for each in changes["Secret/logins"]["attributes"]] == ["data.leaver"]
    assert site.get("secret/logins")["data"].keys() == {"anna", "intruder"}
    assert [each["port"] for each in site.get("svc/web")["spec"]["ports"]] == [80]
    web = site.get("deploy/web")["spec"]
    container = web["template"]["spec"]["containers"][0]
    assert web["strategy"] == {"type": "Recreate"}
    assert {e["name"]: e["value"] for e in container["env"]} == {"MODE": "two", "LEVEL": "1"}
    assert [each["containerPort"] for each in container["ports"]] == [80]
    assert site.changes() == {}

    additions = {
        "Secret/logins": {"data.intruder"},
        "Deployment/web": {
            f"{POD}.containers[0].securityContext.privileged",
            f"{POD}.containers[1]",
            f"{POD}.hostPID",
        },
    }
    for report in (drifted(site), findings(reader("--json", code=2).json, site.name)):
        assert {address: set(fields) for address, fields in report.items()} == additions
    fix(site)
    pod = site.get("deploy/web")["spec"]["template"]
    assert ([each["name"] for each in pod["spec"]["containers"]], authority()) == (
        ["main"],
        AUTHORITY,
    )
    assert "kubectl.kubernetes.io/restartedAt" in pod["metadata"]["annotations"]
    assert len(site.get("sts/db")["spec"]["template"]["spec"]["containers"]) == 2
    assert site.get("secret/logins")["data"].keys() == {"anna"}
    assert site.changes() == {}


@both_applies
def test_what_is_immutable_is_replaced_and_rolled_back(site, cluster, server_side):
    def version(number, *more, **spec):
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": f"r{number}"}
        objects = [
            job("migrate", cluster.image, f"echo {number}"),
            stateful_set("db", cluster.image, size=f"{number}Mi", **spec),
            named("v1", "ConfigMap", "frozen", immutable=True, data={"n": str(number)}),
            named(RBAC, "RoleBinding", "bound", roleRef=role),
            webhooks(site),
        ]
        objects.append(stateful_set("cache", "example.test/cache:1", **spec))
        del objects[-1]["spec"]["replicas"], objects[-1]["spec"]["volumeClaimTemplates"]
        define(site, [*objects, *more], serverSideApply=server_side)

    def uid(what):
        return wait_until(lambda: site.get(what), f"{what} exists")["metadata"]["uid"]

    version(1)
    site.deploy()
    pod, claim, authority = uid("pod/db-0"), uid("pvc/data-db-0"), inject(site, AUTHORITY)

    # The hook runs while the object that is to be replaced is still there.
    backup = job("backup", cluster.image, "test $n = 1", hook="pre-upgrade")
    backup["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"configMapRef": {"name": "frozen"}}
    ]
    version(2, backup)
    changes = site.changes()
    replaced = ("Job/migrate", "StatefulSet/db", "ConfigMap/frozen", "RoleBinding/bound")
    assert actions(changes) == dict.fromkeys(replaced, "replace") | {"Job/backup": "run"}
    assert [(a["path"], a["forcesReplacement"]) for a in changes["Job/migrate"]["attributes"]] == [
        (f"{POD}.containers[0].command", True)
    ]
    assert len(changes["StatefulSet/db"]["attributes"]) == 1
    assert (uid("pod/db-0"), uid("pvc/data-db-0")) == (pod, claim)
    assert site.get("rolebinding/bound")["roleRef"]["name"] == "r2"
    assert site.changes() == {}
    assert site.revisions() == [("shop", 1, "superseded"), ("shop", 2, "deployed")]

    site.kubectl("scale", "sts/cache", "--replicas=3")
    version(3, job("check", cluster.image, "false", hook="post-upgrade"), serviceName="other")
    assert "rolled back to revision 2" in site.deploy(code=1).text
    assert (site.get("cm/frozen")["data"], authority()) == ({"n": "2"}, AUTHORITY)
    assert (uid("pod/db-0") != pod, uid("pvc/data-db-0")) == (True, claim)
    version(2, backup)
    assert "StatefulSet/cache" not in site.changes()
    assert site.get("sts/cache")["spec"]["replicas"] == 3

    # A new object would be refused too, so that is the cause to name.
    version(2, minReadySeconds=-1, serviceName="other")
    refusal = site.deploy(code=1).err
    assert ("minReadySeconds" in refusal, "Forbidden" in refusal) == (True, False)


def test_what_webhooks_and_autoscalers_do_is_no_drift(site, tmp_path):
    def version(word, **claim):
        claim |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        objects = [
            named("v1", "ConfigMap", "settings", data={"word": word}),
            deployment("web", "example.test/web:1"),
            named("v1", "PersistentVolumeClaim", "data", spec=claim),
        ]
        define(site, objects)

    site.cli = site.cli.with_env(DUNNAGE_STORE=f"kubernetes://{site.name}")
    site.cluster.kubectl("create", "namespace", site.name)
    with stamping(site):
        version("one", storageClassName="slow")
        site.deploy()
        scale = ("deploy/web", {"spec": {"replicas": 0}}, "--subresource=scale", "--type=merge")
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        scaler = named("autoscaling/v2", "HorizontalPodAutoscaler", "keda-hpa-web")
        scaler["metadata"]["namespace"] = site.name
        site.cluster.apply(scaler | {"spec": {"scaleTargetRef": target, "maxReplicas": 3}})
        patch(site, *scale, "--field-manager=keda")
        assert drifted(site) == {"Deployment/web": {"spec.replicas": (1, 0, None)}}
        site.kubectl("label", "hpa/keda-hpa-web", "scaledobject.keda.sh/name=web")
        assert "written" in site.get("cm/settings")["metadata"]["annotations"]
        site.cli("drift", site.name)

        version("two")  # a claim that no longer names its class keeps it
        changes = site.changes()
        assert actions(changes) == {"ConfigMap/settings": "update"}
        assert [each["path"] for each in changes["ConfigMap/settings"]["attributes"]] == [
            "data.word"
        ]
        assert site.get("deploy/web")["spec"]["replicas"] == 0
        assert site.changes() == {}

        reader = as_reader(site, tmp_path, ["*"])
        assert "not saved" in reader(code=0).text
        patch(site, "cm/settings", {"data": {"word": "edited"}})
        assert "changed by kubectl-patch" in reader(code=2).text


def test_a_claim_in_use_is_replaced_only_with_permission(site, cluster, tmp_path):
    def version(mode, **metadata):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Mi"}}}
        claim = named("v1", "PersistentVolumeClaim", "data", spec=spec)
        claim["metadata"] |= metadata
        web = deployment("web", cluster.image)
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
        # A pod that has a node holds the claim, even if it never starts.
        web["spec"]["template"]["spec"] |= {"volumes": [volume], "nodeName": "testbed"}
        define(site, [claim, web, named("v1", "Secret", "login", stringData={"a": "b"})])

    version("ReadWriteOnce")
    site.deploy()
    wait_until(lambda: site.get("pods")["items"], "a pod uses the claim")
    version("ReadWriteMany", annotations={"helm.sh/resource-policy": "keep"})
    assert "resource policy" in site.deploy("--allow-destroy", code=1).err
    version("ReadWriteMany")
    assert "--allow-destroy" in site.deploy(code=1).err
    [pod] = site.get("pods")["items"]
    bare = named("v1", "Pod", "bare", spec=pod["spec"])
    bare["metadata"]["namespace"] = site.name
    cluster.apply(bare)
    assert f"in use by Pod/{site.name}/bare" in site.deploy("--allow-destroy", code=1).err
    site.kubectl("delete", "pod/bare")
    assert "deletionTimestamp" not in site.get("pvc/data")["metadata"]
    site.deploy("--allow-destroy", "--timeout=60s")
    assert site.get("pvc/data")["spec"]["accessModes"] == ["ReadWriteMany"]

    viewer = as_reader(site, tmp_path, ["namespaces", "deployments", "persistentvolumeclaims"])
    assert f"may not read Secret/{site.name}/login" in viewer(code=1).text
    edit(site, "deploy/web", spec_template_spec_hostPID=True)
    assert "hostPID" in viewer(code=2).text


def test_a_replacement_spares_what_the_package_did_not_set(site, cluster):
    def release(word, size):
        database = stateful_set("db", cluster.image, size)
        del database["spec"]["replicas"]
        key = named("v1", "Secret", "key")
        key["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
        define(
            site, [named("v1", "ConfigMap", "old", data={"a": word}, immutable=True), database, key]
        )

    cluster.apply(named("v1", "Namespace", site.name))
    site.kubectl("create", "cm", "old", "--from-literal=a=one")
    site.kubectl("create", "secret", "generic", "key")
    release("one", "1Mi")
    site.deploy("--take-ownership")
    site.kubectl("scale", "sts/db", "--replicas=0")

    release("two", "2Mi")
    refusal = site.deploy(code=1).err
    assert f"replace ConfigMap/{site.name}/old" in refusal
    assert "--allow-destroy" in refusal
    assert site.get("cm/old")["data"] == {"a": "one"}

    replaced = ("ConfigMap/old", "StatefulSet/db", "Secret/key")
    assert actions(site.changes("--allow-destroy")) == dict.fromkeys(replaced, "replace")
    assert site.get("cm/old")["data"] == {"a": "two"}
    assert site.get("sts/db")["spec"]["replicas"] == 0
