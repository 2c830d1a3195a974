"""The Secrets beside a Package that hold its secret variables and all its values."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.archive.package import BuiltPackage
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster_init.objects import change_to
from dunnage.crd import names
from dunnage.crd.package import PackageResource
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue, file_variables
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import VarFile, dump_var_files, load_var_files
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import AttributeChange, Change, spell
from dunnage.state.leaves import leaves_of

_DEFAULTS = f"{names.GROUP}/defaults"
"""An annotation on the inputs Secret: its keys that come from a default, and not from --set."""
_VALUE_FILES = "value-files.json"
"""A key of the values Secret: which --values file gave each value."""
_SECRET_LIMIT = 1 << 20


@dataclass(frozen=True)
class Inputs:
    """The inputs that one `deploy --managed` gives, split into plain and secret ones."""

    request: DeployRequest
    plain: Mapping[str, str]
    """The variables for `spec.inputs`."""
    hidden: Mapping[str, str]
    """The variables for the Secret."""
    public: frozenset[str]
    """The variables whose values may be shown, whether or not they are given."""


class InputSecrets:
    """The Secrets NAME-inputs and NAME-values.

    They have no owner, because a removal needs them until its very end. New values get a new key,
    so that an interrupted hand-over never pairs them with the package that the spec named before.
    """

    def __init__(
        self, cluster: Cluster, namespace: str, name: str, before: PackageResource | None
    ) -> None:
        self._cluster, self._namespace, self._name = cluster, namespace, name
        self._spec = before.spec if before else None
        self._generation = before.metadata.generation + 1 if before else 1
        self._inputs, self._values = f"{name}-inputs", f"{name}-values"
        self._inputs_entry = {"secretRef": {"name": self._inputs}}
        self._references = [e.secret_key_ref for e in (before.spec.values_from if before else ())]
        self._key = next((each.key for each in self._references if each.name == self._values), "")
        """The key of the values Secret that the spec names now."""
        self._file_refs = [e.secret_key_ref for e in (before.spec.var_files_from if before else ())]
        self._files_key = next((e.key for e in self._file_refs if e.name == self._values), "")
        self._found = {
            each: cluster.get("v1", "Secret", each, namespace) or {}
            for each in (self._inputs, self._values)
        }

    def previous_request(self, package: BuiltPackage, scratch: Path) -> DeployRequest | None:
        """The inputs that the existing Package has. Those from other Secrets stay untouched."""
        if not (spec := self._spec):
            return None
        settled = {}
        if any(each.written() == self._inputs_entry for each in spec.inputs_from):
            settled = self._previous_variables(package, scratch)
        settled |= {name.upper(): VariableValue(value=text) for name, text in spec.inputs.items()}
        if self._key and (values := self._document(self._key)) is None:
            raise self._lost(self._values)
        return DeployRequest(
            variables={name: each.path or each.value for name, each in settled.items()},
            settled=settled,
            values=merge_values(values or {}, spec.values) if self._key else spec.values,
            value_files=self._document(_VALUE_FILES) or {},
            var_files=self._var_files(),
            namespace=spec.target_namespace or "",
        )

    def spec_keys(self, inputs: Inputs) -> Object:
        """The keys of the spec that give the inputs."""
        entries = [each.written() for each in (self._spec.inputs_from if self._spec else ())]
        others = [each for each in entries if each != self._inputs_entry]
        keys: Object = {
            "inputs": dict(inputs.plain),
            "inputsFrom": others + [self._inputs_entry] * bool(inputs.hidden),
            "values": {},
        }
        references = [each.written() for each in self._references if each.name != self._values]
        if inputs.request.values:
            references.append({"name": self._values, "key": self._key_for(inputs)})
        if references or self._references:  # the CRD of an earlier dunnage lacks the key
            keys["valuesFrom"] = [{"secretKeyRef": each} for each in references]
        references = [each.written() for each in self._file_refs if each.name != self._values]
        if inputs.request.var_files:
            references.append({"name": self._values, "key": self._files_key_for(inputs)})
        if references or self._file_refs:
            keys["varFilesFrom"] = [{"secretKeyRef": each} for each in references]
        return keys

    def changes(self, inputs: Inputs) -> list[Change]:
        """List the changes, with every value masked. Refuse what `write` could not write."""
        for name, data in self._wanted(inputs, keep_current=True).items():
            self._check_writable(name, data)
        held = self._var_files() if self._files_key in self._texts(self._values) else ()
        values = (
            _by_path(self._document(self._key) or {}, held),
            _by_path(inputs.request.values, inputs.request.var_files),
        )
        return [
            *self._change(self._inputs, self._texts(self._inputs), inputs.hidden),
            *self._change(self._values, *values),
        ]

    def write(self, inputs: Inputs) -> None:
        """Write the Secrets. Call it before the Package is written, and `drop_unused` after."""
        for name, data in self._wanted(inputs, keep_current=True).items():
            if data:
                self._put(name, data, inputs)

    def drop_unused(self, inputs: Inputs) -> None:
        for name, data in self._wanted(inputs, keep_current=False).items():
            if not data and self._own(name):
                self._cluster.delete("v1", "Secret", name, self._namespace)
            elif data != self._texts(name):
                self._put(name, data, inputs)

    def _previous_variables(self, package: BuiltPackage, scratch: Path) -> dict[str, VariableValue]:
        if not (secret := self._found[self._inputs]):
            raise self._lost(self._inputs)
        defaults = secret["metadata"].get("annotations", {}).get(_DEFAULTS, "").split()
        files = file_variables(package.definition, self._texts(self._inputs))
        settled = {}
        for name, text in self._texts(self._inputs).items():
            if name in files:  # the Secret has the file's content, and --set takes a path
                disk.write_private(scratch / name, text.encode(), durable=False)
            if name not in defaults:
                path = str(scratch / name) if name in files else None
                settled[name.upper()] = VariableValue(value=text, path=path)
        return settled

    def _wanted(self, inputs: Inputs, *, keep_current: bool) -> dict[str, Mapping[str, str]]:
        """The data of each Secret, which is empty for one that is not needed."""
        request, values = inputs.request, dict[str, str]()
        if keep_current and (request.values or request.var_files):
            held = self._texts(self._values)
            values = {k: v for k, v in held.items() if k in (self._key, self._files_key)}
        if request.var_files:
            values[self._files_key_for(inputs)] = dump_var_files(request.var_files)
        if request.values:
            values[self._key_for(inputs)] = _as_json(request.values)
            values[_VALUE_FILES] = _as_json(request.value_files)
        return {self._inputs: inputs.hidden, self._values: values}

    def _key_for(self, inputs: Inputs) -> str:
        is_same = self._texts(self._values).get(self._key) == _as_json(inputs.request.values)
        return self._key if is_same else f"values-{self._generation}.json"

    def _files_key_for(self, inputs: Inputs) -> str:
        held = self._texts(self._values).get(self._files_key)
        is_same = held == dump_var_files(inputs.request.var_files)
        return self._files_key if is_same else f"var-files-{self._generation}.json"

    def _var_files(self) -> tuple[VarFile, ...]:
        text = self._texts(self._values).get(self._files_key, "") if self._files_key else "[]"
        try:
            return tuple(load_var_files(text, self._values))
        except DunnageError:
            raise self._lost(self._values) from None

    def _check_writable(self, name: str, data: Mapping[str, str]) -> None:
        if data and self._found[name] and not self._own(name):
            raise DunnageError(
                f"the Secret {self._namespace}/{name} is someone else's, and the sensitive inputs "
                "would go there",
                remedy="Rename that Secret, or give the deployment another --name.",
            )
        if sum(len(text.encode()) for text in data.values()) > _SECRET_LIMIT:
            raise DunnageError(
                f"the Secret {self._namespace}/{name} would be larger than 1 MiB",
                remedy="Put large values and files in the package itself.",
            )

    def _change(
        self, name: str, before: Mapping[str, str], after: Mapping[str, str]
    ) -> list[Change]:
        attributes = tuple(
            AttributeChange(
                path=key,
                before=MASK if key in before else None,
                after=MASK if key in after else None,
                sensitive=True,
            )
            for key in sorted({*before, *after})
            if before.get(key) != after.get(key)
        )
        if not attributes:
            return []
        secret = self._secret(name)
        if not after:
            return [change_to(secret, "delete", disposable=True)]
        return [change_to(secret, "update" if self._own(name) else "create", attributes=attributes)]

    def _put(self, name: str, data: Mapping[str, str], inputs: Inputs) -> None:
        secret = self._secret(name)
        secret["data"] = {k: base64.b64encode(text.encode()).decode() for k, text in data.items()}
        if name == self._inputs and (defaults := data.keys() - inputs.request.variables.keys()):
            secret["metadata"]["annotations"] = {_DEFAULTS: " ".join(sorted(defaults))}
        self._found[name] = self._cluster.write(secret, new=not self._found[name])

    def _secret(self, name: str) -> Object:
        labels = MANAGED_BY_DUNNAGE | {names.PACKAGE_LABEL: self._name}
        metadata = {"name": name, "namespace": self._namespace, "labels": labels}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}

    def _own(self, name: str) -> Object:
        labels = self._found[name].get("metadata", {}).get("labels", {})
        return self._found[name] if labels.get(names.PACKAGE_LABEL) == self._name else {}

    def _texts(self, name: str) -> dict[str, str]:
        data = self._own(name).get("data") or {}
        return {key: base64.b64decode(each).decode(errors="replace") for key, each in data.items()}

    def _document(self, key: str) -> dict[str, Any] | None:
        """A key of the values Secret, or None if it is missing or damaged."""
        try:
            found = json.loads(self._texts(self._values).get(key, ""))
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None

    def _lost(self, name: str) -> DunnageError:
        return DunnageError(
            f"the Secret {self._namespace}/{name}, which has the last inputs, is gone or damaged",
            remedy="Give every input again, and add --reset-inputs.",
        )


def _as_json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def _by_path(values: Mapping[str, Any], files: Sequence[VarFile]) -> dict[str, str]:
    found = {spell(("values", *path)): value for path, value in leaves_of(values)}
    found |= {file.shown(name): value for file in files for name, value in file.values.items()}
    return {name: _as_json(value) for name, value in found.items()}
