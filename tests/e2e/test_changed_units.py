"""`--changed` tells the units of a Terragrunt tree apart, and the charts of a component."""

import pytest

from dunnage.packager.open import open_package
from dunnage.packager.settings import OpenSettings
from tests.bed.cli import root, write
from tests.e2e.test_charts import site  # noqa: F401
from tests.kinds.helm.charts import chart, config_map

pytestmark = pytest.mark.slow

_MODULE = """
    variable "size" { default = 0 }
    resource "terraform_data" "it" { input = var.size }
    output "size" { value = var.size }
"""
_ROOT = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'
_SHARED = _ROOT + 'terraform {\n  source = "../../modules//sized"\n}\n'
_TAKING = 'dependency "net" {\n  config_path = "../net"\n}\n'
_FILES = {
    "live/root.hcl": 'generate "note" {\n  path = "note.tf"\n  if_exists = "overwrite"\n'
    '  contents = "# ${get_env("AWS_REGION", "none")}"\n}\n',
    "modules/sized/main.tf": _MODULE,
    "live/net/terragrunt.hcl": _SHARED + "inputs = { size = 1 }",
    "live/app/terragrunt.hcl": _SHARED + _TAKING + "inputs = dependency.net.outputs",
    "live/dns/terragrunt.hcl": _ROOT,
    "live/dns/main.tf": _MODULE,
}
_TREE = {"name": "t", "required": True, "terragrunt": {"source": "live"}}


def test_an_edit_plans_only_the_units_that_it_reaches(cli, project, tmp_path):
    source = project(_TREE, files=_FILES)

    def deployed(files):
        write(source, files)
        done = cli.json("deploy", source, "--skip-validate", "--changed", "--confirm")
        return {n["node"]: [c["action"] for c in n["changes"]] for n in done["plan"]["nodes"]}

    assert len(deployed({})) == 3
    assert deployed({"live/dns/main.tf": _MODULE.replace("0", "7")}) == {"t/dns": ["update"]}
    resized = {"live/net/terragrunt.hcl": _SHARED + "inputs = { size = 2 }"}
    assert deployed(resized) == {"t/net": ["update"], "t/app": ["update"]}


def test_an_input_from_the_shell_counts_and_a_proxy_does_not(cli, project):
    passed = {"given": ["TF_VAR_size"], "connected": ["AWS_REGION", "NO_PROXY", "SSL_CERT_DIR"]}
    roots = [root(name, {"passEnv": names}, needs=[]) for name, names in passed.items()]
    source = project(*roots, files={f"{name}/main.tf": _MODULE for name in passed})

    def deployed(size):
        shell = cli.with_env(AWS_REGION="eu-west-1", NO_PROXY="127.0.0.1", TF_VAR_size=size)
        done = shell.json("deploy", source, "--skip-validate", "--changed", "--confirm")
        return {n["node"]: [c["action"] for c in n["changes"]] for n in done["plan"]["nodes"]}

    assert deployed("1") == {"given": ["create"], "connected": ["create"]}
    assert deployed("2") == {"given": ["update"]}


def test_which_files_count_for_a_unit(cli, project, tmp_path):
    hook = 'terraform {\n  before_hook "h" {\n commands = ["plan"]\n execute = ["true"]\n }\n}\n'
    reading = 'inputs = read_terragrunt_config("../net/terragrunt.hcl").inputs'
    more = {"live/copy/terragrunt.hcl": _SHARED + reading}
    more |= {"live/hooked/terragrunt.hcl": hook, "live/hooked/main.tf": _MODULE}
    source = project(_TREE, files=_FILES | more)

    def digests(files):
        write(source, files)
        archive = cli.json("create", source, "-o", tmp_path, "--skip-validate", "--skip-sbom")
        return _code_digests(archive["path"])

    def edited(files):
        before, after = known.copy(), digests(files)
        known.update(after)
        return sorted(name for name in before if before[name] != after[name])

    known = digests({})
    assert edited({"live/net/terragrunt.hcl": _SHARED + "inputs = {}"}) == ["copy", "hooked", "net"]
    added = {"live/api/terragrunt.hcl": _ROOT, "live/api/main.tf": _MODULE}
    assert edited(added | {"modules/sized/more.tf": ""}) == ["app", "copy", "hooked", "net"]
    assert edited({"live/dns/data.json": "{}"}) == sorted(known)


def test_one_chart_of_a_component(site):  # noqa: F811
    def deployed(a, b, *flags):
        files = chart({"it.yaml": config_map("a", text=a)}, "a")
        files |= chart({"it.yaml": config_map("b", text=b)}, "b")
        site.define(files, {"charts": [site.chart(name=n, localPath=n) for n in "ab"]})
        return [each["node"] for each in site.deploy("--json", *flags).json["plan"]["nodes"]]

    deployed("one", "one")
    assert deployed("two", "two", "--components", "app/chart:b") == ["app/chart:b"]
    assert [site.get("configmap", name)["data"]["text"] for name in "ab"] == ["one", "two"]
    assert deployed("three", "two", "--changed") == ["app/chart:a"]
    assert [site.get("configmap", name)["data"]["text"] for name in "ab"] == ["three", "two"]


def test_a_template_that_prints_the_definition_follows_it(cli, project, tmp_path):
    def deploy(version):
        def component(name):
            file = {"source": name, "target": str(tmp_path / name), "template": True}
            return {"name": name, "required": True, "files": [file]}

        files = {"printing": "{{ .Pkg.Metadata.Version }}", "plain": "{{ 1 }}"}
        source = project(*map(component, files), files=files, version=version)
        plan = cli.json("deploy", source, "--changed", "--confirm")["plan"]
        return [each["node"] for each in plan["nodes"]]

    deploy("1.0.0")
    assert deploy("2.0.0") == ["printing/files"]
    assert (tmp_path / "printing").read_text().strip() == "2.0.0"


def _code_digests(archive):
    with open_package(archive, OpenSettings()) as package:
        units = package.manifest.components["t"]["terragrunt"].data["units"]
    return {each["name"]: each["codeDigest"] for each in units}
