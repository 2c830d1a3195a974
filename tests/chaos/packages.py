"""The packages of the trials. Each has the roots `base` and `app`, which takes `base`'s output."""

import sys

from tests.bed.cli import package, root, write
from tests.bed.moto import REGION
from tests.bed.programs import Programs

ROOTS = ("base", "app")
OBJECTS = {"first": ("one", "two"), "second": ("one", "three"), "bootstrap": ("one", "two")}
"""By package. The second version replaces `one`, drops `two` and adds `three`."""
MODES = {"first": "0600", "second": "0400", "bootstrap": "0600"}

_THRIFTY = {"TF_DISABLE_PLUGIN_TLS": "1", "GOGC": "off"}
"""Making certificates for each provider that it starts is a third of the engine's work here."""
_BUCKET_SCRIPT = f"""
import http.client, sys
method, url, bucket = sys.argv[1:]
where = "<LocationConstraint>{REGION}</LocationConstraint>"
body = f"<CreateBucketConfiguration>{{where}}</CreateBucketConfiguration>"
server = http.client.HTTPConnection(url.removeprefix("http://"))
server.request(method, f"/{{bucket}}", body if method == "PUT" else None)
done_before = 409 if method == "PUT" else 404
sys.exit(server.getresponse().status not in (200, 204, done_before))
"""
_BUCKET = f"""
variable "bucket" {{ type = string }}
variable "cloud" {{ type = string }}
resource "terraform_data" "bucket" {{
  input = {{ name = var.bucket, cloud = var.cloud }}
  provisioner "local-exec" {{
    command = "{sys.executable} -S bucket.py PUT ${{self.input.cloud}} ${{self.input.name}}"
  }}
  provisioner "local-exec" {{
    when    = destroy
    command = "{sys.executable} -S bucket.py DELETE ${{self.input.cloud}} ${{self.input.name}}"
  }}
}}
output "bucket" {{ value = terraform_data.bucket.output.name }}
"""


def _object(owner, name, mode, after=""):
    """As in a cloud, each creation makes a new object, which only the state can find again."""
    return f"""
resource "local_file" "{name}" {{
  filename        = "${{var.world}}/{owner}.{name}.${{uuid()}}"
  content         = uuid()
  file_permission = "{mode}"
  depends_on      = [{after}]
  lifecycle {{ ignore_changes = [filename, content] }}
}}
"""


def _code(owner, which):
    early, late = OBJECTS[which]
    return f"""
variable "world" {{ type = string }}
variable "upstream" {{ default = "" }}
{_object(owner, early, MODES[which])}
resource "terraform_data" "pause" {{
  input            = var.upstream
  triggers_replace = local_file.{early}.id
  provisioner "local-exec" {{ command = "sleep 0.15" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "sleep 0.1"
  }}
}}
{_object(owner, late, MODES[which], "terraform_data.pause")}
output "id" {{ value = local_file.{early}.id }}
output "upstream" {{ value = var.upstream }}
"""


def _in_the_bucket(owner):
    skipped = ("credentials_validation", "requesting_account_id", "metadata_api_check")
    config = {
        "bucket": "${{ outputs.base.bucket }}",
        "key": f"{owner}.tfstate",
        "region": REGION,
        "use_path_style": True,
        "use_lockfile": True,
        "max_retries": 1,
        "endpoints": dict.fromkeys(("s3", "sts", "iam"), "${{ vars.S3 }}"),
        **{f"skip_{each}": True for each in skipped},
    }
    return {"passEnv": ["AWS_*"], "backend": {"type": "s3", "config": config}}


def write_source(folder, which, engine):
    files = {f"{owner}/main.tf": _code(owner, which) for owner in ROOTS}
    inputs = {"base": {}, "app": {"upstream": "${{ outputs.base.id }}"}}
    bootstrap = which == "bootstrap"
    if bootstrap:
        files |= {"base/bucket.tf": _BUCKET, "base/bucket.py": _BUCKET_SCRIPT}
    components = [
        root(owner, {"env": _THRIFTY, **(_in_the_bucket(owner) if bootstrap else {})}, inputs=given)
        for owner, given in inputs.items()
    ]
    files["dunnage.yaml"] = package(
        *components,
        version="2.0.0" if which == "second" else "1.0.0",
        engine={"name": engine},
        providerMirrors=[str(Programs.provider_mirror)],
        variables=[{"name": name} for name in ("WORLD", *("BUCKET", "CLOUD", "S3") * bootstrap)],
    )
    return write(folder, files)
