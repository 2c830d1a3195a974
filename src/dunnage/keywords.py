"""Makes a function with `**options: Unpack[SomeOptions]` refuse any other keyword."""

from __future__ import annotations

import difflib
import functools
import inspect
from typing import Any


def refusing_unknown_keywords(function: Any) -> Any:
    """Without this, `remove(name, component=[…])` would remove every component."""
    known = keywords_of(function)
    if known is None:
        return function

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{function.__name__}() got an unexpected keyword {name!r}{hint}")
        return function(*arguments, **keywords)

    return checked


def keywords_of(function: Any) -> set[str] | None:
    """All that it takes, or None if Python checks them by itself."""
    if not inspect.isfunction(function):
        return None
    *named, last = inspect.signature(function).parameters.values()
    if last.kind is not inspect.Parameter.VAR_KEYWORD:
        return None
    typed_dict = last.annotation.removeprefix("Unpack[").removesuffix("]")
    options = inspect.unwrap(function).__globals__[typed_dict]
    return {*(each.name for each in named), *options.__annotations__}
