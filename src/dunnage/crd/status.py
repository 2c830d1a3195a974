"""The models of a Package's status that `status` shows. They are cheap to import."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from dunnage.frozen import Frozen

DIGEST_PATTERN = r"^sha256:[0-9a-f]{64}$"
Digest = Annotated[str, Field(pattern=DIGEST_PATTERN, max_length=71)]


class CrdModel(Frozen):
    """Each field's docstring is its description in the CRD."""

    def written(self) -> dict[str, Any]:
        """Return the model as the API server stores it."""
        return self.model_dump(mode="json", exclude_none=True)


class Condition(CrdModel):
    type: str
    """Ready, Reconciling, Stalled or Drifted."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str = ""
    """Why, for people."""
    observed_generation: int | None = None
    """The generation that this is about."""
    last_transition_time: datetime
    """When the status last changed."""


class PendingPlan(CrdModel):
    digest: Digest
    """What approvedPlan has to say."""
    summary: str = ""
    """How much it changes."""
