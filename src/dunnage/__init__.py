"""Ship infrastructure code as one file, and deploy it with or without a network.

These are the verbs of the command line. They never print, prompt or exit, and whatever they can
explain they raise as `DunnageError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dunnage.version import __version__

if TYPE_CHECKING:
    from dunnage.errors import DunnageError, Interrupted, Location, Problem
    from dunnage.events import Event
    from dunnage.lifecycle.authoring.building import create
    from dunnage.lifecycle.authoring.kits import build_kit
    from dunnage.lifecycle.authoring.linting import lint
    from dunnage.lifecycle.authoring.starting import Started, new
    from dunnage.lifecycle.deploying import deploy, plan
    from dunnage.lifecycle.explanation.explaining import Explanation, explain
    from dunnage.lifecycle.handling.inspecting import Inspection, inspect
    from dunnage.lifecycle.handling.publishing import publish, pull
    from dunnage.lifecycle.handling.sboms import export_sbom, sbom
    from dunnage.lifecycle.handling.signing import Verified, generate_key, sign, verify
    from dunnage.lifecycle.managing.approving import Waiting, approve_plan, waiting_plan
    from dunnage.lifecycle.managing.handing_over import hand_over
    from dunnage.lifecycle.managing.installing import (
        install_controller,
        prepare_namespace,
        uninstall_controller,
    )
    from dunnage.lifecycle.plans import Incomplete, Plan, Result
    from dunnage.lifecycle.removing import remove
    from dunnage.lifecycle.targeting.initialising import init
    from dunnage.lifecycle.targeting.kubeconfigs import kubeconfig
    from dunnage.lifecycle.upkeep.backing_up import Backup, backup_state
    from dunnage.lifecycle.upkeep.by_hand import execute, import_state
    from dunnage.lifecycle.upkeep.forgetting import forget_state
    from dunnage.lifecycle.upkeep.relocating import Moved, move_state
    from dunnage.lifecycle.upkeep.restoring import Restored, restore_state
    from dunnage.lifecycle.upkeep.unlocking import unlock_state
    from dunnage.lifecycle.watching.drifting import drift
    from dunnage.lifecycle.watching.fixing import Fix, fix
    from dunnage.lifecycle.watching.listing import deployments
    from dunnage.lifecycle.watching.revisions import clean, rollback
    from dunnage.lifecycle.watching.status import (
        DeploymentStatus,
        history,
        output,
        status,
    )
    from dunnage.managed.standing import Managed
    from dunnage.state.findings import DriftCheck

__all__ = [
    "Backup",
    "DeploymentStatus",
    "DriftCheck",
    "DunnageError",
    "Event",
    "Explanation",
    "Fix",
    "Incomplete",
    "Inspection",
    "Interrupted",
    "Location",
    "Managed",
    "Moved",
    "Plan",
    "Problem",
    "Restored",
    "Result",
    "Started",
    "Verified",
    "Waiting",
    "__version__",
    "approve_plan",
    "backup_state",
    "build_kit",
    "clean",
    "create",
    "deploy",
    "deployments",
    "drift",
    "execute",
    "explain",
    "export_sbom",
    "fix",
    "forget_state",
    "generate_key",
    "hand_over",
    "history",
    "import_state",
    "init",
    "inspect",
    "install_controller",
    "kubeconfig",
    "lint",
    "move_state",
    "new",
    "output",
    "plan",
    "prepare_namespace",
    "publish",
    "pull",
    "remove",
    "restore_state",
    "rollback",
    "sbom",
    "sign",
    "status",
    "uninstall_controller",
    "unlock_state",
    "verify",
    "waiting_plan",
]

# Each is imported on first use, so that a command pays only for what it calls.
_HOMES = {
    "errors": ("DunnageError", "Interrupted", "Location", "Problem"),
    "events": ("Event",),
    "lifecycle.authoring.kits": ("build_kit",),
    "lifecycle.authoring.building": ("create",),
    "lifecycle.upkeep.by_hand": ("execute", "import_state"),
    "lifecycle.deploying": ("deploy", "plan"),
    "lifecycle.explanation.explaining": ("Explanation", "explain"),
    "lifecycle.authoring.starting": ("Started", "new"),
    "lifecycle.targeting.initialising": ("init",),
    "lifecycle.handling.inspecting": ("Inspection", "inspect"),
    "lifecycle.targeting.kubeconfigs": ("kubeconfig",),
    "lifecycle.authoring.linting": ("lint",),
    "lifecycle.plans": ("Incomplete", "Plan", "Result"),
    "lifecycle.handling.publishing": ("publish", "pull"),
    "lifecycle.handling.sboms": ("export_sbom", "sbom"),
    "lifecycle.handling.signing": ("Verified", "generate_key", "sign", "verify"),
    "lifecycle.removing": ("remove",),
    "lifecycle.watching.status": ("DeploymentStatus", "history", "output", "status"),
    "lifecycle.watching.listing": ("deployments",),
    "lifecycle.watching.drifting": ("drift",),
    "lifecycle.watching.fixing": ("Fix", "fix"),
    "lifecycle.watching.revisions": ("clean", "rollback"),
    "lifecycle.upkeep.backing_up": ("Backup", "backup_state"),
    "lifecycle.upkeep.restoring": ("Restored", "restore_state"),
    "lifecycle.upkeep.relocating": ("Moved", "move_state"),
    "lifecycle.upkeep.forgetting": ("forget_state",),
    "lifecycle.upkeep.unlocking": ("unlock_state",),
    "lifecycle.managing.approving": ("Waiting", "approve_plan", "waiting_plan"),
    "lifecycle.managing.handing_over": ("hand_over",),
    "lifecycle.managing.installing": (
        "install_controller",
        "prepare_namespace",
        "uninstall_controller",
    ),
    "managed.standing": ("Managed",),
    "state.findings": ("DriftCheck",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            from dunnage.keywords import refusing_unknown_keywords

            found = getattr(import_module(f"dunnage.{module}"), name)
            globals()[name] = refusing_unknown_keywords(found)
            return globals()[name]
    raise AttributeError(f"module 'dunnage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
