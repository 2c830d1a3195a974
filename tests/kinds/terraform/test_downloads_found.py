"""What `create` finds that code downloads, and what it decides about each address."""

import pytest

from dunnage import new
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.pack.downloads.chart_versions import matching_version
from dunnage.kinds.terraform.pack.downloads.survey import survey_root
from dunnage.kinds.terraform.pack.lint import read_local_root
from dunnage.kinds.terragrunt.pack.downloads import survey_unit
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import Project
from dunnage.packager.lint import load
from dunnage.packager.settings import BuildSettings
from dunnage.protocol.pack import LintContext
from tests.kinds.terraform.packing_bench import Bench

RUNS = 'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{}" }}\n}}\n'


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def decide(bench, files, *, component=None, package=None, **block):
    bench.write(files)
    settings, *rest = bench.load(block, component, package)
    context = LintContext(*rest)
    code, survey = survey_root(read_local_root(settings, context), settings, context)
    return survey.decide(code)


def script(bench, text, **options):
    files = {"root/main.tf": RUNS.format("../common/get.sh 1.2"), "common/get.sh": text}
    return decide(bench, files, **options)


def addresses(decision):
    return {each.address for each in decision.files}


def charts(decision):
    return {(each.address, each.chart, each.version) for each in decision.charts}


def test_releases_through_modules_loops_and_defaults(bench):
    root = """
        variable "ingress" { default = {} }
        variable "mesh" { default = false }
        variable "dns_version" {}
        variable "logs" { type = bool }
        locals { base = { repository = "https://a.test", version = "1.0.0" } }
        module "versions" { source = "../versions" }
        module "each" {
          source = "../addon"
          for_each = { one = {}, two = { version = "~2.1" }, off = { create = false } }
          config = merge(local.base, { chart = each.key }, each.value)
        }
        module "ingress" {
          source = "../addon"
          config = {
            chart      = try(var.ingress.chart, "ingress")
            repository = coalesce(lookup(var.ingress, "repository", null), "oci://r.test/c/")
            version    = module.versions.ingress
            role       = aws_iam_role.x.arn
          }
        }
        module "mesh" {
          source = "../addon"
          count  = var.mesh ? 1 : 0
          config = { chart = "mesh", repository = "https://a.test", version = aws_x.y.z }
        }
        data "helm_template" "dns" {
          chart   = "oci://r.test/dns"
          version = var.dns_version
        }
        resource "helm_release" "logs" {
          count = var.logs ? 1 : 0
          chart = "https://a.test/logs-1.tgz"
        }
        resource "helm_release" "local" { chart = "${path.module}/chart" }
    """
    addon = """
        variable "config" {}
        resource "helm_release" "this" {
          count      = try(var.config.create, true) ? 1 : 0
          chart      = var.config.chart
          repository = var.config.repository
          version    = var.config.version
        }
    """
    files = {
        "root/main.tf": root,
        "root/chart/Chart.yaml": "name: own",
        "addon/main.tf": addon,
        "versions/main.tf": 'output "ingress" { value = "4.0.1" }',
    }
    variables = [{"name": "DNS", "default": "3.3.0"}, {"name": "LOGS", "default": "false"}]
    inputs = {"dns_version": "${{ vars.DNS }}"}
    found = decide(bench, files, component={"inputs": inputs}, package={"variables": variables})
    assert found.problems == []
    assert charts(found) == {
        ("https://a.test", "one", "1.0.0"),
        ("https://a.test", "two", "~2.1"),
        ("oci://r.test/c/ingress", "", "4.0.1"),
        ("oci://r.test/dns", "", "3.3.0"),
        ("https://a.test/logs-1.tgz", "", ""),  # a deploy may turn it on
    }


