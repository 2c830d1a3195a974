"""The wrong-account guard: it stops a step whose target differs from its record or plan."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Warned
from dunnage.kinds.terraform.guard.aws import is_newly_read
from dunnage.kinds.terraform.guard.aws_config import unquoted
from dunnage.protocol.steps import Run
from dunnage.state.records import NodeRecord, Target

if TYPE_CHECKING:
    from dunnage.kinds.terraform.guard.providers import Targets

# What may name a cloud's tenant, best first. The first that both sides tell decides.
_TENANT = {
    "aws": ("account", "profile"),
    "azure": ("subscription", "tenant"),
    "google": ("project", "gcloud project"),
    "openstack": ("project", "project name", "cloud"),
    "kubernetes": ("endpoint", "context"),
}
_ACCOUNTS = ("account", "subscription", "tenant", "project", "project name")
"""Those that name the tenant itself, and not settings that may lead anywhere."""
_USUAL_ENDPOINT = ("aws", "azure", "google")
"""For these, no endpoint means the public one."""
_CONCEALED = "(sensitive "
_NAME_IT = (
    "Use credentials that tell their account, or name it in the provider block, as "
    "`allowed_account_ids` does for AWS."
)


def guard(run: Run, found: Targets) -> tuple[Target, ...]:
    """Check the targets before the engine reaches a cloud, and return them without secrets."""
    step = run.step
    run.redactor.add(*found.secrets)
    raise_errors(found.problems)
    targets = [_without_secrets(each, run) for each in (*found.targets, *_left_over(run, found))]
    if step.planned is not None:
        _check_as_planned(step.planned.plan.targets, targets)
        return tuple(targets)
    for problem in found.problems:
        run.emit(Warned(problem=problem))
    pairs = list(_pairs(step.previous, targets)) if step.previous else []
    if moved := [(was, now) for was, now in pairs if _differ(was, now)]:
        detail = _both(moved, "Deployed to", "Now")
        if not step.retarget:
            raise DunnageError(
                "this is not the target that it was deployed to",
                detail=detail,
                remedy="Restore the first one's settings and credentials. For a second target, "
                "deploy under another --name. If the move is meant, add --retarget.",
            )
        remedy = "What exists at the old target stays there."
        run.emit(Warned(problem=Problem("its target changes", detail, remedy, severity="warning")))
    if not step.retarget and (untold := [pair for pair in pairs if _cannot_tell(*pair)]):
        raise DunnageError(
            "nothing here tells whether this is the target that it was deployed to",
            detail=_both(untold, "Deployed to", "Now"),
            remedy=f"{_NAME_IT} If you have checked it, add --retarget, which forgets the old one.",
        )
    for was, now in (pair for pair in pairs if pair not in moved):
        if step.retarget or was.provider != now.provider:
            continue
        if _names(was) and not set(_names(was)) & set(_names(now)):
            summary = "nothing here tells whether this is the target that it was deployed to"
            detail = _both([(was, now)], "Deployed to", "Now")
            run.emit(Warned(problem=Problem(summary, detail, severity="warning")))
        # One run that cannot tell must not leave the next ones unguarded.
        earlier = {
            name: value for name, value in _known_parts(was).items() if name not in now.place
        }
        targets[targets.index(now)] = now.model_copy(update={"earlier": earlier})
    return tuple(targets)


def _check_as_planned(planned: Sequence[Target], targets: Sequence[Target]) -> None:
    """Refuse a plan that was made for another target, even with --retarget."""
    shown = {each.provider: each for each in planned}
    pairs = [(shown[now.provider], now) for now in targets if now.provider in shown]
    if moved := [(was, now) for was, now in pairs if _differ(was, now)]:
        raise DunnageError(
            "the plan was made for another target",
            detail=_both(moved, "Planned for", "Now"),
            remedy="Restore the first one's settings and credentials, or plan again.",
        )
    # What the plan itself could not tell was accepted when it was made.
    told = [(was.model_copy(update={"earlier": {}}), now) for was, now in pairs]
    if untold := [pair for pair in told if _cannot_tell(*pair)]:
        raise DunnageError(
            "nothing here tells whether this is the target that the plan was made for",
            detail=_both(untold, "Planned for", "Now"),
            remedy="Use credentials like those that made the plan, or plan again.",
        )


def _left_over(run: Run, found: Targets) -> Iterator[Target]:
    """The engine destroys what a dropped provider made, with an empty configuration of it."""
    record, named = run.step.previous, {each.provider for each in found.targets}
    for was in record.targets if record else ():
        if record and was.provider not in named and _has_resources(record, "", was.provider):
            yield from filter(None, [found.unconfigured(was.provider)])


def _pairs(record: NodeRecord, targets: Sequence[Target]) -> Iterator[tuple[Target, Target]]:
    """Each target, after the recorded one whose resources it takes over."""
    recorded = {each.provider: each for each in record.targets}
    current = {each.provider for each in targets}
    # A configuration that is gone was renamed, unless another one still goes to its place.
    gone = [
        was
        for was in record.targets
        if was.provider not in current
        and all(
            now.cloud != was.cloud or _differ(was, now) or _cannot_tell(was, now) for now in targets
        )
    ]
    for now in targets:
        name = re.sub(r"^(module\.[^.]+\.)+", "", now.provider)
        module = now.provider.removesuffix(name)
        was = recorded.get(now.provider)
        if was is None and module and _has_resources(record, module, name):
            was = recorded.get(name)  # a child module has gained a block of its own
        if was := was or next((each for each in gone if each.cloud == now.cloud), None):
            yield was, now


def _has_resources(record: NodeRecord, module: str, provider: str) -> bool:
    return any(
        each.address.startswith(module) and each.type.startswith(f"{provider}_")
        for each in record.resources
    )


def _differ(was: Target, now: Target) -> bool:
    before, after = _known_parts(was), now.place
    shared = [name for name in _names(was) if name in after]
    if was.cloud == "openstack" and shared in ([], ["cloud"]):
        # An id on one side and a name on the other: nothing shows that they are one project.
        projects = {"project", "project name"}
        if projects & before.keys() and projects & after.keys():
            return True
    can_tell = was.cloud in _USUAL_ENDPOINT and "endpoint" not in (*was.computed, *now.computed)
    if was.computed and "profile" not in before and _from_aws_profile(now):
        can_tell = False  # the earlier run could not tell which profile to read
    if "endpoint" not in was.sources and is_newly_read(now.sources.get("endpoint", "")):
        can_tell = False
    if can_tell and ("endpoint" in was.place) != ("endpoint" in after):
        return True
    compared = [*shared[:1], *({"domain", "region", "endpoint"} & before.keys() & after.keys())]
    return any(not _same(name, before[name], after[name]) for name in compared)


def _cannot_tell(was: Target, now: Target) -> bool:
    """Whether the account was known, and is not now. The same profile does not vouch for it."""
    return any(name in _ACCOUNTS and name not in now.place for name in _names(was)[:1])


def _from_aws_profile(target: Target) -> bool:
    """Whether the endpoint comes from a profile, and not from a variable or a line of code."""
    source = "endpoint" in target.place and target.sources.get("endpoint")
    return target.cloud == "aws" and bool(source and not re.fullmatch(r"AWS_\w+|.*:\d+", source))


def _known_parts(target: Target) -> dict[str, str]:
    return target.earlier | target.place


def _names(target: Target) -> list[str]:
    return [name for name in _TENANT.get(target.cloud, ()) if name in _known_parts(target)]


def _same(name: str, one: str, other: str) -> bool:
    if one.startswith(_CONCEALED) or other.startswith(_CONCEALED):
        return _concealed(name, one) == _concealed(name, other)
    return _normal(name, one) == _normal(name, other)


def _normal(name: str, value: str) -> str:
    # The first release recorded a profile's value with its quotes and any indented lines below it.
    value = unquoted(value.partition("\n")[0])
    if name == "endpoint":
        return re.sub(r"^https?://|:443(?=/|$)|/+$", "", value.lower())
    return value if name in ("profile", "context", "cloud") else value.lower()


def _concealed(name: str, value: str) -> str:
    """A hash that tells two secrets apart. It is short and slow, to hinder guessing."""
    if value.startswith(_CONCEALED):
        return value
    text = _normal(name, value).encode(errors="replace")
    return f"{_CONCEALED}{hashlib.pbkdf2_hmac('sha256', text, name.encode(), 50_000).hex()[:6]})"


def _without_secrets(target: Target, run: Run) -> Target:
    place = {
        name: _concealed(name, value) if run.redactor.reveals(value) else value
        for name, value in target.place.items()
    }
    return target.model_copy(
        update={"place": place, "provider": run.redactor.text(target.provider)}
    )


def _both(pairs: Sequence[tuple[Target, Target]], first: str, second: str) -> str:
    lines = []
    for was, now in pairs:
        whole = was.model_copy(update={"place": _known_parts(was)})
        lines.append(f"{first}: {was.provider}: {whole.describe(sources=True)}")
        lines.append(
            f"{second + ':':{len(first) + 1}} {now.provider}: {now.describe(sources=True)}"
        )
    return "\n".join(lines)
