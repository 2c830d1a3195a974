"""Past each limit in docs/dev/limits.md, a reader refuses by name and in bounded memory."""

import base64
import gzip
import json
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import dunnage
from dunnage import disk, limits
from dunnage.actions.archiver import decompress
from dunnage.archive import extract, tarball
from dunnage.cli import flag_parsers
from dunnage.cli.config_file import read_config
from dunnage.cluster import jsonpath
from dunnage.cluster.documents import dump_documents, load_objects
from dunnage.cluster.kubeconfig import read_kubeconfig
from dunnage.definition.document import dump_yaml
from dunnage.definition.image_names import parse_image
from dunnage.definition.values import read_values_file
from dunnage.definition.values_schema import parse_schema
from dunnage.deployment.plan_files import read_plan
from dunnage.errors import DunnageError, raise_errors
from dunnage.hcl import json_syntax, lexer
from dunnage.hcl.literals import escape
from dunnage.hcl.module import Argument, read_file
from dunnage.hcl.module_scope import ModuleScope
from dunnage.hcl.parser import parse_expression, parse_file
from dunnage.hcl.zarf_tokens import find_tokens, substitute
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts, write_chart
from dunnage.kinds.terraform.pack.command_paths import fileset_matches
from dunnage.kinds.terraform.run.root import parse_structure
from dunnage.kit.plugins import find_plugin
from dunnage.oci.docker_archive import SavedImages
from dunnage.oci.manifests import OciManifest, for_platform, walk
from dunnage.packager import nested as members
from dunnage.packager.open import open_package
from dunnage.packager.settings import OpenSettings
from dunnage.sources.extract import unpack_file
from dunnage.sources.ignore_file import Exclusions
from dunnage.sources.lock import LockFile
from dunnage.sources.versions import Constraints
from dunnage.state.backup_file import read_backup
from dunnage.templating import go_templates
from dunnage.templating.go_syntax import with_key_checks
from tests.archive.samples import tar_of
from tests.input.hostile import (
    fetcher,
    header,
    memory_within,
    nested_package,
    package,
    written,
    zip_of,
)
from tests.properties.in_memory import Secrets

HUGE = 1 << 36
DEEP = "[" * 100_000
OUTLINE = "kind: ZarfPackageConfig\nmetadata: {name: demo}\n"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refuses(read, given, message):
    with memory_within(200), pytest.raises(DunnageError, match=f"(?s)over a limit.*{message}"):
        read(given)


def lint(content):
    raise_errors(dunnage.lint(written("dunnage.yaml", content)))


def config(content, suffix="yaml"):
    written(f"zarf-config.{suffix}", content)
    read_config(())


def hcl(content, name="main.tf"):
    read_file(written(name, content), name, name, problems := [], {})
    raise_errors(problems)


def aliases(first, form, levels=12):
    later = (f"a{n + 1}: &a{n + 1} " + form(f"*a{n}") for n in range(levels))
    return "\n".join([f"a0: &a0 {first}", *later])


YAML_READERS = {
    "definition": lint,
    "values": lambda content: read_values_file(written("values.yaml", content)),
    "config": config,
    "lock": lambda content: LockFile.read(written("dunnage.lock", content)),
    "kubeconfig": lambda content: read_kubeconfig(str(written("config", content))),
    "manifests": lambda content: load_objects(disk.read_text(written("a.yaml", content)), "a.yaml"),
}


@pytest.mark.parametrize("reader", YAML_READERS)
def test_yaml(reader, monkeypatch):
    read = YAML_READERS[reader]
    refuses(read, HUGE, "larger than (32|128) MiB")
    refuses(read, "- " * 30_000, "nested more than [12]00 levels")
    refuses(read, aliases("[]", lambda a: f"[[[{a}]]]", 70), "nested more than [12]00 levels")
    refuses(read, aliases("[a]", lambda a: f"[{', '.join([a] * 9)}]"), "repeat over 250,000 values")
    refuses(read, aliases("{a: 1}", lambda a: f"{{<<: [{a}, {a}]}}", 40), "repeat over 250,000")
    refuses(read, aliases("a" * 5000, lambda a: f"[{a}, {a}]", 14), "repeat over 32 MiB")
    refuses(read, "a: &a [*a]", "refers to itself")
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    monkeypatch.setattr(limits, "MAX_MANIFEST_VALUES", 100)
    refuses(read, "- a\n" * 1000, "more than 100 keys and values")


