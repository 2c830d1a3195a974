"""A small Keystone and network API, on the loopback of a test's network namespace.

Run as a script, it is the server. It keeps what it has seen in a file, which the test reads.
"""

import json
import shutil
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SOURCE = "terraform-provider-openstack/openstack"
REGION = "RegionOne"
PROJECTS = {"home": "id-of-home", "alpha": "id-of-alpha", "beta": "id-of-beta"}
"""By name. A login that asks for none gets `home`, the user's default."""


class OpenStack:
    def __init__(self, url, file):
        self.auth_url, self._file = f"{url}/v3", file

    @property
    def requests(self):
        return json.loads(self._file.read_text())["requests"]

    @property
    def networks(self):
        """The name of each one's project, by its own name."""
        names = {value: name for name, value in PROJECTS.items()}
        found = json.loads(self._file.read_text())["networks"].values()
        return {each["name"]: names[each["tenant_id"]] for each in found}

    def rename(self, cli, name):
        """Rename the only network, as someone would by hand."""
        [found] = json.loads(self._file.read_text())["networks"].values()
        url = f"{self.auth_url.removesuffix('/v3')}/v2.0/networks/{found['id']}"
        body = json.dumps({"network": {"name": name}}).encode()
        headers = {"X-Auth-Token": found["tenant_id"]}
        request = f"r.Request({url!r}, {body!r}, {headers}, method='PUT')"
        code = f"import urllib.request as r; r.urlopen({request})"
        with cli.spawn(sys.executable, "-c", code) as it:
            assert it.wait() == 0

    def clouds(self, **projects):
        """A clouds.yaml with these clouds, each for a project or for none."""
        login = {"auth_url": self.auth_url, "username": "demo", "password": "cloud-password"}
        login["user_domain_name"] = "Default"
        return {
            "clouds": {
                name: {"auth": login | ({"project_id": PROJECTS[project]} if project else {})}
                for name, project in projects.items()
            }
        }


@contextmanager
def openstack_beside(cli):
    """Start it where `cli` runs its commands."""
    file = cli.cwd / "openstack.json"
    with cli.spawn(sys.executable, "-P", __file__, file, stderr=None) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the mock did not start"
            yield OpenStack(url, file)
        finally:
            process.kill()


def mirror_with_real_namespace(programs, folder):
    """conda-forge files the provider under `hashicorp`."""
    for host in programs.provider_mirror.iterdir():
        shutil.copytree(host / "hashicorp" / "openstack", folder / host.name / SOURCE)
    return folder


class _Server(ThreadingHTTPServer):
    def __init__(self, file):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.file, self.lock, self.requests, self.networks = file, threading.Lock(), 0, {}
        self.save()

    def save(self):
        self.file.write_text(json.dumps({"requests": self.requests, "networks": self.networks}))


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.project = self.headers.get("X-Auth-Token", "")  # a token is its project's id
        with self.server.lock:
            self.server.requests += 1
            is_login = self.path.startswith("/v3/auth/tokens")
            code, reply = self.log_in(body["auth"]) if is_login else self.network(body)
            self.server.save()
        data = json.dumps(reply).encode() if reply else b""
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Subject-Token", self.project)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def log_in(self, auth):
        asked = auth.get("scope", {}).get("project", {"name": "home"})
        self.project = asked.get("id") or PROJECTS.get(asked["name"], "")
        if self.project not in PROJECTS.values():
            return 401, {"error": {"message": "no such project"}}
        endpoint = {"interface": "public", "region": REGION, "url": self.server.url}
        token = {
            "expires_at": "2999-01-01T00:00:00.000000Z",
            "project": {"id": self.project},
            "catalog": [{"type": "network", "endpoints": [endpoint]}],
        }
        return 201, {"token": token}

    def network(self, body):
        networks = self.server.networks
        if (self.command, self.path) == ("POST", "/v2.0/networks"):
            owner = {"tenant_id": self.project, "project_id": self.project}
            made = body["network"] | owner | {"id": str(uuid.uuid4()), "status": "ACTIVE"}
            networks[made["id"]] = made
            return 201, {"network": made}
        found = networks.get(self.path.removeprefix("/v2.0/networks/"))
        if not found or found["tenant_id"] != self.project:
            return 404, {"NeutronError": {"message": "not found"}}
        if self.command == "DELETE":
            del networks[found["id"]]
            return 204, None
        found |= body.get("network", {})
        return 200, {"network": found}

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = _Server(Path(sys.argv[1]))
    print(server.url, flush=True)
    server.serve_forever()