def test_each_variable_file_that_a_deploy_may_choose_counts(bench):
    files = {f"root/env/{name}.tfvars": f'v = "{name}"' for name in ("dev", "prod")}
    files["root/main.tf"] = 'variable "v" {}\ndata "http" "a" { url = "https://a.test/${var.v}" }'
    found = decide(bench, files, varFiles=["env/${{ vars.ENV }}.tfvars"])
    assert addresses(found) == {"https://a.test/dev", "https://a.test/prod"}


def test_a_version_that_only_the_deploy_knows_needs_a_choice(bench):
    code = """
        variable "v" {}
        resource "helm_release" "a" {
          repository = "https://me:hunter2@a.test"
          chart      = "web"
          version    = var.v
        }
    """
    files = {"root/main.tf": code}
    [error] = decide(bench, files).problems
    assert (error.severity, str(error.location)) == ("error", "root/main.tf:2")
    assert '- {chart: web, repository: https://a.test/, version: "VERSION"}' in error.remedy
    assert "- live: helm_release.a" in error.remedy
    assert "hunter2" not in repr(error)
    listed = {"chart": "web", "repository": "https://a.test/", "version": "1.0.0"}
    bundled = decide(bench, files, downloads=[listed])
    assert bundled.problems == []
    assert "helm_release.a" in {each.owner for each in bundled.charts}
    live = decide(bench, files, downloads=[{"live": "helm_release.a"}])
    assert (live.problems, live.charts) == ([], [])


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ('url = "https://a.test/crds.yaml"', "bundled"),
        ('url = "https://a.test/x"\nrequest_headers = { Accept = "text/plain" }', "bundled"),
        ('url = "https://${aws_lb.x.dns_name}/healthz"', "live"),
        ('url = "http://169.254.169.254/latest/meta-data/"', "live"),
        ('url = "http://localhost:8080/x"', "live"),
        ('url = "http://app.localhost/x"', "live"),
        ('url = "http://10.0.0.5:8500/v1/kv/zone"', "warning"),
        ('url = "https://[fd00::5]/x"\nca_cert_pem = "PEM"', "warning"),
        ('url = "https://vault.corp.internal/x?token=hunter2"', "warning"),
        ('url = "https://a.test/x"\nmethod = "POST"', "warning"),
        ('url = "https://a.test/${aws_x.y.id}"', "warning"),
        ('url = "https://a.test/healthz"', "error"),
        ('url = "https://checkip.amazonaws.com"', "error"),
        ('url = "https://a.test/${var.unset}"', "error"),
        ('url = "https://a.test/${var.secret}"', "error"),
        ('url = "https://a.test/x?token=hunter2"', "error"),
        ('url = "https://a.test/x"\nrequest_headers = { Authorization = "hunter2" }', "error"),
        ('url = "https://a.test/x"\nca_cert_pem = "PEM"', "error"),
    ],
)
def test_each_sort_of_http_data_source(bench, arguments, verdict):
    variables = 'variable "unset" {}\nvariable "secret" {\ndefault = "hunter2"\nsensitive = true\n}'
    files = {"root/main.tf": f'{variables}\ndata "http" "a" {{\n{arguments}\n}}\n'}
    found = decide(bench, files)
    verdicts = [each.severity for each in found.problems] + ["bundled"] * len(found.files)
    assert (verdicts or ["live"]) == [verdict]
    assert "hunter2" not in repr((found.problems, found.live))
    marked = decide(bench, files, downloads=[{"live": "data.http.a"}])
    assert (marked.problems, marked.files) == ([], [])


def test_a_request_with_credentials_is_bundled_only_by_its_checksum(bench):
    text = '#!/bin/sh\ncurl -u "me:$PASSWORD" -o tool https://a.test/tool\n'
    assert script(bench, text, downloads=[{"url": "https://a.test/tool"}]).undecided
    listed = [{"url": "https://a.test/tool", "shasum": "0" * 64}]
    assert not script(bench, text, downloads=listed).undecided


