"""Zarf's `###ZARF_VAR_X###` and `###ZARF_CONST_X###` in HCL and in its JSON form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from json import dumps, loads

from dunnage.kinds.terraform.hcl.lexer import ZARF_TOKEN, Lexeme, lex
from dunnage.kinds.terraform.hcl.literals import escape, quote

# Signs before a token are taken along, as they could join its value to open a template.
_TOKEN = re.compile(rf"(?<![$%])([$%]*+)({ZARF_TOKEN})")
_JSON_PIECE = re.compile(rf'"(?:[^"\\]+|\\.)*+"?|{ZARF_TOKEN}|[\[\]{{}}:]')

# In JSON, strings under these keys are templates. All others, as in a tfvars file, are plain.
_TEMPLATE_BLOCKS = frozenset(
    ("resource", "data", "ephemeral", "locals", "output", "module", "provider", "check", "import")
)


def substitute(
    text: str, values: Mapping[str, str], *, json: bool = False, template: bool = False
) -> str:
    """Replace the tokens that `values` names, such as `ZARF_VAR_X`, in one pass.

    In a string or a heredoc a value stays text. A bare token becomes code. Comments are left.
    With `template`, the text is a whole template, as `templatefile` reads it.
    """
    if "###ZARF_" not in text:
        return text
    return _in_json(text, values) if json else _in_hcl(text, values, template=template)


def find_tokens(text: str, *, json: bool = False) -> Iterator[tuple[str, int]]:
    """Each token that `substitute` would replace, without its hashes, and its line."""
    if "###ZARF_" not in text:
        return
    pieces = [Lexeme("text", text, 0)] if json else lex(text)
    line, counted = 1, 0
    for piece in pieces:
        if piece.kind != "comment":
            for found in _TOKEN.finditer(piece.text):
                line += text.count("\n", counted, counted := piece.start + found.start())
                yield found[2].strip("#"), line


def _in_hcl(text: str, values: Mapping[str, str], *, template: bool) -> str:
    pieces, position = [], 0
    for lexeme in lex(text, template=template):
        if lexeme.kind != "comment" and "###ZARF_" in lexeme.text:
            pieces += [text[position : lexeme.start], _in_lexeme(lexeme, values)]
            position = lexeme.start + len(lexeme.text)
    return "".join(pieces) + text[position:]


def _in_lexeme(lexeme: Lexeme, values: Mapping[str, str]) -> str:
    if lexeme.kind != "text":
        return _verbatim(lexeme.text, values)
    ends_heredoc = bool(lexeme.within) and _verbatim(lexeme.text, values).strip() == lexeme.within

    def replacement(found: re.Match[str]) -> str:
        if (name := found[2].strip("#")) not in values:
            return found[0]
        value = found[1] + values[name]
        if lexeme.within == '"':
            return re.sub(r"[$%]\Z", lambda sign: f"\\u{ord(sign[0]):04x}", escape(value))
        # A heredoc has no escapes, but it can hold a quoted string, which has.
        upsets_lines = lexeme.within and re.search(r"[\r\n]|\A\s|\A\Z", value)
        if ends_heredoc or upsets_lines or re.search(r"[$%](\{|\Z)", value):
            return "${" + quote(value) + "}"
        return value

    return _TOKEN.sub(replacement, lexeme.text)


def _verbatim(text: str, values: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda found: found[1] + values.get(found[2].strip("#"), found[2]), text)


def _in_json(text: str, values: Mapping[str, str]) -> str:
    depth, previous, block = 0, "", ""

    def replacement(found: re.Match[str]) -> str:
        nonlocal depth, previous, block
        piece = found[0]
        depth += (piece in ("{", "[")) - (piece in ("}", "]"))
        if piece == ":" and depth == 1:
            block = previous.strip('"')
        previous = piece
        if "###ZARF_" not in piece or not piece.startswith('"'):
            return _verbatim(piece, values)
        try:
            before = loads(piece)
        except ValueError:
            return piece  # the engine says what is wrong with it
        if block in _TEMPLATE_BLOCKS:
            after = _in_hcl(before, values, template=True)
        else:
            after = _verbatim(before, values)
        return piece if after == before else dumps(after, ensure_ascii=False)

    return _JSON_PIECE.sub(replacement, text)
