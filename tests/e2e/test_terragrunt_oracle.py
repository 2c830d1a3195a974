"""Trees that must do under dunnage what they do under `terragrunt run --all`."""

import hashlib

import pytest

from tests.bed.programs import OLDER_TERRAGRUNTS, TERRAGRUNT
from tests.bed.terragrunt import MODULE, Oracle, hook

pytestmark = pytest.mark.slow


@pytest.fixture
def oracle(project, ship, offline, programs):
    def start(files, *, pin=TERRAGRUNT, passed=None, **keys):
        """`passed` is the environment of both, of which `create` knows nothing."""
        program = (programs.beside(pin) / "terragrunt").resolve()
        block = {"source": "live", "passEnv": ["EVENTS", *(passed or ())], **keys}
        if pin != TERRAGRUNT:
            digest = hashlib.sha256(program.read_bytes()).hexdigest()
            block["binary"] = {"source": str(program), "shasum": digest}
        component = {"name": "tree", "required": True, "terragrunt": block}
        source = project(component, files={"module/main.tf": MODULE, **files})
        env = keys.get("env", {}) | (passed or {})
        return Oracle(offline, program, programs.engine("opentofu"), source, ship, env)

    return start


def unit(name, text="", *, value='"default"', terraform="", module="../../module"):
    config = f'terraform {{\nsource = "{module}"\n{terraform}}}\n{text}\n'
    inputs = f'inputs = {{ name = "{name}", value = {value} }}\n'
    return {f"live/{name}/terragrunt.hcl": config + inputs}


def block(header, **attributes):
    return "\n".join([f"{header} {{", *(f"{k} = {v}" for k, v in attributes.items()), "}\n"])


def exclude(condition, action, **more):
    return block("exclude", **{"if": condition}, actions=f'["{action}"]', **more)


def dependency(name, **more):
    return block(f'dependency "{name}"', config_path=f'"../{name}"', **more)


def test_terragrunt_chooses_the_units_and_their_order(oracle):
    chosen = block('dependency "chosen"', config_path='"../${get_env("AFTER", "retired")}"')
    flagged = block('feature "off"', default="false") + dependency("helper", skip_outputs="true")
    files = {
        "live/.terragrunt-excludes": "retired\n",
        "live/.terragrunt-filters": "!./parked\n",
        **unit("retired"),
        **unit("parked"),
        **unit("helper"),
        **unit(
            "flagged", flagged + exclude("feature.off.value", "all", exclude_dependencies="true")
        ),
        **unit("kept", exclude("true", "destroy"), value='"of kept"'),
        **unit("zone", exclude("false", "all")),
        **unit("vault", "prevent_destroy = true\n" + dependency("zone")),
        **unit("app", chosen, value="dependency.chosen.outputs.value"),
    }
    both = oracle(files, passed={"TG_FEATURE": "off=true", "AFTER": "kept", "TF_INPUT": "0"})
    applied = both.apply(ordered=[("kept", "app"), ("zone", "vault")], outputs_of=["app"])
    assert sorted(applied.events) == ["app", "kept", "vault", "zone"]
    assert applied.outputs == {"app": {"value": "of kept"}}
    assert "tree/retired (Terragrunt excludes it from apply)" in " ".join(applied.text.split())

    assert both.destroy().events == {"app": ["destroy"]}
    assert sorted(both.dunnage.json("output", "demo", "tree")) == ["kept", "vault", "zone"]


