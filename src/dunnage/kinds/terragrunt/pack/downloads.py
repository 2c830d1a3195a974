"""A unit as the search for downloads sees it: its module, its inputs and its hooks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dunnage.hcl.functions import FUNCTIONS
from dunnage.hcl.module import SourceFile, read_file
from dunnage.hcl.values import UNKNOWN, attempt, leaves
from dunnage.kinds.terraform.pack.downloads.find import Code
from dunnage.kinds.terraform.pack.downloads.survey import Survey, values_in
from dunnage.kinds.terraform.pack.root import automatic_names
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terragrunt.config.unit import UnitConfig
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import KEY, Project


def survey_unit(project: Project, module: UnitModule) -> tuple[Code, Survey]:
    settings, unit = project.settings, module.unit
    survey = Survey(settings.downloads, settings.env, KEY, project.context)
    home = unit.config.parent
    origins = list(
        dict.fromkeys([project.origin_of(home), project.origin, *module.graph.origins()])
    )
    files = CodeFiles(module.folder, origins, copied=home, anchors=tuple(unit.notes.anchors))
    assigned = [values_in(_variable_files(module, files))]
    code = survey.code(module.graph, files, assigned, inputs_of(unit))
    return replace(code, commands=unit.notes.commands), survey


def inputs_of(unit: UnitConfig) -> dict[Any, Any]:
    """A key that is unknown stands for inputs that only a run can name."""
    merged: Any = {}
    includes = (each.block(b) for each in unit.layers for b in each.file.body.nested("include"))
    is_deep = any(each.get("merge_strategy") == "deep" for each in includes)
    for each in unit.layers:
        own = each.data.get("inputs")
        merged = _deeply(merged, own) if is_deep else attempt(FUNCTIONS["merge"], merged, own)
    return merged if isinstance(merged, dict) else {UNKNOWN: UNKNOWN}


def _deeply(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _deeply(under.get(key), each) for key, each in over.items()}
    if isinstance(under, list) and isinstance(over, list):
        return under + over
    return under if over is None else over


def _variable_files(module: UnitModule, files: CodeFiles) -> Iterator[SourceFile]:
    """The automatic tfvars files, and then those of `extra_arguments`."""
    folders = (module.folder, module.unit.config.parent)
    paths = automatic_names(path.name for folder in folders for path in folder.glob("*"))
    for layer in module.unit.layers:
        block = layer.data.get("terraform")
        for word in leaves(block.get("extra_arguments") if isinstance(block, dict) else None):
            if isinstance(word, str) and word.endswith((".tfvars", ".tfvars.json")):
                paths.append(word.removeprefix("-var-file="))
    for content in filter(None, (files.content(files.locate(path)) for path in paths)):
        yield read_file(content, content.name, content.name, [])
