"""Names that the webhook, its installer and the Helm kind share."""

from dunnage.definition.names import SYSTEM_NAMESPACE

NAMESPACE = SYSTEM_NAMESPACE
NAME = "dunnage-webhook"
PORT = 8443
ZARF_CONFIGURATION = "zarf"
# The API server calls webhooks in the order of these names. This one comes after those that
# inject sidecars, as Zarf's does, and after Zarf's own.
CONFIGURATION = "zarf-dunnage"
CONFIGURATION_KIND = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")

AGENT = "zarf.dev/agent"
OPT_OUTS = ("ignore", "skip")
MARK, PATCHED = "zarf-agent", "patched"
PROBE = "dunnage.dev/webhook-probe"

REGISTRY_SECRET = "private-registry"
GIT_SECRET = "private-git-server"
CLIENT_TLS_SECRET = "zarf-registry-client-tls"

FLUX, ARGO = "source.toolkit.fluxcd.io", "argoproj.io"
ARGO_SECRET_LABEL, ARGO_SECRET_TYPES = (
    "argocd.argoproj.io/secret-type",
    ("repository", "repo-creds"),
)
