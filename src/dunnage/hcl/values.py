"""HCL values, and the engine's conversions between their types.

A value is JSON data, in which any part or key may be an `Unknown`. A conversion raises
EvaluationError where the engine surely fails, and ValueError where dunnage cannot tell.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from dunnage.limits import MAX_SOURCE

GAP = "\0"
"""The wildcard that `pattern` writes for unknown text. No path or command can contain it."""
_MOST_PIECES = 10_000


@dataclass(frozen=True)
class Unknown:
    """A value that only a run of the engine can work out."""

    pieces: tuple[str | Unknown, ...] = ()
    """For a template, its known text and the gaps in between."""
    secrets: tuple[str, ...] = ()
    """Where each secret in it comes from."""
    reason: str = ""
    """Why it is not known yet, in words for the user."""
    fails: bool = False
    """The engine surely fails here, so `try` goes on to its next argument."""
    awaits: tuple[str, ...] = ()
    """The environment variables without which it cannot be worked out."""


UNKNOWN, FAILURE = Unknown(), Unknown(fails=True)


class EvaluationError(Exception):
    """The engine would fail on this."""


class Set(list[Any]):
    """A set, in the order in which the engine iterates over it."""


class Map(dict[Any, Any]):
    """A map, whose values have one type, unlike those of an object."""


def leaves(value: Any) -> Iterator[Any]:
    """Every key and scalar in a value."""
    if isinstance(value, dict | list | tuple):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def is_known(value: Any) -> bool:
    return not any(isinstance(each, Unknown) for each in leaves(value))


def known_string(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def fails(*values: Any) -> bool:
    return any(isinstance(each, Unknown) and each.fails for each in values)


def derived(*sources: Any) -> Unknown:
    """An unknown value computed from `sources`, which inherits their secrets."""
    found = [each for each in leaves(sources) if isinstance(each, Unknown)]
    secrets = tuple(dict.fromkeys(origin for each in found for origin in each.secrets))
    awaits = tuple(dict.fromkeys(name for each in found for name in each.awaits))
    reason = next((each.reason for each in found if each.reason), "")
    return Unknown(secrets=secrets, reason=reason, awaits=awaits)


def decided_by(condition: Any, *results: Any) -> Unknown:
    """One of `results`, as an unknown condition will choose. It holds no secret of that."""
    return derived(Unknown(awaits=derived(condition).awaits), results)


def concatenate(values: Iterable[Any]) -> str | Unknown:
    """Join values as a template does, keeping the known text around any that are unknown."""
    texts = [attempt(to_string, each) if is_known(each) else each for each in values]
    if fails(*texts):
        return FAILURE
    if is_known(texts):
        return "".join(texts)
    pieces: list[str | Unknown] = []
    for kind, group in groupby(_pieces(texts), type):
        run = list(group)
        pieces += ["".join(run)] if kind is str else run
    whole, size = derived(texts), sum(len(each) for each in pieces if isinstance(each, str))
    if len(pieces) > _MOST_PIECES or size > MAX_SOURCE:
        return whole
    return replace(whole, pieces=tuple(pieces))


def pattern(value: Any, gap: Callable[[Unknown], str] = lambda _: GAP) -> str:
    """A value as text, with `gap` written for each part that is unknown or is not text."""
    pieces = _pieces([concatenate([value])])
    return "".join(each if isinstance(each, str) else gap(each) for each in pieces)


def _pieces(texts: Iterable[Any]) -> Iterator[Any]:
    for each in texts:
        is_template = isinstance(each, Unknown) and each.pieces
        yield from each.pieces if is_template else [each if type(each) is str else derived(each)]


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`. The result is unknown if it cannot work with these arguments."""
    try:
        return FAILURE if fails(*arguments) else function(*arguments)
    except EvaluationError:
        return FAILURE
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, OSError):
        return derived(arguments)


def _refuse(value: Any) -> Exception:
    return ValueError() if isinstance(value, Unknown) else EvaluationError()


def to_string(value: Any) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float):
        raise _refuse(value)
    return str(value).lower() if isinstance(value, bool) else str(to_number(value))


def to_number(value: Any) -> int | float:
    """The engine has 512 bits for a number, so a float counts only if it is short."""
    if type(value) is int:
        return value
    if not isinstance(value, str | float) or not re.search(r"(?i)\d|inf", str(value)):
        raise _refuse(value)
    if re.fullmatch(r"[0-9]{1,99}|-[1-9][0-9]{0,99}", text := str(value).removesuffix(".0")):
        return int(text)
    if len(text) > 15 or "e" in text or str(float(text)) != text:
        raise ValueError(text)
    return float(text)


def to_bool(value: Any) -> bool:
    if isinstance(value, bool) or value in ("true", "false", "1", "0"):
        return value in (True, "true", "1")
    raise _refuse(value)


def to_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _refuse(value)
    return value


def to_set(value: Any) -> Set:
    items = unify(to_list(value))
    if not is_known(items):
        raise ValueError("unknown items may be equal")
    return Set(sorted(set(items)) if items[1:] else items)


def entries(collection: Any) -> list[tuple[Any, Any]]:
    """The keys and values that `for` and `for_each` see."""
    if isinstance(collection, dict):
        return sorted((to_string(key), each) for key, each in collection.items())
    is_set = isinstance(collection, Set)
    return [(each if is_set else key, each) for key, each in enumerate(to_list(collection))]


def equal(one: Any, other: Any) -> bool:
    if not is_known([one, other]) or (one == other and isinstance(one, dict | list)):
        raise ValueError("a list never equals a tuple, and dunnage does not tell them apart")
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def unify(values: list[Any]) -> list[Any]:
    """Convert values to one type, as for the items of a list or the results of a conditional."""
    unknown = [each for each in values if isinstance(each, Unknown)][:1]
    present = [each for each in values if each is not None and not isinstance(each, Unknown)]
    types = {{float: int, Map: dict}.get(type(v), type(v)) for v in present if v != []}
    holders = [each for each in present if isinstance(each, dict | list)]
    if not holders and (str in types or len(types) < 2):
        # An unknown value may be a string, which would make strings of the others.
        convert = to_string if str in types else derived if unknown else lambda each: each
        return [convert(each) if isinstance(each, int | float) else each for each in values]
    if len(holders) < len(present) or len(types) > 1 or (dict in types and [] in holders):
        raise ValueError("these types have nothing in common")
    slots = [each if isinstance(each, dict) else dict(enumerate(each)) for each in holders]
    alike = all(each.keys() == slots[0].keys() for each in slots) and Set not in types
    columns = defaultdict(list)
    for key, each in (item for slot in slots for item in slot.items()):
        columns[alike and key].append(each)
    done = {key: iter(unify(column + unknown)) for key, column in columns.items()}

    def rebuilt(value: Any) -> Any:
        if isinstance(value, dict):
            return (dict if alike else Map)({key: next(done[alike and key]) for key in value})
        items = [next(done[alike and key]) for key in range(len(value))]
        return to_set(items) if isinstance(value, Set) else items

    return [rebuilt(each) if isinstance(each, dict | list) else each for each in values]
