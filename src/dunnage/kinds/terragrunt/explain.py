"""Where a unit's settings come from, as far as its files tell.

Terragrunt is not run, since it would run commands and call clouds. What those give stays unknown.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.ast import Expression
from dunnage.hcl.values import (
    GAP,
    UNKNOWN,
    Unknown,
    concatenate,
    derived,
    is_known,
    leaves,
    pattern,
)
from dunnage.kinds.terraform.explain import Offers, explain_environment, explain_inputs, file_offers
from dunnage.kinds.terraform.explain_providers import NOT_KNOWN, Staged, kept_by_dunnage
from dunnage.kinds.terraform.guard.configuration import variable_flags
from dunnage.kinds.terraform.pack.module_graph import MODULES
from dunnage.kinds.terraform.run.diagnostics import as_written
from dunnage.kinds.terraform.run.engine import OURS_ALONE, SET_FOR_EVERY_RUN
from dunnage.kinds.terragrunt.config.file import TerragruntFile
from dunnage.kinds.terragrunt.config.functions import LATER
from dunnage.kinds.terragrunt.config.generated import GenerateBlock
from dunnage.kinds.terragrunt.config.references import Disk
from dunnage.kinds.terragrunt.config.tree import open_unit
from dunnage.kinds.terragrunt.config.unit import unit_of
from dunnage.kinds.terragrunt.packed import DOWNLOADS, DOWNLOADS_VARIABLE, OVERLAYS
from dunnage.kinds.terragrunt.run.cli import SET_FOR_TERRAGRUNT, WITHHELD_FROM_TERRAGRUNT
from dunnage.kinds.terragrunt.run.unit import Unit, UnitWorkspace
from dunnage.process.environment import withheld
from dunnage.process.redaction import MASK
from dunnage.protocol.explain import Configured, Explained, ExplainedFile, Setting, SettingSource
from dunnage.protocol.steps import Run


def explain_unit(run: Run) -> Explained:
    unit = _UnitExplainer(run)
    root, staged, read = unit.root, unit.lay_out(), unit.read.environment
    ours = {**SET_FOR_EVERY_RUN, **SET_FOR_TERRAGRUNT, "TG_TF_PATH": "(the bundled engine)"}
    named = explain_environment(root, run, ours, (*OURS_ALONE, *WITHHELD_FROM_TERRAGRUNT))
    offers: Offers = {name: [] for name in read if read[name].required}
    offers |= {each.name: [*each.sources] for each in named}
    arguments = list(unit.extra_arguments())
    for block, place in arguments:
        for name, value in _mapping(block.get("env_vars")).items():
            offers.setdefault(_shown(name), []).insert(0, _source("extra_arguments", value, place))
    environment = [Setting.of(name, offers[name]) for name in sorted(offers)]
    flags = [each for block, place in arguments for each in _flags(block, place, staged, unit)]
    inputs = list(explain_inputs(root, run, staged, environment, flags, unit.layered("inputs")))
    missed = {name for name in read if name in run.ambient and name not in staged.environment}
    files = (
        ExplainedFile(
            path=each.path.replace(GAP, NOT_KNOWN), text=_shown(each.text), location=each.location
        )
        for each in unit.generated
    )
    update = {
        "inputs": tuple(inputs),
        "environment": tuple(environment),
        "withheld": tuple(sorted({*withheld(run.ambient, staged.environment), *missed})),
        "generated": tuple(files),
        "backend": unit.backend(staged.declared_backend(inputs, run)),
    }
    return staged.providers(inputs, run).model_copy(update=update)


class _UnitExplainer:
    def __init__(self, run: Run) -> None:
        self._run, self.root = run, Unit(run.step.desired)
        workspace, packed = UnitWorkspace(run.step.places.workspace, run.content), self.root.packed
        workspace.stage(self.root, ())
        self._folder, self._scratch = workspace.root, workspace.private / "module"
        self._environment = self.root.environment(run.ambient)
        top = self._at(packed.repository or ".")
        (top / ".git").mkdir(parents=True, exist_ok=True)  # for get_repo_root
        seen = {name: self._as_seen(name, text) for name, text in self._environment.items()}
        seen[DOWNLOADS_VARIABLE] = str(run.files() / DOWNLOADS)
        self._disk = Disk(top, self.show, seen)
        stack = self._at(packed.stack) if packed.stack else None
        outputs = dict(self._dependencies(open_unit(self._disk, self._folder, stack).merged()))
        self._own = open_unit(self._disk, self._folder, stack, {"dependency": outputs})
        self.read = unit_of(self._own, stack)
        self._configs = self.read.layers
        self.generated: list[GenerateBlock] = []

    def show(self, path: Path) -> str:
        packed = self.root.packed
        return as_written(packed, packed.origin, os.path.relpath(path, self._folder))

    def lay_out(self) -> Staged:
        """Assemble the unit's module as Terragrunt would."""
        packed, files, source = self.root.packed, self._run.files(), self.read.source
        top, folder = self._scratch, self._scratch / packed.subfolder
        origin = source and source.package and self._disk.actual(source.package)
        origin = self._at(packed.listed_source) if packed.listed_source else origin
        origin = files / DOWNLOADS / packed.download if packed.download else origin
        own = self._disk.actual(self._folder)
        copies = [(origin, top), (own, folder), (files / OVERLAYS / packed.overlay, top)]
        copies += (
            (files / DOWNLOADS / n, folder / MODULES / k) for k, n in packed.downloads.items()
        )
        for copied, target in copies:
            if copied and copied.is_dir():
                shutil.copytree(copied, target, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        wanted = (each for each in self.read.generated if each.text)
        self.generated = [e for e in wanted if not (e.yields and (folder / e.path).exists())]
        places = {
            path: self.show(own / path.name) for path in (folder / p.name for p in own.iterdir())
        }
        for each in self.generated:
            # A gap may stand outside a string, where only the reader's own mark parses.
            text = _shown(each.text).replace(NOT_KNOWN, GAP)
            if code := replace(each, text=text).code:
                (folder / code.name).write_text(code.text, encoding="utf-8")
                places[folder / code.name] = code.shown
            elif isinstance(each.text, str) and not {GAP, "/"} & set(each.path):
                (folder / each.path).write_text(each.text, encoding="utf-8")
                places[folder / each.path] = each.location.file

        def show(path: Path) -> str:
            name = os.path.relpath(path, folder)
            return places.get(path) or as_written(packed, packed.module_origin, name)

        [engine] = self.root.carried("engine")
        return Staged(folder, engine.name, self._environment, show)

    def layered(self, key: str, block: str | None = None) -> Offers:
        """What each file gives to the keys of a map, the strongest first."""
        offers: Offers = {}
        for config in self._configs:
            holder = next(iter(config.file.body.nested(block)), None) if block else config.file.body
            if holder is None or key not in holder.attributes:
                continue
            own = dict[str, list[SettingSource]]()
            for name, source in _entries(config, holder.attributes[key], block or key):
                any_key = [NOT_KNOWN] if block else self.root.packed.variables
                for each in any_key if name is None else [name]:
                    own[each] = [source, *own.get(each, ())]
            if block and not self._is_deep():
                offers = {}
            for name, sources in own.items():
                if self._is_deep() and name in offers:
                    merged = _deep(offers[name][0].value, sources[0].value)
                    sources[0] = sources[0].model_copy(update={"value": merged})
                offers[name] = [*sources, *offers.get(name, ())]
        return offers

    def extra_arguments(self) -> Iterator[tuple[dict[str, Any], Location]]:
        """The `extra_arguments` blocks for `plan`, which fixes the values that are applied."""
        named = {
            block.labels: (config.block(block), config.locate(block))
            for config in self._configs
            for terraform in config.file.body.nested("terraform")
            for block in terraform.nested("extra_arguments")
        }
        for data, place in named.values():
            if not isinstance(commands := data.get("commands"), list) or "plan" in commands:
                yield data, place

    def backend(self, declared: Configured | None) -> Configured:
        name = self.read.backend or (declared.name if declared else "local")
        given = self.layered("config", "remote_state")
        for each in declared.settings if declared else ():
            given[each.name] = [*given.get(each.name, ()), *each.sources]
        path = str(given["path"][0].value) if given.get("path") else ""
        if name == "local" and (
            not path.startswith("/") or path.startswith(str(self._scratch.parents[1]))
        ):
            return kept_by_dunnage(self._run)
        settings = tuple(Setting.of(key, sources) for key, sources in given.items())
        return Configured(name=name.replace(GAP, NOT_KNOWN), settings=settings)

    def _at(self, relative: str) -> Path:
        return Path(os.path.normpath(self._folder / relative))

    def _is_deep(self) -> bool:
        blocks = self._own.file.body.nested("include")
        return any(self._own.block(each).get("merge_strategy") == "deep" for each in blocks)

    def _as_seen(self, name: str, text: str) -> str | Unknown:
        if f"{self.root.key}.env.{name}" in self._run.step.unknown_keys:
            return UNKNOWN
        hidden = name in self.root.references or self._run.redactor.reveals(text)
        return Unknown(secrets=(name,)) if hidden else text

    def _dependencies(self, configs: Sequence[TerragruntFile]) -> Iterator[tuple[str, Any]]:
        step = self._run.step
        names = {
            self._at(file).parent: name for file, name in self.root.packed.dependencies.items()
        }
        for config in configs:
            for block in config.file.body.nested("dependency"):
                path = self._at(pattern(config.block(block).get("config_path", "")))
                if (name := names.get(path) or names.get(path.parent)) is None:
                    continue
                outputs: Any = {
                    key: Unknown(secrets=(key,)) if each.sensitive else each.value
                    for key, each in step.desired.upstream.get(name, {}).items()
                }
                if reason := step.unknown_keys.get(f"needs.{name}"):
                    outputs = Unknown(reason=reason)
                yield "".join(block.labels), {"outputs": outputs}


def _entries(
    config: TerragruntFile, expression: Expression, origin: str
) -> Iterator[tuple[str | None, SettingSource]]:
    """Each argument of a `merge` is a layer of its own. A key that is unknown is None."""
    if (expression.kind, expression.value) == ("call", "merge"):
        for part in expression.parts:
            yield from _entries(config, part, origin)
        return
    written = {concatenate([config.evaluate(key)]): each for key, each in expression.items()}
    found = config.evaluate(expression)
    for name, value in _mapping({UNKNOWN: found} if isinstance(found, Unknown) else found).items():
        at = written.get(name, expression)
        source = _source(f"Terragrunt {origin}", value, config.locate(at))
        text = config.file.text[at.start : at.end] if at.kind in ("attribute", "call") else None
        if is_known(name):
            yield name, source.model_copy(update={"written": text})
        else:
            waiting = "only Terragrunt can tell whether this sets it"
            yield (
                None,
                SettingSource(origin=source.origin, location=source.location, waiting=waiting),
            )


def _flags(
    block: dict[str, Any], place: Location, staged: Staged, unit: _UnitExplainer
) -> Iterator[Offers]:
    """The values from `-var` and `-var-file`, in the order in which Terragrunt passes them."""
    words = {_shown(each): each for each in leaves(block.get("arguments", []))}
    given = list(variable_flags([_shown(each) for each in leaves(block.get("arguments", []))]))
    for key in ("required_var_files", "optional_var_files"):
        given += (("var-file", _shown(each)) for each in leaves(block.get(key, [])))
    for flag, argument in given:
        if flag == "var":
            name, _, text = argument.partition("=")
            word = next((words[each] for each in words if each.endswith(argument)), None)
            yield {name: [_source("extra_arguments", text, place, word)]}
        elif (path := staged.folder / argument).is_file():
            show = unit.show if argument.startswith("/") else staged.show
            yield file_offers(path, show(path), "extra_arguments")


def _mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _deep(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _deep(below.get(key), value) for key, value in above.items()}
    return below + above if isinstance(below, list) and isinstance(above, list) else above


def _source(origin: str, value: Any, location: Location, within: Any = None) -> SettingSource:
    """`within` is the value that `value` was cut from, if any."""
    shown = _shown_data(value)
    if NOT_KNOWN not in json.dumps(shown):
        return SettingSource(origin=origin, value=shown, location=location)
    shown, waiting = None if shown == NOT_KNOWN else shown, derived(value, within).reason or LATER
    return SettingSource(origin=origin, value=shown, location=location, waiting=waiting)


def _shown(text: Any) -> str:
    return pattern(text, lambda gap: MASK if gap.secrets and not gap.reason else NOT_KNOWN)


def _shown_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shown(key): _shown_data(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_shown_data(each) for each in value]
    return _shown(value) if isinstance(value, Unknown) else value
