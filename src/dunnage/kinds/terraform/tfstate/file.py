"""Reading the engine's state file, format 4."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dunnage.kinds.terraform.check_results import failed_among
from dunnage.process.redaction import Redactor
from dunnage.state.drift import FailedCheck
from dunnage.state.records import Output, Resource, digest_of


@dataclass(frozen=True)
class TerraformState:
    raw: bytes
    data: dict[str, Any]

    @classmethod
    def parse(cls, raw: bytes) -> TerraformState | None:
        """Parse a state file. None if it is incomplete, as while the engine rewrites it."""
        try:
            data = json.loads(raw)
        except (ValueError, RecursionError):
            return None
        return cls(raw, data) if _has_its_shape(data) else None

    @property
    def lineage(self) -> str:
        return str(self.data["lineage"])

    @property
    def serial(self) -> int:
        return int(self.data["serial"])

    @property
    def encrypted(self) -> bool:
        """OpenTofu leaves only the lineage and the serial readable."""
        return "encrypted_data" in self.data

    @property
    def empty(self) -> bool:
        return not (self.encrypted or self.data.get("resources") or self.data.get("outputs"))

    @cached_property
    def digest(self) -> str:
        """A digest of the contents, which a move to another backend does not change."""
        return digest_of([self.data.get(key) for key in ("resources", "outputs", "encrypted_data")])

    @property
    def marks(self) -> tuple[str, ...]:
        """Strings that each identify this version of the state. Encryption hides the first."""
        return self.digest, f"{self.lineage}/{self.serial}"

    @property
    def reads_data(self) -> bool:
        return any(each["mode"] == "data" for each in self.data.get("resources") or ())

    def outputs(self) -> dict[str, Output]:
        return {
            name: Output(value=output.get("value"), sensitive=output.get("sensitive", False))
            for name, output in (self.data.get("outputs") or {}).items()
        }

    def resources(self, redactor: Redactor) -> tuple[Resource, ...]:
        return tuple(
            Resource(
                address=redactor.text(_address(resource, instance)),
                type=resource["type"],
                id=redactor.data(_id(instance)),
            )
            for resource in self.data.get("resources") or ()
            if resource["mode"] == "managed"
            for instance in resource.get("instances") or ()
        )

    def attributes(self, redactor: Redactor) -> dict[str, dict[str, Any]]:
        """Each resource's unmasked attributes, by its masked address."""
        return {
            redactor.text(_address(resource, instance)): instance.get("attributes") or {}
            for resource in self.data.get("resources") or ()
            if resource["mode"] == "managed"
            for instance in resource.get("instances") or ()
        }

    def failed_checks(self, redactor: Redactor) -> tuple[FailedCheck, ...]:
        """The `check` blocks that failed in the last apply."""
        results = (
            (each["object_addr"], each["status"], each.get("failure_messages") or ())
            for result in self.data.get("check_results") or ()
            if result["object_kind"] == "check"
            for each in result.get("objects") or ()
        )
        return failed_among(results, redactor)

    def sensitive_texts(self) -> Iterator[str]:
        for resource in self.data.get("resources") or ():
            for instance in resource.get("instances") or ():
                for path in instance.get("sensitive_attributes") or ():
                    value = (instance.get("attributes") or {}).get(str(path[0]["value"]))
                    if len(path) == 1 and isinstance(value, str) and len(value) >= 8:
                        yield value

    def describe(self) -> str:
        holds = "encrypted" if self.encrypted else f"{len(self.resources(Redactor()))} resources"
        return f"serial {self.serial}, {holds}, lineage {self.lineage}"


def _has_its_shape(data: Any) -> bool:
    try:
        resources, outputs = data.get("resources") or [], data.get("outputs") or {}
        instances = [each for resource in resources for each in resource.get("instances") or ()]
        return (
            bool(data["lineage"])
            and isinstance(data["serial"], int)
            and all({"mode", "type", "name"} <= each.keys() for each in resources)
            and all(isinstance(each, dict) for each in (*instances, *outputs.values()))
        )
    except (AttributeError, KeyError, TypeError):
        return False


def _address(resource: dict[str, Any], instance: dict[str, Any]) -> str:
    address = ".".join(filter(None, (resource.get("module"), resource["type"], resource["name"])))
    if "index_key" in instance:
        address += f"[{json.dumps(instance['index_key'], ensure_ascii=False)}]"
    return address


def _id(instance: dict[str, Any]) -> str | None:
    identifier = (instance.get("attributes") or {}).get("id")
    sensitive = [{"type": "get_attr", "value": "id"}] in (
        instance.get("sensitive_attributes") or ()
    )
    return identifier if isinstance(identifier, str) and not sensitive else None
