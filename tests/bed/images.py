"""Debian's docker-registry on loopback, and small images to put in it."""

import gzip
import hashlib
import io
import json
import re
import shutil
import socket
import subprocess
import tarfile
from functools import cache
from pathlib import Path

import httpx
import pytest

from dunnage import host
from tests.bed.cli import wait_until

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def descriptor_of(media_type, data):
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def installed(program, debian_package):
    return shutil.which(program) or pytest.skip(f"needs Debian's package {debian_package}")


class OciRegistry:
    """`settings` are added to its configuration. Two with one `storage` hold the same images."""

    def __init__(self, folder, *, storage=None, tls=None, **settings):
        program = installed("docker-registry", "docker-registry")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        self.storage = storage or folder / "storage"
        configuration = {
            "version": 0.1,
            "storage": {
                "filesystem": {"rootdirectory": str(self.storage)},
                "delete": {"enabled": True},
            },
            "http": {"addr": self.host, **({"tls": tls} if tls else {})},
            **settings,
        }
        folder.mkdir(exist_ok=True)
        (folder / "config.yml").write_text(json.dumps(configuration))
        self._log = folder / "log"
        with self._log.open("wb") as log:
            command = [program, "serve", folder / "config.yml"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self.client = httpx.Client(base_url=f"{self.url}/v2/", trust_env=False, timeout=60)
        wait_until(self._is_up, "the registry listens")

    def _is_up(self):
        assert self._process.poll() is None, self._log.read_text()
        return "listening on" in self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self._process.kill()
        self._process.wait()

    def requests(self):
        """The method, path and status of each request so far."""
        return re.findall(r'"([A-Z]+) (\S+) HTTP/1.1" (\d+)', self._log.read_text())

    def digest(self, name, version):
        headers = {"Accept": f"{MANIFEST}, {INDEX}"}
        found = self.client.head(f"{name}/manifests/{version}", headers=headers)
        return found.headers.get("Docker-Content-Digest")

    def put_blob(self, name, media_type, data):
        place = self.client.post(f"{name}/blobs/uploads/").headers["Location"]
        self.client.put(f"{place}&digest={digest_of(data)}", content=data).raise_for_status()
        return descriptor_of(media_type, data)

    def put_manifest(self, name, tag, media_type, **keys):
        data = json.dumps({"schemaVersion": 2, "mediaType": media_type, **keys}).encode()
        place = f"{name}/manifests/{tag or digest_of(data)}"
        self.client.put(
            place, content=data, headers={"Content-Type": media_type}
        ).raise_for_status()
        return descriptor_of(media_type, data)

    def put_image(self, name, tag, *tars, architecture=None, command=()):
        """An image of these layers. Returns its descriptor, as an index would list it."""
        platform = {"architecture": architecture or host.architecture(), "os": "linux"}
        config = platform | {
            "config": {"Cmd": list(command), "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(each) for each in tars]},
        }
        layers = [self.put_blob(name, LAYER, gzip.compress(each, 1, mtime=0)) for each in tars]
        config = self.put_blob(name, CONFIG, json.dumps(config).encode())
        manifest = self.put_manifest(name, tag, MANIFEST, config=config, layers=layers)
        return manifest | {"platform": platform}

    def put_index(self, name, tag, *images):
        return self.put_manifest(name, tag, INDEX, manifests=images)


def layer_of(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data or b""), 0o755
            if data is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(entry, io.BytesIO(data or b""))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()


@cache
def _busybox_layer():
    program = installed("busybox", "busybox-static")
    applets = subprocess.run([program, "--list"], capture_output=True, text=True, check=True)
    links = {f"bin/{name}": "busybox" for name in applets.stdout.split() if name != "busybox"}
    return layer_of({"bin/busybox": Path(program).read_bytes(), "tmp": None}, links)


def push_busybox(registry, name, tag, command=("sleep", "86400")):
    """An image that runs `command`, a list or a line for `sh`. Returns its full name."""
    command = ["sh", "-c", command] if isinstance(command, str) else command
    registry.put_image(name, tag, _busybox_layer(), command=command)
    return f"{registry.host}/{name}:{tag}"
