"""Leader election with a Lease. It saves work: no run's safety depends on it."""

from __future__ import annotations

import platform
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from dunnage.cluster.api import Api
from dunnage.cluster.client import Object
from dunnage.crd.names import CHECKS_POLICIES, CONTROLLER, READS_VALUES_FROM, READS_VAR_FILES
from dunnage.errors import DunnageError

_DURATION, _TRUSTED, _PERIOD = 15, 10, 3


class Election:
    def __init__(
        self, api: Api, namespace: str, elected: Callable[[], None], log: Callable[[str], None]
    ) -> None:
        """`elected` is called each time that this replica is about to lead."""
        self.identity = f"{platform.node()}_{secrets.token_hex(4)}"
        self._api, self._elected, self._log = api, elected, log
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._held: Object | None = None
        self._until = 0.0
        self._sighting = "", 0.0
        """Another's version of the Lease, and when it was first seen. Clocks differ."""

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._until

    def run(self, ending: threading.Event) -> None:
        said = ""
        while not ending.is_set():
            try:
                news = self._try()
            except DunnageError as error:
                self._held, news = None, f"Cannot get the Lease: {error.problems[0].summary}"
            if said != (said := news):
                self._log(news)
            ending.wait(_PERIOD)

    def release(self) -> None:
        """Give the Lease up, so that another replica need not wait for it to expire."""
        self._until = 0
        with suppress(DunnageError):
            if (lease := self._read()) and lease["spec"].get("holderIdentity") == self.identity:
                self._write(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    def _try(self) -> str:
        began = time.monotonic()
        lease = self._held or self._read() or {"metadata": {"name": CONTROLLER}}
        spec = lease.get("spec") or {}
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity:
            self._until = 0
            if (version := lease["metadata"]["resourceVersion"]) != self._sighting[0]:
                self._sighting = version, time.monotonic()
            if began < self._sighting[1] + spec.get("leaseDurationSeconds", _DURATION):
                return f"Standing by while {holder} leads"
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if holder != self.identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {"holderIdentity": self.identity, "leaseDurationSeconds": _DURATION}
        abilities = dict.fromkeys(
            (READS_VALUES_FROM, READS_VAR_FILES, CHECKS_POLICIES), self.identity
        )
        lease["metadata"].setdefault("annotations", {}).update(abilities)
        self._held = self._write(lease | {"spec": spec | {"renewTime": now}})
        if not self.leading:
            self._elected()
        self._until = began + _TRUSTED
        return f"Leading as {self.identity}"

    def _read(self) -> Object | None:
        return self._api.unless_missing("GET", f"{self._leases}/{CONTROLLER}", patient=False)

    def _write(self, lease: Object) -> Object:
        if "resourceVersion" not in lease["metadata"]:
            return self._api.json("POST", self._leases, body=lease, patient=False)
        return self._api.json("PUT", f"{self._leases}/{CONTROLLER}", body=lease, patient=False)
