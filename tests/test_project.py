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
    {"controller"},
    {"verbs"},
    {"deployment"},
    {"packager"},
    {"runners"},
    {"kinds"},
    {"cluster_init", "policy", "templating"},
    {"protocol"},
    {"crd", "webhook"},
    {"actions", "kit"},
    {"state"},
    {"cluster", "hcl"},
    {"archive", "oci", "sources", "display"},
    {"process", "definition", "network"},
    {"disk", "events", "host", "formats"},
    {"errors", "frozen", "keywords", "limits", "secret_names", "system", "version"},
]


def imports_in(statements, *, for_types=False):
    for node in statements:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "dunnage":
            yield from ((f"{node.module}.{each.name}"[8:], for_types) for each in node.names)
        only_types = for_types or getattr(getattr(node, "test", None), "id", "") == "TYPE_CHECKING"
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from imports_in(getattr(node, part, ()), for_types=only_types)


def layer_of(module):
    return next(index for index, layer in enumerate(LAYERS) if module.partition(".")[0] in layer)


@cache
def import_edges():
    """Each module, a module that it imports, and whether it does so only for types."""
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    return [
        (module, name if name in paths else name.rpartition(".")[0] or "__init__", for_types)
        for module, path in paths.items()
        for name, for_types in imports_in(ast.parse(path.read_text(encoding="utf-8")).body)
    ]


def test_imports_point_downward():
    assert {(a, b) for a, b, _ in import_edges() if layer_of(b) < layer_of(a)} == set()


def test_no_import_goes_round():
    order = TopologicalSorter()
    for module, imported, for_types in import_edges():
        if not for_types and imported != module:
            order.add(module, imported)
    order.prepare()  # raises a CycleError, which names the modules


def test_only_kinds_import_a_kind():
    edges = {(a, b) for a, b, _ in import_edges() if b.startswith("kinds.")}
    assert {(a, b) for a, b in edges if not a.startswith("kinds.")} == set()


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
            assert "...\n" not in command.get_help(context).partition("Options:")[2] + "\n", name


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
