"""A staged module's provider blocks and backend, evaluated as the target guard does it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.module import Module, ModuleOrigin, load_module
from dunnage.hcl.values import UNKNOWN
from dunnage.kinds.terraform.generate import line_in_definition
from dunnage.kinds.terraform.guard.configuration import Configuration, staged_scope
from dunnage.kinds.terraform.guard.providers import Targets, read_targets
from dunnage.process.redaction import MASK
from dunnage.protocol.explain import Configured, Explained, Setting, SettingSource
from dunnage.protocol.steps import Run
from dunnage.sources.ignore_file import Exclusions

NOT_KNOWN = "(not known yet)"
"""Stands for a part of a generated file."""
_GAP = re.compile(rf"{re.escape(NOT_KNOWN)}|###ZARF_VAR_\w+###")
_LATER = "it is worked out when the engine runs"


@dataclass
class Staged:
    folder: Path
    engine: str
    environment: Mapping[str, str]
    show: Callable[[Path], str]
    generated: Mapping[Path, Location] = field(default_factory=dict)

    @cached_property
    def module(self) -> Module:
        return load_module(
            self.folder, ModuleOrigin(self.folder, Exclusions(self.folder)), self.engine
        )

    def locate(self, staged: Location) -> Location:
        path = self.folder / staged.file
        if path in self.generated:
            return line_in_definition(self.generated[path], staged)
        return replace(staged, file=self.show(path))

    def providers(self, inputs: Sequence[Setting], run: Run) -> Explained:
        """Explain the provider blocks. A setting that depends on a secret input is secret too."""
        found, public = self._read(_values(inputs)), self._read(_values(inputs, run))
        blocks = {each.address: each for each in public.configurations}
        known = {each.provider: each for each in public.targets}
        configured = (each for each in found.configurations if each.type != "terraform")
        targets = []
        for target in (each for each in found.targets if not _GAP.search(each.provider)):
            shown = known[target.provider].place if target.provider in known else {}
            gaps = [name for name, text in target.place.items() if _GAP.search(text)]
            place = {n: shown.get(n, MASK) for n in target.place if n not in gaps}
            update = {"place": place, "computed": (*target.computed, *gaps)}
            targets.append(target.model_copy(update=update))
        return Explained(
            providers=tuple(_provider(each, blocks.get(each.address)) for each in configured),
            targets=tuple(targets),
            problems=tuple(each for each in found.problems if not _GAP.search(each.detail)),
        )

    def declared_backend(self, inputs: Sequence[Setting], run: Run) -> Configured | None:
        """The last backend block, since an override file replaces the whole block."""
        scope, public = (
            staged_scope(self.module, given, self.environment)
            for given in (_values(inputs), _values(inputs, run))
        )
        found = None
        for file, terraform in self.module.blocks("terraform"):
            for block in (each for each in terraform.blocks if each.type in ("backend", "cloud")):
                settings = (
                    _setting(
                        name if inner is block else f"{inner.type}.{name}",
                        scope.value(each),
                        public.value(each),
                        self.locate(file.locate(each.start)),
                    )
                    for inner in block.walk()
                    for name, each in inner.attributes.items()
                )
                name, place = "".join(block.labels) or "cloud", file.locate(block.start)
                found = Configured(name=name, location=self.locate(place), settings=tuple(settings))
        return found

    def _read(self, values: Mapping[str, Any]) -> Targets:
        return read_targets(
            self.folder,
            values,
            self.environment,
            locate=lambda file, line: self.locate(Location(file, line)),
            engine=self.engine,
        )


def kept_by_dunnage(run: Run) -> Configured:
    return Configured(name="local", note=f"dunnage keeps the state, in {run.step.places.store}")


def _values(inputs: Sequence[Setting], without_secrets_of: Run | None = None) -> dict[str, Any]:
    def value(setting: Setting) -> Any:
        if not setting.source or setting.source.waiting:
            return UNKNOWN
        run, found = without_secrets_of, setting.source.value
        return UNKNOWN if run and (setting.sensitive or run.redactor.reveals(found)) else found

    return {each.name: value(each) for each in inputs}


def _provider(config: Configuration, public: Configuration | None) -> Configured:
    told, shown = config.settings, public.settings if public else {}
    settings = [
        _setting(name, each.value, shown[name].value if name in shown else UNKNOWN, each.location)
        for name, each in told.items()
        # A map is listed whole, and again key by key.
        if name != "alias" and name.rpartition(".")[0] not in told
    ]
    return Configured(name=config.address, settings=tuple(settings))


def _setting(name: str, value: Any, public: Any, location: Location | None) -> Setting:
    text, public_text = (json.dumps(each, default=lambda _: NOT_KNOWN) for each in (value, public))
    source = SettingSource(
        origin="", value=json.loads(_GAP.sub(NOT_KNOWN, text)), location=location
    )
    if _GAP.search(text):
        update = {"waiting": _LATER} | ({"value": None} if source.value == NOT_KNOWN else {})
        source = source.model_copy(update=update)
    return Setting.of(name, [source], sensitive=text != public_text)