def test_what_is_just_within_the_limits_goes_all_the_way():
    nested = "{a: " * 95 + "b" + "}" * 95
    written("values.yaml", f"a: {nested}")
    component = "{name: a, required: true}"
    written("dunnage.yaml", f"{OUTLINE}values: {{files: [values.yaml]}}\ncomponents: [{component}]")
    archive = dunnage.create(skip_sbom=True)
    dunnage.deploy(archive, confirm=True)
    with open_package(archive, OpenSettings()) as opened:
        assert dump_yaml(opened.values()).count("a:") == 96
    nested = "{a: " * 199 + "b" + "}" * 199
    objects = load_objects(f"{{apiVersion: v1, kind: A, metadata: {nested}}}", "a.yaml")
    assert dump_documents(objects).count(" a:") == 199
    hcl("a = " + "f(" * 100 + "b" + ")" * 100 + "\nc = " + "d ? e : " * 190 + "f")


def test_a_file_with_no_end_is_read_only_to_the_limit():
    refuses(read_values_file, Path("/dev/zero"), "larger than 32 MiB")


def test_a_chain_of_imports():
    for number in range(60):
        step = f"[{{name: a, import: {{path: ../{number + 1}}}}}]"
        written(f"{number}/dunnage.yaml", f"{OUTLINE}components: {step}")
    refuses(lambda path: raise_errors(dunnage.lint(path)), "0", "imports over 50 files deep")


def test_toml():
    for content in (f"a = {DEEP}", "a." * 100_000 + "a = 1", f"[{'a.' * 60}a]\n{'b.' * 60}b = 1"):
        refuses(lambda text: config(text, "toml"), content, "nested more than 100 levels")


@pytest.mark.parametrize("step", ["[", "f(", '"${', "{a = ", "!", "a ? b : ", "a.", "a[0]."])
def test_hcl_expressions(step):
    refuses(hcl, "a = " + step * 2000 + "a", "nested more than [12]00 levels")


def test_hcl_files(monkeypatch):
    refuses(hcl, HUGE, "larger than 32 MiB")
    refuses(hcl, "a {\n" * 2000, "nested more than 100 levels")
    refuses(lambda text: hcl(text, "main.tf.json"), DEEP, "nested more than 100 levels")
    for module in (lexer, json_syntax):
        monkeypatch.setattr(module, "MAX_LEXEMES", 1000)
    for name in ("main.tf", "main.tf.json"):
        refuses(lambda text, name=name: hcl(text, name), "1," * 10**6, "more than 1,000 words")


def doubling(first, double, count):
    steps = (f"a{n + 1} = " + double.replace("@", f"local.a{n}") for n in range(count))
    return "locals {\n" + "\n".join([f"a0 = {first}", *steps]) + "\n}\n"


def test_locals_that_each_repeat_the_one_before():
    def terragrunt(text):
        written("unit/terragrunt.hcl", text)
        lint(OUTLINE + "components: [{name: a, terragrunt: {source: unit}}]")

    def target(text):
        written_as = parse_file(text).blocks[0].attributes.items()
        locals_ = {name: Argument(None, each) for name, each in written_as}
        module = SimpleNamespace(folder=Path(), locals=locals_)
        return ModuleScope(module, {}, {}, {}).value(parse_expression("local.a60"))

    for text in (doubling('"a"', '"${@}${@}"', 60), doubling("[]", "[@, @, @, @, @, @]", 60)):
        refuses(terragrunt, text, "expands to over 500,000 values or 32 MiB")
        with memory_within(200):
            assert str(target(text)).count("[") < 10**6
    refuses(terragrunt, "inputs = {a = local.a999}\n" + doubling("1", "@", 999), "chain of locals")
    refuses(lambda pattern: fileset_matches(Path(), pattern), "{a,b}" * 40, "10,000 alternatives")


