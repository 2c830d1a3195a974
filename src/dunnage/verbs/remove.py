"""`remove`: destroying what the records list, without the package or the deploy's flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.checked_plans import recording_denial
from dunnage.deployment.destroy import execute_removal, plan_removal
from dunnage.deployment.open import open_session
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.packager.options import Options, explaining_os_errors


@explaining_os_errors()
def remove(
    name: str,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    pass_env: Sequence[str] = (),
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Destroy a deployment, or some of its components. Raises `Incomplete` if it stops midway."""
    settings = RunSettings.of(options, layers)
    with open_session(name, "dunnage remove", settings, existing=True) as session:
        with recording_denial(session, "remove"):
            executable = plan_removal(session, components, layers, pass_env)
        approval = Approval(confirm, False, show, approve, settings.skip.ignore_untracked)
        approval.of_plan(executable.plan)
        return execute_removal(session, executable)
