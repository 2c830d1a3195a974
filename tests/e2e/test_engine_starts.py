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


@pytest.mark.parametrize("engine", ["opentofu", "terraform"])
def test_a_root_with_no_init_finds_what_only_a_module_needs(
    project, cli, tmp_path, monkeypatch, engine
):
    made = tmp_path / "made"
    call = f'module "m" {{\n  source = "./m"\n  path = "{made}"\n  text = terraform.workspace\n}}\n'
    unused = 'terraform {\n  required_providers {\n    null = { version = "3.2.4" }\n  }\n}\n'
    stale = 'provider "example.test/acme/gone" {\n  version = "1.0.0"\n}\n'
    source = project(
        root("kept", {"workspace": "blue"}),
        files={
            "kept/main.tf": call + unused,
            "kept/m/main.tf": FILE,
            "kept/.terraform.lock.hcl": stale,
        },
        engine=engine,
    )
    for name, value in cli.env.items():
        monkeypatch.setenv(name, str(value))
    dunnage.deploy(dunnage.create(source, output=tmp_path), confirm=True)
    assert made.read_text() == "blue"
    dunnage.remove("demo", confirm=True)
    assert not made.exists()
