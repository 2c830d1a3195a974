"""A Package's Secrets: those that give its inputs, env and keys, and the one of its outputs."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from dunnage import disk, host, limits
from dunnage.archive.package import BuiltPackage
from dunnage.cluster.client import Cluster, Object
from dunnage.crd import names
from dunnage.crd.package import Env, EnvSecretKeyRef, PackageSpec
from dunnage.crd.protocol import JobRequest
from dunnage.definition.value_types import without_loss
from dunnage.definition.values import merge_values, read_values_file
from dunnage.definition.variables import file_variables
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import VarFile, load_var_files
from dunnage.process.redaction import Redactor
from dunnage.secret_names import named_secrets
from dunnage.state.records import digest_of

_RESERVED = re.compile(r"DUNNAGE_.*|KUBECONFIG|KUBERNETES_SERVICE_(HOST|PORT)|HOME")


class Absent(DunnageError):
    """A Secret, or a key of one, is not there."""


class Secrets:
    """Reads the Secrets of the Package's namespace, and of no other."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self.namespace = cluster, namespace
        self._read: dict[str, dict[str, str]] = {}

    def keys(self, name: str, field: str) -> list[str]:
        """List a Secret's keys. `field` is the part of the spec that names it."""
        if name not in self._read:
            found = self._cluster.get("v1", "Secret", name, self.namespace)
            if found is None:
                raise Absent(
                    f"{field} names the Secret {name}, which is not in {self.namespace}",
                    remedy="Create it in the Package's own namespace.",
                )
            self._read[name] = found.get("data") or {}
        return sorted(self._read[name])

    def text(self, name: str, key: str, field: str) -> str:
        if key not in (keys := self.keys(name, field)):
            raise Absent(
                f"{field} needs the key {key} of the Secret {name}, which has no such key",
                detail=f"Its keys are: {', '.join(keys) or 'none'}.",
            )
        try:
            text = base64.b64decode(self._read[name][key]).decode()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise DunnageError(
                f"the key {key} of the Secret {name} is not text, as {field} needs",
                remedy="Store binary data in base64, and decode it where it is used.",
            )
        return text

    def referred(self, reference: EnvSecretKeyRef, field: str) -> str:
        return self.text(reference.name, reference.key, field)


class Environment:
    """`spec.env`. It is set in this process, whose children are the engines and actions."""

    def __init__(self, secrets: Secrets, redactor: Redactor) -> None:
        self._secrets, self._redactor = secrets, redactor
        self.secret_values: list[str] = []
        self._deciding: dict[str, str] = {}

    def set(self, variable: Env) -> None:
        name, value = variable.name, variable.value or ""
        if _RESERVED.fullmatch(name):
            raise DunnageError(
                f"spec.env cannot set {name}, which tells the pod where it is",
                remedy="Set it under the component's own `env`, in the package.",
            )
        if variable.secret_key_ref:
            value = self._secrets.referred(variable.secret_key_ref, f"spec.env {name}")
            self.secret_values.append(value)
            self._redactor.add(value)
        os.environ[name] = value
        # A rotated credential is no reason to deploy again, or to void an approval.
        if not variable.secret_key_ref or name.startswith("TF_VAR_"):
            self._deciding[name] = value

    def digest(self, salt: str) -> str:
        return digest_of([salt, self._deciding])


def secret_inputs(spec: PackageSpec, secrets: Secrets, redactor: Redactor) -> dict[str, str]:
    """The variables from `spec.inputsFrom`, without those that `spec.inputs` overrides."""
    found, field = {}, "spec.inputsFrom"
    for each in spec.inputs_from:
        if each.secret_ref:
            for key in secrets.keys(each.secret_ref.name, field):
                name = re.sub(r"[.-]", "_", key).upper()
                found[name] = secrets.text(each.secret_ref.name, key, field)
        elif each.name and each.secret_key_ref:
            found[each.name.upper()] = secrets.referred(each.secret_key_ref, field)
    redactor.add(*found.values())
    plain = {name.upper() for name in spec.inputs}
    return {name: text for name, text in found.items() if name not in plain}


def values_of(spec: PackageSpec, secrets: Secrets, redactor: Redactor) -> dict[str, Any]:
    """`spec.values` over those of `spec.valuesFrom`."""
    values: dict[str, Any] = {}
    for reference in (each.secret_key_ref for each in spec.values_from):
        found = _parse_values(secrets.referred(reference, "spec.valuesFrom"), reference)
        redactor.add(*named_secrets(without_loss(found)))
        values = merge_values(values, found)
    return merge_values(values, spec.values)


