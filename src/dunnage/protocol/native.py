"""A part's plan in the form that its own tool would give, for policies and for `plan --json`."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from dunnage.frozen import Frozen
from dunnage.process.redaction import MASK

NativeFormat = Literal["terraform-plan", "kubernetes-objects"]


class Native(Frozen):
    format: NativeFormat
    content: Any
    """The engine's `show -json` of the plan, or None if it had nothing to plan. Or a list of
    objects, each with `address`, `role`, `action`, `before` and `after`."""


class NativeForm(Frozen):
    """The content of a `Native`, with and without its secrets. It is never stored."""

    format: NativeFormat
    real: Any
    masked: Any

    def without_secrets(self) -> NativeForm:
        """For a form whose secrets may not leave the pod that read them."""
        return self.model_copy(update={"real": self.masked})

    def secrets(self) -> Iterator[Any]:
        """What `masked` hides, to be hidden too where a policy repeats it."""
        for secret in _hidden(self.real, self.masked):
            yield secret
            if isinstance(secret, str):
                with suppress(ValueError):
                    yield base64.b64decode(secret, validate=True).decode()


def _hidden(real: Any, masked: Any) -> Iterator[Any]:
    if real == masked:
        return
    if isinstance(real, dict) and isinstance(masked, dict) and len(real) == len(masked):
        yield from _hidden([*real, *real.values()], [*masked, *masked.values()])
    elif isinstance(real, list) and isinstance(masked, list):
        for pair in zip(real, masked, strict=True):
            yield from _hidden(*pair)
    elif isinstance(real, str) and isinstance(masked, str) and MASK in masked:
        yield from _between(real, masked.split(MASK))
    else:
        yield real


def _between(text: str, shown: list[str]) -> Iterator[str]:
    """The stretches of `text` that lie between its `shown` pieces."""
    start = len(shown[0])
    for piece in shown[1:-1]:
        if (end := text.find(piece, start + 1)) < 0:
            break
        yield text[start:end]
        start = end + len(piece)
    yield text[start:].removesuffix(shown[-1])