def test_text_that_would_be_searched_once_for_each_of_its_characters():
    """At these sizes that would take many minutes."""
    many, token = 300_000, "###ZARF_VAR_A###"
    assert list(find_tokens("/* " * many + token)) == [("ZARF_VAR_A", 1)]
    assert substitute("$" * many + f" {token}", {"ZARF_VAR_A": "a"}, json=True).endswith(" a")
    assert substitute(token + '"\\' * many, {"ZARF_VAR_A": "a"}, json=True).startswith("a")
    assert escape("$" * many) == "$" * many
    for template in ("{{/*}}" * many, "{{ " + '"\\' * many):
        assert with_key_checks(template) == template
    with pytest.raises(ValueError, match="units"):
        flag_parsers.duration("1" * many)
    with pytest.raises(DunnageError, match="not a version"):
        Constraints(" " * many + "1 1")


def test_short_texts():
    def render(text):
        go_templates.render({"a.yaml": text}, {}, helm=Path("unused"), tmpdir=Path())

    refuses(render, "{{ " + "(" * 100_000, "nested more than 100 levels")
    refuses(parse_image, "a" * 2000, "1,024 characters")
    refuses(lambda path: jsonpath.find(path, {}), ".a" * 1000, "1,000 characters")
    nested = json.loads("[" * 50 + "]" * 50)
    refuses(lambda path: jsonpath.find(path, nested), "." * 20 + "a", "100,000 values")
    with pytest.raises(ValueError, match="nested more than 100 levels"):
        flag_parsers.typed_values({"a." * 5000 + "a": "1"})


def saved_images(content):
    SavedImages(written("images.tar", content), fetcher())


JSON_READERS = {
    "schema": lambda text: parse_schema(text, "values.schema.json"),
    "variable": parse_structure,
    "plan": lambda text: read_plan(written("plan", text)),
    "index": lambda text: saved_images(tar_of([("index.json", text.encode()), ("a", b"")])),
    "docker": lambda text: saved_images(tar_of([("manifest.json", text.encode()), ("a", b"")])),
}


@pytest.mark.parametrize("reader", JSON_READERS)
def test_json(reader):
    for text in (DEEP, "[" * 250 + "]" * 250):
        refuses(JSON_READERS[reader], text, "nested more than [12]00 levels")


def test_a_package_bounds_what_it_holds(monkeypatch):
    def open_all(path):
        with open_package(path, OpenSettings()) as opened:
            return len(list(members.PackageTree(opened).with_inner())), opened.values()

    refuses(open_all, package({"values.yaml": b"- " * 1000}), "nested more than 100 levels")
    with pytest.raises(DunnageError, match=r"manifest\.json cannot be read"):
        open_all(package({"dunnage/manifest.json": DEEP.encode()}))
    assert open_all(nested_package(8, 1)) == (9, {})
    with pytest.raises(DunnageError, match="nested more than 8 deep"):
        open_all(nested_package(9, 1))
    monkeypatch.setattr(members, "_MOST", 20)
    refuses(open_all, nested_package(8, 4), "nests more than 20 packages")


UNPACKERS = {
    "download": lambda content: unpack_file(written("tool", content), fetcher=fetcher()),
    "archiver": lambda content: decompress(written("tool", content), Path("out")),
    "images": saved_images,
}


@pytest.mark.parametrize("reader", UNPACKERS)
def test_zip_and_tar_files(reader, monkeypatch):
    read = UNPACKERS[reader]
    refuses(read, gzip.compress(header("a", 1 << 41)), "expands to more than 1 TiB")
    refuses(read, zip_of([("a", "")], claiming=1 << 41), "expands to more than 1 TiB")
    for kind in (tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME):
        refuses(read, gzip.compress(header("a", HUGE, kind)), "header is over 64 KiB")
    refuses(read, tar_of([("a/" * 300 + "a", b"")]), "more than 200 directories deep")
    refuses(read, zip_of([("a" * 5000, "")]), "more than 4,096 characters")
    with pytest.raises(DunnageError, match="not enough space"):
        read(header("a", (1 << 40) - 1024))
    with pytest.raises(DunnageError, match="neither stored nor deflated"):
        read(zip_of([("a", "")], method=zipfile.ZIP_BZIP2))
    monkeypatch.setattr(extract, "MAX_FILES", 10)
    refuses(read, gzip.compress(header("a", kind=tarfile.DIRTYPE) * 1000), "more than 10 entries")
    refuses(read, zip_of((f"{n}/", "") for n in range(11)), "more than 10 entries")


