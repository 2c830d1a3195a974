"""What each command prints with `--json`. Tests hold this table to the commands' source."""

from typing import Any

import dunnage
from dunnage.archive.manifest import PackageId
from dunnage.cluster.zarf.connect_labels import ConnectTarget
from dunnage.packager.find_images import ImageUser
from dunnage.packager.render import RenderedFile
from dunnage.state.drift import DriftStatus
from dunnage.verbs.package_list import ListedPackage
from dunnage.verbs.status import HistoryEntry

_FOREIGN = dict[str, Any]
"""A definition, an SBOM or a kubeconfig, whose shape is stated elsewhere."""
_PROBLEMS = {"ok": bool, "problems": list[dunnage.Problem]}

_RENDERED = ("manifests", "values-files")
_BY_SHAPE = [
    (["any failure", "lint", "dev lint"], _PROBLEMS),
    (["new"], dunnage.Started),
    (["diff"], dunnage.PackageDiff),
    (["explain"], dunnage.Explanation),
    (["create", "package create"], {"path": str, "size": int, "package": PackageId}),
    (["inspect"], dunnage.Inspection),
    (["inspect inputs"], {"variables": list[dict[str, Any]], "inputs": dict[str, dict[str, Any]]}),
    (["package inspect digest"], {"digest": str}),
    (["package inspect images"], {"images": list[str]}),
    (["package inspect definition", "dev inspect definition", "kubeconfig"], _FOREIGN),
    (["package inspect sbom"], _FOREIGN),
    (["kubeconfig --output"], {"file": str}),
    (
        ["package inspect sbom --output", "package inspect documentation"],
        {"files": list[str]},
    ),
    (["dev find-images"], dict[str, list[str]]),
    (["dev find-images --why"], {"users": list[ImageUser]}),
    (
        [f"{group} inspect {part}" for group in ("package", "dev") for part in _RENDERED],
        {"files": list[RenderedFile]},
    ),
    (["package mirror-resources"], {"pushed": list[str]}),
    (["destroy", "tools update-creds", "tools registry prune"], dunnage.Result),
    (["sign", "package sign", "pull", "package pull"], {"path": str}),
    (["verify", "package verify"], dunnage.Verified),
    (["tools gen-key"], {"privateKey": str, "publicKey": str}),
    (["publish", "package publish"], {"reference": str}),
    (["kit"], {"path": str, "size": int}),
    (["plan"], dunnage.Plan),
    (["deploy", "package deploy", "dev deploy", "rollback", "init"], dunnage.Result),
    (["remove", "package remove"], dunnage.Result),
    (["controller install", "controller uninstall", "controller prepare"], dunnage.Result),
    (["deploy --managed"], dunnage.Managed),
    (["approve"], dunnage.Waiting),
    (["output"], dict[str, Any]),
    (["status"], {"deployments": list[dunnage.DeploymentStatus]}),
    (["status NAME"], dunnage.DeploymentStatus),
    (["drift"], {"status": DriftStatus, "deployments": list[dunnage.DriftCheck]}),
    (["drift --fix"], dunnage.Fix),
    (["history"], {"revisions": list[HistoryEntry]}),
    (["clean"], {"freed": int}),
    (["state backup"], dunnage.Backup),
    (["state restore"], dunnage.Restored),
    (["state encrypt", "state rekey"], dunnage.Encrypted),
    (["state decrypt"], {"path": str}),
    (["state move"], dunnage.Moved),
    (["state unlock"], {"freed": list[str]}),
    (["state forget"], {"backup": str}),
    (["state import"], {"resources": int}),
    (["package list"], {"packages": list[ListedPackage]}),
    (["connect"], {"urls": list[str]}),
    (["connect list"], {"connections": list[ConnectTarget]}),
]
SHAPES = {name: shape for names, shape in _BY_SHAPE for name in names}
