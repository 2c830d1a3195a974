"""Zarf's `###ZARF_VAR_X###` and `###ZARF_CONST_X###` in HCL and in its JSON form."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from json import dumps, loads

from dunnage.hcl.lexer import ZARF_TOKEN, Lexeme, lex
from dunnage.hcl.literals import escape, quote

# Signs before a token are taken along, as they could join its value to open a template.
_TOKEN = re.compile(rf"(?<![$%])([$%]*+)({ZARF_TOKEN})")
# A number that the engine would spell otherwise, as it makes `1.1` of `1.10`.
_RESPELLED = re.compile(r"-?(0\d+(\.\d+)?|\d+\.\d*0|\d+(\.\d+)?[eE][+-]?\d+)")
_JSON_PIECE = re.compile(rf'"(?:[^"\\]+|\\.)*+"?|{ZARF_TOKEN}|[\[\]{{}}:]')

# In JSON, strings under these keys are templates. All others, as in a tfvars file, are plain.
_TEMPLATE_BLOCKS = frozenset(
    ("resource", "data", "ephemeral", "locals", "output", "module", "provider", "check", "import")
)


def substitute(
    text: str,
    values: Mapping[str, str],
    *,
    json: bool = False,
    template: bool = False,
    strings: Container[str] = (),
    comments: bool = False,
) -> str:
    """Replace the tokens that `values` names, such as `ZARF_VAR_X`, in one pass.

    In a string or a heredoc a value stays text. A bare token becomes code, unless it is among
    `strings` or is a number that would lose its spelling. Comments are left, unless `comments`.
    With `template`, the text is a whole template, as `templatefile` reads it.
    """
    if "###ZARF_" not in text:
        return text
    if json:
        return _in_json(text, values, strings)
    return _in_hcl(text, values, template=template, strings=strings, comments=comments)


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


def _in_hcl(
    text: str,
    values: Mapping[str, str],
    *,
    template: bool,
    strings: Container[str] = (),
    comments: bool = False,
) -> str:
    pieces, position = [], 0
    for lexeme in lex(text, template=template):
        if "###ZARF_" not in lexeme.text or (lexeme.kind == "comment" and not comments):
            continue
        end = lexeme.start + len(lexeme.text)
        is_part = "." in (text[lexeme.start - 1 : lexeme.start], text[end : end + 1])
        if lexeme.kind == "name" and not is_part and _is_string(lexeme.text, values, strings):
            written = quote(values[lexeme.text.strip("#")])
        else:
            written = _in_lexeme(lexeme, values)
        pieces += [text[position : lexeme.start], written]
        position = end
    return "".join(pieces) + text[position:]


def _is_string(bare: str, values: Mapping[str, str], strings: Container[str]) -> bool:
    name = bare.strip("#")
    return name in values and (name in strings or bool(_RESPELLED.fullmatch(values[name])))


def _in_lexeme(lexeme: Lexeme, values: Mapping[str, str]) -> str:
    if lexeme.kind == "comment":
        return _verbatim(lexeme.text, {name: " ".join(v.split("\n")) for name, v in values.items()})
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


def _in_json(text: str, values: Mapping[str, str], strings: Container[str]) -> str:
    depth, previous, block = 0, "", ""

    def replacement(found: re.Match[str]) -> str:
        nonlocal depth, previous, block
        piece = found[0]
        depth += (piece in ("{", "[")) - (piece in ("}", "]"))
        if piece == ":" and depth == 1:
            block = previous.strip('"')
        previous = piece
        if _is_string(piece, values, strings):
            piece = f'"{piece}"'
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
