"""Each kind of file that people type, saved and spelt as they do it."""

import json
import os
import subprocess

import pytest

import dunnage
from dunnage.archive import keys
from dunnage.cli import config
from dunnage.cluster.go_yaml import load_documents
from dunnage.cluster.kubeconfig import read_kubeconfig
from dunnage.cluster.kubeconfig_entries import select
from dunnage.definition.document import parse_document
from dunnage.definition.values import read_values_file
from dunnage.definition.values_schema import packaged_schema
from dunnage.definition.variables import settle_variables
from dunnage.errors import DunnageError, raise_errors
from dunnage.hcl.functions import yamldecode
from dunnage.hcl.module import Argument, read_file
from dunnage.kinds.terraform.guard.configuration import read_yaml
from dunnage.kinds.terragrunt.config.tree import read_tree
from dunnage.packager.lint import load, packaged_values
from dunnage.packager.settings import BuildSettings
from dunnage.sources.ignore_file import Exclusions
from dunnage.sources.lock import LockFile, Pin
from tests.bed.cli import package, write
from tests.bed.programs import KUBECTL

HEAD = "kind: ZarfPackageConfig\nmetadata:\n  name: demo\n"
NOTE = "note: |\n  café\n  two\n"
KUBECONFIG = """\
current-context: café
contexts:
- name: café
  context: {cluster: c, user: u, namespace: shop}
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:1
    insecure-skip-tls-verify: no
users:
- name: u
  user: {token: hunter2}
"""


def beside(file, *components, **top):
    write(file.parent, {"dunnage.yaml": package(*components or [{"name": "a"}], **top)})
    return load(file.parent, BuildSettings())


def zarf_config(file):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZARF_CONFIG", str(file))
        return config.load()


def variables_in(file):
    options = {"variables": {}}
    config.apply(zarf_config(file), ["deploy"], options, ())
    return options["variables"]


def variable_file(file):
    definition = beside(file, variables=[{"name": "A", "type": "file"}])
    return settle_variables(definition, {"A": str(file)})["A"].value.splitlines()


def kubeconfig(file):
    found = select({str(file): read_kubeconfig(str(file))}, "")
    verifies = not found.cluster.insecure_skip_tls_verify
    return found.context, found.namespace, verifies, found.user.token


def hcl(file):
    problems = []
    found = read_file(file, file.name, file.name, problems)
    raise_errors(problems)
    return {name: Argument(found, each).data() for name, each in found.body.attributes.items()}


def terragrunt(file):
    tree = read_tree(file.parent)
    raise_errors(tree.problems)
    return tree.units[0].source.address


def ignored(file):
    exclusions = Exclusions(file.parent, file.parent, ())
    return [name for name in ("a.log", "café", "kept") if exclusions.reason(file.parent / name)]


# By the file's name: a sample, its reader, and what the reader gives.
FILES = {
    "zarf.yaml": (
        f"{HEAD}  description: |\n    café\n    two\ncomponents:\n- name: a\n",
        lambda file: load(file, BuildSettings()).package.metadata.description,
        "café\ntwo\n",
    ),
    "common/zarf.yaml": (
        f"{HEAD}components:\n- name: a\n  description: café\n",
        lambda file: (
            beside(file.parent, {"name": "a", "import": {"path": "common"}})
            .package.components[0]
            .description
        ),
        "café",
    ),
    "site.yaml": (NOTE, lambda file: read_values_file(file).data, {"note": "café\ntwo\n"}),
    "values.yaml": (
        NOTE,
        lambda file: packaged_values(beside(file, values={"files": [file.name]})),
        {"note": "café\ntwo\n"},
    ),
    "schema.json": (
        '{\n\t"title": "café"\n}\n',
        lambda file: packaged_schema(beside(file, values={"schema": file.name})),
        {"title": "café"},
    ),
    "zarf-config.yaml": (
        "package:\n  deploy:\n    set:\n      a: café\n", variables_in, {"A": "café"},
    ),
    "zarf-config.toml": ("[package.deploy.set]\n\ta\t= 'café'\n", variables_in, {"A": "café"}),
    "dunnage.lock": (
        "format: 1\nfetched:\n- role: tool\n  name: café\n  version: 1.10\n  digest: sha256:0\n",
        lambda file: LockFile.read(file).pinned("tool", "café")[0].version,
        "1.10",
    ),
    "kubeconfig.yaml": (
        KUBECONFIG, kubeconfig, ("café", "shop", True, "hunter2"),
    ),
    "clouds.yaml": ("id: 0012\nname: café\n", read_yaml, {"id": "0012", "name": "café"}),
    ".dunnageignore": ("*.log\n# kept\ncafé\n", ignored, ["a.log", "café"]),
    "motd.txt": ("café\ntwo\n", variable_file, ["café", "two"]),
    "a.tfvars": ('\ta\t= "café"\nb = [\n\t0755,\n]\n', hcl, {"a": "café", "b": [755]}),
    "a.tfvars.json": ('{\n\t"a": "café"\n}\n', hcl, {"a": "café"}),
    "terragrunt.hcl": ('terraform {\n\tsource = "git::h/café"\n}\n', terragrunt, "git::h/café"),
}  # fmt: skip
SAVED = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}
TYPED = {
    "dashes": lambda text: f"# mine\n---\n{text}".encode(),
    "trailing dashes": lambda text: f"{text}---\n".encode(),
    "tabs": lambda text: text.replace(": ", ":\t").replace(":\n", ":\t# why\n").encode(),
}
# The engines refuse these, so `lint` says why before they do.
FOR_THE_ENGINE = ("a.tfvars", "a.tfvars.json", "terragrunt.hcl")


