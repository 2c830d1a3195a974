"""The inputs and flags of one deploy, in the form that is stored for a rollback."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from dunnage.archive.package import BuiltPackage
from dunnage.cluster.names import record_key
from dunnage.definition.values import merge_values, read_values_file
from dunnage.definition.variables import (
    Ask,
    VariableValue,
    ask_for_variables,
    file_variables,
    settle_variables,
)
from dunnage.errors import DunnageError, suggest
from dunnage.frozen import Frozen
from dunnage.packager.options import PackageOptions
from dunnage.packager.var_files import VarFile, read_var_file
from dunnage.packager.written_inputs import WrittenInputs
from dunnage.protocol.changes import spell
from dunnage.state.leaves import leaves_of


class DeployRequest(Frozen):
    name: str = ""
    variables: dict[str, str] = {}
    values: dict[str, Any] = {}
    """An unquoted number or boolean has no type until `completed` has seen the package."""
    components: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    prune: bool = False
    connected: bool = False
    registry_url: str = Field(default="", exclude_if=lambda address: not address)
    namespace: str = ""
    take_ownership: bool = False
    force_conflicts: bool = False
    folder: str = ""
    """Where the deploy was started."""
    settled: dict[str, VariableValue] | None = None
    """The variables as they were then, since a file that gave one may have changed."""
    # Left out while empty, because a request is hashed and stored ones do not have it.
    value_files: dict[str, str] = Field(default={}, exclude_if=lambda files: not files)
    """For each path in `values` that a file gave, that file as it was named."""
    var_files: tuple[VarFile, ...] = Field(default=(), exclude_if=lambda files: not files)
    from_config: tuple[str, ...] = Field(default=(), exclude_if=lambda flags: not flags)
    """The flags that a deployment file stood for. A later file may leave them out."""
    parts: tuple[str, ...] = Field(default=(), exclude_if=lambda parts: not parts)
    """The nodes that it came down to, if it selects by path and not by Zarf's rules."""
    paths: dict[str, str] = Field(default={}, exclude=True)
    """What a deployment file's variables are if they have `type: file`, until `typed` has seen."""

    @classmethod
    def of(cls, options: PackageOptions) -> DeployRequest:
        values, value_files = dict[str, Any](), dict[str, str]()
        for file in map(Path, options.get("values", ())):
            found = read_values_file(file).data
            values = merge_values(values, found)
            value_files |= {spell(path): str(file) for path, _ in leaves_of(found)}
        for path, _ in leaves_of(options.get("set_values", {})):
            value_files.pop(spell(path), None)
        written = options.get("written_inputs") or WrittenInputs()
        return cls(
            name=options.get("name") or "",
            variables={name.upper(): text for name, text in options.get("variables", {}).items()},
            values=merge_values(values, options.get("set_values", {})),
            value_files=value_files,
            var_files=tuple(map(read_var_file, options.get("var_files", ()))),
            from_config=written.flags,
            paths=dict(written.paths),
            components=tuple(options.get("components", ())),
            layers=tuple(options.get("layers", ())),
            pass_env=tuple(options.get("pass_env", ())),
            prune=options.get("prune", False),
            connected=options.get("connected", False),
            registry_url=options.get("registry_url") or "",
            namespace=options.get("namespace") or "",
            take_ownership=options.get("take_ownership", False),
            force_conflicts=options.get("force_conflicts", False),
        )

    def name_for(self, package: BuiltPackage) -> str:
        """The deployment's name. As in Zarf, each namespace has a deployment of its own."""
        return self.name or record_key(package.definition.package.metadata.name, self.namespace)

    def completed(self, package: BuiltPackage, ask: Ask | None = None) -> DeployRequest:
        """Add the name, the working directory, and the variables' prompts and defaults."""
        typed = self.typed(package)
        variables = typed.variables
        if ask:
            variables = variables | ask_for_variables(package.definition, variables, ask)
        settled = settle_variables(package.definition, variables)
        update = {"name": self.name_for(package), "variables": variables, "settled": settled}
        return typed.model_copy(update=update | {"folder": str(Path.cwd())})

    def typed(self, package: BuiltPackage) -> DeployRequest:
        """Give each unquoted value the type that the package expects, and each file its path."""
        files = file_variables(package.definition, self.paths)
        paths = {name: path for name, path in self.paths.items() if name in files}
        request = self.model_copy(update={"variables": self.variables | paths, "paths": {}})
        if not self.values:
            return request
        from dunnage.packager.typed_values import typed_values

        return request.model_copy(update={"values": typed_values(self.values, package)})

    def with_share(self, share: DeployRequest) -> DeployRequest:
        """Put back the secrets that were kept apart for one layer."""
        files = (
            own.model_copy(update={"values": own.values | secret.values})
            for own, secret in zip(self.var_files, share.var_files, strict=False)
        )
        update = {
            "variables": self.variables | share.variables,
            "settled": (self.settled or {}) | (share.settled or {}),
            "values": merge_values(self.values, share.values),
            "var_files": tuple(files),
        }
        return self.model_copy(update=update)

    def is_alike(self, other: DeployRequest) -> bool:
        """Whether both ask for the same, apart from the parts chosen and flags such as --prune."""
        aside = {"folder", "prune", "pass_env", "take_ownership", "force_conflicts", "value_files"}
        aside |= {"from_config", "var_files", "parts"}
        aside |= {"components"} if self.parts or other.parts else set()
        is_same = self.model_dump(exclude=aside) == other.model_dump(exclude=aside)
        return is_same and self.has_var_files_of(other)

    def has_var_files_of(self, other: DeployRequest) -> bool:
        """Whether they give the same values, wherever the files lie."""
        own, others = ([(f.scope, f.values) for f in each.var_files] for each in (self, other))
        return own == others


def check_passed(pass_env: Sequence[str], components: Collection[str]) -> None:
    for entry in pass_env:
        if "=" in entry:
            raise DunnageError(
                f"--pass-env takes a name, and {entry.partition('=')[0]} came with a value",
                remedy="Export the variable, and pass only its name.",
            )
        component = entry.rpartition(":")[0].partition("/")[0]
        if component and component not in components:
            raise DunnageError(
                f"--pass-env {entry} names no component",
                remedy=suggest(component, components, noun="components"),
            )


def passed_to(node: str, pass_env: Sequence[str]) -> tuple[str, ...]:
    entries = (entry.rpartition(":") for entry in pass_env)
    return tuple(name for to, _, name in entries if not to or f"{node}/".startswith(f"{to}/"))
