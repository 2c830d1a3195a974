"""A UDS bundle is converted, built, deployed and upgraded."""

import base64
import json

import pytest

from dunnage.archive.reader import Archive
from tests.bed.cli import package, root, write
from tests.bed.programs import COSIGN
from tests.bed.sigstore import ISSUER, Sigstore
from tests.e2e.test_signing import rewritten

pytestmark = pytest.mark.slow

# The chart shows its values in a ConfigMap, and its password in a Secret.
TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {values: {{ omit .Values "login" | toJson | quote }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {login: {{ .Values.login | default "none" | quote }}}
"""
PIN = "7730184466"


def build(cli, name, components, variables, files):
    chart = {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "shown", "version": "1.0.0"},
        "chart/values.yaml": {"color": "grey", "dropped": "by null"},
        "chart/templates/all.yaml": TEMPLATE,
    }
    definition = package(*components, name=name, variables=variables)
    folder = write(cli.cwd / name, chart | files | {"zarf.yaml": definition})
    return cli.json("create", folder, "--output=build", "--skip-sbom")["path"]


def charted(name, namespace, **keys):
    chart = {"name": name, "namespace": namespace, "localPath": "chart", "version": "1.0.0"}
    return {"name": name, "charts": [chart | keys]}


def test_three_packages_with_exports_and_overrides(cluster, tmp_path):
    cli, first, second = cluster.cli(tmp_path), cluster.namespace(), cluster.namespace()
    db, web = f"{first}-db", f"{first}-web"
    sets = {"cmd": "echo db.$ZARF_VAR_DOMAIN", "setVariables": [{"name": "HOST"}]}
    server = charted("server", "unused") | {"required": True}
    server["actions"] = {"onDeploy": {"after": [sets]}}
    variables = [{"name": "DOMAIN", "default": "nowhere"}, {"name": "PORT", "default": "5432"}]
    build(cli, db, [server, charted("backup", "unused"), charted("never", "unused")], variables, {})
    own = {"own.yaml": 'host: "###ZARF_VAR_HOST###"\nport: ###ZARF_VAR_PORT###\nsize: 0\n'}
    app = charted("app", first, valuesFiles=["own.yaml"]) | {"required": True}
    variables = [{"name": "HOST"}, {"name": "PORT"}, {"name": "COLOR", "default": "its own"}]
    archive = build(cli, web, [app], variables, own)

    def convert(version, size):
        overrides = {
            "valuesFiles": ["values.yaml"],
            "values": [
                {"path": "size", "value": size},
                {"path": "url", "value": "postgres://${HOST}:${PORT}/${UNSET}"},
                {"path": r"notes.example\.org/on", "value": "false"},
                {"path": "dropped", "value": None},
            ],
            "variables": [
                {"name": "COLOR", "path": "color", "default": "purple"},
                {"name": "REPLICAS", "path": "pools[0].replicas"},
                {"name": "HOSTS", "path": "hosts"},
                {"name": "CA", "path": "ca", "type": "file"},
                {"name": "PIN", "path": "login", "sensitive": True},
            ],
        }
        copy = {"namespace": second, "variables": overrides["variables"][:1]}
        packages = [
            {"name": db, "path": "../build", "ref": "1.0.0", "namespace": second, "timeout": "2m"}
            | {"optionalComponents": ["backup"], "exports": [{"name": "HOST"}, {"name": "PORT"}]},
            {"name": web, "path": "../build", "ref": "1.0.0"}
            | {"imports": [{"name": "HOST", "package": db}]}
            | {"overrides": {"app": {"app": overrides}}},
            {"name": "copy", "path": str(tmp_path / archive), "ref": "1.0.0"}
            | {"overrides": {"app": {"app": copy}}},
        ]
        given = {"replicas": 2, "hosts": ["a", {"b": 1}], "ca": "ca.json", "pin": PIN}
        files = {
            "uds-bundle.yaml": {
                "kind": "UDSBundle",
                "metadata": {"name": first, "version": version},
                "packages": packages,
            },
            "uds-config.yaml": {
                "shared": {"domain": f"v{size}.test"},
                "variables": {web: given, "copy": {"color": "green"}},
            },
            "values.yaml": {"size": -1, "pools": [{"name": "main", "replicas": 1}]},
            "ca.json": '{"is": "text"}',
        }
        folder = write(tmp_path / version, files)
        assert cli.json("new", folder)["problems"] == []
        assert PIN not in (folder / "deployment.yaml").read_text()
        built = cli.json("create", folder, "--skip-sbom")["path"]
        return built, "--config", folder / "deployment.yaml"

    def live(namespace, kind="configmap"):
        found = json.loads(cluster.kubectl("get", kind, "-n", namespace, "--output=json"))["items"]
        return {each["metadata"]["name"]: each["data"] for each in found}

    def values(namespace):
        return json.loads(live(namespace)["app"]["values"])

    with_pin = cli.with_env(UDS_PIN=PIN)
    assert PIN not in with_pin("deploy", *convert("1.0.0", 1), "--confirm").text
    assert live(second).keys() & {"server", "backup", "never"} == {"server", "backup"}
    assert base64.b64decode(live(first, "secret")["app"]["login"]).decode() == PIN
    exported = {"host": "db.v1.test", "port": 5432}
    at_first = exported | {
        "size": 1,
        "url": "postgres://db.v1.test:5432/${UNSET}",
        "notes": {"example.org/on": False},
        "color": "purple",
        "pools": [{"name": "main", "replicas": 2}],
        "hosts": ["a", {"b": 1}],
        "ca": '{"is": "text"}',
    }
    assert values(first) == at_first
    assert values(second) == exported | {"size": 0, "color": "green", "dropped": "by null"}

    with_pin("deploy", *convert("2.0.0", 2), "--set=color=red", "--confirm")
    changed = {"host": "db.v2.test", "url": "postgres://db.v2.test:5432/${UNSET}"}
    assert values(first) == at_first | changed | {"size": 2, "color": "red"}
    assert (values(second)["host"], values(second)["color"]) == ("db.v2.test", "red")

    cluster.kubectl("delete", "configmap", "app", "-n", second)
    cli("drift", first, "--fix", "--confirm")
    assert values(second)["color"] == "red"
    cli("rollback", first, "--confirm")
    assert values(first) == at_first
    cli("remove", first, "--confirm")
    assert not {*live(first), *live(second)} & {"app", "server", "backup"}


def test_inherited_and_exported_variables(cli):
    def acting(name, action, *variables):
        component = {"name": "c", "required": True, "actions": {"onDeploy": {"before": [action]}}}
        return {f"{name}/zarf.yaml": package(component, name=name, variables=list(variables))}

    sets = {"cmd": "echo made-$ZARF_VAR_SIZE", "setVariables": [{"name": "MADE"}]}
    says = {"cmd": 'echo "$ZARF_VAR_MADE $ZARF_VAR_SIZE" > said'}
    size, pin = {"name": "SIZE", "default": "s"}, {"name": "PIN", "sensitive": True}
    first = {"name": "a", "path": "a", "ref": "1", "exports": [{"name": "MADE"}]}
    files = acting("a", sets, size) | acting("b", says, size, pin)
    packages = [first, {"name": "b", "path": "b", "ref": "1"}]
    bundle = {"kind": "UDSBundle", "metadata": {"name": "all"}, "packages": packages}
    cli("new", write(cli.cwd, files | {"uds-bundle.yaml": bundle}))
    archive = cli.json("create", ".", "--skip-sbom")["path"]

    def said(*flags):
        cli("deploy", archive, "--confirm", *flags)
        return (cli.cwd / "said").read_text().split()

    assert "neither selected nor" in cli("plan", archive, "--components=b/", code=1).err
    assert said("--set=size=m", "--set=a.size=l") == ["made-l", "m"]
    assert "--set A.SIZE" in cli("deploy", archive, "--confirm", "--set=size=m", code=1).err
    assert said("--components=b/", "--set=size=xl") == ["made-l", "xl"]
    assert said("--reset-inputs", "--set=made=given") == ["given", "s"]
    assert "A.SIZ" in cli("plan", archive, "--reuse-inputs", "--set=a.siz=1", code=1).err
    plan = cli.json("plan", archive, "--reuse-inputs", "--set=b.pin=hunter-1")
    assert "B.PIN" in json.dumps(plan)
    assert "hunter" not in json.dumps(plan)
    write(cli.cwd, {"prod.yaml": {"variables": {"b.PIN": "hunter-1"}}})
    assert "is a secret" in cli("plan", archive, "--config=prod.yaml", code=1).err


def test_a_keyless_signature_is_checked_at_create(cli, programs, monkeypatch):
    monkeypatch.chdir(cli.cwd)
    programs.require(COSIGN)
    write(cli.cwd, {"a/zarf.yaml": package({"name": "c", "required": True}, name="a")})
    unsigned, sigstore = cli.cwd / cli.json("create", "a", "--skip-sbom")["path"], Sigstore()
    with Archive(unsigned) as opened:
        signature = sigstore.bundle(opened.definition, "me@example.org")
    rewritten(unsigned, cli.cwd / "signed.tar", bundle=signature)
    for name, identity, code in (("mine", "me", 0), ("theirs", "you", 1)):
        keyless = {
            "certificateIdentity": f"{identity}@example.org",
            "certificateOIDCIssuer": ISSUER,
            "trustedRoot": sigstore.trusted_root(),
        }
        only = {"name": "a", "path": "../signed.tar", "keylessVerification": keyless}
        bundle = {"kind": "UDSBundle", "metadata": {"name": name}, "packages": [only]}
        cli("new", write(cli.cwd / name, {"uds-bundle.yaml": bundle}))
        said = cli("create", name, "--skip-sbom", code=code).err
    assert "not a valid one" in said


def test_an_inherited_ephemeral_variable_is_not_stored(cli, project):
    module = """
    variable "pin" {
      ephemeral = true
      validation {
        condition     = length(var.pin) == 8
        error_message = "It did not arrive."
      }
    }
    """
    held = {"source": "inner", "inheritVariables": True}
    source = project(
        {"name": "held", "required": True, "package": held},
        files={
            "inner/dunnage.yaml": package(root("net"), name="inner"),
            "inner/net/main.tf": module,
        },
    )
    for name in ("pin", "held.pin"):
        store = cli.cwd / name
        said = cli("deploy", source, f"--store={store}", f"--set={name}=hunter-1", "--confirm").text
        stored = [each.read_bytes() for each in store.rglob("*") if each.is_file()]
        assert stored
        assert "hunter-1" not in str([said, stored])
