"""The `package` block of a component."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from dunnage.definition.durations import duration
from dunnage.definition.models import Settings, Sha256, Text, VariableName
from dunnage.kinds.helm.overrides import ChartOverride, Namespace


def _is_duration(text: str) -> str:
    duration(text)
    return text


class PackageSettings(Settings):
    source: Text
    """An archive, a definition's directory, an `oci://` reference, or the URL of an archive. The
    package must have programs for all of this one's `platforms`."""
    shasum: Sha256 | None = None
    """The archive's SHA-256, or an OCI manifest's. A URL needs it."""
    key: Text | None = None
    """The file of the public key that must have signed it. A signed package needs it."""
    verify: Literal["never"] | None = None
    """`never` takes a signed package without its key."""
    components: tuple[Text, ...] = ()
    """Selects among its components, as `--components` does."""
    values: dict[str, Any] = {}
    """Merged into its values. They may hold references."""
    inherit_variables: bool = False
    """Give it this package's variables too. They win over `inputs`. `--set COMPONENT.NAME=…`
    gives one to this component's package alone, and wins over `NAME`."""
    exports: tuple[VariableName, ...] = ()
    """Its variables that later components may use as `${{ outputs.COMPONENT.NAME }}`, with the
    values that its actions leave them."""
    overrides: dict[str, dict[str, ChartOverride]] = {}
    """Changes to its charts, by its component's name and then the chart's. They win over all that
    it gives the chart itself."""
    namespace: Namespace = ""
    """Replaces its only namespace, as `--namespace` does, and wins over that flag."""
    timeout: Annotated[Text, AfterValidator(_is_duration)] | None = None
    """The limit for each of its Helm operations and health checks, such as `20m`. `--timeout` wins
    over it."""
