"""Masking known secrets in everything that is shown."""

from __future__ import annotations

import base64
import copy
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from dunnage.errors import Problem
from dunnage.process.long_strings import SHORTEST, LongStrings
from dunnage.secret_names import is_secret_name, is_secret_setting, named_secrets

MASK = "(sensitive)"
_SHORT = 6
_SHORTEST_WITHIN_BASE64 = 8
_FORKS = 2
# The last @ ends the login, since people leave those in a name or a password unescaped.
_URL_PASSWORD = re.compile(
    r"(?<=://)[^/\s:]*:[^/\s]+@|(?:(?<=https://)|(?<=http://))[^/\s@:]{20,}:?@"
)
# As in an image's name, where `NAME:TAG@sha256:…` is no login.
_LOGIN_WITHOUT_SCHEME = re.compile(r"""(?<![^\s"'\[,])[\w.%-]+:[^\s/]+@(?=[\w.-]+(:\d+)?/)""")
_QUERY = re.compile(r"""(://[^\s?]*)\?([^\s#'",}\]]*)""")

_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])-{0,2}(?P<name>[A-Za-z_][\w.-]{0,99}+)(?P<sign>["']?[ \t]*[=:][ \t]*+)"""
    r"""(?=(?P<value>"(?:[^"\\\n]|\\.)+"|'[^'\n]+'|<<-?(?P<end>\w+)\n(?s:.*?)\n\s*(?P=end)\b"""
    r"""|[|>][-+]?(?:\n[ \t]+[^\n]*)+|[^\s"'{\[(][^\r\n]{0,4000}))"""
)
_NO_SECRET = re.compile(r"(?i)(true|false|yes|no|on|off|null|none|~|\d{1,4})[\s,;]*")


def is_telling(text: str) -> bool:
    """Whether a value under a secret-like name can be a secret, and not a boolean or count."""
    return bool(text.strip()) and not _NO_SECRET.fullmatch(text)


def without_assigned_secrets(text: str, *, quoted_only: bool = False) -> str:
    """Mask the value in each `password = …` or `"token": …` of a configuration file's text."""
    pieces, done = [], 0
    for found in _ASSIGNMENT.finditer(text):
        value = found["value"]
        is_quoted = value.startswith(('"', "'", "<<"))
        if found.start() < done or (quoted_only and not is_quoted):
            continue
        if is_secret_setting(found["name"]) and is_telling(value.strip("\"'")):
            pieces += [text[done : found.end()], f'"{MASK}"' if is_quoted else MASK]
            done = found.end("value")
    return "".join(pieces) + text[done:]


def without_url_credentials(text: str) -> str:
    return _URL_PASSWORD.sub("", text)


def without_url_secrets(text: str) -> str:
    """Remove logins and secret query parameters from URLs. Others, like `ref`, stay."""

    def cleaned(url: re.Match[str]) -> str:
        kept = [each for each in url[2].split("&") if not is_secret_name(each.partition("=")[0])]
        return f"{url[1]}?{'&'.join(kept)}" if kept else url[1]

    text = _LOGIN_WITHOUT_SCHEME.sub("", text) if "@" in text else text
    return _QUERY.sub(cleaned, without_url_credentials(text)) if "://" in text else text


class Redactor:
    """Masks by value, so that a secret is caught wherever a program repeats it."""

    def __init__(self, secrets: Iterable[Any] = ()) -> None:
        self._secrets: set[str] = set()
        self._long_forms, self._short_forms = LongStrings(), set[str]()
        self._pattern: re.Pattern[str] | None = None
        self._later: tuple[Redactor, ...] = ()
        self.add(*secrets)

    def add(self, *secrets: Any) -> None:
        """Add secrets. In a list or mapping, every string and number is secret."""
        unseen = set(_leaves(list(secrets))) - self._secrets
        forms = {form for secret in unseen for form in _forms_of(secret)}
        short = {form for form in forms if len(form) < SHORTEST}
        self._long_forms.add(forms - short)
        if not short <= self._short_forms:
            self._short_forms |= short
            self._pattern = re.compile(_any_of(self._short_forms))
        self._secrets |= unseen

    def add_named(self, data: Any) -> None:
        """Add what stands under secret-like keys in `data`."""
        self.add(*filter(is_telling, named_secrets(data)))

    def followed_by(self, *later: Redactor) -> Redactor:
        """One to use in its place, where others mask the same text afterwards.

        They could not find a secret of which a part is masked already. So in a text that this one
        changes, it masks their secrets too.
        """
        first = copy.copy(self)
        first._later = (*self._later, *later)
        return first

    def text(self, text: str) -> str:
        """Mask every character that is part of a secret. Secrets that overlap get one mask."""
        if not (spans := self._spans(text)):
            return text
        spans += (span for each in self._later for span in each._spans(text))
        pieces, pattern = _around(text, spans), self._pattern
        if pattern and any(end - start >= SHORTEST for start, end in spans):
            # The edge of a long secret also ends a word, so a very short one may stand beside it.
            pieces = [pattern.sub(MASK, each) for each in pieces]
        return MASK.join(pieces)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        spans = list(self._long_forms.spans(text)) if len(text) >= SHORTEST else []
        start = 0
        while self._pattern and (found := self._pattern.search(text, start)):
            spans.append(found.span())
            start = found.start() + 1
        return spans

    def data(self, value: Any) -> Any:
        if not self._secrets or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if str(value) in self._secrets or str(value) in self._short_forms else value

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
            remedy=self.text(problem.remedy),
            location=location,
        )