def test_a_plugins_wheel_and_a_zip_file_beside_terraform_code(monkeypatch):
    def plugin(content):
        return find_plugin(str(written("a-1-py3-none-any.whl", content)), Path(), {})

    def left_out(content):
        return Exclusions(Path.cwd()).reason(written("out", content).absolute())

    assert plugin(zip_of([("a-1.dist-info/METADATA", "Name: a\n")])).name == "a"
    refuses(plugin, zip_of([("a", "")], claiming=1 << 41), "expands to more than 1 TiB")
    assert left_out(zip_of([("tfplan", "")])) == "it is a saved plan"
    assert left_out(zip_of([("a", "")], method=zipfile.ZIP_BZIP2)) is None
    monkeypatch.setattr(extract, "_MAX_DIRECTORY", 128 << 10)
    assert left_out(zip_of([("tfplan", ""), *((f"{n:0999}", "") for n in range(200))])) is None


def test_a_components_tar(monkeypatch):
    def read(content):
        tarball.unpack_folder(written("app.tar", content), Path("out"))

    refuses(read, header("app/a", 1 << 41), "more than 1 TiB")
    monkeypatch.setattr(tarball, "MAX_FILES", 10)
    refuses(read, header("app", kind=tarfile.DIRTYPE) * 1000, "more than 10 entries")


def test_charts():
    def read(chart):
        return dict(with_subcharts(read_chart(chart, "app")))

    refuses(read, gzip.compress(header("app/Chart.yaml", 101 << 20)), "more than 100 MiB")
    chart = write_chart({"app/Chart.yaml": b""})
    for _ in range(25):
        chart = write_chart({"app/Chart.yaml": b"", "app/charts/app.tgz": chart})
    refuses(read, chart, "nested more than 20 levels")


def test_images():
    refuses(saved_images, tar_of([("index.json", bytes(9 << 20)), ("a", b"")]), "larger than 8 MiB")
    entry = {"digest": "sha256:" + "0" * 64, "size": 1}
    loop, wide = (OciManifest(json.dumps({"manifests": [entry] * n}).encode()) for n in (1, 10_000))
    refuses(lambda top: list(walk(top, lambda _: loop)), loop, "more than 8 levels")
    refuses(lambda top: for_platform(top, ("a", "b"), lambda _: loop), loop, "more than 8 levels")
    empty = OciManifest(b'{"manifests": []}')
    refuses(lambda top: list(walk(top, lambda _: empty)), wide, "more than 10,000 manifests")


def test_saved_plans_and_backups():
    def restore(content):
        read_backup(written("backup.zip", content))

    refuses(read_plan, written("plan", HUGE), "larger than 1 GiB")
    refuses(restore, zip_of([("record.json", "")], claiming=3 << 30), "expands to more than 2 GiB")
    refuses(restore, zip_of([("dunnage-backup.json", "")], claiming=1 << 30), "larger than 32 MiB")
    with pytest.raises(DunnageError, match="nested more than 200 levels"):
        restore(zip_of([("dunnage-backup.json", DEEP)]))
    understated = zip_of([("dunnage-backup.json", bytes(40 << 20))], claiming=2)
    with memory_within(20), pytest.raises(DunnageError, match="is damaged"):
        restore(understated)


def test_the_chunks_of_the_clusters_store(monkeypatch):
    store = (secrets := Secrets()).store()
    store.put("key", b"", expected=None)
    [head] = secrets.parts("head")
    notes = head["metadata"]["annotations"]
    monkeypatch.setattr(limits, "MAX_STATE", 16 << 20)
    head["data"]["gzip"] = base64.b64encode(gzip.compress(bytes(1 << 20)) * 700).decode()
    refuses(store.get, "key", "expands to more than 16 MiB")
    refuses(lambda data: store.put("other", data, expected=None), bytes(17 << 20), "16 MiB")

    notes |= {"store.dunnage.dev/chunks": str(10**9), "store.dunnage.dev/set": "a"}
    refuses(store.get, "key", "more than 1,400 chunks")
    notes["store.dunnage.dev/chunks"], secrets.reads = "1400", 0
    with pytest.raises(DunnageError, match="is damaged"):
        store.get("key")
    assert secrets.reads == 3  # it stops at the first that is missing
