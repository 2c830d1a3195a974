"""A plain Zarf package under Zarf's spellings ends as it does under Zarf. These need no cluster."""

import json
from dataclasses import replace

import pytest

from dunnage.templating.go_syntax import values_read
from tests.bed.cli import CHECKOUT, package, write
from tests.bed.zarf import ZARF

FIXTURES = CHECKOUT / "tests" / "fixtures" / "zarf"


@pytest.fixture(params=["dunnage", pytest.param("zarf", marks=pytest.mark.zarf)])
def tool(request, cli):
    """Each test that takes this holds for the real Zarf too."""
    return cli if request.param == "dunnage" else replace(cli, command=(ZARF,))


def build(tool, *components, files=None, **keys):
    definition = package(*({"required": True, **each} for each in components), **keys)
    source = write(tool.cwd / "src", {"zarf.yaml": definition, **(files or {})})
    tool("package", "create", source, "--confirm", "--skip-sbom")
    return next(tool.cwd.glob("zarf-package-*"))


def acting(name, phase="onDeploy", **lists):
    return {"name": name, "actions": {phase: lists}}


@pytest.mark.slow
def test_a_file_variable_is_read_after_the_package_has_written_its_file(tool):
    names = ("PLACED", "SCRIPTED", "BESIDE", "NEVER")
    variables = [{"name": name, "type": "file", "default": name.lower()} for name in names]
    script = [{"cmd": 'printf "$ZARF_VAR_TEXT" > "$ZARF_VAR_SCRIPTED"'}]
    first = acting("first", after=script) | {"files": [{"source": "text", "target": "placed"}]}
    targets = [{"source": "text", "target": "beside"}, {"source": "all", "target": "all"}]
    files = {"text": "###ZARF_VAR_TEXT###\n", "all": "|".join(f"###ZARF_VAR_{n}###" for n in names)}
    archive = build(
        tool, first, {"name": "second", "files": targets}, files=files, variables=variables
    )
    for text in ("one", "two"):  # the second time, the files hold the first text at the start
        tool("package", "deploy", archive, "--confirm", f"--set=TEXT={text}")
        assert (tool.cwd / "all").read_text().replace("|", " ").split() == [text] * 3


@pytest.mark.slow
def test_a_file_that_is_given_and_missing_stops_dunnages_own_deploy_first(cli):
    variables = [{"name": "KEY", "type": "file"}]
    archive = build(cli, acting("a", before=[{"cmd": "touch ran"}]), variables=variables)
    said = cli("deploy", archive, "--confirm", "--set=KEY=typo", code=1).err
    assert "the variable KEY is not valid" in said
    assert not (cli.cwd / "ran").exists()


@pytest.mark.slow
def test_an_undefined_value_is_found_before_any_change(tool):
    sets = {"cmd": "touch ran; echo made", "setValues": [{"key": ".set.here"}]}
    reads = {"cmd": "echo {{ .Values.set.here }} {{ .Values.a }} > said", "template": True}
    placed = {"source": "text", "target": "text", "template": True}
    later = acting("later", after=[reads]) | {"files": [placed]}
    files = {"text": "{{ if false }}{{ .Values.deep.b }}{{ end }}"}
    deploy = (
        "package",
        "deploy",
        build(tool, acting("a", before=[sets]), later, files=files),
        "-c",
    )
    assert ".Values.a" in tool(*deploy, "--set-values=deep.b=1", code=1).err
    assert ".Values.deep.b" in tool(*deploy, "--set-values=a=1", code=1).err
    assert not (tool.cwd / "ran").exists()
    tool(*deploy, "--set-values=a=1,deep.b=1")
    assert (tool.cwd / "said").read_text() == "made 1\n"


@pytest.mark.parametrize(
    ("template", "found"),
    [
        ("{{ .Values.a.b | quote }} .Values.text", [(("a", "b"), True)]),
        ("{{- $.Values.a -}}{{/* .Values.b */}}{{ `.Values.c` }}", [(("a",), True)]),
        ("{{ if .Values.a }}{{ .Values.b }}{{ end }}", [(("a",), True), (("b",), False)]),
        ("{{ with 1 }}{{ $.Values.a }}{{ end }}{{ .Values.b }}", [(("b",), True)]),
        ("{{ or true .Values.a }}", [(("a",), False)]),
        ('{{ index .Values.a "b-c" }}', [(("a",), True), (("a", "b-c"), False)]),
        ("{{ index .Values $key }}{{ .Pkg.Values.Files }}{{ (1).Values.a }}", [((), True)]),
    ],
)
def test_the_values_that_a_template_reads(template, found):
    assert list(values_read(template)) == found


