"""Whatever dunnage writes a value into, the reader of that language gets the same text back."""

import json
import os
import re
import subprocess

import pytest

from dunnage.actions.commands import ActionContext, run_command
from dunnage.actions.environment import expand, with_programs
from dunnage.actions.settings import Action, Defaults
from dunnage.cluster.pods.spec import PodOrder, pod_manifest
from dunnage.definition.document import Document, dump_yaml, parse_document
from dunnage.definition.pods import PodSettings
from dunnage.definition.resolve import Found, ReferenceResolver, Scope
from dunnage.definition.templates import fill_templates
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError, Location
from dunnage.events import ignore
from dunnage.hcl.literals import parse_literal, render
from dunnage.hcl.zarf_tokens import substitute
from dunnage.kinds.helm.chart import ChartRecipe, values_texts
from dunnage.kinds.helm.chart_files import write_chart
from dunnage.kinds.helm.settings import Chart
from dunnage.kinds.terraform.generate import for_resolving, generate
from dunnage.kinds.terraform.run.inputs import input_lines
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.settings import GeneratedFile
from dunnage.process.redaction import Redactor
from dunnage.process.ssh import Connection, Hop
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Step, StepPaths
from dunnage.runners.local import start_run
from dunnage.state.records import Context, Desired
from dunnage.templating import go_templates
from dunnage.templating.templater import Templater
from tests.bed.awkward import AWKWARD
from tests.bed.programs import HELM

NAMED = {f"V{index}": value for index, value in enumerate(AWKWARD)}
EXPANDED = {"X": VariableValue(value="expanded")}
SHOWN = """
apiVersion: v1
kind: Shown
metadata: {}
{{- range $source, $all := .Values }}
{{ $source }}:
  {{- range $name, $value := $all }}
  {{ $name }}: {{ quote $value }}
  {{- end }}
{{- end }}
"""


def resolved(data, value):
    variables = EXPANDED | {"V": VariableValue(value=value)}
    scope = Scope("demo", variables, variables, {"v": value}, lambda _: Found(value))
    resolver = ReferenceResolver(scope, lambda _: Location("dunnage.yaml"))
    found = resolver.resolve(data, ())
    assert resolver.problems == []
    return found


def references(value):
    sources = ("vars.V", "constants.V", "values.v", "outputs.a.b", "packages.a.b.c")
    whole = [resolved(f"${{{{ {each} }}}}", value) for each in sources]
    return [*whole, *(resolved(f"<${{{{ {each} }}}}>", value)[1:-1] for each in sources)]


def built_definition(value):
    document = Document("dunnage.yaml", {"key": "<###ZARF_PKG_TMPL_V###>"}, {})
    filled = fill_templates(document, {"V": value, "X": "expanded"}, "amd64").data
    read = parse_document(dump_yaml([filled, value, {value: 1}]), "zarf.yaml").data
    return [read[0]["key"][1:-1], read[1], *read[2]]


def variable_file(value):
    lines = input_lines({"a": value, "b": {value: 1}})
    assert len(lines.splitlines()) == 4  # a diagnostic's line names its variable
    return [json.loads(lines)["a"], *json.loads(lines)["b"]]


def hcl(value):
    [(key, [item])] = parse_literal(render({value: [value]})).items()
    values = {"ZARF_VAR_V": value, "ZARF_VAR_X": "expanded"}
    return [key, item, parse_literal(substitute('"###ZARF_VAR_V###"', values))]


def generated_files(value):
    def written(path, contents):
        entries = for_resolving([GeneratedFile(path=path, contents=contents)])
        return generate(resolved(entries, value), {})[0].text

    both = '["${{ vars.V }}", ${{ values.v }}]'
    in_hcl, in_json = written("a.auto.tfvars", both), written("a.auto.tfvars.json", both)
    return [*parse_literal(in_hcl), *json.loads(in_json), written("a.txt", "${{ vars.V }}")]


def waits(value):
    names = {"ZARF_VAR_V": value, "ZARF_VAR_X": "expanded"}
    return [expand("$ZARF_VAR_V", names), expand("${ZARF_VAR_V}", names)]


