"""A unit's module as the engine's `validate` gets it: its code alone, with what is generated."""

from __future__ import annotations

import posixpath
from pathlib import Path

from dunnage.errors import Location
from dunnage.hcl.values import is_known
from dunnage.hcl.zarf_tokens import find_tokens, substitute
from dunnage.kinds.terraform.pack.stage import write_module_list
from dunnage.kinds.terraform.pack.validate import StagedModule
from dunnage.kinds.terragrunt.pack.modules import UnitModule

_UNKNOWN = "1"
"""What stands for a Zarf token, or for a part of a generated file that only a run can tell."""


def staged_unit(module: UnitModule, tree: Path) -> StagedModule:
    """Write it into the empty directory `tree`."""
    nodes, unit = module.graph.nodes, module.unit
    root = "/".join(["unit"] * (1 + max(node.folder.count("..") for node in nodes)))
    shown, guessed = {}, set()
    for node in nodes:
        (tree / root / node.folder).mkdir(parents=True, exist_ok=True)
        for file in node.module.files:
            name = posixpath.normpath(f"{node.folder}/{file.name}")
            tokens = list(find_tokens(file.text, json=file.is_json))
            stand_ins = dict.fromkeys((token for token, _ in tokens), _UNKNOWN)
            text = substitute(file.text, stand_ins, json=file.is_json, strings=stand_ins)
            (tree / root / name).write_text(text, encoding="utf-8")
            shown[name] = file.shown
            guessed |= {(name, line) for _, line in tokens}
    write_module_list(nodes, tree / root)

    def locate(file: str, line: int, _text: str | None) -> Location:
        return Location(shown.get(posixpath.normpath(file), file), line)  # the text may be a secret

    # A command may write more code, and the environment may change what is generated.
    may_vary = unit.notes.variables_read or not is_known([each.text for each in unit.generated])
    is_whole = not (unit.hooks or unit.notes.commands or (unit.generated and may_vary))
    return StagedModule(
        tree, root, locate, known="names" if is_whole else "code", guessed=frozenset(guessed)
    )
