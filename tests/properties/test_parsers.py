"""Every parser gives a result or a refusal, whatever it is given."""

import json
import re
import struct
import tarfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from dunnage import disk
from dunnage.actions.archiver import compress, decompress
from dunnage.archive import checksums, errors, frames, index
from dunnage.archive.reader import Archive
from dunnage.archive.tarball import unpack_folder
from dunnage.cli import flag_parsers
from dunnage.cli.config_file import read_config
from dunnage.cluster import jsonpath
from dunnage.cluster.documents import load_objects
from dunnage.cluster.kubeconfig import parse_kubeconfig
from dunnage.cluster.zarf.rewrites import parse_git_url
from dunnage.definition.dependencies import find_links
from dunnage.definition.document import parse_document
from dunnage.definition.image_names import parse_image
from dunnage.definition.load import parse_definition
from dunnage.definition.references import split_text
from dunnage.definition.value_types import typed
from dunnage.definition.values_schema import misfits, parse_schema
from dunnage.definition.variables import compile_pattern
from dunnage.errors import DunnageError, Location
from dunnage.events import ignore
from dunnage.hcl import module_address as addresses
from dunnage.hcl.lexer import lex
from dunnage.hcl.module import Argument, read_file
from dunnage.hcl.zarf_tokens import find_tokens, substitute
from dunnage.kinds.helm.chart_files import read_chart
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terraform.run.root import parse_structure
from dunnage.kinds.terragrunt.config.sources import parse_source
from dunnage.oci.manifests import OciManifest
from dunnage.packager.options import explaining_os_errors
from dunnage.protocol.registry import block_models, referring_keys
from dunnage.sources.elf import elf_needs
from dunnage.sources.lock import LockFile
from dunnage.sources.provider_sources import Address
from dunnage.sources.versions import Constraints
from dunnage.state.backup_file import is_backup, read_backup
from dunnage.state.stores.open import open_store
from dunnage.templating.go_syntax import as_text_in, with_key_checks
from tests.archive.samples import SMALL, build, checksums_of, definition_for, index_of, link, tar_of
from tests.input.hostile import backup
from tests.properties.mutating import binaries, texts

DIGEST = "sha256:" + "a1" * 32
HCL = [
    'resource "a" b {\n  c = [for k, v in var.d : "${k}\\u00e9" if !v]\n  e { f = -1.5e3 }\n}\n',
    "a = <<-EOT\n  %{ if b ~} ${c[0].*.d} %{ else } $${e} %{ endif }\n  EOT\n/* f */ # g\n",
    'a = { b = p::q::r(c...), "d" : (e ? f : g + 1), ###ZARF_VAR_A###\n}\n###ZARF_VAR_A### = 1\n',
]
HCL_JSON = ['{"resource": {"a": {"b": [{"c": "${d.e} ###ZARF_VAR_A###", "f": [1.5, null]}]}}}']
YAML = [
    "%YAML 1.2\n---\na: &a {b: [1, 0x1f, 1.5, ~], ? c : !!str d}\ne:\n  <<: *a\n  f: |+\n    g\n",
    'apiVersion: v1\nkind: List\nitems:\n- {apiVersion: a, kind: A, metadata: {a: "\\U0001f600"}}',
    "a: !!bool true\nb: !!int 1\nc: !!binary YQ==\nd: !!set {e}\nf: !!float 1\ng: !!omap []\n",
]
DEFINITION = """\
{kind: ZarfPackageConfig, metadata: {name: a, version: 1}, variables: [{name: A, pattern: "^a+$"}],
components: [{name: b, terraform: {source: .}, inputs: {c: "${{ vars.A }}"}, only: {flavor: a}},
{name: d, needs: [b], images: [e], scripts: {before: [f]}, charts: [{name: g, namespace: h,
localPath: h}],
files: [{source: i, target: j}],
actions: {onDeploy: {after: [{cmd: k, setVariables: [{name: L}]}]}}}]}
"""
OBJECT = {"a": {"b": [{"c": "d", "e": 1}, {"c": None, "e": [2.5]}], "f.g": True}}


def file_with(text, name="input"):
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    (path := Path(name)).write_bytes(data)
    return path


def hcl(text, name="main.tf"):
    assert list(lex(text))[-1].kind == "end"
    list(find_tokens(text, json=name != "main.tf"))
    substitute(text, {"ZARF_VAR_A": '"${'}, json=name != "main.tf")
    problems = []
    file = read_file(file_with(text), name, name, problems, {"": {"resource": 2}})
    for block in file.body.walk():
        for expression in block.attributes.values():
            Argument(file, expression).data()
            assert all(isinstance(each.traversal(), tuple) for each in expression.walk())
    if problems:
        raise DunnageError.of(problems)


