"""moto, an AWS emulator, on the loopback of a test's network namespace."""

import json
import subprocess
from contextlib import contextmanager

from tests.bed import warm

REGION = "eu-north-1"
_KEY, _SECRET = "moto-access-key", "moto-secret-key"
# The test is outside the namespace, so its boto3 calls are made here, one for each line of input.
_SERVE = """
import functools, json, logging, sys
import boto3
from moto.server import ThreadedMotoServer

logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
url = "http://127.0.0.1:%d" % server.get_host_and_port()[1]
region, key, secret = sys.argv[1:]
session = boto3.Session(key, secret, region_name=region)
client = functools.cache(lambda service: session.client(service, endpoint_url=url))
replies, sys.stdout = sys.stdout, sys.stderr

def as_text(value):
    return value.read().decode() if hasattr(value, "read") else str(value)

print(url, file=replies, flush=True)
for line in sys.stdin:
    service, operation, arguments = json.loads(line)
    try:
        reply = {"result": getattr(client(service), operation)(**arguments)}
    except Exception as error:
        reply = {"error": repr(error)}
    print(json.dumps(reply, default=as_text), file=replies, flush=True)
"""


class Moto:
    def __init__(self, process, url):
        self._process, self.url = process, url
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            # S3 Control puts the account before the host name, which only a proxy can follow.
            "HTTP_PROXY": url,
            "NO_PROXY": "127.0.0.1",
        }
        """What a user's shell holds to reach it."""

    def call(self, service, operation, **arguments):
        """One boto3 call. Dates and bodies come back as text."""
        print(json.dumps([service, operation, arguments]), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def add_bucket(self, name):
        where = {"LocationConstraint": REGION}
        self.call("s3", "create_bucket", Bucket=name, CreateBucketConfiguration=where)

    def objects(self, bucket):
        """Each key, with its text."""
        listed = self.call("s3", "list_objects_v2", Bucket=bucket).get("Contents", [])
        keys = [each["Key"] for each in listed]
        return {key: self.call("s3", "get_object", Bucket=bucket, Key=key)["Body"] for key in keys}

    def backend_config(self, bucket, key):
        """For an s3 backend. The credentials come from `env`."""
        return {
            "bucket": bucket,
            "key": key,
            "region": REGION,
            "use_path_style": True,
            "use_lockfile": True,
            "endpoints": dict.fromkeys(("s3", "sts", "iam"), self.url),
        }


@contextmanager
def moto_beside(cli):
    """Start it where `cli` runs its commands."""
    command = (*warm.python("moto", cli), "-c", _SERVE, REGION, _KEY, _SECRET)
    with cli.spawn(*command, stdin=subprocess.PIPE, stderr=None) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "moto did not start"
            yield Moto(process, url)
        finally:
            process.kill()
