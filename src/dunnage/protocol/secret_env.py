"""Variables that come from Secrets. A step names them, and only its process learns their values."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from dunnage.definition.models import Settings
from dunnage.definition.pods import SecretKeyRef
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.process.environment import closed_environment

if TYPE_CHECKING:
    from dunnage.protocol.steps import Run
    from dunnage.state.records import Desired, SecretPlace

KEY = "secretEnv"
"""The key in a part's settings. No reference is resolved there, so no value can forge one."""
_STEERS_DUNNAGE = re.compile(r"DUNNAGE_|ZARF_|KUBE|PYTHON|LD_|TMPDIR$")


class FromSecret(Settings):
    secret_key_ref: SecretKeyRef
    """Take the value from a Kubernetes Secret, at each step. Its `name` and `key` cannot hold
    references."""


def set_apart(data: dict[str, Any]) -> dict[str, Any]:
    """A dumped block as a part's settings: what its `env` takes from Secrets moves to `KEY`."""
    env = data.get("env", {})
    moved = {name: each["secretKeyRef"] for name, each in env.items() if isinstance(each, dict)}
    plain = {name: each for name, each in env.items() if name not in moved}
    return data | {"env": plain, KEY: moved} if moved else data


def references_in(settings: Any) -> dict[str, SecretKeyRef]:
    """The Secret references in the settings of a part of any kind, by the variable's name."""
    found = settings.get(KEY, {}) if isinstance(settings, dict) else {}
    return {name: SecretKeyRef.model_validate(each) for name, each in found.items()}


def references_of(desired: Desired) -> dict[str, SecretKeyRef]:
    """The `secret_env` of a step's pod. It reads for itself those that would steer dunnage."""
    return {
        name: each
        for name, each in references_in(desired.settings).items()
        if not (_STEERS_DUNNAGE.match(name) or closed_environment({name: ""}, ()))
    }


def in_pod() -> bool:
    """Whether this is a pod, which reads the Secrets of its own namespace."""
    return "DUNNAGE_POD_NAMESPACE" in os.environ


@cache
def own_place() -> SecretPlace:
    from dunnage.cluster.connect import locate
    from dunnage.state.records import SecretPlace

    return SecretPlace(cluster=locate((), None), namespace=os.environ["DUNNAGE_POD_NAMESPACE"])


def read_secrets(run: Run, block: str) -> dict[str, str]:
    """The step's variables, which are masked from now on. `block` holds their `env`."""
    values: dict[str, str] = {}
    problems: list[Problem] = []
    secrets: dict[str, Any] = {}
    for name, reference in references_in(run.step.desired.settings).items():
        try:
            values[name] = _given_to_pod(name, reference, run.ambient) or _read(
                run, reference, secrets
            )
        except DunnageError as error:
            problems += error.about(location=run.locate(block, "env", name)).problems
    run.redactor.add(*values.values())
    raise_errors(problems)
    return values


def _given_to_pod(name: str, reference: SecretKeyRef, ambient: Mapping[str, str]) -> str | None:
    from dunnage.cluster.pods.spec import REFERENCES

    given = json.loads(ambient.get(REFERENCES, "{}"))
    return ambient.get(name) if given.get(name) == reference.model_dump() else None


def _read(run: Run, reference: SecretKeyRef, secrets: dict[str, Any]) -> str:
    """Each Secret is fetched once, so that a rotation cannot separate a login from its password."""
    from dunnage.cluster.connect import connect
    from dunnage.cluster.pods.diagnose import lack_in

    if not (place := own_place() if in_pod() else run.step.desired.secret_place):
        raise DunnageError(
            f"there is no cluster to read {reference} from",
            remedy="Deploy again, and name one with --kubeconfig or --context.",
        )
    target, namespace = place.cluster, place.namespace
    if reference.name not in secrets:
        secrets[reference.name] = connect(target).get("v1", "Secret", reference.name, namespace)
    if problem := lack_in(found := secrets[reference.name], namespace, reference):
        raise DunnageError.of([problem])
    if b"\0" in (value := base64.b64decode(found["data"][reference.key] or "")):
        raise DunnageError(
            f"{reference} holds a zero byte, which no variable can",
            remedy="Store it as text, such as base64.",
        )
    return os.fsdecode(value)
