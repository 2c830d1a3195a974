"""A connection to a server on loopback that can be cut, also in the middle of an answer."""

import socket
import threading
import time
from contextlib import suppress


class Wire:
    def __init__(self, port):
        self._upstream = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.received = 0
        self._cut_until, self._open = 0, set()
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self, seconds=None):
        self._cut_until = time.monotonic() + (seconds or float("inf"))
        for each in list(self._open):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._cut_until = self.received = 0

    def _serve(self):
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._connect, args=(client,), daemon=True).start()

    def _connect(self, client):
        with client, socket.create_connection(self._upstream) as server:
            self._open |= {client, server}
            if time.monotonic() >= self._cut_until:
                asking = threading.Thread(target=self._pass, args=(client, server), daemon=True)
                asking.start()
                self._pass(server, client)
                asking.join()
            self._open -= {client, server}

    def _pass(self, source, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                target.sendall(data)
                self.received += len(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