INSTALLERS = [
    """
    os=$(uname -s | tr '[:upper:]' '[:lower:]')
    case "$(uname -m)" in
      x86_64|amd64) arch=amd64 ;;
      aarch64 | arm64) arch="arm64";;
      *) echo "unknown" >&2; exit 1 ;;
    esac
    [ -x ./yq ] || curl -fsSLo ./yq "https://a.test/v${VERSION:-$1}/yq_${os}_$arch"
    """,
    """
    set -euo pipefail
    . "$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/lib.sh"
    function get { local url="$1"; shift; wget -q -O yq "$url"; }
    if [[ "$OSTYPE" == darwin* ]]; then OS=darwin; elif [ "$(uname)" = Linux ]; then OS=linux; fi
    ARCH=`uname -m | sed -e 's/x86_64/amd64/' -e 's/aarch64/arm64/'`
    cat <<EOF
    curl https://a.test/only-text
    EOF
    if ! command -v yq >/dev/null 2>&1; then
      for try in 1 2 3; do get \\
        "$BASE/v${TAG#v}/yq_${OS}_${ARCH}" && break; done
    fi
    """,
]


@pytest.mark.parametrize("text", INSTALLERS)
def test_an_installer_is_followed_for_each_platform(bench, text):
    bench.write({"common/lib.sh": "BASE=https://a.test\nexport TAG=v1.2 # the newest\n"})
    package = {"platforms": ["linux/amd64", "linux/arm64", "darwin/arm64"]}
    found = script(bench, f"    #!/usr/bin/env bash{text}", package=package)
    assert found.problems == []
    assert addresses(found) == {
        f"https://a.test/v1.2/yq_{each.replace('/', '_')}" for each in package["platforms"]
    }


def test_what_the_definition_supplies_is_not_downloaded(bench):
    package = {"tools": [{"name": "yq", "conda": "go-yq"}]}
    bench.write({"offline.sh": "#!/bin/sh\n", "common/lib.sh": "BASE=https://a.test TAG=1"})
    guarded, on_path = (f"    #!/bin/sh{text}" for text in INSTALLERS)
    tool = [{"target": "yq", "tool": "yq"}]
    stand_in = [{"target": "../common/get.sh", "source": "offline.sh"}]
    assert addresses(script(bench, guarded, package=package))
    assert not addresses(script(bench, guarded, package=package, workspaceFiles=tool))
    assert not addresses(script(bench, guarded, workspaceFiles=stand_in))
    assert not addresses(script(bench, on_path, package=package))


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("x=$(/usr/bin/curl -s https://a.test/x)", "bundled"),
        ("sudo -E timeout 5 kubectl apply -f https://a.test/x", "bundled"),
        ("sh -ec 'wget -qO- https://a.test/x' > x", "bundled"),
        ("get() { curl https://a.test/x; }; get > x", "bundled"),
        ("{ echo; curl https://a.test/x; } > x", "bundled"),
        ("wget https://a.test/x > /dev/null", "bundled"),
        ("{ curl https://a.test/x | tar x; } > /dev/null", "bundled"),
        ("echo > x; curl -fsS https://a.test/deployed", "error"),
        ("curl --netrc -O https://a.test/x", "error"),
        ("curl -H @headers -O https://a.test/x", "error"),
        ('python3 -c \'urlretrieve("https://a.test/x", "x")\'', "bundled"),
        ("until curl -s https://a.test/x; do sleep 1; done", "error"),
        ("curl -s -o /dev/null https://a.test/x", "error"),
        ("curl -O https://a.test/$(git describe)", "error"),
        ("if probe; then v=1; else v=2; fi; curl -O https://a.test/$v", "error"),
        ("curl -d @x https://a.test/x", "warning"),
        ("echo start && wget $URL", "warning"),
        ("kubectl apply -k https://a.test/o/r/config", "warning"),
        ("sudo apt-get -y install curl", "warning"),
        ("python3 -m pip install x", "warning"),
        ("command -v curl >/dev/null; echo curl https://a.test/x", None),
        ("curl http://localhost:8080/ready", None),
        ("pip install --no-index x.whl", None),
        ("git rev-parse HEAD; kubectl apply -f x.yaml; ./my-curl x", None),
        ("f() { f; f; }; f; case ((( ` ${ '", None),
    ],
)
def test_each_sort_of_command(bench, line, verdict):
    found = script(bench, f"#!/bin/sh\n{line}\n")
    verdicts = [each.severity for each in found.problems] + ["bundled"] * len(found.files)
    assert verdicts == [verdict] * bool(verdict)
    assert {str(each.location) for each in (*found.problems, *found.files)} <= {"common/get.sh:2"}
    assert not script(bench, f"#!/bin/sh\n{line}\n", downloads=[{"live": "get.sh"}]).problems


