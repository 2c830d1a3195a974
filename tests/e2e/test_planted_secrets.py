"""A distinct secret by every route, and a search for each in all that dunnage shows or leaves."""

import base64
import hashlib
import json
import threading
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import bcrypt
import httpx
import pytest

from dunnage import host
from dunnage.cli import main
from dunnage.cli.terminal import Terminal
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.pods.diagnose import Ending
from dunnage.controller.manager.client import Actor
from dunnage.controller.manager.status import StatusDraft, record_end
from dunnage.crd.client import read_package
from dunnage.crd.package import PodRun
from dunnage.crd.protocol import JobReport
from dunnage.web.server import PageServer
from tests.bed.cli import Done, package, root, write
from tests.bed.cluster_objects import named
from tests.bed.git import commit_all
from tests.bed.guarded_site import Site
from tests.bed.images import OciRegistry
from tests.bed.sightings import Sightings
from tests.e2e.jobs import Jobs
from tests.kinds.helm.charts import chart, config_map

pytestmark = pytest.mark.slow

TO_THE_ENGINE = ("set", "config", "environment", "file", "values", "env", "passed", "referred")
TO_THE_SECOND = ("output", "action")
TO_THE_SITE = ("state", "repo.git", "chart.git", "kustomization.git", "module.git", "file.txt")
TO_THE_SITE += ("linked.txt", "index", "called.git")
OTHERS = ("chart", "manifest", "registry", "signing", "controller")
ROUTES = (*TO_THE_ENGINE, *TO_THE_SECOND, *TO_THE_SITE, *OTHERS)
# The search is for the core, which no quoting changes. What is around it makes masking harder.
CORE = {each: hashlib.md5(each.encode()).hexdigest()[:24] for each in (*ROUTES, "public")}
SECRET = {each: f'P"<{CORE[each]}>&é${{{{x}} \\' for each in ROUTES}
PUBLIC = CORE["public"]
"""It is no secret, and takes the same ways, to prove that the search reaches each place."""

# Each prints all that it has, as it is, in JSON and inside a longer text in base64.
TELLING = """
resource "terraform_data" "told" {
  input            = local.all
  triggers_replace = [local.all, var.fail == "engine"]
  provisioner "local-exec" {
    environment = merge(local.all, {
      JSON   = jsonencode(local.all)
      BASE64 = base64encode("user:${join("", values(local.all))}")
    })
    command = "printenv JSON; env | tee -a $SEEN; test ${var.fail} != engine"
  }
  lifecycle {
    precondition {
      condition     = var.fail != "plan"
      error_message = "Refused: ${jsonencode(local.all)}"
    }
  }
}
variable "fail" {}
variable "public" {}
output "all" { value = local.all }
output "public" { value = var.public }
"""
FIRST = """
variable "by_set" {}
variable "configured" {}
variable "by_file" {}
variable "passed_token" {}
variable "by_values" { sensitive = true }
variable "folder" {}
module "fetched" { source = "git::MODULE" }
locals {
  all = {
    A = var.by_set, B = var.configured, C = var.by_file, D = var.passed_token
    E = nonsensitive(var.by_values), PUBLIC = var.public
  }
}
output "made" {
  value     = file("${var.folder}/output")
  sensitive = true
}
"""
SECOND = """
variable "made" {}
variable "by_action" {}
locals { all = { A = var.made, B = var.by_action, PUBLIC = var.public } }
"""
CHART_SECRET = """
apiVersion: v1
kind: Secret
metadata: {name: from-chart}
data:
  password: {{ b64enc .Values.chart }}
  output: {{ b64enc .Values.made }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: careless
  labels: {refused: {{ eq .Values.fail "chart" | ternary .Values.chart "no" | quote }}}
data:
  both: {{ print .Values.chart .Values.made | quote }}
"""


def fetching_components(site):
    """One for each kind of address that `create` fetches from."""
    linked = f"http://{site.host}/linked.txt?token={quote(SECRET['linked.txt'], safe='')}"
    sources = {"file": site.with_login("file.txt"), "linked": linked}
    charts = {"chart": site.with_login("chart.git"), "index": site.with_login("index")}
    kustomized = {"name": "k", "kustomizations": [site.with_login("kustomization.git") + "?ref=v1"]}
    one_chart = {"name": "far", "namespace": "far", "version": "1.0.0"}
    return [
        {"name": "repo", "repos": [site.with_login("repo.git")]},
        {"name": "module", "terraform": {"source": f"git::{site.with_login('module.git')}"}},
        {"name": "kustomization", "manifests": [kustomized]},
        *({"name": k, "files": [{"source": v, "target": k}]} for k, v in sources.items()),
        *({"name": k, "charts": [one_chart | {"url": v}]} for k, v in charts.items()),
    ]


