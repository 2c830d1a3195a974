"""Masks what is secret only by its name in a step's plan, findings and messages.

A kind masks what is declared sensitive. This comes after it, for every kind, and changes only
what is shown.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from dunnage.process.redaction import MASK, Redactor
from dunnage.process.secret_settings import without_secret_settings
from dunnage.protocol.changes import AttributeChange
from dunnage.protocol.steps import StepResult
from dunnage.state.drift import Difference

_LAST_KEY = re.compile(r"""([^.\[\]"]+|(?<=\[")[^"]+)(?:"\])?(?:\[\d+\])*$""")


class NameMasker:
    def __init__(self, named_secrets: Redactor) -> None:
        self._redactor = named_secrets

    def result(self, result: StepResult) -> StepResult:
        if planned := result.planned:
            changes = tuple(
                each.model_copy(update={"attributes": self._attributes(each.attributes)})
                for each in planned.plan.changes
            )
            update = {"changes": changes, "outputs": self._attributes(planned.plan.outputs)}
            planned = planned.model_copy(update={"plan": planned.plan.model_copy(update=update)})
        if observed := result.observed:
            findings = tuple(
                each.model_copy(update={"differences": self._differences(each.differences)})
                for each in observed.findings
            )
            observed = observed.model_copy(update={"findings": findings})
        return result.model_copy(update={"planned": planned, "observed": observed})

    def _attributes(self, found: Iterable[AttributeChange]) -> tuple[AttributeChange, ...]:
        return tuple(
            each.model_copy(update=self._masked(each.path, before=each.before, after=each.after))
            for each in found
        )

    def _differences(self, found: Iterable[Difference]) -> tuple[Difference, ...]:
        return tuple(
            each.model_copy(update=self._masked(each.path, wanted=each.wanted, found=each.found))
            for each in found
        )

    def _masked(self, path: str, **sides: Any) -> dict[str, Any]:
        key = found[1] if (found := _LAST_KEY.search(path)) else ""
        masked = {
            side: without_secret_settings(v, key, self._redactor) for side, v in sides.items()
        }
        if any(masked[side] == MASK != value for side, value in sides.items()):
            # The other side held the same secret earlier, though no record may say so.
            masked = {side: MASK if isinstance(v, str) else v for side, v in masked.items()}
        return {} if masked == sides else masked | {"sensitive": True}
