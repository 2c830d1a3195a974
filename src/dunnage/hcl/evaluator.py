"""The HCL evaluator. Each result is the one that the engine would give, or an `Unknown`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dunnage import limits
from dunnage.hcl import values
from dunnage.hcl.ast import Expression
from dunnage.hcl.functions import FUNCTIONS, OPERATORS, Function, index
from dunnage.hcl.values import FAILURE, UNKNOWN, Unknown, attempt, derived, fails

Names = Mapping[str, Any]

_MOST_ITERATIONS = 100_000


class Evaluator:
    """Callers give their locals, names and extra functions. Any other name is unknown.

    Both results of a conditional and all arguments of `try` are evaluated, so that a caller's
    functions see every file that the code may read.
    """

    directive_gap: Unknown = UNKNOWN
    """What a template gets in place of a `%{…}` directive that cannot be decided."""

    def __init__(
        self,
        shown: str,
        locals_: Mapping[str, Expression],
        names: Names,
        functions: Mapping[str, Function] | None = None,
    ) -> None:
        self.shown, self.locals, self.names = shown, locals_, names
        self.is_conditional = False
        """Whether the engine might ignore a failure of what is being evaluated."""
        self.cache: dict[str, Any] = {}
        self._functions = {**FUNCTIONS, **(functions or {})}
        self._iterations = 0

    def evaluate(self, expression: Expression, names: Names | None = None) -> Any:
        """`names` are those that a block or a loop adds, such as `each`. It may raise OverLimit."""
        kind, value, parts, names = expression.kind, expression.value, expression.parts, names or {}
        if kind == "literal":
            return value
        if kind == "name":
            return names[value] if value in names else self.names.get(value, UNKNOWN)
        is_reference = kind == "attribute" and value != "*" and parts[0].kind == "name"
        if is_reference and parts[0].value not in names:
            return self.reference(parts[0].value, value)
        if splat := _splat_in(expression):
            return self._splat(*splat, names)
        if kind == "for":
            return self._loop(expression, names)
        if kind == "operation" and value in ("?", "if"):
            return self._choice(expression, names)
        if kind == "call" and value in ("try", "can"):
            return self._try(value, parts, names)
        found = [self.evaluate(part, names) for part in parts]
        if kind == "template":
            return found[0] if len(found) == 1 else values.concatenate(found)
        if kind == "binary":
            return self._binary(value, found)
        # Elsewhere a failure ends the run, and the other items are still worth showing.
        if fails(*found) and (self.is_conditional or kind not in ("tuple", "object")):
            return FAILURE
        if kind == "tuple":
            return found
        if kind == "object":
            keys = [values.concatenate([key]) for key in found[::2]]
            return FAILURE if fails(*keys) else dict(zip(keys, found[1::2], strict=True))
        if kind == "call":
            return self._call(expression, found)
        if kind == "attribute":
            return attempt(index, found[0], value) if "." not in value else derived(found)
        return attempt(_OPERATIONS[value], *found)

    def reference(self, root: str, name: str) -> Any:
        """The value of `root.name`. A subclass adds those that it works out on demand."""
        if root == "local" and name in self.locals:
            return self.once(f"local.{name}", lambda: self.evaluate(self.locals[name]))
        return attempt(index, self.names.get(root, UNKNOWN), name)

    def call(self, expression: Expression, arguments: list[Any]) -> Any:
        return attempt(self._functions.get(expression.value, derived), *arguments)

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Compute a named value and remember it. One that refers to itself is unknown."""
        if name not in self.cache:
            self.cache[name], called = UNKNOWN, f"{name} in {self.shown}"
            try:
                with self._conditional(is_so=False):
                    value = compute()
            except RecursionError:
                raise limits.over_limit(called, "ends too long a chain of locals") from None
            limits.check_expansion(value, called)
            self.cache[name] = value
        return self.cache[name]

    @contextmanager
    def _conditional(self, *, is_so: bool = True) -> Iterator[None]:
        before, self.is_conditional = self.is_conditional, is_so
        try:
            yield
        finally:
            self.is_conditional = before

    def _call(self, expression: Expression, arguments: list[Any]) -> Any:
        if expression.parts and expression.parts[-1][:2] == ("operation", "..."):
            if isinstance(arguments[-1], Unknown):
                return derived(arguments)
            arguments = [*arguments[:-1], *arguments[-1]]
        return self.call(expression, arguments)

    def _splat(self, source: Expression, steps: list[Expression], names: Names) -> Any:
        """`source[*].a.b`, or `source.*.a.b`. Other steps after a splat are not worked out."""
        items = self.evaluate(source, names)
        keys = [self.evaluate(part, names) for step in steps for part in step.parts[1:]]
        if fails(items):
            return FAILURE
        is_plain = all(step.kind == "attribute" and "." not in step.value for step in steps)
        if not is_plain or items is None or isinstance(items, Unknown) or _splat_in(source):
            return derived(items, keys)
        found = list(items) if isinstance(items, list) else [items]
        for step in steps:
            found = [attempt(index, each, step.value) for each in found]
        return FAILURE if fails(*found) else found

    def _try(self, function: str, parts: Sequence[Expression], names: Names) -> Any:
        with self._conditional():
            tried = [self.evaluate(part, names) for part in parts]
        if function == "can":
            return not fails(*tried) if fails(*tried) or values.is_known(tried) else UNKNOWN
        for part, value in zip(parts, tried, strict=True):
            if not fails(value):
                may_fail = part.kind in ("tuple", "object", "for") and not values.is_known(value)
                return derived(tried) if may_fail else value
        return FAILURE

    def _binary(self, operators: Sequence[str], operands: list[Any]) -> Any:
        result = operands[0]
        for operator, operand in zip(operators, operands[1:], strict=True):
            decisive = {"&&": False, "||": True}.get(operator)
            if decisive is not None and not values.is_known([result, operand]):
                # Only newer engines ignore a failure of the operand that does not decide.
                decides = not self.is_conditional and (result is decisive or operand is decisive)
                result = decisive if decides else derived(result, operand)
            else:
                result = attempt(OPERATORS[operator], result, operand)
        return result

    def _choice(self, expression: Expression, names: Names) -> Any:
        """A conditional, or a template's `if` directive."""
        condition, *branches = expression.parts
        chosen = attempt(values.to_bool, self.evaluate(condition, names))
        with self._conditional():
            if expression.value == "if":
                if isinstance(chosen, bool):
                    return self._text(branches[not chosen], names)
                texts = [self._text(each, names) for each in branches if each.parts]
                return FAILURE if fails(chosen) else self._undecided(texts)
            results = [self.evaluate(each, names) for each in branches]
        if not isinstance(chosen, bool):
            return FAILURE if fails(chosen) else values.decided_by(chosen, *results)
        result, other = results[not chosen], results[chosen]
        # A reference that fails has no type to convert the result to.
        is_reference = branches[chosen].kind == "attribute" or branches[chosen].value == "["
        if isinstance(result, Unknown) or (fails(other) and is_reference):
            return result
        if other is None and branches[chosen].kind != "literal" and not is_reference:
            other = UNKNOWN  # a computed null has a type
        may_clash = isinstance(result, dict | list) or branches[chosen].value == "?"
        if self.is_conditional and isinstance(other, Unknown) and may_clash:
            return derived(results)  # the other's type may not fit, and `try` would see that
        return attempt(lambda pair: values.unify(pair)[0], [result, other])

    def _loop(self, expression: Expression, names: Names) -> Any:
        """A `for` expression, or a template's `for` directive."""
        (form, key_name, value_name), (source, condition, *body) = (
            expression.value,
            expression.parts,
        )
        limits.check_expansion(
            collection := self.evaluate(source, names), f"a loop in {self.shown}"
        )
        pairs = attempt(values.entries, collection)
        self._iterations += len(pairs) if isinstance(pairs, list) else 0
        decided = isinstance(pairs, list) and self._iterations <= _MOST_ITERATIONS
        rows = []
        with self._conditional():
            for key, value in pairs if decided else [(UNKNOWN, derived(collection))]:
                inner = {**names, key_name: key, value_name: value}
                wanted = attempt(values.to_bool, self.evaluate(condition, inner))
                decided &= isinstance(wanted, bool)
                if wanted is not False:
                    run = self._text if form == "template" else self.evaluate
                    rows.append([run(part, inner) for part in body])
        if fails(pairs) or (decided and any(fails(*row) for row in rows)):
            return FAILURE
        if form == "template":
            texts = [text for [text] in rows]
            return values.concatenate(texts) if decided else self._undecided(texts)
        if not decided:
            return derived(collection, rows)
        return [each for [each] in rows] if form == "tuple" else attempt(_object, rows, form)

    def _text(self, body: Expression, names: Names) -> Any:
        return values.concatenate([self.evaluate(part, names) for part in body.parts])

    def _undecided(self, texts: Sequence[Any]) -> Any:
        """All that a directive may write, between gaps."""
        gap = self.directive_gap
        pieces = [piece for text in texts if not fails(text) for piece in (text, gap)]
        return values.concatenate([gap, *pieces])


def _splat_in(expression: Expression) -> tuple[Expression, list[Expression]] | None:
    """What stands before the last splat of a traversal, and the steps that follow it."""
    steps: list[Expression] = []
    while expression.kind == "attribute" or expression[:2] == ("operation", "["):
        if expression.value == "*" or (expression.kind == "operation" and not expression.parts[1:]):
            return expression.parts[0], steps[::-1]
        steps.append(expression)
        expression = expression.parts[0]
    return None


def _object(rows: Sequence[Sequence[Any]], form: str) -> Any:
    groups: dict[str, list[Any]] = {}
    for key, value in rows:
        groups.setdefault(values.to_string(key), []).append(value)
    if form == "groups":
        return groups
    return {key: each for key, [each] in groups.items()} if len(groups) == len(rows) else FAILURE


_OPERATIONS: dict[str, Function] = {
    "[": index,
    "!": lambda value: not values.to_bool(value),
    "-": lambda value: -values.to_number(value) or UNKNOWN,  # the engine has a negative zero
    "...": values.to_list,
}
