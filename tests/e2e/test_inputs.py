import hashlib
import os
from pathlib import Path

import pytest

from tests.bed.cli import root, write
from tests.e2e.roots import ECHO

pytestmark = pytest.mark.slow

AWKWARD = 'a "quote" $(id) ${x} %{y} ${{ vars.X }} ###ZARF_VAR_X### \\n\né\x1b[2J'


def echoing(**types):
    return "".join(
        f'variable "{name}" {{ {kind} }}\noutput "{name}" {{ value = var.{name} }}\n'
        for name, kind in types.items()
    )


def test_values_arrive_whole_and_typed(engine_name, project, cli, tmp_path):
    big = "x" * 3_000_000
    values = {"deep": {"list": [1, None, {"k.k": True}], "big": big, "version": "1.10"}}
    code = echoing(
        whole="", part="", text="", nothing='default = "unused"', awkward="",
        zones="type = list(string)", sizes="type = map(number)", count_="type = number",
    )  # fmt: skip
    inputs = {
        "whole": "${{ values.deep }}",
        "part": '${{ values.deep.list[2]["k.k"] }}',
        "text": "${{ values.deep.list }} and $${{ this }}",
        "nothing": None,
        "awkward": "${{ vars.AWKWARD }}",
        "zones": '["a", "b"]',
    }
    source = project(
        root("a", inputs=inputs),
        root("b", inputs={"value": ["${{ outputs.a.awkward }}", "${{ outputs.a.nothing }}"]}),
        files={"a/main.tf": code, "b/main.tf": ECHO, "values.yaml": {"deep": {"version": "0"}}},
        variables=[{"name": "AWKWARD"}, {"name": "X", "default": "expanded"}],
        values={"files": ["values.yaml"]},
        engine=engine_name,
    )
    write(tmp_path, {"site.yaml": values})
    flags = ["--set", f"AWKWARD={AWKWARD}", "--set", "SIZES={a = 1}", "--set", "COUNT_=3"]
    done = cli("deploy", source, "-c", "--values", "site.yaml", *flags)
    assert "\x1b" not in done.text
    assert cli.json("output", "demo", "a") == {
        "whole": values["deep"],
        "part": True,
        "text": '[1, null, {"k.k": true}] and ${{ this }}',
        "nothing": None,
        "awkward": AWKWARD,
        "zones": ["a", "b"],
        "sizes": {"a": 1},
        "count_": 3,
    }
    assert cli.json("output", "demo", "b")["value"] == [AWKWARD, None]


def test_precedence(engine_name, project, cli):
    names = ["input", "varfile", "tfvars", "env", "zarf", "default"]

    def assigning(winner):
        return "".join(f'{n} = "{winner}"\n' for n in names[: names.index(winner) + 1])

    block = {"varFiles": ["prod.tfvars"], "env": {f"TF_VAR_{name}": "env" for name in names[:4]}}
    source = project(
        root("a", block, inputs={"input": "input"}),
        files={
            "a/main.tf": echoing(**dict.fromkeys(names, 'default = "default"')),
            "a/prod.tfvars": assigning("varfile"),
            "a/terraform.tfvars": assigning("tfvars"),
        },
        variables=[{"name": name.upper(), "default": "zarf"} for name in names[:5]],
        engine=engine_name,
    )
    cli.with_env(TF_VAR_default="ambient")("deploy", source, "-c")
    assert cli.json("output", "demo", "a") == {name: name for name in names}


def test_zarf_tokens_in_code(project, cli):
    code = 'output "x" { value = "###ZARF_VAR_X###/###ZARF_CONST_C###" }'
    source = project(root("a"), files={"a/main.tf": code}, constants=[{"name": "C", "value": "c"}])
    assert "a/main.tf:1" in cli("plan", source, code=1).err
    for value in ("first", AWKWARD):
        cli("deploy", source, "-c", "--set", f"X={value}")
        assert cli.json("output", "demo", "a") == {"x": f"{value}/c"}


