"""Text that was meant to be filled in is filled in or refused, and all other text is kept."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

import dunnage
from dunnage.cluster.documents import load_objects
from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.kustomize import build_with_tokens
from dunnage.templating.token import TOKEN, Token
from tests.bed.cli import package, write
from tests.bed.programs import HELM, KUBECTL

REGION = [{"name": "REGION", "default": "north"}]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(files=(), *, template=False, before=(), top=(), **keys):
    placed = [{"source": name, "target": f"out/{name}", "template": template} for name in files]
    component = {"name": "app", "required": True, "files": placed, **keys}
    definition = package(*before, component, **{"variables": REGION} | dict(top))
    folder = write(Path("src"), {"dunnage.yaml": definition})
    for name, data in dict(files).items():
        (folder / name).write_bytes(data)
    return folder


def errors(folder, **options):
    return [each for each in dunnage.lint(folder, **options) if each.severity == "error"]


def test_a_placed_file_keeps_its_bytes():
    files = {
        "plain": b"no newline",
        "run.bat": b"a\r\nb\r\n",
        "a.conf": b"\xef\xbb\xbf\xe9=###ZARF_VAR_REGION###\r\nend",
        "a.yaml": b"\xef\xbb\xbfa: ###ZARF_VAR_REGION###\r\nb: caf\xe9",
    }
    dunnage.deploy(source(files), confirm=True)
    for name, data in files.items():
        assert Path("out", name).read_bytes() == data.replace(b"###ZARF_VAR_REGION###", b"north")


def test_a_file_that_was_placed_with_unix_lines_plans_no_change(monkeypatch):
    folder = source({"run.bat": b"a\r\nb"})
    with monkeypatch.context() as earlier:
        earlier.setattr("dunnage.kinds.files.targets.FileTarget._filled", lambda *_: b"a\nb\n")
        dunnage.deploy(folder, confirm=True)
    assert not dunnage.plan(folder).has_changes
    dunnage.deploy(source({"run.bat": b"a\r\nc"}), confirm=True)
    assert Path("out/run.bat").read_bytes() == b"a\r\nc"


def test_a_go_template_gets_whole_values_and_keeps_its_bytes(programs, monkeypatch):
    programs.require(HELM)
    monkeypatch.setenv("PATH", str(programs.bin))
    text = (
        '{{ define "d" }}###ZARF_VAR_A###{{ end }}'
        "\ufeff{{ if true }}a: ###ZARF_VAR_A###{{ end }}\r\n"
        'b: {{ include "d" . | sha256sum }}\r\nc: {{ .Variables.B | quote }}'
    )
    given = {"A": "x #{{ y }}", "B": "###ZARF_VAR_A###"}
    dunnage.deploy(source({"a.yaml": text.encode()}, template=True), variables=given, confirm=True)
    digest = hashlib.sha256(given["A"].encode()).hexdigest()
    wanted = f'\ufeffa: "x #{{{{ y }}}}"\r\nb: {digest}\r\nc: "###ZARF_VAR_A###"'
    assert Path("out/a.yaml").read_bytes() == wanted.encode()


def test_an_escaped_secret_is_not_shown():
    secret = {"variables": [{"name": "PIN", "sensitive": True}]}
    folder = source({"a.yaml": b"a: '###ZARF_VAR_PIN###'\n"}, top=secret)
    assert "hunter" not in dunnage.plan(folder, variables={"PIN": "it's-hunter2"}).model_dump_json()


def test_a_token_that_nothing_sets_stops_the_deploy_before_any_change():
    first = {"name": "first", "required": True}
    first["actions"] = {"onDeploy": {"before": [{"cmd": "touch ran"}]}}
    folder = source({"a.conf": b"\nx=###ZARF_VAR_REGOIN###\n"}, before=[first])
    with pytest.raises(dunnage.DunnageError, match=r"a.conf:2: (?s:.*)Did you mean 'REGION'"):
        dunnage.deploy(folder, confirm=True)
    assert not Path("ran").exists()
    dunnage.deploy(folder, confirm=True, zarf_spelling=True)
    assert "###ZARF_VAR_REGOIN###" in Path("out/a.conf").read_text()
    dunnage.plan(folder)  # it is deployed so already


def test_an_undeclared_variable_may_be_set_in_any_way():
    actions = {"onDeploy": {"before": [{"cmd": "echo b", "setVariables": [{"name": "B"}]}]}}
    text = b"# not ###ZARF_VAR_Z###\nk: ###ZARF_VAR_A######ZARF_VAR_B######ZARF_VAR_C###\n"
    folder = source({"a.yaml": text}, actions=actions, inputs={"c": "c"})
    dunnage.deploy(folder, variables={"A": "a"}, confirm=True)
    assert Path("out/a.yaml").read_text().endswith("k: abc\n")


def test_lint_knows_every_constant():
    constants = {"constants": [{"name": "TEAM", "value": "x"}]}
    folder = source({"a.conf": b"###ZARF_CONST_TAEM###"}, top=constants)
    assert ["Did you mean 'TEAM'?" in each.remedy for each in errors(folder)] == [True]
    assert not errors(folder, zarf_spelling=True)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${vars.REGION}", "vars.REGION"),
        ("eu-{{ vars.region }}-1", "vars.REGION"),
        ("${var.REGION}", "vars.REGION"),
        ("$(vars.REGION)", "vars.REGION"),
        ("###ZARF_VAR_REGION###", "vars.REGION"),
        ("{{values.a.b}}", "values.a.b"),
        ("${outputs.app.ids[0]}", "outputs.app.ids[0]"),
        ("${ packages.base.net.id }", "packages.base.net.id"),
        ("{{ deployment.name }}", "deployment.name"),
        ("${HOME} $(date) ${var.region} ${local.vars.REGION} $${vars.REGION}", None),
        ("{{ .Values.a }} {{ vars.ansible_user }} {{outputs.parameters.x}}", None),
        ("%{ for values in var.all }${values.name}%{ endfor }", None),
        ("${{ vars.REGION }} $${{ vars.REGION }}", None),
    ],
)
def test_a_misspelled_reference_is_refused(written, meant):
    remedies = [each.remedy for each in errors(source(inputs={"a": {"b": [written]}}))]
    wanted = [f"Write ${{{{ {meant} }}}}"] if meant else []
    assert [each.partition(". For")[0] for each in remedies] == wanted


@pytest.mark.parametrize(
    ("cmd", "is_refused"),
    [
        ("tool ###ZARF_VAR_REGION###", True),
        ("tool ${vars.REGION}", True),
        ("tool '${{ vars.REGION }}'", True),
        ("sed -i s/###ZARF_VAR_REGION###/x/ a", False),
        ("cat > ci.yml <<'E'\nregion: ${{ vars.REGION }}\nE", False),
        ("ansible all -a '{{ values.a }}' ${ZARF_VAR_REGION}", False),
    ],
)
def test_an_action_fills_in_neither(cmd, is_refused):
    folder = source(actions={"onDeploy": {"after": [{"cmd": cmd}]}})
    assert bool(errors(folder)) == is_refused
    assert not errors(folder, zarf_spelling=True)


def test_a_nested_packages_switch_is_not_left_as_text():
    write(Path("src/inner"), {"dunnage.yaml": package({"name": "a"})})
    folder = Path("src")
    data = json.dumps(package({"name": "a", "package": {"source": "inner", "values": {"a": "no"}}}))
    (folder / "dunnage.yaml").write_text(data)
    assert not errors(folder)
    (folder / "dunnage.yaml").write_text(data.replace('"no"', "no"))
    assert ["true or false" in each.remedy for each in errors(folder)] == [True]


@pytest.mark.parametrize(
    ("default", "zarf_spelling", "is_refused"),
    [
        ("hunter2", False, True),
        ("hunter2", True, False),
        ("###ZARF_PKG_TMPL_PIN###", True, True),
        ("", False, False),
    ],
)
def test_a_sensitive_default_is_not_packed(default, zarf_spelling, is_refused):
    folder = source(top={"variables": [{"name": "PIN", "sensitive": True, "default": default}]})
    options = {"templates": {"PIN": "hunter2"}, "zarf_spelling": zarf_spelling}
    if is_refused:
        with pytest.raises(dunnage.DunnageError, match="would be packed in clear") as raised:
            dunnage.create(folder, output="built", **options)
        assert "hunter2" not in repr(raised.value.problems)
    else:
        dunnage.create(folder, output="built", **options)
    assert Path("built").exists() != is_refused


def test_tokens_come_through_kustomize(programs, tmp_path):
    programs.require(KUBECTL)
    files = {
        "base/kustomization.yaml": "resources: [map.yaml]",
        "base/map.yaml": """
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: a}
            data:
              plain: ###ZARF_VAR_A###
              part: x ###ZARF_VAR_A###
              quoted: "###ZARF_VAR_A###"
        """,
        "top/env": "k=###ZARF_VAR_A###\n",
        "top/kustomization.yaml": """
            resources: [../base]
            commonAnnotations:
              note: ###ZARF_VAR_A###
            secretGenerator: [{name: s, envs: [env], literals: [other=x]}]
        """,
    }

    def build(folder):
        command = [programs.bin / "kubectl", "kustomize", folder]
        return subprocess.run(command, capture_output=True, check=True).stdout

    text = build_with_tokens(write(tmp_path, files) / "top", tmp_path / "scratch", build).decode()
    text = fill_yaml(text, [Token(*each.span(), "a #b") for each in TOKEN.finditer(text)])
    config, secret = load_objects(text, "built")
    assert config["data"] == {"plain": "a #b", "part": "x a #b", "quoted": "a #b"}
    assert config["metadata"]["annotations"] == {"note": "a #b"}
    assert (secret["stringData"], secret["data"]) == ({"k": "a #b"}, {"other": "eA=="})
