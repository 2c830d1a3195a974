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
    from dunnage.lifecycle.backing_up import Backup, backup_state
    from dunnage.lifecycle.building import create
    from dunnage.lifecycle.by_hand import execute, import_state
    from dunnage.lifecycle.deploying import deploy, plan
    from dunnage.lifecycle.drifting import drift
    from dunnage.lifecycle.explaining import Explanation, explain
    from dunnage.lifecycle.fixing import Fix, fix
    from dunnage.lifecycle.forgetting import forget_state
    from dunnage.lifecycle.initialising import init
    from dunnage.lifecycle.inspecting import Inspection, inspect
    from dunnage.lifecycle.kits import build_kit
    from dunnage.lifecycle.kubeconfigs import kubeconfig
    from dunnage.lifecycle.linting import lint
    from dunnage.lifecycle.managing.approving import Waiting, approve_plan, waiting_plan
    from dunnage.lifecycle.managing.handing_over import hand_over
    from dunnage.lifecycle.managing.installing import (
        install_controller,
        prepare_namespace,
        uninstall_controller,
    )
    from dunnage.lifecycle.plans import Incomplete, Plan, Result
    from dunnage.lifecycle.publishing import publish, pull
    from dunnage.lifecycle.relocating import Moved, move_state
    from dunnage.lifecycle.removing import remove
    from dunnage.lifecycle.restoring import Restored, restore_state
    from dunnage.lifecycle.revisions import clean, rollback
    from dunnage.lifecycle.sboms import export_sbom, sbom
    from dunnage.lifecycle.signing import Verified, generate_key, sign, verify
    from dunnage.lifecycle.starting import Started, new
    from dunnage.lifecycle.status import DeploymentStatus, deployments, history, output, status
    from dunnage.lifecycle.unlocking import unlock_state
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
    "lifecycle.kits": ("build_kit",),
    "lifecycle.building": ("create",),
    "lifecycle.by_hand": ("execute", "import_state"),
    "lifecycle.deploying": ("deploy", "plan"),
    "lifecycle.explaining": ("Explanation", "explain"),
    "lifecycle.starting": ("Started", "new"),
    "lifecycle.initialising": ("init",),
    "lifecycle.inspecting": ("Inspection", "inspect"),
    "lifecycle.kubeconfigs": ("kubeconfig",),
    "lifecycle.linting": ("lint",),
    "lifecycle.plans": ("Incomplete", "Plan", "Result"),
    "lifecycle.publishing": ("publish", "pull"),
    "lifecycle.sboms": ("export_sbom", "sbom"),
    "lifecycle.signing": ("Verified", "generate_key", "sign", "verify"),
    "lifecycle.removing": ("remove",),
    "lifecycle.status": ("DeploymentStatus", "deployments", "history", "output", "status"),
    "lifecycle.drifting": ("drift",),
    "lifecycle.fixing": ("Fix", "fix"),
    "lifecycle.revisions": ("clean", "rollback"),
    "lifecycle.backing_up": ("Backup", "backup_state"),
    "lifecycle.restoring": ("Restored", "restore_state"),
    "lifecycle.relocating": ("Moved", "move_state"),
    "lifecycle.forgetting": ("forget_state",),
    "lifecycle.unlocking": ("unlock_state",),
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
            return getattr(import_module(f"dunnage.{module}"), name)
    raise AttributeError(f"module 'dunnage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
