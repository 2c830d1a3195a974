"""A packed root module as `validate` gets it, with stand-ins for what only a deploy knows."""

from __future__ import annotations

import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.zarf_tokens import find_tokens, substitute
from dunnage.kinds.terraform.generate import Template, line_in_definition
from dunnage.kinds.terraform.pack.validate import StagedModule
from dunnage.kinds.terraform.packed import PackedRoot
from dunnage.kinds.terraform.run.diagnostics import as_written
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.protocol.pack import LintContext

_ANYTHING = "1"
"""The engine takes this text for a string, a number or a boolean."""
_EMPTY: dict[str, Any] = {"list": [], "set": [], "map": {}, "object": None, "tuple": None}
# A default of the wrong type would keep the engine from loading the rest.
_DEFAULT = re.compile(r'(?<=\bdefault)(\s*=\s*)("?)###ZARF_VAR_\w+###\2')
_VALUES_FILE = "dunnage-stand-ins.tfvars.json"


def staged_module(
    tree: Path, packed: PackedRoot, settings: TerraformSettings, context: LintContext
) -> StagedModule:
    constants = {f"ZARF_CONST_{e.name}": e.value for e in context.definition.package.constants}
    files, guessed, written_at = {}, set(), {}
    for path in packed.templated:
        name, is_json = os.path.relpath(path, packed.root), path.endswith(".json")
        text = (tree / path).read_text("utf-8", "surrogateescape")
        tokens = [each for each in find_tokens(text, json=is_json) if each[0] not in constants]
        guessed |= {(name, line) for _, line in tokens}
        unknown = dict.fromkeys((token for token, _ in tokens), _ANYTHING)
        text = _DEFAULT.sub(r"\1null", text)
        files[name] = substitute(text, unknown | constants, json=is_json, strings=unknown)
    for index, file in enumerate(settings.generate):
        template = Template(file, index)
        guessed |= {(file.path, template.line_of(mark)) for mark in template.references}
        template.marked = _DEFAULT.sub(r"\1null", template.marked)
        files[file.path] = template.fill(dict.fromkeys(template.references, _ANYTHING), None)
        written_at[file.path] = context.locate("terraform", "generate", index, "contents")
    files |= {each.target: "" for each in settings.workspace_files if each.tool}
    files[_VALUES_FILE] = json.dumps(_variable_values(packed, context))
    workspace = settings.workspace or "default"
    has_reference = "${{" in workspace or "###ZARF_" in workspace

    def locate(file: str, line: int, text: str | None) -> Location:
        file = posixpath.normpath(file)
        if text and (file, line) in guessed:
            text = None  # it shows the stand-in
        if file in written_at:
            return line_in_definition(written_at[file], Location(file, line, text))
        return Location(as_written(packed, packed.origin, file), line, text)

    return StagedModule(
        tree,
        packed.root,
        locate,
        files,
        known="names" if guessed or has_reference else "values",
        guessed=frozenset(guessed),
        var_files=(*packed.var_files, _VALUES_FILE),
        workspace="default" if has_reference else workspace,
    )


def _variable_values(packed: PackedRoot, context: LintContext) -> dict[str, Any]:
    """Values for the variables that the engine may need to load the code, as in a `source`."""
    values = {}
    for name, variable in packed.variables.items():
        given = context.component.inputs.get(name)
        is_plain = isinstance(given, str | int | float) and "${{" not in str(given)
        empty = _EMPTY.get(variable.type.partition("(")[0], _ANYTHING)
        if is_plain and empty == _ANYTHING and not variable.sensitive:
            values[name] = given
        elif variable.required and name not in packed.assigned:
            values[name] = empty
    return values
