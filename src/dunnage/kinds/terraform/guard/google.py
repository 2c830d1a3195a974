"""The `google` and `google-beta` providers. Their block always wins."""

from __future__ import annotations

from dunnage.kinds.terraform.guard.configuration import (
    Configuration,
    Place,
    SettingValue,
    dig,
    read_ini,
    read_text,
)

_PROJECT = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")


def place_of(config: Configuration) -> Place:
    project = config.setting("project", *_PROJECT)
    region = config.setting("region", "GOOGLE_REGION", "GCLOUD_REGION", "CLOUDSDK_COMPUTE_REGION")
    zone = config.setting("zone", "GOOGLE_ZONE", "GCLOUD_ZONE", "CLOUDSDK_COMPUTE_ZONE")
    written = sorted(name for name in config.settings if name.endswith("_custom_endpoint"))
    passed = sorted(
        name
        for name in config.environment
        if name.startswith("GOOGLE_") and name.endswith("_CUSTOM_ENDPOINT")
    )
    return {
        "project": project,
        "gcloud project": None if project else _active_project(config),
        "region": region or (zone and zone.giving(zone.text.rpartition("-")[0])),
        "endpoint": config.written("universe_domain", *written) or config.passed(*passed),
    }


def _active_project(config: Configuration) -> SettingValue | None:
    """The provider does not read it, but every `gcloud` that the code runs does."""
    folder = config.path(config.environment.get("CLOUDSDK_CONFIG") or "~/.config/gcloud")
    name = config.environment.get("CLOUDSDK_ACTIVE_CONFIG_NAME")
    name = name or read_text(folder / "active_config").strip() or "default"
    path = folder / "configurations" / f"config_{name}"
    project = dig(read_ini(path), "core", "project")
    return SettingValue(project, config.shown(path)) if project else None
