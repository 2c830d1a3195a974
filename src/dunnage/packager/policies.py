"""Reading, checking and compiling the policies that a definition names."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dunnage.definition.definition import Definition
from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Problem, blaming
from dunnage.policy.conftest import Conftest
from dunnage.policy.files import check_has_rules, read_policy
from dunnage.process.stop import Stop


def policy_problems(definition: Definition) -> Iterator[Problem]:
    """The faults that show without conftest."""
    for index in range(len(definition.package.policies)):
        try:
            yield from _read(definition, index)[1]
        except DunnageError as error:
            yield from error.problems


def compile_problems(definition: Definition, program: Path | None, tmpdir: Path) -> list[Problem]:
    """What `lint` adds to those. It fetches nothing, so it may have no conftest."""
    try:
        if program:
            compiled_policies(definition, program, tmpdir)
            return []
        for index in range(len(definition.package.policies)):
            check_has_rules(_read(definition, index)[0])
    except DunnageError as error:
        return list(error.about(location=definition.locate("policies")).problems)
    summary = "the policies were not compiled, because this machine has no conftest"
    remedy = "`create` compiles them. For `lint` to do so, run `dunnage tools fetch conftest`."
    return [Problem(summary, "", remedy, definition.locate("policies"), "warning")]


def compiled_policies(definition: Definition, program: Path, tmpdir: Path) -> tuple[Policy, ...]:
    conftest, policies = Conftest(program.absolute(), tmpdir, Stop()), []
    for index in range(len(definition.package.policies)):
        with blaming(definition.locate("policies", index)):
            policies.append(conftest.compile(_read(definition, index)[0]))
    return tuple(policies)


def _read(definition: Definition, index: int) -> tuple[Policy, list[Problem]]:
    entry, place = definition.package.policies[index], definition.locate("policies", index)
    source, data = (entry, ()) if isinstance(entry, str) else (entry.source, entry.data)
    folder, name = definition.folder, posixpath.normpath(source)
    with blaming(place):
        policy, warnings = read_policy(folder / source, [folder / each for each in data], name)
    return policy, [replace(each, location=each.location or place) for each in warnings]
