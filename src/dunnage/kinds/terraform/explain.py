"""Where a root's inputs and environment come from. It is staged as for a run, and only read."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import normpath
from typing import Any

from dunnage.errors import DunnageError
from dunnage.hcl import module
from dunnage.kinds.terraform.bootstrap.location import (
    filled_backend,
    location_of,
    uses_own_outputs,
    written_backend,
)
from dunnage.kinds.terraform.explain_providers import NOT_KNOWN, Staged, kept_by_dunnage
from dunnage.kinds.terraform.generate import generate
from dunnage.kinds.terraform.guard.configuration import ambient_flags
from dunnage.kinds.terraform.pack.root import automatic_names
from dunnage.kinds.terraform.run.diagnostics import as_written
from dunnage.kinds.terraform.run.engine import OURS_ALONE, SET_FOR_EVERY_RUN
from dunnage.kinds.terraform.run.inputs import input_values
from dunnage.kinds.terraform.run.root import Root, parse_structure
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.process.environment import closed_environment, withheld
from dunnage.process.go_runtime import go_settings
from dunnage.process.redaction import MASK
from dunnage.protocol.explain import Configured, Explained, ExplainedFile, Setting, SettingSource
from dunnage.protocol.steps import Run
from dunnage.sources.cli_config import read_cli_config, token_variable
from dunnage.state.records import Desired

Offers = dict[str, list[SettingSource]]


def explain_root(run: Run) -> Explained:
    root = Root(_with_gaps(run))
    workspace, packed = Workspace(run.step.places.workspace, run.content), root.packed
    workspace.stage(root, ())
    folder, [engine] = workspace.root, root.carried("engine")
    files = _generated(root, run)
    staged = Staged(
        folder,
        engine.name,
        root.environment(run.ambient) | {"TF_WORKSPACE": root.workspace_name},
        lambda path: as_written(packed, packed.origin, os.path.relpath(path, folder)),
        {folder / each.path: each.location for each in files if each.location},
    )
    var_files = []
    for written, name in zip(root.settings.var_files, packed.var_files, strict=True):
        shown = staged.show(folder / name) if normpath(written) == name else normpath(written)
        var_files.append(file_offers(folder / name, shown, "varFiles"))
    environment = explain_environment(root, run)
    inputs = list(explain_inputs(root, run, staged, environment, var_files))
    found = staged.providers(inputs, run)
    update = {
        "inputs": (*inputs, *(_token(root, each) for each in packed.tokens)),
        "environment": tuple(environment),
        "withheld": withheld(run.ambient, staged.environment),
        "generated": tuple(files),
        "backend": _backend(root, run, staged.declared_backend(inputs, run)),
    }
    return found.model_copy(update=update)


def explain_environment(
    root: Root,
    run: Run,
    ours: Mapping[str, str] = SET_FOR_EVERY_RUN,
    dropped: Collection[str] = OURS_ALONE,
) -> list[Setting]:
    """Explain the engine's environment, in which dunnage sets `ours` and unsets `dropped`."""
    named = root.environment(run.ambient)
    ours = {**ours, "TMPDIR": str(run.step.places.tmpdir), "TF_CLI_CONFIG_FILE": "(its own)"}
    ours |= {k: v for k, v in go_settings({**run.ambient, **named}).items() if k not in named}
    [engine] = root.carried("engine")
    logins = map(token_variable, read_cli_config(engine.name, {**run.ambient, **named}).tokens)
    ours |= {name: "(your login)" for name in logins if name not in named}
    ours["PATH"] = f"(the bundled programs){os.pathsep}{named.get('PATH', os.defpath)}"
    if root.workspace_name != "default":
        ours["TF_WORKSPACE"] = root.workspace_name
    settings = []
    for name in sorted({*named, *ours}):
        sources = []
        if name in ours or name in dropped:
            sources.append(SettingSource(origin="dunnage", value=ours.get(name)))
        if name in root.settings.env:
            sources.append(
                SettingSource(origin="env", value=named[name], key=(root.key, "env", name))
            )
        if reference := root.references.get(name):
            sources.append(
                SettingSource(origin=str(reference), value=MASK, key=(root.key, "env", name))
            )
        settings.append(Setting.of(name, [*sources, *_passed(root, name, run.ambient)]))
    return settings


