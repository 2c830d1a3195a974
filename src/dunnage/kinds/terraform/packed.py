"""What `create` tells `deploy` about a root, so that deploying needs no parsing and no source."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from dunnage.archive.manifest import Inside
from dunnage.errors import Location
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.downloads import PackedDownloads
from dunnage.kinds.terraform.ephemeral import EphemeralInputs
from dunnage.kinds.terraform.var_file_choices import Choices

VARIABLE_TOKEN = "ZARF_VAR_"

TREE = "terraform"
"""The directory in the component's tar for the common ancestor of all packed files."""


class RootVariable(Frozen):
    type: str = "any"
    """The declared type, as written but with no white space or comments."""
    required: bool = False
    sensitive: bool = False
    location: Location


class DeclaredBackend(Frozen):
    type: str
    """A `cloud` block is `cloud`."""
    config: dict[str, Any] = {}
    """Literal values as data, and anything else as its source text."""


class PackedRoot(Frozen):
    root: Inside
    """The root module's path below `TREE`, or `.`."""
    origin: str
    """What to put before a path relative to the root, to name the file as its author knows it."""
    variables: dict[str, RootVariable] = {}
    outputs: tuple[str, ...] = ()
    assigned: tuple[str, ...] = ()
    """Variables that the root module's automatic tfvars files, or `varFiles`, give a value."""
    var_files: tuple[str, ...] = ()
    """`varFiles`, relative to the root module."""
    var_file_choices: tuple[Choices, ...] = Field((), exclude_if=lambda choices: not choices)
    """One for each entry of `varFiles`, if any has a reference. The two above leave those out."""
    backend: DeclaredBackend | None = None
    templated: tuple[Inside, ...] = ()
    """Files below `TREE` that hold `###ZARF_VAR_X###` or `###ZARF_CONST_X###`."""
    tokens: dict[str, Location] = {}
    """Each such token without its hashes, such as `ZARF_VAR_X`, and where it first stands."""
    modules: dict[str, str] = {}
    """The address of each downloaded module, by its directory relative to the root module."""
    ephemeral: EphemeralInputs | None = None
    """What must never be stored. A package made by 0.1.0 does not say."""
    drops_hashes: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """The engine runs with no hashes in its lock file. A plan that 0.1.0 saved needs them."""
    served: PackedDownloads | None = Field(None, exclude_if=lambda served: served is None)
    """What it downloads while it runs. None if that is nothing."""


def secret_variables(packed: PackedRoot) -> frozenset[str]:
    sensitive = (name for name, variable in packed.variables.items() if variable.sensitive)
    return frozenset(name.upper().replace("-", "_") for name in sensitive)


def images_run(packed: PackedRoot) -> dict[str, str]:
    """Each image of its bundled charts, with the address of a release that runs it."""
    images = packed.served.images() if packed.served else {}
    return {image: release.address for image, release in images.items()}


def variables_read(packed: PackedRoot) -> frozenset[str]:
    """The Zarf variables that may feed this root module."""
    tokens = [name for name in packed.tokens if name.startswith(VARIABLE_TOKEN)]
    names = [*packed.variables, *(name.removeprefix(VARIABLE_TOKEN) for name in tokens)]
    return frozenset(name.upper() for name in names)
