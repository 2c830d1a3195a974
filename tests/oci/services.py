"""Stand-ins for hosted registries: each one's known rules, in front of a real docker-registry."""

import base64
import http.client
import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from tests.state.servers import Relay

USER, PASSWORD = "robot", "open:sesame"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


def refusal(status, code, message="", headers=()):
    return (
        status,
        list(headers),
        json.dumps({"errors": [{"code": code, "message": message}]}).encode(),
    )


class Service:
    """A registry with a token server, whose token is the list of scopes that it grants."""

    def __init__(self, backend):
        self.backend, self.host, self.scopes_asked = backend, "", []
        self.created = set()
        """The repositories that an administrator has made."""

    @classmethod
    @contextmanager
    def before(cls, backend):
        with Relay(lambda: http.client.HTTPConnection(backend.host)) as relay:
            relay.rule = service = cls(backend)
            service.host, service.seen = relay.url.removeprefix("http://"), relay.seen
            yield service

    def __call__(self, request, forward):
        url = urlsplit(request.path)
        found = re.fullmatch(r"/v2/(.+)/(manifests|blobs)/.*", url.path)
        request.repository = found[1] if found else ""
        request.query, request.writes = parse_qs(url.query), request.command not in ("GET", "HEAD")
        if url.path == "/token":
            self.scopes_asked.append(scopes := request.query.get("scope", []))
            reply = self.token(request, scopes)
        else:
            reply = self.challenge(request) or self.answer(request, forward)
        return reply and (*reply[:2], b"" if request.command == "HEAD" else reply[2])

    def token(self, request, scopes):
        if request.headers["Authorization"] != BASIC:
            return refusal(401, "UNAUTHORIZED", "bad login")
        return 200, [], json.dumps({"token": ";".join(("granted", *scopes))}).encode()

    def challenge(self, request):
        scope = f"repository:{request.repository}:pull" + ",push" * request.writes
        token = request.headers["Authorization"] or ""
        if "granted" in token and (scope in token or not request.repository):
            return None
        asked = f',scope="{scope}"' if request.repository else ""
        offer = f'Bearer realm="http://{self.host}/token",service="it"{asked}'
        return refusal(401, "UNAUTHORIZED", headers=[("WWW-Authenticate", offer)])

    def answer(self, request, forward):
        return forward()

    def is_new(self, request):
        folder = self.backend.storage / "docker/registry/v2/repositories" / request.repository
        return request.repository and not (folder / "_manifests").exists()


class Harbor(Service):
    """It sets a cookie, and applies its CSRF check to a write that brings the cookie back."""

    def answer(self, request, forward):
        if request.writes and request.headers["Cookie"]:
            return refusal(403, "FORBIDDEN", "CSRF token invalid")
        status, headers, body = forward()
        return status, [*headers, ("Set-Cookie", "sid=1; Path=/")], body


class Quay(Service):
    """It denies reads of a new repository, and its token server reads only the first scope."""

    def token(self, request, scopes):
        return super().token(request, scopes[:1])

    def answer(self, request, forward):
        if "mount" in request.query or (self.is_new(request) and not request.writes):
            return refusal(401, "UNAUTHORIZED", "access to the resource is not authorized")
        return forward()


class Artifactory(Service):
    """It challenges only at its root, and forbids what does not exist."""

    def challenge(self, request):
        reply = super().challenge(request)
        return refusal(403, "DENIED") if reply and request.repository else reply

    def answer(self, request, forward):
        if "mount" in request.query:
            return refusal(400, "UNSUPPORTED")
        reply = forward()
        return refusal(403, "DENIED") if reply[0] == 404 else reply


class Ghcr(Service):
    """Its root names a placeholder scope, and it calls a repository unknown until a push."""

    def token(self, request, scopes):
        if any("user/image" in each for each in scopes):
            return refusal(403, "DENIED")
        return super().token(request, scopes)

    def challenge(self, request):
        if (reply := super().challenge(request)) and not request.repository:
            [(name, offer)] = reply[1]
            return 401, [(name, f'{offer},scope="repository:user/image:pull"')], reply[2]
        return reply

    def answer(self, request, forward):
        if request.command == "DELETE":
            return refusal(405, "UNSUPPORTED")
        if self.is_new(request) and not request.writes:
            return refusal(404, "NAME_UNKNOWN", "repository name not known to registry")
        return forward()


class Ecr(Service):
    """It takes a basic login, needs each repository made first, and refuses a tag twice."""

    def challenge(self, request):
        if request.headers["Authorization"] == BASIC:
            return None
        return 401, [("WWW-Authenticate", 'Basic realm="it",service="ecr.amazonaws.com"')], b""

    def answer(self, request, forward):
        if (name := request.repository) and name not in self.created:
            said = f"The repository with name '{name}' does not exist in the registry with id '1'"
            return refusal(404, "NAME_UNKNOWN", said)
        if "mount" in request.query:
            return None  # it hangs up
        if request.writes and request.path.endswith("/1") and self.backend.digest(name, "1"):
            return refusal(400, "TAG_INVALID", "the repository is immutable")
        return forward()


class Google(Service):
    """Names are PROJECT/REPOSITORY/IMAGE, and the repository must exist. It takes no chunks."""

    def answer(self, request, forward):
        if request.repository and request.repository.rpartition("/")[0] not in self.created:
            return refusal(404, "NAME_UNKNOWN", "Repository not found")
        if request.headers["Content-Range"]:
            return refusal(405, "UNSUPPORTED")
        if "mount" in request.query:
            return refusal(500, "UNKNOWN")
        return forward()
