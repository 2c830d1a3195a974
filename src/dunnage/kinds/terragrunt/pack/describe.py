"""What a package says about one unit."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dunnage.errors import Location
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral
from dunnage.kinds.terraform.pack.interface import backend_of, variables_of
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES
from dunnage.kinds.terragrunt.config.generated import GenerateBlock
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import Project
from dunnage.kinds.terragrunt.packed import NEVER_APPLIED, GeneratedFrom, PackedUnit, source_key
from dunnage.kinds.terragrunt.paths import check_names


def describe(
    project: Project, module: UnitModule, top: Path, packed: Collection[str], **more: Any
) -> PackedUnit:
    """`packed` has the names of the tree's packed units."""
    unit, source, backend = module.unit, module.unit.source, backend_of(module.module)
    needs = {name: path for name, path in project.needs[unit.name].items() if name in packed}
    mocked = [
        each.path for each in unit.dependencies if each.path and each.path in project.never_applied
    ]

    def relative(path: Path | None) -> str | None:
        return os.path.relpath(path, unit.folder) if path else None

    variables = {
        # The line of a generated one is evaluated text.
        name: each.model_copy(update={"location": Location(each.location.file, each.location.line)})
        for name, each in variables_of(module.module).items()
    }
    package = unit.source.package if unit.source and project.listed(unit).source else None
    root, config = unit.folder.relative_to(top).as_posix(), Location(project.show(unit.config))
    check_names(root, relative(unit.source.package if unit.source else None) or "", config)
    return PackedUnit(
        name=unit.name,
        root=root,
        origin=_prefix(project.origin.show(unit.folder)),
        config=config,
        module_origin=_prefix(module.origin.show(module.folder)),
        variables=variables,
        ephemeral=find_ephemeral(
            [file.body for file in module.module.files],
            [unit.notes.disk.parse(path).body for path in unit.files if _is_config(path)],
        ),
        outputs=tuple(sorted(module.module.declared("output"))),
        needs=tuple(sorted(needs)),
        dependencies={
            os.path.relpath(
                path if path.name in UNIT_FILES else path / UNIT_FILES[0], unit.folder
            ): name
            for name, path in (*sorted(needs.items()), *((NEVER_APPLIED, each) for each in mocked))
        },
        own_files=tuple(file.name for file in module.own.files),
        generated={
            each.path: _generated_from(each) for each in module.generated if GAP not in each.path
        },
        listed_source=relative(package),
        required_environment={n: e.location for n, e in unit.environment.items() if e.required},
        plans_as_applied=True,
        drops_hashes=True,
        hooks=unit.hooks,
        repository=relative(unit.notes.repository or project.repository),
        varying_source=source_key(source.written if source else "", unit.folder, root)
        if unit.folder in project.varying
        else None,
        remote_state=unit.has_remote_state or bool(backend and backend.type != "local"),
        stack=relative(unit.stack),
        **more,
    )


def _is_config(path: Path) -> bool:
    return path.name.endswith((".hcl", ".hcl.json")) and path.is_file()


def _prefix(shown: str) -> str:
    return "" if shown == "." else f"{shown.removesuffix('/.')}/"


def _generated_from(file: GenerateBlock) -> GeneratedFrom:
    offset = (file.location.line or 0) - file.has_signature if file.is_heredoc else None
    return GeneratedFrom(location=file.location, offset=offset)