def test_inputs_are_those_that_apply_sees(oracle):
    only_plan = {
        "mock_outputs": '{ value = "mock", gap = "mock" }',
        "mock_outputs_merge_strategy_with_state": '"shallow"',
        "mock_outputs_allowed_terraform_commands": '["init", "plan"]',
    }
    generate = block(
        'generate "seen"',
        path='"seen.tf"',
        if_exists='"overwrite"',
        contents=r'"output \"seen\" { value = \"${try(dependency.gaps.outputs.gap, "-")}\" }"',
    )
    arguments = "".join(
        block(
            f'extra_arguments "{each}"',
            commands=f'["{each}"]',
            arguments=f'["-var", "name={each}"]',
        )
        for each in ("plan", "apply")
    )
    seen = """[
        try(dependency.gaps.outputs.gap, null), dependency.gaps.outputs.set,
        dependency.bare.outputs, dependency.unread.outputs.value, get_terraform_command(),
    ]"""
    needs = dependency("gaps", **only_plan) + dependency("bare", mock_outputs='{ zone = "shared" }')
    needs += block(
        'dependency "unread"',
        config_path='"../gaps"',
        skip_outputs="true",
        mock_outputs='{ value = "skipped" }',
    )
    files = {
        "live/bare/terragrunt.hcl": "inputs = { odd-name = 1 }",
        "live/bare/main.tf": 'variable "odd-name" {}\nresource "terraform_data" "it" {}\n',
        **unit("gaps", value="null"),
        "live/gaps/gap.tf": 'output "gap" { value = null }\noutput "set" { value = 1 }\n',
        **unit(
            "user",
            needs + generate,
            value=seen,
            terraform=arguments + hook("after_hook", "user", ["plan"]),
        ),
    }
    both = oracle(files)
    assert both.apply().events == {
        "gaps": ["create null"],
        "apply": ['create [null,1,{"zone":"shared"},"skipped","apply"]'],
    }
    assert both.dunnage.json("output", "demo", "tree/user")["seen"] == "-"
    assert not both.dunnage.json("plan", both.archive)["hasChanges"]


def test_hooks_build_files_and_errors_blocks_act_on_apply(oracle):
    def failing(name, script):
        provisioner = block('provisioner "local-exec"', command=f'"{script}"')
        body = f"depends_on = [terraform_data.it]\n{provisioner}"
        return {f"live/{name}/fail.tf": f'resource "terraform_data" "fails" {{\n{body}}}\n'}

    bundle = 'resource "terraform_data" "bundle" { input = filesha256("bundle.bin") }\n'
    build = "date +%s%N >bundle.bin"
    retry = block(
        'retry "busy"', retryable_errors='[".*is busy.*"]', max_attempts=2, sleep_interval_sec=0
    )
    ignore = block('ignore "known"', ignorable_errors='[".*is known.*"]')
    both_commands = ["apply", "destroy"]
    files = {
        **unit("both", terraform=hook("before_hook", "both", ["plan", *both_commands], build)),
        "live/both/bundle.tf": bundle,
        **unit(
            "late",
            terraform=hook("before_hook", "late", both_commands, build)
            + hook("after_hook", "late", both_commands),
        ),
        "live/late/bundle.tf": bundle,
        **unit(
            "flaky",
            f"errors {{\n{retry}}}",
            terraform=hook("error_hook", "flaky", ["apply"], on_errors=[".*"]),
        ),
        **failing("flaky", "test -e tried || { touch tried; echo it is busy; exit 1; }"),
        "live/empty/main.tf": "",
        "live/empty/terragrunt.hcl": f"terraform {{\n{hook('before_hook', 'empty', ['destroy'])}}}",
        **unit("known", f"errors {{\n{ignore}}}"),
        **failing("known", "echo it is known; exit 1"),
    }
    both = oracle(files)
    both.dunnage("plan", both.archive)
    assert not both.dunnage.env["EVENTS"].exists()
    applied = both.apply()
    assert applied.events["late"] == ["before_hook apply", "create default", "after_hook apply"]
    assert applied.events["flaky"] == ["create default", "error_hook apply"]
    assert "the unit's `errors` block ignores that" in applied.text
    assert sorted(both.destroy().events) == ["both", "empty", "flaky", "known", "late"]


