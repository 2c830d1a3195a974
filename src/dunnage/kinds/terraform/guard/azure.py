"""The `azurerm`, `azapi` and `azuread` providers."""

from __future__ import annotations

import json
from typing import Any

from dunnage.kinds.terraform.guard.configuration import (
    Configuration,
    Place,
    SettingValue,
    dig,
    named_entry,
    read_text,
)

_OWN_CREDENTIALS = (
    *("client_secret", "client_secret_file_path", "client_certificate", "client_certificate_path"),
    *("use_oidc", "use_msi", "use_aks_workload_identity"),
)


def place_of(config: Configuration) -> Place:
    subscription = config.setting("subscription_id", "ARM_SUBSCRIPTION_ID")
    tenant = config.setting("tenant_id", "ARM_TENANT_ID")
    if config.type == "azuread":
        subscription = None
    if _uses_cli(config):
        folder = config.path(config.environment.get("AZURE_CONFIG_DIR") or "~/.azure")
        source = config.shown(folder / "azureProfile.json")
        listed = _subscriptions(read_text(folder / "azureProfile.json"))
        if subscription:
            entry = named_entry(listed, "id", subscription.text.lower())
        elif found := dig(entry := named_entry(listed, "isDefault", True), "id"):
            subscription = SettingValue(found, source)
        if not tenant and (found := dig(entry, "tenantId")):
            tenant = SettingValue(found, source)
    cloud = config.setting("environment", "ARM_ENVIRONMENT")
    host = config.setting("metadata_host", "ARM_METADATA_HOSTNAME")
    if host and host.passed and cloud and cloud.location and _is_built_in(cloud):
        why = f"The provider would use the cloud at {host.text} in place of '{cloud.text}'."
        config.refuse(host, cloud, why)
    if cloud and cloud.text.lower() in ("public", "global"):
        cloud = None
    return {
        "subscription": None if config.type == "azuread" else subscription,
        "tenant": tenant,
        "endpoint": host or cloud,
    }


def _is_built_in(cloud: SettingValue) -> bool:
    """Any other name is one that the metadata host is meant to explain."""
    return cloud.text.lower() in ("public", "global", "usgovernment", "china")


def _uses_cli(config: Configuration) -> bool:
    def said(name: str) -> str | None:
        told = config.setting(name, f"ARM_{name.upper()}")
        return told.text.lower() if told else None

    own = any(said(name) not in (None, "false", "0") for name in _OWN_CREDENTIALS)
    return not own and said("use_cli") not in ("false", "0")


def _subscriptions(text: str) -> Any:
    try:
        return dig(json.loads(text), "subscriptions")
    except ValueError:
        return None
