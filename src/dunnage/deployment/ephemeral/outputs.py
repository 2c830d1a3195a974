"""Reading the sensitive outputs that only a node's state holds."""

from __future__ import annotations

from typing import Any

from dunnage.definition.placeholders import holds_placeholder
from dunnage.packager.options import Options
from dunnage.state.records import NodeRecord


def output_values(name: str, record: NodeRecord, options: Options) -> dict[str, Any]:
    """The deployment is locked only if an engine has to read its state."""
    found = record.outputs
    if holds_placeholder(found):
        from dunnage.deployment.open import open_session

        with open_session(name, "dunnage output", options, existing=True) as session:
            found = session.ephemeral.outputs_of(record)
    return {key: each.value for key, each in found.items()}
