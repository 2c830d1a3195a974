"""Which of a deploy's inputs a deployment file gave, and where it spells one out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import KeyPath
from dunnage.errors import Location
from dunnage.protocol.changes import spell
from dunnage.state.leaves import leaves_of

if TYPE_CHECKING:
    from dunnage.definition.deployment_file import LoadedDeploymentFile

_ABSENT = object()


@dataclass(frozen=True)
class WrittenInputs:
    file: str = ""
    """Its absolute path."""
    flags: tuple[str, ...] = ()
    """The flags that the file stands for, each with its subject, such as `--set REGION`."""
    variables: Mapping[str, Location] = field(default_factory=dict)
    """The variables whose values stand in the file, like `values`."""
    values: Mapping[KeyPath, Location] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    """What each variable is set to, if the package declares it with `type: file`."""

    @classmethod
    def of(cls, file: LoadedDeploymentFile, typed: Mapping[str, Any]) -> WrittenInputs:
        """`typed` has the options that flags gave, which take the place of the file's."""
        from dunnage.definition.deployment_file import Secret, beside, is_set_by

        def literals(value: Any, path: KeyPath) -> Iterator[KeyPath]:
            if isinstance(value, dict | list):
                for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                    yield from literals(each, (*path, key))
            elif not isinstance(value, Secret):
                yield path

        settings, locate = file.settings, file.document.locate
        overridden = {name.upper() for name in typed["variables"]}
        own = {n: each for n, each in settings.variables.items() if not is_set_by(overridden, n)}
        paths = {
            name.upper(): each.from_file
            if isinstance(each, Secret)
            else beside(file.path.parent, each)
            for name, each in own.items()
            if each
        }
        return cls(
            file=str(file.path.absolute()),
            flags=(
                "--config",
                *(f"--set {name.upper()}" for name in own),
                *(f"--set-values {spell(path)}" for path, _ in leaves_of(settings.set_values)),
                *(f"--values {each}" for each in settings.values),
                *(f"--var-file {each}" for each in settings.var_files),
                *(f"--pass-env {each}" for each in settings.pass_env),
            ),
            variables={
                name.upper(): locate("variables", name)
                for name, each in own.items()
                if each and isinstance(each, str)
            },
            values={
                path: locate("values", *path)
                for path in literals(settings.set_values, ())
                if part_at(typed["set_values"], path, _ABSENT) is _ABSENT
            },
            paths={name: path for name, path in paths.items() if path},
        )
