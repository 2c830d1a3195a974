"""What keeps the code and its manual in shape."""

import ast
import re
import subprocess
import sys
from functools import cache
from itertools import count

import click

import dunnage
from dunnage.cli import cli
from scripts import reference
from tests.bed.cli import CHECKOUT

SOURCE = CHECKOUT / "src" / "dunnage"
DOCS = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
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


def test_the_generated_reference_is_current():
    kept = {path.name: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    stale = [name for name, text in reference.files().items() if kept.pop(name, None) != text]
    assert [*stale, *kept] == [], "Run `make reference`."


def test_every_command_and_flag_has_help():
    for name, command, _ in [("dunnage", cli, ()), *reference.commands()]:
        assert command.help, name
        for flag in reference.flags_of(command):
            assert (flag.help or "").endswith("."), (name, flag.opts)
            assert flag.is_flag or flag.metavar or flag.type.name == "choice", (name, flag.opts)
        if isinstance(command, click.Group):
            context = click.Context(command, terminal_width=78)
            assert "...\n" not in command.get_help(context).partition("Commands:")[2] + "\n", name


def test_the_reference_has_the_python_api():
    page = (CHECKOUT / "docs" / "python.md").read_text()
    assert [name for name in dunnage.__all__ if f"`{name}" not in page] == []
    assert all(getattr(dunnage, name) for name in dunnage.__all__)


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


@cache
def anchors_in(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    found = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page)):
        plain = re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading)).replace(" ", "-").lower()
        found.add(next(a for n in count() if (a := f"{plain}-{n}" if n else plain) not in found))
    return found


def test_links_in_the_docs_lead_somewhere():
    broken, reached = [], set()
    for page in [*DOCS, *CHECKOUT.glob("examples/*/README.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.relative_to(CHECKOUT)}: {link}")
            reached |= {target} - {page}
    assert broken == []
    assert set(DOCS) - reached <= {CHECKOUT / "README.md"}
