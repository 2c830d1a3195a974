"""Nearly all that a small root costs is starting its engine, so the starts are counted."""

import subprocess
from pathlib import Path

import pytest

import dunnage
from tests.bed.cli import root
from tests.e2e.roots import ECHO, FILE

pytestmark = pytest.mark.slow


def test_a_root_starts_no_more_programs_than_it_needs(project, cli, tmp_path, monkeypatch):
    made = tmp_path / "made"
    source = project(
        root("kept", inputs={"path": str(made), "text": "hello"}),
        root("backed", inputs={"value": "${{ outputs.kept.id }}"}),
        files={
            "kept/main.tf": FILE,
            "backed/main.tf": ECHO + 'terraform {\n  backend "local" {}\n}\n',
        },
    )
    for name, value in cli.env.items():
        monkeypatch.setenv(name, str(value))
    archive = dunnage.create(source, output=tmp_path)
    started = []

    class Counted(subprocess.Popen):
        def __init__(self, arguments, **options):
            started.append(f"{options['cwd'].name}: {Path(arguments[0]).name} {arguments[1]}")
            super().__init__(arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", Counted)
    dunnage.deploy(archive, confirm=True)
    assert made.read_text() == "hello"
    assert started == [
        *(f"kept: tofu {command}" for command in ("plan", "show", "apply")),
        *(f"backed: tofu {command}" for command in ("init", "plan", "show", "apply")),
    ]

    started.clear()
    dunnage.deploy(archive, confirm=True)
    dunnage.drift("demo", parallel=1)
    assert started == ["kept: tofu plan", "backed: tofu plan"] * 2
