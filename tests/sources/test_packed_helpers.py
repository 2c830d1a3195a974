"""Which Helm or kubectl a package carries."""

from dataclasses import replace

import pytest

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.sources.builtin_tools import HELPERS
from dunnage.sources.packed_helpers import pack_helper
from tests.bed.programs import HELM, KUBECTL

pytestmark = pytest.mark.slow


def pack(build, name):
    return pack_helper(name, platform=host.this_platform(), fetcher=build.fetcher)


@pytest.fixture
def no_channel(tmp_path, programs, monkeypatch):
    programs.require(HELM, KUBECTL)
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", str(tmp_path / "unreachable"))
    monkeypatch.setenv("PATH", str(programs.bin))


@pytest.mark.parametrize(("name", "pin"), [("helm", HELM), ("kubectl", KUBECTL)])
def test_one_on_path_needs_no_channel(build, no_channel, name, pin, monkeypatch):
    carried = pack(build, name)
    assert carried.version == pin.partition("==")[2]
    assert carried.version in build.run(carried, name, *HELPERS[name].version_arguments)

    build.again()
    monkeypatch.setenv("PATH", str(build.folder))
    assert (pack(build, name), build.differences) == (carried, [])


def test_a_shim_or_another_version_is_passed_over(build, no_channel, programs, monkeypatch):
    disk.write_private(build.folder / "yq", b"#!/bin/sh\necho 4.50.0\n")
    (build.folder / "yq").chmod(0o755)
    monkeypatch.setenv("PATH", f"{build.folder}:{programs.bin}")
    monkeypatch.setitem(HELPERS, "yq", replace(HELPERS["yq"], versions="~> 5.0"))
    with pytest.raises(DunnageError, match=r"(?s)is version 4.*is a script.*Put a yq \(~> 5.0\)"):
        pack(build, "yq")


def test_the_lock_file_holds_either_choice(build, programs, monkeypatch):
    monkeypatch.setenv("PATH", str(build.folder))
    from_conda = pack(build, "yq")
    build.again()
    monkeypatch.setenv("PATH", str(programs.bin))
    assert (pack(build, "yq"), build.differences) == (from_conda, [])

    build.again(upgrade=True)
    pack(build, "yq")
    build.again()
    disk.remove_tree(build.cache)
    monkeypatch.setenv("PATH", str(build.folder))
    with pytest.raises(DunnageError, match=r"(?s)differs from the lock file.*locked yq on PATH"):
        pack(build, "yq")
