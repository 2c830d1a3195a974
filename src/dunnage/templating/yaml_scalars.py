"""Finding the YAML scalar that each token stands in, with libyaml's scanner."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from dunnage.templating.token import Token, edited

# YAML reads `###` as a comment, so the scanner is given these in place of a token.
_FILLER, _UNREADABLE = "\ue000", "\ue001"
_STAND_IN = re.compile(f"{_FILLER}{{3}}ZARF_\\w*{_FILLER}{{3}}|###ZARF_\ue002+###")
_NOT_YAML = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff\ufffe\uffff]"
)
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r?\n|\Z)|[ \t]+#(?!##ZARF_)")
_MOST_FAULTY_LINES = 200
_OPENS = (yaml.FlowSequenceStartToken, yaml.FlowMappingStartToken)
_CLOSES = (yaml.FlowSequenceEndToken, yaml.FlowMappingEndToken)
_BLOCK_OPENS = (yaml.BlockMappingStartToken, yaml.BlockSequenceStartToken)


@dataclass
class Scalar:
    """A scalar that holds tokens."""

    start: int
    end: int
    style: str
    """Empty if it is plain, or else its quote, `|` or `>`."""
    pieces: list[str]
    """Its value before, between and after the tokens."""
    tokens: list[Token]
    is_key: bool = False
    in_flow: bool = False
    starts_line: bool = False
    """A block list or map can start here: at the start of a line, or after a list's dash."""
    fills_list: bool = False
    """It is all that stands between `[` and `]`."""


@dataclass
class YamlLayout:
    scalars: list[Scalar] = field(default_factory=list)
    comments: list[Token] = field(default_factory=list)
    structure: list[Token] = field(default_factory=list)
    """Tokens where no scalar can stand, such as on a line of their own among a map's keys."""


def find_scalars(text: str, tokens: Sequence[Token]) -> YamlLayout:
    alone = {each for each in tokens if _has_its_own_line(text, each)}
    skeleton = edited(text, ((t.start, t.end, _stand_in(t, alone=t in alone)) for t in tokens))
    skeleton = _NOT_YAML.sub(_UNREADABLE, skeleton)
    # The scanner does not count a byte-order mark.
    shift = int(text.startswith("\ufeff"))
    lexemes, skeleton = _scan(skeleton[shift:])
    starts = [each.start_mark.index + shift for each in lexemes]
    nesting = list(_nesting(lexemes))
    layout, scalars = YamlLayout(), dict[int, Scalar]()
    for token in tokens:
        at = bisect_right(starts, token.start) - 1
        lexeme = lexemes[at]
        is_inside = isinstance(lexeme, yaml.ScalarToken) and token.end <= (
            lexeme.end_mark.index + shift
        )
        in_header = is_inside and _is_block(lexeme) and "\n" not in text[starts[at] : token.start]
        if skeleton[token.start - shift] == " ":
            layout.structure.append(token)
        elif is_inside and not in_header and _STAND_IN.search(lexeme.value):
            if at not in scalars:
                scalars[at] = _scalar(text, lexemes, at, shift, in_flow=nesting[at][0])
            scalars[at].tokens.append(token)
        elif token not in alone:
            layout.comments.append(token)
        elif _awaits_value(lexemes, at, _column(text, token.start), *nesting[at]):
            in_flow = nesting[at][0]
            own = Scalar(token.start, token.end, "", ["", ""], [token], in_flow=in_flow)
            own.starts_line, own.fills_list = not in_flow, _is_in_brackets(lexemes, at, at + 1)
            layout.scalars.append(own)
        else:
            layout.structure.append(token)
    for scalar in scalars.values():
        if len(scalar.pieces) == len(scalar.tokens) + 1:
            layout.scalars.append(scalar)
        else:  # one of them is in a comment, between the lines of a scalar
            layout.structure += scalar.tokens
    return layout


