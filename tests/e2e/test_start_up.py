"""Most of a short command's time is imports, so what each may import is held here."""

import sys
from dataclasses import replace
from fnmatch import filter as matching

import pytest

from tests.bed.cli import root

LISTING_MODULES = """
import atexit, sys
from dunnage.cli import main
atexit.register(lambda: print("\\n", *sys.modules, file=sys.stderr))
sys.exit(main())
"""
FOR_NETWORKS = ("botocore", "cryptography", "httpx", "kubernetes", "rattler", "urllib3")
NEVER = (*FOR_NETWORKS, "jinja2", "jsonschema", "dunnage.crd.package")
FOR_PACKING = ("dunnage.archive.assemble", "dunnage.packager.lint")
FOR_RUNNING = (
    "dunnage.protocol.steps",
    "dunnage.kinds.terraform.verbs",
    "dunnage.deployment.session",
)
FOR_DEFINITIONS = ("ruamel.yaml", "yaml", "dunnage.definition.models", "dunnage.kinds.*")


@pytest.mark.slow
def test_a_command_imports_only_what_it_needs(cli, project):
    listing = replace(cli, command=(sys.executable, "-c", LISTING_MODULES))

    def run(*arguments, without):
        done = listing(*arguments)
        loaded = done.err.splitlines()[-1].split()
        assert "dunnage.cli" in loaded
        assert [name for each in (*NEVER, *without) for name in matching(loaded, each)] == []
        return done

    assert "Deploy it:" in run("--help", without=("pydantic", "rich", *FOR_DEFINITIONS)).out

    source = project(root("net"), files={"net/main.tf": 'output "zone" { value = "north" }'})
    archive = run("create", source, "--json", without=FOR_RUNNING).json["path"]
    # Of the state's code, only the small module that takes `identity=` is loaded.
    inspecting = (*FOR_PACKING, *FOR_RUNNING, "dunnage.state.[!e]*", "*.encryption.[!i]*")
    assert "net" in run("inspect", archive, without=inspecting).out
    run("deploy", archive, "--confirm", without=())

    reading = (*FOR_PACKING, *FOR_RUNNING, *FOR_DEFINITIONS, "dunnage.cli.commands.zarf")
    assert "north" in run("status", "demo", without=reading).out
    assert "north" in run("output", "demo", "net", without=reading).out
