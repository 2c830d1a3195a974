"""`output`: a component's outputs."""

from __future__ import annotations

from typing import Any, Unpack

from dunnage.definition.placeholders import holds_placeholder
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.read import open_and_warn
from dunnage.errors import Problem
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.records import NodeRecord, masked


@explaining_os_errors()
def output(
    name: str, component: str, *, show_sensitive: bool = False, **options: Unpack[Options]
) -> dict[str, Any]:
    """A component's outputs by name. For a tree, each unit's are under its path."""
    settings = RunSettings.of(options)
    ledger = open_and_warn(name, settings)

    def shown(record: NodeRecord) -> dict[str, Any]:
        if record.partial:
            summary = f"{record.name} is only partly applied, so its outputs may be out of date"
            settings.warn(Problem(summary, remedy="Deploy it in full."))
        if not show_sensitive:
            return masked(record.outputs)
        ledger.load([record.slot] if record.withheld else [])
        found = ledger.nodes[record.slot].outputs
        if holds_placeholder(found):  # an engine has to read the state, which takes the lock
            from dunnage.deployment.open import open_session

            with open_session(name, "dunnage output", settings, existing=True) as session:
                found = session.ephemeral.outputs_of(ledger.nodes[record.slot])
        return {key: each.value for key, each in found.items()}

    prefix = f"{component.rstrip('/')}/"
    below = {r.name.removeprefix(prefix): r for r in ledger.in_order() if r.name.startswith(prefix)}
    if component in ledger.by_name() or not below:
        return shown(ledger.node(component))
    return {path: shown(record) for path, record in below.items() if record.outputs}
