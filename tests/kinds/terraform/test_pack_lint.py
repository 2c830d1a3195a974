import pytest

from dunnage.hcl.module_address import redact, root_address
from tests.kinds.terraform.packing_bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def about(linted, words):
    (problem,) = [problem for problem in linted.problems if words in problem.summary]
    return problem


def test_a_sound_root_gives_its_outputs(bench):
    bench.write(
        {
            "root/main.tf": b'\xef\xbb\xbfoutput "b" {\r\n  value = ###ZARF_VAR_N###\r\n}\r\n',
            "root/more.tf.json": '{"output": {"a": {"value": 1}}}',
            "root/.#main.tf": "an editor's leavings",
        }
    )
    linted = bench.lint()
    assert (linted.problems, linted.outputs) == ((), ("a", "b"))


@pytest.mark.parametrize(("engine", "outputs"), [("opentofu", ("tofu",)), ("terraform", ("tf",))])
def test_a_tofu_file_hides_its_twin_from_opentofu_alone(tmp_path, engine, outputs):
    bench = Bench(tmp_path, engine)
    bench.write({f"root/a.{name}": f'output "{name}" {{ value = 1 }}' for name in ("tf", "tofu")})
    assert bench.lint().outputs == outputs


def test_every_problem_comes_at_once_with_its_place(bench):
    bench.write(
        {
            "root/main.tf": """
                variable "region" {}
                module "net" {
                  source = "../modules/netwrok"
                }
                module "dns" {
                  source = "../modules/dns"
                }
                terraform {
                  required_providers {
                    null = { version = "newest" }
                  }
                }
            """,
            "modules/network/main.tf": "",
            "modules/dns/main.tf": 'locals {\n  a = "open\n}\n',
        }
    )
    linted = bench.lint(
        component={"inputs": {"regoin": "x"}},
        varFiles=["prod.tfvars"],
        include=["nothing/*.txt", "absent"],
        workspaceFiles=[{"target": "a", "source": "gone"}, {"target": "yq", "tool": "yq"}],
        backend={"config": {"bucket": "b"}},
        retry={"errors": ["fine", "(open"]},
    )
    assert str(about(linted, "no such directory").location) == "root/main.tf:3"
    assert about(linted, "no such directory").remedy == "Did you mean 'network'?"
    assert str(about(linted, "not valid HCL").location) == "modules/dns/main.tf:2"
    assert str(about(linted, "version constraint").location) == "root/main.tf:10"
    assert about(linted, "no variable 'regoin'").remedy == "Did you mean 'region'?"
    for words, text in {
        "no variable": "regoin",
        "prod.tfvars does not exist": "prod.tfvars",
        "matches nothing": "nothing/*.txt",
        "absent does not exist": "absent",
        "gone does not exist": "source: gone",
        "no tool 'yq'": "tool: yq",
        "no type": "backend",
        "not a regular expression": "(open",
    }.items():
        assert text in about(linted, words).location.text
    assert {problem.severity for problem in linted.problems} == {"error"}


@pytest.mark.parametrize(
    ("files", "source", "words"),
    [
        ({"network/a.tf": ""}, "netwrk", "Did you mean 'network'?"),
        ({"live/prod/vpc/a.tf": ""}, "live/prod/vcp", "does not exist"),
        ({"root/a.tf": ""}, "root/a.tf", "is a file"),
        ({"root/prod/a.tf": ""}, "root", "have some: prod"),
        ({"root/a.tf": "", ".dunnageignore": "root/"}, "root", ".dunnageignore lists it"),
        ({"root/a.tf": "", ".dunnageignore": "a\n!\n"}, "root", ".dunnageignore:2"),
        ({"root/a.tf": "a = 1".encode("utf-16")}, "root", "Save it as UTF-8"),
        ({"root/a.tf.json": '{\n"a": }'}, "root", "a.tf.json:2: this is not valid JSON"),
        ({"root/a.tf": 'module "m" { source = "./" }'}, "root", "calling itself"),
        ({"root/a.tf.json": b"\xef\xbb\xbf{}"}, "root", "byte-order mark"),
        ({"root/a.tf": 'module "m" {}'}, "root", "has no source"),
        ({"root/a.tf": 'module "m" { source = "###ZARF_VAR_S###" }'}, "root", "not known until"),
        ({"root/a.tf": 'output "o" {}\noutput "o" {}'}, "root", "The first is at root/a.tf:1"),
        ({"root/a.tf": "", "root/.terraform.lock.hcl": 'provider "x" {}'}, "root", "a version"),
    ],
)
def test_one_fault_gives_one_error(bench, files, source, words):
    bench.write(files)
    (problem,) = bench.lint(source=source).problems
    assert words in str(problem)
    assert problem.location


