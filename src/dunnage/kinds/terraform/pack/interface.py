"""What a root module takes and where it keeps its state, as its code declares them."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.ast import Block
from dunnage.hcl.lexer import lex
from dunnage.hcl.module import Argument, Module, SourceFile
from dunnage.kinds.terraform.packed import DeclaredBackend, RootVariable
from dunnage.protocol.pack import LintContext


def variables_of(module: Module) -> dict[str, RootVariable]:
    variables = {}
    for name, declaration in sorted(module.variables.items()):
        settings, location = declaration.settings, declaration.location
        sensitive = "sensitive" in settings and settings["sensitive"].data(True) in (True, "true")
        variables[name] = RootVariable(
            type=_type_text(settings["type"]) if "type" in settings else "any",
            required="default" not in settings,
            sensitive=sensitive,
            # A block on one line shows its default.
            location=Location(location.file, location.line) if sensitive else location,
        )
    return variables


def _type_text(setting: Argument) -> str:
    written = setting.data()  # a string in JSON, and in very old code
    lexemes = [
        lexeme
        for lexeme in lex(written if isinstance(written, str) else setting.source_text)
        if lexeme.kind != "comment"
    ]
    pieces: list[str] = []
    brackets: list[str] = []
    for lexeme in lexemes:
        if lexeme.kind == "newline":
            # Between an object's attributes, a line break does a comma's work.
            if brackets[-1:] == ["{"] and pieces[-1] not in ("{", ","):
                pieces.append(",")
            continue
        if lexeme.kind == "symbol" and lexeme.text[-1] in "([{":
            brackets.append(lexeme.text)
        elif lexeme.kind == "symbol" and lexeme.text in (")", "]", "}") and brackets:
            brackets.pop()
            if pieces[-1] == ",":
                pieces.pop()
        pieces.append(lexeme.text)
    return "".join(pieces)


def backend_of(module: Module) -> DeclaredBackend | None:
    """The last backend block, since an override file replaces the whole block."""
    found = None
    for file, terraform in module.blocks("terraform"):
        for block in terraform.blocks:
            if block.type == "cloud" or (block.type == "backend" and block.labels):
                name = block.labels[0] if block.labels else "cloud"
                found = DeclaredBackend(type=name, config=_config(file, block))
    return found


def _config(file: SourceFile, block: Block) -> dict[str, Any]:
    settings = {name: Argument(file, each) for name, each in block.attributes.items()}
    config = {name: setting.data(setting.source_text) for name, setting in settings.items()}
    return config | {inner.type: _config(file, inner) for inner in block.blocks}


def is_misspelled(name: str, declared: Collection[str], context: LintContext) -> bool:
    """Whether an undeclared input is close to a variable that would then keep its default."""
    from dunnage.templating.uses import uses_in_sources

    component, definition = context.component, context.definition
    if not get_close_matches(name, set(declared) - set(component.inputs), cutoff=0.8):
        return False
    variable, blocks = name.upper().replace("-", "_"), definition.blocks[component.name]
    is_named = re.search(rf"(?i)(_VAR_|Variables\.|name='){re.escape(variable)}\b", repr(blocks))
    uses = uses_in_sources(blocks, definition.folder)
    return not (is_named or any(each.name == variable for each in uses))
