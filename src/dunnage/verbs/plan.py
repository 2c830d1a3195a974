"""`plan`: showing what a deploy or a removal would do."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from dunnage.deployment import plan_files
from dunnage.deployment.aim import Aim
from dunnage.deployment.checked_plans import checked_plan
from dunnage.deployment.destroy import plan_removal
from dunnage.deployment.open import open_session
from dunnage.deployment.plan_checks import checked_resolver
from dunnage.deployment.policy_gate import ShownForms
from dunnage.deployment.results import Plan
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.locate import refuse_overwriting_inputs
from dunnage.packager.open import open_package, package_name
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest


@explaining_os_errors()
def plan(
    source: StrPath,
    *,
    out: StrPath | None = None,
    destroy: bool = False,
    native: bool = False,
    show_sensitive: bool = False,
    **options: Unpack[PackageOptions],
) -> Plan:
    """Plan every selected component, and change nothing. `out` saves the plan for `deploy`.

    With `native` or `out`, each node has its native form, which `show_sensitive` unmasks.
    """
    forms = ShownForms(unmasked=show_sensitive) if native or out else None
    if show_sensitive and not forms:
        raise DunnageError("--show-sensitive unmasks the native forms, so it needs --json or --out")
    settings, request = RunSettings.of(options), DeployRequest.of(options)
    aim = Aim.of(options)
    if destroy:
        if flags := aim.flags():
            remedy = "Select what to remove with --components."
            raise DunnageError(f"{flags[0]} does not go with --destroy", remedy=remedy)
        if out:
            raise DunnageError(
                "a plan to destroy cannot be saved", remedy="`dunnage remove` shows it, and asks."
            )
        return _plan_removal(source, request, settings, options.get("components", ()), forms)
    if out:
        refuse_overwriting_inputs(out, source, settings.opening)
    with open_package(source, settings.opening, to_deploy=True) as package:
        name = request.name_for(package)
        with open_session(name, "dunnage plan", settings, package=package) as session:
            session.gate.shown = forms
            resolver = checked_resolver(session, package, request, aim)
            executable = checked_plan(resolver)
            if out:
                plan_files.save_plan(Path(out), resolver, executable)
            return executable.plan


def _plan_removal(
    source: StrPath,
    request: DeployRequest,
    settings: RunSettings,
    components: Sequence[str],
    forms: ShownForms | None,
) -> Plan:
    name = request.name
    if not name:
        is_a_name = not Path(source).exists() and not {"/", "."} & set(str(source))
        name = str(source) if is_a_name else package_name(source, settings.opening)
    with open_session(name, "dunnage plan", settings, existing=True) as session:
        session.gate.shown = forms
        return plan_removal(session, components, request.layers, request.pass_env).plan
