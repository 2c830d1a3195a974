"""The `package` block of a component."""

from __future__ import annotations

from typing import Any, Literal

from dunnage.definition.models import Settings, Sha256, Text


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
