"""Keeping known secrets out of all that is shown."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from dunnage.errors import Problem

MASK = "(sensitive)"
_SHORT = 6
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@:]*:[^/\s@]+@|(?<=https://)[^/\s@:]{20,}@")


def without_url_credentials(text: str) -> str:
    return _URL_PASSWORD.sub("", text)


class Redactor:
    """Masks by value, so that a secret is caught wherever a program repeats it."""

    def __init__(self, secrets: Iterable[Any] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.add(*secrets)

    def add(self, *secrets: Any) -> None:
        """Each may be a structure, of which every text and number is secret."""
        forms = {form for leaf in _leaves(list(secrets)) for form in _forms_of(leaf)}
        if not forms <= self._forms:
            self._forms |= forms
            longest_first = sorted(self._forms, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(_pattern_of, longest_first)))

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def data(self, value: Any) -> Any:
        if self._pattern is None or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if str(value) in self._forms else value

    def reveals(self, value: Any) -> bool:
        return bool(self.data(value) != value)

    def problem(self, problem: Problem) -> Problem:
        location = problem.location
        if location and location.text:
            location = replace(location, text=self.text(location.text))
        return replace(
            problem,
            summary=self.text(problem.summary),
            detail=self.text(problem.detail),
            location=location,
        )


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _forms_of(secret: str) -> set[str]:
    forms = {secret, secret.strip()}
    if len(secret) >= _SHORT:
        raw = secret.encode(errors="replace")
        forms |= {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
        forms |= {quote(raw, safe=""), base64.b64encode(raw).decode().rstrip("=")}
        # Programs print a key or a kubeconfig line by line.
        lines = (line.strip() for line in secret.splitlines())
        forms |= {line for line in lines if len(line) >= 20 and not line.startswith("-----")}
    return {form for form in forms if form.strip()}


def _pattern_of(form: str) -> str:
    # A short secret inside a longer word is chance, and masking it there would give it away.
    escaped = re.escape(form)
    return escaped if len(form) >= _SHORT else rf"(?<![A-Za-z0-9]){escaped}(?![A-Za-z0-9])"
