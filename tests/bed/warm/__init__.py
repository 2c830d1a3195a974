"""Starting a Python program by forking one that has done its imports already.

Imports are most of a short command's time, and the suite runs thousands. A forked command is still
a process of its own, with its caller's streams, folder, environment and network. Set
DUNNAGE_TEST_COLD=1 to start each one afresh.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.bed.warm.thrift import ThriftyPopen

_COLD = os.environ.get("DUNNAGE_TEST_COLD") or sys.platform != "linux"
_HERE = Path(__file__).parent
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "OPENSSL_")
# Two take turns, so that a command does not share its hash seed with the one before it.
_SERVERS = {"dunnage": 2, "moto": 1}
_open = []


class _Servers:
    def __init__(self, stack):
        self.env, self._stack = dict(os.environ), stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warm-")))
        self._turns, self._guard = Counter(), threading.Lock()

    def next_for(self, package):
        with self._guard:
            self._turns[package] += 1
            address = self._folder / f"{package}-{self._turns[package] % _SERVERS[package]}"
            if not address.exists():
                self._start(package, address)
        return address

    def _start(self, package, address):
        server = subprocess.Popen(
            [sys.executable, "-P", _HERE / "server.py", package, address],
            cwd="/",
            env=self.env,
            stdin=subprocess.PIPE,  # it ends when this closes
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._stack.enter_context(server).stdout.readline(), f"cannot import {package}"


@contextmanager
def warm_starts():
    """Outside it, and for Python settings other than the present ones, every start is cold."""
    with ExitStack() as stack:
        if not _COLD:
            _open.append(_Servers(stack))
            stack.callback(_open.pop)
            stack.enter_context(mock.patch.object(subprocess, "Popen", ThriftyPopen))
        yield


def python(package, cli):
    """What stands for `python` in `python -m …` or `python -c …`, where `cli` runs its commands."""
    env = os.environ | cli.env
    if _open and _only_network(cli.prefix) and _settings(env) == _settings(_open[-1].env):
        return (sys.executable, "-I", "-S", _HERE / "client.py", _open[-1].next_for(package))
    return (sys.executable,)


def _only_network(prefix):
    """Another user, root folder or limit would not reach the fork."""
    return not prefix or (
        Path(prefix[0]).name == "nsenter"
        and all(str(each).startswith(("--net", "--target=")) for each in prefix[1:])
    )


def _settings(env):
    return {k: str(v) for k, v in env.items() if v is not None and k.startswith(_READ_AT_START)}
