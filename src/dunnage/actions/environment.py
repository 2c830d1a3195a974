"""An action's environment: its variables, programs and kubeconfig."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.cluster.kubeconfig import read_kubeconfig
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError

TOOLS = "DUNNAGE_TOOLS"
"""Names the directory of the package's tools, for `dunnage tools` inside an action."""

_ITSELF = re.compile(r"(?<![\w./])\./zarf ")


def exported(
    variables: Mapping[str, VariableValue],
    constants: Mapping[str, VariableValue],
    built_ins: Mapping[str, str],
) -> dict[str, str]:
    """The variables to export, named as Zarf's tokens are. One of type `file` gives its path."""
    return {
        **built_ins,
        **{f"ZARF_VAR_{name}": each.path or each.value for name, each in variables.items()},
        **{f"ZARF_CONST_{name}": each.value for name, each in constants.items()},
    }


def with_lower_case(names: Mapping[str, str]) -> dict[str, str]:
    """Zarf exports each name in lower case too, which for a variable is `TF_VAR_name`."""
    twins = {re.sub("^zarf_var_", "TF_VAR_", name.lower()): text for name, text in names.items()}
    return {**names, **twins}


def expand(text: str, names: Mapping[str, str]) -> str:
    """Fill in `$NAME` and `${NAME}` in a wait, where there is no shell to do it."""
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = rf"\$(?:\{{({known})\}}|({known}))"
    return re.sub(pattern, lambda found: names[found[1] or found[2]], text) if names else text


def with_programs(
    ambient: Mapping[str, str], tools: Mapping[str, Path], folder: Path
) -> dict[str, str]:
    """Fill `folder` with the tools and with a `zarf` that is dunnage, and put it first on PATH."""
    disk.private_folder(folder)
    for name, program in tools.items():
        (folder / name).symlink_to(program)
    if "zarf" not in tools:
        with disk.replacing(folder / "zarf", mode=0o700, durable=False) as script:
            # -P keeps the action's working directory off Python's import path.
            start = f'exec {shlex.quote(sys.executable)} -P -m dunnage "$@"'
            script.write(os.fsencode(f"#!/bin/sh\n{start}\n"))
    path = os.pathsep.join((str(folder), ambient.get("PATH", os.defpath)))
    return {**ambient, "PATH": path, TOOLS: str(folder)}


def with_zarf_path(command: str, env: Mapping[str, str]) -> str:
    program = str(Path(env[TOOLS], "zarf"))
    # The command may be inside quotes already, so a path that needs them is left to PATH.
    program = program if shlex.quote(program) == program else "zarf"
    return _ITSELF.sub(lambda _: f"{program} ", command)


def with_kubeconfig(
    cluster: ClusterTarget, env: Mapping[str, str], scratch: Path
) -> dict[str, str]:
    """`env`, in which kubectl and helm reach that cluster with no flags."""
    files = list(cluster.kubeconfig)
    # Some programs take KUBECONFIG for one file, so it grows only when it has to.
    if files and _current_context(files) != cluster.context:
        choice = {"apiVersion": "v1", "kind": "Config", "current-context": cluster.context}
        disk.write_private(scratch / "context", json.dumps(choice).encode(), durable=False)
        files.insert(0, str(scratch / "context"))
    rest = {name: text for name, text in env.items() if not name.startswith("HELM_KUBE")}
    return rest | {"KUBECONFIG": os.pathsep.join(files)}


def _current_context(files: list[str]) -> str | None:
    for file in files:
        with suppress(OSError, DunnageError):
            if context := read_kubeconfig(file).get("current-context"):
                return str(context)
    return None
