"""Fixtures that every test shares, and the rule that CI skips nothing."""

import os
import signal
import tempfile

import pytest

from dunnage import disk
from tests.bed import schedule, zarf
from tests.bed.bare import BARE
from tests.bed.cluster import SHARED
from tests.bed.images import OciRegistry
from tests.bed.prepared import PREPARED
from tests.bed.programs import ENGINE_VERSIONS, USUAL, Programs
from tests.bed.registry import Registry
from tests.bed.warm import warm_starts

_IN_CI = os.environ.get("CI") == "true"
_HIDDEN_PREFIXES = (
    *("AWS_", "ARM_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "OS_", "VAULT_", "KUBE", "HELM_"),
    *("TF_", "TOFU_", "TG_", "TERRAGRUNT_", "ZARF_", "DUNNAGE_", "XDG_", "GIT_"),
    *("CONDA_", "RATTLER_", "NETRC", "DOCKER_", "REGISTRY_", "SOURCE_DATE_EPOCH", "FORCE_COLOR"),
    "PYTHONDONTWRITEBYTECODE",  # each of thousands of commands would compile dunnage again
)
# A provider listens on a socket in TMPDIR, and a socket's path holds about 100 characters.
_LONGEST_TMPDIR = 60


def _isolate(patch, folder):
    for name in list(os.environ):
        if name.startswith(_HIDDEN_PREFIXES) or name.lower().endswith("_proxy"):
            patch.delenv(name)
    (folder / "home").mkdir()
    settings = {
        "HOME": folder / "home",
        "DUNNAGE_HOME": folder / "state",
        "DUNNAGE_CACHE": folder / "cache",
        "DUNNAGE_CONDA_CHANNEL": Programs.channel,
        # A test that finds no engine fails here, and does not turn to the internet.
        "DUNNAGE_OPENTOFU_RELEASES": (folder / "no-releases").as_uri(),
        "DUNNAGE_TERRAFORM_RELEASES": (folder / "no-releases").as_uri(),
        "AWS_EC2_METADATA_DISABLED": "true",
        "CHECKPOINT_DISABLE": "1",
    }
    if len(tempfile.gettempdir()) > _LONGEST_TMPDIR:
        settings["TMPDIR"] = "/tmp"
    for name, value in settings.items():
        patch.setenv(name, str(value))


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Covers the fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("session"))
        with warm_starts():
            yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    _isolate(monkeypatch, folder)
    yield
    # Each holds an engine. Deleted this soon, it is never written to the disk.
    disk.remove_tree(folder / "cache")
    disk.remove_tree(folder / "state" / "content")


@pytest.fixture(scope="session")
def programs():
    found = Programs()
    found.require(*USUAL)
    return found


@pytest.fixture(params=list(ENGINE_VERSIONS))
def engine_name(request):
    return request.param


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    """Trusted by this process and its children. `registry.env` is for a closed environment."""
    server = Registry(tmp_path_factory.mktemp("registry"))
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()


@pytest.fixture
def oci_registry(tmp_path_factory):
    """On the builder's side of the gap."""
    with OciRegistry(tmp_path_factory.mktemp("oci")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    found = SHARED.running()
    found.initialise()  # at once, or another test could do it between two deploys of this one
    return found


@pytest.fixture
def bare(request):
    """A cluster with no registry, which this test has to itself."""
    with BARE.running().alone() as found:
        yield found
    if schedule.is_last_with("bare", request.node):
        BARE.end_early()


@pytest.fixture
def prepared(request):
    """A cluster on which `dunnage init` has run, with this checkout's kit image as `.kit`."""
    found = PREPARED.running()
    with disk.locked(found.folder.with_suffix(".turn")):  # one of its tests cuts the API off
        yield found
    if schedule.is_last_with("prepared", request.node):
        PREPARED.end_early()


def pytest_configure(config):
    # A shell's `&` has SIGINT ignored, which the programs that tests interrupt would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "zarf: needs the real Zarf, named by DUNNAGE_TEST_ZARF")
    for each in (SHARED, BARE, PREPARED):
        each.reserve(config)


@pytest.hookimpl(trylast=True)  # after any have been deselected
def pytest_collection_modifyitems(config, items):
    zarf.deselect_without_it(config, items)
    schedule.arrange(config, items)


def _fail_if_skipped_in_ci(report):
    if _IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
