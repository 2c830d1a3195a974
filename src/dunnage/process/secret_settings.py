"""Masking what is secret only by its name, in data of any shape."""

from __future__ import annotations

from typing import Any

from dunnage.process.redaction import (
    MASK,
    Redactor,
    is_telling,
    without_assigned_secrets,
    without_url_credentials,
)
from dunnage.secret_names import is_secret_setting


def without_secret_settings(value: Any, key: str, named: Redactor) -> Any:
    """Mask in `value`, which stands under `key`. `named` knows such secrets from elsewhere."""
    if isinstance(value, dict):
        keys = {"value": str(value.get("name", ""))}  # as in a container's `env`
        return {k: without_secret_settings(v, keys.get(k, str(k)), named) for k, v in value.items()}
    if isinstance(value, list):
        return [without_secret_settings(item, key, named) for item in value]
    if not isinstance(value, str):
        return named.data(value)
    if is_secret_setting(key) and is_telling(value):
        return MASK
    return without_assigned_secrets(without_url_credentials(named.text(value)))
