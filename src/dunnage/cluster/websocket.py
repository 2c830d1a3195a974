"""The websockets of `port-forward` and `exec`. A message's first byte is its channel."""

from __future__ import annotations

import json
import selectors
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from dunnage.cluster.api import ApiUnavailable, api_error
from dunnage.cluster.client import ApiError, Cluster
from dunnage.errors import DunnageError

_STALL_SECONDS = 120
_PROTOCOL = "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _RESULT = 0, 1, 2, 3


class Channels:
    """A websocket to a pod. Use it from one thread: TLS cannot be read and written at once."""

    def __init__(
        self, cluster: Cluster, namespace: str, pod: str, verb: str, query: dict[str, Any]
    ) -> None:
        from websocket import WebSocketException

        self._errors = (WebSocketException, OSError)
        self._what = f"the pod {namespace}/{pod}"
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/{verb}?{urlencode(query, doseq=True)}"
        try:
            self._socket = self._open(cluster, path)
        except ApiError as error:
            if error.status != 401:
                raise
            cluster.api.credentials.refused()
            self._socket = self._open(cluster, path)
        self._socket.settimeout(_STALL_SECONDS)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket.sock, selectors.EVENT_READ)
        self.open = True

    def send(self, channel: int, data: bytes) -> None:
        try:
            self._socket.send_binary(bytes([channel]) + data)
        except self._errors as error:
            raise ApiUnavailable(f"lost the connection to {self._what}: {error}") from error

    def watch(self, other: Any, watching: bool = True) -> None:
        """Let `wait` end when another socket can be read."""
        if watching:
            self._selector.register(other, selectors.EVENT_READ)
        else:
            self._selector.unregister(other)

    def wait(self, seconds: float) -> list[Any]:
        """Wait for data, and return the sockets that can be read."""
        return [key.fileobj for key, _ in self._selector.select(0 if self._held else seconds)]

    def received(self) -> Iterator[tuple[int, bytes]]:
        """Yield the channel and data of each message that has arrived."""
        from websocket import ABNF

        while self.open and (self._held or self._socket.sock in self.wait(0)):
            try:
                opcode, data = self._socket.recv_data(control_frame=True)
            except self._errors:
                opcode = ABNF.OPCODE_CLOSE
            if opcode == ABNF.OPCODE_CLOSE:
                self.open = False
            elif opcode == ABNF.OPCODE_BINARY and data:
                yield data[0], data[1:]

    def close(self) -> None:
        self._selector.close()
        self._socket.shutdown()

    def _open(self, cluster: Cluster, path: str) -> Any:
        try:
            return cluster.api.credentials.transport.websocket(path, _PROTOCOL)
        except self._errors as error:
            status = getattr(error, "status_code", 0)
            reason = (getattr(error, "resp_body", None) or b"").decode(errors="replace") or error
            raise api_error(f"cannot connect to {self._what}: {reason}", status) from error

    @property
    def _held(self) -> bool:
        """Whether TLS has buffered decrypted data, which `select` cannot see."""
        return bool(getattr(self._socket.sock, "pending", int)())


def execute(
    cluster: Cluster,
    namespace: str,
    pod: str,
    container: str,
    command: Sequence[str],
    *,
    stdin: Iterable[bytes] | None = None,
    check: Callable[[], None],
) -> str:
    """Run a command in a container, and return the end of its output.

    `check` is called often, and raises to give up.

    It has to know how much input to read, since older clusters cannot signal its end. It must also
    keep its output open: containerd cuts the input off when the output closes.
    """
    query = {"container": container, "command": command, "stdout": "true", "stderr": "true"}
    query |= {} if stdin is None else {"stdin": "true"}
    heard = {_STDERR: b"", _RESULT: b""}
    with closing(Channels(cluster, namespace, pod, "exec", query)) as channels:

        def listen() -> bool:
            check()
            for channel, data in channels.received():
                heard[channel] = (heard.get(channel, b"") + data)[-8192:]
            return channels.open

        try:
            for chunk in stdin or ():
                if not listen():
                    break
                channels.send(_STDIN, chunk)
        except ApiError:
            pass  # the command ended early, and its output says why
        while listen():
            channels.wait(0.2)
    result = json.loads(heard[_RESULT] or "{}")
    if result.get("status") != "Success":
        said = heard[_STDERR].decode(errors="replace").strip()
        raise DunnageError(
            f"`{command[0]}` failed in the container {container} of the pod {namespace}/{pod}",
            detail=said or result.get("message", "The connection closed before it ended."),
        )
    return heard.get(_STDOUT, b"").decode(errors="replace")
