"""Code that downloads while it runs, deployed with no route out after its origins are gone."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.bed.cli import root, wait_until, write
from tests.bed.git import commit_all
from tests.bed.origins import CHARTS, FILES, HELM_PROVIDERS, REGISTRY, Origins, chart
from tests.bed.programs import HELM_PROVIDER, HTTP, TERRAGRUNT
from tests.chaos.linux import children, command_line
from tests.e2e import test_jobs
from tests.e2e.roots import addresses

pytestmark = pytest.mark.slow
jobs = test_jobs.jobs

NODE = "10.244.0.1"
ADDONS = f"""
variable "namespace" {{}}
variable "pinned" {{}}

locals {{
  defaults = {{ db = "db.${{var.namespace}}", create_namespace = true }}
  web      = merge(local.defaults, {{ repository = "https://{CHARTS}", version = var.pinned }})
}}

resource "helm_release" "web" {{
  name             = "web"
  namespace        = var.namespace
  create_namespace = local.web.create_namespace
  repository       = local.web.repository
  chart            = "web"
  version          = local.web.version
  values           = [yamlencode({{ db = local.web.db }})]
}}

resource "helm_release" "agent" {{
  name       = var.namespace
  namespace  = "kube-system"
  repository = "oci://{REGISTRY}/charts"
  chart      = "agent"
  version    = "0.3.0"
  set        = [{{ name = "db", value = upper(local.web.db) }}]
}}
"""
SETTINGS = f"""
data "http" "settings" {{ url = "https://{FILES}/settings.json?for=demo" }}
output "zone" {{ value = jsondecode(data.http.settings.response_body).zone }}
"""


def uses_addons(module_url, namespace, version):
    """With no version, Helm takes the latest."""
    return f"""
    module "addons" {{
      source    = "git::{module_url}?ref=v1"
      namespace = "{namespace}"
      pinned    = {json.dumps(version)}
    }}
    """


@pytest.fixture
def addons(tmp_path, programs):
    """The address of a module that installs a chart from each kind of repository."""
    programs.require(HELM_PROVIDER, HTTP)
    return commit_all(write(tmp_path / "addons", {"main.tf": ADDONS}))


def test_releases_run_bundled_images_and_drift_upgrade_and_go(
    prepared, addons, project, tmp_path, shared_cache
):
    name, pods = prepared.namespace(), prepared.new_namespace()
    cli = prepared.cli(tmp_path, DUNNAGE_CACHE=shared_cache, KUBE_CONFIG_PATH=prepared.kubeconfig)
    archives = []
    with Origins(tmp_path, prepared) as origins:
        images = [origins.add_image(each, name) for each in ("web", "agent")]
        origins.add_oci_chart(chart("agent", "0.3.0", images[1]))
        origins.add_file("settings.json", '{"zone": "north"}')
        for version in ("1.0.0", "1.1.0"):
            origins.add_chart(chart("web", version, images[0]))
            files = {
                "addons/main.tf": uses_addons(addons, name, version),
                "addons/providers.tf": HELM_PROVIDERS,
                "settings/main.tf": SETTINGS,
            }
            in_a_pod = {"namespace": pods, "image": prepared.kit}
            components = [root("addons", {"passEnv": ["KUBE_*"]}, images=images)]
            components += [root("settings", runner=in_a_pod)] * len(archives)
            source = project(*components, files=files, version=version)
            update = [f"--differential={each}" for each in archives]
            archives.append(cli.with_env(**origins.env).json("create", source, *update)["path"])

    def get(namespace, *what):
        return json.loads(prepared.kubectl("get", "-n", namespace, "-ojson", *what))

    cli("deploy", archives[0], "--confirm")
    for namespace, app in ((name, "web"), ("kube-system", name)):  # the webhook skips the second
        [pod] = get(namespace, "pods", f"--selector=app={app}")["items"]
        assert pod["status"]["phase"] == "Running"
        assert re.match(
            rf"127\.0\.0\.1:\d+/\w+:{name}-zarf-", pod["spec"]["containers"][0]["image"]
        )
    assert get("kube-system", "configmap", name)["data"]["db"] == f"DB.{name.upper()}"
    assert cli.json("drift", "demo")["status"] == "in-sync"

    prepared.helm("uninstall", "web", "-n", name)
    assert "module.addons.helm_release.web" in cli("drift", "demo", code=2).out

    cli("deploy", archives[1], "--confirm")
    assert get(name, "configmap", "web")["data"] == {"db": f"db.{name}", "version": "1.1.0"}
    assert cli.json("output", "demo", "settings") == {"zone": "north"}

    cli("remove", "demo", "--confirm")
    assert name not in prepared.helm("list", "--all-namespaces")
    assert "zarf-dunnage-" not in prepared.kubectl("get", "mutatingwebhookconfigurations")
    prepared.kubectl("delete", "namespace", name, pods, "--wait=false")


def test_state_from_a_connected_apply_plans_no_change(
    cluster, addons, project, programs, tmp_path, shared_cache
):
    # By the node's own address, so that the Kubernetes API too is reached through the proxy.
    config = cluster.kubeconfig.read_text().replace("//127.0.0.1:", f"//{NODE}:")
    name, kubeconfig = cluster.namespace(), write(tmp_path, {"config": config}) / "config"
    cli = cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache, KUBE_CONFIG_PATH=kubeconfig)
    files = {
        "addons/main.tf": uses_addons(addons, name, None),
        "addons/settings.tf": SETTINGS,
        "addons/providers.tf": HELM_PROVIDERS,
    }
    with Origins(tmp_path, cluster) as origins:
        origins.add_chart(chart("web", "1.0.0"))
        origins.add_chart(chart("web", "1.2.0"))
        origins.add_oci_chart(chart("agent", "0.3.0"))
        origins.add_file("settings.json", '{"zone": "north"}')
        connected, estate = (
            cli.with_env(**origins.env, NO_PROXY=NODE),
            write(tmp_path / "estate", files) / "addons",
        )
        for command in (f"init -plugin-dir={programs.provider_mirror}", "apply -auto-approve"):
            connected.finish(connected.spawn("tofu", f"-chdir={estate}", *command.split()))
        source = project(root("addons", {"passEnv": ["KUBE_*"]}), files=files)
        archive = connected.json("create", source)["path"]
    # Helm would fail on this repository of the account's, as its index is not cached.
    repositories = {"repositories": [{"name": "old", "url": "https://old.example.org"}]}
    write(Path.home(), {".config/helm/repositories.yaml": repositories})

    cli("state", "import", "demo", "addons", estate / "terraform.tfstate")
    assert cli.json("deploy", archive, "--confirm")["total"] == {}
    assert "No changes" in cli("exec", "demo", "addons", "--", "plan").out

    def timeless(state):
        """Only times differ, and the headers in which the server gives its time and name."""
        state = re.sub(r'"(first_deployed|last_deployed)": ?\d+', r'"\1": 0', state)
        settings, *_ = resources = json.loads(state)["resources"]
        for header in ("Date", "Server"):
            settings["instances"][0]["attributes"]["response_headers"].pop(header, None)
        return resources

    cli("remove", "demo", "--confirm")
    assert cli.json("deploy", archive, "--confirm")["total"] == {"create": 2}
    ours = timeless(cli("exec", "demo", "addons", "--", "state", "pull").out)
    assert ours == timeless((estate / "terraform.tfstate").read_text())

    cluster.helm("uninstall", name, "-n", "kube-system")
    cluster.kubectl("delete", "namespace", name, "--wait=false")


def test_a_terragrunt_unit_and_its_hook_get_their_downloads(
    cluster, project, programs, tmp_path, shared_cache
):
    programs.require(HELM_PROVIDER, TERRAGRUNT)
    name, users_proxy = cluster.namespace(), "http://proxy.example.org:3128"
    cli = cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache, KUBE_CONFIG_PATH=cluster.kubeconfig)
    files = {
        "live/web/providers.tf": HELM_PROVIDERS,
        "live/web/main.tf": f"""
            variable "proxy" {{}}
            variable "chart_version" {{}}
            resource "helm_release" "web" {{
              name       = "{name}"
              repository = "https://{CHARTS}"
              chart      = "web"
              version    = var.chart_version
              set        = [{{ name = "db", value = var.proxy }}]
            }}
        """,
        "live/web/terragrunt.hcl": f"""
            terraform {{
              after_hook "notes" {{
                commands = ["apply"]
                execute  = ["curl", "-fsSo", "{tmp_path}/notes", "https://{FILES}/notes"]
              }}
            }}
            inputs = {{ chart_version = "1.0.0", proxy = get_env("HTTPS_PROXY", "none") }}
        """,
    }
    block = {"source": "live", "passEnv": ["KUBE_*"]}
    with Origins(tmp_path, cluster) as origins:
        origins.add_chart(chart("web", "1.0.0", "example.org/web:1", replicas=0))
        origins.add_file("notes", "read me")
        source = project({"name": "live", "required": True, "terragrunt": block}, files=files)
        archive = cli.with_env(**origins.env).json("create", source)["path"]

    # The code gets the user's own proxy, which nothing here needs to reach.
    cli = cli.with_env(HTTPS_PROXY=users_proxy, NO_PROXY="*")
    said = cli("deploy", archive, "--confirm").err
    assert "helm_release.web needs the image example.org/web:1, which the package lacks" in said
    assert cluster.kubectl("get", "configmap", name, "-ojsonpath={.data.db}") == users_proxy
    assert (tmp_path / "notes").read_text() == "read me"

    newer = cli.with_env(TF_VAR_chart_version="2.0.0")
    said = newer("plan", archive, "--pass-env=TF_VAR_chart_version", code=1).err
    assert f'- {{chart: web, repository: "https://{CHARTS}", version: "2.0.0"}}' in said
    assert cli.json("remove", "demo", "--confirm")["total"] == {"delete": 1}


def test_a_controllers_job_serves_downloads(jobs, cli, project, programs, tmp_path):
    programs.require(HTTP)
    jobs.spec = {"outputs": {"secretName": "out"}}
    with Origins(tmp_path) as origins:
        origins.add_file("settings.json", '{"zone": "north"}')
        source = project(root("app"), files={"app/main.tf": SETTINGS})
        jobs.publish(cli.with_env(**origins.env), source)
        [listed] = cli.json("inspect", *tmp_path.glob("*.tar.zst"))["downloads"]
        assert listed["source"] == f"https://{FILES}/settings.json"

    jobs("deploy", "applied")
    assert jobs.secret("out") == {"app.zone": "north"}


def script(folder):
    """Waits for the file `open`, and only then downloads. It ignores a failure."""
    return f"""
    resource "terraform_data" "tool" {{
      triggers_replace = [data.http.settings.response_body]
      provisioner "local-exec" {{
        command = <<-SH
          echo "$HTTPS_PROXY" | tee {folder}/proxy && touch {folder}/waiting
          while [ -d {folder} ] && [ ! -e {folder}/open ]; do sleep 0.05; done
          curl -fsS https://{FILES}/tool >> {folder}/tools
          if [ -e {folder}/more ]; then sh {folder}/more || true; fi
        SH
      }}
    }}
    """


def test_a_killed_run_loses_nothing_and_what_is_lacking_or_altered_is_refused(
    cli, offline, project, ship, programs, tmp_path, monkeypatch
):
    programs.require(HTTP)
    folder, archives = offline.cwd, []
    with Origins(tmp_path) as origins, monkeypatch.context() as patch:
        for name, value in origins.env.items():
            patch.setenv(name, value)
        for version, zone in (("1.0.0", "north"), ("2.0.0", "south")):
            origins.add_file("settings.json", json.dumps({"zone": zone}))
            origins.add_file("tool", f"tool for {zone}\n")
            files = {"app/main.tf": SETTINGS, "app/tool.tf": script(folder)}
            archives.append(ship(project(root("app"), files=files, version=version)))

    process = offline.start("deploy", archives[0], "--confirm")
    wait_until(lambda: (folder / "waiting").exists() or process.poll() is not None, "it waits")
    [proxy] = (each for each in children(process.pid) if "proxy" in command_line(each)[-1])
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (folder / "open").touch()
    wait_until(lambda: not command_line(proxy), "the proxy ends with the engine")
    assert (folder / "tools").read_text() == "tool for north\n"
    assert offline.json("deploy", archives[0], "--confirm")["total"] == {}
    assert addresses(offline, "demo", "app") == ["terraform_data.tool"]

    # The code is the same, and only the downloads have changed.
    (folder / "more").write_text(f"curl -s https://{FILES}/plugin.zip")
    said = offline("deploy", archives[1], "--confirm", "--allow-destroy", code=1).text
    assert f"the package lacks https://{FILES}/plugin.zip" in said
    assert f"- url: https://{FILES}/plugin.zip" in said
    assert offline.json("output", "demo", "app") == {"zone": "south"}
    password = re.search(r":(\w+)@", (folder / "proxy").read_text())[1].encode()
    stored = [each for each in (folder / "state").rglob("*") if each.is_file()]
    small = (each for each in stored if each.stat().st_size < 1 << 20)
    assert password not in b"".join([said.encode(), *map(Path.read_bytes, small)])

    (folder / "more").unlink()
    offline("rollback", "demo", "--confirm", "--allow-destroy")
    assert (folder / "tools").read_text().splitlines()[1:] == ["tool for south", "tool for north"]

    blobs = (folder / "state" / "content" / "sha256").iterdir()
    [tool] = (e for e in blobs if e.stat().st_size < 100 and e.read_text() == "tool for north\n")
    tool.chmod(0o600)
    tool.write_text("tool for thief\n")
    said = offline("deploy", archives[0], "--confirm", code=1).err
    assert f"https://{FILES}/tool has been altered" in said