def test_a_private_repository_stays_live_unless_it_is_listed(bench):
    code = 'resource "helm_release" "a" {\nrepository = "http://10.0.0.5"\nchart = "web"\n}'
    found = decide(bench, {"root/main.tf": code})
    [warning] = found.problems
    assert (warning.severity, found.charts) == ("warning", [])
    assert "- {chart: web, repository: http://10.0.0.5/}" in warning.remedy
    found = decide(bench, {}, downloads=[{"chart": "web", "repository": "http://10.0.0.5/"}])
    assert (found.problems, found.charts[0].owner) == ([], "helm_release.a")


def test_a_sensitive_value_in_a_path_is_neither_bundled_nor_shown(bench):
    code = """
        variable "key" {
          default   = "hunter/22"
          sensitive = true
        }
        data "http" "a" { url = "https://a.test/${urlencode(var.key)}/x" }
        resource "helm_release" "a" {
          repository = "https://a.test/${var.key}/charts"
          chart      = "web"
        }
        resource "helm_release" "b" {
          repository = "https://a.test/charts?key=${var.key}"
          chart      = "web"
        }
    """
    found = decide(bench, {"root/main.tf": code})
    assert [each.severity for each in found.problems] == ["error"] * 2
    assert "hunter" not in repr(found.problems)
    assert [each.owner for each in (*found.files, *found.charts)] == ["helm_release.b"]


def test_git_gets_through_to_a_host_with_downloads_and_an_unknown_address_opens_none(bench):
    text = 'git clone https://me:hunter2@a.test/o/r.git\ncurl -d x "https://$HOST"\n'
    assert script(bench, text).live == ["https://a.test/o/r.git"]


def test_an_external_program_prints_what_it_downloads(bench):
    code = 'data "external" "a" { program = ["curl", "https://a.test/x"] }'
    assert addresses(decide(bench, {"root/main.tf": code})) == {"https://a.test/x"}


@pytest.mark.parametrize(
    ("rest", "is_bundled"),
    [
        ("lifecycle {\npostcondition { condition = self.status_code == 200 }\n}\n}", False),
        ('}\noutput "up" { value = data.http.a.status_code }', False),
        ('}\noutput "a" { value = [data.http.a.status_code, data.http.a.response_body] }', True),
        (
            "lifecycle {\npostcondition { condition = self.status_code == 200 }\n}\n}\n"
            'output "a" { value = data.http.a }',
            True,
        ),
    ],
)
def test_reading_only_the_status_is_a_health_check(bench, rest, is_bundled):
    found = decide(bench, {"root/main.tf": f'data "http" "a" {{\nurl = "https://a.test"\n{rest}'})
    assert (len(found.files), len(found.undecided)) == (is_bundled, not is_bundled)


def test_what_a_provider_cannot_get_from_the_package_is_warned_of(bench):
    code = """
        resource "helm_release" "a" { chart = "bitnami/redis" }
        data "http" "b" { url = "http://127.0.0.1:1/x" }
    """
    found = decide(bench, {"root/main.tf": code}, downloads=[{"url": "http://127.0.0.1:1/x"}])
    added, loopback = (each.summary for each in found.problems)
    assert "only `helm repo add` gives" in added
    assert loopback == "data.http.b will not get the bundled copy of http://127.0.0.1:1/x"


