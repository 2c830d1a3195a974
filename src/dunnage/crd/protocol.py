"""What the controller asks of a Package's pod, and what the pod answers."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from dunnage.crd.package import PackageSpec, Purpose
from dunnage.crd.status import Digest
from dunnage.errors import DunnageError, Problem
from dunnage.frozen import Frozen

REPORT_LIMIT = 4096
"""The kubelet keeps this many bytes of a termination message."""
_REQUEST_LIMIT = 128 * 1024 - 64  # Linux starts no program with a longer variable

Outcome = Literal[
    "applied", "unchanged", "drifted", "awaiting-approval", "removed", "failed", "interrupted",
    "locked", "awaiting-window",
]  # fmt: skip


class JobRequest(Frozen):
    """What a pod is to do. It holds no secret, and is passed in `names.REQUEST_VARIABLE`."""

    name: str
    namespace: str
    uid: str = ""
    spec: PackageSpec
    purpose: Purpose
    approved: str | None = None
    """The digest of the plan that may be applied."""
    requested_at: str | None = None
    """The annotation `names.REQUESTED_AT`. Without a new one, what is deployed is only checked."""

    def encoded(self) -> str:
        """JSON with no dollar sign, since the kubelet expands `$(NAME)` in a variable."""
        text = self.model_dump_json(exclude_defaults=True).replace("$", "\\u0024")
        if len(text.encode()) > _REQUEST_LIMIT:
            raise DunnageError(
                f"the spec of the Package {self.name} is larger than 128 KiB",
                remedy="Move large inputs to a Secret, and name it in inputsFrom or valuesFrom.",
            )
        return text


class JobReport(Frozen):
    """The result of a pod's run. It is masked, and is the pod's termination message."""

    outcome: Outcome
    version: str = ""
    digest: str = ""
    """The digest of the package's manifest in the registry."""
    programs: str = ""
    """The image of the package's programs, for the next pods."""
    plan_digest: Digest | None = None
    """The digest of the plan that waits, or of the approved one that was applied."""
    counts: dict[str, int] = {}
    """Changes by action, as in `Plan.total`."""
    drift: str = ""
    """What had drifted, in words, whether or not this run corrected it."""
    outputs_digest: str | None = None
    problems: tuple[Problem, ...] = ()
    untracked: tuple[str, ...] = ()
    """What a killed run may have created."""
    cut: bool = False
    """The report was shortened, and the pod's log has the rest."""

    def encoded(self) -> str:
        texts = (each.model_dump_json(exclude_defaults=True) for each in self._ever_shorter())
        return next(text for text in texts if len(text.encode()) <= REPORT_LIMIT)

    @classmethod
    def decoded(cls, message: str) -> JobReport | None:
        """Parse a termination message, or return None if the pod wrote no report."""
        try:
            return cls.model_validate_json(message)
        except ValueError:
            return None

    def _ever_shorter(self) -> Iterator[JobReport]:
        yield self
        for count, length in ((8, 1000), (5, 400), (3, 200), (1, 200), (1, 50)):
            problems = tuple(
                replace(
                    each,
                    summary=_cut(each.summary, length),
                    detail=_cut(each.detail, length),
                    remedy=_cut(each.remedy, length),
                    node=each.node and _cut(each.node, length),
                    location=each.location if count > 1 else None,
                    log=None,
                )
                for each in self.problems[:count]
            )
            yield self.model_copy(
                update={
                    "version": _cut(self.version, max(length, 128)),
                    "drift": _cut(self.drift, length),
                    "problems": problems,
                    "untracked": tuple(_cut(each, length) for each in self.untracked[: 3 * count]),
                    "cut": True,
                }
            )


def store_address(namespace: str) -> str:
    """Return the address of the store for the Packages of a namespace."""
    return f"kubernetes://{namespace}"


def pending_plan_key(name: str) -> str:
    """Return the store's key for the plan that awaits approval.

    It is JSON, and `proposal.plan` in it is what `approve` shows, as in a saved plan. It lies
    apart from the records, since a Package may have a plan before it has any.
    """
    return f"plans/{name}/pending.json"


def plan_digest(stored: bytes) -> str:
    return f"sha256:{hashlib.sha256(stored).hexdigest()}"


def summary_of(counts: dict[str, int]) -> str:
    """Summarise counts, as in `2 to create, 1 to update`."""
    parts = (
        f"{count} deferred" if action == "deferred" else f"{count} to {action}"
        for action, count in counts.items()
        if count
    )
    return ", ".join(parts) or "no resource changes"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
