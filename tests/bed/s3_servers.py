"""The real MinIO and SeaweedFS on loopback, with their update checks and telemetry off."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.bed.cli import wait_until
from tests.bed.programs import MINIO, SEAWEEDFS

_KEY, _SECRET = "test-access-key", "test-secret-key"
_LOGIN = {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _SECRET}


class S3Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.env = _LOGIN | {"AWS_ENDPOINT_URL": self.url}
        config = Config(retries={"total_max_attempts": 1})
        session = boto3.Session(_KEY, _SECRET, region_name="us-east-1")
        self._client = session.client("s3", endpoint_url=self.url, config=config)

    def add_bucket(self, name):
        self._client.create_bucket(Bucket=name)

    def takes_writes(self):
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):  # an earlier try has made it
                self.add_bucket("ready")
            return self._client.put_object(Bucket="ready", Key="ready", Body=b"1")
        return False


def minio(programs, folder):
    programs.require(MINIO)
    [port] = _free_ports(1)
    env = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
    env |= dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
    command = [programs.bin / "minio", "server", f"--address=127.0.0.1:{port}", folder / "data"]
    return _running(command, env, folder, port)


def seaweedfs(programs, folder):
    programs.require(SEAWEEDFS)
    names = [
        f"{each}.port{end}" for each in ("s3", "master", "volume", "filer") for end in ("", ".grpc")
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = [
        *(programs.bin / "weed", "server", "-s3", f"-dir={folder}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=200", "-volume.minFreeSpace=0"),
        *(f"-{each}.localSocket={each}.sock" for each in ("s3", "filer")),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    return _running(command, _LOGIN, folder, ports["s3.port"])


def _free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in probes]


@contextmanager
def _running(command, env, folder, port):
    def is_ready():
        assert process.poll() is None, (folder / "log").read_text()
        return server.takes_writes()

    server = S3Server(port)
    with (folder / "log").open("wb") as log:
        env = env | {"HOME": str(folder), "PATH": "/usr/bin:/bin"}
        process = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(is_ready, "the S3 server takes writes")
        yield server
    finally:
        process.kill()
        process.wait()
