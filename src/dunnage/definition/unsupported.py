"""What Zarf has and dunnage lacks. Each is refused by name, so that none is ignored.

To support one, delete its row and the calls of `refusal` that name it.
"""

from __future__ import annotations

from dunnage.errors import DunnageError, Location

_PLAN = "`dunnage plan` shows the objects that a deploy would make."

# What to do instead, for commands, flags, config keys and kinds of package.
_INSTEAD: dict[str, tuple[str, ...]] = {
    "Sign with `zarf package sign`, and check with `zarf package verify` before deploying.": (
        "package sign", "package verify", "--key", "-k", "--key-pass", "--signing-key",
        "--signing-key-pass", "--verify", "--certificate-identity", "--certificate-identity-regexp",
        "--certificate-oidc-issuer", "--certificate-oidc-issuer-regexp", "--trusted-root",
        "--insecure-ignore-tlog", "--use-signed-timestamps", "package.create.signing_key",
        "package.verify", "package.public_key", "package.certificate_identity",
        "package.certificate_identity_regexp",
    ),
    "dunnage makes no SBOMs. Use Zarf or Syft for those.": (
        "package inspect sbom", "--sbom", "-s", "--sbom-out", "package.create.sbom",
        "package.create.sbom_output",
    ),
    "Move packages as files. `zarf package pull` and `zarf package publish` convert them.": (
        "package publish", "package pull", "packages in OCI registries",
    ),
    "Copy the skeleton's source beside this definition, and import it by 'path'.": (
        "imports from OCI registries",
    ),
    "Use one whole archive. `cat` joins the parts from .part001 onward into one.": (
        "split packages", "--max-package-size", "-m", "package.create.max_package_size",
    ),
    "Build and deploy a whole package.": (
        "differential packages", "--differential", "package.create.differential",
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