def fill_site(folder, cluster):
    far = {name.removeprefix("far/"): text for name, text in chart({}, "far").items()}
    kustomization = {"kustomization.yaml": {"resources": ["a.yaml"]}, "a.yaml": config_map("a")}
    repositories = {"repo.git": {"a": "a"}, "chart.git": far, "kustomization.git": kustomization}
    repositories |= {name: {"main.tf": "locals {}"} for name in ("module.git", "called.git")}
    for name, files in repositories.items():
        commit_all(write(folder / name, files), "1.0.0" if name == "chart.git" else "v1")
    write(folder, {"file.txt": "file", "linked.txt": "linked"})
    cluster.helm("package", folder / "chart.git", "--destination", folder / "index")
    cluster.helm("repo", "index", folder / "index")


def write_source(folder, site, namespace):
    seen = {"SEEN": str(folder / "seen")}
    env = seen | {"SERVICE_TOKEN": "${{ values.env }}"}
    env["REFERRED"] = {"secretKeyRef": {"name": "planted", "key": "referred"}}
    login = {"username": "ali", "password": "${{ values.state }}"}
    backend = {"type": "http", "config": {"address": f"http://{site.host}/state", **login}}
    first = root(
        "first",
        {"env": env, "passEnv": ["TF_VAR_passed_token"], "backend": backend},
        inputs={"by_values": "${{ values.values }}", "folder": str(folder)},
    )
    setting = {"cmd": f"tee /dev/stderr < {folder}/action"}
    setting["setVariables"] = [{"name": "BY_ACTION", "sensitive": True}]
    telling = {"cmd": f'env | tee -a {folder}/told; test "$ZARF_VAR_FAIL" != action'}
    # The client is alive while the site samples the processes.
    calling = {"cmd": f'git ls-remote "http://{site.host}/$ZARF_VAR_PUBLIC" || true'}
    first["actions"] = {
        "onCreate": {"before": [{"cmd": "env"}]},
        "onDeploy": {"after": [setting, telling, calling]},
        "onRemove": {"before": [{"cmd": "env"}]},
    }
    made = {"made": "${{ outputs.first.made }}"}
    own_chart = {"name": "app", "namespace": namespace, "localPath": "chart", "version": "1.0.0"}
    own_chart["variables"] = [{"name": each.upper(), "path": each} for each in ("made", "fail")]
    own_chart["values"] = [{"sourcePath": ".chart", "targetPath": ".chart"}]
    manifest = {"name": "app", "namespace": namespace, "files": ["secret.yaml"]}
    app = {"name": "app", "required": True, "inputs": made}
    app |= {"charts": [own_chart], "manifests": [manifest]}
    app["files"] = [{"source": "placed", "target": str(folder / "placed"), "template": True}]
    variables = [{"name": each, "sensitive": True} for each in ("BY_SET", "CONFIGURED")]
    variables += [{"name": "BY_FILE", "sensitive": True, "type": "file"}]
    variables += [{"name": "FAIL", "default": "nothing"}, {"name": "PUBLIC", "default": PUBLIC}]
    components = (first, root("second", {"env": seen}, inputs=made), app)
    definition = package(
        *components,
        *fetching_components(site),
        name="planted",
        variables=variables,
        runner={"namespace": namespace},
    )
    secret = named("v1", "Secret", "from-manifest", stringData={"password": SECRET["manifest"]})
    files = {
        "dunnage.yaml": definition,
        "first/main.tf": TELLING + FIRST.replace("MODULE", site.with_login("called.git")),
        "second/main.tf": TELLING + SECOND,
        "secret.yaml": secret,
        "placed": "###ZARF_VAR_BY_SET### {{ .Variables.MADE }}",
    }
    return write(folder / "src", files | chart({"secret.yaml": CHART_SECRET}))


@pytest.fixture
def sightings(monkeypatch):
    found, on_event = Sightings(), Terminal.on_event

    def noting(terminal, event):
        found.add("library events", event.model_dump_json())
        on_event(terminal, event)

    monkeypatch.setattr(Terminal, "on_event", noting)
    with found.watching_processes(monkeypatch):
        yield found


