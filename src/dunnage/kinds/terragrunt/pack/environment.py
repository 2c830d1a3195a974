"""What `get_env` is taken to see when a tree is packed. It is never this machine's environment."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dunnage.hcl.values import UNKNOWN, Unknown
from dunnage.kinds.terraform.pack.patterns import before_deploy
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.protocol.pack import LintContext

_OF_THE_MACHINE = ("HOME", "PATH")

Environment = dict[str, str | Unknown]


@dataclass(frozen=True)
class PackEnvironment:
    settings: TerragruntSettings
    context: LintContext

    @property
    def usual(self) -> Environment:
        """With each package variable at its default, and nothing passed. It chooses the sources."""
        found = dict(self._given(with_defaults=True))
        for name, value in found.items():
            if isinstance(value, Unknown) and not value.secrets:
                found[name] = replace(value, awaits=(name,))
        return dict.fromkeys(_OF_THE_MACHINE, UNKNOWN) | found

    def with_unknown(self, *patterns: str) -> Environment:
        """Only what the definition fixes is known of the variables that match `patterns`."""
        given = dict(self._given(with_defaults=False))
        return given | {n: UNKNOWN for n in (*patterns, *_OF_THE_MACHINE) if n not in given}

    def _given(self, *, with_defaults: bool) -> Iterator[tuple[str, str | Unknown]]:
        package = self.context.definition.package
        sensitive = [_reference("vars", each.name) for each in package.variables if each.sensitive]
        known = {_reference("constants", each.name): each.value for each in package.constants}
        for each in package.variables if with_defaults else ():
            if each.default is not None and each.type == "raw":
                known[_reference("vars", each.name)] = each.default
        for name, text in self.settings.env.items():
            if not isinstance(text, str) or any(each.search(text) for each in sensitive):
                yield name, Unknown(secrets=(name,))
                continue
            for reference, value in known.items():
                text = value.join(reference.split(text))
            yield name, before_deploy(text)


def _reference(group: str, name: str) -> re.Pattern[str]:
    token = {"vars": "VAR", "constants": "CONST"}[group]
    return re.compile(rf"\$\{{\{{\s*{group}\.{name}\s*\}}\}}|###ZARF_{token}_{name}###")
