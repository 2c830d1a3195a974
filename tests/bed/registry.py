"""A module registry, provider registry, network mirror and file server, over TLS on loopback."""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import threading
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pysequoia
import trustme

from dunnage import host


@dataclass(frozen=True)
class Published:
    """A provider's package, with the hashes that a lock file would hold for it."""

    address: str
    zh: str
    h1: str
    path: str


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    status: int = 200
    headers: tuple = ()
    cut_short: bool = False


def files_of(content):
    """`content` is a folder, or a mapping of names to text or bytes."""
    if isinstance(content, Path):
        found = (path for path in sorted(content.rglob("*")) if path.is_file())
        return {path.relative_to(content).as_posix(): path.read_bytes() for path in found}
    return {name: d.encode() if isinstance(d, str) else d for name, d in content.items()}


def zip_of(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files_of(content).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, data)
    return buffer.getvalue()


def tar_of(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, data in files_of(content).items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Signer:
    """An OpenPGP key, as a provider's author or an engine's maker has one."""

    def __init__(self):
        self._key = pysequoia.Tsk.generate("Author <author@example.com>")
        self.public = str(self._key.extract_certificate())

    def sign(self, text):
        mode = pysequoia.SignatureMode.DETACHED
        return pysequoia.sign(self._key.signer(), text.encode(), mode=mode, armor=False)


class Registry:
    def __init__(self, folder, names=()):
        """Its certificate is also for `names`."""
        authority = self.authority = trustme.CA()
        certificate = folder / "registry-ca.pem"
        authority.cert_pem.write_to_path(certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", "localhost", *names).configure_cert(context)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.socket = context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.registry = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"https://{self.host}"
        self.mirror_url = f"{self.url}/mirror/"
        self.env = {"SSL_CERT_FILE": str(certificate), "GIT_SSL_CAINFO": str(certificate)}
        self._folder = folder
        self.token = None
        """When set, the registry's API and the network mirror ask for it."""
        self.requests = []
        """The path and the Authorization header of each request so far."""
        self.replies = {}
        self.next_replies = defaultdict(list)
        """By path: replies to give, once each, before the usual one."""
        self._modules = defaultdict(list)
        self._providers = defaultdict(lambda: defaultdict(dict))
        services = {"modules.v1": "/v1/modules/", "providers.v1": "/v1/providers/"}
        self.add_json("/.well-known/terraform.json", services)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @cached_property
    def signer(self):
        return Signer()

    @cached_property
    def public_key(self):
        """The file with the key that signs all that is published here."""
        (path := self._folder / "registry-key.asc").write_text(self.signer.public)
        return path

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def add_file(self, path, data):
        """Serve text, bytes or a file at `path`, and return its URL."""
        path = "/" + path.lstrip("/")
        data = data.read_bytes() if isinstance(data, Path) else data
        self.replies[path] = Reply(data.encode() if isinstance(data, str) else data)
        return self.url + path

    def add_checksums(self, path, sums, suffix=".sig"):
        """Serve a listing of checksums with its signature beside it, and return its URL."""
        self.add_file(path + suffix, self.signer.sign(sums))
        return self.add_file(path, sums)

    def add_json(self, path, document):
        headers = (("Content-Type", "application/json"),)
        self.replies[path] = Reply(json.dumps(document).encode(), headers=headers)

    def add_module(self, name, version, content):
        """Publish NAMESPACE/NAME/SYSTEM from a folder or a mapping, and return its `source`."""
        url = self.add_file(f"/files/{name}/{version}.tar.gz", tar_of(content))
        self._modules[name].append({"version": version})
        listing = {"modules": [{"versions": self._modules[name]}]}
        self.add_json(f"/v1/modules/{name}/versions", listing)
        self.replies[f"/v1/modules/{name}/{version}/download"] = Reply(
            status=204, headers=(("X-Terraform-Get", url),)
        )
        return f"{self.host}/{name}"

    def add_provider(self, name, version, content, *, platform=None, origin=None):
        """Publish NAMESPACE/TYPE from a folder, such as `programs.provider("null", "3.2.4")`.

        The network mirror lists it under the host `origin`, which is this one by default.
        """
        system, architecture = (platform or host.this_platform()).split("/")
        files = files_of(content)
        data = zip_of(files)
        stem = f"terraform-provider-{name.split('/')[1]}_{version}"
        filename = f"{stem}_{system}_{architecture}.zip"
        summary = "".join(f"{sha256(files[file])}  {file}\n" for file in sorted(files))
        h1 = "h1:" + base64.b64encode(hashlib.sha256(summary.encode()).digest()).decode()
        address = f"{origin or self.host}/{name}"
        published = Published(address, f"zh:{sha256(data)}", h1, f"/files/{name}/{filename}")
        self._providers[name][version][system, architecture] = published
        sums = "".join(
            f"{each.zh[3:]}  {Path(each.path).name}\n"
            for each in self._providers[name][version].values()
        )
        sums_url = self.add_checksums(f"/files/{name}/{stem}_SHA256SUMS", sums)
        self.add_json(
            f"/v1/providers/{name}/{version}/download/{system}/{architecture}",
            {
                "protocols": ["5.0"],
                "os": system,
                "arch": architecture,
                "filename": filename,
                "download_url": self.add_file(published.path, data),
                "shasums_url": sums_url,
                "shasums_signature_url": f"{sums_url}.sig",
                "shasum": sha256(data),
                "signing_keys": {"gpg_public_keys": [{"ascii_armor": self.signer.public}]},
            },
        )
        self._list_provider(name, address)
        return published

    def _list_provider(self, name, address):
        versions = self._providers[name]
        listing = [
            {"version": version, "platforms": [{"os": o, "arch": a} for o, a in builds]}
            for version, builds in versions.items()
        ]
        self.add_json(f"/v1/providers/{name}/versions", {"versions": listing})
        self.add_json(f"/mirror/{address}/index.json", {"versions": {v: {} for v in versions}})
        for version, builds in versions.items():
            archives = {
                "_".join(platform): {"url": build.path, "hashes": [build.h1]}
                for platform, build in builds.items()
            }
            self.add_json(f"/mirror/{address}/{version}.json", {"archives": archives})

    def reply_to(self, path, authorization):
        self.requests.append((path, authorization))
        if self.next_replies[path]:
            return self.next_replies[path].pop(0)
        guarded = self.token and path.startswith(("/v1/", "/mirror/"))
        if guarded and authorization != f"Bearer {self.token}":
            return Reply(status=401)
        return self.replies.get(path, Reply(status=404))


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """Clients that hang up, or distrust the certificate, are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path)
        reply = self.server.registry.reply_to(path, self.headers.get("Authorization"))
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", str(len(reply.body)))):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: len(reply.body) // 2] if reply.cut_short else reply.body)

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *arguments):
        """`Registry.requests` is the log."""
