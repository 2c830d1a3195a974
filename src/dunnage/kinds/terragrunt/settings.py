"""The `terragrunt` block of a component."""

from __future__ import annotations

from dunnage.definition.models import EngineSettings, Program, Settings, Text
from dunnage.kinds.terraform.settings import Download, EnvironmentName, Retry, TerraformSettings
from dunnage.protocol.secret_env import FromSecret


class UnitSettings(Settings):
    """A last resort, for what only a command or a cloud can tell about a unit."""

    source: Text | None = None
    """In place of its `terraform.source`, and written the same way."""
    needs: tuple[Text, ...] | None = None
    """Units that it depends on. Terragrunt finds them itself, so this is not needed."""


class ListedProvider(Settings):
    source: Text
    """The provider's address, such as `hashicorp/random`."""
    version: Text | None = None
    """A constraint on its version."""


class TerragruntSettings(Settings):
    source: Text
    """The directory of a unit, of a stack, or of a tree of them."""
    binary: Program | None = None
    """Where Terragrunt itself comes from. The default is a `tools` entry named terragrunt, then
    one on PATH that fits the tree, then the newest such one on conda-forge. It must meet the tree's
    `terragrunt_version_constraint`, and be older than 1.0 if the tree uses `skip`."""
    engine: EngineSettings | None = None
    """Replaces the package's `engine`. If neither is given, `terraform_binary` chooses. Without a
    `version`, `terraform_version_constraint` does. One that contradicts the tree is refused."""
    include: tuple[Text, ...] = ()
    """Files, directories or globs to pack as well, relative to the definition."""
    env: dict[EnvironmentName, Text | FromSecret] = {}
    """Variables to set for Terragrunt and the engine, as text or from a Secret. They decide which
    sources are packed, with package variables at their defaults and `get_env` at its default for
    any other name. A deploy that works out another source stops before any change."""
    pass_env: tuple[Text, ...] = ()
    """Names or patterns of the shell's variables that they may see."""
    units: dict[Text, UnitSettings] = {}
    """What `create` cannot work out about a unit, by its name. A lone unit is `.`."""
    providers: tuple[ListedProvider, ...] = ()
    """Providers to bundle that only computed text names."""
    keep: tuple[Text, ...] = ()
    """Globs, from a unit's directory, of files that a run writes and that are to be kept."""
    downloads: tuple[Download, ...] = ()
    """`create` bundles the charts and files that the code downloads while it runs. This adds those
    that it cannot work out, and marks addresses that are to stay live."""
    retry: Retry | None = None
    """Try again after a transient error."""

    def as_root(self) -> TerraformSettings:
        """The keys that mean the same for a unit as for a root module."""
        shared = ("source", "include", "env", "pass_env", "keep", "retry")
        return TerraformSettings.model_construct(**{key: getattr(self, key) for key in shared})