def test_helm_in_a_script(bench):
    text = "helm repo add r https://a.test\nhelm upgrade -i -n x web r/web --version 1.0 --wait\n"
    assert charts(script(bench, text)) == {("https://a.test", "web", "1.0")}


def test_a_units_inputs_and_hooks(bench):
    definition = """
        kind: ZarfPackageConfig
        metadata: {name: demo}
        components:
          - {name: tree, terragrunt: {source: live}}
    """
    unit = """
        include "root" { path = find_in_parent_folders("root.hcl") }
        terraform {
          source = "../../module"
          before_hook "tool" {
            commands = ["apply"]
            execute  = ["bash", "${get_terragrunt_dir()}/get.sh", "2"]
          }
        }
        inputs = { chart_version = "1.0.0" }
    """
    module = """
        variable "repository" {}
        variable "chart_version" { default = "0.1.0" }
        resource "helm_release" "a" {
          chart      = "web"
          repository = var.repository
          version    = var.chart_version
        }
    """
    bench.write(
        {
            "dunnage.yaml": definition,
            "live/root.hcl": 'inputs = { repository = "https://a.test" }',
            "live/app/terragrunt.hcl": unit,
            "live/app/get.sh": 'curl -O "https://a.test/tool-$1"',
            "module/main.tf": module,
        }
    )
    loaded = load(bench.folder, BuildSettings.of({}))
    context = LintContext(loaded, loaded.package.components[0])
    project = Project(loaded.blocks["tree"]["terragrunt"], context)
    code, survey = survey_unit(project, UnitModule(project, project.units[0]))
    found = survey.decide(code)
    assert charts(found) == {("https://a.test", "web", "1.0.0")}
    assert addresses(found) == {"https://a.test/tool-2"}


def test_new_drafts_the_list(bench):
    code = """
        variable "v" {}
        data "http" "up" { url = "https://a.test/healthz" }
        data "http" "crds" { url = "https://a.test/${var.v}/crds.yaml" }
    """
    bench.write({"main.tf": code})
    started = new(bench.folder)
    text = started.path.read_text()
    assert "      downloads:\n" in text
    assert "        - live: https://a.test/healthz\n" in text
    assert "        # - url: https://a.test/*/crds.yaml\n" in text
    assert [each.location.line for each in started.problems if each.severity == "error"] == [3]


@pytest.mark.parametrize(
    "entry",
    [
        {},
        {"url": "https://a.test/*"},
        {"url": "https://a.test/x", "live": "x"},
        {"chart": "web"},
        {"live": "x", "version": "1"},
        {"url": "https://a.test/${{ vars.X }}"},
    ],
)
def test_a_wrong_entry_is_refused(bench, entry):
    with pytest.raises(DunnageError):
        bench.load({"downloads": [entry]})


VERSIONS = ["0.0.3", "0.2.3", "0.2.9", "v1.2.0", "1.2.7", "1.9.0", "2.0.0-rc.1", "2.0.0", "3.0.0-a"]


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    {
        "": "2.0.0",
        ">0.0.0-0": "3.0.0-a",
        "1.2.0": "v1.2.0",
        "1.2": "1.2.7",
        "1.x": "1.9.0",
        "~1.2.1": "1.2.7",
        "~> 1": "1.9.0",
        "^0.2.3": "0.2.9",
        "^0.0.3": "0.0.3",
        ">= 1.2, < 2": "1.9.0",
        "<=1.2": "1.2.7",
        ">1.9 <2": None,
        "0.1 - 1.2.0 || 0.0.3": "v1.2.0",
        "!=2.x": "1.9.0",
    }.items(),
)
def test_a_range_resolves_as_in_helm(wanted, chosen):
    assert matching_version(wanted, VERSIONS) == chosen