@pytest.fixture
def run(cli, cluster, sightings, tmp_path, monkeypatch, capfd):
    """In this process, where the library's events can be had, and no flag is in a command line."""
    for name, value in (cli.env | {"KUBECONFIG": cluster.kubeconfig}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        done = Done(main(list(map(str, arguments))), *capfd.readouterr())
        assert done.code == code, done.text
        form = next((each for each in ("--json", "--markdown") if each in arguments), "text")
        sightings.add(form, done.out)
        sightings.add("text", done.err)
        sightings.add_files("--html", [tmp_path / "page.html"])
        sightings.add_files("logs", host.home_folder().glob("workspaces/*/*/logs/*"))
        sightings.add_files("journals", host.home_folder().glob("store/**/journal*"))
        return done

    return run


@pytest.fixture
def site(cluster, sightings, tmp_path):
    fill_site(tmp_path / "site", cluster)
    passwords = {name: SECRET[name] for name in TO_THE_SITE}
    with cluster.inside(), Site(tmp_path / "site", passwords).running() as site:
        site.while_client_waits = sightings.sample_processes
        yield site


@pytest.fixture
def jobs(cluster, site, tmp_path):
    hashed = bcrypt.hashpw(SECRET["registry"].encode(), bcrypt.gensalt(4)).decode()
    (tmp_path / "htpasswd").write_text(f"ali:{hashed}\n")
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with OciRegistry(tmp_path / "registry", auth=auth) as registry:
        jobs = Jobs(cluster, registry, tmp_path)
        yield jobs
    cluster.kubectl("delete", "namespace", jobs.namespace, "--wait=false")


def build_and_publish(run, site, jobs, sightings, monkeypatch):
    source = write_source(Path.cwd(), site, jobs.namespace)
    monkeypatch.setenv("COSIGN_PASSWORD", SECRET["signing"])
    run("tools", "gen-key")
    run("lint", source)
    archive = run("create", source, "--signing-key=cosign.key", "--json").json["path"]
    sightings.add_archive(archive)
    sightings.add_files("archive", [source / "dunnage.lock"])
    run("verify", archive, "--key=cosign.pub")
    for part in ((), ("definition",), ("sbom",), ("--json",)):
        run("inspect", *part, archive)

    # Each fetch fails, and its error quotes the line of the definition.
    passwords, site.passwords = site.passwords, dict(site.passwords)
    failing = fetching_components(site)
    login = f"ali:{quote(SECRET['registry'], safe='')}@{jobs.registry.host}"
    in_registry = {"name": "c", "namespace": "c", "version": "1.0.0", "url": f"oci://{login}/c"}
    failing += [{"name": "c", "charts": [in_registry]}, {"name": "i", "images": [f"{login}/i:1"]}]
    site.passwords.clear()
    for component in failing:
        run("create", write(Path("bad"), {"dunnage.yaml": package(component)}), code=1)
    site.passwords = passwords
    run("publish", archive, f"oci://{login}/team", code=1)
    run("inspect", f"oci://{login}/team/planted:1.0.0", code=1)
    run("inspect", site.with_login("file.txt"), "--shasum", "0" * 64, code=1)
    run("version", site.with_login("file.txt"), code=1)
    with monkeypatch.context() as mistaken:
        mistaken.setenv("COSIGN_PASSWORD", SECRET["signing"] + "wrong")
        run("sign", archive, "--signing-key=cosign.key", "--overwrite", code=1)

    auth = base64.b64encode(f"ali:{SECRET['registry']}".encode()).decode()
    logins = json.dumps({"auths": {jobs.registry.host: {"auth": auth}}})
    write(Path.home(), {".docker/config.json": logins})
    jobs.put_secret("logins", **{".dockerconfigjson": logins})
    url = run("publish", archive, f"oci://{jobs.registry.host}/team", "--json").json["reference"]
    jobs.spec["source"] = {"url": url.partition("@")[0], "secretRef": {"name": "logins"}}
    jobs.spec["source"]["verify"] = {"key": Path("cosign.pub").read_text()}
    return archive


def read_the_ui(sightings):
    with PageServer(with_zarf=False) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in (None, "planted"):
            page = httpx.get(server.url(name), follow_redirects=True, trust_env=False)
            sightings.add("ui", page.raise_for_status().text)
        server.shutdown()


def fail_in_the_controller_s_pod(jobs, sightings, values):
    inputs = dict.fromkeys(("by-set", "configured", "by-file"), SECRET["controller"])
    jobs.put_secret("inputs", **inputs)
    passed = {"name": "TF_VAR_passed_token", "secretKeyRef": {"name": "planted", "key": "passed"}}
    spec = {"inputsFrom": [{"secretRef": {"name": "inputs"}}], "env": [passed], "values": values}
    jobs("deploy", "failed", inputs={"FAIL": "engine"}, connected=True, **spec)
    report = (jobs.folder / "report").read_text()
    sightings.add("pod's log", jobs.log.removesuffix(report))
    sightings.add("report", JobReport.decoded(report).model_dump_json())

    # What the controller makes of that pod's end.
    draft = StatusDraft(read_package(jobs.get("package", "demo")), datetime.now(UTC))
    record_end(draft, PodRun(pod="pod", purpose="deploy"), Ending("failed", 1, report))
    sightings.add("Package's status", json.dumps(draft.status.written()))
    for notice in draft.notices:
        Actor(connect(locate((), None)), "kit").tell(draft.package, notice)
    sightings.add("Kubernetes Events", jobs.kubectl("get", "events", "-ojson"))


def test_no_secret_is_shown(run, site, jobs, sightings, tmp_path, monkeypatch):
    archive = build_and_publish(run, site, jobs, sightings, monkeypatch)

    for name in ("file", "output", "action"):
        (tmp_path / name).write_text(SECRET[name])
    values = {name: SECRET[name] for name in ("values", "env", "state", "chart")}
    config = {"package": {"deploy": {"set": {"configured": SECRET["config"]}}}}
    write(tmp_path, {"values.yaml": values, "zarf-config.yaml": config})
    jobs.put_secret("planted", referred=SECRET["referred"], passed=SECRET["passed"])
    monkeypatch.setenv("TF_VAR_passed_token", SECRET["passed"])
    given = (archive, "--set", f"BY_SET={SECRET['set']}", "--set=BY_FILE=file", "-v", "values.yaml")
    given += ("--connected", "--runner=local", "--key=cosign.pub")
    page = "--html=page.html"

    run("plan", *given, "--markdown", page)
    run("plan", *given, "--set=FAIL=plan", "--json", code=1)
    run("deploy", *given, "--confirm")
    for form in ((), ("--json",)):
        run("explain", *given, *form)
        run("status", "planted", page, *form)
        run("output", "planted", "first", *form)
    assert jobs.secret("from-manifest") == {"password": SECRET["manifest"]}
    assert jobs.secret("from-chart") == {"password": SECRET["chart"], "output": SECRET["output"]}
    assert (tmp_path / "placed").read_text() == f"{SECRET['set']} {SECRET['output']}"

    jobs.kubectl(
        "patch", "secret", "from-manifest", "-p", '{"stringData": {"password": "changed"}}'
    )
    jobs.kubectl("delete", "secret", "from-chart")
    jobs.tamper("careless", both="changed")
    run("drift", "planted", page, "--json", code=2)
    read_the_ui(sightings)
    run("drift", "planted", "--fix", "--confirm")

    # A secret that has been replaced is still one, and the plan has it as the value before.
    monkeypatch.setenv("ZARF_PACKAGE_DEPLOY_SET", json.dumps({"configured": SECRET["environment"]}))
    run("deploy", *given, "--confirm", "--set=FAIL=engine", code=1)
    run("deploy", *given, "--confirm", "--set=FAIL=action", "--json", code=1)
    run("deploy", *given, "--confirm", "--set=FAIL=chart", code=1)
    run("history", "planted")
    run("remove", "planted", "--confirm", "--json")
    monkeypatch.delenv("ZARF_PACKAGE_DEPLOY_SET")
    monkeypatch.delenv("TF_VAR_passed_token")
    fail_in_the_controller_s_pod(jobs, sightings, values)

    seen, told = (tmp_path / "seen").read_text(), (tmp_path / "told").read_text()
    reached = (*TO_THE_ENGINE, *TO_THE_SECOND, "controller")
    assert [each for each in reached if f"={SECRET[each]}\n" not in seen] == []
    assert [each for each in ("set", "values", *TO_THE_SECOND) if SECRET[each] not in told] == []
    assert site.admitted == set(TO_THE_SITE)

    found = {
        (route, place): near
        for route in ROUTES
        for place, near in sightings.of(CORE[route]).items()
    }
    # The author's own files are packed as they are.
    assert found.pop(("manifest", "archive"))
    assert not found, "\n".join(f"{key}: {near}" for key, near in found.items())
    assert set(sightings.of(PUBLIC)) == sightings.places


def test_the_search_finds_a_secret_however_it_is_written():
    sightings, secret = Sightings(), SECRET["set"]
    forms = [secret, json.dumps(secret), quote(secret)]
    forms += (base64.b64encode(f"{'x' * lead}{secret}".encode()) for lead in range(3))
    for place, form in enumerate(forms):
        sightings.add(place, form)
    assert set(sightings.of(CORE["set"])) == set(range(6))
    assert sightings.of(CORE["env"]) == {}
