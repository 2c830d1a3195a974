"""`tools registry`: running crane, with the login and the tunnel of the cluster's registry."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import NoKubeconfig, connect, locate
from dunnage.cluster.port_forward import registry_address
from dunnage.cluster.zarf.state import ZarfState, load_state, require_state
from dunnage.errors import DunnageError, Problem
from dunnage.events import Emit, Warned
from dunnage.oci.credentials import Login
from dunnage.packager.options import explaining_os_errors
from dunnage.process.capture import cannot_start
from dunnage.verbs.tool_programs import tool_program

_WITHOUT_REGISTRY = {"version": ["version"], "logout": ["auth", "logout"]}
_TAKING_VALUES = ("--platform",)


@explaining_os_errors()
def run_crane(command: str, arguments: Sequence[str], emit: Emit) -> int:
    """Run one of crane's commands on this process's own streams, and return its exit code."""
    crane = tool_program("crane")
    if command in _WITHOUT_REGISTRY or {"-h", "--help"} & set(arguments):
        return _run([crane, *_WITHOUT_REGISTRY.get(command, [command]), *arguments], os.environ)
    if command == "catalog" and not _operands(arguments):
        address = require_state(connect(locate([], None))).registry.address
        arguments = [*arguments, address.partition("/")[0]]
    cluster, state = _ambient_cluster(emit)
    host = state.registry.address.partition("/")[0] if state else ""
    named = [each for each in arguments if host and each.partition("/")[0] == host]
    if not (cluster and state and named):
        return _run([crane, command, *arguments], os.environ)
    if state.registry.mtls:
        raise DunnageError(
            "crane cannot show the client certificate that this cluster's registry asks for",
            remedy="Use `zarf tools registry` on a cluster in Zarf's proxy mode.",
        )
    with registry_address(cluster, state) as address:
        reached = address.partition("/")[0]
        words = [reached + each[len(host) :] if each in named else each for each in arguments]
        if cluster.target.pod_namespace and reached != host:
            words.insert(0, "--insecure")  # its Service speaks plain HTTP
        with _logged_in(reached, Login(*state.registry_login())) as env:
            return _run([crane, command, *words], env)


def log_in(server: str, username: str, password: str) -> int:
    """Store a login. The password reaches crane on its standard input."""
    command = ["auth", "login", f"--username={username}", "--password-stdin", "--", server]
    return _run([tool_program("crane"), *command], os.environ, password.encode())


def _operands(arguments: Sequence[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if word[:1] != "-" and before not in _TAKING_VALUES]


def _ambient_cluster(emit: Emit) -> tuple[Cluster, ZarfState] | tuple[None, None]:
    """The shell's cluster and its state. As in Zarf, crane runs without them too."""
    try:
        cluster = connect(locate([], None))
        if state := load_state(cluster):
            return cluster, state
    except NoKubeconfig:
        pass
    except DunnageError as error:
        summary = "going on without the cluster's login"
        emit(Warned(problem=Problem(summary, error.problems[0].summary, severity="warning")))
    return None, None


@contextmanager
def _logged_in(host: str, login: Login) -> Iterator[dict[str, str]]:
    """Yield an environment that adds this login to the user's own. No file holds it."""
    env, logins = dict(os.environ), {}
    with suppress(ValueError, KeyError, TypeError):
        logins = dict(json.loads(env["DOCKER_AUTH_CONFIG"])["auths"])
    if login.password:
        logins[host] = {"auth": login.basic.removeprefix("Basic ")}
    env["DOCKER_AUTH_CONFIG"] = json.dumps({"auths": logins})
    with tempfile.TemporaryDirectory(prefix="dunnage-") as scratch:
        # crane reads that variable only once it has found some file of logins, even an empty one.
        (empty := Path(scratch, "auth.json")).write_text("{}")
        folders = (
            env.get("XDG_RUNTIME_DIR"),
            env.get("XDG_CONFIG_HOME") or Path.home() / ".config",
        )
        files = [Path(env.get("REGISTRY_AUTH_FILE", ""))]
        files += (Path(each, "containers/auth.json") for each in folders if each)
        yield env | {"REGISTRY_AUTH_FILE": str(next(filter(Path.is_file, files), empty))}


def _run(command: Sequence[str | Path], env: Mapping[str, str], stdin: bytes | None = None) -> int:
    try:
        return subprocess.run(command, env=env, input=stdin, check=False).returncode
    except OSError as error:
        raise cannot_start(command[0], error) from error
