"""The schema, as a real API server enforces it."""

import copy
import secrets
from datetime import UTC, datetime

import pytest

from dunnage.cluster.client import ApiError
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.wait import wait_ready
from dunnage.crd import names
from dunnage.crd import schema as crd
from dunnage.crd.package import PackageResource, PackageSpec, PackageStatus
from dunnage.crd.protocol import REPORT_LIMIT, JobReport, JobRequest
from dunnage.errors import Problem
from dunnage.process.stop import Stop

SOURCE = {"url": "oci://registry.example.com/team/shop:1.0"}
DIGEST = "sha256:" + "a" * 64
KEY = {"name": "cloud", "key": "client-id"}
EVERYTHING = {
    "source": SOURCE
    | {"digest": DIGEST, "verify": {"key": "PEM"}, "secretRef": {"name": "a.b"}, "plainHttp": True},
    "inputs": {"VERSION": "1.10", "TEXT": "$(HOME) off"},
    "inputsFrom": [{"secretRef": {"name": "all"}}, {"name": "ONE", "secretKeyRef": KEY}],
    "values": {"web": {"replicas": 2, "hosts": ["a", {"b": True}]}},
    "valuesFrom": [{"secretKeyRef": KEY}],
    "replacePackage": True,
    "components": ["extras", "-debug"],
    "env": [{"name": "TF_VAR_CLIENT_ID", "secretKeyRef": KEY}, {"name": "lower", "value": ""}],
    "connected": True,
    "targetNamespace": "shop",
    "allowDestroy": True,
    "prune": True,
    "dependsOn": [{"name": "network"}],
    "varFilesFrom": [{"secretKeyRef": KEY}],
    "interval": "1h30m",
    "maintenanceWindows": [{"days": ["Sat"], "start": "22:00", "end": "04:00", "timeZone": "CET"}],
    "drift": "off",
    "suspend": True,
    "approval": "manual",
    "approvedPlan": DIGEST,
    "deletionPolicy": "destroy",
    "outputs": {"secretName": "shop-outputs"},
    "runner": {
        "serviceAccount": "deployer",
        "resources": {"limits": {"cpu": 2, "memory": "1.5Gi"}},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "nodeSelector": {"pool": "infra"},
    },
}
REFUSED = [
    ({"source": {"url": "https://example.com/shop.tar.zst"}}, "spec.source.url"),
    ({"source": {"url": "oci://me:password@example.com/shop:1"}}, "spec.source.url"),
    ({"source": SOURCE | {"digest": "abc"}}, "spec.source.digest"),
    ({"source": {"url": f"oci://a/b@sha256:{'b' * 64}", "digest": DIGEST}}, "another digest"),
    ({"source": SOURCE | {"verify": {}}}, "one of key and secretRef"),
    ({"inputs": {"VERSION": 1.1}}, "must be of type string"),
    ({"inputsFrom": [{"secretKeyRef": KEY}]}, "name with secretKeyRef"),
    ({"inputsFrom": [{"secretRef": {"name": "other/secret"}}]}, "secretRef.name"),
    ({"inputsFrom": [{"secretRef": {"name": "a", "namespace": "other"}}]}, "unknown field"),
    ({"env": [{"name": "A", "value": "b", "secretKeyRef": KEY}]}, "one of value and secretKeyRef"),
    ({"env": [{"name": "A", "value": "b"}] * 2}, "Duplicate value"),
    ({"dependsOn": [{"name": "shop"}]}, "depend on itself"),
    ({"interval": "10"}, "spec.interval"),
    ({"maintenanceWindows": [{"start": "24:00", "end": "01:00"}]}, "maintenanceWindows.0..start"),
    ({"interval": "0m"}, "cannot be zero"),
    ({"drift": True}, "spec.drift"),
    ({"approvedPlan": "yes"}, "spec.approvedPlan"),
    ({"deletionPolicy": "delete"}, "spec.deletionPolicy"),
    ({"runner": {"namespace": "kube-system"}}, "unknown field"),
    ({"runner": {"image": "busybox"}}, "unknown field"),
    ({"runner": {"serviceAccount": "Not One"}}, "spec.runner.serviceAccount"),
    ({"runner": {"deadlineSeconds": 0}}, "spec.runner.deadlineSeconds"),
    ({"runner": {"resources": {"limits": {"memory": "lots"}}}}, "limits.memory"),
]