def var_files_of(spec: PackageSpec, secrets: Secrets, redactor: Redactor) -> tuple[VarFile, ...]:
    files = list[VarFile]()
    for reference in (each.secret_key_ref for each in spec.var_files_from):
        text = secrets.referred(reference, "spec.varFilesFrom")
        files += load_var_files(text, f"the key {reference.key} of the Secret {reference.name}")
    redactor.add(*named_secrets([each.values for each in files]))
    return tuple(files)


def _parse_values(text: str, reference: EnvSecretKeyRef) -> dict[str, Any]:
    """Parse values from a Secret. No error quotes the text."""
    if not reference.key.endswith(".json"):
        path = host.home_folder() / "values" / reference.name / reference.key
        disk.write_private(path, text.encode(), durable=False)
        return dict(read_values_file(path).data)
    where = f"the key {reference.key} of the Secret {reference.name}"
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise DunnageError(
            f"{where} is not a JSON object, as spec.valuesFrom needs",
            remedy="Correct it, or put YAML under a key such as values.yaml.",
        )
    limits.check_depth(found, where)
    return found


def request_for(
    name: str,
    spec: PackageSpec,
    package: BuiltPackage,
    hidden: dict[str, str],
    values: dict[str, Any],
    var_files: tuple[VarFile, ...] = (),
) -> DeployRequest:
    """The flags that the spec stands for. `hidden` are sensitive, whatever the package says."""
    variables = hidden | {key.upper(): text for key, text in spec.inputs.items()}
    for key in file_variables(package.definition, hidden) & hidden.keys():
        variables[key] = as_file(key, hidden[key])  # a pod has no files of the user's
    request = DeployRequest(
        name=name,
        variables=variables,
        values=values,
        var_files=var_files,
        components=spec.components,
        pass_env=names_of(spec.env),
        prune=spec.prune,
        connected=spec.connected,
        namespace=spec.target_namespace or "",
    )
    request = request.completed(package)
    settled = {
        key: each.model_copy(update={"sensitive": each.sensitive or key in hidden})
        for key, each in (request.settled or {}).items()
    }
    return request.model_copy(update={"settled": settled})


def as_file(name: str, content: str) -> str:
    """Write the content of a variable of `type: file`, and return the path."""
    path = host.home_folder() / "inputs" / name
    disk.write_private(path, content.encode(), durable=False)
    return str(path)


def names_of(env: Iterable[Env]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.name for each in env))


def as_texts(session: Session) -> dict[str, str]:
    """The outputs by `COMPONENT.OUTPUT`. A unit or a nested component adds a segment."""
    return {
        re.sub(r"[^-.\w]", "_", f"{record.name}/{name}".replace("/", "."), flags=re.ASCII): (
            each.value if isinstance(each.value, str) else json.dumps(each.value)
        )
        for record in session.ledger.load_records(session.ledger.in_order())
        for name, each in session.ephemeral.outputs_of(record).items()
    }


def own_secret(cluster: Cluster, job: JobRequest) -> Object | None:
    """The outputs Secret, if it exists. Refuse one that the Package does not own."""
    name = job.spec.outputs.secret_name if job.spec.outputs else ""
    found = cluster.get("v1", "Secret", name, job.namespace)
    owners = found["metadata"].get("ownerReferences", ()) if found else ()
    if found and not any(each["uid"] == job.uid for each in owners):
        raise DunnageError(
            f"the Secret {name} exists, and does not belong to the Package {job.name}",
            remedy="It is left as it is. Name another in spec.outputs.secretName, or delete it.",
        )
    return found


def write_outputs(cluster: Cluster, job: JobRequest, texts: dict[str, str]) -> None:
    if not job.spec.outputs:
        return
    found = own_secret(cluster, job)
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    if found is None:
        owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": job.name}
        metadata = {
            "name": job.spec.outputs.secret_name,
            "namespace": job.namespace,
            "labels": {names.PACKAGE_LABEL: job.name},
            "ownerReferences": [owner | {"uid": job.uid, "controller": True}],
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        cluster.write(secret, new=True)
    elif (found.get("data") or {}) != data:
        cluster.write(found | {"data": data})  # with its version, so that it is still our own