def test_early_hooks_and_a_variable_that_destroy_lacks(oracle):
    def early(command):
        execute = f'["sh", "-c", "echo lone {command} >>$EVENTS"]'
        return block(f'after_hook "{command}"', commands=f'["{command}"]', execute=execute)

    hooks = "".join(map(early, ("terragrunt-read-config", "init-from-module")))
    given = {"commands": '["plan", "apply"]', "env_vars": '{ TF_VAR_name = "lone" }'}
    settings = hooks + block('extra_arguments "name"', **given)
    files = {"live/lone/main.tf": MODULE, "live/lone/terragrunt.hcl": f"terraform {{\n{settings}}}"}
    both = oracle(files)
    assert both.apply().events["lone"] == [
        "terragrunt-read-config",
        "init-from-module",
        "create default",
    ]
    refused = both.destroy(code=1)
    assert "destroy" not in refused.events["lone"]
    assert "--pass-env" in refused.text
    given = both.dunnage.with_env(TF_VAR_name="lone")
    given("remove", "demo", "--confirm", "--pass-env", "TF_VAR_name")
    assert "lone destroy" in given.env["EVENTS"].read_text()


def test_a_local_backend_is_where_its_variable_puts_it(oracle, tmp_path):
    backend = 'variable "state" {}\nterraform {\nbackend "local" { path = var.state }\n}\n'
    config = f'inputs = {{ name = "lone", state = "{tmp_path}/state/lone.tfstate" }}'
    both = oracle({"live/lone/main.tf": MODULE + backend, "live/lone/terragrunt.hcl": config})
    both.run_all("apply")
    assert not both.dunnage.json("plan", both.archive)["hasChanges"]


def test_a_stack_wires_its_units_with_autoinclude(oracle):
    def member(name, after=None):
        wired = block('dependency "it"', config_path=f"unit.{after}.path") if after else ""
        value = "dependency.it.outputs.value" if after else '"of net"'
        added = f'autoinclude {{\n{wired}inputs = {{ name = "{name}", value = {value} }}\n}}\n'
        return f'unit "{name}" {{\nsource = "../module"\npath = "{name}"\n{added}}}\n'

    stack = member("net") + member("db", after="net") + member("app", after="db")
    files = {"live/terragrunt.stack.hcl": stack, "module/terragrunt.hcl": ""}
    # The second experiment lists the queue as 1.1 does.
    both = oracle(files, env={"TG_EXPERIMENT": "stack-dependencies,dag-queue-display"})
    assert both.apply(ordered=[("net", "db"), ("db", "app")]).events["app"] == ["create of net"]
    assert len(both.destroy(ordered=[("app", "db"), ("db", "net")]).events) == 3


@pytest.mark.parametrize("pin", OLDER_TERRAGRUNTS)
def test_an_older_terragrunt_runs_with_its_own_commands(oracle, pin):
    hooks = hook("after_hook", "app", ["apply", "destroy"])
    value = "dependency.net.inputs.value" if "0.67" in pin else "dependency.net.outputs.value"
    files = {
        **unit("net", value='"of net"'),
        **unit("app", dependency("net"), value=value, terraform=hooks),
        **unit("idle", 'skip = get_env("IDLE", "no") == "yes"'),
    }
    both = oracle(files, pin=pin, passed={"IDLE": "yes"})
    applied = both.apply(ordered=[("net", "app")], outputs_of=["app"])
    assert applied.events == {
        "net": ["create of net"],
        "app": ["create of net", "after_hook apply"],
    }
    assert sorted(both.destroy(ordered=[("app", "net")]).events) == ["app", "net"]


def test_a_unit_with_only_outputs_is_destroyed_by_the_engine(oracle):
    """So its destroy fails here, for want of a variable that only `apply` is given."""
    arguments = block('extra_arguments "only"', commands='["apply"]', arguments='["-var=size=1"]')
    both = oracle(
        {
            "live/bare/terragrunt.hcl": f"terraform {{\n{arguments}}}\n",
            "live/bare/main.tf": 'variable "size" {}\noutput "size" { value = var.size }\n',
        }
    )
    assert both.apply(outputs_of=["bare"]).outputs == {"bare": {"size": "1"}}
    both.run_all("destroy", code=1)
    assert "size" in both.dunnage("remove", "demo", "--confirm", code=1).text
