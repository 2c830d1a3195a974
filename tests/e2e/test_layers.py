"""Where records and state live: a store per layer, and the cluster that a package provides."""

import itertools
import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
import yaml

import dunnage
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import stores_by_name
from dunnage.deployment.stores.migrate import arrange
from dunnage.deployment.stores.pivot import move_out, place_records
from dunnage.deployment.stores.read import open_ledger
from dunnage.errors import DunnageError
from dunnage.state.stores.base import overwrite
from dunnage.state.stores.local import FolderStore
from dunnage.state.stores.open import open_store
from dunnage.state.stores.remote import RemoteStore
from tests.bed.cli import root, write
from tests.bed.offline import network_namespace

pytestmark = pytest.mark.slow

PASSWORD = "infra-only-password"
INFRA = """
variable "password" { sensitive = true }
variable "size" { default = "small" }
resource "terraform_data" "db" {
  input = [var.password, var.size, regex("workspaces/.*", path.cwd)]
}
output "host" { value = "db.internal" }
output "admin" {
  value     = var.password
  sensitive = true
}
output "login" {
  value     = "app-login"
  sensitive = true
}
"""
APP = """
variable "login" {}
resource "terraform_data" "shop" { input = var.login }
"""
VARIABLES = [{"name": "PASSWORD", "sensitive": True}]
SECRET = ("--set", f"PASSWORD={PASSWORD}")
STORES = ("dunnage", "dunnage-infra", "dunnage-platform")
STATE = "deployments/%s/nodes/base/state.tfstate"


class Cut(BaseException):
    """Like a kill, nothing catches it."""


@contextmanager
def cut_after(writes):
    """Yields a list that is empty unless the work was cut short."""
    left, cuts = itertools.count(writes, -1), []

    def guarded(original):
        def change(*arguments, **keywords):
            if next(left) <= 0:
                raise Cut
            return original(*arguments, **keywords)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for kind, verb in itertools.product((FolderStore, RemoteStore), ("put", "delete")):
            patch.setattr(kind, verb, guarded(getattr(kind, verb)))
        try:
            yield cuts
        except Cut:
            cuts.append(writes)


def contents(store, name="demo"):
    return b"".join(store.get(key).data for key in store.keys(f"deployments/{name}")).decode()


def state_of(name, **options):
    ledger = open_ledger(name, RunSettings.of(options))
    return ledger.store_of("base").get(STATE % name).data


def test_a_layer_in_its_own_store_is_never_opened_for_another(cli, project, tmp_path):
    def source(text="###ZARF_VAR_LOGIN###", login="login"):
        files = [{"source": "note", "target": str(tmp_path / "note")}]
        inputs = {"login": "${{ outputs.base.%s }}" % login}  # noqa: UP031
        return project(
            root("base", layer="infra"),
            root("shop", layer="app", inputs=inputs, files=files),
            files={"base/main.tf": INFRA, "shop/main.tf": APP, "note": text},
            variables=VARIABLES,
        )

    main, first, second = (tmp_path / each for each in ("main", "first", "second"))
    cli = cli.with_env(DUNNAGE_STORE=main)
    assert "Did you mean 'infra'" in cli("plan", source(), "--store=infr=first", code=1).err
    cli("plan", "src", *SECRET, "--store", "infra=first", "--out", "saved")
    cli("deploy", "src", "--plan", "saved", "--confirm")
    cli("drift", "demo")
    assert PASSWORD in contents(open_store(first))
    assert PASSWORD not in contents(open_store(main))
    assert cli("output", "demo", "base", "admin", "--show-sensitive").out.strip() == PASSWORD
    other = ("--store=elsewhere", "--store=infra=first")
    assert "holds another deployment" in cli("plan", "src", *SECRET, *other, code=1).err

    first.rename(tmp_path / "hidden")
    first.write_text("not a store")
    assert cli.json("status", "demo")["layerStores"] == {"infra": str(first)}
    assert cli("output", "demo", "base", "host").out.strip() == "db.internal"
    cli("deploy", source("2: ###ZARF_VAR_LOGIN###"), *SECRET, "--layer=app", "--confirm")
    assert (tmp_path / "note").read_text().strip() == "2: app-login"
    assert PASSWORD not in contents(open_store(main))
    cli("drift", "demo", "--layer=app")
    before = contents(open_store(main))
    refusal = f"the layer infra is kept in the store {first}"
    assert refusal in cli("remove", "demo", "--confirm", code=1).err
    assert refusal in cli("plan", source(login="admin"), "--layer=app", code=1).err
    assert contents(open_store(main)) == before
    said = cli("plan", source("###ZARF_VAR_PASSWORD###"), *SECRET, "--layer=app").text
    assert "PASSWORD is a secret of the layer infra" in said
    first.unlink()
    (tmp_path / "hidden").rename(first)

    state = state_of("demo", store=main)
    for target in (second, main):
        moving = {"store": main, "layer_stores": {"infra": target}}
        for folder in (main, first, second):
            folder.mkdir(exist_ok=True)
            shutil.copytree(folder, tmp_path / "before" / target.name / folder.name)
        for writes in itertools.count():
            shutil.rmtree(main), shutil.rmtree(first), shutil.rmtree(second)
            shutil.copytree(tmp_path / "before" / target.name, tmp_path, dirs_exist_ok=True)
            with (
                cut_after(writes) as cuts,
                open_session("demo", "move", RunSettings.of(moving)) as session,
            ):
                arrange(session.ledger)
            assert state_of("demo", store=main) == state
            with open_session("demo", "move", RunSettings.of(moving)) as session:
                arrange(session.ledger)
            assert open_store(target).get(STATE % "demo").data == state
            holding = [f for f in (main, first, second) if PASSWORD in contents(open_store(f))]
            assert holding == [target]
            if not cuts:
                break

    write(
        tmp_path,
        {"zarf-config.yaml": {"package": {"deploy": {"layer_stores": {"infra": "first"}}}}},
    )
    moved = cli("deploy", source(), *SECRET, "--confirm", "--json")
    assert f"the layer infra has moved to the store {first}" in moved.err
    assert PASSWORD not in contents(open_store(main))
    assert [each["status"] for each in moved.json["nodes"] if each["node"] == "base"] == [
        "unchanged"
    ]
    cli("remove", "demo", "--confirm")
    assert [open_store(each).keys() for each in (main, first, second)] == [[], [], []]


