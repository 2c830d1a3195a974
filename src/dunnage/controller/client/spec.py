"""Building a Package's spec from the flags of `deploy --managed`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dunnage.archive.package import Verification
from dunnage.cluster.client import Object
from dunnage.crd.package import INTERVAL_PATTERN, PackageSpec, seconds_of
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.packager.settings import OpenSettings

_REFERENCE = re.compile(r"([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)/([-._a-zA-Z0-9]+)")


@dataclass(frozen=True)
class ManagedSettings:
    """The flags for the controller. One that is None or empty stays as the Package has it."""

    interval: str | None = None
    drift: str | None = None
    approval: str | None = None
    deletion_policy: str | None = None
    service_account: str | None = None
    registry_secret: str | None = None
    env_from: Mapping[str, str] = field(default_factory=dict)
    allow_destroy: bool = False
    replace_package: bool = False

    def check(self) -> None:
        interval = self.interval
        if interval is not None and not (
            re.fullmatch(INTERVAL_PATTERN, interval) and seconds_of(interval)
        ):
            raise DunnageError(
                f"'{interval}' is not an interval", remedy="Write it like 90s, 10m or 1h30m."
            )
        for name, reference in self.env_from.items():
            if not _REFERENCE.fullmatch(reference):  # it may be the secret itself, so is not shown
                raise DunnageError(
                    f"--env-from {name} does not name a Secret's key",
                    remedy=f"Write --env-from {name}=SECRET/KEY.",
                )

    def env(self, before: PackageSpec | None) -> list[Object]:
        found = {each.name: each.written() for each in (before.env if before else ())}
        for name, reference in self.env_from.items():
            secret, _, key = reference.partition("/")
            found[name] = {"name": name, "secretKeyRef": {"name": secret, "key": key}}
        return list(found.values())


def source_of(
    url: str,
    digest: str,
    managed: ManagedSettings,
    opening: OpenSettings,
    before: PackageSpec | None,
    checked: Verification,
) -> Object:
    """Build `spec.source`. Leaving out a flag never drops a key or login that the Package has."""
    source = before.source.written() if before else {}
    source |= {"url": url, "digest": digest, "plainHttp": opening.registry.plain_http}
    source.pop("skipVerify", None)
    if checked.key and (opening.signature.key or "verify" not in source):
        source["verify"] = {"key": checked.key}
    elif checked.skipped and "verify" not in source:
        source["skipVerify"] = True
    if managed.registry_secret:
        source["secretRef"] = {"name": managed.registry_secret}
    return source


def spec_of(
    request: DeployRequest,
    inputs: Object,
    source: Object,
    managed: ManagedSettings,
    before: PackageSpec | None,
) -> Object:
    """Build the keys of the spec that `deploy --managed` writes. Other keys stay as they are."""
    runner = before.runner.model_dump(mode="json", exclude_unset=True) if before else {}
    chosen = {
        "interval": managed.interval,
        "drift": managed.drift,
        "approval": managed.approval,
        "deletionPolicy": managed.deletion_policy,
        "runner": managed.service_account and runner | {"serviceAccount": managed.service_account},
        "targetNamespace": request.namespace,
        "replacePackage": managed.replace_package,
    }
    return {
        "source": source,
        **inputs,
        "components": list(request.components),
        "env": managed.env(before),
        "connected": request.connected,
        "prune": request.prune,
        "allowDestroy": managed.allow_destroy,
    } | {key: each for key, each in chosen.items() if each}
