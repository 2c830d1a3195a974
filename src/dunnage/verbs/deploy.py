"""`deploy`: planning a package, getting approval, and applying it."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage.deployment import plan_files
from dunnage.deployment.aim import Aim
from dunnage.deployment.apply import execute_plan
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.open import open_session
from dunnage.deployment.plan_checks import checked_resolver
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.zarf.checks import nothing_to_deploy
from dunnage.packager.locate import join_split
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest


@explaining_os_errors()
def deploy(
    source: StrPath,
    *,
    confirm: bool = False,
    allow_destroy: bool = False,
    plan_file: StrPath | None = None,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[PackageOptions],
) -> Result:
    """Plan, get approval, and apply. Raises `Incomplete` if it stops midway."""
    settings, request = RunSettings.of(options), DeployRequest.of(options)
    aim = Aim.of(options)
    approval = Approval(confirm, allow_destroy, show, approve, settings.skip.ignore_untracked)
    saved = plan_files.read_plan(Path(plan_file)) if plan_file else None
    if settings.opening.zarf_spelling:
        join_split(source, settings.emit)
    with open_package(source, settings.opening, to_deploy=True) as package:
        if saved:
            plan_files.check_package(saved, package.digest)
            plan_files.check_request(saved, request.typed(package))
            aim.check_same(saved.proposal.aim)
            settings = plan_files.with_saved_flags(settings, saved)
            request = plan_files.request_of(saved, request)
        if idle := nothing_to_deploy(package, request, settings):
            return idle
        name = request.name_for(package)
        with open_session(name, "dunnage deploy", settings, package=package) as session:
            if saved:
                resolver = Resolver(session, package, request, aim=saved.proposal.aim)
                resolver.prepare()
                plan_files.check_fresh(saved, resolver)
            else:
                resolver = checked_resolver(session, package, request, aim)
            return execute_plan(resolver, approval, saved=saved.proposal if saved else None)
