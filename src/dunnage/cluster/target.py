"""Which cluster a node is deployed to. It holds no credentials."""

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
    """It has a `zarf-state`."""
    provider: str = ""
    """The slot of the node that provides it, if the deployment made the cluster itself."""

    @property
    def pod_namespace(self) -> str:
        """Empty unless this process is in one of dunnage's pods, and this is the pod's cluster."""
        return "" if self.kubeconfig else os.environ.get("DUNNAGE_POD_NAMESPACE", "")
