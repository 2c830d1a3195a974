"""`dunnage diff`, on packages that are really built."""

import json
import os

import pytest

import dunnage
from dunnage.cli import main
from dunnage.packager.diff_files import differing_files
from dunnage.packager.diff_masking import Masker
from tests.bed.cli import package, root, write
from tests.bed.images import layer_of
from tests.bed.proxy import Proxy
from tests.bed.registry import sha256, tar_of

OBJECT = "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{size: {}}}\n"


def build(folder, definition, files, **options):
    write(folder, {"dunnage.yaml": definition, **files})
    return dunnage.create(folder, output=folder / "out", **options)


def listed(found):
    return {
        (d.category, d.component, d.name): d for d in found.differences if d.category != "build"
    }


def changed_lines(difference):
    return [each for each in difference.lines if each[0] in "+-"]


def files_component(name, *sources):
    files = [{"source": each, "target": f"placed/{each}"} for each in sources]
    return {"name": name, "required": True, "files": files}


def test_plain_zarf_packages_also_from_a_registry(tmp_path, oci_registry, capsys):
    image, archives = f"{oci_registry.host}/app:1", []
    for number, order in ((1, 1), (2, -1)):
        oci_registry.put_image("app", "1", layer_of({"version": str(number).encode()}))
        components = [files_component("a", "a.txt", "a.bin"), {"name": "b", "images": [image]}]
        variables = [
            {"name": "SIZE", "default": str(number)},
            {"name": "API_TOKEN", "default": f"hunter{number}"},
        ]
        definition = package(*components[::order], version=f"{number}.0.0", variables=variables)
        files = {"a.txt": f"same\nsize {number}\n\x1b[2K{number}\n", "a.bin": f"\0{number}"}
        archives.append(build(tmp_path / str(number), definition, files))
    address = dunnage.publish(archives[1], f"oci://{oci_registry.host}/packages")
    found = listed(dunnage.diff(archives[0], address))
    assert set(found) == {
        ("definition", "", "metadata.version"),
        ("definition", "", "components.(order)"),
        ("input", "", "variables.SIZE.default"),
        ("input", "", "variables.API_TOKEN.default"),
        ("image", "", image),
        ("image", "", "images/blobs"),
        ("index", "", "images/index.json"),
        ("code", "a", "files/0/a.txt"),
        ("code", "a", "files/1/a.bin"),
    }
    assert main(["diff", *map(str, archives), "--detailed-exitcode"]) == 2
    text = capsys.readouterr().out
    assert main(["diff", *map(str, archives), "--json"]) == 0
    data = capsys.readouterr().out
    assert '~ variables.SIZE.default  "1" -> "2"' in text
    assert "      +size 2\n" in text
    assert "\x1b" not in text
    assert "hunter" not in text + data
    assert json.loads(data)["same"] is False
    assert main(["diff", str(archives[1]), address, "--detailed-exitcode"]) == 0


def test_nested_and_differential_packages(tmp_path):
    def version(number, text, **options):
        inner = package(files_component("c", "a.txt"), name="inner")
        components = [{"name": "n", "package": {"source": "inner"}}, files_component("b", "b.txt")]
        components += [{"name": "more", "package": {"source": "inner"}}] * (number > 1)
        files = {"inner/dunnage.yaml": inner, "inner/a.txt": text, "b.txt": "the same\n"}
        folder = tmp_path / f"{number}-{len(options)}"
        return build(folder, package(*components, version=f"{number}.0.0"), files, **options)

    old = version(1, "one\n")
    whole = listed(dunnage.diff(old, version(2, "two\n")))
    assert changed_lines(whole["code", "n/c", "files/0/a.txt"]) == ["-one", "+two"]
    assert whole["code", "more/c", "files/0/a.txt"].change == "added"
    assert not any(component == "b" for _, component, _ in whole)
    assert listed(dunnage.diff(old, version(2, "two\n", differential=old))) == whole
    assert dunnage.diff(old, version(1, "one\n", skip_sbom=True)).same


