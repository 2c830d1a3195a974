"""What `explain` says is compared with what the real engine then gets."""

import json
from pathlib import Path

import pytest

from tests.bed.cli import package, root, write
from tests.bed.programs import OPENSTACK, TERRAGRUNT

pytestmark = pytest.mark.slow

MASK = "(sensitive)"
LAYERS = ("inputs", "file", "auto", "tfvars", "env", "passed", "set", "declared", "default")


def by_name(settings):
    return {each["name"]: each for each in settings}


def nodes(explanation):
    return {each["node"]: each for each in explanation["nodes"]}


def values(settings):
    return {each["name"]: each["source"] and each["source"]["value"] for each in settings}


def place(source):
    return source["location"] and "{file}:{line}".format(**source["location"])


def assigning(layer):
    """Each variable is set by the layer of its name, and by all weaker ones."""
    return dict.fromkeys(LAYERS[: LAYERS.index(layer) + 1], f"from-{layer}")


def tfvars(layer):
    return "".join(f'{name} = "{value}"\n' for name, value in assigning(layer).items())


def echoing(*names):
    return 'output "all" {\n value = {' + ", ".join(f"{n} = var.{n}" for n in names) + "}\n}\n"


def test_it_tells_what_the_engine_gets(project, ship, offline, engine_name):
    names = (*LAYERS, "ports", "size", "kept", "region", "late")
    code = "".join(f'variable "{name}" {{ default = "from-default" }}\n' for name in LAYERS)
    code += f"""
        variable "ports" {{ type = list(number) }}
        variable "size" {{ type = number }}
        variable "kept" {{
          default  = "fallback"
          nullable = false
        }}
        variable "region" {{}}
        variable "late" {{}}
        variable "key" {{
          default   = "old-k3y-value"
          sensitive = true
        }}
        resource "terraform_data" "it" {{
          provisioner "local-exec" {{ command = "env -0 > {offline.cwd}/seen" }}
        }}
    """
    first = """
        resource "terraform_data" "it" { input = "made" }
        output "value" { value = terraform_data.it.output }
    """
    env = {f"TF_VAR_{name}": value for name, value in assigning("env").items()}
    inputs = {
        "inputs": "from-inputs",
        "kept": None,
        "region": "${{ values.region }}",
        "late": "${{ outputs.first.value }}",
    }
    source = project(
        root("first"),
        root(
            "app",
            {
                "varFiles": ["prod.tfvars"],
                "env": env | {"TF_DATA_DIR": "elsewhere", "LATE": "${{ outputs.first.value }}"},
                "passEnv": ["TF_VAR_*", "OS_PASSWORD"],
            },
            inputs=inputs,
        ),
        {
            "name": "hooks",
            "required": True,
            "inputs": {"LATE": "${{ outputs.first.value }}"},
            "actions": {"onDeploy": {"after": [{"cmd": "true"}]}},
        },
        variables=[{"name": n.upper(), "default": v} for n, v in assigning("declared").items()],
        engine=engine_name,
        files={
            "first/main.tf": first,
            "app/main.tf": code + echoing(*names),
            "prod.tfvars": tfvars("file"),
            "app/b.auto.tfvars.json": json.dumps(assigning("auto")),
            "app/terraform.tfvars": tfvars("tfvars"),
        },
    )
    write(offline.cwd, {"common.yaml": "region: a", "project.yaml": "other: 1\nregion: b"})
    passed = {f"TF_VAR_{name}": value for name, value in assigning("passed").items()}
    far = offline.with_env(**passed, OS_PASSWORD="pw", OS_CLOUD="other", TF_VAR_size="3")
    given = assigning("set") | {"ports": "[80, 443]", "key": "new-k3y-value"}
    flags = [ship(source), "-v", "common.yaml", "-v", "project.yaml"]
    flags += (f"--set={name}={value}" for name, value in given.items())

    done = far("explain", *flags, "--json")
    assert not list(Path(far.env["DUNNAGE_HOME"]).rglob("*"))
    app = nodes(done.json)["app"]
    settings = by_name(app["inputs"])
    chain = [settings["inputs"]["source"], *settings["inputs"]["overrode"]]
    assert [each["value"] for each in chain] == [f"from-{layer}" for layer in LAYERS]
    assert [place(chain[n]) for n in (1, 3, 8)] == [
        "prod.tfvars:1",
        "app/terraform.tfvars:1",
        "app/main.tf:1",
    ]
    [region] = settings["region"]["source"]["uses"]
    assert [place(region["source"]), *map(place, region["overrode"])] == [
        "project.yaml:2",
        "common.yaml:1",
    ]
    assert "until first is applied" in settings["late"]["source"]["waiting"]
    assert app["withheld"] == ["OS_CLOUD"]
    assert not app["problems"]
    text = far("explain", *flags).out
    assert "k3y" not in done.text + text
    assert "overrides" in text
    assert "outputs.first.value is not known until first is applied" in text

    # A flag that can have no effect is a mistake. A config file may serve other packages too.
    assert "--set TFVARS would have no effect" in far("deploy", *flags, "--confirm", code=1).err
    write(offline.cwd, {"zarf-config.yaml": {"package": {"deploy": {"set": given}}}})
    others = [each for each in flags if not each.startswith("--set=")]
    far.finish(far.start("deploy", *others, "--confirm"))  # a fork would add to the environment
    after = nodes(far.json("explain", *flags))
    told = values(after["app"]["inputs"])
    assert told.pop("key") == MASK
    assert told == far.json("output", "demo", "app")["all"]
    assert values(after["hooks"]["inputs"])["LATE"] == "made"
    assert values(after["hooks"]["inputs"])["KEY"] == MASK
    seen = dict(e.split("=", 1) for e in (far.cwd / "seen").read_text().split("\0") if e)
    told = {k: v for k, v in values(after["app"]["environment"]).items() if v is not None}
    assert told.keys() == seen.keys() - {"PWD", "OLDPWD", "SHLVL", "_"}
    differing = {name for name in told if told[name] != seen[name]}
    assert differing - {"TMPDIR"} == {"PATH", "TF_CLI_CONFIG_FILE", "OS_PASSWORD"}


