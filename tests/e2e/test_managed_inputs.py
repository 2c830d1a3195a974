"""The variables and values of `deploy --managed`: where they are kept, and that none is lost."""

import json

import pytest

from tests.bed.cli import root, write
from tests.e2e.jobs import Jobs

pytestmark = pytest.mark.slow

CODE = """
variable "size" {}
variable "db" {}
variable "cert" {}
variable "pin" { sensitive = true }
variable "words" { ephemeral = true }
resource "terraform_data" "seen" { input = "${var.size} ${var.db} ${var.cert}" }
output "seen" { value = terraform_data.seen.output }
"""
INPUTS = {
    "db": "${{ values.db.url }}",
    "pin": "${{ vars.NUMBER }}",
    "words": "${{ vars.PHRASE }}",
}
VARIABLES = [
    {"name": "SIZE", "default": "small"},
    {"name": "CERT", "type": "file"},
    {"name": "NUMBER"},
    {"name": "PHRASE"},
]
SECRETS = ("db-of-the-shop", "97531864", "open-sesame-please")


def test_inputs_are_kept_in_secrets_and_survive_an_upgrade(
    cli, cluster, oci_registry, project, tmp_path
):
    cluster.initialise()
    jobs = Jobs(cluster, oci_registry, tmp_path)
    jobs.kubectl("delete", "package", "demo")
    source = project(
        root("base", inputs=INPUTS),
        files={"base/main.tf": CODE, "defaults.yaml": {"db": {"url": "none", "pool": 1}}},
        variables=VARIABLES,
        values={"files": ["defaults.yaml"]},
    )
    archive = cli.json("create", source)["path"]
    write(tmp_path, {"site.yaml": {"db": {"url": SECRETS[0]}}, "cert.pem": "PEM"})
    far = cluster.cli(tmp_path)
    deploy = ("deploy", archive, "-c", "--managed", "--no-wait")
    deploy += (f"--package-namespace={jobs.namespace}",)
    required = ("--set=CERT=cert.pem", f"--set=NUMBER={SECRETS[1]}", f"--set=PHRASE={SECRETS[2]}")

    def spec():
        return jobs.get("package", "demo")["spec"]

    def change_spec(**keys):
        jobs.kubectl("patch", "package", "demo", "--type=merge", "-p", json.dumps({"spec": keys}))

    def run_pod(purpose, outcome, **changed):
        jobs.uid = jobs.get("package", "demo")["metadata"]["uid"]
        jobs(purpose, outcome, **spec() | {"outputs": {"secretName": "out"}} | changed)
        assert not [each for each in SECRETS[1:] if each in jobs.log]
        return jobs.secret("out")["base.seen"]

    said = far(*deploy, *required, "--set=SIZE=large", "--values=site.yaml").text
    assert (spec()["inputs"], spec()["values"]) == ({"SIZE": "large"}, {})
    assert not [each for each in SECRETS if each in said + json.dumps(jobs.get("package", "demo"))]
    assert run_pod("deploy", "applied") == f"large {SECRETS[0]} PEM"
    run_pod("check", "unchanged")

    before = spec()
    said = far(*deploy, *required, code=1).err
    assert "--set SIZE" in said
    assert "--values site.yaml" in said
    assert spec() == before

    # An earlier dunnage wrote values and ephemeral variables into the Package.
    change_spec(valuesFrom=None, values={"db": {"url": SECRETS[0]}}, inputs={"PHRASE": SECRETS[2]})
    jobs.kubectl("delete", "secret", "demo-values")
    run_pod("check", "unchanged")
    assert "--set-values db.url" in far(*deploy, *required, "--set=SIZE=large", code=1).err
    (tmp_path / "cert.pem").unlink()
    said = far(*deploy, "--reuse-inputs", "--set-values=db.pool=5").text
    assert not [each for each in SECRETS if each in said + json.dumps(spec())]
    assert jobs.secret("demo-inputs")["CERT"] == "PEM"
    far(*deploy, "--reuse-inputs", "--set-values=db.pool=6")
    (reference,) = (each["secretKeyRef"] for each in spec()["valuesFrom"])
    held = jobs.secret("demo-values")
    assert held.keys() == {reference["key"], "value-files.json"}
    assert json.loads(held[reference["key"]]) == {"db": {"url": SECRETS[0], "pool": 6}}

    # The spec is the whole truth for a pod, and the owner's own Secrets stay in it.
    jobs.put_secret("own", **{"values.yaml": "db: {url: of-the-owner}"})
    own = {"secretKeyRef": {"name": "own", "key": "values.yaml"}}
    change_spec(valuesFrom=[own, *spec()["valuesFrom"]])
    write(tmp_path, {"cert.pem": "NEW"})
    far(*deploy, *required, "--reset-inputs")
    assert (spec()["valuesFrom"], jobs.get("secret", "demo-values")) == ([own], None)
    assert run_pod("deploy", "applied") == "small of-the-owner NEW"
    jobs("remove", "removed", **spec())
    cluster.kubectl("delete", "namespace", jobs.namespace, "--wait=false")