@pytest.mark.slow
def test_terraform_with_its_downloads_and_policies(tmp_path, registry, programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    url = f"https://a.test:{registry.host.split(':')[1]}"
    code = """
        variable "pin" {{ sensitive = true }}
        resource "terraform_data" "a" {{
          provisioner "local-exec" {{ command = "curl -O {url}/tool.txt" }}
          input = {number}
        }}
    """
    archives = []
    with Proxy("http") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        for number in (1, 2):
            chart = {"web/Chart.yaml": f"name: web\nversion: {number}.0.0\n"}
            chart |= {"web/templates/a.yaml": OBJECT.format(number), "web/values.yaml": "a: 1\n"}
            registry.add_file("/tool.txt", f"tool {number}\n")
            block = {"downloads": [{"chart": registry.add_file("/web.tgz", tar_of(chart))}]}
            definition = package(
                root("infra", block, inputs={"pin": f"hunter{number}"}),
                version=f"{number}.0.0",
                tools=[{"name": "t", "source": "t", "shasum": sha256(f"#!{number}".encode())}],
                policies=["policy"],
            )
            files = {"infra/main.tf": code.format(url=url, number=number)}
            definition["metadata"]["uncompressed"] = True
            files["t"] = f"#!{number}"
            files["policy/a.rego"] = f'package main\ndeny contains "no" if input.size == {number}\n'
            options = {"insecure_skip_tls_verify": True, "skip_validate": True}
            archives.append(build(tmp_path / str(number), definition, files, **options))
    whole = dunnage.diff(*archives)
    found = {(category, name.split(" (")[0]): d for (category, _, name), d in listed(whole).items()}
    assert sha256(b"#!2") in found["tool", "t"].after
    assert ("engine", "opentofu") not in found
    assert changed_lines(found["download", f"{url[8:]}/tool.txt"]) == ["-tool 1", "+tool 2"]
    assert changed_lines(found["code", "terraform/main.tf"]) == ["-  input = 1", "+  input = 2"]
    assert changed_lines(found["chart", "web: web/templates/a.yaml"])[1] == "+data: {size: 2}"
    assert ("chart", "web: web/values.yaml") not in found
    assert "== 2" in changed_lines(found["policy", "policy: a.rego"])[1]
    assert found["input", "inputs.pin"].change == "changed"
    assert "hunter" not in whole.model_dump_json()
    inspected = {(each.role, each.version) for each in dunnage.inspect(archives[1]).downloads}
    assert inspected == {("chart", "2.0.0"), ("download", "")}
    in_sbom = json.dumps(dunnage.sbom(archives[1]))
    assert sha256(b"tool 2\n") in in_sbom
    assert "pkg:generic/web@2.0.0" in in_sbom


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "export DB_PASSWORD=SECRET\n"),
        ("a.tfvars", 'pin = "SECRET"\n'),
        ("a.tf", 'variable "a" {\n  default = "SECRET"\n  sensitive = true\n}\n'),
        ("a.tf", 'r "a" {\n  set {\n    name = "db.password"\n    value = "SECRET"\n  }\n}\n'),
        ("a.tf", "locals {\n  token = <<EOT\nSECRET\nEOT\n}\n"),
        ("terragrunt.hcl", 'inputs = {\n  pin = "SECRET"\n}\n'),
        ("a.yaml", "kind: Secret\ndata:\n  a: SECRET\n  b: {{ .Values.b }}\n"),
        ("a.yaml", "env:\n  - name: API_TOKEN\n    value: SECRET\n"),
        ("a.json", '{"credentials": {\n"a": "SECRET"}}\n'),
        ("a.pem", "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----\n"),
        ("a.yaml", "kind: List\nitems:\n- kind: Secret\n  data:\n    a: SECRET\n"),
        ("a.tf", 'r "a" {\n  manifest = { kind = "Secret", data = { a = "SECRET" } }\n}\n'),
        ("a.tf", 'locals {\n  passwords = {\n    a = "SECRET"\n  }\n}\n'),
        ("a.tfvars", 'tokens = [\n  "SECRET",\n]\n'),
        ("a.tf.json", '{"variable": {"a": {"sensitive": true, "default": "SECRET"}}}\n'),
        ("a.txt", "https://me:SECRET@a.test/x\n"),
    ],
)
def test_a_changed_secret_is_listed_and_not_shown(name, text):
    old, new = (text.replace("SECRET", each) for each in ("hunter1", "hunter2"))
    lines = Masker([], {"PIN"}).lines(name, old, new)
    assert [each[0] for each in lines if each[0] in "+-"] == ["-", "+"]
    assert "hunter" not in "".join(lines)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "kind: Secret\nmetadata: {name: {{ .Release.Name }}}\nstringData: {a: @}"),
        ("t.yaml", "{{- if .a }}\n{kind: Secret, data: {a: {{ .b }}, c: '@'}}\n{{- end }}"),
        ("t.yaml", 'kind: Secret\ndata:\n{{- if .a }}\n  a: {{ .b | default "@" }}\n{{- end }}'),
        ("t.yaml", "items:\n- data:\n    a: x{{ .a }}@\n  kind: Secret"),
        ("t.yaml", "{{ .a }}\nstringData:\n  a.ini: |\n    @: x\n    more"),
        ("a.yaml", "kind: Secret\nstringData: {username: @, type: x}"),
        ("a.yaml", "extra:\n- |\n  kind: Secret\n  data:\n    a: @"),
        ("a.json.tpl", '{\n  "data": {\n    "a": "@"\n  },\n  "kind": "Secret"\n}'),
        ("a.tf", "locals {\n  a = <<-E\n    kind: Secret\n    data:\n      a: @\n  E\n}"),
        ("a.tf", 'resource "kubernetes_secret" "a" {\n  binary_data = { a = "@" }\n}'),
        ("a.sh", 'kubectl patch secret a -p \'{"stringData":{"a":"@"}}\''),
        ("a.sh", "tool --password @ --verbose"),
        ("a.sh", "curl -u admin:@ https://a.test"),
        ("a.sh", 'curl -H "X-Auth: Bearer @"'),
        ("a.env", "DB_PASS=@"),
        ("a.xml", "<password>@</password>"),
        ("a.sql", "CREATE USER a WITH PASSWORD '@';"),
        ("a.yaml", "password: |\n  http://a:b@c.test @"),
    ],
)
def test_a_secret_is_masked_however_it_is_written(name, text):
    text = text.replace("b@c", "b\0c")
    before, after = (f"{text}\n".replace("@", f"hunter{n}").replace("\0", "@") for n in (1, 2))
    shown = Masker([], ()).lines(name, f"{before}\nsize = 1\n", f"{after}\nsize = 2\n")
    assert "hunter" not in "".join(shown)
    assert "+size = 2" in shown
    assert "hunter" not in "".join(Masker([], ()).lines(name, "", after))