def test_generated_files_providers_and_backend(project, cli, programs):
    programs.require(OPENSTACK)
    generated = """provider "openstack" {
  auth_url  = "https://keystone.example.org"
  tenant_id = "${{ vars.TENANT }}"
  region    = "${{ outputs.first.value }}"
  user_name = "${{ vars.USER }}"
  password  = "typed-in"
  key       = upper(var.pem)
}
"""
    code = """
        terraform {
          required_providers {
            openstack = { source = "hashicorp/openstack" }
          }
          backend "s3" {
            bucket = "own"
            key    = "app.tfstate"
          }
        }
        variable "pem" { sensitive = true }
        variable "unset" {}
        variable "absent" {}
    """
    block = {
        "generate": [{"path": "provider.tf", "contents": generated}],
        "backend": {"config": {"bucket": "${{ deployment.name }}", "secret_key": "abc"}},
        "env": {"HTTPS_PROXY": "http://me:letmein@127.0.0.1:1"},
    }
    source = project(
        root("first"),
        root("app", block, inputs={"pem": "hidden-pem", "unset": "${{ vars.UNSET }}"}),
        variables=[
            {"name": "TENANT", "default": "blue"},
            {"name": "UNSET"},
            {"name": "USER", "default": "us${er}name", "sensitive": True},
        ],
        files={"first/main.tf": 'output "value" { value = 1 }', "app/main.tf": code},
    )
    done = cli("explain", source, "--json")
    for secret in ("typed-in", "hidden-pem", "letmein", '"abc"', "{er}name"):
        assert secret not in done.out.lower()
    app = nodes(done.json)["app"]
    [file], [provider] = app["generated"], app["providers"]
    assert 'tenant_id = "blue"' in file["text"]
    assert "until first is applied" in file["waiting"]
    assert values(provider["settings"]) == {
        "auth_url": "https://keystone.example.org",
        "tenant_id": "blue",
        "region": None,
        **dict.fromkeys(("user_name", "password", "key"), MASK),
    }
    location = by_name(provider["settings"])["tenant_id"]["source"]["location"]
    assert "tenant_id" in (source / "dunnage.yaml").read_text().split("\n")[location["line"] - 1]
    backend = app["backend"]["settings"]
    assert values(backend) == {"bucket": "demo", "key": "app.tfstate", "secret_key": MASK}
    assert [place(each) for each in by_name(backend)["bucket"]["overrode"]] == ["app/main.tf:6"]
    assert [each["summary"] for each in app["problems"]] == [
        "the variable UNSET has no value",
        "the required variable 'absent' has no value",
    ]
    [target] = app["targets"]
    assert (target["place"]["project"], target["computed"]) == ("blue", ["region"])
    passing = cli.with_env(OS_CLOUD="other")("explain", source, "--pass-env", "OS_CLOUD")
    assert "OS_CLOUD would override the provider block" in passing.out


