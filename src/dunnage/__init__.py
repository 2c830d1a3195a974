"""Ship infrastructure code as one file, and deploy it with or without a network.

These are the verbs of the command line. They never print, prompt or exit, and whatever they can
explain they raise as `DunnageError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dunnage.version import __version__

if TYPE_CHECKING:
    from dunnage.archive.keyless import KeylessSigner
    from dunnage.controller.client.approve import Waiting, approve_plan, waiting_plan
    from dunnage.controller.client.deploy import hand_over
    from dunnage.controller.client.install import (
        install_controller,
        prepare_namespace,
        uninstall_controller,
    )
    from dunnage.crd.summary import Managed
    from dunnage.deployment.results import Denied, Incomplete, Plan, Result
    from dunnage.errors import DunnageError, Interrupted, Location, Problem
    from dunnage.events import Event
    from dunnage.packager.create import create
    from dunnage.packager.diff import PackageDiff, diff
    from dunnage.packager.generate_key import generate_key
    from dunnage.packager.inspect import Inspection, inspect
    from dunnage.packager.kit import build_kit
    from dunnage.packager.lint import lint
    from dunnage.packager.new import Started, new
    from dunnage.packager.publish import publish
    from dunnage.packager.pull import pull
    from dunnage.packager.sbom import export_sbom, sbom
    from dunnage.packager.sign import sign
    from dunnage.packager.verify import Verified, verify
    from dunnage.state.drift import DriftCheck
    from dunnage.verbs.clean import clean
    from dunnage.verbs.deploy import deploy
    from dunnage.verbs.drift import drift
    from dunnage.verbs.drift_fix import Fix, fix
    from dunnage.verbs.exec import execute
    from dunnage.verbs.explain.explain import Explanation, explain
    from dunnage.verbs.history import history
    from dunnage.verbs.init import init
    from dunnage.verbs.kubeconfig import kubeconfig
    from dunnage.verbs.list import deployments
    from dunnage.verbs.output import output
    from dunnage.verbs.plan import plan
    from dunnage.verbs.remove import remove
    from dunnage.verbs.rollback import rollback
    from dunnage.verbs.state.backup import Backup, backup_state
    from dunnage.verbs.state.encrypt import (
        Encrypted,
        decrypt_state_file,
        encrypt_state,
        rekey_state,
    )
    from dunnage.verbs.state.forget import forget_state
    from dunnage.verbs.state.import_state import import_state
    from dunnage.verbs.state.move import Moved, move_state
    from dunnage.verbs.state.restore import Restored, restore_state
    from dunnage.verbs.state.unlock import unlock_state
    from dunnage.verbs.status import DeploymentStatus, status

__all__ = [
    "Backup",
    "Denied",
    "DeploymentStatus",
    "DriftCheck",
    "DunnageError",
    "Encrypted",
    "Event",
    "Explanation",
    "Fix",
    "Incomplete",
    "Inspection",
    "Interrupted",
    "KeylessSigner",
    "Location",
    "Managed",
    "Moved",
    "PackageDiff",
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
    "decrypt_state_file",
    "deploy",
    "deployments",
    "diff",
    "drift",
    "encrypt_state",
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
    "rekey_state",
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
    "archive.keyless": ("KeylessSigner",),
    "controller.client.approve": ("Waiting", "approve_plan", "waiting_plan"),
    "controller.client.deploy": ("hand_over",),
    "controller.client.install": (
        "install_controller",
        "prepare_namespace",
        "uninstall_controller",
    ),
    "crd.summary": ("Managed",),
    "deployment.results": ("Denied", "Incomplete", "Plan", "Result"),
    "errors": ("DunnageError", "Interrupted", "Location", "Problem"),
    "events": ("Event",),
    "packager.create": ("create",),
    "packager.diff": ("PackageDiff", "diff"),
    "packager.generate_key": ("generate_key",),
    "packager.inspect": ("Inspection", "inspect"),
    "packager.kit": ("build_kit",),
    "packager.lint": ("lint",),
    "packager.new": ("Started", "new"),
    "packager.publish": ("publish",),
    "packager.pull": ("pull",),
    "packager.sbom": ("export_sbom", "sbom"),
    "packager.sign": ("sign",),
    "packager.verify": ("Verified", "verify"),
    "state.drift": ("DriftCheck",),
    "verbs.clean": ("clean",),
    "verbs.deploy": ("deploy",),
    "verbs.drift": ("drift",),
    "verbs.drift_fix": ("Fix", "fix"),
    "verbs.exec": ("execute",),
    "verbs.explain.explain": ("Explanation", "explain"),
    "verbs.history": ("history",),
    "verbs.init": ("init",),
    "verbs.kubeconfig": ("kubeconfig",),
    "verbs.list": ("deployments",),
    "verbs.output": ("output",),
    "verbs.plan": ("plan",),
    "verbs.remove": ("remove",),
    "verbs.rollback": ("rollback",),
    "verbs.state.backup": ("Backup", "backup_state"),
    "verbs.state.encrypt": ("Encrypted", "decrypt_state_file", "encrypt_state", "rekey_state"),
    "verbs.state.forget": ("forget_state",),
    "verbs.state.import_state": ("import_state",),
    "verbs.state.move": ("Moved", "move_state"),
    "verbs.state.restore": ("Restored", "restore_state"),
    "verbs.state.unlock": ("unlock_state",),
    "verbs.status": ("DeploymentStatus", "status"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            from dunnage.keywords import refusing_unknown_keywords
            from dunnage.state.encryption.identities import taking_identity

            found = getattr(import_module(f"dunnage.{module}"), name)
            globals()[name] = refusing_unknown_keywords(taking_identity(found))
            return globals()[name]
    raise AttributeError(f"module 'dunnage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
