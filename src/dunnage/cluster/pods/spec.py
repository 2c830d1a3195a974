"""What one pod is to do, and the name and labels that follow from it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.definition.pods import SecretKeyRef

PACKAGE, COMPONENT, PURPOSE = (f"dunnage.dev/{k}" for k in ("package", "component", "purpose"))
"""As labels they may be shortened. As annotations they are exact."""
_LONGEST, _DIGITS = 63, 12
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_SHORTENED = re.compile(rf"(.*-)?[0-9a-f]{{{_DIGITS}}}")


@dataclass(frozen=True, kw_only=True)
class PodOrder:
    """What one pod is to run, and for which package and component."""

    package: str
    component: str = ""
    """Empty for a pod that works on the whole package."""
    purpose: str
    suffix: str = ""
    """Any text that tells this run from others. Equal orders have one name, and so one pod."""
    arguments: Sequence[str] = ()
    """The arguments of the `dunnage` command."""
    env: Mapping[str, str] = field(default_factory=dict)
    """It is readable in the pod's spec, so it holds no secret."""
    secret_env: Mapping[str, SecretKeyRef] = field(default_factory=dict)
    secret_files: Mapping[str, str] = field(default_factory=dict)
    """Directories in the pod, each with the name of the Secret whose keys are its files."""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        purpose = _slug(self.purpose)[:12]
        room = _LONGEST - _DIGITS - len(purpose) - 2
        subject = _slug(f"dunnage-{self.package}-{self.component}")[:room]
        digest = _digest(self.package, self.component, self.purpose, self.suffix)
        return _slug(f"{subject}-{purpose}-{digest}")

    @property
    def identity(self) -> dict[str, str]:
        return {PACKAGE: self.package, COMPONENT: self.component, PURPOSE: self.purpose}


def label_value(text: str) -> str:
    """Turn text into a valid label value. Different texts give different values."""
    if _LABEL_VALUE.fullmatch(text) and not _SHORTENED.fullmatch(text):
        return text
    return _slug(f"{_slug(text)[: _LONGEST - _DIGITS - 1]}-{_digest(text)}")


def selector(package: str | None = None, component: str | None = None) -> str:
    """Select all of dunnage's pods, those of one package, or those of one of its components."""
    given = {PACKAGE: package, COMPONENT: component}
    terms = MANAGED_BY_DUNNAGE | {
        key: label_value(text) for key, text in given.items() if text is not None
    }
    return ",".join([PURPOSE, *map("=".join, terms.items())])


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:_DIGITS]
