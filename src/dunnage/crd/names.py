"""Names that the controller, its pods and the command line share. It is cheap to import."""

from dunnage.definition.names import SYSTEM_NAMESPACE

GROUP = "dunnage.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "Package"
PLURAL = "packages"
DEFINITION = f"{PLURAL}.{GROUP}"

FINALIZER = f"{GROUP}/finalizer"
POD_FINALIZER = f"{GROUP}/report"
"""Keeps a deleted pod, and so its Report, until that is in the Package's status."""
PACKAGE_LABEL = f"{GROUP}/managed-package"
"""On a Package's pods and Secrets, with its name."""
REQUESTED_AT = f"{GROUP}/requested-at"
"""An annotation of a Package. Each new value asks for a deploy now."""
READS_VALUES_FROM = "reads-values-from"
"""An annotation of the controller's Lease: the last holder that knew `spec.valuesFrom`."""
READS_VAR_FILES = "reads-var-files"
"""Likewise: the last holder that knew `spec.varFilesFrom`."""
CHECKS_POLICIES = "checks-policies"
"""Likewise: the last holder that knew policies and `spec.maintenanceWindows`."""

REQUEST_VARIABLE = "DUNNAGE_REQUEST"
REPORT_PATH = "/dev/termination-log"

NAMESPACE = SYSTEM_NAMESPACE
CONTROLLER = "dunnage-controller"
"""Its Deployment, service account, roles and Lease."""

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"
DRIFTED = "Drifted"
AWAITING_APPROVAL = "AwaitingApproval"
"""The reason of Ready while a plan waits."""
AWAITING_WINDOW = "AwaitingWindow"
"""The reason of Ready while a deploy or a removal waits for a maintenance window."""


def packages_path(namespace: str = "", name: str = "") -> str:
    """Return the API path of all Packages, of those in a namespace, or of one."""
    within = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{API_VERSION}{within}/{PLURAL}" + (f"/{name}" if name else "")
