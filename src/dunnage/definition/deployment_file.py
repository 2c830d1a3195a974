"""The deployment file: one environment's name, store and inputs, as `--config` reads them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from dunnage import disk, host, limits
from dunnage.definition.blocks import Settings, Text
from dunnage.definition.document import Document, KeyPath, parse_document
from dunnage.definition.schema import validate
from dunnage.definition.selection import split_scope
from dunnage.definition.values import parse_values
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.secret_names import is_private_key

_SOURCES = ("fromEnv", "fromFile")


def beside(folder: Path, written: str) -> str:
    """Join a relative path to `folder`. An address such as `s3://…` stays as it is."""
    return written if "://" in written else os.fspath(folder / host.typed_path(written))


def is_set_by(flags: Set[str], name: str) -> bool:
    """Whether flags replace a variable of the file. One for NAME also replaces COMPONENT.NAME."""
    return name.upper() in flags or name.upper().rpartition(".")[2] in flags


def _not_empty(written: str) -> str:
    if not written:
        raise ValueError("it is empty")
    return written


def _from_the_file(written: str, info: ValidationInfo) -> str:
    return beside(info.context or Path(), written)


def _not_a_key(written: str) -> str:
    if is_private_key(written):
        raise ValueError("it holds a private key, and must name a file that has the key")
    return written


def _scoped_from_the_file(written: str, info: ValidationInfo) -> str:
    scope, path = split_scope(written)
    # The leading ./ keeps a colon in a directory's name from being read as a component.
    return f"{scope}:" * bool(scope) + os.path.join(".", _from_the_file(path, info))  # noqa: PTH118


Word = Annotated[Text, AfterValidator(_not_empty)]
FilePath = Annotated[Word, AfterValidator(_from_the_file)]
"""A path that is written relative to the deployment file, or an address."""


class Secret(Settings):
    """Where to read a value that the file must not hold."""

    from_env: Word | None = None
    """The name of an environment variable."""
    from_file: FilePath | None = None
    """A file. One of a single line loses its line ending."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.from_env is None) == (self.from_file is None):
            raise ValueError("give either 'fromEnv' or 'fromFile'")
        return self


class DeploymentFile(Settings):
    """Each field fills the keyword option of the same name, for the commands that have it."""

    package: FilePath | None = None
    """The package, in place of PKG. Other commands take it for `--package`."""
    shasum: Word | None = None
    """The package's checksum."""
    key: FilePath | None = None
    """The public key that must have signed the package. To change the key that a deployment
    remembers, also give `--key` once."""
    name: Word | None = None
    """The deployment's name, in place of NAME."""
    store: FilePath | None = None
    """Where records and state are kept: a directory, or an `s3://` or `kubernetes://` address."""
    identity: Annotated[FilePath, AfterValidator(_not_a_key)] | None = None
    """A file with the private key of an encrypted store, as for `--identity`."""
    layer_stores: dict[str, FilePath] = {}
    """A store of its own for each of these layers."""
    move_in: bool | None = None
    """Whether the records move into a cluster that the package provides."""
    variables: dict[str, Secret | Text] = {}
    """The package's variables. A secret one must be `{fromEnv: NAME}` or `{fromFile: PATH}`."""
    values: tuple[FilePath, ...] = Field((), alias="valuesFiles")
    """Values files. Later ones win."""
    set_values: dict[str, Any] = Field({}, alias="values")
    """Values, over those of `valuesFiles`. A secret is given as in `variables`."""
    var_files: tuple[Annotated[Word, AfterValidator(_scoped_from_the_file)], ...] = ()
    """Terraform variable files, each as `FILE` or `COMPONENT:FILE`. Later ones win."""
    policies: tuple[FilePath, ...] = ()
    """The operator's Rego policies, as for `--policy`."""
    policy_data: tuple[FilePath, ...] = ()
    """Their data, as for `--policy-data`."""
    pass_env: tuple[Word, ...] = ()
    """Variables of the shell that the engines may see, as for `--pass-env`."""
    components: tuple[Word, ...] = ()
    """What to deploy, as for `--components`. Other commands work on all that this deploys."""
    layers: tuple[Word, ...] = ()
    """The layers to work on."""
    prune: bool | None = None
    """Let a deploy destroy what the package no longer has."""
    kubeconfig: FilePath | None = None
    """The file with which to reach the cluster."""
    context: Word | None = None
    """The context in it."""
    namespace: Word | None = None
    """The namespace to use in place of the package's one."""
    connected: bool | None = None
    """Push no images or repos, because the cluster reaches their sources."""
    runner: Literal["pod", "local"] | None = None
    """Where the engines run."""
    parallel: Annotated[int, Field(ge=1)] | None = None
    """How many components to run at once."""
    timeout: Word | None = None
    """The limit for each Helm operation and health check, such as `90s` or `1h30m`."""
    retries: Annotated[int, Field(ge=0)] | None = None
    """How many attempts each push gets."""
    flavor: Word | None = None
    """The package's flavor."""
    architecture: Word | None = None
    """The cluster's architecture."""


