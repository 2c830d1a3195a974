"""The address and identity of a cluster, without credentials."""

from __future__ import annotations

import os

from dunnage.frozen import Frozen


class ClusterTarget(Frozen):
    kubeconfig: tuple[str, ...]
    """Absolute paths, merged as kubectl merges `KUBECONFIG`. Empty for this pod's own cluster."""
    context: str
    server: str
    identity: str
    """Tells clusters apart whatever their address: the UID of `kube-system`, if it can be read."""
    initialised: bool = False
    """The cluster has a `zarf-state`."""
    provider: str = ""
    """The slot of the node that provides it, if the deployment made the cluster itself."""

    @property
    def pod_namespace(self) -> str:
        """This pod's namespace, if dunnage runs in its own pod in this cluster, or else empty."""
        return "" if self.kubeconfig else os.environ.get("DUNNAGE_POD_NAMESPACE", "")
