"""What keeps the code and its manual in shape."""

import ast
import json
import re
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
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
    {"errors", "frozen", "keywords", "limits", "secret_names", "system", "version"},
]


LIFECYCLE = [
    {"explanation", "managing", "reconciling"},
    {"upkeep", "watching"},
    {"", "ephemeral", "keeping", "targeting"},  # the deploy itself, and its parts
    {"authoring", "handling"},
]
WHAT_IS_ASKED = ("lifecycle.options", "lifecycle.request")
# Reading records may have to renew a cluster's credentials, which takes a session.
ALLOWED_CYCLE = ("lifecycle.keeping.reading", "lifecycle.session")


def imports_in(statements, *, for_types=False):
    for node in statements:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "dunnage":
            yield from ((f"{node.module}.{each.name}"[8:], for_types) for each in node.names)
        only_types = for_types or getattr(getattr(node, "test", None), "id", "") == "TYPE_CHECKING"
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from imports_in(getattr(node, part, ()), for_types=only_types)


def layer_of(name, layers):
    return next(index for index, layer in enumerate(layers) if name in layer)


def test_imports_point_downward_and_never_go_round():
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }

    def module_of(name):
        return name if name in paths else name.rpartition(".")[0] or "__init__"

    def depth(module):
        top, *below = paths[module].relative_to(SOURCE).with_suffix("").parts
        within = layer_of(below[0] if below[1:] else "", LIFECYCLE) if top == "lifecycle" else 0
        return layer_of(top, LAYERS), within

    upward, order = [], TopologicalSorter()
    for module, path in paths.items():
        for name, for_types in imports_in(ast.parse(path.read_text(encoding="utf-8")).body):
            edge = module, module_of(name)
            if depth(edge[1]) < depth(module) and edge[1] not in WHAT_IS_ASKED:
                upward.append(edge)
            if not for_types and edge != ALLOWED_CYCLE and edge[1] != module:
                order.add(*edge)
    assert upward == []
    order.prepare()  # raises a CycleError, which names the modules


def test_help_imports_nothing_heavy():
    code = "import sys, dunnage.cli; dunnage.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Usage:" in loaded
    assert not {"pydantic", "rich", "httpx", "rattler"} & set(loaded.split())


def test_the_generated_reference_is_current():
    kept = {path.name: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    # In a new process, as `make reference` does. After other tests, this one can give another text.
    code = "import json, scripts.reference as r; print(json.dumps(r.files()))"
    files = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT))
    stale = [name for name, text in files.items() if kept.pop(name, None) != text]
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
    page = (CHECKOUT / "docs" / "automation.md").read_text()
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