def pod_spec(value):
    def as_the_kubelet_expands(text):
        return re.sub(r"\$(\$|\(\w+\))", lambda found: "$" if found[1] == "$" else "expanded", text)

    order = PodOrder(package=value, purpose="plan", arguments=[value], env={"V": value})
    pod = pod_manifest(order, PodSettings(image="kit"))
    for label in (pod["metadata"]["name"], *pod["metadata"]["labels"].values()):
        assert re.fullmatch(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", label, re.ASCII)
    [container] = pod["spec"]["containers"]
    expanded = map(as_the_kubelet_expands, (*container["args"], container["env"][0]["value"]))
    return [*expanded, pod["metadata"]["annotations"]["dunnage.dev/package"]]


@pytest.mark.parametrize(
    "writer", [references, built_definition, variable_file, hcl, generated_files, waits, pod_spec]
)
def test_a_value_comes_back_as_it_was(writer):
    assert [set(writer(value)) for value in AWKWARD] == [{value} for value in AWKWARD]


def test_what_no_environment_can_hold_is_refused():
    settings = {"source": ".", "env": {"NOTE": "a\0b"}}
    with pytest.raises(DunnageError, match="NOTE holds a NUL"):
        Root(Desired(settings=settings, packed={"data": {"root": ".", "origin": ""}}))


@pytest.mark.parametrize("over_ssh", [False, True])
def test_an_action_s_shell_gets_text(tmp_path, over_ssh):
    # Like sshd, it gives the command to a shell. tests/e2e/test_ssh.py has the real one.
    (tmp_path / "ssh").write_text('#!/bin/sh\nexec sh -c "$4"\n')
    (tmp_path / "ssh").chmod(0o700)
    env = with_programs(os.environ, {}, tmp_path / "bin")
    host = Connection(str(tmp_path / "ssh"), tmp_path / "config", env, (Hop("host"),))
    around = ActionContext(
        tmp_path, tmp_path, env, Stop(), Redactor(), print, print, host if over_ssh else None
    )
    (tmp_path / (folder := "'$(touch ran)\" ${x}\n")).mkdir()
    words = " ".join(f'"${kind}{name}"' for kind in ("ZARF_VAR_", "OWN_") for name in NAMED)
    own = [f"OWN_{name}={value}" for name, value in NAMED.items()]
    action = Action(cmd=f"printf '%s\\0' {words} > got", env=own, dir=folder)

    run_command(action, Defaults(), {f"ZARF_VAR_{k}": v for k, v in NAMED.items()}, around)
    assert (tmp_path / folder / "got").read_bytes().decode().split("\0") == [*AWKWARD * 2, ""]
    assert list(tmp_path.rglob("ran")) == []


@pytest.fixture
def templater(tmp_path):
    variables = EXPANDED | {name: VariableValue(value=value) for name, value in NAMED.items()}
    blob = {"digest": "0" * 64, "size": 0}
    context = Context(package="demo", component="app", definition=blob, folder=str(tmp_path))
    desired = Desired(
        settings={}, variables=variables, constants=EXPANDED, values=NAMED, context=context
    )
    places = StepPaths(store=str(tmp_path), content=tmp_path, workspace=tmp_path, tmpdir=tmp_path)
    names = dict.fromkeys(("deployment", "node", "slot", "kind"), "app")
    step = Step(verb="plan", desired=desired, places=places, **names)
    return Templater(start_run(step, ignore, Stop()))


@pytest.fixture
def helm(programs):
    programs.require(HELM)
    return programs.bin / "helm"


def test_tokens_and_go_templates_write_text(templater, helm, tmp_path):
    assert [templater.replace(f"###ZARF_VAR_{name}###") for name in NAMED] == AWKWARD
    forms = {
        "<###ZARF_VAR_@###>": "<@>",
        "{###ZARF_VAR_@###}{{ 1 }}": "{@}1",
        "<###ZARF_VAR_@######ZARF_VAR_@###{{ 1 }}": "<@@1",
        '{{ print "<###ZARF_VAR_@###>" }}': "<@>",
        "{{ .Variables.@ }} {{ .Values.@ }}": "@ @",
    }
    template = "¦".join(form.replace("@", name) for name in NAMED for form in forms)
    texts, data = {"file": templater.replace(template, template=True)}, {"Values": NAMED}
    found = go_templates.render(texts, data | {"Variables": NAMED}, helm=helm, tmpdir=tmp_path)
    wanted = [form.replace("@", value) for value in AWKWARD for form in forms.values()]
    assert found["file"].split("¦") == wanted


def test_a_chart_gets_text_and_its_own_tokens_are_still_replaced(templater, helm, tmp_path):
    entry = Chart.model_validate(
        {"name": "app", "namespace": "app", "localPath": "chart", "version": "1.0.0"}
        | {"variables": [{"name": name, "path": f"variables.{name}"} for name in NAMED]}
        | {"values": [{"sourcePath": ".", "targetPath": ".mapped"}]}
    )
    values = values_texts(entry, tmp_path, templater)
    (tmp_path / "values.yaml").write_text(values[-1])

    def objects(own_token):
        files = {"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
        files["app/templates/shown.yaml"] = f'{SHOWN}own: "{own_token}"'
        archive = tmp_path / "app.tgz"
        archive.write_bytes(write_chart({name: text.encode() for name, text in files.items()}))
        command = [helm, "template", archive, "--values", tmp_path / "values.yaml"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return ChartRecipe(entry, archive, values).objects_in(done.stdout, templater)

    [shown] = objects("###ZARF_VAR_V0###")
    assert (shown["variables"], shown["mapped"], shown["own"]) == (NAMED, NAMED, "plain")
    with pytest.raises(DunnageError, match="a value holds the text ###ZARF_VAR_X###"):
        objects("###ZARF_VAR_X###")