def read(folder, name, data):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    try:
        return FILES[name][1](file)
    except DunnageError as error:
        return error


@pytest.mark.parametrize("name", FILES)
def test_however_it_was_saved(name, tmp_path):
    text, _, expected = FILES[name]
    for form, save in (SAVED | TYPED if name.endswith((".yaml", ".lock")) else SAVED).items():
        found = read(tmp_path, name, save(text))
        if name in FOR_THE_ENGINE and form in ("powershell", "utf-16-be"):
            assert "Save it as UTF-8." in str(found), form
        elif (name, form) == ("a.tfvars.json", "mark"):
            assert "refuse a byte-order mark" in str(found)
        else:
            assert found == expected, form
    if name != "clouds.yaml":  # its provider is the one to refuse it
        for encoding in ("cp1252", "utf-16-le", "utf-32"):
            assert "not UTF-8 text" in str(read(tmp_path, name, text.encode(encoding))), encoding


@pytest.mark.parametrize("name", ["site.yaml", "kubeconfig.yaml", "zarf-config.toml", "a.tfvars"])
def test_a_slip_that_is_hard_to_see_is_named(name, tmp_path):
    text = FILES[name][0]
    slips = {
        "Markdown": f"```\n{text}```\n",
        "conflict markers": f"<<<<<<< HEAD\n{text}=======\n>>>>>>> theirs\n",
        "no-break space": f"x:\xa01\n{text}" if name.endswith(".yaml") else f"x =\xa01\n{text}",
    }
    for cause, slipped in slips.items():
        assert cause in str(read(tmp_path, name, slipped.encode()))


def test_keys_however_they_were_saved(tmp_path):
    private, public = dunnage.generate_key(tmp_path, password="")
    for file in (private, public):
        file.write_bytes(SAVED["powershell"](f"\n{file.read_text()}"))
    assert keys.read_private(str(private), str).public_key() == keys.read_public(str(public))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1.10\nb: no\nc: 0755\nd: 012345678901",
         {"a": "1.10", "b": "no", "c": "0755", "d": "012345678901"}),
        ("a:\nb: ''\nc: ~", {"a": None, "b": "", "c": None}),
        ("x: &x {a: 1, b: 1}\nz: {a: 2, <<: *x}", {"x": {"a": 1, "b": 1}, "z": {"a": 2, "b": 1}}),
        ("a: &x 1\nb: &x 2\nc: *x", {"a": 1, "b": 2, "c": 2}),
        ("a:\tx\ty\t\n\t\n\t# c\nb:\n- 'p\tq'", {"a": "x\ty", "b": ["p\tq"]}),
        ("a:\n-\tb", "does not allow a tab here"),
        ("a: |\t\n  all:\n  \tcc\t-o\n  \t\n  \t# c\n", {"a": "all:\n\tcc\t-o\n\t\n\t# c\n"}),
        (json.dumps({"a": ["🚢"]}, indent="\t"), {"a": ["🚢"]}),
        ("a: 1\nb: 2\na: 3", "f:3: the key 'a' is given twice, first on line 1"),
        ("a:\n\tb: 1", "does not allow a tab here"),
        ("a:\n\xa0\xa0b: 1", "f:2: this line is indented with no-break spaces"),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("error")
