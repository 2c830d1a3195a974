"""What Zarf has and dunnage lacks. Each is refused by name, so that none is ignored.

To support one, delete its row and the calls of `refusal` that name it.
"""

from __future__ import annotations

from dunnage.errors import DunnageError, Location

_PLAN = "`dunnage plan` shows the objects that a deploy would make."

# What to do instead, for commands, flags, config keys and kinds of package.
_INSTEAD: dict[str, tuple[str, ...]] = {
    "Keyless signatures need a network. Sign with --signing-key, and check with --key.": (
        "--keyless", "--identity-token", "--fulcio-url", "--fulcio-auth-flow", "--oidc-issuer",
        "--oidc-client-id", "--rekor-url", "--tlog-upload", "--tsa-server-url",
        "--certificate-identity", "--certificate-identity-regexp", "--certificate-oidc-issuer",
        "--certificate-oidc-issuer-regexp", "--trusted-root", "--insecure-ignore-tlog",
        "--use-signed-timestamps", "package.certificate_identity",
        "package.certificate_identity_regexp", "package.sign.keyless", "package.sign.tlog_upload",
        "package.sign.tsa_server_url",
    ),
    "Write --signing-key-pass, or set COSIGN_PASSWORD.": ("--key-pass",),
    "`dunnage inspect sbom` shows the SBOM of the built package.": (
        "--sbom", "-s", "package.create.sbom",
    ),
    "Use Zarf to initialise a cluster, or deploy with --connected, which needs no init.": (
        "init", "Zarf's init packages",
    ),
    "Use `dunnage remove` on each deployment, and `zarf destroy` for what init made.": ("destroy",),
    "Write it as zarf.dev/v1alpha1.": ("definitions in zarf.dev/v1beta1",),
    _PLAN: (
        "package inspect manifests", "package inspect values-files", "dev inspect manifests",
        "dev inspect values-files",
    ),
    "Run `dev find-images` without it, and copy the list into the definition.": (
        "--update", "-u", "--why", "--repo-chart-path", "-p",
    ),
    "Use Zarf for it.": (
        "package mirror-resources", "dev generate", "dev generate-config", "dev generate-schema",
        "dev patch-git", "dev template", "dev upgrade", "completion", "internal", "say",
    ),
    "Removal uses the values that the deploy recorded. Deploy again to change them.": (
        "values for a removal", "package.remove.set_values",
    ),
    "Leave it out: this check is always made.": (
        "--skip-version-check", "--skip-values-schema-validation",
    ),
    "Leave it out: a package never names the machine or the user that built it.": (
        "--with-build-machine-info", "package.create.with_build_machine_info",
    ),
    "Leave it out: the registry is the one in the cluster's zarf-state.": ("--registry-url",),
    "Leave it out: values are always on, and the other features cannot be chosen.": ("--features",),
    "Use --json, which prints the result as JSON.": ("--log-format json",),
}  # fmt: skip

UNSUPPORTED = {name: instead for instead, names in _INSTEAD.items() for name in names}


def refusal(name: str, location: Location | None = None) -> DunnageError:
    return DunnageError(
        f"this version of dunnage does not support {name}",
        remedy=UNSUPPORTED[name],
        location=location,
    )
