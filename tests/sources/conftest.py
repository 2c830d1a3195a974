import os
import subprocess

import pytest

from dunnage import host
from dunnage.events import Warned
from dunnage.sources import http
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import LockFile


class Builds:
    """One build after another, sharing a cache and a lock file."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = host.cache_folder()
        self.lock_file = folder / "dunnage.lock"
        self._start(LockFile())

    def _start(self, lock):
        self.events = []
        self.fetcher = Fetcher(
            cache=self.cache, scratch=self.folder, lock=lock, emit=self.events.append
        )

    def again(self, *, upgrade=False):
        self.fetcher.lock.write(self.lock_file)
        self._start(LockFile() if upgrade else LockFile.read(self.lock_file))

    @property
    def warnings(self):
        return [event.problem.summary for event in self.events if isinstance(event, Warned)]

    @property
    def differences(self):
        return [problem.summary for problem in self.fetcher.lock.differences(self.lock_file)]

    def run(self, carried, *command):
        """Run a command by name, with only the carried program on PATH."""
        folder = self.fetcher.content.folder(carried.files, carried.links)
        env = {"PATH": str((folder / carried.executable).parent), "CHECKPOINT_DISABLE": "1"}
        env["HOME"] = os.environ["HOME"]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def build(tmp_path):
    return Builds(tmp_path)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(http, "RETRY_PAUSES", (0, 0, 0))