def test_yaml_that_dunnage_reads_for_itself(text, expected):
    if isinstance(expected, dict):
        assert parse_document(text, "f").data == expected
    else:
        with pytest.raises(DunnageError, match=expected):
            parse_document(text, "f")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.toml", "[package.deploy.set]\na = 1.10\nb = 2.0\nc = 1.5\nd = '0755'\ne = ''\n"),
        ("c.yaml", "package: {deploy: {set: {\na: 1.10,\nb: 2.0,\nc: 1.5, d: '0755', e: }}}\n"),
    ],
)
def test_the_config_keeps_a_version_and_says_so(name, text, tmp_path):
    file = write(tmp_path, {name: text}) / name
    assert variables_in(file) == {"A": "1.10", "B": "2.0", "C": "1.5", "D": "0755", "E": ""}
    assert [each.location.line for each in zarf_config(file).warnings] == [2, 3]


def test_a_switch_may_be_spelt_no_and_an_empty_key_is_absent(tmp_path):
    text = f"{HEAD}  version: 1.10\nvariables:\ncomponents:\n- name: a\n  required: no\n  files:\n"
    found = load(write(tmp_path, {"zarf.yaml": text}), BuildSettings()).package
    assert (found.metadata.version, found.components[0].required) == ("1.10", False)


def test_a_lock_file_with_windows_line_ends_is_left_alone(tmp_path):
    lock, file = LockFile(), tmp_path / "dunnage.lock"
    lock.add(Pin(role="tool", name="yq", version="1.10", digest="sha256:0"))
    lock.write(file)
    file.write_bytes(checked_out := SAVED["crlf"](file.read_text()))
    lock.write(file)
    assert file.read_bytes() == checked_out


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("shop", "012345678901", "a 'namespace' in the kubeconfig reads as a number"),
        ("    server", "\tserver", "does not allow a tab here"),
        ("hunter2", "*hunter2", "kubeconfig.yaml:12: the kubeconfig is not valid YAML"),
        ("hunter2", "!hunter2 ", "kubeconfig.yaml:12: the kubeconfig is not valid YAML"),
    ],
)
def test_a_kubeconfig_s_fault_is_named(old, new, expected, tmp_path):
    found = str(read(tmp_path, "kubeconfig.yaml", KUBECONFIG.replace(old, new).encode()))
    assert expected in found
    assert "hunter2" not in found


# Where another program has the last word, that program says what is right.
DISPUTED = """\
---
scalars: [1.10, no, y, 0755, 012345678901, 0x1F, 1e3, 1_000, 2024-01-02, '0755', ~]
empty:
tabs:\ta\tb\t
twice: 1
twice: 2
base: &base {a: base, b: base}
other: &other {b: other, c: other}
above: {a: own, <<: *base}
below: {<<: *base, a: own}
again: &base {d: 1}
latest: *base
"""


def ask(*command, text, folder):
    env = os.environ | {"KUBECONFIG": os.devnull}
    options = {"capture_output": True, "text": True, "cwd": folder, "env": env}
    done = subprocess.run(command, input=text, check=False, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_manifest_is_read_as_kubectl_reads_it(programs, tmp_path):
    programs.require(KUBECTL)
    text = f"{DISPUTED}both: {{<<: [*other, {{b: last}}]}}\napiVersion: a/v1\nkind: A\n"
    text += "metadata: {name: a, labels: {a: b}}\n"
    command = ("label", "--local", "--filename=-", "--output=json", "--overwrite", "a=b")
    theirs = ask(programs.bin / "kubectl", *command, text=text, folder=tmp_path)
    assert load_documents(text, "a.yaml") == [theirs]


@pytest.mark.slow
def test_yamldecode_gives_what_the_engine_s_does(programs, engine_name, tmp_path):
    write(tmp_path, {"a.yaml": DISPUTED})
    question = 'jsonencode(yamldecode(file("a.yaml")))'
    theirs = ask(programs.engine(engine_name), "console", text=question, folder=tmp_path)
    assert yamldecode(DISPUTED) == json.loads(theirs)
