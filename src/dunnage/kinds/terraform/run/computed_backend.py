"""The backend settings that OpenTofu works out from variables and locals.

They say where the state is, so dunnage has to know them before the engine runs.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.diagnostics import OVERRIDE_FILE
from dunnage.kinds.terraform.run.inputs import input_values
from dunnage.kinds.terraform.run.root import Root
from dunnage.process.environment import backend_credentials
from dunnage.process.redaction import Redactor

_EXPRESSION = re.compile(r"\b(var|local|path|terraform|tofu)[.\[]|\w\(")
_LOCAL_PATHS = ("path", "workspace_dir")


def computed_settings(root: Root, folder: Path, ambient: Mapping[str, str]) -> dict[str, Any]:
    """Their values, for the module staged in `folder`. They are recorded, so none is a secret."""
    declared, [engine] = root.packed.backend, root.carried("engine")
    if engine.name != "opentofu" or not declared or root.overrides_backend:
        return {}
    supplied = root.settings.backend.config if root.settings.backend else {}
    names = [
        name
        for name, written in declared.config.items()
        if name not in supplied and is_computed(written)
    ]
    if not names:
        return {}
    environment = root.environment(ambient) | {"TF_WORKSPACE": root.workspace_name}
    flags = [f"-var-file={file}" for file in root.packed.var_files]
    values = evaluate_backend(root, folder, environment, flags)
    secrets = Redactor([*root.secrets, *backend_credentials(values)])
    known = {n: values[n] for n in names if n in values and not secrets.reveals(values[n])}
    for name in names if declared.type == "local" else ():
        if name in _LOCAL_PATHS and name not in known:
            raise DunnageError(
                f"cannot tell where the local backend's `{name}` puts the state",
                detail="It uses a secret, or a function that only the engine can work out.",
                remedy=f"Give `{name}` in `terraform.backend.config`.",
                location=root.locate("terraform.source"),
            )
    return known


def is_computed(written: Any) -> bool:
    return bool(_EXPRESSION.search(json.dumps(written)))


def evaluate_backend(
    root: Root, folder: Path, environment: dict[str, str], flags: Sequence[str]
) -> dict[str, Any]:
    """The arguments of the backend block whose values can be told."""
    from dunnage.hcl.module import ModuleOrigin, load_module
    from dunnage.hcl.values import is_known
    from dunnage.kinds.terraform.guard.configuration import root_values, staged_scope
    from dunnage.sources.ignore_file import Exclusions

    module = load_module(folder, ModuleOrigin(folder, Exclusions(folder)), "opentofu")
    given = root_values(module, environment, flags) | input_values(root, environment)
    scope = staged_scope(module, given, environment)
    blocks = [
        block
        for file, terraform in module.blocks("terraform")
        for block in terraform.blocks
        if block.type in ("backend", "cloud") and file.name != OVERRIDE_FILE
    ]
    values = {name: scope.value(each) for b in blocks[-1:] for name, each in b.attributes.items()}
    return {name: value for name, value in values.items() if is_known(value)}
