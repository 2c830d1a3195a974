"""Which requests reach the webhook, and how it is served."""

import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from dunnage.cluster.zarf.state import RegistryInfo, ZarfState
from dunnage.definition.image_names import parse_image
from dunnage.webhook import certificates
from dunnage.webhook.metrics import AdmissionCounters
from dunnage.webhook.registration import hooks
from dunnage.webhook.review import is_chart
from dunnage.webhook.server import WebhookServer
from tests.bed.cli import wait_until
from tests.bed.images import MANIFEST

AGENT = "zarf.dev/agent"


def selects(selector, labels):
    return all(
        each["key"] not in labels
        if each["operator"] == "DoesNotExist"
        else (labels.get(each["key"]) in each["values"]) == (each["operator"] == "In")
        for each in selector["matchExpressions"]
    )


@pytest.mark.parametrize(
    ("policy", "namespace", "its_wish", "labels", "outcome"),
    [
        ("", "shop", None, {}, {"Fail", "Ignore"}),
        ("all", "shop", None, {"zarf-agent": "patched"}, {"Ignore"}),
        ("all", "shop", "mutate", {"app.kubernetes.io/managed-by": "dunnage"}, set()),
        ("all", "shop", "mutate", {"svccontroller.k3s.cattle.io/svcname": "a"}, set()),
        ("all", "shop", "mutate", {AGENT: "skip"}, set()),
        ("all", "shop", "ignore", {}, set()),
        ("all", "kube-system", "mutate", {AGENT: "mutate"}, set()),
        ("all", "zarf", "mutate", {}, set()),
        ("labeled", "dunnage", "mutate", {}, set()),
        ("all", "dunnage-system", "mutate", {AGENT: "mutate"}, set()),
        ("labeled", "shop", None, {}, set()),
        ("labeled", "shop", "mutate", {}, {"Fail", "Ignore"}),
        ("labeled", "shop", "mutate", {AGENT: "ignore"}, set()),
        ("labeled", "shop", "ignore", {AGENT: "mutate"}, {"Fail", "Ignore"}),
    ],
)
def test_which_pods_are_sent(policy, namespace, its_wish, labels, outcome):
    state = ZarfState(registryInfo={"address": "far.example"}, agent_mutation_policy=policy)
    of_namespace = {"kubernetes.io/metadata.name": namespace, AGENT: its_wish}
    assert outcome == {
        each["failurePolicy"]
        for each in hooks(state)
        if "pods" in each["rules"][0]["resources"]
        and selects(each["namespaceSelector"], of_namespace)
        and selects(each["objectSelector"], labels)
    }


def test_when_a_certificate_is_due():
    now = datetime.now(UTC)
    files, other = certificates.issue(now), certificates.issue(now)
    days = (-2, 0, 3 * 365, 4 * 365 + 1, 6 * 365)
    due = [certificates.is_due(files, now + timedelta(days=each)) for each in days]
    assert due == [True, False, False, True, True]
    for name in files:
        assert certificates.is_due(files | {name: other[name]}, now)
        assert certificates.is_due(files | {name: b"damaged"}, now)
    assert certificates.is_due({}, now)


def test_the_server_refuses_nonsense_and_finishes_what_it_began(tmp_path):
    for name, content in certificates.issue(datetime.now(UTC)).items():
        (tmp_path / name).write_bytes(content)
    entered, released = threading.Event(), threading.Event()

    def review(request):
        entered.set()
        released.wait()
        return {"uid": request["uid"]}

    server = WebhookServer("127.0.0.1", 0, tmp_path, review)
    trust = ssl.create_default_context(cafile=tmp_path / "ca.crt")
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    url = f"https://127.0.0.1:{server.server_address[1]}"
    asked = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}

    with httpx.Client(verify=trust, trust_env=False, timeout=60) as client:

        def send(method, path, body=None):
            named = {"sni_hostname": certificates.HOST}
            return client.request(method, url + path, content=body, extensions=named)

        with ThreadPoolExecutor() as pool, server.running(linger=0):
            assert [send("GET", path).status_code for path in ("/healthz", "/")] == [200, 404]
            nonsense = (b"{", b"[]", b"{}", b"")
            assert [send("POST", "/", each).status_code for each in nonsense] == [400] * 3 + [413]
            assert 'dunnage_admissions_total{outcome="invalid"} 4\n' in send("GET", "/metrics").text
            answer = pool.submit(send, "POST", "/", json.dumps(asked | {"request": {"uid": "1"}}))
            entered.wait()
            closed = pool.submit(wait_until, lambda: server.socket.fileno() < 0, "it is closed")
            closed.add_done_callback(lambda _: released.set())
    assert answer.result().json() == asked | {"response": {"uid": "1"}}
    assert answer.result().headers["connection"] == "close"


def test_admissions_are_counted_by_outcome():
    counters, allowed = AdmissionCounters(), {"allowed": True}
    for response in (allowed, allowed, allowed | {"patch": "e30="}, {"allowed": False}):
        counters.count(response, 0.5)
    samples = dict(line.split() for line in counters.text().splitlines() if line[0] != "#")
    outcomes = ("unchanged", "patched", "denied", "invalid")
    assert [samples[f'dunnage_admissions_total{{outcome="{n}"}}'] for n in outcomes] == [*"2110"]
    assert [samples[f"dunnage_admission_seconds_{n}"] for n in ("sum", "count")] == ["2.0", "4"]
    assert float(samples["process_cpu_seconds_total"]) > 0


@pytest.mark.slow
def test_telling_a_chart_from_an_image(oci_registry):
    config = oci_registry.put_blob("webhook", "application/vnd.cncf.helm.config.v1+json", b"{}")
    oci_registry.put_manifest("webhook", "chart", MANIFEST, config=config, layers=[])
    oci_registry.put_image("webhook", "image")
    names = [f"{oci_registry.host}/webhook:{tag}" for tag in ("chart", "image", "missing")]
    registry = RegistryInfo(address=oci_registry.host)
    assert [is_chart(registry, parse_image(each)) for each in names] == [True, False, None]