def test_a_broken_variables_file_is_not_quoted(bench):
    bench.write({"root/a.tf": 'variable "key" {}', "root/terraform.tfvars": 'key = "a" hunter2'})
    (problem,) = bench.lint().problems
    assert str(problem.location) == "root/terraform.tfvars:1"
    assert "hunter2" not in repr(problem)


def test_only_a_variable_that_nothing_supplies_is_warned_about(bench):
    names = ("input", "auto", "listed", "env", "passed_on", "zarf", "overridden", "lonely")
    bench.write(
        {
            "root/main.tf": "".join(f'variable "{name}" {{}}\n' for name in names),
            "root/a_override.tf": 'variable "overridden" { default = null }',
            "root/x.auto.tfvars.json": '{"auto": 1}',
            "prod.tfvars": "listed = 1",
        }
    )
    (problem,) = bench.lint(
        component={"inputs": {"input": 1}},
        package={"variables": [{"name": "ZARF"}]},
        varFiles=["prod.tfvars"],
        env={"TF_VAR_env": "1"},
        passEnv=["TF_VAR_passed*"],
    ).problems
    assert "'lonely'" in problem.summary
    assert (problem.severity, str(problem.location)) == ("warning", "root/main.tf:8")


def test_an_address_is_not_looked_into(bench):
    linted = bench.lint(source="git::https://127.0.0.1:1/x.git", include=["absent"])
    assert [problem.summary for problem in linted.problems] == ["absent does not exist"]
    assert linted.outputs is None


def test_code_that_will_want_the_internet(bench):
    bench.write(
        {
            "root/main.tf": """
                resource "null_resource" "a" {
                  provisioner "local-exec" {
                    command = <<-EOT
                      echo "curl comes next"
                      curl -H "Token: hunter2" ${var.url}
                      ${path.module}/../common/install.sh
                    EOT
                  }
                  provisioner "remote-exec" {
                    inline = ["apt-get install -y jq"]
                  }
                }
                data "external" "b" {
                  program = ["sh", "-c", "git clone $URL"]
                }
                data "http" "c" { url = "https://example.org" }
                resource "helm_release" "d" { chart = "https://example.org/d.tgz" }
                resource "helm_release" "e" { chart = "./chart" }
                resource "aws_instance" "f" { user_data = file("boot.sh") }
            """,
            "root/boot.sh": "wget https://example.org/x",
            "common/install.sh": '#!/bin/sh\n# wget is below\n. "$(dirname "$0")/lib.sh"\n',
            "common/lib.sh": "#\npip3 install -q yq\n",
            "offline.sh": "#!/bin/sh\n",
        }
    )
    problems = bench.lint().problems
    assert {problem.severity for problem in problems} == {"warning"}
    assert sorted(str(problem.location) for problem in problems) == [
        "common/lib.sh:2",
        *(f"root/main.tf:{line}" for line in (13, 2)),
    ]
    assert "hunter2" not in repr(problems)
    stand_in = [{"source": "offline.sh", "target": "../common/install.sh"}]
    assert len(bench.lint(workspaceFiles=stand_in).problems) == 2


def test_reading_what_is_never_packed_is_warned_about(bench):
    bench.write(
        {
            "root/main.tf": """
                data "terraform_remote_state" "a" { config = { path = "../a/terraform.tfstate" } }
                output "key" { value = file("${path.module}/key.pem") }
            """,
            "root/key.pem": "",
            ".dunnageignore": "*.pem",
        }
    )
    linted = bench.lint()
    assert about(linted, "is state").location.line == 1
    assert about(linted, "root/key.pem, which is not packed").location.line == 2


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("git::https://me:p/w@h.example/r.git//a?ref=v1", "git::https://h.example/r.git//a?ref=v1"),
        ("git::https://token@h.example/r.git", "git::https://h.example/r.git"),
        ("git::ssh://git@h.example/r?sshkey=abc&ref=v1", "git::ssh://git@h.example/r?ref=v1"),
        ("https://h.example:8443/a@b.zip?X-Amz-Signature=abc", "https://h.example:8443/a@b.zip"),
        ("git@h.example:o/r.git", "git@h.example:o/r.git"),
    ],
)
def test_credentials_leave_an_address(tmp_path, address, shown):
    assert redact(address) == shown
    assert root_address(address, None, tmp_path) == address
