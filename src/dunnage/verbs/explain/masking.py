"""Taking the secrets out of an explanation. What one node holds secret is masked in all."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from dunnage.definition.document import KeyPath
from dunnage.errors import Location
from dunnage.process.environment import credentials_in
from dunnage.process.redaction import (
    MASK,
    Redactor,
    is_telling,
    without_assigned_secrets,
    without_url_credentials,
)
from dunnage.protocol.explain import Explained, Setting, SettingSource
from dunnage.secret_names import is_secret_setting, named_secrets

_DUMMY = 8
"""What is shorter, and secret only by its name, is too likely to be an ordinary word elsewhere."""


class Masker:
    def __init__(self, scratch: str, workspaces: str) -> None:
        """Paths below `scratch` are shown as a deploy will have them."""
        self._redactor, self._rename = Redactor(), (scratch, workspaces)
        self.add = self._redactor.add
        self._keys: set[tuple[Location | None, KeyPath]] = set()
        """Keys of the definition that feed a secret. Masking by value would miss a boolean."""

    def add_named(self, data: Any, *, secret: bool) -> None:
        """Add what stands under secret-like keys, or with `secret` all that `data` holds."""
        named = named_secrets(data, secret=secret)
        self.add(*(each for each in named if len(each) >= _DUMMY and is_telling(each)))

    def learn(self, explained: Explained) -> None:
        explained.with_settings(self._learn)
        for setting in explained.environment:
            for source in setting.sources:
                self.add(*credentials_in({setting.name: str(source.value or "")}))

    def mask(self, explained: Explained) -> Explained:
        generated = tuple(
            each.model_copy(
                update={"text": self._text(each.text), "location": _bare(each.location)}
            )
            for each in explained.generated
        )
        problems = tuple(
            self._redactor.problem(replace(each, location=_bare(each.location)))
            for each in explained.problems
        )
        targets = (
            each.model_copy(update={"place": self._value(each.place)}) for each in explained.targets
        )
        backend = (masked := explained.with_settings(self._setting)).backend
        update = {
            "generated": generated,
            "problems": problems,
            "targets": tuple(targets),
            "backend": backend and backend.model_copy(update={"location": _bare(backend.location)}),
        }
        return masked.model_copy(update=update)

    def _learn(self, setting: Setting) -> Setting:
        for source in setting.sources:
            if setting.sensitive:
                self.add(source.value)
                self._keys |= {(source.location, source.key)} if source.key else set()
            self.add_named(source.value, secret=is_secret_setting(setting.name))
            for use in source.uses:
                self._learn(use)
        return setting

    def _setting(self, setting: Setting, *, secret: bool = False) -> Setting:
        secret |= setting.sensitive
        secret |= any((each.location, each.key) in self._keys for each in setting.sources)
        secret |= any(_looks_secret(setting.name, each.value) for each in setting.sources)
        sources = [self._source(each, secret=secret) for each in setting.sources]
        secret |= any(each.value == MASK for each in sources[:1])
        return Setting.of(setting.name, sources, sensitive=secret)

    def _source(self, source: SettingSource, *, secret: bool) -> SettingSource:
        written = source.written and self._text(source.written)
        # Beside a reference there may be a part of the secret itself.
        if secret and written and not re.fullmatch(r"\$\{\{[^{}]*\}\}|[\w.-]+\.[\w-]+", written):
            written = None
        update = {
            "value": MASK if secret and source.value is not None else self._value(source.value),
            "written": written,
            "location": _bare(source.location),
            "uses": tuple(self._setting(each, secret=secret) for each in source.uses),
        }
        return source.model_copy(update=update)

    def _value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, name) for item in value]
        if _looks_secret(name, value):
            return MASK
        return self._text(value) if isinstance(value, str) else self._redactor.data(value)

    def _text(self, text: str) -> str:
        text = without_url_credentials(text.replace(*self._rename))
        return without_assigned_secrets(self._redactor.text(text), quoted_only=True)


def _looks_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and is_telling(value) and is_secret_setting(name)


def _bare(location: Location | None) -> Location | None:
    return location and replace(location, text=None)
