"""Giving one step's programs the bundled downloads, and failing the step if one was lacking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dunnage.archive.content_store import blob_of, chunks_of
from dunnage.errors import DunnageError, Interrupted, Problem, raise_errors
from dunnage.kinds.terraform.downloads import PackedDownloads
from dunnage.kinds.terraform.proxy import problems
from dunnage.kinds.terraform.proxy.messages import Refusal
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.root import Root
from dunnage.process.child import Child
from dunnage.protocol.steps import Run

if TYPE_CHECKING:
    from dunnage.kinds.terraform.proxy.process import ProxyProcess

OWN_PREFIX = "DUNNAGE_OWN_"
"""Before a variable's name, it names the value that the proxy's replaced. It is set to itself."""
# An engine runs ten operations at once. More refusals of one address mean a loop of retries.
_MOST_REFUSALS = 10


class ServedDownloads:
    """A context that starts a proxy when a program needs one. With no downloads it does nothing."""

    def __init__(self, run: Run, root: Root, private: Path) -> None:
        self._run, self._root, self._private = run, root, private
        self._downloads = root.packed.served or PackedDownloads()
        self._proxies: list[ProxyProcess] = []
        self._missing_charts: list[Problem] = []
        self._reported: set[Problem] = set()

    def __bool__(self) -> bool:
        return bool(self._downloads.responses)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """End the proxies. What they refused is the cause of any error, so it comes first."""
        refused = self.take_problems()
        for proxy in self._proxies:
            if self._run.stop.abandoned:
                proxy.leave()
            else:
                proxy.end()
        if refused and isinstance(error, Exception | None) and not isinstance(error, Interrupted):
            others = error.problems if isinstance(error, DunnageError) else ()
            raise DunnageError.of([*refused, *others]) from error

    def for_child(self, child: Child) -> Child:
        """Return the child with its downloads. It is interrupted if it keeps retrying for one."""
        if not self:
            return child
        return replace(child, env=self.environment(child.env), gives_up=self._is_looping)

    def environment(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """Return the environment with which a program goes through the proxy."""
        if not self:
            return given
        from dunnage.kinds.terraform.proxy.environment import helm_variables, network_settings

        # Terragrunt hands on the proxy's variables, and a unit may have replaced some of them.
        own = dict(given)
        for each in self._proxies:
            for name in (name for name, ours in each.variables.items() if given.get(name) == ours):
                own.pop(name, None)
                own |= {name: each.own[name]} if name in each.own else {}
        settings = network_settings(own)
        same = (each for each in self._proxies if network_settings(each.own) == settings)
        proxy = next(same, None) or self._start(own)
        replaced = {OWN_PREFIX + name: value for name, value in settings.items()}
        helm = helm_variables(own, self._private / "helm") if self._downloads.charts else {}
        return own | helm | proxy.variables | replaced | {OWN_PREFIX: OWN_PREFIX}

    def read_errors(self, report: EngineReport) -> None:
        self._missing_charts += problems.missing_charts(report, self._downloads, self._root.key)

    def problems(self) -> list[Problem]:
        """What has been asked for in vain, so far."""
        key = self._root.key
        refused = (problems.refusal_problem(each, key) for each in self._refusals())
        return [self._located(each) for each in dict.fromkeys([*refused, *self._missing_charts])]

    def take_problems(self) -> list[Problem]:
        """Return the problems that nobody has taken yet. The caller must report them."""
        new = [each for each in self.problems() if each not in self._reported]
        self._reported.update(new)
        return new

    def _located(self, problem: Problem) -> Problem:
        root = self._root
        return replace(
            problem, location=root.locate(f"{root.key}.downloads") or root.locate(root.key)
        )

    def _refusals(self) -> Counter[Refusal]:
        return sum((proxy.refusals() for proxy in self._proxies), Counter())

    def _is_looping(self) -> bool:
        return any(count > _MOST_REFUSALS for count in self._refusals().values())

    def _start(self, own: Mapping[str, str]) -> ProxyProcess:
        from dunnage.kinds.terraform.proxy.process import ProxyProcess

        if problem := problems.platform_problem(self._downloads):
            raise DunnageError.of([self._located(problem)])
        if self._run.step.verb in ("plan", "plan-fix") and not self._proxies:
            self._check_intact()
        self._proxies.append(ProxyProcess(self._run, self._downloads, own))
        return self._proxies[-1]

    def _check_intact(self) -> None:
        """Find an altered download before the first change. The proxy checks again as it serves."""
        altered = []
        for body, address in {e.body: e.address for e in self._downloads.responses}.items():
            with (path := self._run.content.path(body.digest)).open("rb") as stream:
                if blob_of(chunks_of(stream)) != body:
                    altered.append(problems.altered_problem(address, str(path)))
        raise_errors(altered)
