import signal

import pytest

from dunnage import disk
from dunnage.cli import main
from dunnage.protocol.plugins import installed_plugins
from dunnage.protocol.registry import kind_named
from tests.bed.cli import Done, package, write
from tests.deployment.fake_kind import Cloud, FakeKind

_DISTRIBUTION = {
    "fake-1.dist-info/METADATA": "Name: fake\nVersion: 1\n",
    "fake-1.dist-info/entry_points.txt": f"""
        [dunnage.kinds.v1]
        fake = {FakeKind.__module__}:FakeKind
    """,
}


@pytest.fixture
def cloud(tmp_path, tmp_path_factory, monkeypatch):
    """Install the fake kind as a plugin, and yield the cloud that it deploys to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(write(tmp_path_factory.mktemp("site"), _DISTRIBUTION))
    monkeypatch.setattr(FakeKind, "cloud", Cloud(), raising=False)
    installed_plugins.cache_clear()
    yield FakeKind.cloud
    installed_plugins.cache_clear()
    kind_named.cache_clear()


@pytest.fixture
def define(cloud, tmp_path):
    """Write `src/`: a definition with these components and keys, beside these files."""

    def write_project(*components, files=(), **keys):
        disk.remove_tree(tmp_path / "src")
        return write(
            tmp_path / "src", {"dunnage.yaml": package(*components, **keys), **dict(files)}
        )

    return write_project


class _InProcess:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments, code=0):
        done = Done(main([*map(str, arguments)]), *self._capsys.readouterr())
        assert done.code == code, f"exit {done.code}, not {code}:\n{done.text}"
        return done

    def json(self, *arguments, code=0):
        return self(*arguments, "--json", code=code).json


@pytest.fixture
def run(cloud, capsys):
    """The command line, called like `cli` but run in this process, where the fake cloud is."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield _InProcess(capsys)
    for number, handler in handlers.items():
        signal.signal(number, handler)
