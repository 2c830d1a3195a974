"""A relay that mistreats requests, and processes that hold a store and can be killed."""

import base64
import http.client
import json
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dunnage.cluster.kubeconfig import read_kubeconfig
from dunnage.state.stores.locks import StoredLock


class Relay:
    """On loopback, in front of `upstream`, which opens a connection.

    `rule(request, forward)` gives a status, headers and body, or None to hang up.
    """

    def __init__(self, upstream):
        self.rule, self.seen, self.bytes = None, [], 0
        relay = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"  # botocore waits for a 100 Continue

            def forward(self):
                connection = upstream()
                connection.request(self.command, self.path, self.body, dict(self.headers))
                answer = connection.getresponse()
                reply = answer.status, answer.getheaders(), answer.read()
                connection.close()
                return reply

            def respond(self):
                self.close_connection = True
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                del self.headers["expect"]
                relay.seen.append((self.command, self.path))
                reply = relay.rule(self, self.forward) if relay.rule else self.forward()
                if reply is None:
                    return
                status, headers, body = reply
                relay.bytes += len(body)
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header("connection", "close")
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond  # noqa: N815

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def kubeconfig(path, cluster, user=None):
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user or {}}],
    }
    path.write_text(json.dumps(config))
    return path


def entries_of(cluster):
    """The cluster and the user in a test cluster's kubeconfig."""
    config = read_kubeconfig(str(cluster.kubeconfig))
    return config["clusters"][0]["cluster"], config["users"][0]["user"]


def relay_to_cluster(cluster):
    """It acts as the administrator."""
    server, user = entries_of(cluster)
    authority = base64.b64decode(server["certificate-authority-data"]).decode()
    context = ssl.create_default_context(cadata=authority)

    class Connection(http.client.HTTPSConnection):
        def request(self, method, path, body, headers):
            login = {"Authorization": f"Bearer {user['token']}"}
            super().request(method, path, body, headers | login)

    return Relay(lambda: Connection(server["server"].removeprefix("https://"), context=context))


_HOLD = """
import subprocess, sys
from dunnage.state.stores.open import open_store
from dunnage.system import native

with open_store(sys.argv[1]).lock("dev", "deploy") as held:
    engine = [*native.holding(held.engine_lock), "/bin/sh", "-c", "echo held; read _"]
    subprocess.run(engine)
"""


@contextmanager
def holding(store, **options):
    """A process with the lock of `dev`, and an engine that runs until its input is closed."""
    command = [sys.executable, "-c", _HOLD, store.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as run:
        assert run.stdout.readline() == b"held\n"
        yield run


def rewrite_lock(store, *, heartbeat=None, **holder):
    """Give the lock of `dev`, after changing these of its holder's fields."""
    leases = store._leases()
    data, tag = leases.read("dev")
    lock = StoredLock.model_validate_json(data)
    if heartbeat or holder:
        holders = (lock.holders[0].model_copy(update=holder),)
        lock = StoredLock(holders=holders, heartbeat=heartbeat or lock.heartbeat)
        leases.write("dev", lock, tag)
    return lock
