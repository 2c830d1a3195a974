"""`generate` on a `terraform` component."""

import stat

import pytest

from tests.bed.cli import root, write

pytestmark = pytest.mark.slow

AWKWARD = 'a "quote", a \\, ${var.x}, %{ if y }, ###ZARF_VAR_X###\nEOT\n  and a last $'
DEFINITION = """
kind: ZarfPackageConfig
metadata: {name: demo, version: 1.0.0}
engine: {name: ENGINE}
providerMirrors: [MIRROR]
x-shared: &shared
  path: shared.tf
  contents: |
    provider "null" {}
    resource "null_resource" "marker" {}
    # For ${{ values.text }}
    locals {
      quoted = "<${{ values.text }}>"
      whole  = ${{ values.text }}
      typed  = ${{ values.site }}
      count  = ${{ values.site.size }} + 1
      plain  = "$${local.count} $${{ a = 1 }.a}"
      here   = <<-EOT
        ${{ values.text }}
      EOT
    }
components:
  - name: one
    required: true
    terraform:
      source: one
      generate:
        - *shared
        - path: more.tf.json
          contents: '{"locals": {"json": [${{ values.nested }}, "<${{ values.text }}>"]}}'
        - {path: site.auto.tfvars, contents: "region = ${{ values.site.region }}"}
  - name: two
    required: true
    terraform:
      source: two
      generate:
        - *shared
        - {path: from.tf, contents: 'output "got" { value = ${{ outputs.one.id }} }'}
"""
ONE = """
variable "region" { type = string }
output "id" { value = null_resource.marker.id }
output "all" {
  value = [
    local.quoted, local.whole, local.here, local.json, local.typed, local.count, local.plain,
    var.region,
  ]
}
"""


def test_one_block_serves_many_roots_with_layered_values(
    tmp_path, programs, ship, offline, engine_name
):
    definition = DEFINITION.replace("ENGINE", engine_name)
    definition = definition.replace("MIRROR", str(programs.provider_mirror))
    files = {"dunnage.yaml": definition, "one/main.tf": ONE, "two/main.tf": "# all generated\n"}
    archive = ship(write(tmp_path / "src", files))
    site = {"region": "none", "project": "none", "size": 1, "zones": ["a"], "open": False}
    write(
        offline.cwd,
        {
            "common.yaml": {"text": AWKWARD, "nested": {AWKWARD: [AWKWARD, 1]}, "site": site},
            "region.yaml": {"site": {"region": "north", "size": 2, "zones": ["b", "c"]}},
            "project.yaml": {"site": {"project": "007", "size": 3}},
        },
    )
    layers = [flag for name in ("common", "region", "project") for flag in ("-v", f"{name}.yaml")]
    offline("deploy", archive, "--confirm", *layers)

    outputs = offline.json("output", "demo", "one")
    assert outputs["all"] == [
        f"<{AWKWARD}>",
        AWKWARD,
        f"{AWKWARD}\n",
        [{AWKWARD: [AWKWARD, 1]}, f"<{AWKWARD}>"],
        {"region": "north", "project": "007", "size": 3, "zones": ["b", "c"], "open": False},
        4,
        "${local.count} 1",
        "north",
    ]
    assert offline.json("output", "demo", "two") == {"got": outputs["id"]}
    written = list((offline.cwd / "state" / "workspaces").rglob("shared.tf"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in written] == [0o600, 0o600]
    offline("remove", "demo", "--confirm")


def test_a_generated_file_replaces_only_when_told_and_goes_with_its_key(project, cli):
    files = {"app/main.tf": 'output "by" { value = "the module" }\n'}
    main = {"path": "main.tf", "contents": 'output "by" { value = "generate" }\n'}
    extra = {"path": "extra.tf", "contents": 'output "extra" { value = 1 }\n'}

    refused = cli("create", project(root("app", {"generate": [main]}), files=files), code=1)
    assert "the generated main.tf would replace app/main.tf" in refused.text

    generate = [main | {"overwrite": True}, extra]
    cli("deploy", project(root("app", {"generate": generate}), files=files), "--confirm")
    assert cli.json("output", "demo", "app") == {"by": "generate", "extra": 1}

    cli("deploy", project(root("app"), files=files), "--confirm")
    assert cli.json("output", "demo", "app") == {"by": "the module"}


def test_a_generated_backend_is_followed_when_its_value_changes(project, cli, tmp_path):
    contents = 'terraform {\n  backend "local" {\n    path = "${{ vars.STATE }}"\n  }\n}\n'
    source = project(
        root("app", {"generate": [{"path": "backend.tf", "contents": contents}]}),
        variables=[{"name": "STATE"}],
        files={"app/main.tf": 'resource "terraform_data" "this" {}\n'},
    )
    cli("deploy", source, "--confirm", "--set", f"STATE={tmp_path}/first.tfstate")
    moved = cli("deploy", source, "--confirm", "--set", f"STATE={tmp_path}/second.tfstate")
    assert "copied its state" in moved.text
    assert "terraform_data" in (tmp_path / "second.tfstate").read_text()


def test_problems_are_found_at_their_lines_in_the_definition(tmp_path, cli):
    def definition(*lines):
        text = """\
kind: ZarfPackageConfig
metadata: {name: demo}
variables: [{name: WORD, sensitive: true}]
components:
  - name: app
    required: true
    terraform:
      source: app
      generate:
        - path: made.tf
          contents: |
"""
        text += "".join(f"            {line}\n" for line in lines)
        return write(tmp_path / "src", {"dunnage.yaml": text, "app/main.tf": "# empty\n"})

    source = definition(
        "locals {",
        '  a = "${{ vars.WORD }}"',
        "  b = var.x_${{ deployment.name }}",
        '  c = "###ZARF_VAR_WORD###"',
        "  ${{ values.code }}",
        "}",
    )
    problems = cli.json("lint", source, code=1)["problems"]
    found = {each["location"]["line"]: (each["severity"], each["summary"]) for each in problems}
    code = "stands where code is expected, and a value never becomes code"
    assert found == {
        13: ("warning", "the sensitive vars.WORD would be written into made.tf"),
        14: ("error", f"deployment.name {code}"),
        15: ("error", "###ZARF_VAR_WORD### is not filled in a generated file"),
        16: ("error", f"values.code {code}"),
    }
    assert "dunnage.yaml:13" in cli("lint", definition("locals {", "  a = = 1", "}"), code=1).text

    source = definition("locals {", '  a = nothing("${{ vars.WORD }}")', "}")
    failed = cli("plan", source, "--set", "WORD=hunter2-hunter2", code=1).text
    assert "dunnage.yaml:13" in failed
    assert "unknown function" in failed
    assert "hunter2" not in failed
