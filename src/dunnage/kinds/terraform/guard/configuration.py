"""One provider configuration, with its variables and environment, as each cloud's rules see it."""

from __future__ import annotations

import configparser
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError, Location, Problem
from dunnage.hcl.literals import parse_literal
from dunnage.hcl.module import Argument, Module, read_file
from dunnage.hcl.module_scope import ModuleScope
from dunnage.hcl.values import UNKNOWN, Unknown
from dunnage.process.redaction import without_url_credentials


@dataclass(frozen=True)
class SettingValue:
    """A provider setting's value, and where it comes from."""

    value: Any
    source: str
    location: Location | None = None
    """Set if the provider block gave it."""
    passed: bool = False
    """An environment variable gave it, and `source` is its name."""

    @property
    def known(self) -> bool:
        return not isinstance(self.value, Unknown)

    @property
    def text(self) -> str:
        return as_text(self.value) if self.known and not self.items else ""

    @property
    def items(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else []

    def giving(self, value: Any) -> SettingValue | None:
        """Something that follows from this setting."""
        if not self.known:
            return self
        return SettingValue(value, self.source, self.location, self.passed) if value else None


Place = dict[str, SettingValue | None]


@dataclass
class Configuration:
    address: str
    """Such as `aws`, `aws.west` or `module.db.aws`."""
    type: str
    root: Path
    environment: Mapping[str, str]
    settings: dict[str, SettingValue] = field(default_factory=dict)
    """Those of nested blocks too, as in `assume_role.role_arn`."""
    major_version: int | None = None
    problems: list[Problem] = field(default_factory=list)

    def written(self, *names: str) -> SettingValue | None:
        """The first of these that the block sets."""
        for name in names:
            outer = self.settings.get(name.partition(".")[0])
            found = outer if outer and not outer.known else self.settings.get(name)
            if found and found.value not in (None, "", []):
                has_gaps = any(isinstance(each, Unknown) for each in found.items)
                return SettingValue(UNKNOWN, found.source, found.location) if has_gaps else found
        return None

    def passed(self, *names: str) -> SettingValue | None:
        found = next(filter(self.environment.get, names), None)
        return SettingValue(self.environment[found], found, passed=True) if found else None

    def setting(self, name: str, *variables: str) -> SettingValue | None:
        """The usual rule: the block, or else the first of the variables."""
        return self.written(name) or self.passed(*variables)

    def path(self, text: str) -> Path:
        return self.root / _expand_home(text, self.environment)

    def shown(self, path: Path) -> str:
        for folder, prefix in ((self.root, ""), (self.path("~"), "~/")):
            if path.is_relative_to(folder):
                return f"{prefix}{path.relative_to(folder)}"
        return str(path)

    def refuse(self, variable: SettingValue, overridden: SettingValue, why: str) -> None:
        self.problems.append(
            Problem(
                f"{variable.source} would override the provider block of {self.address}",
                without_url_credentials(why),
                f"Unset {variable.source}, or take it out of env, passEnv and --pass-env. "
                "If it is meant to decide, remove the setting from the block.",
                overridden.location,
            )
        )


def staged_scope(
    root: Module, given: Mapping[str, Any], environment: Mapping[str, str]
) -> ModuleScope:
    """The scope of a staged root module, with the files and environment that the engine sees."""
    workspace = {"workspace": environment.get("TF_WORKSPACE") or "default", UNKNOWN: UNKNOWN}
    names = {"terraform": workspace, "tofu": workspace, "path": {"cwd": str(root.folder)}}
    functions = {
        "abspath": lambda path: os.path.normpath(root.folder / path),
        "file": lambda path: (root.folder / _expand_home(path, environment)).read_bytes().decode(),
        "pathexpand": lambda path: _expand_home(path, environment),
    }
    return ModuleScope(root, given, names, functions)


def _expand_home(path: str, environment: Mapping[str, str]) -> str:
    return environment.get("HOME", "~") + path[1:] if path.partition("/")[0] == "~" else path


# A file that is absent or broken selects nothing. The provider says so if it needs that file.


def read_text(path: Path) -> str:
    try:
        return disk.decode(path.read_bytes()) if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def read_yaml(path: Path) -> Any:
    """Read a YAML or JSON file, with every scalar as text."""
    from dunnage.cluster.go_yaml import load_documents

    try:
        return next(iter(load_documents(read_text(path), str(path), unquoted=str)), None)
    except DunnageError:
        return None


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(
        strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    with suppress(configparser.Error, AttributeError):  # what came before a fault still counts
        parser.read_string(read_text(path))
    return {
        " ".join(name.split()): {key: as_text(value or "") for key, value in parser.items(name)}
        for name in parser.sections()
    }


def dig(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def named_entry(entries: Any, key: str, name: Any) -> Any:
    listed = entries if isinstance(entries, list) else []
    return next((each for each in listed if dig(each, key) == name), None)


def root_values(
    module: Module, environment: Mapping[str, str], flags: Sequence[str]
) -> dict[str, Any]:
    values = {
        name: _from_text(module, name, environment[f"TF_VAR_{name}"])
        for name in module.variables
        if f"TF_VAR_{name}" in environment
    }
    automatic = [*module.folder.glob("*.auto.tfvars"), *module.folder.glob("*.auto.tfvars.json")]
    names = ["terraform.tfvars", "terraform.tfvars.json", *sorted(each.name for each in automatic)]
    given = [("var-file", name) for name in names]
    given += [*ambient_flags(environment), *variable_flags(flags)]
    for flag, argument in given:
        name, _, text = argument.partition("=")
        if flag == "var-file":
            file = read_file(module.folder / argument, argument, argument, [])
            assigned = file.body.attributes.items()
            values |= {key: Argument(file, each).data(UNKNOWN) for key, each in assigned}
        elif name in module.variables:
            values[name] = _from_text(module, name, text)
    return values


def ambient_flags(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for variable in ("TF_CLI_ARGS_plan", "TF_CLI_ARGS"):
        with suppress(ValueError):  # the engine refuses unbalanced quotes too
            yield from variable_flags(shlex.split(environment.get(variable, "")))


def variable_flags(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    words = iter(flags)
    for word in words:
        flag, _, argument = word.lstrip("-").partition("=")
        if word.startswith("-") and flag in ("var", "var-file"):
            yield flag, argument or next(words, "")


def _from_text(module: Module, name: str, text: str) -> Any:
    """Text is read as HCL only for a variable whose type is a structure, or `any`."""
    declared = module.variables[name].settings.get("type")
    if declared is None or declared.source_text.strip('"') in ("string", "number", "bool"):
        return text
    try:
        return parse_literal(text)
    except ValueError:
        return UNKNOWN
