"""The record of a part's standing objects: its declared Namespaces and its chart's `crds`.

They are no part of the Helm release, so they are updated and checked but never deleted.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from dunnage import limits
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import list_at
from dunnage.errors import DunnageError
from dunnage.protocol.steps import Run
from dunnage.state.foreign import is_foreign
from dunnage.state.stores.base import overwrite

_ITEM = "standing"


def keep_standing(run: Run, objects: Sequence[Object]) -> None:
    overwrite(run.store, run.step.key(_ITEM), json.dumps(objects).encode() if objects else None)


def read_standing(run: Run) -> list[Object]:
    """Return them as they were last applied. A record of 0.1.0 has only the Namespaces."""
    is_ours = run.step.previous and not is_foreign(run.step.previous.source)
    stored = run.store.get(run.step.key(_ITEM)) if is_ours else None
    if stored is None:
        return list_at(dict(run.facts), "rendering", "namespaces")
    try:
        return list(limits.load_json(stored.data, run.step.key(_ITEM)))
    except (ValueError, TypeError):
        raise DunnageError(
            "the store's copy of its CRDs and Namespaces is damaged",
            remedy=f"Restore the store from a backup, or delete {run.step.key(_ITEM)} and deploy.",
        ) from None
