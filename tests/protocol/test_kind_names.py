"""Code that works on every kind names none of them. It asks for a capability or a Part's field."""

import ast

import pytest

from dunnage.protocol import capabilities
from dunnage.protocol.registry import kinds
from tests.bed.cli import CHECKOUT

SOURCE = CHECKOUT / "src" / "dunnage"
GENERIC = (
    *("cli", "controller", "deployment", "packager", "plugin"),
    *("protocol", "runners", "templating", "verbs", "web"),
)
# These are also the names of commands and of JSON keys, so they count only where a kind is meant.
ORDINARY_WORDS = {"actions", "files", "images", "manifests", "package"}


def is_a_kind(node):
    name = getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "arg", None)
    return name in ("kind", "key", "kind_named", "blocks")


def kinds_named_in(code):
    """Yield the line and the text of each string that names a built-in kind, or a path in one."""
    for parent in ast.walk(ast.parse(code)):
        children = list(ast.iter_child_nodes(parent))
        is_test = isinstance(parent, ast.Compare | ast.Call | ast.Subscript)
        means_a_kind = is_a_kind(parent) or (is_test and is_a_kind(children[0]))
        for child in children:
            for each in getattr(child, "elts", [child]) if means_a_kind else [child]:
                text = getattr(each, "value", None)
                key = text.partition(".")[0] if isinstance(text, str) else None
                is_meant = key not in ORDINARY_WORDS or (means_a_kind and key == text)
                if key in kinds() and is_meant:
                    yield each.lineno, text


def test_generic_code_names_no_kind():
    paths = {path for folder in GENERIC for path in (SOURCE / folder).rglob("*.py")}
    found = [
        f"{path.relative_to(SOURCE)}:{line}: {text}"
        for path in sorted(paths - {SOURCE / "protocol" / "registry.py"})
        for line, text in kinds_named_in(path.read_text(encoding="utf-8"))
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "code",
    [
        'component.find("terraform.source")',
        'node.kind == "actions"',
        'kind in ("files", "other")',
        'kind_named("package")',
        'NodeStatus(kind="images")',
    ],
)
def test_each_way_to_name_a_kind_is_found(code):
    assert list(kinds_named_in(code))


def test_no_built_in_kind_has_a_capability_by_accident():
    classes = [each for each in vars(capabilities).values() if isinstance(each, type)]
    for kind in kinds().values():
        for each in (each for each in classes if each.__module__ == capabilities.__name__):
            assert isinstance(kind, each) == (each in type(kind).__mro__), (kind.key, each)
