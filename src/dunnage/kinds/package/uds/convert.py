"""Turning `uds-bundle.yaml` into a definition, with one component for each package."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dunnage.definition.document import dump_yaml
from dunnage.definition.locate import FILE_NAMES
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError, suggest
from dunnage.kinds.helm.overrides import typed_as_set
from dunnage.kinds.package.uds.config import ConfigConverter, Variables, find_configs
from dunnage.kinds.package.uds.files import (
    Bundle,
    BundledPackage,
    ChartOverrides,
    ChartVariable,
    Config,
    read_file,
)
from dunnage.kinds.package.uds.sources import Source, find_source, relative
from dunnage.protocol.discover import Converted

_HEAD = """\
# Converted from a UDS bundle. `dunnage create .` packs it.
# `--set NAME=…` gives a variable to every package, and `--set COMPONENT.NAME=…` to one.
"""
_DEPLOYMENT_HEAD = """\
# For `dunnage deploy PKG --config FILE`.
# UDS_ environment variables are read only where `fromEnv` names them.
"""


def convert_bundle(file: Path, name: str | None) -> Converted:
    return _Converter(file).convert(name)


class _Converter:
    def __init__(self, file: Path) -> None:
        self._file, self._beside = file, file.parent
        # A definition beside zarf.yaml would be taken in its place.
        has_package = os.path.lexists(self._beside / FILE_NAMES[1])
        self._target = self._beside / "dunnage-bundle" if has_package else self._beside
        self._notes: list[str] = []
        self._bundle = read_file(file, Bundle, self._notes)
        self._variables = Variables()
        self._files: dict[Path, str] = {}
        self._components: dict[str, dict[str, Any]] = {}
        """By the name of the package."""
        self._exports: dict[str, list[str]] = {}
        """Of the packages so far, those that are left out included."""

    def convert(self, name: str | None) -> Converted:
        configs = {p: read_file(p, Config, self._notes) for p in find_configs(self._beside)}
        metadata = self._metadata(name, configs.values())
        for package in self._bundle.packages:
            self._add(package, metadata.get("architecture", ""))
        if not self._components:
            summary = f"{self._file} has only an init package"
            raise DunnageError(summary, remedy="Run `dunnage init` in its place.")
        self._add_deployment_files(configs, metadata["name"])
        variables = [{"name": key} | each for key, each in self._variables.declared.items()]
        components = list(self._components.values())
        data = {"kind": "ZarfPackageConfig", "metadata": metadata, "variables": variables}
        notes = list(dict.fromkeys(self._notes))
        text = _HEAD + dump_yaml(_filled(data) | {"components": components}) + _comments(notes)
        return Converted(
            source=self._file,
            name=metadata["name"],
            files={self._target / FILE_NAMES[0]: text} | self._files,
            components={each["name"]: each["package"]["source"] for each in components},
            variables=list(self._variables.declared),
            notes=notes,
        )

    def _metadata(self, name: str | None, configs: Iterable[Config]) -> dict[str, Any]:
        written = self._bundle.metadata
        metadata = written.model_dump(exclude=set(written.model_extra or ()))
        architectures = (
            os.environ.get("UDS_ARCHITECTURE"),
            next((each.options.get("architecture") for each in configs), None),
            written.architecture,
        )
        architecture = str(next(filter(None, architectures), ""))
        name = self._valid_name(name or written.name)
        return _filled(metadata | {"name": name, "architecture": architecture})

    def _valid_name(self, written: str) -> str:
        name = re.sub(r"[^a-z0-9-]+", "-", written.lower()).strip("-") or "package"
        if name != written:
            self._notes.append(f"{written} is named {name} here.")
        return name

    def _add(self, package: BundledPackage, architecture: str) -> None:
        name = self._valid_name(package.name)
        if package.name in self._exports or name in (c["name"] for c in self._components.values()):
            summary = f"two packages of the bundle are named {name}"
            raise DunnageError(summary, remedy="Give each a name of its own.")
        source = find_source(package, self._beside, self._target, architecture)
        if source.is_init(package):
            self._leave_out_init(package)
        else:
            component = {
                "name": name,
                "description": package.description,
                "default": True,
                "inputs": self._inputs(package),
                "package": self._block(package, name, source),
            }
            self._components[package.name] = _filled(component)
        self._exports[package.name] = [each.name for each in package.exports]

    def _leave_out_init(self, package: BundledPackage) -> None:
        lost = [
            *(f"its component {each}" for each in package.optional_components),
            *(f"its overrides of {component}/{chart}" for component, chart, _ in package.charts()),
            *(f"its export {each.name}, which --set can give" for each in package.exports),
        ]
        self._notes.append(
            f"{package.name} is an init package, and is left out"
            + "".join(f", with {each}" for each in lost)
            + ". Run `dunnage init` or `zarf init` before the deploy. If a package above it makes "
            "the cluster or its storage, first deploy that with `--components NAME/`."
        )

    def _inputs(self, package: BundledPackage) -> dict[str, str]:
        """Every earlier export, of which the latest wins unless the package imports another."""
        origins = {name: origin for origin, names in self._exports.items() for name in names}
        for each in package.imports:
            if each.name in self._exports.get(each.package, ()):
                origins[each.name] = each.package
                continue
            known = self._exports.get(each.package)
            raise DunnageError(
                f"{package.name} imports {each.name} from {each.package}, and no such package "
                "above it exports that",
                remedy=suggest(each.package, self._exports, noun="packages above it")
                if known is None
                else suggest(each.name, known, noun="exports"),
            )
        return {
            name: f"${{{{ outputs.{self._components[origin]['name']}.{name} }}}}"
            for name, origin in origins.items()
            if origin in self._components
        }

    def _block(self, package: BundledPackage, name: str, source: Source) -> dict[str, Any]:
        self._notes += filter(None, [source.note])
        for variable, is_sensitive in source.variables().items():
            known = self._variables.sensitive
            known[variable] = known.get(variable, False) or is_sensitive
        if not source.shows_all_variables:
            overridden = (each.name for *_, chart in package.charts() for each in chart.variables)
            self._variables.unread[name] = {*source.variables(), *overridden}
        key = f"{name}.pub" if package.public_key else ""
        if key:
            self._files[self._target / key] = package.public_key.strip() + "\n"
        overrides: dict[str, dict[str, Any]] = {}
        for component, chart, each in package.charts():
            overrides.setdefault(component, {})[chart] = self._override(each)
        block = {
            "source": source.written,
            "key": key,
            "keyless": self._keyless(package, name),
            "components": list(package.optional_components),
            "namespace": package.namespace,
            "timeout": package.timeout,
            "inheritVariables": True,
            "exports": [each.name for each in package.exports],
            "overrides": overrides,
        }
        return _filled(block)

    def _keyless(self, package: BundledPackage, name: str) -> dict[str, Any]:
        """The keys are the same, except that the trusted root becomes a file."""
        keyless = dict(package.keyless_verification)
        if root := keyless.get("trustedRoot"):
            keyless["trustedRoot"] = f"{name}.trusted-root.json"
            self._files[self._target / keyless["trustedRoot"]] = as_text(root)
        elif keyless:
            keyless["trustedRoot"] = "trusted-root.json"
            self._notes.append(
                "Keyless signatures are checked offline. Write Sigstore's root beside the "
                "definition: `dunnage tools trusted-root create --with-default-services "
                "--out trusted-root.json`."
            )
        return keyless

    def _override(self, chart: ChartOverrides) -> dict[str, Any]:
        override = {
            "namespace": chart.namespace,
            "valuesFiles": [relative(self._beside / n, self._target) for n in chart.values_files],
            "values": [{"path": each.path, "value": _as_set(each.value)} for each in chart.values],
            "variables": list(map(self._variable, chart.variables)),
        }
        return _filled(override)

    def _variable(self, variable: ChartVariable) -> dict[str, Any]:
        """Declare a chart's variable in the definition, and return its entry in the override."""
        name, default, is_file = variable.name, variable.default, variable.type == "file"
        entry: dict[str, Any] = {"name": name, "path": variable.path}
        path = self._beside / as_text(default)
        file = relative(path, self._target) if is_file and default else ""
        reading = {"type": "file" if is_file else None, "default": file or None}
        earlier = self._variables.declared.get(name, reading)
        if any(earlier.get(key) != value for key, value in reading.items()):
            raise DunnageError(
                f"the variable {name} names a file, and its type or default differs between charts",
                remedy="Give one of them another name in the bundle.",
            )
        keys = {"description": variable.description, "sensitive": variable.sensitive}
        self._variables.declare(name, **keys, **reading)
        self._variables.paths.setdefault(name, []).append(variable.path)
        if is_file:
            if file:
                self._notes.append(f"The default of {name} is read where a deploy is started.")
            return entry | {"type": "string"}
        if variable.sensitive and default and isinstance(_as_set(default), str | dict | list):
            self._notes.append(
                f"{name} is sensitive, and the package will hold its default in clear, as the "
                "bundle does. Remove that default if it is a secret."
            )
        return entry if default is None else entry | {"default": _as_set(default)}

    def _add_deployment_files(self, configs: Mapping[Path, Config], name: str) -> None:
        components = {package: each["name"] for package, each in self._components.items()}
        converter = ConfigConverter(components, self._variables, self._target, self._notes)
        for config in configs.values():
            converter.declare(config)
        for number, (path, config) in enumerate(configs.items() or [(self._file, Config())], 1):
            data = _filled(converter.deployment_file(config, path))
            if data or configs:
                suffix = path.stem.partition("uds-config")[2]
                file = self._target / f"deployment{suffix}.yaml"
                file = file.with_stem(f"{file.stem}-{number}") if file in self._files else file
                self._files[file] = _DEPLOYMENT_HEAD + dump_yaml({"name": name} | data)


def _as_set(value: Any) -> Any:
    """UDS gives Helm a text by `--set`, so that a quoted `false` is a boolean all the same."""
    return typed_as_set(value) if isinstance(value, str) else value


def _filled(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value or type(value) is int}


def _comments(notes: Iterable[str]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in each) for each in notes)
    wrapped = (
        textwrap.wrap(n, 98, break_long_words=False, break_on_hyphens=False) for n in printable
    )
    return "".join("\n" + "".join(f"# {line}\n" for line in lines) for lines in wrapped)
