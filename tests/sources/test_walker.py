"""What is packed from a folder, for every kind of content."""

import io
import json
import os
import tarfile

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

import dunnage
from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts
from dunnage.packager.settings import BuildSettings
from dunnage.packager.skeleton import build_skeleton
from dunnage.sources.credential_files import secret_in
from tests.bed.cli import package, write
from tests.bed.programs import HELM, KUBECTL
from tests.kinds.helm.charts import chart, config_map


def private_key(form="PKCS8", encoding="PEM", key=None):
    return (key or ec.generate_private_key(ec.SECP256R1())).private_bytes(
        getattr(serialization.Encoding, encoding),
        getattr(serialization.PrivateFormat, form),
        serialization.NoEncryption(),
    )


KEY = private_key().decode()
STATE = json.dumps({"version": 4, "serial": 1, "lineage": "a", "outputs": {"a": {"value": 1}}})
KUBECONFIG = "apiVersion: v1\nkind: Config\nusers:\n- name: a\n  user:\n    {}\n"
SECRET = {
    "any-name": KEY,
    "chain.pem": "-----BEGIN CERTIFICATE-----\n" + "QUFB\n" * 2000 + KEY,
    "deploy": private_key("OpenSSH", key=ed25519.Ed25519PrivateKey.generate()),
    "a.der": private_key(encoding="DER"),
    "b.der": private_key("TraditionalOpenSSL", "DER"),
    "account.json": json.dumps({"type": "service_account", "private_key": KEY}),
    "adc.json": '{"refresh_token": "1//a", "type": "authorized_user"}',
    "values.yaml": "key: |\n" + "".join(f"  {line}\n" for line in KEY.splitlines()),
    "keys.txt": "# created\nAGE-SECRET-KEY-1" + "Q" * 58,
    "admin.conf": KUBECONFIG.format("client-key-data: QUFB"),
    "config.json": '{"auths": {"registry.example": {"auth": "QUFB"}}}',
    "profiles": "[default]\naws_access_key_id = a\naws_secret_access_key = b",
    ".env": "A=b",
    ".env.production": "A=b",
    "site.env": "DB_PASSWORD=hunter2",
    ".envrc": "export ARM_CLIENT_SECRET=hunter2",
    ".npmrc": "//registry.example/:_authToken=hunter2",
    ".terraformrc": 'credentials "a.example" { token = "hunter2" }',
    "backend.hcl": 'secret_key = "hunter2"',
    ".netrc": "machine a login b password c",
    "master.key": "0123abcd",
    "client.p12": b"\x30\x82\0",
    "copy.json": STATE,
    "windows.json": STATE.encode("utf-16"),
}
HARMLESS = {
    "ca.pem": "-----BEGIN CERTIFICATE-----\nQUFB",
    "apt.key": "-----BEGIN PGP PUBLIC KEY BLOCK-----\nQUFB",
    "id_rsa.pub": "ssh-rsa QUFB",
    "truststore.jks": b"\xfe\xed\xfe\xed\0",
    "values.yaml": "key: |\n  -----BEGIN RSA PRIVATE KEY-----\n  ...\n  -----END",
    "kubeconfig.tpl": KUBECONFIG.format("token: ${token}"),
    "exec.yaml": KUBECONFIG.format("exec: {command: aws}"),
    ".env.example": "DB_PASSWORD=hunter2",
    "params.env": "REPLICAS=2\n# TOKEN=a\nPASSWORD=",
    ".envrc": "use nix\nexport TOKEN=$(vault read a)",
    ".npmrc": "//registry.example/:_authToken=${NPM_TOKEN}",
    "backend.hcl": 'bucket = "a"\nkey = "b.tfstate"',
    "credentials.tf": 'variable "password" {}',
    "credentials.yaml": "password: {{ .Values.password }}",
    ".env": "",
}


@pytest.mark.parametrize(("files", "is_secret"), [(SECRET, True), (HARMLESS, False)])
def test_keys_and_credentials_are_told_by_name_or_content(tmp_path, files, is_secret):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert [name for name in files if bool(secret_in(tmp_path / name)) != is_secret] == []


def define(folder, files, top=None, /, **blocks):
    return write(folder, {"zarf.yaml": package({"name": "app", **blocks}, **(top or {})), **files})


def errors(folder):
    return [each.summary for each in dunnage.lint(folder) if each.severity == "error"]


def files_in(tar):
    with tarfile.open(fileobj=io.BytesIO(tar)) as opened:
        return {
            m.name.partition("/")[2]: opened.extractfile(m).read() for m in opened if m.isfile()
        }


def packed(folder):
    with Archive(dunnage.create(folder, output=folder.parent / "out", skip_sbom=True)) as archive:
        return files_in(archive.read("components/app.tar"))


def names(files):
    return {name.rpartition("/")[2] for name in files}


TARGET = {"namespace": "a", "selector": "a=b", "container": "a", "path": "/data"}
UPLOAD = {"cmd": "true", "ssh": {"host": "a"}, "upload": [{"source": "data", "target": "a"}]}
BLOCKS = {
    "files": [{"source": "data", "target": "placed"}],
    "dataInjections": [{"source": "data", "target": TARGET}],
    "actions": {"onDeploy": {"before": [UPLOAD]}},
}


