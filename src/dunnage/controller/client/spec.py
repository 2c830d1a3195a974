"""Building a Package and its Secrets from the flags of `deploy --managed`, and writing them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dunnage.archive.keyless import KeylessSigner
from dunnage.archive.package import Verification
from dunnage.cluster.api import Cause
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster_init.objects import change_to
from dunnage.controller.client.input_secrets import Inputs, InputSecrets
from dunnage.controller.client.preflight import outdated_controller
from dunnage.crd import names
from dunnage.crd.client import get_package, read_package
from dunnage.crd.package import INTERVAL_PATTERN, PackageResource, PackageSpec, seconds_of
from dunnage.crd.windows import parse_window
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.packager.request import DeployRequest
from dunnage.packager.settings import OpenSettings
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import Action, AttributeChange, Change
from dunnage.state.leaves import leaves_of

_REFERENCE = re.compile(r"([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)/([-._a-zA-Z0-9]+)")
_ALWAYS_SHOWN = ("interval", "drift", "approval", "deletionPolicy")
_NO_WINDOW = "always"
_ONLY_IF_GIVEN = {"targetNamespace", "replacePackage"}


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
    windows: Sequence[str] = ()

    def written_windows(self) -> list[Object]:
        return [parse_window(each).written() for each in self.windows if each != _NO_WINDOW]

    def check(self) -> None:
        if self.written_windows() and _NO_WINDOW in self.windows:
            raise DunnageError(f"--window {_NO_WINDOW} goes with no other", remedy="Leave it out.")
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
    if KeylessSigner.remembered_in(checked.key):
        raise DunnageError(
            "the controller cannot check a keyless signature",
            remedy="Check the package and sign it with a key of yours: `dunnage sign --overwrite`.",
        )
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
        **({"maintenanceWindows": managed.written_windows()} if managed.windows else {}),
    } | {key: each for key, each in chosen.items() if each}


class Writer:
    def __init__(self, cluster: Cluster, namespace: str, name: str) -> None:
        self._cluster, self._namespace, self._name = cluster, namespace, name
        with suppress(ApiError):  # not everyone who may work in a namespace may read it
            if not cluster.get("v1", "Namespace", namespace):
                raise DunnageError(
                    f"there is no namespace {namespace}",
                    remedy=f"Make it with `dunnage controller prepare {namespace}`. Add --charts "
                    "if the package deploys into it.",
                )
        self._before = get_package(cluster, namespace, name)
        self.spec_before = self._before.spec if self._before else None
        if self._before and self._before.metadata.deletion_timestamp:
            raise DunnageError(
                f"the Package {namespace}/{name} is being deleted",
                remedy="Wait until it is gone, and run the command again.",
            )
        self.secrets = InputSecrets(cluster, namespace, name, self._before)

    def check_secrets(self, env: Sequence[Object]) -> None:
        raise_errors(
            Problem(
                f"{each['name']} needs the key {wanted['key']} of the Secret "
                f"{self._namespace}/{wanted['name']}, which is not there",
                remedy="Create it, for example with `kubectl create secret generic`.",
            )
            for each in env
            if (wanted := each.get("secretKeyRef"))
            if wanted["key"] not in (self._secret(wanted["name"]).get("data") or {})
        )

    def changes(self, spec: Object, inputs: Inputs, *, unknown: bool) -> list[Change]:
        """List the changes, from a dry run. With `unknown`, the digest in `spec` is a dummy."""
        try:
            after = _flat(self._send(spec, "", dry_run=True).spec.written())
        except ApiError as error:
            if Cause.UNKNOWN_SPEC_FIELD in error.causes:
                raise outdated_controller() from error
            raise
        if self.spec_before:
            before = _flat(self.spec_before.written())
        else:
            usual = _flat(read_package(self._object({"source": spec["source"]})).spec.written())
            before = {
                k: v for k, v in usual.items() if after.get(k) == v and not _is_always_shown(k)
            }
        attributes = tuple(
            _attribute(path, before.get(path), after.get(path), inputs)
            for path in (before | after)
            if before.get(path) != after.get(path) and not (unknown and path == "source.digest")
        )
        action: Action = "update" if self._before else "create"
        reason = "" if attributes else "it is asked to deploy now"
        package = change_to(self._object(spec), action, attributes=attributes, reason=reason)
        return [*self.secrets.changes(inputs), package]

    def write(self, spec: Object, inputs: Inputs, requested_at: str) -> PackageResource:
        self.secrets.write(inputs)
        package = self._send(spec, requested_at)
        self.secrets.drop_unused(inputs)
        return package

    def _secret(self, name: str) -> Object:
        return self._cluster.get("v1", "Secret", name, self._namespace) or {}

    def _object(self, spec: Object, **metadata: object) -> Object:
        place = {"name": self._name, "namespace": self._namespace, **metadata}
        return {
            "apiVersion": names.API_VERSION,
            "kind": names.KIND,
            "metadata": place,
            "spec": spec,
        }

    def _send(self, spec: Object, requested_at: str, *, dry_run: bool = False) -> PackageResource:
        query = {
            "fieldManager": "dunnage",
            "fieldValidation": "Strict",
            "dryRun": dry_run and "All",
        }
        asking = {names.REQUESTED_AT: requested_at}
        if not (before := self._before):
            body, path = (
                self._object(spec, annotations=asking),
                names.packages_path(self._namespace),
            )
            return read_package(self._cluster.api.json("POST", path, query=query, body=body))
        # Each key is replaced whole, where merging would keep an input that is no longer given.
        steps = [{"op": "add", "path": f"/spec/{key}", "value": v} for key, v in spec.items()]
        dropped = (before.spec.written().keys() - spec.keys()) & _ONLY_IF_GIVEN
        steps += [{"op": "remove", "path": f"/spec/{key}"} for key in sorted(dropped)]
        annotations = before.metadata.annotations | asking
        steps.append({"op": "add", "path": "/metadata/annotations", "value": annotations})
        path = names.packages_path(self._namespace, self._name)
        kind = "application/json-patch+json"
        return read_package(
            self._cluster.api.json("PATCH", path, query=query, body=steps, content_type=kind)
        )


def _attribute(path: str, before: object, after: object, inputs: Inputs) -> AttributeChange:
    """Describe one changed field. A value that moves from the spec to a Secret is masked."""
    key, _, name = path.partition(".")
    if key == "values" or (key == "inputs" and name.upper() not in inputs.public):
        return AttributeChange(path=path, before=MASK, after=None, sensitive=True)
    return AttributeChange(path=path, before=before, after=after)


def _is_always_shown(path: str) -> bool:
    return path in _ALWAYS_SHOWN or (path.startswith("source.") and path != "source.plainHttp")


def _flat(data: Object) -> Object:
    return {".".join(path): value for path, value in leaves_of(data)}
