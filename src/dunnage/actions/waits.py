"""Waiting for an address to answer, or for an object in the cluster."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING

from dunnage.actions.settings import Action, ClusterWait, NetworkWait
from dunnage.cluster.target import ClusterTarget
from dunnage.errors import DunnageError
from dunnage.process.retry import poll, retry, within
from dunnage.process.stop import Stop

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster

PROTOCOLS = ("tcp", "http", "https")
_DEFAULT_SECONDS = 300
_PAUSE_SECONDS = 0.5
_PROBE_SECONDS = 5


def run_wait(
    action: Action, texts: dict[str, str], cluster: ClusterTarget | None, stop: Stop
) -> None:
    """`texts` are the wait's fields, filled in. As in Zarf, `defaults` do not apply to waits."""
    assert action.wait
    wait, timeout = action.wait.filled(texts), max(action.max_total_seconds or 0, 0)
    timeout = timeout or _DEFAULT_SECONDS
    if wait.cluster:
        wait_for_cluster(wait.cluster, cluster, timeout=timeout, stop=stop)
    elif wait.network:
        network = wait.network.model_copy(update={"code": wait.network.code or 200})
        wait_for_network(network, timeout=timeout, stop=stop)


def wait_for_network(wait: NetworkWait, *, timeout: float, stop: Stop) -> None:
    """With no `code`, any status from 200 to 299 will do."""
    probe, deadline = _probe_for(wait), time.monotonic() + timeout
    for _ in poll(timeout, stop, _PAUSE_SECONDS):
        if not (trouble := probe(max(min(_PROBE_SECONDS, deadline - time.monotonic()), 1))):
            return
    raise DunnageError(
        f"gave up waiting for {wait.protocol}://{wait.address} after {timeout:g} s",
        detail=f"The last try: {trouble}",
        remedy="Check that it is running and can be reached from here, or wait longer.",
    )


def wait_for_cluster(
    wait: ClusterWait,
    target: ClusterTarget | None,
    *,
    timeout: float,
    stop: Stop,
    until_ready: bool = False,
) -> None:
    """With no condition it is enough to exist, unless `until_ready`."""
    from dunnage.cluster.wait import wait_for

    deadline = time.monotonic() + timeout
    cluster = _reach(target, timeout, stop)
    left = max(round(deadline - time.monotonic()), 1)
    wait_for(
        cluster,
        wait.kind,
        wait.name,
        wait.namespace,
        wait.condition,
        timeout=left,
        stop=stop,
        ready_by_default=until_ready,
    )


def _reach(target: ClusterTarget | None, timeout: float, stop: Stop) -> Cluster:
    """With no target, an earlier action may have started a cluster that is still coming up."""
    from dunnage.cluster.connect import connect, locate

    pauses = within(timeout, _PAUSE_SECONDS)
    return connect(target or retry(lambda: locate((), None), pauses, stop, when=lambda _: True))


def _probe_for(wait: NetworkWait) -> Callable[[float], str | None]:
    """A probe is given seconds, and says what is wrong, if anything is."""
    protocol = wait.protocol.lower()
    if protocol not in PROTOCOLS:
        raise DunnageError(
            f"cannot wait with the protocol '{wait.protocol}'", remedy="Use tcp, http or https."
        )
    if protocol == "tcp":
        name, _, port = wait.address.rpartition(":")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise DunnageError(f"'{wait.address}' names no port", remedy="Write HOST:PORT.")
        return partial(_probe_tcp, name.strip("[]") or "localhost", int(port))
    if wait.code and wait.code not in list(HTTPStatus):
        raise DunnageError(f"{wait.code} is not an HTTP status", remedy="Write one such as 200.")
    if "://" in wait.address.partition("?")[0]:
        raise DunnageError(
            f"the address '{wait.address}' has a protocol of its own",
            remedy="Write only HOST:PORT/PATH.",
        )
    return partial(_probe_http, f"{protocol}://{wait.address}", wait.code)


def _probe_tcp(name: str, port: int, seconds: float) -> str | None:
    try:
        socket.create_connection((name, port), seconds).close()
    except (OSError, UnicodeError) as error:
        return str(error)
    return None


def _probe_http(url: str, code: int, seconds: float) -> str | None:
    import httpx

    from dunnage.network.transport import Transport

    try:
        with (
            httpx.Client(transport=Transport(), trust_env=False, timeout=seconds) as client,
            client.stream("GET", url, follow_redirects=not 300 <= code < 400) as response,
        ):
            good = response.status_code == code if code else response.is_success
            return None if good else f"it answered with status {response.status_code}"
    except httpx.InvalidURL as error:
        raise DunnageError(
            f"{url} is not a valid address: {error}", remedy="Write HOST:PORT/PATH."
        ) from error
    except (httpx.HTTPError, UnicodeError) as error:
        return str(error) or type(error).__name__
