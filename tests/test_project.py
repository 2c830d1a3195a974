"""What keeps the code and its manual in shape."""

import ast
import re
import subprocess
import sys

import click

import dunnage
from dunnage.cli import cli
from dunnage.definition.models import Package
from dunnage.definition.schema import adapter
from dunnage.kinds.registry import block_models
from tests.bed.cli import CHECKOUT

SOURCE = CHECKOUT / "src" / "dunnage"
DOCS = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
LAYERS = [
    {"__main__", "__init__"},
    {"cli"},
    {"plugin"},
    {"web"},
    {"controller", "lifecycle"},
    {"runners"},
    {"kinds"},
    {"managed", "webhook"},
    {"actions", "kit"},
    {"state"},
    {"cluster"},
    {"archive", "sources", "showing"},
    {"process", "definition"},
    {"capacity", "disk", "events", "host", "versioning"},
    {"errors", "frozen", "limits", "system", "version"},
]


def test_imports_point_downward():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    upward = []
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dunnage."):
                upward += [(path, node.module)] * (depth[node.module.split(".")[1]] < depth[own])
    assert upward == []


def test_help_imports_nothing_heavy():
    code = "import sys, dunnage.cli; dunnage.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Usage:" in loaded
    assert not {"pydantic", "rich", "httpx", "rattler"} & set(loaded.split())


def commands(group=cli, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def test_the_reference_has_every_command_and_flag():
    page = (CHECKOUT / "docs" / "commands.md").read_text()
    words = {f"`{name}" for name, _ in commands()}
    for _, command in commands():
        options = [each for each in command.params if isinstance(each, click.Option)]
        words |= {each.opts[-1] for each in options if not each.hidden}
    assert [word for word in sorted(words) if word not in page] == []


def test_the_reference_has_every_key():
    page = "".join(each.read_text() for each in DOCS)
    keys = set()
    for model in (Package, *block_models().values()):
        schema = adapter(model).json_schema()
        parts = {"": schema, **schema.get("$defs", {})}
        written = (
            part for name, part in parts.items() if name not in ("Build", "VersionRequirement")
        )
        keys |= {key for part in written for key in part.get("properties", ())}
    assert [key for key in sorted(keys) if not re.search(rf"[`.]{key}[`.:]", page)] == []


def test_the_reference_has_the_python_api():
    page = (CHECKOUT / "docs" / "python.md").read_text()
    assert [name for name in dunnage.__all__ if f"`{name}" not in page] == []
    assert all(getattr(dunnage, name) for name in dunnage.__all__)


def test_links_in_the_docs_lead_somewhere():
    links = [
        (page.parent / target).resolve()
        for page in DOCS
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(DOCS[1:]) <= set(links)