@pytest.fixture
def platform(cluster, project, tmp_path, shared_cache, monkeypatch):
    """A name, its maker's command line, and a package that provides the shared cluster."""
    name = cluster.namespace()
    shutil.copy(cluster.kubeconfig, tmp_path / "provided")
    note = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}}
    note["data"] = {"login": "###ZARF_VAR_LOGIN###", "word": "###ZARF_VAR_WORD###"}
    app = {"name": "app", "required": True, "layer": "app"}
    app["inputs"] = {"login": "${{ outputs.base.login }}"}
    app["manifests"] = [{"name": "note", "namespace": name, "files": ["note.yaml"]}]
    source = project(
        root("base", layer="infra", providesCluster={"kubeconfig": str(tmp_path / "provided")}),
        app,
        files={"base/main.tf": INFRA, "note.yaml": note},
        variables=[*VARIABLES, {"name": "WORD", "default": "one"}],
        name=name,
    )
    monkeypatch.setenv("DUNNAGE_HOME", str(tmp_path / "home"))
    maker = cluster.cli(tmp_path, KUBECONFIG=None, DUNNAGE_CACHE=shared_cache)
    yield name, maker, maker.json("create", source, "-o", "out")["path"]
    cluster.kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")
    with cluster.inside():
        for store in (in_cluster(cluster, each) for each in STORES):
            for key in store.keys(f"deployments/{name}"):
                overwrite(store, key, None)


def in_cluster(cluster, namespace):
    return open_store(f"kubernetes://{namespace}", kubeconfig=cluster.kubeconfig)


def app_identity(cluster, name, path):
    """A kubeconfig for a ServiceAccount that has the main store and the app's namespace."""
    cluster.kubectl("-n", name, "create", "serviceaccount", "app")
    account = f"--serviceaccount={name}:app"
    verbs = "--verb=get,list,create,update,delete"
    cluster.kubectl("-n", "dunnage", "create", "role", name, verbs, "--resource=secrets,leases")
    cluster.kubectl("-n", "dunnage", "create", "rolebinding", name, f"--role={name}", account)
    cluster.kubectl(
        "-n", name, "create", "rolebinding", "app", "--clusterrole=cluster-admin", account
    )
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    token = cluster.kubectl("-n", name, "create", "token", "app").strip()
    config["users"][0]["user"] = {"token": token}
    path.write_text(json.dumps(config))
    return path


