"""`patches`: their forms, and what real kustomize makes of them."""

from types import SimpleNamespace

import pytest

import dunnage
from dunnage.cluster.documents import dump_documents, unshared
from dunnage.cluster.objects import SOURCE
from dunnage.errors import DunnageError
from dunnage.kinds.helm.patches import load_patch, patched
from dunnage.kinds.helm.settings import Manifest
from dunnage.process.stop import Stop
from tests.bed.programs import KUBECTL
from tests.kinds.helm.charts import config_map, deployment, job
from tests.kinds.helm.test_pack import define


@pytest.fixture
def apply(programs, tmp_path):
    programs.require(KUBECTL)
    run = SimpleNamespace(
        tools=lambda: {"kubectl": programs.bin / "kubectl"},
        ambient={},
        stop=Stop(),
        step=SimpleNamespace(places=SimpleNamespace(tmpdir=tmp_path)),
    )

    def apply(objects, *patches):
        written = [{"patch": dump_documents([body]), "target": to} for body, to in patches]
        entry = Manifest.model_validate({"name": "m", "files": ["f"], "patches": written})
        loaded = [p for i, e in enumerate(entry.patches) for p in load_patch(entry, i, e.patch)]
        return patched(run, objects, loaded, "shop")

    return apply


def named(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


@pytest.mark.slow
def test_patches_change_what_they_match_and_nothing_else(apply):
    web, hook = deployment("web", "web:1"), job("web", "web:1", "", hook="pre-install")
    web["metadata"] |= {"labels": {"tier": "front"}, "annotations": {SOURCE: "web.yaml"}}
    unnamed = job("", "web:1", "", hook="pre-install")
    unnamed["metadata"] = {"generateName": "once-"}
    texts = {"on": "yes", "n": "007", "time": "1:30", "lines": " a\n\tb \n", "date": "2020-01-01"}
    odd = named("Odd", "odd", "example.com/v1", spec={"big": 2**53 + 1, "no": None, **texts})
    objects = [web, hook, job("web", "web:1", ""), unnamed, named("Service", "gone"), odd]
    before = unshared(objects)
    pod = {"containers": [{"name": "main", "image": "web:2"}]}

    after = apply(
        objects,
        (named("Deployment", "web", "apps/v1", spec={"template": {"spec": pod}}), None),
        (
            [{"op": "replace", "path": "/metadata/annotations", "value": {"a": "b"}}],
            {"labelSelector": "tier in (front)", "namespace": "shop"},
        ),
        ([{"op": "replace", "path": "/spec/backoffLimit", "value": 3}], {"kind": "J.*"}),
        (named("Service", "gone") | {"$patch": "delete"}, None),
    )

    assert objects == before
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2"
    web["metadata"]["annotations"]["a"] = "b"
    del objects[2]["metadata"]["annotations"]
    for each in objects[1:4]:
        each["spec"]["backoffLimit"] = 3
    assert after == [*objects[:4], None, odd]


@pytest.mark.slow
def test_a_patch_that_fails_or_matches_nothing_is_named(apply):
    web, fine = [deployment("web", "web:1")], (named("Deployment", "web", "apps/v1"), None)
    with pytest.raises(DunnageError, match=r"(?s)patch 2 of m matches no object.*Deployment/web"):
        apply(web, fine, (named("Deployment", "wbe", "apps/v1"), None))
    with pytest.raises(DunnageError, match=r"(?s)cannot apply patch 2 of m.*absent"):
        apply(web, fine, ([{"op": "remove", "path": "/absent"}], {"name": "web"}), fine)


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({}, "either 'patch' or 'path'"),
        ({"path": "absent.yaml"}, "there is no file absent.yaml"),
        ({"path": "empty.yaml"}, "the patch empty.yaml is empty"),
        ({"patch": "a: ["}, "patch 1 of m is not valid YAML"),
        ({"patch": "spec: {replicas: 2}"}, "neither a strategic merge patch nor"),
        ({"patch": "- {op: remove, path: /a}"}, "has no 'target'"),
        ({"patch": "- {op: add, path: /a}", "target": {"kind": "A"}}, "operation 1 of patch 1"),
        ({"patch": "- {op: remove, path: a.b}", "target": {"kind": "A"}}, "operation 1 of patch 1"),
    ],
)
def test_lint_names_a_wrong_patch_and_its_line(tmp_path, patch, message):
    files = {"m.yaml": config_map("a", a="b"), "empty.yaml": "# nothing\n"}
    manifest = {"name": "m", "files": ["m.yaml"], "patches": [patch]}
    (problem,) = dunnage.lint(define(tmp_path, files, manifests=[manifest]))
    assert message in problem.summary
    assert problem.location.line
