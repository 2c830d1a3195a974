"""The `package` block of a component."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dunnage.definition.durations import duration
from dunnage.definition.models import Settings, Sha256, Text, VariableName
from dunnage.kinds.helm.overrides import ChartOverride, Namespace


def _is_duration(text: str) -> str:
    duration(text)
    return text


class KeylessSettings(Settings):
    certificate_identity: Text = ""
    """The signer's email address or URI. Give this or the next key."""
    certificate_identity_regexp: Text = ""
    """A regular expression for it."""
    certificate_oidc_issuer: Text = Field("", alias="certificateOIDCIssuer")
    """The issuer that vouched for the signer. Give this or the next key."""
    certificate_oidc_issuer_regexp: Text = Field("", alias="certificateOIDCIssuerRegexp")
    """A regular expression for it."""
    trusted_root: Text
    """The file of a Sigstore trusted root."""
    insecure_ignore_tlog: bool = False
    """Accept a signature that has no proof from a transparency log."""
    use_signed_timestamps: bool = False
    """Require a timestamp authority's timestamp."""

    @model_validator(mode="after")
    def _names_one_signer(self) -> Self:
        for key, exact, pattern in (
            ("Identity", self.certificate_identity, self.certificate_identity_regexp),
            ("OIDCIssuer", self.certificate_oidc_issuer, self.certificate_oidc_issuer_regexp),
        ):
            if bool(exact) == bool(pattern):
                raise ValueError(f"give either 'certificate{key}' or 'certificate{key}Regexp'")
        return self


class PackageSettings(Settings):
    source: Text
    """An archive, a definition's directory, an `oci://` reference, or the URL of an archive. The
    package must have programs for all of this one's `platforms`."""
    shasum: Sha256 | None = None
    """The archive's SHA-256, or an OCI manifest's. A URL needs it."""
    key: Text | None = None
    """The public key that must have signed it, as a file or a KMS address. A signed package needs
    this or `keyless`."""
    keyless: KeylessSettings | None = None
    """Who must have signed it, by the certificate in its signature."""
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