@pytest.mark.parametrize("key", BLOCKS)
def test_a_secret_stops_create_until_it_is_named_or_ignored(tmp_path, key):
    data = {"a.txt": "a", "a.log": "a", ".git/config": "a", "deep/tls": KEY, "old.tfstate": STATE}
    files = {f"data/{name}": text for name, text in data.items()}
    files |= {".dunnageignore": "*.log\n!*\n*.log", ".gitignore": "*.txt"}
    folder = define(tmp_path / "src", files, **{key: BLOCKS[key]})
    assert errors(folder) == [
        "data/deep/tls would be packed, and it holds a private key",
        "data/old.tfstate would be packed, and it is state",
    ]
    with pytest.raises(DunnageError, match="`!/data/deep/tls`"):
        packed(folder)
    write(folder, {".dunnageignore": "*.log\n/data/old.tfstate\n!/data/deep/tls"})
    assert names(packed(folder)) == {"a.txt", "tls"}


def test_naming_a_file_ships_it_unless_it_is_excluded(tmp_path):
    listed = [{"source": "data", "target": "all"}, {"source": "./data/tls", "target": "one"}]
    files = {"data/tls": KEY, "notes.md": "a", ".git/config": "a"}
    folder = define(tmp_path / "src", files, {"documentation": {"a": "notes.md"}}, files=listed)
    assert names(packed(folder)) == {"tls", "one"}
    write(folder, {".dunnageignore": "notes.md"})
    assert errors(folder) == ["notes.md is not packed: .dunnageignore lists it"]
    define(folder, {}, files=[{"source": ".git", "target": "a"}])
    assert errors(folder) == [".git is not packed: it is git's own data"]


def test_a_followed_link_is_judged_by_its_target(tmp_path):
    write(tmp_path, {"home/.netrc": "machine a"})
    folder = define(tmp_path / "src", {"data/a": "a"}, actions=BLOCKS["actions"])
    (folder / "data/innocent").symlink_to(tmp_path / "home/.netrc")
    assert errors(folder) == [
        "data/innocent would be packed, and it is named like a credentials file"
    ]


def test_a_kustomization_is_judged_by_what_it_reads(tmp_path):
    generator = "secretGenerator:\n- {name: a, envs: [.env], files: [tls.key=key]}"
    files = {
        "site/kustomization.yaml": "resources: [../base, local.yaml]",
        "site/local.yaml": config_map("a"),
        "site/.env": "NOT=read",
        "base/kustomization.yaml": generator,
        "base/.env": "A=b",
        "base/key": KEY,
        ".dunnageignore": "local.yaml",
    }
    folder = define(tmp_path, files, manifests=[{"name": "m", "kustomizations": ["site"]}])
    assert errors(folder) == [
        "base/.env would be packed, and it is named like a credentials file",
        "base/key would be packed, and it holds a private key",
        "the kustomization reads site/local.yaml, which is not packed: .dunnageignore lists it",
    ]
    write(folder, {".dunnageignore": "!base/.env\n!key"})
    assert errors(folder) == []


@pytest.mark.slow
def test_a_local_chart_and_its_dependencies(tmp_path, programs, monkeypatch):
    programs.require(HELM, KUBECTL)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    needs = [{"name": "common", "version": "1.0.0", "repository": "file://../common"}]
    files = chart({}, dependencies=needs) | chart({}, "common")
    files |= {"chart/.git/config": "a", "chart/a.log": "a", "common/tls": KEY}
    files |= {"chart/.env": "A=b", "chart/.helmignore": ".env", ".dunnageignore": "*.log"}
    charts = [{"name": "shop", "namespace": "a", "localPath": "chart"}]
    folder = define(tmp_path / "src", files, charts=charts)
    with pytest.raises(DunnageError) as refusal:
        packed(folder)
    assert [each.summary.split()[0] for each in refusal.value.problems] == ["common/tls"]
    write(folder, {".dunnageignore": "*.log\ntls"})
    held = names(dict(with_subcharts(read_chart(packed(folder)["charts/shop.tgz"], "shop"))))
    assert "Chart.yaml" in held
    assert not held & {"config", "a.log", "tls", ".env"}
    needs[0]["repository"] = (folder / "common").as_uri()
    write(folder, chart({}, dependencies=needs))
    with pytest.raises(DunnageError, match="Helm would pack common/tls"):
        packed(folder)


def test_a_skeleton_holds_what_create_would_pack(tmp_path):
    def skeleton():
        content = ContentStore(tmp_path / f"store-{len(list(tmp_path.iterdir()))}")
        entries = build_skeleton(folder, content, BuildSettings()).entries
        return files_in(content.path(entries["components/app.tar"].digest).read_bytes())

    files = {"root/main.tf": "", "root/tls": KEY, "root/a.tfvars": "", "root/terraform.tfvars": ""}
    templated = {"source": "root", "env": {"A": "###ZARF_PKG_TMPL_A###"}}
    folder = define(tmp_path / "src", files | {".gitignore": "*.tfvars"}, terraform=templated)
    with pytest.raises(DunnageError, match="root/tls would be packed"):
        skeleton()
    write(folder, {".dunnageignore": "!tls"})
    with pytest.raises(DunnageError, match=r"root/terraform.tfvars is not packed because git"):
        skeleton()
    write(folder, {".dunnageignore": "!tls\nterraform.tfvars"})
    held = skeleton()
    assert set(held) == {"root/main.tf", "root/tls", ".dunnageignore"}
    assert held[".dunnageignore"] == b"!/root/tls\n"