def file_offers(path: Path, shown: str, origin: str) -> Offers:
    """What a variable file sets."""
    file = module.read_file(path, path.name, shown, [])
    settings = {name: module.Argument(file, each) for name, each in file.body.attributes.items()}
    return {
        name: [SettingSource(origin=origin, value=each.data(), location=each.location)]
        for name, each in settings.items()
    }


def explain_inputs(
    root: Root,
    run: Run,
    staged: Staged,
    environment: Sequence[Setting],
    flags: Sequence[Offers],
    weakest: Offers | None = None,
) -> Iterator[Setting]:
    """Explain each variable. `flags` are in the engine's order; `weakest` beats only defaults."""
    desired, folder = root.desired, staged.folder
    by_name = {each.name: each.sources for each in environment}
    given: dict[str, Any] = {}
    with suppress(DunnageError):  # `check` reports text that does not fit its type
        given = input_values(root, staged.environment)
    files = [
        file_offers(folder / name, staged.show(folder / name), "tfvars")
        for name in automatic_names(path.name for path in folder.iterdir())
        if (folder / name).is_file()
    ]
    for flag, argument in ambient_flags(staged.environment):
        name, _, text = argument.partition("=")
        if flag == "var":
            files.append({name: [SettingSource(origin="TF_CLI_ARGS", value=text)]})
        else:
            files.append(file_offers(folder / argument, argument, "TF_CLI_ARGS"))
    files += flags
    for name, declared in root.packed.variables.items():
        sources = []
        if name in desired.inputs:
            value, waiting = desired.inputs[name], run.step.unknown_keys.get(f"inputs.{name}")
            key = ("inputs", name)
            sources.append(SettingSource(origin="inputs", value=value, key=key, waiting=waiting))
        sources += (source for file in reversed(files) for source in file.get(name, ()))
        for each in by_name.get(f"TF_VAR_{name}", ()):
            waiting = run.step.unknown_keys.get(".".join(map(str, each.key)))
            update = {"origin": f"TF_VAR_{name} in {each.origin}", "waiting": waiting}
            sources.append(each.model_copy(update=update))
        variable = desired.variables.get(name.upper())
        if variable and (variable.value or (name in given and not sources)):
            waiting = run.step.unknown.get(name.upper())
            value = None if waiting else variable.value
            sources.append(
                SettingSource(origin="", variable=name.upper(), value=value, waiting=waiting)
            )
        sources += (weakest or {}).get(name, ())
        if declaration := staged.module.variables.get(name):
            sources = _with_default(sources, declaration, staged)
        if sources:
            value = _converted(sources[0].value, declared.type)
            sources[0] = sources[0].model_copy(update={"value": value})
        yield Setting.of(name, sources, sensitive=declared.sensitive)


def _with_default(
    sources: list[SettingSource], declaration: module.Declaration, staged: Staged
) -> list[SettingSource]:
    if not (default := declaration.settings.get("default")):
        return sources
    own = SettingSource(
        origin="default", value=default.data(), location=staged.locate(default.location)
    )
    nullable = declaration.settings.get("nullable")
    is_null = bool(sources) and sources[0].value is None and not sources[0].waiting
    return [own, *sources] if is_null and nullable and nullable.data() is False else [*sources, own]


def _with_gaps(run: Run) -> Desired:
    """A generated file and a backend's type need some text for what is not known yet."""
    desired, unknown = run.step.desired, run.step.unknown_keys
    files = [
        file | {"values": [NOT_KNOWN if each is None else each for each in file["values"]]}
        if f"terraform.generate.{index}" in unknown
        else file
        for index, file in enumerate(desired.settings.get("generate", ()))
    ]
    settings = desired.settings | ({"generate": files} if files else {})
    if uses_own_outputs(settings.get("backend")):
        recorded = run.step.previous.outputs if run.step.previous else {}
        settings["backend"] = filled_backend(desired, recorded, gap=NOT_KNOWN)
    return desired.model_copy(update={"settings": settings})