def test_the_environment_is_closed(project, cli, tmp_path):
    def dumping(name):
        dump = f'command = "env > {tmp_path}/{name}; helper >> {tmp_path}/{name}"'
        return f"""resource "terraform_data" "this" {{
          provisioner "local-exec" {{ {dump} }}
          provisioner "local-exec" {{
            when = destroy
            {dump}
          }}
        }}"""

    script = "#!/bin/sh\necho TOOL=carried\n"
    tool = {
        "name": "helper",
        "source": "h.sh",
        "shasum": hashlib.sha256(script.encode()).hexdigest(),
    }
    source = project(
        root("a", {"passEnv": ["OS_*"], "env": {"SET": "${{ deployment.name }}"}}),
        root("b"),
        files={"a/main.tf": dumping("a"), "b/main.tf": dumping("b"), "h.sh": script},
        tools=[tool],
    )
    long_tmpdir = tmp_path / ("t" * 120)
    shell = cli.with_env(AWS_PROFILE="p", OS_CLOUD="c", MY_TOKEN="passed-credential", OTHER="o")
    done = shell("deploy", source, "-c", "--pass-env", "b:MY_TOKEN", "--tmpdir", long_tmpdir)
    assert "withheld from a: AWS_PROFILE." in done.out
    assert "withheld from b: AWS_PROFILE, OS_CLOUD." in done.out

    def seen(name):
        found = dict(line.split("=", 1) for line in (tmp_path / name).read_text().splitlines())
        names = ("AWS_PROFILE", "OS_CLOUD", "MY_TOKEN", "OTHER", "SET", "TOOL")
        return {key: found[key] for key in names if key in found}, Path(found["TMPDIR"])

    assert seen("a")[0] == {"OS_CLOUD": "c", "SET": "demo", "TOOL": "carried"}
    variables, tmpdir = seen("b")
    assert variables == {"MY_TOKEN": "passed-credential", "TOOL": "carried"}
    assert (tmpdir.resolve(), len(str(tmpdir)) < 70) == (long_tmpdir, True)
    tmpdir.unlink()
    kept = (each for each in Path(os.environ["DUNNAGE_HOME"]).rglob("*.json*"))
    assert not any(b"passed-credential" in each.read_bytes() for each in kept)

    cli.with_env(MY_TOKEN="a-newer-one")("remove", "demo", "-c")
    assert seen("b")[0]["MY_TOKEN"] == "a-newer-one"


def test_a_secret_stays_out_of_sight_where_the_engine_would_show_it(
    engine_name, project, cli, tmp_path
):
    careless = f"""
    variable "value" {{}}
    variable "fail" {{ default = false }}
    resource "terraform_data" "this" {{
      input            = "user:${{var.value}}"
      triggers_replace = var.fail
      provisioner "local-exec" {{
        environment = {{ V = var.value }}
        command     = <<-SH
          cat /proc/[0-9]*/cmdline > {tmp_path}/arguments
          echo "$V"; printf %s "$V" | base64; ${{var.fail ? "false" : "true"}}
        SH
      }}
    }}
    output "url" {{ value = "https://u:${{var.value}}@host" }}
    """
    source = project(
        root("a", inputs={"value": "${{ vars.PASSWORD }}"}),
        root("b", inputs={"value": "${{ outputs.a.url }}"}),
        files={"a/main.tf": careless, "b/main.tf": ECHO},
        variables=[{"name": "PASSWORD", "sensitive": True, "type": "file"}],
        engine=engine_name,
    )
    secrets = {"old": "0ld-s3cret<&>", "new": "n3w-s3cret<&>"}
    write(tmp_path, secrets)
    shown = [
        cli("deploy", source, "-c", "--set", "PASSWORD=old"),
        cli("plan", source, "--set", "PASSWORD=new", "--json"),
        cli("status", "demo", "--json"),
        cli("output", "demo", "b"),
        cli("output", "demo", "a", "url", code=1),
        cli("deploy", source, "-c", "--json", "--set=PASSWORD=new", "--set=FAIL=true", code=1),
    ]
    home = Path(os.environ["DUNNAGE_HOME"])
    written = [*home.rglob("*.log"), *home.rglob("journal.jsonl"), tmp_path / "arguments"]
    assert len(written) > 4
    for text in [done.text for done in shown] + [each.read_text("latin-1") for each in written]:
        assert "s3cret" not in text
        assert "LXMzY3JldDwm" not in text
    assert secrets["old"] in cli.json("output", "demo", "b", "--show-sensitive")["value"]


def test_secrets_in_structures_and_files_are_masked_too(project, cli, tmp_path):
    code = """
    variable "from_file" { sensitive = true }
    variable "marked" {
      type      = map(string)
      sensitive = true
    }
    variable "converted" { type = map(string) }
    resource "terraform_data" "shown" { input = var.converted }
    resource "local_file" "failing" {
      filename = "/dev/null/${var.from_file}-${var.marked.key}"
      content  = ""
    }
    """
    source = project(
        root("a", inputs={"marked": {"key": "second-s3cret"}}),
        files={"a/main.tf": code, "a/terraform.tfvars": 'from_file = "first-s3cret"'},
        variables=[{"name": "CONVERTED", "sensitive": True}],
    )
    done = cli("deploy", source, "-c", "--set", 'CONVERTED={"key": "third-s3cret"}', code=1)
    assert "local_file.failing" in done.err
    assert "s3cret" not in done.text

    write(tmp_path, {"bad.yaml": "password: @fourth-s3cret"})
    done = cli("plan", source, "--values", "bad.yaml", code=1)
    assert "bad.yaml:1" in done.err
    assert "s3cret" not in done.text
