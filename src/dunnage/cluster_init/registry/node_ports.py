"""Finds out, before any change, that nodes will not reach the registry's port on loopback."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

from dunnage.cluster.api import ignoring
from dunnage.cluster.client import Cluster
from dunnage.cluster.go_yaml import load_documents
from dunnage.cluster.objects import dig
from dunnage.errors import DunnageError

USE_EXTERNAL = (
    "Use a registry outside the cluster, with --registry-url or init's `registry.url`. Or run "
    "kube-proxy in iptables mode on IPv4, with node ports on localhost."
)
_SYSTEM = "kube-system"
_CONFIG_MAPS = ("kube-proxy", "kube-proxy-config")  # kubeadm's and k0s's, and EKS's
_POD_LABELS = ("k8s-app=kube-proxy", "component=kube-proxy")


def require_loopback(cluster: Cluster, address: str) -> None:
    """Raise if the cluster's own settings say that nodes cannot pull from `address`."""
    if address.startswith("["):
        reason = "kube-proxy never serves node ports on IPv6's loopback address"
    elif not (reason := next(filter(None, map(_obstacle, _kube_proxy_settings(cluster))), "")):
        return
    raise DunnageError(
        f"the cluster's nodes cannot pull from a built-in registry at {address}",
        detail=f"They would reach it by a node port on loopback, and {reason}.",
        remedy=f"{USE_EXTERNAL} If the nodes reach that address by other means, such as a "
        "registry mirror, go on by naming the port with --registry-port or `registry.port`.",
    )


def _kube_proxy_settings(cluster: Cluster) -> Iterator[dict[str, Any]]:
    """Yield each configuration that can be read, with flags under the keys of the file."""
    with ignoring(403):
        for name in _CONFIG_MAPS:
            for text in (dig(cluster.get("v1", "ConfigMap", name, _SYSTEM), "data") or {}).values():
                with suppress(DunnageError):
                    yield from (
                        each
                        for each in load_documents(text, name)
                        if dig(each, "kind") == "KubeProxyConfiguration"
                    )
    with ignoring(403):
        for pod in (p for label in _POD_LABELS for p in cluster.list("v1", "Pod", _SYSTEM, label)):
            container = pod["spec"]["containers"][0]
            words = " ".join([*container.get("command", ()), *container.get("args", ())]).split()
            flags = dict(word.partition("=")[::2] for word in words)
            if "--config" not in flags:  # which makes kube-proxy ignore these flags
                on_localhost = flags.get("--iptables-localhost-nodeports") != "false"
                yield {
                    "mode": flags.get("--proxy-mode"),
                    "iptables": {"localhostNodePorts": on_localhost},
                    "nodePortAddresses": flags.get("--nodeport-addresses", "").split(","),
                }


def _obstacle(settings: dict[str, Any]) -> str:
    mode, ranges = settings.get("mode"), list(filter(None, settings.get("nodePortAddresses") or ()))
    if mode == "ipvs" or (mode == "nftables" and "localhost" not in ranges):
        return f"kube-proxy does not serve those in {mode} mode"
    if mode != "nftables" and dig(settings, "iptables", "localhostNodePorts") is False:
        return "kube-proxy has localhostNodePorts turned off"
    if ranges and not any(map(_has_loopback, ranges)):
        return f"kube-proxy serves node ports only on {', '.join(ranges)}"
    return ""


def _has_loopback(addresses: str) -> bool:
    with suppress(ValueError):
        return ip_address("127.0.0.1") in ip_network(addresses, strict=False)
    return addresses in ("localhost", "all")