def _stand_in(token: Token, *, alone: bool) -> str:
    """Of the same length. One on a line of its own stays a comment, unless it is in a string."""
    length = token.end - token.start - len("###ZARF_###")
    if alone:
        return "###ZARF_" + "\ue002" * length + "###"
    return f"{_FILLER * 3}ZARF_{'X' * length}{_FILLER * 3}"


def _column(text: str, position: int) -> int:
    return position - text.rfind("\n", 0, position) - 1


def _has_its_own_line(text: str, token: Token) -> bool:
    before = text[token.start - _column(text, token.start) : token.start]
    return not before.strip("\ufeff \t") and bool(_REST_OF_LINE.match(text, token.end))


def _scan(skeleton: str) -> tuple[list[Any], str]:
    """Lines that are not YAML are blanked: a placed file may be another program's template."""
    lexemes: list[Any] = []
    for _ in range(_MOST_FAULTY_LINES):
        lexemes = []
        try:
            lexemes.extend(yaml.scan(skeleton, yaml.CBaseLoader))
        except yaml.MarkedYAMLError as error:
            at = (error.context_mark or error.problem_mark).index  # type: ignore[union-attr]
            start = at - _column(skeleton, at)
            end = skeleton.find("\n", at) % (len(skeleton) + 1)
            skeleton = skeleton[:start] + " " * (end - start) + skeleton[end:]
        else:
            return lexemes, skeleton
    read = lexemes[-1].end_mark.index
    return lexemes, skeleton[:read].ljust(len(skeleton))


def _nesting(lexemes: Sequence[Any]) -> Iterator[tuple[bool, int]]:
    """After each: whether a flow collection is open, and the column of the open block one."""
    depth, columns = 0, [-1]
    for each in lexemes:
        depth = max(depth + isinstance(each, _OPENS) - isinstance(each, _CLOSES), 0)
        if isinstance(each, _BLOCK_OPENS):
            columns.append(each.start_mark.column)
        elif isinstance(each, yaml.BlockEndToken):
            columns.pop()
        yield depth > 0, columns[-1]


def _awaits_value(lexemes: Sequence[Any], at: int, column: int, in_flow: bool, parent: int) -> bool:
    """Whether a value is missing after this lexeme, which one in `column` would supply."""
    before, after = lexemes[at], lexemes[min(at + 1, len(lexemes) - 1)]
    if in_flow:
        opens = isinstance(before, yaml.ValueToken | yaml.FlowEntryToken | _OPENS[0])
        return opens and isinstance(after, (yaml.FlowEntryToken, *_CLOSES))
    ends = isinstance(after, yaml.BlockEndToken | yaml.KeyToken) or (
        isinstance(before, yaml.BlockEntryToken) and isinstance(after, yaml.BlockEntryToken)
    )
    return isinstance(before, yaml.ValueToken | yaml.BlockEntryToken) and ends and column > parent


def _is_block(lexeme: Any) -> bool:
    return lexeme.style in ("|", ">")


def _is_in_brackets(lexemes: Sequence[Any], before: int, after: int) -> bool:
    return isinstance(lexemes[before], _OPENS[0]) and isinstance(lexemes[after], _CLOSES[0])


def _scalar(text: str, lexemes: Sequence[Any], at: int, shift: int, *, in_flow: bool) -> Scalar:
    lexeme, before = lexemes[at], at - 1
    start, end = lexeme.start_mark.index + shift, lexeme.end_mark.index + shift
    while isinstance(lexemes[before], yaml.AnchorToken | yaml.TagToken):
        before -= 1
    hidden = iter(_NOT_YAML.findall(text, start, end))
    value = re.sub(_UNREADABLE, lambda found: next(hidden, found[0]), lexeme.value)
    return Scalar(
        start,
        end,
        lexeme.style or "",
        _STAND_IN.split(value),
        [],
        is_key=isinstance(lexemes[before], yaml.KeyToken),
        in_flow=in_flow,
        starts_line=not (in_flow or text[start - _column(text, start) : start].strip("\ufeff -")),
        fills_list=at + 1 < len(lexemes) and _is_in_brackets(lexemes, at - 1, at + 1),
    )