@pytest.mark.parametrize(
    "secret",
    [
        "ghp_" + "abcdefghij" * 3,
        "AKIA" + "EXAMPLE" * 2 + "AB",
        "kT9/xQ2mZp7+Lw4Rv8nB/3cYh6Jd1Fs5Ga0UeWiO",
        "r8x2k9q4m7w1z5v3",
        "Xy7#k2!pQ9$z",
        sha256(b"a")[:32],
    ],
)
def test_what_looks_generated_is_masked_under_any_name(secret):
    masker = Masker([], ())
    assert masker.lines("a.tfvars", "", f'a = "{secret}"\n')[-1] == '+a = "(sensitive)"'
    assert masker.text(f"version: 1, a: {secret}") == "version: 1, a: (sensitive)"


def test_what_a_reviewer_needs_stays_visible():
    text = f"""image: ghcr.io/acme/web:1.2.3@sha256:{sha256(b"a")}
source: git::https://a.test/vpc.git?ref={sha256(b"a")[:40]}
ami: ami-0abcdef1234567890
role: arn:aws:iam::123456789012:policy/AmazonEC2ContainerRegistryReadOnly
sizes: [Standard_D2s_v3, m5.2xlarge, ELBSecurityPolicy-TLS13-1-2-2021-06]
pattern: "^[a-zA-Z0-9]+$"
items:
- kind: Secret
  stringData:
    a: {{{{ .Values.a | quote }}}}
- kind: ConfigMap
  data:
    level: debug
"""
    assert Masker([], ()).lines("a.yaml", "", text)[1:] == tuple(f"+{e}" for e in text.splitlines())


def test_a_reference_and_a_line_end_are_shown():
    lines = Masker([], ()).lines("a.tf", "token = var.a\n", "token = var.b")
    assert lines[1:] == ("-token = var.a", "+token = var.b", "+\\ No newline at end of file")


def test_an_archive_or_a_download_is_followed_to_its_new_name(tmp_path):
    for number, (one, other) in enumerate((("1", "2"), ("4", "3"))):
        chart = tar_of({"web/Chart.yaml": f"version: 1.{number}.0", "web/values.yaml": "a: 1"})
        files = {f"charts/web-1.{number}.0.tgz": chart}
        files |= {f"got/{one * 64}/main.tf": f"vpc {number}", f"got/{one * 64}/vpc.tf": "vpc"}
        files |= {f"got/{other * 64}/main.tf": f"eks {number}", f"got/{other * 64}/eks.tf": "eks"}
        (tmp_path / str(number)).write_bytes(tar_of(files))
    pairs = differing_files(tmp_path / "0", tmp_path / "1", "a tar")
    assert [(old.text, new.text) for old, new in pairs] == [
        (None, None),
        ("version: 1.0.0", "version: 1.1.0"),
        ("eks 0", "eks 1"),
        ("vpc 0", "vpc 1"),
    ]


def test_a_rename_alone_is_listed(tmp_path):
    chart = tar_of({"web/Chart.yaml": "name: web", "web/values.yaml": "a: 1"})
    for number in "12":
        files = {f"web-1.{number}.tgz": chart, f"{number * 64}/a": "a", f"{number * 64}/b": "b"}
        (tmp_path / number).write_bytes(tar_of(files))
    pairs = differing_files(tmp_path / "1", tmp_path / "2", "a tar")
    assert [new.name for _, new in pairs] == [f"{'2' * 64}/a", "web-1.2.tgz"]