def definition(text):
    parsed = parse_definition(parse_document(text, "dunnage.yaml"), blocks=block_models())
    find_links(parsed, referring_keys())


def pattern(text):
    with suppress(re.error), warnings.catch_warnings(action="ignore"):  # callers name its place
        compile_pattern(text)


def config(text):
    file_with(text, "zarf-config.toml")
    read_config(["a.set"])


def manifest(text):
    read = OciManifest(text.encode(errors="surrogateescape"))
    return read.descriptor, read.children(), read.blobs()


@explaining_os_errors()  # as every verb is
def store(text):
    """A kubeconfig that is not there, and an S3 store that is not used, reach no server."""
    return open_store(text, kubeconfig="none").label


def vouched(text):
    listing = checksums_of(SMALL)
    with errors.naming("package"):
        checksums.read_checksums(listing, text.encode(errors="surrogateescape"))


def image(text):
    assert parse_image(str(name := parse_image(text))) == name


@explaining_os_errors()
def module_address(text):
    addresses.root_address(text, None, Path())
    addresses.package_of(text), addresses.subfolder_of(text), addresses.redact(text)
    parse_source(text, Path(), Location("terragrunt.hcl"))


def flag(parse):
    """These raise a plain ValueError, to which the command adds the name of the flag."""

    def checked(text):
        try:
            parse(text)
        except ValueError as error:
            if "Exceeds the limit" in str(error):  # Python's own, for a long number
                raise
            raise DunnageError(str(error)) from error

    return checked


