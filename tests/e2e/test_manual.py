"""The manual's own blocks, taken from its pages."""

import json
import os
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest
from jsonschema import Draft202012Validator

from dunnage import DunnageError
from dunnage.cli import cli as command_line
from dunnage.definition.deployment_file import read_deployment_file
from dunnage.definition.document import parse_document
from dunnage.definition.json_schema import deployment_file_schema
from dunnage.definition.load import parse_definition
from dunnage.protocol.registry import block_models
from tests.bed.cli import CHECKOUT, EXAMPLES, package, write
from tests.bed.origins import HELM_PROVIDERS, Origins, chart
from tests.bed.programs import CONFTEST, HELM_PROVIDER, TERRAGRUNT
from tests.e2e.pages import PAGES, blocks, files, follow, prose, read, steps

SLOW = pytest.mark.slow
RUN_BY = {
    "aws-platform": "test_aws_platform.py",
    "full-stack": "test_full_stack.py",
    "handmade-terraform": "test_handmade.py",
    "managed": "test_managed.py",
    "plugins/dunnage-ansible": "test_ssh.py",
    "quickstart": "test_quickstart.py",
    "terraform-to-helm": "test_terraform_to_helm.py",
    "terragrunt-live": "test_terragrunt_live.py",
}


@pytest.fixture
def user(cli):
    """With dunnage installed, and no engine."""
    return cli.with_env(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")


@SLOW
def test_the_first_example_installs_a_chart_whose_repository_is_gone(cluster, programs, tmp_path):
    programs.require(HELM_PROVIDER)
    rest_of_the_code = {
        "database/main.tf": 'output "host" { value = "db.internal" }',
        "shop/providers.tf": HELM_PROVIDERS,
    }
    user = cluster.cli(write(tmp_path, rest_of_the_code), KUBE_CONFIG_PATH=cluster.kubeconfig)
    user = user.with_env(PATH=f"{Path(sys.executable).parent}{os.pathsep}{user.env['PATH']}")
    connected, deploy, rest = (CHECKOUT / "README.md").read_text().partition("$ dunnage deploy")
    with Origins(tmp_path, cluster) as origins:
        origins.add_chart(chart("shop", "2.1.0", origins.add_image("shop", "2.1"), replicas=0))
        mirrored = (
            f'dunnage() {{ command dunnage "$@" --provider-mirror {programs.provider_mirror}; }}'
        )
        follow(user.with_env(**origins.env), f"{connected}```", first=mirrored)
    deploying, remove, rest = f"```console\n{deploy}{rest}".partition("$ dunnage remove")
    follow(user, f"{deploying}```")
    assert cluster.kubectl("get", "configmap", "shop", "-ojsonpath={.data.db}") == "db.internal"
    follow(user, f"```console\n{remove}{rest}")
    assert "shop" not in cluster.kubectl("get", "configmaps")


@SLOW
def test_the_tutorial_and_the_pages_that_use_its_deployment(user):
    most, _, removal = read("tutorial.md").partition("## Remove it")
    printed = follow(user, most, read("operating.md"), read("troubleshooting.md"), removal)
    password = printed["dunnage output hello identity password --show-sensitive"].strip()
    assert len(password) == 20
    assert sum(password in each for each in printed.values()) == 1
    assert list((user.cwd / "hello/www").iterdir()) == []


@SLOW
def test_crossing_an_air_gap(user):
    write(user.cwd, files(read("tutorial.md").partition("## Upgrade it")[0]))
    follow(user.with_env(COSIGN_PASSWORD="secret"), read("air-gap.md"))
    (update,) = user.cwd.glob("media/*differential*")
    assert update.stat().st_size < 10_000
    assert (user.cwd / "www/index.html").exists()


@SLOW
def test_a_pipeline(user, programs):
    programs.require(CONFTEST)
    follow(user, read("pipelines.md"))
    assert "terraform_data.bucket" in (user.cwd / "comment.md").read_text()


@SLOW
def test_coming_from_zarf(user):
    placed = {"name": "site", "required": True, "files": [{"source": "a.txt", "target": "b.txt"}]}
    write(user.cwd, {"zarf.yaml": package(placed, name="shop"), "a.txt": "hello\n"})
    follow(user, read("from-zarf.md"))
    assert (user.cwd / "b.txt").read_text() == "hello\n"


@SLOW
def test_coming_from_terragrunt(user, programs):
    programs.require(TERRAGRUNT)
    include = 'include "root" { path = find_in_parent_folders("root.hcl") }\n'
    code = """
        variable "given" {}
        resource "terraform_data" "it" { input = var.given }
        output "id" { value = terraform_data.it.id }
    """
    tree = {
        "root.hcl": 'inputs = { given = "north" }\n',
        "live/network/terragrunt.hcl": include,
        "live/network/main.tf": code,
        "live/app/terragrunt.hcl": include + 'dependency "network" {\n'
        '  config_path = "../network"\n}\n'
        "inputs = { given = dependency.network.outputs.id }\n",
        "live/app/main.tf": code,
    }
    write(user.cwd / "infra", tree)
    user = user.with_env(PATH=f"{user.env['PATH']}{os.pathsep}{programs.bin}")
    by_hand = "(cd infra/live && terragrunt run --all --non-interactive apply)"
    follow(user, read("terragrunt.md"), first=by_hand)


@SLOW
def test_writing_a_plugin(user, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    aside = f'pip() {{ python -m pip "$@" --no-index --no-build-isolation --target {site}; }}'
    reader = user.with_env(PYTHONPATH=site, PYTEST_ADDOPTS=None)
    follow(reader, read("plugins.md"), first=aside)


def test_every_page_with_steps_is_followed():
    here = Path(__file__).read_text()
    names = [page.name for page in (CHECKOUT / "docs").glob("*.md")]
    assert [name for name in names if any(steps(read(name))) and f'"{name}"' not in here] == []


def commands_in(text):
    """Each command, and whether it is whole. A sentence may name one without its arguments."""
    for language, body in blocks(text):
        for line in body.replace("\\\n", " ").splitlines():
            if language != "text" and (
                found := re.search(r"(?:^ *|\$ |\$\(|&& |=\S* )(dunnage .*)", line)
            ):
                yield found[1], True
    for span in re.findall(r"`([^`]+)`", prose(text)):
        if span.startswith("dunnage "):
            yield span.replace("\\|", "|"), False


def arguments_of(command):
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    return [*takewhile(lambda word: word.strip("|&;()<>"), words)][1:]


DEPLOYMENT_FILES = dict.fromkeys(("dev.yaml", "prod.yaml"), "package: a.tar.zst\nname: a")


def is_deployment_file(body):
    return body.startswith(tuple(f"# {name}" for name in DEPLOYMENT_FILES))


def test_every_deployment_file_passes_the_schema(tmp_path):
    for_editors = Draft202012Validator(deployment_file_schema())
    bodies = (body for page in PAGES for _, body in blocks(page.read_text()))
    found = [each for each in bodies if is_deployment_file(each)]
    assert found
    for body in found:
        file = write(tmp_path, {"file.yaml": body}) / "file.yaml"
        for_editors.validate(read_deployment_file(file).document.data)


def test_every_command_parses(monkeypatch, tmp_path):
    write(tmp_path, {"password.txt": "what --set-file reads", **DEPLOYMENT_FILES})
    write(tmp_path, {"bundle/deployment.yaml": "name: bundle"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STATE_PASSPHRASE", "what --set-env reads")
    monkeypatch.setattr(click.Command, "invoke", lambda *_: None)
    found = [(page, *each) for page in PAGES for each in commands_in(page.read_text())]
    refused = []
    for page, command, whole in found:
        try:
            command_line.main(arguments_of(command), "dunnage", standalone_mode=False)
        except (click.MissingParameter, click.exceptions.NoArgsIsHelpError) as error:
            refused += [f"{page.name}: {command}: {error}"] * whole
        except (click.ClickException, DunnageError) as error:
            refused.append(f"{page.name}: {command}: {error}")
    assert len(found) > 150
    assert refused == []


def definitions_in(page):
    """Those that show only some keys, or only some components, are made whole."""
    rest = package({"name": "a"})
    for language, body in blocks(page.read_text()):
        if language != "yaml" or re.search(r"^    (motd|ansible):", body, re.MULTILINE):
            continue  # a plugin's kind is checked where it is installed
        if is_deployment_file(body):
            continue
        text = "components:\n" * body.startswith("- name:") + body.replace('"…"', f'"{"a" * 64}"')
        shown = parse_document(text, page.name).data or {}
        if "components" in shown or "engine" in shown:
            text += "".join(f"{key}: {rest[key]}\n" for key in rest if key not in shown)
            yield parse_document(text, page.name)


def test_every_definition_passes_the_schema():
    for_editors = Draft202012Validator(json.loads(read("reference/dunnage.schema.json")))
    found = [document for page in PAGES for document in definitions_in(page)]
    assert len(found) > 20
    for document in found:
        for_editors.validate(document.data)
        if not any("import" in each for each in document.data["components"]):
            parse_definition(document, blocks=block_models())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_to_its_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page.read_text())
        ):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_symptoms_are_what_dunnage_says():
    said = "".join(path.read_text() for path in (CHECKOUT / "src").rglob("*.py"))
    symptoms = re.findall(r"^\| `([^`]+)` \|", read("troubleshooting.md"), re.MULTILINE)
    assert symptoms
    assert [each for each in symptoms if each not in said] == []


def test_a_test_runs_every_example():
    folders = {*EXAMPLES.glob("*/"), *EXAMPLES.glob("plugins/*/")} - {EXAMPLES / "plugins"}
    assert folders == {EXAMPLES / name for name in RUN_BY}
    for name, test in RUN_BY.items():
        assert f'"{Path(name).name}"' in Path(__file__).with_name(test).read_text()
