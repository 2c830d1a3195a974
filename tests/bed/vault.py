"""A stand-in for Vault's transit engine, with the two calls that cosign makes to sign.

moto's KMS cannot serve for that: it ignores `MessageType: DIGEST`, and hashes the digest again.
"""

import json
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from dunnage.archive.keys import as_pem

_TOKEN = "transit-token"


@contextmanager
def transit(*names):
    """Yields the variables that reach it. The key `faulty` signs with another key than it shows."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in (*names, "faulty")}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            public = {"public_key": as_pem(keys[self.path.split("/")[4]].public_key())}
            self._answer({"type": "ecdsa-p256", "latest_version": 1, "keys": {"1": public}})

        def do_PUT(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = keys[self.path.split("/")[4].replace("faulty", names[0])]
            digest = ec.ECDSA(utils.Prehashed(hashes.SHA256()))
            signature = b64encode(key.sign(b64decode(asked["input"]), digest)).decode()
            self._answer({"signature": f"vault:v1:{signature}"})

        def _answer(self, data):
            self.send_response(200 if self.headers["X-Vault-Token"] == _TOKEN else 403)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {"VAULT_ADDR": f"http://127.0.0.1:{server.server_port}", "VAULT_TOKEN": _TOKEN}
        finally:
            server.shutdown()