@pytest.mark.slow
def test_a_removal_takes_values_and_runs_where_it_is_started(tool):
    before = [{"cmd": "echo {{ .Values.a }}", "template": True, "setValues": [{"key": ".seen"}]}]
    after = [{"cmd": "echo {{ .Values.seen }} {{ .Values.b }} > said", "template": True}]
    archive = build(tool, acting("a", "onRemove", before=before, after=after))
    tool("package", "deploy", archive, "--confirm")
    there = replace(tool, cwd=write(tool.cwd / "there", {"values.yaml": {"a": "x", "b": "no"}}))
    remove = ("package", "remove", archive, "--confirm")
    assert ".Values.a" in there(*remove, code=1).err
    there(*remove, "--values=values.yaml", "--set-values=b=y")
    assert (there.cwd / "said").read_text() == "x y\n"


@pytest.mark.slow
def test_selecting_nothing_is_only_a_warning(tool):
    optional = acting("a", before=[{"cmd": "touch ran"}]) | {"required": False, "default": True}
    tool("package", "deploy", build(tool, optional), "--confirm", "--components=-a")
    assert not (tool.cwd / "ran").exists()


@pytest.mark.slow
def test_actions_print_to_their_own_streams_and_the_log_can_be_json(tool):
    printing = [{"cmd": "echo to-$((1 + 1)); echo to-$((1 + 2)) >&2"}]
    archive = build(tool, acting("a", before=printing))
    flags = ("--features=values=true,registry-proxy=false", "--skip-version-check")
    flags += ("--zarf-cache", tool.cwd / "cache", "--log-format=json", "--no-color")
    done = tool("package", "deploy", archive, "--confirm", *flags)
    assert "to-2" in done.out.splitlines()
    assert "to-3" in done.err.splitlines()
    logged = [json.loads(each) for each in done.err.splitlines() if each.startswith("{")]
    assert "INFO" in {each["level"] for each in logged if each["msg"] and each["time"]}
    failed = tool("package", "deploy", "absent.tar", "--confirm", *flags, code=1)
    assert json.loads(failed.err.splitlines()[-1])["level"] == "ERROR"


@pytest.mark.slow
def test_actions_get_the_variables_that_zarf_gives(tool):
    note = [{"cmd": 'echo "${ZARF_VAR_PLAIN-unset} ${TF_VAR_key-unset}" >> said'}]
    component = {"name": "a", "actions": {"onDeploy": {"after": note}, "onRemove": {"after": note}}}
    variables = [{"name": "PLAIN", "default": "x"}, {"name": "KEY", "type": "file"}]
    archive = build(tool, component, variables=variables)
    tool("package", "deploy", archive, "--confirm", "--set=KEY=./src/zarf.yaml")
    tool.with_env(TF_VAR_key="shell")("package", "remove", archive, "--confirm")
    assert (tool.cwd / "said").read_text() == "x ./src/zarf.yaml\nunset shell\n"


@pytest.mark.slow
def test_a_namespace_is_refused_for_a_package_that_has_several(cli):
    manifests = [{"name": each, "namespace": each, "files": ["map"]} for each in ("front", "vault")]
    files = {"map": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}}}
    archive = build(cli, {"name": "a", "manifests": manifests}, files=files)
    for command in (("package", "deploy", "--confirm"), ("plan",)):
        assert "would merge front, vault" in cli(*command, archive, "-n", "one", code=1).err


def test_the_digest_is_the_one_that_zarf_recorded(cli):
    archive = FIXTURES / "zarf-package-sampler-amd64-1.0.0.tar.zst"
    recorded = json.loads((FIXTURES / "sampler-record.json").read_text())["digest"]
    assert cli("package", "inspect", "digest", archive).out.strip() == recorded


def test_a_public_key_may_be_at_an_https_address(cli, registry):
    url = registry.add_file("/cosign.pub", (FIXTURES / "signed-image.pub").read_bytes())
    signed = FIXTURES / "zarf-package-signed-image-amd64-1.0.0.tar.zst"
    cli("package", "verify", signed, "--key", url)
    assert "404" in cli("package", "verify", signed, "--key", f"{url}.old", code=1).err


def test_global_flags_may_follow_help(tool):
    for command in ((), ("package",), ("package", "deploy")):
        assert "Usage" in tool(*command, "--help", "--log-format=console", "--no-color").out