@dataclass(frozen=True)
class LoadedDeploymentFile:
    path: Path
    settings: DeploymentFile
    """Its paths start from the working directory, and its values hold `Secret`s."""
    document: Document
    """Without the text of its lines, since one may hold a secret by mistake."""


def read_deployment_file(path: Path) -> LoadedDeploymentFile:
    text = disk.read_text(path, shown_as=str(path), most=limits.MAX_SOURCE)
    try:
        document = parse_document(text, str(path))
    except DunnageError as error:
        bare = (replace(each, location=_bare(each.location)) for each in error.problems)
        raise DunnageError.of(bare) from None
    places = {key: Location(each.file, each.line) for key, each in document.locations.items()}
    document = replace(document, locations=places)
    raise_errors(_not_a_deployment_file(document))
    settings, problems = validate(DeploymentFile, document.data, document, (), {}, path.parent)
    raise_errors([*problems, *_blank_keys(document), *_repeated_variables(document)])
    # Values are typed as in a values file, and not as in a definition.
    written = parse_values(text, str(path))[0].data.get("values") or {}
    values = _with_secrets(written, ("values",), document, path.parent)
    return LoadedDeploymentFile(path, settings.model_copy(update={"set_values": values}), document)


def _bare(location: Location | None) -> Location | None:
    return location and replace(location, text=None)


def _not_a_deployment_file(document: Document) -> Iterator[Problem]:
    data = document.data
    if not (isinstance(data, dict) and data):
        summary = "a deployment file must be a YAML mapping of keys to values"
        yield Problem(summary, "", "Write lines such as 'name: prod'.", document.locate())
    elif "kind" in data and "components" in data:
        remedy = "Give it as PKG. --config takes a file with the name, store and inputs."
        yield Problem("this is a package's definition", "", remedy, document.locate())
    elif isinstance(data.get("package"), dict):
        remedy = "Name it in ZARF_CONFIG. --config takes a file with the name, store and inputs."
        yield Problem("this is a config file of Zarf's", "", remedy, document.locate("package"))


def _blank_keys(document: Document) -> Iterator[Problem]:
    """A template's unset variable must not send a deploy to the default name, store or cluster."""
    for name, field in DeploymentFile.model_fields.items():
        key = field.alias or name
        is_selection = key in ("components", "layers")
        if document.data.get(key, "") is None and (field.default is None or is_selection):
            yield Problem(
                f"'{key}' has no value", "", "Give one, or remove the line.", document.locate(key)
            )


def _repeated_variables(document: Document) -> Iterator[Problem]:
    variables, seen = document.data.get("variables"), set[str]()
    for name in variables if isinstance(variables, dict) else ():
        if name.upper() in seen:
            place = document.locate("variables", name)
            remedy = "Keep one. The names of variables are read in capitals."
            yield Problem(f"the variable {name.upper()} is given twice", "", remedy, place)
        seen.add(name.upper())


def _with_secrets(value: Any, path: KeyPath, document: Document, folder: Path) -> Any:
    """Turn each `{fromEnv: …}` and `{fromFile: …}` in the values into a `Secret`."""
    if isinstance(value, list):
        return [_with_secrets(each, (*path, n), document, folder) for n, each in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    is_secret = len(value) == 1 and get_close_matches(str(*value), _SOURCES, cutoff=0.85)
    if is_secret and path[1:]:
        secret, problems = validate(Secret, value, document, path, {}, folder)
        raise_errors(problems)
        return secret
    return {key: _with_secrets(each, (*path, key), document, folder) for key, each in value.items()}