def _around(text: str, spans: Iterable[tuple[int, int]]) -> list[str]:
    """The pieces of `text` that no span covers."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces.append(text[done:start])
        done = max(done, end)
    return [*pieces, text[done:]]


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
        in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
        as_go_writes_json = re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", in_json)
        in_hcl = in_json.replace("${", "$${").replace("%{", "%%{")
        forms |= {json.dumps(secret)[1:-1], in_json, as_go_writes_json, in_hcl}
        forms |= {quote(raw, safe=""), quote_plus(raw), *_in_base64(raw)}
        # Programs print a key or a kubeconfig line by line.
        lines = (line.strip() for line in secret.splitlines())
        forms |= {line for line in lines if len(line) >= 20 and not line.startswith("-----")}
    return {form for form in forms if form.strip()}


def _in_base64(raw: bytes) -> Iterator[str]:
    """Yield base64 forms: alone, and in its three alignments within text like `user:password`."""
    yield base64.b64encode(raw).decode().rstrip("=")
    for start in range(3) if len(raw) >= _SHORTEST_WITHIN_BASE64 else ():
        whole_groups = (len(raw) - start) // 3 * 3
        yield base64.b64encode(raw[start : start + whole_groups]).decode()


def _any_of(forms: Iterable[str]) -> str:
    """Build a pattern that matches any form, preferring the longest."""
    longest_first = sorted(forms, key=len, reverse=True)
    # A short secret inside a longer word is chance, and masking it there would give it away.
    words = (re.escape(form) for form in longest_first if len(form) < _SHORT)
    short = [rf"(?<![A-Za-z0-9]){word}(?![A-Za-z0-9])" for word in words]
    return "|".join(_branches([f for f in longest_first if len(f) >= _SHORT], _FORKS) + short)


def _branches(forms: list[str], forks: int) -> list[str]:
    """Group forms by their first characters, or `re` would try each at each position."""
    if not forks:
        return list(map(re.escape, forms))
    rests: dict[str, list[str]] = {}
    for form in forms:
        rests.setdefault(form[0], []).append(form[1:])
    return [
        f"{re.escape(first)}(?:{'|'.join(_branches(rest, forks - 1))})"
        for first, rest in rests.items()
    ]
