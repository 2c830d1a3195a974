"""Turning `uds-config.yaml` and the `UDS_` environment variables into a deployment file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage.cluster.documents import load_documents
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError
from dunnage.kinds.package.uds.files import Config, variable_name
from dunnage.kinds.package.uds.sources import relative
from dunnage.process.redaction import is_telling, without_assigned_secrets, without_url_secrets
from dunnage.secret_names import is_secret_name, named_secrets

_SAME_OPTIONS = ("architecture", "retries")
_FLAGS = {
    "insecure": "--plain-http or --insecure-skip-tls-verify",
    "log_level": "--log-level",
    "tmp_dir": "--tmpdir",
}
_SHORT_FOR_PASSWORD = re.compile(r"(?i)(^|_)(pass|pwd?)$")
_OWN_SETTINGS = ("UDS_CONFIG", "UDS_ARCHITECTURE", "UDS_ARCH")


@dataclass
class Variables:
    """What is known of the variables of a bundle's packages."""

    declared: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The other keys of each, for the definition."""
    sensitive: dict[str, bool] = field(default_factory=dict)
    """Those that the packages on this machine declare."""
    paths: dict[str, list[str]] = field(default_factory=dict)
    """Where each goes in the charts' values."""
    unread: dict[str, set[str]] = field(default_factory=dict)
    """The components whose packages may have sensitive variables that cannot be seen from here.
    With each are the names that the package or its overrides are known to declare."""

    def may_be_sensitive(self, component: str, name: str) -> bool:
        """Whether it reaches an unread package. `component` is "" for a shared variable."""
        reached = (known for each, known in self.unread.items() if component in ("", each))
        return any(name not in known for known in reached)

    def declare(self, name: str, **keys: Any) -> None:
        """An earlier declaration keeps its keys."""
        given = {key: value for key, value in keys.items() if value}
        self.declared[name] = given | self.declared.get(name, {})

    def has(self, name: str, key: str) -> bool:
        return key in self.declared.get(name, {})


def find_configs(folder: Path) -> list[Path]:
    """The one that UDS would read comes first."""
    beside = sorted(folder.glob("uds-config*.y*ml"), key=lambda path: (len(path.stem), path))
    named = [Path(name)] if (name := os.environ.get("UDS_CONFIG")) else []
    return named + [each for each in beside if each.resolve() not in map(Path.resolve, named)]


@dataclass
class ConfigConverter:
    components: Mapping[str, str]
    """The component of each package that is kept."""
    variables: Variables
    target: Path
    """The directory of the deployment files."""
    notes: list[str]

    def declare(self, config: Config) -> None:
        """Declare what a file gives, so that no secret of one file is spelled out in another."""
        for _, name, value in self._entries(config):
            names = (name, *self.variables.paths.get(name, ()))
            is_secret = self.variables.sensitive.get(name) or _looks_secret(names, value)
            self.variables.declare(name, sensitive=is_secret)

    def deployment_file(self, config: Config, path: Path) -> dict[str, Any]:
        self._note_left_out(config, path.name)
        entries, written = list(self._entries(config)), dict[str, Any]()
        unsure = {
            (name, as_text(value))
            for component, name, value in entries
            if self.variables.may_be_sensitive(component, name) and is_telling(as_text(value))
        }
        for component, name, value in entries:
            key = f"{component}.{name}" if component else name
            if self.variables.has(name, "type") and value:
                written[key] = relative(path.parent / as_text(value), self.target)
            elif not (self.variables.has(name, "sensitive") or (name, as_text(value)) in unsure):
                written[key] = as_text(value)
            else:
                is_same = all(each == value for _, other, each in entries if other == name)
                source = name if is_same else variable_name(key.replace(".", "_"))
                written[key] = {"fromEnv": f"UDS_{source}"}
                if value == "":  # an empty environment variable counts as a missing one
                    del written[key]
                    self.notes.append(f"The empty secret {key} of {path.name} is left out.")
        secrets = {each["fromEnv"]: None for each in written.values() if isinstance(each, dict)}
        if secrets:
            self.notes.append(
                f"The secrets of {path.name} are not copied. Before a deploy, export them as "
                f"{', '.join(secrets)}, with a list or a map as JSON."
            )
        has = self.variables.has
        if names := sorted({n for n, _ in unsure if not (has(n, "type") or has(n, "sensitive"))}):
            self.notes.append(
                f"{', '.join(names)} in {path.name} may be sensitive in a package that cannot be "
                "read here. `dunnage inspect inputs PKG` tells. Write in those that are not."
            )
        options = {key: config.options[key] for key in _SAME_OPTIONS if key in config.options}
        return options | {"variables": self._with_environment(written)}

    def _with_environment(self, written: dict[str, Any]) -> dict[str, Any]:
        """As in UDS, a `UDS_` variable wins over the file, for every package."""
        for source in sorted(each for each in os.environ if each.startswith("UDS_")):
            name = source.removeprefix("UDS_").upper()
            is_known = name in self.variables.declared or name in self.variables.sensitive
            if is_known and os.environ[source] and not self.variables.has(name, "type"):
                written = {k: each for k, each in written.items() if k.rpartition(".")[2] != name}
                written[name] = {"fromEnv": source}
            elif source not in _OWN_SETTINGS:
                self.notes.append(f"{source} is set here, and is left out. Use --set {name}=….")
        return written

    def _entries(self, config: Config) -> Iterator[tuple[str, str, Any]]:
        """Each variable with its value, after its component or "" if it is shared."""
        kept = (each for each in config.variables.items() if each[0] in self.components)
        groups = [("", config.shared), *((self.components[n], each or {}) for n, each in kept)]
        for component, group in groups:
            given = ((name, value) for name, value in group.items() if value is not None)
            yield from ((component, variable_name(name), value) for name, value in given)

    def _note_left_out(self, config: Config, file: str) -> None:
        for key in (each for each in config.options if each not in _SAME_OPTIONS):
            instead = f"Use {_FLAGS[key]}." if key in _FLAGS else "dunnage has no such setting."
            self.notes.append(f"The option {key} of {file} is left out. {instead}")
        for package, group in [("", config.shared), *config.variables.items()]:
            if package and package not in self.components and group:
                names = ", ".join(group)
                why = f"as no package {package} is nested"
                self.notes.append(f"These variables of {file} are left out, {why}: {names}.")
            elif empty := [name for name, value in (group or {}).items() if value is None]:
                self.notes.append(f"{', '.join(empty)} in {file} has no value, and is left out.")


def _looks_secret(names: Sequence[str], value: Any) -> bool:
    """Judge by its name and paths, and by what it holds. A text may be YAML or a file's content."""
    text, held = as_text(value), [value]
    if isinstance(value, str):
        with suppress(DunnageError):
            held += load_documents(text, names[0])
    keys = [each.rpartition(".")[2] for each in names]
    is_named_so = any(is_secret_name(key) or _SHORT_FOR_PASSWORD.search(key) for key in keys)
    return (
        (is_named_so and is_telling(text) and value not in ([], {}))
        or any(map(is_telling, named_secrets(held)))
        or "PRIVATE KEY-----" in text
        or without_url_secrets(text) != text
        or (isinstance(value, str) and without_assigned_secrets(text) != text)
    )
