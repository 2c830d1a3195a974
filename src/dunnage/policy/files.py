"""Reading a policy from its files, and finding the faults that would let everything pass."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Location, Problem
from dunnage.policy.rego import WHOLE_PLAN_PACKAGE, Modules, Rule

_DATA_ENDINGS = (".json", ".yaml", ".yml")
_LARGEST = 4 << 20
"""The record of each deployment holds its policies."""


def read_policy(source: Path, data: Sequence[Path], name: str) -> tuple[Policy, list[Problem]]:
    """Return the policy and its warnings. Without `data`, the data files beside it are taken."""
    files = _texts(source, (".rego",), f"the policy {name}")
    if not files:
        raise DunnageError(
            f"the policy {name} has no .rego file",
            remedy="Name a directory of Rego files, as for `conftest test --policy`.",
        )
    modules = Modules(files)
    folders = [_texts(each, _DATA_ENDINGS, f"the policy data {each}") for each in data]
    if empty := [str(path) for path, found in zip(data, folders, strict=True) if not found]:
        summary = f"the policy data {empty[0]} has no JSON or YAML file"
        raise DunnageError(summary, remedy="Name what you would give `conftest test --data`.")
    if modules.data and not data:
        beside = (each for each in (source, source / "data") if each.is_dir())
        folders = list(filter(None, (_data_in(each, modules.data) for each in beside)))
    policy = Policy(name=name, files=files, data=tuple(folders))
    return policy, list(_warnings(policy, modules))


def check_has_rules(policy: Policy) -> None:
    """Refuse a policy that could never find anything."""
    modules = Modules(policy.files)
    if not any(each.inputs and not each.is_helper for each in modules.checks):
        raise DunnageError(
            f"the policy {policy.name} has no rule that checks a plan, so it would pass everything",
            detail="\n".join(f"{p.location}: {p.summary}" for p in _idle_rules(policy, modules)),
            remedy="conftest runs the rules named deny, violation and warn, each a set of "
            "messages: `deny contains msg if { … }`.",
        )


def path_of(policy: Policy, file: str) -> str:
    """One of a policy's Rego files, as its author would name it."""
    return policy.name if policy.name.endswith(".rego") else f"{policy.name}/{file}"


def location_of(policy: Policy, rule: Rule) -> Location:
    return Location(path_of(policy, rule.file), rule.line)


def _data_in(top: Path, references: Collection[str]) -> dict[str, str]:
    """The files that could hold the data that is read. Others may be the inputs of its tests."""
    keys = {each.removeprefix("data").removeprefix(".") for each in references}

    def could_hold(name: str, path: Path) -> bool:
        folder, is_below, _ = name.partition("/")
        return folder in keys if is_below else any(k.encode() in path.read_bytes() for k in keys)

    return _texts(top, _DATA_ENDINGS, f"the policy data {top}", could_hold)


def _warnings(policy: Policy, modules: Modules) -> Iterator[Problem]:
    yield from _idle_rules(policy, modules)
    if modules.data and not policy.data:
        yield Problem(
            f"the policy {policy.name} reads {', '.join(sorted(modules.data))}, and has no data",
            remedy="Name its data files with --policy-data, or under 'data' in the definition.",
            severity="warning",
        )


def _idle_rules(policy: Policy, modules: Modules) -> Iterator[Problem]:
    for rule in (each for each in modules.checks if not (each.inputs or each.is_helper)):
        fields = ", ".join(f"input.{each}" for each in sorted(rule.reads))
        yield Problem(
            f"the rule {rule.name} can find nothing, because no input has {fields}",
            remedy="A rule gets the engine's plan JSON or one Kubernetes object, and in the "
            f"package {WHOLE_PLAN_PACKAGE} the whole plan.",
            location=location_of(policy, rule),
            severity="warning",
        )


def _texts(
    top: Path,
    endings: tuple[str, ...],
    label: str,
    wanted: Callable[[str, Path], bool] = lambda _name, _path: True,
) -> dict[str, str]:
    if not top.exists():
        raise DunnageError(f"{label} does not exist", remedy="Correct its path.")
    paths = {top.name: top} if top.is_file() else dict(_files_below(top))
    chosen = {
        n: path for n, path in sorted(paths.items()) if n.endswith(endings) and wanted(n, path)
    }
    if sum(path.stat().st_size for path in chosen.values()) > _LARGEST:
        summary = f"{label} is larger than {_LARGEST >> 20} MiB"
        raise DunnageError(summary, remedy="Name only the directories that it needs.")
    texts = {}
    for name, path in chosen.items():
        try:
            texts[name] = path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise DunnageError(f"{path} is not UTF-8", remedy="Save it as UTF-8.") from None
    return texts


def _files_below(top: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        raise error  # the rules in a directory that cannot be read must not be skipped

    seen: set[Path] = set()
    for parent, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        folder = Path(parent)
        seen.add(folder.resolve())
        # A mounted ConfigMap has each of its files again, in directories that start with `..`.
        folders[:] = sorted(
            each
            for each in folders
            if each != ".git"
            and not each.startswith("..")
            and (folder / each).resolve() not in seen
        )
        yield from (((folder / each).relative_to(top).as_posix(), folder / each) for each in names)
