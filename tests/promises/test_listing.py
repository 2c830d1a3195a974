"""A deployment that cannot be read hides no other."""

import json
import shutil

import pytest

import dunnage
from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.cli import main
from dunnage.cluster.connect import connect, locate
from dunnage.cluster_init.controller import controller_objects
from dunnage.state.placement.model import read_placement, write_placement
from dunnage.state.stores.open import open_store
from dunnage.verbs.package_list import list_packages
from tests.bed.cli import package, write
from tests.promises.stage import FIXTURES, load_namespace
from tests.state.conftest import namespace  # noqa: F401
from tests.state.servers import kubeconfig, relay_to_cluster

TROUBLED = {"arriving": "moving", "damaged": "unreadable", "later": "unreadable", "left": "moving"}


@pytest.fixture
def troubled():
    """`whole`, and one for each trouble."""
    folder, store = host.home_folder() / "store" / "deployments", open_store(None)
    for name in (*TROUBLED, "whole"):
        shutil.copytree(FIXTURES / "store/1/values/deployments/keepsake", folder / name)
    for phase in ("arriving", "left"):
        write_placement(store, phase, read_placement(store, phase).with_(phase=phase))
    (folder / "damaged/nodes/base/record.json").write_text("{")
    (folder / "later/record.json").write_text('{"format": 99}')


@pytest.mark.usefixtures("troubled")
def test_status_lists_each_with_its_reason(capsys, tmp_path):
    def status(*flags, code=0):
        assert main(["status", *flags]) == code
        return capsys.readouterr()

    def listed(*flags):
        found = json.loads(status("--json", *flags).out)["deployments"]
        return {each["name"]: each["status"] for each in found}

    assert listed() == listed("--layer=infra") == TROUBLED | {"whole": "deployed"}
    assert listed("--troubled") == TROUBLED
    assert {each.name: each.status for each in list_packages()} == listed()

    shown = status("--html", str(tmp_path / "page.html"))
    assert shown.out.splitlines()[1].split()[:4] == ["arriving", "keepsake", "1.0.0", "moving"]
    for reason in ("on their way into", "on their way out of", "is damaged", "has format 99"):
        assert reason in " ".join(shown.err.split())
    assert "unreadable" in (tmp_path / "page.html").read_text()
    assert "has format 99" in status("later", code=1).err

    # With a kubeconfig, the records are read again, to tell them from Zarf's.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path / "absent"))
        assert listed() == TROUBLED | {"whole": "deployed"}


@pytest.mark.usefixtures("troubled")
def test_clean_goes_on_and_keeps_what_those_have_pinned():
    content, events = ContentStore(host.home_folder() / "content"), []
    kept, unused = content.add_bytes(b"kept"), content.add_bytes(b"unused")
    content.pin("later", [kept.digest])
    content.pin("whole", [unused.digest])
    assert dunnage.clean(on_event=events.append) == unused.size
    assert content.has(kept.digest)
    assert [each.problem.summary.split()[2] for each in events] == list(TROUBLED)


@pytest.mark.slow
def test_packages_that_cannot_be_read(cluster, namespace, tmp_path):  # noqa: F811
    load_namespace(FIXTURES / "store" / "1", cluster, namespace)
    good = json.loads((FIXTURES / "resource/v1alpha1/package.json").read_text())
    odd = good | {"spec": good["spec"] | {"drift": "a later mode"}}
    items = [
        each | {"metadata": {"name": name, "namespace": namespace}}
        for name, each in (("bad", odd), ("good", good), ("keepsake", odd))
    ]

    def with_packages(request, forward):
        if "/apis/dunnage.dev" not in request.path:
            return forward()
        name = request.path.partition("metadata.name%3D")[2]
        if not items:
            group = {"versions": [{"version": "v2"}]}
            code, body = (200, group) if request.path.endswith(".dev") else (404, {})
        else:
            code, body = 200, {"items": [o for o in items if name in ("", o["metadata"]["name"])]}
        return code, [("content-type", "application/json")], json.dumps(body).encode()

    with relay_to_cluster(cluster) as relay:
        relay.rule = with_packages
        where = {"kubeconfig": kubeconfig(tmp_path / "config", {"server": relay.url})}
        for store in (None, f"kubernetes://{namespace}"):
            found = [e for e in dunnage.deployments(store=store, **where) if namespace in e.store]
            assert [(each.name, each.status, len(each.problems)) for each in found] == [
                ("bad", "unreadable", 1),
                ("good", "deployed", 0),
                ("keepsake", "deployed", 1),
            ]
            assert f"cannot read the Package {namespace}/bad" in found[0].problems[0].summary

        items.clear()  # now the cluster serves only a later version
        events, newer = [], "Package resource has format v2, and this dunnage reads v1alpha1"
        [found] = dunnage.deployments(store=store, on_event=events.append, **where)
        assert (found.name, newer in events[0].problem.summary) == ("keepsake", True)
        with pytest.raises(dunnage.DunnageError, match=newer):
            dunnage.forget_state("keepsake", store=store, confirm=True, **where)
        with pytest.raises(dunnage.DunnageError, match=newer):
            controller_objects(connect(locate([str(where["kubeconfig"])], None)), "image")
        assert {method for method, _ in relay.seen} == {"GET"}


def test_a_layer_is_not_asked_for_what_only_another_was_given(tmp_path, monkeypatch):
    def component(layer, **keys):
        files = [{"source": f"{layer}.txt", "target": f"out/{layer}.txt"}]
        return {"name": layer, "layer": layer, "required": True, "files": files, **keys}

    names = ("SIZE", "SHARED", "COLOUR")
    inputs = {f"IN_{name}": f"${{{{ vars.{name} }}}}" for name in names[:2]}
    definition = package(
        component("infra", inputs=inputs),
        component("app"),
        variables=[{"name": name, "default": "usual"} for name in names],
    )
    texts = {"infra.txt": "-", "app.txt": "###ZARF_VAR_SHARED### ###ZARF_VAR_COLOUR###"}
    monkeypatch.chdir(write(tmp_path, {"dunnage.yaml": definition, **texts}))
    dunnage.deploy(".", variables=dict.fromkeys(names, "given"), confirm=True)

    def forgotten(**options):
        with pytest.raises(dunnage.DunnageError, match="omits inputs") as raised:
            dunnage.plan(".", **options)
        return [name for name in names if f"--set {name}" in raised.value.problems[0].detail]

    assert forgotten(layers=["app"]) == ["SHARED", "COLOUR"]
    assert forgotten(layers=["infra"])[:2] == ["SIZE", "SHARED"]
    assert forgotten() == list(names)