def test_teammates_find_it_in_the_cluster_and_the_app_team_cannot_read_its_state(
    cluster, platform, tmp_path
):
    name, maker, archive = platform
    assert "now in its cluster" in maker("deploy", archive, *SECRET, "--confirm").err
    outside = open_store(tmp_path / "home" / "store")
    with cluster.inside():
        assert PASSWORD not in contents(in_cluster(cluster, "dunnage"), name)
        infra = in_cluster(cluster, "dunnage-infra")
        assert infra.get(STATE % name).data == outside.get(STATE % name).data
    assert not maker.json("plan", archive, *SECRET)["hasChanges"]

    limited = app_identity(cluster, name, tmp_path / "limited")
    app = maker.with_env(DUNNAGE_HOME=tmp_path / "app-home", KUBECONFIG=limited)
    assert [each["layer"] for each in app.json("status", name)["nodes"]][::2] == ["infra", "app"]
    assert app("output", name, "base", "host").out.strip() == "db.internal"
    flags = ("--kubeconfig", limited, "--confirm")
    app("deploy", archive, "--layer=app", "--set=WORD=two", *flags)
    found = json.loads(cluster.kubectl("-n", name, "get", "cm", "note", "-ojson"))["data"]
    assert found == {"login": "app-login", "word": "two"}
    app("drift", name, "--layer=app")
    refusal = "the layer infra is kept in the store kubernetes://dunnage-infra"
    assert refusal in app("output", name, "base", "--show-sensitive", code=1).err
    assert refusal in app("deploy", archive, *SECRET, *flags, code=1).err
    app("remove", name, "--layer=app", "--confirm")
    cluster.kubectl("-n", "dunnage", "delete", "role,rolebinding", name)

    mate = maker.with_env(DUNNAGE_HOME=tmp_path / "mate-home", KUBECONFIG=cluster.kubeconfig)
    assert [each["verb"] for each in mate.json("history", name)["revisions"]][-1] == "remove"
    assert "--package PKG" in mate("drift", name, code=1).text
    mate("drift", name, "--package", archive)
    assert "is already deployed" in mate("plan", archive, *SECRET, code=1).err
    named = ("--kubeconfig", cluster.kubeconfig, "--confirm")
    mate("deploy", archive, *SECRET, "--set=SIZE=large", "--layer=infra", *named)
    assert "caught up the copy of base" in maker("drift", name).err
    newest = outside.get(STATE % name).data
    assert b"large" in newest

    with cluster.inside():
        overwrite(infra, STATE % name, newest.replace(b"large", b"other"))
    assert "two copies of the state of base disagree" in maker("status", name).err
    assert f"dunnage state choose {name} outside" in maker("drift", name, code=1).err
    maker("state", "choose", name, "outside")
    with cluster.inside():
        assert infra.get(STATE % name).data == newest
        assert '"other"' in contents(infra, name)

    assert "moved out of its cluster" in mate("remove", name, "--confirm").err
    assert open_store(tmp_path / "mate-home" / "store").keys() == []
    with cluster.inside():
        assert contents(infra, name) + contents(in_cluster(cluster, "dunnage"), name) == ""
    assert "are no longer there" in maker("remove", name, "--confirm", code=1).err
    maker("state", "choose", name, "outside")
    maker("remove", name, "--confirm")
    assert outside.keys() == []


