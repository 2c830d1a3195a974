"""A step pod's program: read the request from the store, run the step, and write the response."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from dunnage import disk, host
from dunnage.archive.content_store import ContentStore
from dunnage.cluster.connect import locate
from dunnage.errors import DunnageError
from dunnage.events import Emit
from dunnage.host import is_loopback
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.protocol.secret_env import references_in
from dunnage.protocol.steps import Step, StepPaths, StepResult
from dunnage.runners.local import LocalRunner, failed
from dunnage.runners.plan_encryption import seal, unseal
from dunnage.runners.pod.blobs import fetch
from dunnage.runners.pod.exchange import GREETING, PodExchange, StepRequest, StepResponse
from dunnage.state.encryption.run_key import PodKeyPair
from dunnage.state.stores.base import Store
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.state.stores.lock_holders import this_pod
from dunnage.state.stores.retry import patiently
from dunnage.version import __version__

_REQUEST_SECONDS = 120
Sent = TypeVar("Sent")


def serve(run: str, version: str, write: Callable[[str], None], stop: Stop) -> bool:
    """`version` is the command line's, and `write` adds a line to the log. True on success."""
    write(GREETING + __version__)
    if version != __version__:  # it would skip, with no word, the fields that it does not know
        return False
    if not (pod := this_pod()):
        raise DunnageError("this command is for the pods that `--runner pod` starts")
    store = ClusterStore(locate((), None), pod.namespace)
    exchange = PodExchange(store, run)
    if pair := PodKeyPair.if_asked():
        write(pair.line)
        exchange = PodExchange(store, run, pair.decrypt(_wait_for(exchange.sent_key, stop)))
    request = _wait_for(exchange.request, stop)
    states = exchange.copy if request.lent else store
    keys = exchange.copy if pair else store
    result = _run_verb(request, states, keys, lambda event: write(event.model_dump_json()), stop)
    logs = (Path(each.log) for each in result.problems if each.log)
    response = StepResponse(
        result=result, logs={str(p): p.read_text() for p in logs if p.is_file()}
    )
    # The end of the grace period is the only limit: there is nothing better to do until then.
    patiently(lambda: exchange.reply(response), lambda: float("inf"))
    return not result.problems


def _wait_for(read: Callable[[], Sent | None], stop: Stop) -> Sent:
    """The request is sent only once this pod holds the deployment's lock."""
    for _ in poll(_REQUEST_SECONDS, stop, every=0.2):
        if sent := read():
            return sent
    raise DunnageError("the command that started this pod never sent it its step")


def _run_verb(
    request: StepRequest, store: Store, keys: Store, emit: Emit, stop: Stop
) -> StepResult:
    try:
        step = _with_pod_paths(request, store)
        if step.planned:
            step = step.model_copy(update={"planned": unseal(step.planned, keys)})
        fetch(request.depot, ContentStore(step.places.content), stop)
        for name, data in request.files.items():
            disk.write_private(host.home_folder() / name, data, durable=False)
        stop.check()
        result = LocalRunner(store, request.environment).run(step, emit, stop)
        if result.planned and references_in(step.desired.settings):
            return result.model_copy(update={"planned": seal(result.planned, keys)})
        if result.native and references_in(step.desired.settings):
            return StepResult(native=result.native.without_secrets())
    except (DunnageError, OSError) as error:
        return failed(error)
    return result


def _with_pod_paths(request: StepRequest, store: Store) -> Step:
    """Rewrite the step's paths. They are the same in every pod, since a plan may hold them."""
    step, home = request.step, host.home_folder()
    places = StepPaths(
        store=store.label,
        content=home / "content",
        workspace=home / "workspaces" / step.deployment / step.slot,
        tmpdir=Path(tempfile.gettempdir()),
    )
    desired, previous = step.desired, step.previous
    if desired.cluster:
        disk.write_private(file := home / "kubeconfig", _kubeconfig(request, places), durable=False)
        cluster = {"cluster": desired.cluster.model_copy(update={"kubeconfig": (str(file),)})}
        desired = desired.model_copy(update=cluster)
        if previous and previous.desired.cluster:
            previous = previous.model_copy(
                update={"desired": previous.desired.model_copy(update=cluster)}
            )
    return step.model_copy(update={"places": places, "desired": desired, "previous": previous})


def _kubeconfig(request: StepRequest, places: StepPaths) -> bytes:
    config = json.loads(request.kubeconfig)
    for entry in (each["cluster"] for each in config["clusters"]):
        name = urlsplit(entry["server"]).hostname or ""
        if is_loopback(name):  # of the other machine
            address, port = (os.environ[f"KUBERNETES_SERVICE_{each}"] for each in ("HOST", "PORT"))
            entry["server"] = f"https://{f'[{address}]' if ':' in address else address}:{port}"
            entry.setdefault("tls-server-name", name)
    for login in (each["user"].get("exec") for each in config.get("users", ())):
        with suppress(TypeError, ValueError):  # it has no program, or not a bundled one
            carried = Path(login["command"]).relative_to(request.step.places.content)
            login["command"] = str(places.content / carried)
    return json.dumps(config).encode()
