"""Which versions of an engine `create` picks, takes when told to, and refuses."""

import hashlib

import pytest

import dunnage
from dunnage import host
from dunnage.definition.models import EngineSettings
from dunnage.errors import DunnageError
from dunnage.events import Warned
from dunnage.kinds.terraform.engine_versions import SAVED_PLAN, takes
from dunnage.kinds.terraform.pack.engine_support import fetch_supported
from dunnage.sources import installed
from dunnage.sources.fetcher import Fetcher
from tests.bed.cli import package, root, write


@pytest.fixture
def fetch(tmp_path):
    def run(**settings):
        events = []
        fetcher = Fetcher(cache=tmp_path / "cache", scratch=tmp_path, emit=events.append)
        engine = EngineSettings.model_validate(settings)
        carried = fetch_supported(engine, host.this_platform(), tmp_path, fetcher)
        return carried.version, [e.problem.summary for e in events if isinstance(e, Warned)]

    return run


def stand_in(folder, version):
    write(folder, {f"{version}/tofu": f"#!/bin/sh\necho OpenTofu v{version}\n"})
    return folder / version / "tofu"


def test_an_unsupported_engine_on_path_is_passed_over_unless_it_is_named(
    fetch, tmp_path, monkeypatch
):
    folders = [str(stand_in(tmp_path, each).parent) for each in ("1.99.0", "1.5.0", "1.9.1")]
    monkeypatch.setattr(installed, "why_not_portable", lambda *_: None)
    monkeypatch.setenv("PATH", ":".join(folders))
    assert fetch() == fetch(version=">= 1.0") == ("1.9.1", [])
    warning = "OpenTofu 1.99.0 is newer than any supported version"
    assert fetch(version="1.99") == fetch(version=">= 1.98") == ("1.99.0", [warning])
    monkeypatch.setenv("PATH", folders[0])
    with pytest.raises(DunnageError, match=r"(?s)>= 1\.6, < 1\.\d+.*is version 1\.99\.0"):
        fetch()


@pytest.mark.parametrize(("version", "why"), [("1.5.7", "too old"), ("2.0.0", "newer than any")])
def test_an_unsupported_engine_from_a_source_is_refused(fetch, tmp_path, version, why):
    file = stand_in(tmp_path, version)
    with pytest.raises(DunnageError, match=f"OpenTofu {version} is {why}"):
        fetch(source=str(file), shasum=hashlib.sha256(file.read_bytes()).hexdigest())


@pytest.mark.parametrize(
    ("version", "is_refused"),
    [("1.4", True), ("1.4.7", True), ("< 1.5", True), ("<= 1.5", False), ("1", False)],
)
def test_lint_refuses_a_version_that_only_old_engines_meet(tmp_path, version, is_refused):
    definition = package(root("app"), engine={"name": "terraform", "version": version})
    problems = dunnage.lint(write(tmp_path, {"dunnage.yaml": definition, "app/main.tf": "\n"}))
    assert [each.summary for each in problems] == [f"Terraform {version} is too old"] * is_refused


@pytest.mark.parametrize(
    ("engine", "command", "last_without", "first_with"),
    [
        ("opentofu", "state pull", "1.7.10", "1.8.0"),
        ("opentofu", SAVED_PLAN, "1.10.10", "1.11.0-rc1"),
        ("terraform", SAVED_PLAN, "1.9.8", "1.10.0"),
        ("terraform", "show", "1.14.9", "1.15.0"),
    ],
)
def test_variables_go_only_to_versions_that_take_them(engine, command, last_without, first_with):
    assert not takes(engine, last_without, command, "-var-file")
    assert takes(engine, first_with, command, "-var-file")