def _generated(root: Root, run: Run) -> list[ExplainedFile]:
    """Secrets go before they are escaped, which would hide them from a search."""
    entries = root.desired.settings.get("generate", ())
    masked = [each | {"values": run.redactor.data(each["values"])} for each in entries]
    return [
        ExplainedFile(
            path=file.path,
            text=file.text,
            location=file.written_at,
            waiting=run.step.unknown_keys.get(f"terraform.generate.{index}"),
        )
        for index, file in enumerate(generate(masked, root.desired.locations))
    ]


def _backend(root: Root, run: Run, declared: Configured | None) -> Configured:
    if reason := run.step.unknown_keys.get("terraform.backend.type"):
        return Configured(name=NOT_KNOWN, location=root.locate("terraform.backend"), note=reason)
    if root.kept_path:
        return kept_by_dunnage(run)
    own = None if root.overrides_backend else declared
    offers = {each.name: each for each in (own.settings if own else ())}
    for name, value in root.settings.backend.config.items() if root.settings.backend else ():
        given = SettingSource(
            origin="backend", value=value, key=("terraform", "backend", "config", name)
        )
        below = offers.get(name, Setting(name=name))
        offers[name] = Setting.of(name, [given, *below.sources], sensitive=below.sensitive)
    notes = []
    if uses_own_outputs(written_backend(run.step.desired)):
        place = location_of(run).current
        now = f"is in {place.name}" if place else "starts in dunnage's store, and then moves there"
        notes.append(f"The component makes this backend itself. Its state {now}.")
    if declared and not own:
        notes.append(f"It replaces the {declared.name} backend of {declared.location}.")
    if reason := run.step.unknown_keys.get("terraform.workspace"):
        notes.append(f"The workspace waits: {reason}.")
    elif root.workspace_name != "default":
        notes.append(f"The workspace is {root.workspace_name}.")
    return Configured(
        name=root.backend_type,
        location=own.location if own else root.locate("terraform.backend"),
        note=" ".join(notes),
        settings=tuple(offers.values()),
    )


def _passed(root: Root, name: str, ambient: Mapping[str, str]) -> list[SettingSource]:
    if name not in ambient:
        return []
    value = ambient[name]
    for index, pattern in enumerate(root.settings.pass_env):
        if fnmatchcase(name, pattern):
            return [SettingSource(origin="passEnv", value=value, key=(root.key, "passEnv", index))]
    if any(fnmatchcase(name, pattern) for pattern in root.desired.pass_env):
        return [SettingSource(origin="--pass-env", value=value)]
    return [SettingSource(origin="the shell", value=value)] * len(
        closed_environment({name: value}, ())
    )


def _token(root: Root, token: str) -> Setting:
    name, value = token.split("_", 2)[2], root.token_values.get(token)
    if token.startswith("ZARF_CONST_"):
        sources = [SettingSource(origin="constants", value=value)]
    else:
        keys = [key for key in root.desired.inputs if key.upper() == name]
        sources = [
            SettingSource(origin="inputs", value=value, key=("inputs", key)) for key in keys[-1:]
        ]
        sources.append(SettingSource(origin="", variable=name))
    return Setting.of(f"###{token}###", sources)


def _converted(value: Any, declared_type: str) -> Any:
    with suppress(ValueError):
        if declared_type == "string" and isinstance(value, bool | int | float):
            return str(value).lower()
        if not isinstance(value, str) or declared_type in ("string", "any"):
            return value
        if declared_type == "bool":
            return {"true": True, "1": True, "false": False, "0": False}.get(value, value)
        if declared_type == "number":
            return float(value) if "." in value else int(value)
        return parse_structure(value)
    return value