def test_charts_and_nested_packages_need_no_cluster(project, cli):
    chart = {"name": "web", "version": "1.0.0", "namespace": "web", "localPath": "chart"}
    setter = {"onDeploy": {"after": [{"cmd": "echo b", "setVariables": [{"name": "COLOUR"}]}]}}
    inner = package(
        {"name": "web", "required": True, "charts": [chart | {"valuesFiles": ["values.yaml"]}]},
        variables=[{"name": "TINT", "default": "grey"}, {"name": "PIN"}],
    )
    inputs = {"TINT": "${{ vars.COLOUR }}", "PIN": "${{ vars.PIN }}"}
    source = project(
        {"name": "ask", "required": True, "actions": setter},
        {"name": "shop", "required": True, "inputs": inputs, "package": {"source": "inner"}},
        variables=[{"name": "PIN", "default": "4711", "sensitive": True}],
        files={
            "inner/zarf.yaml": inner,
            "inner/values.yaml": "a: '###ZARF_VAR_TINT### ###ZARF_VAR_PIN###'",
            "inner/chart/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"},
        },
    )
    web = nodes(cli.json("explain", source))["shop/web"]
    assert values(web["inputs"]) == {"PIN": MASK, "TINT": None}
    tint = by_name(web["inputs"])["TINT"]
    assert "COLOUR is not known until ask" in tint["source"]["waiting"]
    assert [each["value"] for each in tint["overrode"]] == ["grey"]
    assert not web["problems"]


def test_it_tells_what_terragrunt_gives_each_unit(project, ship, offline, programs):
    programs.require(TERRAGRUNT)
    names = ("a", "b", "c", "d", "e", "f", "late", "path", "asked", "tags")
    top = f"""
        locals {{
          zone  = get_env("ZONE", "usual")
          asked = run_cmd("sh", "-c", "touch {offline.cwd}/ran; echo answer")
        }}
        generate "note" {{
          path      = "note.tf"
          if_exists = "overwrite"
          contents  = "# ${{get_env("TEAM")}} ${{get_env("API_TOKEN")}} ${{local.zone}}"
        }}
        inputs = {{
          a = "root", b = "root", c = "root", d = "root", e = "root", f = "root"
          path  = path_relative_to_include()
          asked = local.asked
          tags  = {{ team = get_env("TEAM") }}
        }}
    """
    unit = """
        include "root" {
          path           = find_in_parent_folders("root.hcl")
          merge_strategy = "deep"
        }
        terraform {
          source = "../../modules//app"
          extra_arguments "it" {
            commands           = get_terraform_commands_that_need_vars()
            required_var_files = ["${get_terragrunt_dir()}/../extra.tfvars"]
          }
        }
        dependency "first" {
          config_path  = "../first"
          mock_outputs = { value = "mock" }
        }
        inputs = {
          a = "unit", b = "unit", c = "unit", d = "unit", e = "unit"
          late = dependency.first.outputs.value
          tags = { tier = "app" }
        }
    """
    block = {
        "source": "live",
        "env": {"TEAM": "blue"} | {f"TF_VAR_{name}": "env" for name in "abcd"},
        "passEnv": ["API_TOKEN"],
    }
    source = project(
        {"name": "tree", "required": True, "inputs": {"a": "inputs"}, "terragrunt": block},
        files={
            "live/root.hcl": top,
            "live/extra.tfvars": 'a = "extra"\nb = "extra"',
            "live/app/terragrunt.hcl": unit,
            "live/app/terraform.tfvars": 'a = "own"\nb = "own"\nc = "own"',
            "live/first/terragrunt.hcl": "",
            "live/first/main.tf": 'output "value" { value = "made" }',
            "modules/app/main.tf": "".join(f'variable "{n}" {{}}\n' for n in names[:-1])
            + 'variable "tags" { type = map(string) }\n'
            + echoing(*names),
        },
    )
    far, archive = offline.with_env(API_TOKEN="t0k3n-value", ZONE="withheld"), ship(source)
    done = far("explain", archive, "--json")
    assert "t0k3n" not in done.text
    assert not (far.cwd / "ran").exists()
    app = nodes(done.json)["tree/app"]
    settings = by_name(app["inputs"])
    assert [(each["value"], place(each).split(":")[0]) for each in settings["a"]["overrode"]] == [
        ("extra", "live/extra.tfvars"),
        ("own", "live/app/terraform.tfvars"),
        ("env", "dunnage.yaml"),
        ("unit", "live/app/terragrunt.hcl"),
        ("root", "live/root.hcl"),
    ]
    assert "tree/first are not known" in settings["late"]["source"]["waiting"]
    assert [each["text"] for each in app["generated"]] == [f"# blue {MASK} usual"]
    assert app["withheld"] == ["ZONE"]

    far("deploy", archive, "--confirm")
    told = values(nodes(far.json("explain", archive))["tree/app"]["inputs"])
    assert told.pop("asked") is None
    assert told | {"asked": "answer"} == far.json("output", "demo", "tree/app")["all"]