@pytest.fixture(scope="module")
def served(cluster):
    """The CRD under a group of its own, so that no controller of another test sees it."""
    group = f"test-{secrets.token_hex(4)}.example.com"
    definition = copy.deepcopy(crd.definition())
    definition["metadata"]["name"], definition["spec"]["group"] = f"packages.{group}", group
    del definition["spec"]["names"]["shortNames"]
    with cluster.inside():
        client = connect(locate([str(cluster.kubeconfig)], None))
        client.apply(definition)
        wait_ready(client, [definition], timeout=60, stop=Stop())
    yield client, f"{group}/{names.VERSION}"
    cluster.kubectl("delete", "crd", definition["metadata"]["name"], "--wait=false")


@pytest.fixture
def admit(cluster, served):
    client, version = served

    def send(spec, name="shop"):
        body = {"apiVersion": version, "kind": "Package", "metadata": {"name": name}}
        return client.api.json(
            "POST",
            f"/apis/{version}/namespaces/default/packages",
            query={"dryRun": "All", "fieldValidation": "Strict"},
            body=body | {"spec": {"source": SOURCE} | spec},
        )

    with cluster.inside():
        yield send


@pytest.mark.slow
def test_the_server_and_the_models_agree(admit):
    assert EVERYTHING.keys() == {each.alias for each in PackageSpec.model_fields.values()}
    whole = PackageResource.model_validate(admit(EVERYTHING)).spec
    assert whole == PackageSpec.model_validate(EVERYTHING)
    assert whole.interval_seconds == 5400

    least = admit({})["spec"]
    assert (least["deletionPolicy"], least["drift"], least["interval"]) == (
        "orphan",
        "detect",
        "10m",
    )
    assert PackageSpec.model_validate(least) == PackageSpec.model_validate({"source": SOURCE})
    assert admit(PackageSpec.model_validate(least).written())


@pytest.mark.slow
def test_mistakes_are_refused_by_name(admit):
    for spec, said in REFUSED:
        with pytest.raises(ApiError, match=said):
            admit(spec)
    for name in ("shop.prod", "s" * 64):
        with pytest.raises(ApiError, match="up to 63 lower-case"):
            admit({}, name)


@pytest.mark.slow
def test_kubectl_takes_a_bare_off_and_shows_the_status(cluster, served):
    client, version = served
    text = f"apiVersion: {version}\nkind: Package\nmetadata: {{name: shown, namespace: default}}\n"
    cluster.kubectl("apply", "-f-", stdin=f"{text}spec: {{source: {SOURCE}, drift: off}}")
    ready = {"type": "Ready", "status": "False", "reason": names.AWAITING_APPROVAL}
    status = PackageStatus(
        conditions=[ready | {"lastTransitionTime": datetime.now(UTC)}],
        applied={"version": "1.10"},
        pending_plan={"digest": DIGEST, "summary": "2 to create"},
    )
    with cluster.inside():
        found = client.api.json(
            "PATCH",
            f"/apis/{version}/namespaces/default/packages/shown/status",
            body={"status": status.written(), "spec": {"drift": "correct"}},
            content_type="application/merge-patch+json",
        )
    package = PackageResource.model_validate(found)
    assert (package.spec.drift, package.status) == ("off", status)
    table = cluster.kubectl("get", f"packages.{version.partition('/')[0]}", "-n", "default")
    assert " ".join(table.splitlines()[1].split()[:7]) == (
        "shown False AwaitingApproval 1.10 2 to create"
    )


def test_every_field_is_described():
    def undescribed(schema, path):
        for key, each in schema.get("items", schema).get("properties", {}).items():
            yield from [f"{path}.{key}"] * ("description" not in each)
            if path != ".spec.runner":  # below it, they are Kubernetes' own
                yield from undescribed(each, f"{path}.{key}")

    assert list(undescribed(crd.schema(), "")) == []


def test_a_request_survives_the_kubelet():
    request = JobRequest(name="shop", namespace="a", purpose="deploy", spec=EVERYTHING)
    assert "$" not in request.encoded()
    assert JobRequest.model_validate_json(request.encoded()) == request


def test_a_report_is_cut_to_fit_and_still_reads():
    noisy = Problem("🔥" * 3000, "\x1b" * 9000, "é" * 3000, node="n" * 900)
    report = JobReport(outcome="failed", problems=[noisy] * 40, untracked=["🔥" * 300] * 200)
    assert len(report.encoded().encode()) <= REPORT_LIMIT
    read = JobReport.decoded(report.encoded())
    assert (read.outcome, read.cut, read.problems[0].summary[0]) == ("failed", True, "🔥")
    assert read.untracked
    assert JobReport.decoded("Traceback (most recent call last)") is None
