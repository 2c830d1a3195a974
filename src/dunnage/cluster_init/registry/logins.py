"""Changing the logins of the running registry, which reads its htpasswd files again by itself."""

from __future__ import annotations

import hashlib
import hmac
from dataclasses import dataclass, replace

from dunnage.cluster.client import Cluster, address_of
from dunnage.cluster.objects import annotation, dig
from dunnage.cluster.zarf.state import NAMESPACE, RegistryInfo, ZarfState
from dunnage.cluster_init.registry.install import InstallOptions, running_manifests
from dunnage.cluster_init.registry.manifests import (
    NAME,
    RELOADED,
    ROLE,
    SETTINGS,
    RegistryManifests,
)
from dunnage.cluster_init.zarf_state import Logins
from dunnage.errors import DunnageError
from dunnage.oci.errors import Denied
from dunnage.oci.options import RegistryOptions
from dunnage.process.retry import Transient, poll
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import open_registry

_LOGINS = "dunnage.dev/logins"
"""An annotation of the pod. A change to it makes the kubelet refresh the pod's volumes at once."""


@dataclass(frozen=True)
class RegistryLogins:
    """The registry, as a `rotation.Server`. Its temporary logins are two more users."""

    cluster: Cluster
    timeout: float
    stop: Stop

    def check(self, state: ZarfState, logins: Logins) -> None:
        """Raise if the registry is not there to change, or cannot have these users."""
        replace(self._design(state), registry=_with(state, logins)).settings()
        self._accepts(state, state.registry)

    def add_temporary(self, state: ZarfState) -> Logins:
        logins = _temporary(state.registry)
        self._serve(state, _with(state, logins), accepted=True)
        return logins

    def add(self, state: ZarfState, logins: Logins) -> None:
        self._serve(state, _with(state, logins), accepted=True)

    def keep_only(self, state: ZarfState) -> None:
        design = self._design(state)
        served = dig(self.cluster.get("apps/v1", "Deployment", NAME, NAMESPACE), "spec", "template")
        mark = {RELOADED: f"{design.fingerprint}={annotation(served, SETTINGS)}"}
        self.cluster.patch(*address_of(design.server()), {"metadata": {"annotations": mark}})
        self._serve(state, _with(state, _temporary(state.registry)), accepted=False)

    def _design(self, state: ZarfState) -> RegistryManifests:
        if not (design := running_manifests(self.cluster, state, InstallOptions())):
            raise DunnageError(
                "the cluster's registry is not running", remedy="Run `dunnage init`."
            )
        return design

    def _serve(self, state: ZarfState, other: RegistryInfo, *, accepted: bool) -> None:
        """Have the state's logins accepted, with or without the `other` ones, and wait for that."""
        design = replace(self._design(state), also=other if accepted else None)
        for secret in (each for each in design.settings() if each["kind"] == "Secret"):
            self.cluster.apply(secret, force=True, manager="dunnage")
        for number, _ in enumerate(poll(self.timeout, self.stop, every=1)):
            touch = {"metadata": {"annotations": {_LOGINS: f"{design.fingerprint}-{number}"}}}
            for pod in self.cluster.list("v1", "Pod", NAMESPACE, f"{ROLE}=server"):
                self.cluster.patch(*address_of(pod), touch)
            try:
                if self._accepts(state, other) == accepted:
                    return
            except Transient:
                continue
        raise DunnageError(
            f"the registry has not read its new logins after {self.timeout:g} s",
            remedy="Pulls still work. Run the command again, which resumes from here.",
        )

    def _accepts(self, state: ZarfState, registry: RegistryInfo) -> bool:
        """Try a push login. The kubelet swaps both htpasswd files in one step."""
        trying = state.model_copy(update={"registry": registry})
        try:
            with (
                open_registry(self.cluster, trying, self.stop, RegistryOptions()) as connection,
                connection.request("GET", "", ()),
            ):
                return True
        except Denied:
            return False


def _with(state: ZarfState, logins: Logins) -> RegistryInfo:
    return RegistryInfo.model_validate(state.registry.model_dump(by_alias=True) | logins)


def _temporary(registry: RegistryInfo) -> Logins:
    """Derive them from the registry's own secret, so that every stage knows them."""
    logins: Logins = {}
    for use in ("push", "pull"):
        derived = hmac.new(registry.secret.encode(), f"rotating {use}".encode(), hashlib.sha256)
        logins |= {f"{use}Username": f"rotating-{use}", f"{use}Password": derived.hexdigest()[:32]}
    return logins
