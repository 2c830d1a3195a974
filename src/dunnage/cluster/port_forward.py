"""Reaching a Service or pod from this machine, through the API server."""

from __future__ import annotations

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.kstatus import is_pod_ready
from dunnage.cluster.websocket import Channels
from dunnage.cluster.zarf.state import ZarfState, push_address, registry_service
from dunnage.errors import DunnageError

_CHUNK = 256 * 1024
_DATA = 0
_LINGER_SECONDS = 5
SERVICE_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc(?:\.cluster\.local)?")


@contextmanager
def forward(
    cluster: Cluster,
    namespace: str,
    *,
    service: str | None = None,
    pod: str | None = None,
    port: int,
    local_port: int = 0,
    address: str = "127.0.0.1",
    on_error: Callable[[DunnageError], None] | None = None,
) -> Iterator[int]:
    """Yield the local port. A Service's pod is chosen for each connection, so pods may come and go.

    `port` is one of the Service's, or else the pod's own.
    """

    def choose() -> tuple[str, int]:
        if service:
            return _behind(cluster, namespace, service, port)
        found = cluster.get("v1", "Pod", pod or "", namespace)
        if not found or found["status"].get("phase") != "Running":
            raise DunnageError(f"there is no running pod {namespace}/{pod}")
        return found["metadata"]["name"], port

    def carry(client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                name, number = choose()
                query = {"ports": number}
                with closing(Channels(cluster, namespace, name, "portforward", query)) as channels:
                    _relay(client, channels, ended)
        except DunnageError as error:
            if on_error:
                on_error(error)

    def accept() -> None:
        while not ended.is_set():
            with suppress(OSError):
                threading.Thread(target=carry, args=(listener.accept()[0],), daemon=True).start()

    choose()
    ended = threading.Event()
    with _listen(address, local_port) as listener:
        accepting = threading.Thread(target=accept, daemon=True)
        accepting.start()
        try:
            yield listener.getsockname()[1]
        finally:
            ended.set()
            accepting.join()


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise DunnageError(
            f"cannot listen on {address}:{port}: {error.strerror}",
            remedy="Choose another local port.",
        ) from error
    listener.settimeout(0.1)
    return listener


def _relay(client: socket.socket, channels: Channels, ended: threading.Event) -> None:
    """Copy data both ways with back-pressure. The library's relay buffers a whole upload."""
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    channels.watch(client)
    greeted: set[int] = set()
    sending, last_heard = True, time.monotonic()
    while channels.open and not ended.is_set():
        if client in channels.wait(0.5):
            if data := client.recv(_CHUNK):
                channels.send(_DATA, data)
            else:  # the protocol cannot pass this on, and an answer may still come
                channels.watch(client, False)
                sending, last_heard = False, time.monotonic()
        for channel, data in channels.received():
            last_heard = time.monotonic()
            if channel not in greeted:  # each channel begins with the port's number
                greeted.add(channel)
            elif channel == _DATA:
                client.sendall(data)
            else:
                raise DunnageError(data.decode(errors="replace"))
        if not sending and time.monotonic() - last_heard > _LINGER_SECONDS:
            return


def _behind(cluster: Cluster, namespace: str, name: str, port: int) -> tuple[str, int]:
    service = cluster.get("v1", "Service", name, namespace)
    if service is None:
        raise DunnageError(
            f"the cluster has no Service {namespace}/{name}",
            remedy="Check its name and namespace, and that it is deployed.",
        )
    selector = ",".join(f"{k}={v}" for k, v in service["spec"].get("selector", {}).items())
    pods = cluster.list("v1", "Pod", namespace, selector) if selector else []
    ports = service["spec"].get("ports", ())
    target = next((each["targetPort"] for each in ports if each["port"] == port), port)
    for pod in sorted(filter(_is_running, pods), key=is_pod_ready, reverse=True):
        named = {
            each.get("name"): each["containerPort"]
            for container in pod["spec"]["containers"]
            for each in container.get("ports", ())
        }
        if number := target if isinstance(target, int) else named.get(target):
            return pod["metadata"]["name"], number
    raise DunnageError(
        f"no running pod serves port {port} of the Service {namespace}/{name}",
        remedy=f"See `kubectl get pods --namespace {namespace}`.",
    )


def _is_running(pod: Object) -> bool:
    return pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]


@contextmanager
def registry_address(cluster: Cluster | None, state: ZarfState) -> Iterator[str]:
    """Yield the registry's `host:port[/path]`, through a port-forward if it needs one."""
    address = urlsplit(f"//{state.registry.address}")
    if cluster is None:
        yield state.registry.address
        return
    if cluster.target.pod_namespace:  # no tunnel is needed, and none would be allowed
        by_number, by_name = state.addresses_for_pods() or [address.netloc] * 2
        usual = by_name if state.registry.mtls else by_number
        yield (push_address(cluster, state) or usual) + address.path
        return
    if named := SERVICE_HOST.fullmatch(address.hostname or ""):
        name, namespace, port = named[1], named[2], address.port or 443
    elif found := registry_service(cluster, state.registry):
        metadata, port = found[0]["metadata"], found[1]
        name, namespace = metadata["name"], metadata["namespace"]
    else:
        yield state.registry.address
        return
    with forward(cluster, namespace, service=name, port=port) as local:
        yield f"127.0.0.1:{local}{address.path}"


@contextmanager
def git_address(cluster: Cluster | None, state: ZarfState) -> Iterator[str]:
    """Yield the git server's URL, through a port-forward if it needs one."""
    address = urlsplit(state.git.address)
    named = SERVICE_HOST.fullmatch(address.hostname or "")
    if not (named and cluster) or cluster.target.pod_namespace:
        yield state.git.address
        return
    port = address.port or (443 if address.scheme == "https" else 80)
    with forward(cluster, named[2], service=named[1], port=port) as local:
        yield address._replace(netloc=f"127.0.0.1:{local}").geturl()
