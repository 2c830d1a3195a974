"""HCL's syntax tree, which native syntax and the JSON form share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dunnage.limits import MAX_DEPTH, MAX_GENERATED_DEPTH

MAX_LEXEMES = 2_000_000
_Computed = Literal["binary", "operation", "for", "directive"]


class HclError(ValueError):
    """Text that is not HCL. `start` is the offset of the fault."""

    def __init__(self, cause: str, start: int) -> None:
        super().__init__(cause)
        self.start = start


class HclOverLimit(HclError):
    """It may be valid, and is more than dunnage reads. The cause follows "it"."""


def too_deep(start: int, deepest: int = MAX_DEPTH) -> HclOverLimit:
    return HclOverLimit(f"is nested more than {deepest} levels deep", start)


class Expression(NamedTuple):
    """One node of an expression's syntax tree.

    | `kind` | `value` | `parts` |
    |---|---|---|
    | literal | the data | |
    | template | in JSON, the string as written | literals and what is interpolated |
    | tuple, object | | the items; keys and values in turn |
    | name | the name | |
    | attribute | the name after the dot | what stands before it |
    | call | the function | the arguments |
    | binary | the operators, which all have one precedence | the operands |
    | operation | `-`, `!`, `[`, `...`, `?`, or `if` for the directive | the operands |
    | for | what it builds; the key's name; the value's | the collection, condition and results |

    The body of a directive is a tuple of what stands in it. Only the parser sees a `directive`.
    """

    kind: Literal["literal", "template", "tuple", "object", "name", "attribute", "call"] | _Computed
    value: Any
    parts: tuple[Expression, ...]
    start: int
    end: int

    def walk(self) -> Iterator[Expression]:
        pending = [self]
        while pending:
            yield (expression := pending.pop())
            pending.extend(reversed(expression.parts))

    def checked(self) -> Expression:
        """Return this, or raise if it is too deep to recurse into. `a.b.c` counts as deep."""
        level: Sequence[Expression] = self.parts
        for _ in range(MAX_GENERATED_DEPTH):
            if not level:
                return self
            level = [part for each in level for part in each.parts]
        raise too_deep(self.start, MAX_GENERATED_DEPTH)

    def items(self) -> list[tuple[Expression, Expression]]:
        pairs = self.parts if self.kind == "object" else ()
        return list(zip(pairs[::2], pairs[1::2], strict=True))

    def traversal(self) -> tuple[str, ...]:
        """`("var", "x")` for `var.x`, and nothing for what is not names and dots."""
        if self.kind == "attribute" and (before := self.parts[0].traversal()):
            return (*before, self.value)
        return (self.value,) if self.kind == "name" else ()

    def data(self) -> Any:
        """The value of a constant expression. It raises HclError for any other."""
        if self.kind == "literal" or (self.kind == "template" and self.value is not None):
            return self.value
        if self.kind == "tuple":
            return [part.data() for part in self.parts]
        if self.kind == "object":
            return {_as_text(key): value.data() for key, value in self.items()}
        if self.kind == "template":
            return "".join(map(_as_text, self.parts))
        raise HclError("only plain values can stand here; put text in double quotes", self.start)


def _as_text(expression: Expression) -> str:
    value = expression.data()
    if value is None or isinstance(value, list | dict):
        raise HclError("text is expected here", expression.start)
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Block:
    """A block, or with no `type`, a whole file."""

    type: str = ""
    labels: tuple[str, ...] = ()
    start: int = 0
    attributes: dict[str, Expression] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)

    def nested(self, block_type: str) -> list[Block]:
        return [block for block in self.blocks if block.type == block_type]

    def walk(self) -> Iterator[Block]:
        yield self
        for block in self.blocks:
            yield from block.walk()
