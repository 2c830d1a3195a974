"""Starting and ending the proxy's process, and reading what it refused."""

from __future__ import annotations

import os
import secrets
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.downloads import PackedDownloads
from dunnage.kinds.terraform.proxy.environment import client_variables, network_settings
from dunnage.kinds.terraform.proxy.messages import REFUSALS, Listening, ProxyConfig, Refusal
from dunnage.network.proxies import Proxy
from dunnage.protocol.steps import Run
from dunnage.system import native

_USERS = ("dunnage", "dunnage-curl")


class ProxyProcess:
    """A proxy in a process of its own, so that it can outlive dunnage as the engine does."""

    def __init__(self, run: Run, downloads: PackedDownloads, own: Mapping[str, str]) -> None:
        """`own` is the clients' environment. Other traffic follows its proxies and CAs."""
        password, places = secrets.token_hex(16), run.step.places
        users = [Proxy("http", "127.0.0.1", 0, each, password) for each in _USERS]
        login, curls_login = logins = [each.headers["Proxy-Authorization"] for each in users]
        run.redactor.add(password, *(each.removeprefix("Basic ") for each in logins))
        self.own = dict(own)
        self._folder = Path(tempfile.mkdtemp(prefix="dunnage-proxy-", dir=places.tmpdir))
        config = ProxyConfig(
            downloads=downloads,
            content=run.content.root,
            engine_lock=places.engine_lock,
            folder=self._folder,
            login=login,
            curls_login=curls_login,
        )
        ambient = network_settings(os.environ)
        environment = {name: value for name, value in os.environ.items() if name not in ambient}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        with (errors := self._folder / "errors").open("wb") as stderr:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server"],
                env=environment | network_settings(own),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                **native.DETACHED,
            )
        try:
            listening = self._wait_until_listening(config, errors)
            urls = [replace(each, port=listening.port).with_login for each in users]
            self.variables = client_variables(
                own, downloads.origins(), urls, listening.authority, self._folder
            )
        except BaseException:
            self.end()
            raise

    def _wait_until_listening(self, config: ProxyConfig, errors: Path) -> Listening:
        assert self._process.stdin
        assert self._process.stdout
        with errors.open(errors="replace") as said, self._process.stdout as stdout:
            with suppress(BrokenPipeError):
                self._process.stdin.write(f"{config.model_dump_json()}\n".encode())
                self._process.stdin.flush()
            if line := stdout.readline():
                return Listening.model_validate_json(line)
            self._process.wait()
            raise DunnageError(
                "cannot start the proxy that serves the bundled downloads",
                detail=said.read().strip().rpartition("\n")[2],
                remedy="Check that this account may listen on 127.0.0.1.",
            )

    def refusals(self) -> Counter[Refusal]:
        with suppress(FileNotFoundError):
            *lines, _unfinished = (self._folder / REFUSALS).read_bytes().split(b"\n")
            return Counter(map(Refusal.model_validate_json, lines))
        return Counter()

    def leave(self) -> None:
        """Let it end by itself, once no engine runs."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.leave()
        disk.remove_tree(self._folder)
