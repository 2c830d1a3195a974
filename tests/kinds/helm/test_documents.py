import json
import subprocess

import pytest

from dunnage.cluster.documents import dump_documents, load_documents, load_objects
from dunnage.errors import DunnageError
from dunnage.kinds.helm.dry_runs import conflicts_in
from dunnage.kinds.helm.field_manager import renamed
from dunnage.kinds.helm.post_render import Edits
from tests.bed.cli import write
from tests.bed.programs import HELM
from tests.kinds.helm.charts import chart, deployment

SCALARS = [
    *("y", "N", "yes", "Off", "true", "tRue", "~", "null", "", "0", "007", "08", "0o17", "0x1F"),
    *("0b11", "1_000", "-5", "+5", "1e3", "1e+06", "1.0", "1.10", ".5", "1:30", "2024-01-02", "="),
    *("2024-01-02T03:04:05Z", "1.2.3", "_1", "12e", "1e999", "12345678901234", "é", "🚢", "'yes'"),
    *('"1e3"', "!!str 12", '"a\\n---\\nb\\n"', "|+\n  x\n\n", "{on: 1, 2: 3}"),
]


@pytest.mark.slow
def test_scalars_are_read_and_written_as_helm_reads_them(tmp_path, programs):
    programs.require(HELM)
    text = "".join(f"k{index}: {scalar}\n" for index, scalar in enumerate(SCALARS))
    (ours,) = load_documents(text, "values")
    write(tmp_path, chart({"a.yaml": "values: {{ toJson .Values }}"}))

    def as_helm_reads(values):
        command = [programs.bin / "helm", "template", tmp_path / "chart", "--values=-"]
        done = subprocess.run(command, input=values, capture_output=True, text=True, check=True)
        return json.dumps(json.loads(done.stdout.partition("values: ")[2]), sort_keys=True)

    expected = as_helm_reads(text)
    assert as_helm_reads(dump_documents([ours])) == expected
    assert load_documents(dump_documents([ours]), "again") == [ours]


def test_labelling_a_pod_leaves_a_selector_that_shares_its_anchor():
    text = """
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: &labels {app: web}}
      template: {metadata: {labels: *labels}, spec: {<<: {containers: []}}}
"""
    (web,) = load_objects(text, "web.yaml")
    Edits({"zarf.dev/package": "shop"}, hide_from_agent=True).apply(web, lambda _: None)
    assert web["spec"]["selector"]["matchLabels"] == {"app": "web"}
    assert web["spec"]["template"] == {
        "metadata": {
            "labels": {"app": "web", "zarf.dev/package": "shop", "zarf.dev/agent": "ignore"}
        },
        "spec": {"containers": []},
    }


@pytest.mark.parametrize(
    ("namespace", "only_labelled", "rewritten"),
    [(None, False, True), ("ignore", False, False), (None, True, False), ("mutate", True, True)],
)
def test_images_are_rewritten_where_the_agent_would(namespace, only_labelled, rewritten):
    web = deployment("web", "nginx")
    Edits({}, registry="zarf.local", only_labelled=only_labelled).apply(web, lambda _: namespace)
    image = web["spec"]["template"]["spec"]["containers"][0]["image"]
    assert image.startswith("zarf.local/library/nginx:") == rewritten


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("a: 1\nb: hunter2: x\n", "m.yaml is not valid YAML at line 2"),
        ("? [a]\n: b\n", "m.yaml is not valid YAML"),
        ("password: hunter2\n", "not a Kubernetes object"),
    ],
)
def test_a_bad_manifest_is_named_and_not_quoted(text, summary):
    with pytest.raises(DunnageError, match=summary) as raised:
        load_objects(text, "m.yaml")
    assert "hunter2" not in str(raised.value)


def test_conflicts_are_read_from_the_servers_message():
    one = 'Apply failed with 1 conflict: conflict with "hpa" with subresource "scale" using apps/v1'
    assert conflicts_in(f"{one}: .spec.replicas") == {".spec.replicas": "hpa"}
    many = 'Apply failed with 3 conflicts: conflicts with "a" using v1:\n- .data.x\n- .data.y\n'
    assert conflicts_in(many + 'conflicts with "helm":\n- .z') == {".data.x": "a", ".data.y": "a"}


def test_fields_that_both_managers_hold_are_joined():
    def entry(manager, *keys):
        return {"manager": manager, "operation": "Apply", "fieldsV1": {key: {} for key in keys}}

    entries = [entry("zarf", "f:a"), entry("other", "f:b"), entry("helm", "f:c")]
    assert renamed(entries, "helm", "zarf") == [entry("zarf", "f:a", "f:c"), entry("other", "f:b")]