ENTRY = {"digest": DIGEST, "size": 1}
TEXTS = {
    "hcl": (hcl, HCL, 300),
    "hcl-json": (lambda text: hcl(text, "main.tf.json"), HCL_JSON, 100),
    "hcl-value": (flag(parse_structure), ['{a = ["b", -1, true], "c": null}', '[{"a": 1.5}]'], 200),
    "go": (with_key_checks, ['a {{- if (f .B.c "d").e | g }}{{/* h */}}{{ $i := `j` -}}'], 200),
    "go-value": (lambda t: as_text_in(t)(len(t) // 2, '"{{'), ['{{ a "b" }} c {{/* d */}}'], 100),
    "pattern": (pattern, [r"^(?i)[[:alpha:]]{1,3}(?P<a>b|\d)+\z"], 100),
    "reference": (split_text, ['a ${{ outputs.b.c[0]["d\\""][\'e\'] }} $${{ ${{vars.F}}'], 300),
    "jsonpath": (
        lambda text: jsonpath.find(text, OBJECT),
        ['.a.b[?(@.c == "d")].e', "$..b[*].e[-1]", r".a['b'][?(@.e>=1)].*", r"a.f\.g"],
        300,
    ),
    "image": (image, ["nginx", f"oci://a.test:5000/b_c/d:1.2@{DIGEST}", "[::1]:80/a"], 300),
    "constraint": (lambda t: Constraints(t).newest(["1.2.3", t]), ["~> 1.2, != v1.2.3-a.1+b"], 300),
    "provider": (Address.parse, ["a.test:443/b-c/d"], 100),
    "git": (parse_git_url, ["https://u@a.test/b/c.git@+refs/heads/d", "ssh://a.test/b"], 100),
    "module": (module_address, ["git::https://u:p@a.test/b.zip//c?ref=d", "tfr:///a/b/c?v=1"], 100),
    "script": (
        lambda t: list(command_paths.path_words(t)),
        ['cat "$A/b c.txt" $(d)/e.f > g # h'],
        100,
    ),
    "duration": (flag(flag_parsers.duration), ["+1h30m.5s", "1.5µs"], 200),
    "set-values": (
        flag(lambda text: json.dumps(typed(flag_parsers.typed_values(flag_parsers.pairs(text))))),
        [".a.b=1,\"a.c=d,e\",f='true'", "a.b=-12"],
        300,
    ),
    "yaml": (lambda text: parse_document(text, "values.yaml"), YAML, 60),
    "manifests": (lambda text: load_objects(text, "app.yaml"), YAML, 200),
    "definition": (definition, [DEFINITION], 30),
    "checksum": (vouched, [definition_for(checksums_of(SMALL), YAML[2]).decode()], 40),
    "kubeconfig": (
        lambda text: parse_kubeconfig(text, "config"),
        ["current-context: a\ncontexts: [{name: a, context: {cluster: b}}]\nusers: []\n"],
        100,
    ),
    "config": (config, ['a.b = 1.10\n[a.set]\n"c" = [{d = 1979-05-27}, "e"]\n'], 100),
    "schema": (
        lambda text: misfits(parse_schema(text, "schema.json"), {"a": "b", "c": 1}),
        [
            '{"properties": {"a": {"pattern": "^b{1,2}$"}, "c": {"$ref": "#/d"}}, '
            '"d": {"multipleOf": 2}}'
        ],
        60,
    ),
    "lock": (
        lambda text: LockFile.read(file_with(text)),
        [f"format: 1\nfetched:\n- {{role: engine, name: a, version: 1.10, digest: '{DIGEST}'}}\n"],
        50,
    ),
    "oci": (
        manifest,
        [json.dumps({"config": ENTRY, "layers": [ENTRY]}), json.dumps({"manifests": [ENTRY]})],
        200,
    ),
    "store": (
        store,
        [
            "s3://bucket/a?region=b&endpoint=http://127.0.0.1:1",
            "kubernetes://a?kubeconfig=none&context=b&server=c&cluster=d",
            "~/a/b",
        ],
        200,
    ),
}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fuzz(parse, inputs):
    faults_found = {}
    for each in inputs:
        try:
            parse(each)
        except DunnageError:
            pass
        except Exception as error:
            place = pytest.ExceptionInfo.from_exception(error).traceback[-1]
            faults_found.setdefault(
                f"{type(error).__name__} in {place.name}", f"{str(error)[:100]}: {each!r:.300}"
            )
    assert not faults_found, "\n".join(map(str, faults_found.items()))


@pytest.mark.parametrize("name", TEXTS)
def test_text(name):
    parse, samples, count = TEXTS[name]
    parse(samples[1 if name == "manifests" else 0])
    fuzz(parse, texts(samples, count))


def with_header_sums(data):
    for at in range(0, len(data) - 511, 512):
        if data[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
    return bytes(data)


def into_a_folder(unpack):
    def checked(data):
        disk.remove_tree(out := Path("out").absolute())
        try:
            unpack(file_with(data), out)
        finally:
            assert {each.name for each in Path().iterdir()} <= {"input", "out"}
            assert all(each.resolve().is_relative_to(out) for each in out.rglob("*"))

    return checked


MEMBERS = [("c/Chart.yaml", b"a"), ("c/d/" + "é" * 60, b"b"), link("c/d/e", "../Chart.yaml")]
TARS = [tar_of(MEMBERS, form) for form in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT)]


@pytest.mark.parametrize("unpack", [unpack_folder, decompress])
def test_tars(unpack):
    fuzz(into_a_folder(unpack), binaries(TARS, 60, with_header_sums))


def test_charts():
    packed = (zlib.compress(each, wbits=31) for each in binaries(TARS, 60, with_header_sums))
    fuzz(lambda data: read_chart(data, "chart"), packed)


def test_compressed_files(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("source") / "é").mkdir()
    (folder / "a").write_text("a" * 100)
    (folder / "b").symlink_to("a")
    samples = []
    for suffix in (".zip", ".zip", ".zip", ".tgz", ".tbz", ".tzst"):
        compress([folder], folder.with_suffix(suffix))
        samples.append(folder.with_suffix(suffix).read_bytes())
    fuzz(into_a_folder(decompress), binaries(samples, 100))


def test_backups():
    def read(data):
        is_backup(path := file_with(data))
        read_backup(path)

    samples = [backup(Path("a.zip"), {"record.json": b"{}" * 50}).read_bytes()]
    read(samples[0])
    fuzz(read, binaries(samples, 60))


def test_packages_and_their_index(tmp_path):
    def read(data):
        with Archive(file_with(data)) as archive:
            assert {name: archive.read(name) for name in archive.checksums} == SMALL
            archive.verify(ignore)

    def sealed(data):
        data = data[: len(listed)]
        return body + data[:-12] + struct.pack("<I", zlib.crc32(data[:-16])) + data[-8:]

    sizes, places, body = index_of(build(tmp_path / "a.tar.zst", SMALL))
    read(bytes(sealed(listed := index.encode(sizes, places))))
    fuzz(read, map(bytes, binaries([listed], 60, sealed)))
    plain = list(binaries([build(tmp_path / "a.tar", SMALL).read_bytes()], 30, with_header_sums))
    fuzz(read, [*plain, *map(frames.compress, plain)])


def test_programs():
    fuzz(elf_needs, binaries([Path("/bin/true").read_bytes()[:1500]], 60))
