"""Text that was meant as a reference, and would be deployed as it is: `${vars.X}`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dunnage.definition.definition import Definition
from dunnage.definition.dependencies import reference_targets
from dunnage.definition.document import KeyPath
from dunnage.definition.references import Referring, places_at
from dunnage.errors import Problem

_PATH = r"""(?:\.[\w-]+|\[[\w"'.-]+\])+"""
_ROOTS = "vars?|constants|values|outputs|packages|deployment"
LOOKALIKE = re.compile(
    rf"(?<![$\\{{])(?P<opening>\$\{{\{{|\$ ?\{{ ?\{{?|\$\(\(?|\{{\{{-?)\s*"
    rf"(?P<root>{_ROOTS})(?P<path>{_PATH})\s*-?(?:\}}\}}?|\)\)?)"
)
_TOKEN = re.compile(r"###ZARF_(VAR|CONST)_(\w+?)###")
_AS_TEXT = "For the text itself, put it in a constant, and refer to that."


def meant_reference(found: re.Match[str], definition: Definition) -> str | None:
    """The reference, if a match of `LOOKALIKE` names something of this package.

    HCL, Jinja and Argo have such names too, so one that leads nowhere here is left to them.
    """
    root, path = found["root"], found["path"]
    keys, targets = re.findall(r"[\w-]+", path), reference_targets(definition)
    name, is_one_line = keys[0] if keys else "", "\n" not in found.string.strip()
    if re.search(rf"\bfor\s+(\w+\s*,\s*)?{root}\b", found.string):
        return None
    if root == "var":  # Terraform's own word, so only the very name counts
        root, is_meant = "vars", name in targets["vars"] and is_one_line
    elif root in targets:
        nearest = _nearest(name, targets[root])
        is_meant = bool(nearest) or (root != "outputs" and name.isupper() and is_one_line)
        path = path.replace(name, nearest or name, 1)
    elif root == "values":
        values = definition.package.values
        is_meant = is_one_line or bool(values.files or values.json_schema)
    else:
        is_meant = keys == ["name"] if root == "deployment" else len(keys) >= 3
    return f"${{{{ {root}{path} }}}}" if is_meant else None


def misspelled_references(
    definition: Definition, referring: Mapping[str, Referring]
) -> Iterator[Problem]:
    """Those in the places that take references."""
    targets = reference_targets(definition)
    for index, component in enumerate(definition.document.data["components"]):
        for path, text in _referring_texts(component, referring):
            location = definition.locate("components", index, *path)
            meant = [
                (found[0], meant_reference(found, definition))
                for found in LOOKALIKE.finditer(text)
                if found["opening"] != "${{"
            ]
            # A generated file reports its own tokens, each at its line.
            for found in () if path[1:2] == ("generate",) else _TOKEN.finditer(text):
                root = "vars" if found[1] == "VAR" else "constants"
                if found[2] in targets[root]:
                    meant.append((found[0], f"${{{{ {root}.{found[2]} }}}}"))
            yield from (
                Problem(
                    f"{written} is not a reference, and would be deployed as it is written",
                    remedy=f"Write {reference}. {_AS_TEXT}",
                    location=location,
                )
                for written, reference in meant
                if reference
            )


def _nearest(name: str, known: Collection[str]) -> str | None:
    by_folded = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=0.85)
    return by_folded[close[0]] if close else None


def _referring_texts(
    component: Mapping[str, Any], referring: Mapping[str, Referring]
) -> Iterator[tuple[KeyPath, str]]:
    yield from _texts(component.get("inputs"), ("inputs",))
    for key, block in component.items():
        for pattern in rule.paths if (rule := referring.get(key)) else ():
            for place, data in places_at(block, pattern):
                yield from _texts(data, (key, *place))


def _texts(data: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, dict | list):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts(each, (*path, key))
