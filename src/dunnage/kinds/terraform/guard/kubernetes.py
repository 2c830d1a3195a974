"""The `kubernetes` and `helm` providers. Neither reads KUBECONFIG, or a file that nothing names."""

from __future__ import annotations

import os
from typing import Any

from dunnage.kinds.terraform.guard.configuration import (
    Configuration,
    Place,
    SettingValue,
    dig,
    named_entry,
    read_yaml,
)


def place_of(config: Configuration) -> Place:
    within = "kubernetes." if config.type == "helm" else ""
    host = config.setting(f"{within}host", "KUBE_HOST")
    if host and not host.passed:
        return {"endpoint": host}
    files = _files(config, within)
    context = config.setting(f"{within}config_context", "KUBE_CTX")
    cluster = config.setting(f"{within}config_context_cluster", "KUBE_CTX_CLUSTER")
    place = _look_up(config, files, context, cluster)
    if cluster and cluster.passed and context and context.location:
        without = _look_up(config, files, context, None)["endpoint"]
        if _address(without) != _address(place["endpoint"]):
            why = f"It puts the cluster '{cluster.text}' in place of the context's own."
            config.refuse(cluster, context, why)
    chosen = next((each for each in (context, cluster, files) if each and each.location), None)
    if host and chosen and _address(host) != _address(place["endpoint"]):
        config.refuse(host, chosen, f"It puts {host.text} in place of the kubeconfig's server.")
    return {"endpoint": host} if host else place


def _files(config: Configuration, within: str) -> SettingValue | None:
    one, many = (config.written(f"{within}config_{name}") for name in ("path", "paths"))
    passed_one, passed_many = config.passed("KUBE_CONFIG_PATH"), config.passed("KUBE_CONFIG_PATHS")
    if passed_many:
        passed_many = passed_many.giving(passed_many.text.split(os.pathsep))
    if config.type == "helm" and (config.major_version or 3) >= 3:
        if one and many and one.known and many.known:
            one = one.giving([one.text, *many.items])
        found = passed_many or one or passed_one or many
    else:
        found = one or passed_one or many or passed_many
    written = one or many
    if found and found.passed and written and _paths(config, found) != _paths(config, written):
        config.refuse(found, written, "The provider prefers it to the block's kubeconfig.")
    return found


def _paths(config: Configuration, files: SettingValue) -> list[Any]:
    return [config.path(str(each)) for each in files.items or [files.text]]


def _look_up(
    config: Configuration,
    files: SettingValue | None,
    context: SettingValue | None,
    cluster: SettingValue | None,
) -> Place:
    if unknown := next(
        (each for each in (files, context, cluster) if each and not each.known), None
    ):
        return {"endpoint": unknown}
    if files is None:
        return {"endpoint": None}
    # Of several files, the first that has a thing decides it.
    documents = [(config.shown(path), read_yaml(path)) for path in _paths(config, files)]

    def first(section: str, name: SettingValue | None, *keys: str) -> SettingValue | None:
        for source, document in documents:
            found = dig(document, section)
            found = dig(named_entry(found, "name", name.text), *keys) if name else found
            if found and isinstance(found, str):
                return SettingValue(found, source)
        return None

    context = context or first("current-context", None)
    cluster = cluster or (context and first("contexts", context, "context", "cluster"))
    server = cluster and first("clusters", cluster, "cluster", "server")
    return {"context": context, "endpoint": server}


def _address(told: SettingValue | None) -> str:
    return told.text.rpartition("://")[2].rstrip("/") if told else ""
