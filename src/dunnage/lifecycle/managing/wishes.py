"""From the flags of a deploy to a Package's spec, and the Secret beside it."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dunnage.archive.package import BuiltPackage, Verification
from dunnage.cluster.client import Object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.errors import DunnageError
from dunnage.lifecycle.options import PackageOptions
from dunnage.lifecycle.request import Request
from dunnage.managed import names
from dunnage.managed.resource import INTERVAL_PATTERN, PackageSpec, seconds_of

_REFERENCE = re.compile(r"([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)/([-._a-zA-Z0-9]+)")


@dataclass(frozen=True)
class Wishes:
    """How the package is to be kept. What is None or empty stays as the Package has it."""

    interval: str | None = None
    drift: str | None = None
    approval: str | None = None
    deletion_policy: str | None = None
    service_account: str | None = None
    registry_secret: str | None = None
    env_from: Mapping[str, str] = field(default_factory=dict)
    allow_destroy: bool = False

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


def inputs_secret_name(name: str) -> str:
    return f"{name}-inputs"


def split_inputs(request: Request, package: BuiltPackage) -> tuple[dict[str, str], dict[str, str]]:
    """Those for the spec, and those for the Secret. Only a declaration makes one harmless."""
    declared = {each.name: each for each in package.definition.package.variables}
    plain, hidden = dict[str, str](), dict[str, str]()
    for name, settled in (request.settled or {}).items():
        if settled.path:  # even by default, since a pod has none of this machine's files
            hidden[name] = settled.value
        elif name in request.variables:
            is_plain = name in declared and not settled.sensitive
            (plain if is_plain else hidden)[name] = request.variables[name]
    return plain, hidden


def inputs_secret(name: str, namespace: str, hidden: Mapping[str, str]) -> Object:
    """It has no owner, because a removal needs it until its very end."""
    labels = MANAGED_BY_DUNNAGE | {names.PACKAGE_LABEL: name}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": inputs_secret_name(name), "namespace": namespace, "labels": labels},
        "data": {key: base64.b64encode(text.encode()).decode() for key, text in hidden.items()},
    }


def source_of(
    url: str,
    digest: str,
    wishes: Wishes,
    options: PackageOptions,
    before: PackageSpec | None,
    checked: Verification,
) -> Object:
    """A key or a login that the Package has is never dropped by leaving out its flag."""
    source = before.source.written() if before else {}
    source |= {"url": url, "digest": digest, "plainHttp": options.get("plain_http", False)}
    source.pop("skipVerify", None)
    if checked.key and (options.get("key") or "verify" not in source):
        source["verify"] = {"key": checked.key}
    elif checked.skipped and "verify" not in source:
        source["skipVerify"] = True
    if wishes.registry_secret:
        source["secretRef"] = {"name": wishes.registry_secret}
    return source


def spec_of(
    request: Request,
    package: BuiltPackage,
    source: Object,
    wishes: Wishes,
    before: PackageSpec | None,
) -> Object:
    """The keys that a hand-over writes. Any other stays as it is."""
    plain, hidden = split_inputs(request, package)
    own = {"secretRef": {"name": inputs_secret_name(request.name)}}
    others = [e.written() for e in (before.inputs_from if before else ()) if e.written() != own]
    runner = before.runner.model_dump(mode="json", exclude_unset=True) if before else {}
    chosen = {
        "interval": wishes.interval,
        "drift": wishes.drift,
        "approval": wishes.approval,
        "deletionPolicy": wishes.deletion_policy,
        "runner": wishes.service_account and runner | {"serviceAccount": wishes.service_account},
        "targetNamespace": request.namespace,
    }
    return {
        "source": source,
        "inputs": plain,
        "inputsFrom": others + [own] * bool(hidden),
        "values": request.values,
        "components": list(request.components),
        "env": wishes.env(before),
        "connected": request.connected,
        "prune": request.prune,
        "allowDestroy": wishes.allow_destroy,
    } | {key: each for key, each in chosen.items() if each}
