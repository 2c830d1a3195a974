"""Line diffs of packed text in which a secret's line is listed, and its value is not shown."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from dunnage.cluster.documents import load_documents
from dunnage.errors import DunnageError
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.parser import parse_file
from dunnage.packager.diff_secret_data import secret_data_in, secret_data_in_text
from dunnage.packager.diff_unlabelled import unlabelled_secrets
from dunnage.process.redaction import (
    MASK,
    Redactor,
    is_telling,
    without_assigned_secrets,
    without_url_secrets,
)
from dunnage.secret_names import is_secret_name, named_secrets

_HCL = (".tf", ".tofu", ".tfvars", ".hcl")
# In these a bare word is a reference, which the reviewer has to see.
_QUOTES_ITS_TEXT = (*_HCL, ".rego", ".py", ".js", ".go")
_DATA = ("data", "binary_data", "data_json", "string_data")
_PRIVATE_KEY = re.compile(r"(?s)(?<=PRIVATE KEY-----).+?(?=-----END)")
# This also finds what a template keeps from being parsed as YAML.
_PAIR = re.compile(r"""\bname: *["']?([\w.-]+)["']?\s+value: *["']?([^\r\n"']+)""")


class Masker:
    def __init__(self, secrets: Iterable[Any], names: Collection[str]) -> None:
        """`names` are those of the sensitive variables, in capitals."""
        self._secrets, self._names = list(secrets), names
        self._redactor = Redactor(self._secrets)

    def is_secret(self, name: str) -> bool:
        return name.upper().replace("-", "_") in self._names or is_secret_name(name)

    def text(self, text: str, about: str = "") -> str:
        """`about` names the value, and may say that it is a digest."""
        own = Redactor(filter(is_telling, unlabelled_secrets(text, about)))
        return own.text(_masked(text, "", self._redactor.followed_by(own)))

    def lines(self, name: str, before: str, after: str) -> tuple[str, ...]:
        """A unified diff without its header. The lines are compared before they are masked."""
        found = (each for text in (before, after) for each in self._secrets_in(name, text))
        held = (each for text in (before, after) for each in secret_data_in_text(text))
        redactor = Redactor([*self._secrets, *held, *filter(is_telling, found)])
        old, new = (_lines(text) for text in (before, after))
        safe = {
            sign: set(_lines(_masked(text, name, redactor)))
            for sign, text in (("-", before), ("+", after))
        }
        safe[" "] = safe["-"] & safe["+"]

        def shown(line: str) -> str:
            sign, text = line[0], line[1:]
            if sign == "@" or text in safe[sign]:
                return line
            if (alone := _masked(text, name, redactor)) in safe[sign]:
                return sign + alone
            return f"{sign}{text[: len(text) - len(text.lstrip())]}{MASK}"  # one of several lines

        return tuple(map(shown, list(difflib.unified_diff(old, new, lineterm=""))[2:]))

    def _secrets_in(self, name: str, text: str) -> Iterator[str]:
        yield from (line for key in _PRIVATE_KEY.findall(text) for line in key.split())
        yield from (
            value
            for key, value in _PAIR.findall(text)
            if _is_literal(value) and self.is_secret(key)
        )
        yield from unlabelled_secrets(text)
        with suppress(HclError, DunnageError):
            if name.endswith(_HCL):
                yield from (
                    each for block in parse_file(text).walk() for each in self._in_block(block)
                )
            elif name.endswith((".yaml", ".yml", ".json")) and "{{" not in text:
                yield from self._in_data(load_documents(text, name, unquoted=str))

    def _in_data(self, documents: list[Any]) -> Iterator[str]:
        for document in (each for each in documents if isinstance(each, dict)):
            if document.get("kind") != "CustomResourceDefinition" and "$schema" not in document:
                yield from named_secrets(document)
            yield from secret_data_in(document)
            for key, value in document.items():
                if key.upper() in self._names:
                    yield from named_secrets(value, secret=True)

    def _in_block(self, block: Block) -> Iterator[str]:
        given = block.attributes
        is_marked = "sensitive" in given and given["sensitive"].value is True
        holds_secret = is_marked or any(map(self.is_secret, block.labels[-1:]))
        for key, expression in given.items():
            is_its_value = key in ("default", "value", "data") and holds_secret
            is_its_value |= key in _DATA and any("secret" in each for each in block.labels[:1])
            if is_its_value or key.upper() in self._names:
                yield from _literals(expression)
            if expression.kind in ("tuple", "object"):
                written = _as_data(expression)
                yield from (*named_secrets({key: written}), *secret_data_in(written))
            for part in expression.walk():
                if part[:2] == ("call", "sensitive"):
                    yield from _literals(part)
                items = {str(name.value): value for name, value in part.items()}
                yield from self._in_pair(items, key)
                named = (value for name, value in items.items() if name.upper() in self._names)
                yield from (text for value in named for text in _literals(value))
        yield from self._in_pair(given, block.type)

    def _in_pair(self, given: dict[str, Expression], holder: str) -> Iterator[str]:
        """As in `set { name = "db.password", value = "…" }`."""
        names = _literals(given["name"]) if "name" in given else ()
        if "value" in given and ("sensitive" in holder or any(map(self.is_secret, names))):
            yield from _literals(given["value"])


def _masked(text: str, name: str, redactor: Redactor) -> str:
    plain = without_assigned_secrets(text, quoted_only=name.endswith(_QUOTES_ITS_TEXT))
    return redactor.text(without_url_secrets(plain))


def _as_data(expression: Expression) -> Any:
    """A structure as far as it is written out, with None for what is computed."""
    if expression.kind == "object":
        return {str(_as_data(name)): _as_data(value) for name, value in expression.items()}
    if expression.kind == "tuple":
        return [*map(_as_data, expression.parts)]
    if expression.kind == "template" and len(expression.parts) == 1:
        return _as_data(expression.parts[0])
    return expression.value if expression.kind == "literal" else None


def _literals(expression: Expression) -> Iterator[str]:
    """The texts that are written out as a value, or as the values of a structure."""
    if expression.kind == "literal" and isinstance(expression.value, str):
        yield expression.value
    elif expression.kind in ("template", "tuple", "object") or expression.value == "sensitive":
        parts = expression.parts[1::2] if expression.kind == "object" else expression.parts
        yield from (text for part in parts for text in _literals(part))


def _is_literal(value: str) -> bool:
    return bool(value) and not value.startswith(("{{", "${", "###ZARF_"))


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [*whole, last, "\\ No newline at end of file"] if last else whole
