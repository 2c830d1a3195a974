"""Asking a block's own tool which of its parts are to run, before any of them is planned."""

from __future__ import annotations

from typing import Any, Literal

from dunnage.errors import Problem
from dunnage.frozen import Frozen

STATE_KEY = "state key"
"""The fact by which a part's own code names the state that dunnage keeps for it. Like `CLAIM`, it
shows a new part to be a dropped one of the same component, renamed."""

STATE_DIGEST = "state"
"""The fact that shows the same, when the settings of the backend have changed too."""

SurveyVerb = Literal["apply", "observe", "destroy"]


class SurveyRequest(Frozen):
    verb: SurveyVerb
    """What is about to be done to the parts."""
    parts: dict[str, dict[str, Any]]
    """Each part's packed data, by its name below the component's."""


class SurveyedPart(Frozen):
    left_out: str = ""
    """Why it does not run. Whatever it has deployed stays."""
    needs: tuple[str, ...] = ()
    """In place of those that the package lists."""
    data: dict[str, Any] = {}
    """Fields of its packed data to replace."""


class Survey(Frozen):
    parts: dict[str, SurveyedPart]
    absent: tuple[str, ...] = ()
    """Parts that the code still has and excludes, though the package lacks them. None is pruned."""
    refusals: tuple[Problem, ...] = ()
    """Why the package cannot do here what its tool would."""