def test_a_move_can_be_cut_anywhere_and_the_cluster_can_be_lost(cluster, platform, tmp_path):
    name, maker, archive = platform
    maker("deploy", archive, *SECRET, "--no-move-in", "--confirm")
    maker("plan", archive, *SECRET, "--set=SIZE=large", "--move-in", "--out=saved")
    state, nodes = state_of(name), dunnage.status(name).nodes

    def in_steps(move):
        """Each attempt gets a little further."""
        for writes in itertools.count(1):
            options = {"move_in": True}
            with (
                cut_after(writes) as cuts,
                open_session(name, "move", RunSettings.of(options)) as session,
            ):
                move(session)
            found = dunnage.status(name)
            assert (found.nodes, state_of(name)) == (nodes, state)
            if not cuts:
                assert writes > 3
                assert not found.problems
                break
        ledger = open_ledger(name, RunSettings.of({}))
        stores = [ledger.store, *(ledger.open(ledger.home_of(slot)) for slot in ledger.nodes)]
        return {each.label for each in stores if each.keys(f"deployments/{name}")}

    with cluster.inside():
        inside = {"kubernetes://dunnage", "kubernetes://dunnage-infra"}
        assert in_steps(place_records) == inside
        assert in_steps(move_out) == {str(tmp_path / "home" / "store")}
        assert contents(in_cluster(cluster, "dunnage-infra"), name) == ""
        with pytest.raises(DunnageError, match="from another store"):
            dunnage.status(name, store="kubernetes://dunnage", kubeconfig=cluster.kubeconfig)
        with open_session(name, "move", RunSettings.of({})) as session:
            place_records(session)
    maker("deploy", archive, "--plan=saved", "--confirm")
    # This may lead to another cluster, so the records wait outside.
    said = maker("deploy", archive, *SECRET, "--retarget", "--reset-inputs", "--confirm").err
    assert said.index("moved out of its cluster") < said.index("now in its cluster")

    # Seen from a network of its own, the cluster is gone.
    with network_namespace() as prefix:
        away = replace(maker, prefix=prefix)
        shown = away("status", name)
        assert "outside its cluster, which may be out of date" in shown.err
        assert "manifest:note" in shown.out
        assert "terraform_data.db" in away("exec", name, "base", "--", "state", "list").out
        assert "--cluster-gone" in away("remove", name, "--confirm", code=1).err
        away("remove", name, "--cluster-gone", code=1)
        assert "outside its cluster" in away("history", name).err
        backup = away.json("state", "forget", name, "--cluster-gone", "--confirm")["backup"]
        assert open_store(tmp_path / "home" / "store").keys() == []
        away("state", "restore", backup)
        removed = away("remove", name, "--cluster-gone", "--package", archive, "--confirm")
        assert "terraform_data.db" in removed.text
    assert open_store(tmp_path / "home" / "store").keys() == []


def test_what_outlives_the_cluster_keeps_its_state_outside(cluster, platform, project, tmp_path):
    name, maker, _ = platform
    provides = {"kubeconfig": str(tmp_path / "provided")}
    files = [{"source": "note", "target": str(tmp_path / "note")}]
    source = project(
        root("vault", layer="infra"),
        {"name": "base", "required": True, "layer": "platform", "needs": []}
        | {"providesCluster": provides},
        root("shop", layer="app", inputs={"login": "${{ vars.WORD }}"}),
        {"name": "page", "required": True, "layer": "app", "files": files},
        files={"vault/main.tf": INFRA, "shop/main.tf": APP, "note": "text"},
        variables=[*VARIABLES, {"name": "WORD", "default": "one"}],
        name=name,
    )
    archive = maker.json("create", source, "-o", "out")["path"]
    maker("deploy", archive, *SECRET, "--confirm")
    with cluster.inside():
        assert PASSWORD not in contents(in_cluster(cluster, "dunnage"), name)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DUNNAGE_STORE", f"kubernetes://{name}")
            assert stores_by_name(RunSettings.of({"kubeconfig": cluster.kubeconfig})) == {}

    mate = maker.with_env(DUNNAGE_HOME=tmp_path / "mate-home", KUBECONFIG=cluster.kubeconfig)
    named = ("--kubeconfig", cluster.kubeconfig, "--confirm")
    mate("deploy", archive, "--layer=app", "--set=WORD=second", *named)
    assert "caught up the copy of shop" in maker("state", "backup", name, "-o", "saved.zip").err
    outside = open_store(tmp_path / "home" / "store")
    assert b"second" in outside.get(f"deployments/{name}/nodes/shop/state.tfstate").data
    with network_namespace() as prefix:
        said = replace(maker, prefix=prefix)("remove", name, "--cluster-gone", "--confirm").text
    assert "terraform_data.shop" in said
    assert "gone with it" not in said
    assert outside.keys() == []


def test_a_layers_own_store_stays_where_it_is_when_the_rest_moves_in(cluster, platform, tmp_path):
    name, maker, archive = platform
    maker("deploy", archive, *SECRET, "--store=infra=locked", "--confirm")
    assert PASSWORD not in contents(open_store(tmp_path / "home" / "store"), name)
    (tmp_path / "locked").rename(tmp_path / "hidden")
    maker("deploy", archive, "--layer=app", "--set=WORD=two", "--confirm")
    assert not (tmp_path / "locked").exists()
    (tmp_path / "hidden").rename(tmp_path / "locked")
    found = maker.json("status", name)
    assert found["store"] == "kubernetes://dunnage"
    assert found["layerStores"] == {"infra": str(tmp_path / "locked")}
    maker("remove", name, "--confirm")
    assert open_store(tmp_path / "locked").keys() == []
