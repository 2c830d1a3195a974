"""The policies that hold for one command: the operator's, and those of the package."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Problem
from dunnage.sources.builtin_tools import find_helper

if TYPE_CHECKING:
    from dunnage.deployment.resolve import Resolver
    from dunnage.deployment.session import Session
    from dunnage.deployment.settings import RunSettings
    from dunnage.policy.conftest import Conftest

_PROGRAM = "conftest"


class Policies:
    """Without a package, as for a fix or a removal, those of the last deploy hold."""

    def __init__(self, session: Session) -> None:
        self._session, self._flags = session, session.settings.policy
        self._added: list[Policy] = []
        self._imposed: list[Policy] = []
        self._packaged: list[Policy] | None = None
        self._carried: dict[str, Carried] = {}
        self._own_program: Callable[[], Path | None] = partial(find_helper, _PROGRAM)

    @cached_property
    def given(self) -> Sequence[Policy] | None:
        """The operator's, if this command has any word on them. They replace remembered ones."""
        policies = read_policies(self._session.settings)
        for each in self._remembered(packaged=False) if policies else ():
            if not any(_is_version(each, new) for new in policies or ()):
                summary = f"the policy {each.name} no longer holds, since --policy names others"
                self._session.settings.warn(Problem(summary, remedy="To keep it, name it too."))
        return policies

    @property
    def in_force(self) -> list[Policy]:
        return _distinct([*self._imposed, *self._operators(), *self._added, *self._packages()])

    def to_remember(self) -> tuple[Policy, ...]:
        """What the deployment's record is to hold once this command begins its changes."""
        operators = list(self._operators())
        for each in self._added if self.given is None else ():
            if each.scope is None and not any(_is_version(each, known) for known in operators):
                operators.append(each)
        return (*operators, *self._packages())

    def use_package(self, resolver: Resolver) -> None:
        """Take the policies of the package to deploy, and of the packages nested in it."""
        self._packaged = []
        for tree in resolver.graph.top.with_inner():
            manifest = tree.package.manifest
            self._packaged += (
                p.model_copy(update={"scope": tree.prefix}) for p in manifest.policies
            )
            if manifest.policies and (tool := _conftest_among(manifest.tools)):
                self._carried[tree.prefix] = tool
                digests = {blob.digest for blob in tool.files.values()}
                self._session.pins.unpack(resolver.graph.top, digests)
                resolver.digests |= digests

    def keep_deployed(self) -> None:
        """Let the deployed package's policies hold too, as they do for a rollback."""
        self._added += self._remembered(packaged=True)

    def add_saved(self, policies: Iterable[Policy]) -> None:
        """Add those that a saved plan was checked with. A file cannot take any away."""
        for each in policies:
            self._added.append(each)
            if self.given is None and any(
                each.name == known.name and each != known for known in self._operators()
            ):
                summary = f"the plan passed another version of the policy {each.name}"
                remedy = "Both hold now. For later commands to use the new one, add --policy."
                self._session.settings.warn(Problem(summary, remedy=remedy))

    def impose(self, policies: Iterable[Policy], program: Path | None) -> None:
        """Add the controller's, which are not remembered, and name this machine's conftest."""
        self._imposed, self._own_program = list(policies), lambda: program

    def conftest_for(self, policy: Policy) -> Conftest:
        """An operator's policy never runs on a program from a package, which could be a fake."""
        session = self._session
        program: Path | None = None
        if policy.scope is not None:
            own = (r for r in session.ledger.nodes.values() if _is_in(r.owner, policy.scope))
            recorded = (tool for record in own for tool in record.desired.tools)
            tool = self._carried.get(policy.scope) or _conftest_among(recorded)
            if tool and all(session.content.has(blob.digest) for blob in tool.files.values()):
                program = session.content.folder(tool.files, tool.links) / tool.executable
        return _conftest(session.settings, program or self._own_program())

    def _operators(self) -> Sequence[Policy]:
        return self._remembered(packaged=False) if self.given is None else self.given

    def _packages(self) -> Sequence[Policy]:
        return self._remembered(packaged=True) if self._packaged is None else self._packaged

    def _remembered(self, *, packaged: bool) -> list[Policy]:
        record = self._session.guards
        policies = record.policies if record and not self._flags.forget_policies else ()
        return [each for each in policies if (each.scope is not None) == packaged]


def read_policies(settings: RunSettings) -> list[Policy] | None:
    """Read and compile what --policy names. None means that earlier policies stay."""
    flags = settings.policy
    if flags.policy_data and not flags.policies:
        raise DunnageError("--policy-data goes with --policy", remedy="Name the policy too.")
    policies = []
    for given in flags.policies:
        from dunnage.policy.files import read_policy

        if not str(given):
            raise DunnageError("--policy is empty", remedy="Name a directory of Rego files.")
        path, here = Path(os.path.abspath(host.typed_path(given))), Path.cwd()  # noqa: PTH100
        name = (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()
        policy, warnings = read_policy(path, [*map(host.typed_path, flags.policy_data)], name)
        policies.append(_conftest(settings, find_helper(_PROGRAM)).compile(policy))
        for warning in warnings:
            settings.warn(warning)
    return policies if policies or flags.forget_policies else None


def _conftest(settings: RunSettings, program: Path | None) -> Conftest:
    from dunnage.policy.conftest import Conftest

    if not program:
        raise DunnageError(
            "a policy needs conftest, which is not in dunnage's kit, in its cache or on PATH",
            detail="An operator's policy is never run by a conftest that a package brings.",
            remedy="Fetch it with `dunnage tools fetch conftest`, or put it on PATH. Across a gap, "
            "`dunnage kit` has it.",
        )
    return Conftest(program.absolute(), settings.opening.temp_root(), settings.stop)


def _conftest_among(tools: Iterable[Carried]) -> Carried | None:
    wanted = (_PROGRAM, host.this_platform())
    return next((each for each in tools if (each.name, each.platform) == wanted), None)


def _is_in(component: str, scope: str) -> bool:
    """Whether a component is that package's own, and not one of a package nested in it."""
    return component.startswith(scope) and "/" not in component.removeprefix(scope)


def _is_version(one: Policy, other: Policy) -> bool:
    """Whether they are one policy, which was edited or read from another path."""
    return one.name == other.name or one.files == other.files


def _distinct(policies: Sequence[Policy]) -> list[Policy]:
    return [each for index, each in enumerate(policies) if each not in policies[:index]]
